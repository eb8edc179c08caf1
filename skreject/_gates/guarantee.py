"""The test of one bound, on a chain of candidate thresholds.

The candidates are tested in turn, from the strictest to the most lenient. The chance
of being fooled, delta, is a budget. It enters the chain at a few candidates. One that
passes its test hands on all that it holds, and one that fails loses it.
`docs/guarantees.md` has the proof, which needs the candidates and the entry points to
be fixed without the certifying rows.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skreject._gates.rounding import just_below

_N_CANDIDATES = 200
_MAX_ENTRIES = 5
# The first entry point expects this many times the rows that it needs without an error.
_HEADROOM = 1.3
# Entry points that are closer than this ratio of coverages only waste the budget.
_LEAST_RATIO = 1.4
# The last one stops short of full coverage by this share of the step between two.
_LAST_GAP = 0.25
# With a forecast, this share of the budget enters where a pass looks likeliest.
_AIMED = 0.6
# Probabilities forecast nothing if the errors are off by this factor. No row is taken
# to be safer than the least error, so that the aim is not at a handful of sure ones.
_MOST_OFF, _LEAST_ERROR = 2.0, 0.005
# What the chains hand each other dwindles in each round. Stopping early is safe.
_MAX_ROUNDS = 8


def placing_rows(n_rows: int, n_chains: int = 1) -> int:
    """Return how many rows should place the candidates, for so many to certify.

    For each chain that is a twentieth, up to 1,000, or of few rows a tenth, up to 15.
    """
    return min(max(n_rows // 20, min(n_rows // 10, 15 * n_chains)), 1000 * n_chains)


def place_candidates(scores: NDArray) -> NDArray:
    """Return thresholds at even steps of coverage. They fall, and the last is open."""
    if not scores.size:
        return np.array([-np.inf])
    shares = np.arange(1, _N_CANDIDATES) / _N_CANDIDATES
    levels = np.quantile(scores.astype(np.float64), 1 - shares)
    return np.append(just_below(levels, scores), -np.inf)


def expected_errors(confidence: NDArray, wrong: NDArray) -> NDArray:
    """Return each placing row's chance of an error, or NaN if it cannot be told."""
    doubt = 1 - confidence.astype(np.float64)
    if ((doubt >= 0) & (doubt <= 1)).all():
        ratio = (wrong.sum() + 2) / (doubt.sum() + 2)
        if 1 / _MOST_OFF < ratio < _MOST_OFF:
            return ratio * doubt + _LEAST_ERROR
    return np.full(len(doubt), np.nan)


def forecast_risks(scores: NDArray, expected: NDArray, candidates: NDArray) -> NDArray:
    """Return the mean expected error of the placing rows above each candidate."""
    if not scores.size:
        return np.full(len(candidates), np.nan)
    order = np.argsort(-scores)
    counts = np.searchsorted(-scores[order], -candidates, side="right").clip(min=1)
    return expected[order].cumsum()[counts - 1] / counts


def rows_needed(max_risk: float, budget: float) -> int:
    """Return the fewest accepted rows, all correct, that pass a test on this budget."""
    return math.ceil(math.log(budget) / math.log1p(-max_risk))


def share_budget(
    n_candidates: int,
    n_rows: int,
    max_risk: float,
    delta: float,
    forecast: Any = np.nan,
) -> NDArray:
    """Return the part of `delta` that enters at each candidate.

    The last candidate first gets what it needs to pass if no row is wrong, because a
    few placing rows may put every entry point too high. With many rows that is next to
    none. The rest goes evenly to as many entry points as the rows have room for, but
    for a part that a `forecast` of each candidate's risk may aim.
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
    room = (max_risk - forecast) * np.sqrt(np.arange(1, n_candidates + 1))
    if room.max() > 0:
        shares[room.argmax()] += _AIMED * delta
        delta *= 1 - _AIMED
    return shares + np.bincount(places, minlength=n_candidates) * (delta / n_entries)


class Chain(NamedTuple):
    """Candidates, the evidence for each, and where its budget enters."""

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
        delta: float,
        forecast: Any = np.nan,
    ) -> Self:
        """Count what `Gate.apply` would pass at each candidate, for all at once."""
        accepted, errors = (
            len(part) - np.searchsorted(np.sort(part.astype(np.float64)), candidates)
            for part in (scores, scores[wrong])
        )
        shares = share_budget(len(candidates), len(scores), max_risk, delta, forecast)
        return cls(candidates, binom.cdf(errors, accepted, max_risk), shares)

    def test(self, gift: float = 0.0) -> tuple[NDArray, float]:
        """Return the candidates that pass, and the budget that comes out at the end.

        A gift of more budget enters as the chain's own does.
        """
        shares = self.shares * (1 + gift / self.shares.sum())
        passed, budget = np.zeros(len(shares), dtype=bool), 0.0
        for place, p_value in enumerate(self.p_values.tolist()):
            budget += shares[place]
            passed[place] = budget > 0 and p_value <= budget
            budget *= passed[place]
        return self.candidates[passed], budget


def pass_together(chains: Sequence[Chain]) -> list[NDArray]:
    """Return each chain's passing candidates. What one has left goes to the others."""
    results = [chain.test() for chain in chains]
    for _ in range(_MAX_ROUNDS):
        left = np.array([budget for _, budget in results])
        if left.all() or not left.any():
            break
        gifts = (left.sum() - left) / (len(chains) - 1)
        results = [chain.test(gift) for chain, gift in zip(chains, gifts, strict=True)]
    return [passed for passed, _ in results]


def errors_allowed(n_rows: int, level: float, delta: float) -> int:
    """Return the most errors among so many rows that pass a test, or -1 if none do."""
    p_values = binom.cdf(np.arange(n_rows + 1), n_rows, level)
    return int((p_values <= delta).sum()) - 1
