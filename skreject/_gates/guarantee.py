"""The gate whose selective risk is bounded with high probability.

Candidate thresholds are tested in turn, from the strictest to the most lenient. The
chance of being fooled, delta, is a budget. It enters the sequence at a few candidates.
One that passes its test hands on all that it holds, and one that fails loses it.
`docs/guarantees.md` has the proof, which needs the candidates and the entry points to
be fixed without the certifying rows.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skreject._gates.gate import Gate, Rating
from skreject._gates.rounding import find_ceiling, tie_tolerance

_N_CANDIDATES = 200
_MAX_ENTRIES = 5
# The first entry point expects this many times the rows that it needs without an error.
_HEADROOM = 1.3
# Entry points that are closer than this ratio of coverages only waste the budget.
_LEAST_RATIO = 1.4
# The last one stops short of full coverage by this share of the step between two.
_LAST_GAP = 0.25


def placing_rows(n_rows: int) -> int:
    """Return how many rows should place the candidates, for so many to certify.

    That is a twentieth, up to 1,000. Of few rows it is a tenth, up to 15.
    """
    return min(max(n_rows // 20, min(n_rows // 10, 15)), 1000)


def place_candidates(rating: Rating | None) -> tuple[NDArray, float]:
    """Return stretched thresholds at even steps of coverage, and their ceiling.

    They fall, and the last accepts all.
    """
    if rating is None:
        return np.array([-np.inf]), np.inf
    ceiling = find_ceiling(rating.confidence)
    scores = rating.stretched(ceiling)
    shares = np.arange(1, _N_CANDIDATES) / _N_CANDIDATES
    levels = np.quantile(scores.astype(np.float64), 1 - shares)
    # Just below each level, so that rounding cannot split the rows tied at it.
    return np.append(levels - tie_tolerance(scores), -np.inf), ceiling


def rows_needed(max_risk: float, budget: float) -> int:
    """Return the fewest accepted rows, all correct, that pass a test on this budget."""
    return math.ceil(math.log(budget) / math.log1p(-max_risk))


def share_budget(
    n_candidates: int, n_rows: int, max_risk: float, delta: float
) -> NDArray:
    """Return the part of `delta` that enters at each candidate.

    The last candidate first gets what it needs to pass if no row is wrong, because a
    few placing rows may put every entry point too high. With many rows that is next to
    none. The rest goes evenly to as many entry points as the rows have room for.
    """
    shares = np.zeros(n_candidates)
    shares[-1] = min(binom.cdf(0, n_rows, max_risk), delta)
    if (delta := delta - shares[-1]) == 0:
        return shares
    for n_entries in range(_MAX_ENTRIES, 0, -1):
        first = _HEADROOM * rows_needed(max_risk, delta / n_entries)
        if first * _LEAST_RATIO ** (n_entries - 1) <= n_rows:
            break
    # Their coverages rise by a constant factor, from the least that is of use.
    progress = np.arange(n_entries) / (n_entries - 1 + _LAST_GAP)
    coverages = min(first / n_rows, 1.0) ** (1 - progress)
    places = np.ceil(coverages * n_candidates).astype(int).clip(1, n_candidates) - 1
    return shares + np.bincount(places, minlength=n_candidates) * (delta / n_entries)


def by_guarantee(
    rating: Rating, candidates: NDArray, ceiling: float, max_risk: float, delta: float
) -> Gate:
    """Return the gate of the most lenient candidate that passes, or else a shut one."""
    scores = rating.stretched(ceiling).astype(np.float64)
    # What `Gate.apply` would pass at each candidate, counted for all at once.
    accepted, errors = (
        len(part) - np.searchsorted(np.sort(part), candidates)
        for part in (scores, scores[rating.wrong])
    )
    p_values = binom.cdf(errors, accepted, max_risk)
    shares = share_budget(len(candidates), len(scores), max_risk, delta)
    threshold, budget = np.inf, 0.0
    for candidate, p_value, share in zip(candidates, p_values, shares, strict=True):
        budget += share
        if budget > 0 and p_value <= budget:
            threshold = candidate
        else:
            budget = 0.0
    return Gate.at(threshold, ceiling)
