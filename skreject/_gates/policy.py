"""The gate under which several bounds hold together, in every subgroup.

A bound on misses sets a *floor* under the other classes' thresholds. A bound on risk
is a chain of candidates, and takes the most lenient one that passed its test and is
not below a floor. `docs/guarantees.md` says how they share the chance of being fooled.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating, split_rows
from skreject._gates.guarantee import Chain, errors_allowed, pass_together, rows_needed
from skreject._gates.rounding import just_above, stretched_ceiling

#: Gives the stretched candidates for a subgroup and a predicted class, or all classes,
#: and a forecast of their risks, which may be NaN.
Candidates = Callable[[int, int | None], tuple[NDArray, Any]]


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

    kind: str
    subgroup: int
    code: int | None
    level: float
    #: The rows that it speaks of: of a predicted class, of a true class, or all.
    rows: NDArray
    #: Its part of delta, or what that would be if it had rows enough to get one.
    budget: float = 0.0
    is_tested: bool = False
    is_certified: bool = False

    @property
    def cell(self) -> tuple[int, Any]:
        """Where a bound on risk has its thresholds, among subgroups and classes."""
        return self.subgroup, slice(None) if self.code is None else self.code

    @property
    def rows_needed(self) -> int:
        return rows_needed(self.level, self.budget)


def by_policy(
    rating: Rating,
    policy: Policy,
    n_subgroups: int,
    candidates: Candidates,
    ceiling: float,
) -> tuple[Gate, list[Bound], NDArray]:
    """Return a gate with a threshold for each subgroup and class, and its bounds.

    Also return a mask of the rows that the tests counted as answered. A vetoed row must
    not be marked as wrong.
    """
    rows = Rating(rating.code, rating.stretched(ceiling), wrong=rating.wrong)
    is_rated = rating.is_rated
    members = split_rows(rating.subgroup, n_subgroups)
    # A vetoed row is no answer. It is still a row of its class, which was not missed.
    answers = [own[is_rated[own]] for own in members]
    risks = list(_each_bound("max_risk", policy.max_risk, answers, rows.code))
    misses = list(_each_bound("max_miss", policy.max_miss, members, rating.truth))
    each = policy.delta / (len(policy.max_risk) + len(policy.max_miss))
    _share(risks, each * len(policy.max_risk), [len(b.rows) for b in risks])
    # A share may not depend on the labels, so not on how many rows a true class has.
    sizes = [len(members[bound.subgroup]) for bound in misses]
    _share(misses, each * len(policy.max_miss), sizes)
    floors = _find_floors(misses, rows, (n_subgroups, policy.n_classes), ceiling)
    thresholds = _find_thresholds(risks, rows, floors, candidates, len(policy.max_miss))
    gates = [Gate.stack([Gate.at(t, ceiling) for t in row]) for row in thresholds]
    bounds = sorted(risks + misses, key=lambda bound: bound.subgroup)
    answered = is_rated & (rows.confidence >= thresholds[rating.subgroup, rows.code])
    return Gate.stack(gates), bounds, answered


def _each_bound(
    kind: str, levels: dict, members: list[NDArray], classes: NDArray
) -> Iterator[Bound]:
    for subgroup, rows in enumerate(members):
        for code, level in levels.items():
            own = rows if code is None else rows[classes[rows] == code]
            yield Bound(kind, subgroup, code, level, own)


def _share(bounds: list[Bound], delta: float, sizes: list[int]) -> None:
    """Split delta evenly among as many bounds as could each pass on their part.

    Those come first that need least, which is the p-value of their rows without error.
    """
    needs = np.array([(1 - b.level) ** n for b, n in zip(bounds, sizes, strict=True)])
    by_need = np.argsort(needs, kind="stable")
    even_parts = delta / np.arange(1, len(bounds) + 1)
    n_tested = int((needs[by_need] <= even_parts).sum())
    for rank, place in enumerate(by_need):
        bound = bounds[place]
        bound.is_tested = rank < n_tested
        bound.budget = delta / (n_tested if bound.is_tested else n_tested + 1)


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
    floor = just_above(first_too_many, scores)
    if floor > scores.max() and np.isfinite(ceiling):
        # In a finer precision, the same rows would come still closer to the ceiling.
        floor = max(floor, just_above(stretched_ceiling(ceiling), scores))
    return float(floor)


def _find_floors(
    misses: list[Bound], rows: Rating, shape: tuple[int, int], ceiling: float
) -> NDArray:
    floors = np.full(shape, -np.inf)
    for bound in misses:
        missed = rows.confidence[bound.rows[rows.wrong[bound.rows]]]
        budget = bound.budget * bound.is_tested
        allowed = errors_allowed(len(bound.rows), bound.level, budget) if budget else -1
        floor = miss_floor(missed, allowed, rows.confidence, ceiling)
        bound.is_certified = floor < np.inf
        others = bound.subgroup, np.arange(shape[1]) != bound.code
        floors[others] = floors[others].clip(min=floor)
    return floors


def _find_thresholds(
    risks: list[Bound],
    rows: Rating,
    floors: NDArray,
    candidates: Candidates,
    n_floors: int,
) -> NDArray:
    """Return the floors, raised as far as the bounds on risk require."""
    tested, chains = [bound for bound in risks if bound.is_tested], []
    for bound in tested:
        own = rows.take(bound.rows)
        places, forecast = candidates(bound.subgroup, bound.code)
        # The other half is for the chain that stands on the floors.
        budget = bound.budget / (2 if bound.code is None and n_floors else 1)
        chains.append(
            Chain.on(own.confidence, own.wrong, places, bound.level, budget, forecast)
        )
    thresholds = floors.copy()
    for bound in risks:
        thresholds[bound.cell] = np.inf
    for bound, chain, passed in zip(tested, chains, pass_together(chains), strict=True):
        cell = bound.cell
        # A threshold stricter than one that passed has not thereby passed.
        found: Any = _lowest_from(passed, floors[cell].max())
        if bound.code is None and n_floors:
            own = rows.take(bound.rows)
            uneven = _on_floors(own, bound.level, chain, floors[cell], n_floors)
            even = np.full_like(uneven, found)
            found = max(
                uneven, even, key=lambda t: (own.confidence >= t[own.code]).sum()
            )
        thresholds[cell], bound.is_certified = found, bool(np.min(found) < np.inf)
    return thresholds


def _lowest_from(candidates: NDArray, floor: float) -> float:
    return float(candidates.min(where=candidates >= floor, initial=np.inf))


def _on_floors(
    rows: Rating, max_risk: float, even: Chain, floors: NDArray, n_floors: int
) -> NDArray:
    """Bound the risk of all answers, where each class stops at its own floor.

    The floors came from these very rows. So each is raised to a candidate, and the
    budget is split among all the places where they could have fallen.
    """
    floors = np.array([_lowest_from(even.candidates, floor) for floor in floors])
    budget = even.shares.sum() * (len(even.candidates) + 1.0) ** -n_floors
    rows = rows.take(rows.confidence >= floors[rows.code])
    if budget < 1e-300 or len(rows.code) < rows_needed(max_risk, budget):
        return np.full_like(floors, np.inf)
    chain = Chain.on(rows.confidence, rows.wrong, even.candidates, max_risk, budget)
    return floors.clip(min=_lowest_from(chain.test()[0], -np.inf))
