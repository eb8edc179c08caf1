"""The gates that stop rows in a cascade, so that they save the next stage's price."""

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating
from skreject._base.rounding import find_ceiling, tie_tolerance
from skreject.metrics.curve import build_curve

# Mean savings that are closer than this are equal.
_SAVING_SLACK = 1e-12


def by_saving(rating: Rating, saving: NDArray, weight: NDArray) -> Gate:
    """Return the gate whose passing rows save most together. Of equals, the widest."""
    ceiling = find_ceiling(rating.confidence)
    cuts, saved = _each_cut(rating.stretched(ceiling), saving, weight)
    return Gate.at(cuts[saved >= saved.max() - _SAVING_SLACK][-1], ceiling)


def cut_to_save(
    scores: NDArray, saving: NDArray, weight: NDArray, mean: float
) -> float:
    """Return the highest cut whose passing rows save this much a row, or the lowest."""
    cuts, saved = _each_cut(scores, saving, weight)
    return float(cuts[saved >= mean - _SAVING_SLACK].max(initial=-np.inf))


def _each_cut(
    scores: NDArray, saving: NDArray, weight: NDArray
) -> tuple[NDArray, NDArray]:
    """Return falling cuts, and the saving of the rows that pass each, over all rows."""
    curve = build_curve(saving.astype(np.float64), scores, weight)
    levels = curve.thresholds.astype(np.float64)
    cuts = np.hstack([np.inf, (levels[1:] + levels[:-1]) / 2, -np.inf])
    saved = np.append(0.0, curve.errors)
    # No cut may part two scores that differ only by rounding.
    saved[1:-1][-np.diff(levels) <= 2 * tie_tolerance(scores)] = -np.inf
    return cuts, saved
