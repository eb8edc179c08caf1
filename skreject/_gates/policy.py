"""The gate under which several bounds hold together, in every subgroup.

Delta, the family-wise error rate, is split among the bounds, as by Bonferroni. A bound
on misses is an order statistic, and sets a *floor* under the other classes' thresholds.
A bound on risk is a fixed sequence of tests, and takes the most lenient candidate that
passed and is not below a floor. `docs/guarantees.md` has the proofs.

All scores and thresholds here are stretched, until they go into the gate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating, split_rows
from skreject._gates.guarantee import (
    FixedSequence,
    errors_allowed,
    pass_together,
    rows_needed,
)
from skreject._gates.rounding import just_above, stretched_ceiling

#: Takes a subgroup and a predicted class, or None for all classes. Gives the stretched
#: candidates for those rows, and a forecast of their risks, which may be NaN.
Candidates = Callable[[int, int | None], tuple[NDArray, Any]]

# A smaller budget is too near the least float to be divided any further.
_LEAST_BUDGET = 1e-300


class Policy(NamedTuple):
    """What must hold in each subgroup, but for a chance of `delta`."""

    n_classes: int
    #: By predicted class. The one key None stands for all answers together.
    max_risk: dict[int | None, float]
    #: By true class.
    max_miss: dict[int, float]
    delta: float

    @property
    def by_class(self) -> bool:
        """Whether each class needs a threshold of its own."""
        return bool(self.max_miss) or None not in self.max_risk


@dataclass
class Bound:
    """One bound in one subgroup."""

    #: "max_risk" or "max_miss".
    kind: str
    subgroup: int
    #: The predicted class of a risk, or None for all. The true class of a miss.
    code: int | None
    level: float
    #: The positions of the certifying rows that it speaks of.
    rows: NDArray
    #: Its part of delta, or what that would be if it were tested too.
    budget: float = 0.0
    is_tested: bool = False
    is_certified: bool = False

    @property
    def cell(self) -> tuple[int, Any]:
        """Where a bound on risk has its thresholds, among subgroups and classes."""
        if self.code is None:
            return self.subgroup, slice(None)
        return self.subgroup, self.code

    @property
    def rows_needed(self) -> int:
        return rows_needed(self.level, self.budget)


class Certified(NamedTuple):
    """The outcome of the tests."""

    #: It has a threshold for each subgroup and class.
    gate: Gate
    bounds: list[Bound]
    #: A mask of the certifying rows that the tests counted as answered.
    answered: NDArray


def by_policy(
    rating: Rating,
    policy: Policy,
    n_subgroups: int,
    candidates: Candidates,
    ceiling: float,
) -> Certified:
    """Test a policy on the certifying rows. No vetoed row may be marked as wrong."""
    rows = Rating(rating.code, rating.stretched(ceiling), wrong=rating.wrong)
    is_rated = rating.is_rated

    # A vetoed row is no answer. It is still a row of its class, which was not missed.
    members = split_rows(rating.subgroup, n_subgroups)
    answers = [own[is_rated[own]] for own in members]
    risks = list(_each_bound("max_risk", policy.max_risk, answers, rating.code))
    misses = list(_each_bound("max_miss", policy.max_miss, members, rating.truth))

    # A bound's budget may not depend on the labels. So a bound on misses goes by the
    # size of its subgroup, and not by that of its true class.
    per_bound = policy.delta / (len(policy.max_risk) + len(policy.max_miss))
    risk_sizes = [len(bound.rows) for bound in risks]
    miss_sizes = [len(members[bound.subgroup]) for bound in misses]
    for_risks = per_bound * len(policy.max_risk)
    if None in policy.max_risk and policy.max_miss:
        for_risks /= 2  # Such a bound is tested twice: see `_test_on_floors`.
    _split_budget(risks, risk_sizes, for_risks)
    _split_budget(misses, miss_sizes, per_bound * len(policy.max_miss))

    floors = _test_misses(misses, rows, (n_subgroups, policy.n_classes), ceiling)
    thresholds = _test_risks(risks, rows, floors, candidates, len(policy.max_miss))

    gates = [Gate.stack([Gate.at(t, ceiling) for t in own]) for own in thresholds]
    bounds = sorted(risks + misses, key=lambda bound: bound.subgroup)
    answered = is_rated & (rows.confidence >= thresholds[rating.subgroup, rating.code])
    return Certified(Gate.stack(gates), bounds, answered)


def _each_bound(
    kind: str, levels: dict, members: list[NDArray], classes: NDArray
) -> Iterator[Bound]:
    for subgroup, rows in enumerate(members):
        for code, level in levels.items():
            own = rows if code is None else rows[classes[rows] == code]
            yield Bound(kind, subgroup, code, level, own)


def _split_budget(bounds: list[Bound], sizes: list[int], budget: float) -> None:
    """Split a budget evenly among as many bounds as could each pass on their part.

    Those come first that need least, which is the p-value of their rows without error.
    """
    levels = np.array([bound.level for bound in bounds])
    needs = (1 - levels) ** np.array(sizes)
    by_need = np.argsort(needs, kind="stable")
    even_parts = budget / np.arange(1, len(bounds) + 1)
    n_tested = int((needs[by_need] <= even_parts).sum())
    for rank, place in enumerate(by_need):
        bound = bounds[place]
        bound.is_tested = rank < n_tested
        bound.budget = budget / (n_tested if bound.is_tested else n_tested + 1)


def _test_misses(
    misses: list[Bound], rows: Rating, shape: tuple[int, int], ceiling: float
) -> NDArray:
    """Return the floor of each subgroup and class, and mark the certified bounds."""
    floors = np.full(shape, -np.inf)
    for bound in misses:
        floor = np.inf
        if bound.is_tested:
            own = rows.take(bound.rows)
            allowed = errors_allowed(len(bound.rows), bound.level, bound.budget)
            missed = own.confidence[own.wrong]
            floor = miss_floor(missed, allowed, rows.confidence, ceiling)
        bound.is_certified = floor < np.inf
        other_classes = bound.subgroup, np.arange(shape[1]) != bound.code
        floors[other_classes] = np.maximum(floors[other_classes], floor)
    return floors


def miss_floor(
    missed: NDArray, allowed: int, scores: NDArray, ceiling: float = np.inf
) -> float:
    """Return a threshold that passes at most `allowed` of the `missed` scores.

    Those are the wrong answers among a class's rows, and `scores` are of all rows. A
    stricter threshold never misses more, so this needs no candidates.
    """
    if allowed < 0:
        return np.inf
    if allowed >= len(missed):
        return -np.inf
    first_too_many = np.sort(missed)[::-1][allowed]
    floor = float(just_above(first_too_many, scores))
    if floor > float(scores.max()) and np.isfinite(ceiling):
        # In a finer precision, the same rows would come still closer to the ceiling.
        floor = max(floor, float(just_above(stretched_ceiling(ceiling), scores)))
    return floor


def _test_risks(
    risks: list[Bound],
    rows: Rating,
    floors: NDArray,
    candidates: Candidates,
    n_miss_bounds: int,
) -> NDArray:
    """Return the floors, raised as the risks require, and mark the certified bounds."""
    tested = [bound for bound in risks if bound.is_tested]
    sequences = []
    for bound in tested:
        own = rows.take(bound.rows)
        grid, forecast = candidates(bound.subgroup, bound.code)
        sequence = FixedSequence.on(
            own.confidence, own.wrong, grid, bound.level, bound.budget, forecast
        )
        sequences.append(sequence)
    passing = pass_together(sequences)

    # Until a bound is certified, its rows are rejected.
    thresholds = floors.copy()
    for bound in risks:
        thresholds[bound.cell] = np.inf

    for bound, sequence, passed in zip(tested, sequences, passing, strict=True):
        own_floors = floors[bound.cell]
        # The risk need not fall as the threshold rises. So a floor is not certified by
        # a more lenient candidate that passed, and only one above it will do.
        chosen: Any = _lowest_from(passed, own_floors.max())
        if bound.code is None and n_miss_bounds:
            own = rows.take(bound.rows)
            by_class = _test_on_floors(
                own, bound.level, sequence, own_floors, n_miss_bounds
            )
            n_by_class = (own.confidence >= by_class[own.code]).sum()
            if n_by_class >= (own.confidence >= np.float64(chosen)).sum():
                chosen = by_class
        thresholds[bound.cell] = chosen
        bound.is_certified = bool(np.min(chosen) < np.inf)
    return thresholds


def _lowest_from(candidates: NDArray, floor: float) -> float:
    """Return the lowest candidate that is not below the floor, or else infinity."""
    return float(candidates.min(where=candidates >= floor, initial=np.inf))


def _test_on_floors(
    rows: Rating,
    max_risk: float,
    plain: FixedSequence,
    floors: NDArray,
    n_miss_bounds: int,
) -> NDArray:
    """Bound the risk of all answers, where each class stops at its own floor.

    `plain` is the sequence with one threshold for all classes, and this one gets as
    much budget. But the floors came from these very rows. So each is raised to a
    candidate, and the budget is split among all the places where they could have been.
    """
    floors = np.array([_lowest_from(plain.candidates, floor) for floor in floors])
    # This is a union bound. A floor lies at one of the candidates, or above them all.
    n_places = len(plain.candidates) + 1.0
    budget = plain.shares.sum() * n_places**-n_miss_bounds
    rows = rows.take(rows.confidence >= floors[rows.code])
    if budget < _LEAST_BUDGET or len(rows.code) < rows_needed(max_risk, budget):
        return np.full_like(floors, np.inf)
    sequence = FixedSequence.on(
        rows.confidence, rows.wrong, plain.candidates, max_risk, budget
    )
    passed, _ = sequence.test()
    return np.maximum(floors, passed.min(initial=np.inf))
