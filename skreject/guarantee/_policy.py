"""The gate under which several bounds hold together, in every subgroup.

Each test has its part of delta, the family-wise error rate, from `planner.py`. A bound
on misses or on wrong answers is an order statistic, and sets a *floor* under some
thresholds. A bound on risk is a fixed sequence of tests, and takes the most lenient
candidate that passed and is not below a floor. No test sets a threshold below the least
sure of the rows that it gates. `docs/methods/guarantee.md` has the proofs.

All scores and thresholds here are stretched, until they go into the gate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating, split_rows
from skreject.guarantee._design import Design, Policy
from skreject.guarantee._theorem import (
    errors_allowed,
    find_floor,
    find_least_tested,
    find_p_values,
    pass_in_sequence,
    rows_needed,
)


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


def by_policy(
    rating: Rating, policy: Policy, designs: list[Design], ceiling: float
) -> Certified:
    """Run the tests on the certifying rows. No vetoed row may be marked as wrong."""
    scores = rating.stretched(ceiling)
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
        least = _least_tested(design, rows, members, gated)
        floor = max(_test_floor(design, bounds, rows, ceiling), least)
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
            least = _least_tested(design, rows, members, gated)
            raised = replace(design, candidates=np.maximum(design.candidates, least))
            # Subgroups that share a test have the same floors.
            first = design.subgroups[0]
            thresholds[np.ix_(design.subgroups, gated)] = _test_risk(
                raised, bounds, rows, miss_floors[first, gated], common_floors[first]
            )

    gates = [Gate.stack([Gate.at(t, ceiling) for t in own]) for own in thresholds]
    every_bound = [bound for _, bounds in tests for bound in bounds]
    every_bound.sort(key=lambda bound: bound.subgroup)
    is_high = rows.confidence >= thresholds[rating.subgroup, rating.code]
    return Certified(Gate.stack(gates), every_bound, rating.is_rated & is_high)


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
    design: Design, rows: Rating, members: list[NDArray], gated: NDArray
) -> float:
    """Return the threshold that just passes every row that a test gates."""
    in_subgroups = np.concatenate([members[each] for each in design.subgroups])
    own = rows.take(in_subgroups)
    tested = own.confidence[own.is_rated & gated[own.code]]
    return find_least_tested(tested, own.confidence)


def _test_floor(
    design: Design, bounds: list[Bound], rows: Rating, ceiling: float
) -> float:
    """Return the floor that keeps all these bounds, and mark them if it is finite."""
    if not design.is_tested:
        return np.inf
    floor = -np.inf
    for bound in bounds:
        own = rows.take(bound.rows)
        allowed = errors_allowed(len(bound.rows), design.level, design.budget)
        errors = own.confidence[own.wrong]
        floor = max(floor, find_floor(errors, allowed, rows.confidence, ceiling))
    for bound in bounds:
        bound.is_certified = floor < np.inf
    return floor


def _test_risk(
    design: Design,
    bounds: list[Bound],
    rows: Rating,
    miss_floors: NDArray,
    common_floor: float,
) -> NDArray:
    """Return the threshold of each class that the test gates, and mark its bounds."""
    if not design.is_tested:
        return np.full_like(miss_floors, np.inf)
    parts = [rows.take(bound.rows) for bound in bounds]

    # The risk need not fall as the threshold rises. So a floor is not certified by a
    # more lenient candidate that passed, and only one above it will do.
    passed = _passing(design, design.shares, parts)
    lowest = _lowest_from(passed, max(miss_floors.max(), common_floor))
    chosen = np.full_like(miss_floors, lowest)

    if design.shares_on_floors is not None:
        # Here each class stops at its own floor. The floors came from these very rows,
        # so each is raised to a candidate. The budget allows for all such places.
        floors = np.array([_lowest_from(design.candidates, f) for f in miss_floors])
        above = [part.take(part.confidence >= floors[part.code]) for part in parts]
        passed = _passing(design, design.shares_on_floors, above)
        by_class = np.maximum(floors, _lowest_from(passed, common_floor))
        if _count_answered(parts, by_class) >= _count_answered(parts, chosen):
            chosen = by_class

    for bound in bounds:
        bound.is_certified = bool(chosen.min() < np.inf)
    return chosen


def _passing(design: Design, shares: NDArray, parts: list[Rating]) -> NDArray:
    """Return the candidates that pass in all parts: an intersection-union test."""
    p_values = [
        find_p_values(part.confidence, part.wrong, design.candidates, design.level)
        for part in parts
    ]
    return design.candidates[pass_in_sequence(np.max(p_values, axis=0), shares)]


def _lowest_from(candidates: NDArray, floor: float) -> float:
    """Return the lowest candidate that is not below the floor, or else infinity."""
    return float(candidates.min(where=candidates >= floor, initial=np.inf))


def _count_answered(parts: list[Rating], thresholds: NDArray) -> int:
    return sum(int((p.confidence >= thresholds[p.code]).sum()) for p in parts)
