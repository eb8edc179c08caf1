"""Finding a threshold whose selective risk is bounded with high probability.

Each candidate threshold is a hypothesis, "its risk is above the bound", with a
binomial p-value. The candidates are tested from the strictest to the most lenient.
A few of them are starts, and share the error level. A success hands its level to
the next candidate, and a failure loses it. `docs/guarantees.md` has the proof,
which needs the candidates and the starts to be fixed without the certifying rows.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skreject.wrappers._ties import tie_tolerance

_N_CANDIDATES = 200
_MAX_STARTS = 5
# The first start expects this many times the rows that it needs without an error.
_HEADROOM = 1.3
# Starts that are closer than this ratio of coverages only waste their level.
_SPACING = 1.4


def placing_rows(n_rows: int) -> int:
    """Return how many rows should place the candidates, for so many to certify."""
    return min(max(n_rows // 20, min(n_rows // 10, 15)), 1000)


def place_candidates(confidence: NDArray) -> NDArray:
    """Return falling thresholds at even steps of coverage. The last accepts all."""
    if not len(confidence):
        return np.array([-np.inf])
    shares = np.arange(1, _N_CANDIDATES) / _N_CANDIDATES
    levels = np.quantile(confidence.astype(np.float64), 1 - shares)
    # Just below each level, so that rounding cannot split the rows tied at it.
    return np.append(levels - tie_tolerance(confidence), -np.inf)


def rows_needed(max_risk: float, level: float) -> int:
    """Return the fewest accepted rows, all correct, that pass a test at this level."""
    return math.ceil(math.log(level) / math.log1p(-max_risk))


def _count_starts(n_rows: int, max_risk: float, delta: float) -> int:
    """Return the number of starts that so many rows have room for."""
    for starts in range(_MAX_STARTS, 1, -1):
        first = _HEADROOM * rows_needed(max_risk, delta / starts)
        if first * _SPACING ** (starts - 1) <= n_rows:
            return starts
    return 1


def starting_levels(
    n_candidates: int, n_rows: int, max_risk: float, delta: float
) -> NDArray:
    """Share `delta` among starts, from the least useful coverage geometrically up.

    The last candidate first gets what it needs to pass if no row is wrong, because a
    few placing rows may put every start too high. With many rows that is next to none.
    """
    levels = np.zeros(n_candidates)
    levels[-1] = min(binom.cdf(0, n_rows, max_risk), delta)
    delta -= levels[-1]
    if delta == 0:
        return levels
    starts = _count_starts(n_rows, max_risk, delta)
    first = min(_HEADROOM * rows_needed(max_risk, delta / starts) / n_rows, 1.0)
    coverages = first ** (1 - np.arange(starts) / (starts - 0.75))
    places = np.ceil(coverages * n_candidates).astype(int).clip(1, n_candidates) - 1
    return levels + np.bincount(places, minlength=n_candidates) * (delta / starts)


def certified_threshold(
    candidates: NDArray,
    confidence: NDArray,
    wrong: NDArray,
    max_risk: float,
    delta: float,
) -> float:
    """Return the most lenient candidate that is certified, or infinity."""
    confidence = confidence.astype(np.float64)
    accepted, errors = (
        len(scores) - np.searchsorted(np.sort(scores), candidates)
        for scores in (confidence, confidence[wrong])
    )
    p_values = binom.cdf(errors, accepted, max_risk)
    levels = starting_levels(len(candidates), len(confidence), max_risk, delta)
    threshold, level = np.inf, 0.0
    for candidate, p_value, fresh in zip(candidates, p_values, levels, strict=True):
        level += fresh
        if level > 0 and p_value <= level:
            threshold = float(candidate)
        else:
            level = 0.0
    return threshold
