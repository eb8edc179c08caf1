"""The gate under which several bounds hold together, in every subgroup.

Each test has its part of delta, the family-wise error rate, from `planner.py`. A bound
on misses or on wrong answers is an order statistic, and sets a *floor* under some
thresholds. A bound on risk is a fixed sequence of tests, and takes the most lenient
candidate that passed and is not below a floor. No test sets a threshold below the least
sure of the rows that it gates. `docs/methods/guarantee.md` has the proofs.

All scores and thresholds here are those of a `Ranking`, until they go into the gate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating, split_rows
from skreject.guarantee._design import Design, Policy
from skreject.guarantee._ranking import Ranking
from skreject.guarantee._streams import OneLook, Streams
from skreject.guarantee._theorem import pass_in_sequence, rows_needed


@dataclass
class Bound:
    """One bound in one subgroup."""

    design: Design
    subgroup: int
    #: The positions of the certifying rows that it speaks of.
    rows: NDArray
    is_certified: bool = False

    @property
    def rows_needed(self) -> int:
        return rows_needed(self.design.level, self.design.budget)


class Certified(NamedTuple):
    """The outcome of the tests."""

    #: It has a threshold for each subgroup and class.
    gate: Gate
    bounds: list[Bound]
    #: A mask of the certifying rows that the tests counted as answered.
    answered: NDArray
    #: The gate's thresholds as scores.
    thresholds: NDArray
    #: For each bound, those of its rows that are a random sample at its threshold.
    counted: list[NDArray]


def by_policy(
    rating: Rating,
    policy: Policy,
    designs: list[Design],
    ranking: Ranking,
    look: OneLook | Streams,
) -> Certified:
    """Run the tests on the certifying rows. No vetoed row may be marked as wrong."""
    scores = ranking.scores(rating)
    rows = Rating(rating.code, scores, vetoed=rating.vetoed, wrong=rating.wrong)
    n_subgroups = 1 + max(max(design.subgroups) for design in designs)
    members = split_rows(rating.subgroup, n_subgroups)
    tests = [(design, _bounds_of(design, rating, members)) for design in designs]

    # The floors come first.
    miss_floors = np.full((n_subgroups, policy.n_classes), -np.inf)
    common_floors = np.full(n_subgroups, -np.inf)
    for design, bounds in tests:
        if design.kind == "max_risk":
            continue
        gated = design.classes_gated(policy.n_classes)
        least = _least_tested(design, rows, members, gated, ranking)
        floor = max(_test_floor(design, bounds, rows, ranking.ceiling, look), least)
        if gated.all():
            own = design.subgroups
            common_floors[own] = np.maximum(common_floors[own], floor)
        else:
            cells = np.ix_(design.subgroups, gated)
            miss_floors[cells] = np.maximum(miss_floors[cells], floor)

    thresholds = np.maximum(miss_floors, common_floors[:, None])
    for design, bounds in tests:
        if design.kind == "max_risk":
            gated = design.classes_gated(policy.n_classes)
            least = _least_tested(design, rows, members, gated, ranking)
            raised = replace(design, candidates=look.candidates(design, least))
            # Subgroups that share a test have the same floors.
            first = design.subgroups[0]
            thresholds[np.ix_(design.subgroups, gated)] = _test_risk(
                raised,
                bounds,
                rows,
                miss_floors[first, gated],
                common_floors[first],
                look,
            )

    gates = [Gate.stack([ranking.gate(t) for t in own]) for own in thresholds]
    every_bound = [bound for _, bounds in tests for bound in bounds]
    every_bound.sort(key=lambda bound: bound.subgroup)
    is_high = rows.confidence >= thresholds[rating.subgroup, rating.code]
    counted = []
    for bound in every_bound:
        gated = bound.design.classes_gated(policy.n_classes)
        threshold = thresholds[bound.subgroup, gated].min()
        counted.append(look.counted(bound.rows, threshold))
    answered = rating.is_rated & is_high
    return Certified(Gate.stack(gates), every_bound, answered, thresholds, counted)


def _bounds_of(design: Design, rating: Rating, members: list[NDArray]) -> list[Bound]:
    bounds = []
    for subgroup in design.subgroups.tolist():
        rows = members[subgroup]
        # A vetoed row is no answer. It is still a row, which was not answered wrongly.
        if design.kind == "max_risk" and rating.vetoed is not None:
            rows = rows[~rating.vetoed[rows]]
        if design.code is not None:
            classes = rating.truth if design.kind == "max_miss" else rating.code
            rows = rows[classes[rows] == design.code]
        bounds.append(Bound(design, subgroup, rows))
    return bounds


def _least_tested(
    design: Design,
    rows: Rating,
    members: list[NDArray],
    gated: NDArray,
    ranking: Ranking,
) -> float:
    """Return the threshold that just passes every row that a test gates."""
    in_subgroups = np.concatenate([members[each] for each in design.subgroups])
    own = rows.take(in_subgroups)
    tested = own.confidence[own.is_rated & gated[own.code]]
    return ranking.least_tested(tested, own.confidence)


def _test_floor(
    design: Design,
    bounds: list[Bound],
    rows: Rating,
    ceiling: float,
    look: OneLook | Streams,
) -> float:
    """Return the floor that keeps all these bounds, and mark them if it is finite."""
    if not design.is_tested:
        return np.inf
    floor = max(look.floor(design, rows, bound.rows, ceiling) for bound in bounds)
    for bound in bounds:
        bound.is_certified = floor < np.inf
    return floor


def _test_risk(
    design: Design,
    bounds: list[Bound],
    rows: Rating,
    miss_floors: NDArray,
    common_floor: float,
    look: OneLook | Streams,
) -> NDArray:
    """Return the threshold of each class that the test gates, and mark its bounds."""
    if not design.is_tested:
        return np.full_like(miss_floors, np.inf)
    parts = [bound.rows for bound in bounds]

    # The risk need not fall as the threshold rises. So a floor is not certified by a
    # more lenient candidate that passed, and only one above it will do.
    passed = _passing(design, design.shares, rows, parts, look)
    lowest = _lowest_from(passed, max(miss_floors.max(), common_floor))
    chosen = np.full_like(miss_floors, lowest)

    if design.shares_on_floors is not None:
        # Here each class stops at its own floor. The floors came from these very rows,
        # so each is raised to a candidate. The budget allows for all such places.
        floors = np.array([_lowest_from(design.candidates, f) for f in miss_floors])
        above = [_answered(rows, own, floors) for own in parts]
        passed = _passing(design, design.shares_on_floors, rows, above, look)
        by_class = np.maximum(floors, _lowest_from(passed, common_floor))
        every = np.concatenate(parts)
        if len(_answered(rows, every, by_class)) >= len(_answered(rows, every, chosen)):
            chosen = by_class

    for bound in bounds:
        bound.is_certified = bool(chosen.min() < np.inf)
    return chosen


def _passing(
    design: Design,
    shares: NDArray,
    rows: Rating,
    parts: list[NDArray],
    look: OneLook | Streams,
) -> NDArray:
    """Return the candidates that pass in all parts: an intersection-union test."""
    p_values = [look.p_values(design, shares, rows, own) for own in parts]
    return design.candidates[pass_in_sequence(np.max(p_values, axis=0), shares)]


def _lowest_from(candidates: NDArray, floor: float) -> float:
    """Return the lowest candidate that is not below the floor, or else infinity."""
    return float(candidates.min(where=candidates >= floor, initial=np.inf))


def _answered(rows: Rating, own: NDArray, thresholds: NDArray) -> NDArray:
    """Return those of these rows that reach the threshold of their class."""
    return own[rows.confidence[own] >= thresholds[rows.code[own]]]
