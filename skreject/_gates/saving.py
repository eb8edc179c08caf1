"""The gate that saves most on the rows that it is set on."""

import numpy as np
from numpy.typing import NDArray

from skreject._gates.curve import build_curve
from skreject._gates.gate import Gate, Rating
from skreject._gates.rounding import find_ceiling, tie_tolerance

# Mean savings that are closer than this are equal.
_SAVING_SLACK = 1e-12


def by_saving(rating: Rating, saving: NDArray, weight: NDArray) -> Gate:
    """Return the gate whose passing rows save most together. Of equals, the widest."""
    ceiling = find_ceiling(rating.confidence)
    scores = rating.stretched(ceiling)
    curve = build_curve(saving.astype(np.float64), scores, weight)
    levels = curve.thresholds.astype(np.float64)
    cuts = np.hstack([np.inf, (levels[1:] + levels[:-1]) / 2, -np.inf])
    saved = np.append(0.0, curve.errors)
    # No cut may part two scores that differ only by rounding.
    saved[1:-1][-np.diff(levels) <= 2 * tie_tolerance(scores)] = -np.inf
    return Gate.at(cuts[saved >= saved.max() - _SAVING_SLACK][-1], ceiling)
