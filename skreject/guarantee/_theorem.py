"""The tests behind one bound: Learn then Test, and an order statistic.

Each candidate threshold is a hypothesis, "its risk is above the bound". The candidates
are tested in a fixed sequence, from the strictest to the most lenient. The family-wise
error rate, delta, is a budget that enters the sequence at a few starts. A candidate
that passes its test hands on all that it holds, and one that fails loses it.

`docs/methods/guarantee.md` has the proofs. They need the candidates and the starts to
be fixed without the certifying rows, which is the work of `planner.py`.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skreject._base.rounding import just_above, stretched_ceiling


def rows_needed(max_risk: float, budget: float) -> int:
    """Return the fewest accepted rows, all correct, that pass a test on this budget."""
    return math.ceil(math.log(budget) / math.log1p(-max_risk))


def find_p_values(
    scores: NDArray, wrong: NDArray, candidates: NDArray, max_risk: float
) -> NDArray:
    """Return each candidate's exact binomial p-value on the certifying rows."""
    n_accepted = count_from(scores, candidates)
    n_errors = count_from(scores[wrong], candidates)
    return binom.cdf(n_errors, n_accepted, max_risk)


def count_from(scores: NDArray, thresholds: NDArray) -> NDArray:
    """Count the scores at or above each threshold, as `Gate.apply` would pass them."""
    ranked = np.sort(scores.astype(np.float64))
    return len(ranked) - np.searchsorted(ranked, thresholds)


def pass_in_sequence(p_values: NDArray, shares: NDArray) -> NDArray:
    """Return a mask of the candidates that pass, where `shares` of delta enter."""
    passed = np.zeros(len(shares), dtype=bool)
    held = 0.0
    for place, p_value in enumerate(p_values.tolist()):
        held += shares[place]
        if held > 0 and p_value <= held:
            passed[place] = True
        else:
            held = 0.0
    return passed


def errors_allowed(n_rows: int, level: float, budget: float) -> int:
    """Return the most errors among so many rows that pass a test, or -1 if none do."""
    p_values = binom.cdf(np.arange(n_rows + 1), n_rows, level)
    return int((p_values <= budget).sum()) - 1


def find_least_tested(tested: NDArray, scores: NDArray) -> float:
    """Return the strictest threshold that passes all of `tested`, among all `scores`.

    The rows may come from above some cut-off, as an audit of the answered ones does.
    They then say nothing of less sure rows, so no threshold may be lower than this.
    """
    if not tested.size:
        return np.inf
    least = float(tested.min())
    # This leaves room for rounding, but never more than the scores are apart.
    room = float(just_above(least, scores)) - least
    return least - room


def find_floor(
    errors: NDArray, allowed: int, scores: NDArray, ceiling: float = np.inf
) -> float:
    """Return a threshold that passes at most `allowed` of the scores in `errors`.

    `scores` are those of all rows. A stricter threshold never passes more errors, so a
    bound on their share of a fixed set of rows needs no candidates.
    """
    if allowed < 0:
        return np.inf
    if allowed >= len(errors):
        return -np.inf
    first_too_many = np.sort(errors)[::-1][allowed]
    floor = float(just_above(first_too_many, scores))
    if floor > float(scores.max()) and np.isfinite(ceiling):
        # In a finer precision, the same rows would come still closer to the ceiling.
        floor = max(floor, float(just_above(stretched_ceiling(ceiling), scores)))
    return floor
