"""Thresholds that meet a coverage exactly, by splitting the rows tied at them."""

import numpy as np
from numpy.typing import NDArray

from skreject.wrappers._confidence import rounding_error


def tie_tolerance(confidence: NDArray) -> float:
    """Return the distance within which two of these scores count as equal."""
    sizes = np.abs(confidence[np.isfinite(confidence)])
    sizes = sizes[sizes > 0]
    # A quantile, so that a few huge scores do not make ties of all the others.
    scale = np.quantile(sizes, 0.75, method="higher") if sizes.size else 1.0
    return rounding_error(confidence) * float(scale)


def split_at(
    confidence: NDArray, threshold: NDArray | float, tolerance: float
) -> tuple[NDArray, NDArray]:
    """Return masks of the rows above the threshold, and of those tied with it."""
    confidence = confidence.astype(np.float64, copy=False)
    above = confidence > threshold + tolerance
    return above, ~above & (confidence >= threshold - tolerance)


def coverage_threshold(
    confidence: NDArray, weights: NDArray, coverage: float, tolerance: float
) -> tuple[float, float, float]:
    """Return the threshold and the chance for tied rows that give the coverage.

    The third value is by how much new rows will miss it on average, because the k-th
    highest of n scores has k / (n + 1) of them above it. Weights are positive.
    """
    if coverage == 1:
        return -np.inf, 1.0, 0.0
    order = np.argsort(confidence)[::-1]
    running = weights[order].cumsum()
    wanted = coverage * running[-1]
    slack = 1e-9 * wanted
    threshold = float(confidence[order[np.searchsorted(running, wanted - slack)]])
    above, tied = split_at(confidence, threshold, tolerance)
    missing, available = wanted - weights[above].sum(), weights[tied].sum()
    if missing < available - slack:
        chance = float(missing / available)
        # A score that one row has will not come again, so its chance is of no use.
        miss = (1 - chance - coverage) / (len(weights) + 1) if tied.sum() == 1 else 0.0
        return threshold, chance, miss
    # Any point of the gap below does for these rows. This one is right for new rows.
    below = confidence[~above & ~tied]
    gap = threshold - float(below.max()) if below.size else 0.0
    return threshold - coverage * gap, 1.0, 0.0
