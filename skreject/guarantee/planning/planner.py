"""Designing the tests of a policy: their candidates, and where delta should go.

The planner sees the policy, the tuning rows and the `Counts` of the certifying rows,
and nothing else. So whatever it does, the proofs in `docs/methods/guarantee.md` hold,
as long as the budgets sum to delta. It aims for the most answered rows in a forecast.

A start should lie where the risk is well below the bound, but where enough rows are
accepted to show that. So four parts of a test's budget move to the starts that answer
most rows in the forecast's worlds, with some preference for a safe result. In case no
world is like the real one, a sixty-fourth also starts at each of up to ten fixed
coverages.

Among several bounds, delta is first split by kind, in proportion to how many of each
are set. Within a kind a quarter is split evenly, and the rest goes piece by piece to
the test that would answer most further rows for it. A test that could not pass gets
nothing. A part with under five tuning rows borrows those of the others.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import split_rows
from skreject.guarantee._design import Counts, Design, Policy
from skreject.guarantee._theorem import rows_needed
from skreject.guarantee.planning.forecast import Bands, Tuning
from skreject.guarantee.planning.rehearsal import Rehearsal, Setting

# No constant here affects the guarantee, only the coverage and the time.

# More worlds than 256 are worth their time only where many rows shape the forecast.
_N_WORLDS = 256
_N_WORLDS_FOR_MANY = 1024
_MANY_ROWS = 500
# Many tests share this many worlds, down to a least number each.
_WORLDS_IN_ALL = 8192
_LEAST_WORLDS = 64
# Fewer tuning rows leave candidates over a sixth of the coverage apart. Such a part of
# the rows borrows those of a wider part.
_LEAST_TUNING = 5
# This share of a budget is split evenly, in case the forecast is wrong.
_EVEN_SHARE = 0.25
# The gain from a budget is worked out at so many sizes of it.
_N_BUDGETS = 16
# Any test that could pass is credited with this share of its rows, for the chance that
# none is wrong. So many small subgroups each get just enough, before one gets more.
_LEAST_GAIN = 0.05
# Whatever the forecast, this part of a budget starts at each of these coverages that
# has enough rows. A start above the threshold hands its part on, so few are lost.
_INSURED_PART = 1 / 64
_INSURED_COVERAGES = 0.7 ** np.arange(10)
# A hair more than the least budget, so that rounding cannot fail rows without an error.
_HAIR = 1 + 1e-9
# A smaller budget is too near the least float to be divided any further.
_LEAST_BUDGET = 1e-300


def count_tuning_rows(n_rows: int, n_sequences: int = 1) -> int:
    """Return how many labelled rows should tune, for so many to certify."""
    of_many = n_rows // 20
    of_few = min(n_rows // 10, 15 * n_sequences)
    return min(max(of_many, of_few), 1000 * n_sequences)


def design_tests(
    policy: Policy, tuning: Tuning, counts: Counts, cut_off: float = -np.inf
) -> list[Design]:
    """Return a design for each test, for certifying rows that reach the cut-off."""
    designs = list(each_test(policy, counts))
    setting = Setting(policy.n_classes, count_worlds(tuning, designs), cut_off)
    parts = Parts(tuning, len(counts.rows))

    # The floors come first, since a risk gains nothing from a candidate below them.
    floors = _Floors(setting)
    for kind in "max_miss", "max_wrong", "max_risk":
        own = [design for design in designs if design.kind == kind]
        budget = _budget_of(kind, policy)
        hopeful = [design for design in own if design.least_budget <= budget]
        rows = [parts.of(design) for design in hopeful]
        free = [Rehearsal.of(d, r, setting) for d, r in zip(hopeful, rows, strict=True)]
        rehearsals = [floors.limit(*pair) for pair in zip(hopeful, free, strict=True)]
        _split_budget(hopeful, rehearsals, budget)

        n_tested = sum(design.is_tested for design in own)
        for design in own:
            if not design.is_tested:
                design.budget = budget / (n_tested + 1)

        for design, own_rows, rehearsal, unlimited in zip(
            hopeful, rows, rehearsals, free, strict=True
        ):
            if design.is_tested and kind == "max_risk":
                _place_starts(design, rehearsal, len(own_rows.score))
                if policy.tests_on_floors:
                    _place_starts_on_floors(design, unlimited, policy.n_class_floors)
            elif design.is_tested:
                floors.add(design, rehearsal.thresholds(design))
    return designs


def each_test(policy: Policy, counts: Counts) -> Iterator[Design]:
    """Yield a design for each test, which has no budget yet."""
    everyone = np.arange(len(counts.rows))
    together = everyone[None, :] if policy.same_threshold else everyone[:, None]
    for subgroups in together:
        for kind, levels in policy.levels.items():
            for code, level in levels.items():
                if kind != "max_risk":
                    sizes = counts.rows[subgroups]
                elif code is None:
                    sizes = counts.answers[subgroups].sum(axis=1)
                else:
                    sizes = counts.answers[subgroups, code]
                yield Design(kind, code, level, subgroups, sizes)


def count_worlds(tuning: Tuning, designs: list[Design]) -> int:
    """Return how many worlds each of these tests can afford."""
    most = _N_WORLDS_FOR_MANY if len(tuning.score) >= _MANY_ROWS else _N_WORLDS
    n_rehearsed = sum(len(design.subgroups) for design in designs)
    return int(np.clip(_WORLDS_IN_ALL // n_rehearsed, _LEAST_WORLDS, most))


def _budget_of(kind: str, policy: Policy) -> float:
    """Return the part of delta for all bounds of a kind. No row has a say in it."""
    n_bounds = {name: len(levels) for name, levels in policy.levels.items()}
    budget = policy.delta * n_bounds[kind] / sum(n_bounds.values())
    return budget / 2 if kind == "max_risk" and policy.tests_on_floors else budget


class Parts:
    """Finds the tuning rows that are like a test's own."""

    def __init__(self, tuning: Tuning, n_subgroups: int) -> None:
        self.tuning = tuning
        # The first entry is for the subgroup -1.
        self.members = split_rows(tuning.subgroup + 1, n_subgroups + 1)[1:]

    def of(self, design: Design) -> Tuning:
        """Return those of its subgroups and class, or else its class, or else all."""
        own = np.concatenate([self.members[each] for each in design.subgroups])
        for rows in self.tuning.take(own), self.tuning:
            if design.kind == "max_risk" and design.code is not None:
                rows = rows.take(rows.code == design.code)
            if len(rows.code) >= _LEAST_TUNING:
                return rows
        return self.tuning


class _Floors:
    """The floors that bounds on misses and on wrong answers set, in each world."""

    def __init__(self, setting: Setting) -> None:
        self.n_classes = setting.n_classes
        self.by_subgroup: dict[int, list[tuple[NDArray, NDArray]]] = defaultdict(list)

    def add(self, design: Design, floors: NDArray) -> None:
        classes = design.classes_gated(self.n_classes)
        self.by_subgroup[design.subgroups[0]].append((classes, floors))

    def limit(self, design: Design, rehearsal: Rehearsal) -> Rehearsal:
        """Return a risk's rehearsal, without the passes that lie below a floor."""
        if design.kind == "max_risk":
            own = design.classes_gated(self.n_classes)
            for classes, floors in self.by_subgroup[design.subgroups[0]]:
                if (classes & own).any():
                    rehearsal = rehearsal.above(floors)
        return rehearsal


def _split_budget(
    designs: list[Design], rehearsals: list[Rehearsal], total: float
) -> None:
    """Split a budget among tests that could each pass on all of it."""
    budgets = np.full(len(designs), total)
    if len(designs) > 1:
        even = _EVEN_SHARE * total / len(designs)
        budgets = np.array([even * (each.least_budget <= even) for each in designs])
        offers = [
            _offer(design, rehearsal, even, total)
            for design, rehearsal in zip(designs, rehearsals, strict=True)
        ]
        _spend_greedily(budgets, offers, total)
        budgets *= total / budgets.sum()
    for design, budget in zip(designs, budgets.tolist(), strict=True):
        design.budget = budget
        design.is_tested = budget > 0


def _offer(
    design: Design, rehearsal: Rehearsal, even: float, total: float
) -> tuple[NDArray, NDArray]:
    """Return rising budgets from 0, and the rows that a test would answer on each."""
    least = min(max(design.least_budget * _HAIR, even), total)
    budgets = np.geomspace(least, total, _N_BUDGETS)
    gains = rehearsal.gains(budgets).max(axis=0) + _LEAST_GAIN * design.sizes.sum()
    return np.append(0, budgets), np.append(0, gains)


def _spend_greedily(
    budgets: NDArray, offers: list[tuple[NDArray, NDArray]], total: float
) -> None:
    """Raise one budget after another, always that which gains most for its cost."""
    left = total - budgets.sum()

    def best_raise(test: int) -> Iterator[tuple[float, int, float]]:
        sizes, gains = offers[test]
        costs = sizes - budgets[test]
        added = gains - np.interp(budgets[test], sizes, gains)
        (possible,) = np.nonzero((costs > 0) & (costs <= left) & (added > 0))
        if possible.size:
            returns = added[possible] / costs[possible]
            yield -returns.max(), test, sizes[possible[returns.argmax()]]

    queue = sorted(best for test in range(len(offers)) for best in best_raise(test))
    while queue:
        _, test, size = heapq.heappop(queue)
        if (cost := size - budgets[test]) <= left:
            left -= cost
            budgets[test] = size
        for best in best_raise(test):
            heapq.heappush(queue, best)


def _place_starts(design: Design, rehearsal: Rehearsal, n_tuning: int) -> None:
    fixed = _insure(design, rehearsal.bands, design.budget)
    # A few tuning rows may put every start too high. So the last candidate gets what it
    # needs to pass if no row is wrong. With many rows that is next to nothing.
    if n_tuning < design.sizes.sum():
        fixed[-1] = max(fixed[-1], min(design.least_budget * _HAIR, design.budget))
    design.candidates = rehearsal.bands.candidates
    design.shares = rehearsal.choose_shares(design.budget, fixed)


def _insure(design: Design, bands: Bands, budget: float) -> NDArray:
    """Return a small start for some bands, in case no world is like the real one."""
    part = _INSURED_PART * budget
    n_rows = _INSURED_COVERAGES * design.sizes.min()
    coverages = _INSURED_COVERAGES[n_rows >= rows_needed(design.level, part)]
    so_far = bands.widths.cumsum()
    starts = np.searchsorted(so_far, coverages * so_far[-1])
    return part * np.bincount(starts, minlength=len(so_far)).astype(np.float64)


def _place_starts_on_floors(
    design: Design, rehearsal: Rehearsal, n_floors: int
) -> None:
    # This is a union bound. A floor lies at one of the candidates, or above them all.
    n_places = len(design.candidates) + 1.0
    budget = design.budget * n_places**-n_floors
    if budget >= max(design.least_budget, _LEAST_BUDGET):
        fixed = _insure(design, rehearsal.bands, budget)
        design.shares_on_floors = rehearsal.choose_shares(budget, fixed)
