"""Learn then Test, with fixed-sequence testing from several starts, for one bound.

Each candidate threshold is a hypothesis, "its risk is above the bound". The candidates
are tested in a fixed sequence, from the strictest to the most lenient. The family-wise
error rate, delta, is a budget that enters the sequence at a few starts. A candidate
that passes its test hands on all that it holds, and one that fails loses it.

`docs/guarantees.md` has the proof. It needs the candidates and the starts to be fixed
without the certifying rows, so they come from a few other rows, the tuning rows.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skreject._gates.rounding import just_below

# No constant here affects the guarantee, only the coverage. All are rules of thumb,
# whose effect `benchmarks/risk_peers.py` and `benchmarks/policy_peers.py` measure.

# Steps of half a point of coverage.
_N_CANDIDATES = 200
# Each further start takes budget from the others.
_MAX_STARTS = 5
# The first start expects this many times the rows that it needs without an error.
_HEADROOM = 1.3
# Starts that are closer than this ratio of coverages only waste the budget.
_LEAST_RATIO = 1.4
# The last one stops short of full coverage by this share of the step between two.
_LAST_GAP = 0.25
# With a forecast, this share of the budget enters where a pass looks likeliest.
_AIMED = 0.6
# Probabilities forecast nothing if the errors are off by this factor.
_MOST_OFF = 2.0
# No row is taken to be safer than this, so that the aim is not at a few sure ones.
_LEAST_ERROR = 0.005
# What the sequences hand each other dwindles in each round. Stopping early is safe.
_MAX_ROUNDS = 8


def count_tuning_rows(n_rows: int, n_sequences: int = 1) -> int:
    """Return how many rows should place the candidates, for so many to certify."""
    of_many = n_rows // 20
    of_few = min(n_rows // 10, 15 * n_sequences)
    return min(max(of_many, of_few), 1000 * n_sequences)


def place_candidates(scores: NDArray) -> NDArray:
    """Return falling thresholds at even steps of coverage. The last passes all rows."""
    if not scores.size:
        return np.array([-np.inf])
    coverages = np.arange(1, _N_CANDIDATES) / _N_CANDIDATES
    levels = np.quantile(scores.astype(np.float64), 1 - coverages)
    return np.append(just_below(levels, scores), -np.inf)


def expected_errors(confidence: NDArray, wrong: NDArray) -> NDArray:
    """Return each tuning row's chance of an error, or NaN if it cannot be told."""
    doubt = 1 - confidence.astype(np.float64)
    if ((doubt >= 0) & (doubt <= 1)).all():
        # Two more errors on either side keep the ratio near 1 where there are few.
        ratio = (wrong.sum() + 2) / (doubt.sum() + 2)
        if 1 / _MOST_OFF < ratio < _MOST_OFF:
            return ratio * doubt + _LEAST_ERROR
    return np.full(len(doubt), np.nan)


def forecast_risks(scores: NDArray, expected: NDArray, candidates: NDArray) -> NDArray:
    """Return the mean expected error of the tuning rows above each candidate."""
    if not scores.size:
        return np.full(len(candidates), np.nan)
    order = np.argsort(-scores)
    counts = np.searchsorted(-scores[order], -candidates, side="right").clip(min=1)
    return expected[order].cumsum()[counts - 1] / counts


def rows_needed(max_risk: float, budget: float) -> int:
    """Return the fewest accepted rows, all correct, that pass a test on this budget."""
    return math.ceil(math.log(budget) / math.log1p(-max_risk))


def errors_allowed(n_rows: int, level: float, budget: float) -> int:
    """Return the most errors among so many rows that pass a test, or -1 if none do."""
    p_values = binom.cdf(np.arange(n_rows + 1), n_rows, level)
    return int((p_values <= budget).sum()) - 1


def share_budget(
    n_candidates: int,
    n_rows: int,
    max_risk: float,
    budget: float,
    forecast: Any = np.nan,
) -> NDArray:
    """Return the part of the budget that enters at each candidate.

    `forecast` is each candidate's expected risk, or NaN if there is none.
    """
    shares = np.zeros(n_candidates)

    # A few tuning rows may put every start too high. So the last candidate first gets
    # what it needs to pass if no row is wrong. With many rows that is next to nothing.
    shares[-1] = min(binom.cdf(0, n_rows, max_risk), budget)
    budget -= shares[-1]
    if budget == 0:
        return shares
    starts = _choose_starts(n_candidates, n_rows, max_risk, budget)

    # A pass is likeliest where the risk is the most standard errors below the bound.
    room = (max_risk - forecast) * np.sqrt(np.arange(1, n_candidates + 1))
    if room.max() > 0:
        shares[room.argmax()] += _AIMED * budget
        budget *= 1 - _AIMED

    return shares + np.bincount(starts, minlength=n_candidates) * (budget / len(starts))


def _choose_starts(
    n_candidates: int, n_rows: int, max_risk: float, budget: float
) -> NDArray:
    """Return as many starts as the rows have room for, as positions of candidates."""
    for n_starts in range(_MAX_STARTS, 0, -1):
        rows_at_first = _HEADROOM * rows_needed(max_risk, budget / n_starts)
        if rows_at_first * _LEAST_RATIO ** (n_starts - 1) <= n_rows:
            break
    # Their coverages rise by a constant factor, from the least that is of use.
    progress = np.arange(n_starts) / (n_starts - 1 + _LAST_GAP)
    coverages = min(rows_at_first / n_rows, 1.0) ** (1 - progress)
    return np.ceil(coverages * n_candidates).astype(int).clip(1, n_candidates) - 1


class FixedSequence(NamedTuple):
    """Falling thresholds, the p-value of each, and the budget that enters at each."""

    candidates: NDArray
    p_values: NDArray
    shares: NDArray

    @classmethod
    def on(
        cls,
        scores: NDArray,
        wrong: NDArray,
        candidates: NDArray,
        max_risk: float,
        budget: float,
        forecast: Any = np.nan,
    ) -> Self:
        """Take each candidate's exact binomial p-value on the certifying rows."""
        n_accepted = _count_from(scores, candidates)
        n_errors = _count_from(scores[wrong], candidates)
        p_values = binom.cdf(n_errors, n_accepted, max_risk)
        shares = share_budget(len(candidates), len(scores), max_risk, budget, forecast)
        return cls(candidates, p_values, shares)

    def test(self, recycled: float = 0.0) -> tuple[NDArray, float]:
        """Return the candidates that pass, and the budget that the last one hands on.

        Budget that is `recycled` from other sequences enters as this one's own does.
        """
        shares = self.shares * (1 + recycled / self.shares.sum())
        passed = np.zeros(len(shares), dtype=bool)
        held = 0.0
        for place, p_value in enumerate(self.p_values.tolist()):
            held += shares[place]
            if held > 0 and p_value <= held:
                passed[place] = True
            else:
                held = 0.0
        return self.candidates[passed], held


def _count_from(scores: NDArray, thresholds: NDArray) -> NDArray:
    """Count the scores at or above each threshold, as `Gate.apply` would pass them."""
    ranked = np.sort(scores.astype(np.float64))
    return len(ranked) - np.searchsorted(ranked, thresholds)


def pass_together(sequences: Sequence[FixedSequence]) -> list[NDArray]:
    """Return each one's passing candidates. What one hands on, the others share."""
    results = [sequence.test() for sequence in sequences]
    for _ in range(_MAX_ROUNDS):
        handed_on = np.array([budget for _, budget in results])
        if handed_on.all() or not handed_on.any():
            break
        from_others = (handed_on.sum() - handed_on) / (len(sequences) - 1)
        results = [
            sequence.test(recycled)
            for sequence, recycled in zip(sequences, from_others, strict=True)
        ]
    return [passed for passed, _ in results]
