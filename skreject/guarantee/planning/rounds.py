"""Designing the tests of a plan in rounds, before it has any label.

They are those of a single plan for the first round, which then get some starts for the
case that the first round fails. Only the tuning rows have a say.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject.guarantee._design import Design, Looks, Policy
from skreject.guarantee._theorem import rows_needed
from skreject.guarantee.planning.forecast import Bands, Tuning
from skreject.guarantee.planning.planner import Parts, design_tests, each_test
from skreject.guarantee.planning.pool import choose_cut_off, expected_counts

# No constant here affects the guarantee.

# Each look has this many times the rows of the last.
_GROWTH = 1.03
# The look after the first round's weighs this much. Later ones weigh less in proportion
# as the stream grows.
_LATER_WEIGHT = 0.5
# Below the first cut-off, a stream that is shorter than the first round has looks too,
# or it would stop the sequence. Their weights rise as this power of its length.
_RISE = 2
#: The looks together make a p-value about so many times that of one test, in the first
#: round and in a later one.
FIRST_PRICE = 1.6
LATER_PRICE = 6.0
# This part of a budget starts evenly at these coverages, where a model that is far too
# sure may still be safe.
_RESERVE = 0.08
_RESERVE_COVERAGES = 0.6 ** np.arange(1, 8)


class Scheme(NamedTuple):
    """All that is fixed before the first round."""

    designs: list[Design]
    looks: Looks
    #: The falling cut-offs that a round may take, and the place of the first round's.
    cut_offs: NDArray
    first: int


def design_rounds(
    policy: Policy,
    tuning: Tuning,
    n_subgroups: int,
    sizes: tuple[int, int, int],
    *,
    has_cut_offs: bool,
) -> Scheme:
    """Return the scheme for the `sizes` of the first round, all rounds and the pool."""
    n_first, max_labels, n_free = sizes
    as_one_test = policy._replace(delta=policy.delta * (1 - _RESERVE) / FIRST_PRICE)
    n_labels = _size_to_design_for(
        as_one_test, tuning, n_subgroups, n_first, max_labels
    )

    cut_offs = np.array([-np.inf])
    first = 0
    if has_cut_offs:
        cut_offs = Bands.place(tuning.score, -np.inf).thresholds
        best = choose_cut_off(as_one_test, tuning, n_subgroups, n_labels, n_free)
        first = int(np.argmax(cut_offs <= best))

    counts = expected_counts(policy, tuning, n_subgroups, n_labels, cut_offs[first])
    designs = design_tests(as_one_test, tuning, counts, cut_offs[first])

    parts = Parts(tuning, n_subgroups)
    counts = expected_counts(policy, tuning, n_subgroups, n_first, -np.inf)
    for design, first_round in zip(designs, each_test(policy, counts), strict=True):
        design.sizes = first_round.sizes
        _scale_budget(design, policy.delta / as_one_test.delta)
    risks = [design for design in designs if design.kind == "max_risk"]
    reserve = _RESERVE * sum(design.budget for design in risks if design.is_tested)
    for design in risks:
        if reserve:
            _open_all_candidates(design, parts.of(design), reserve / len(risks))
    return Scheme(designs, _place_looks(n_first, max_labels), cut_offs, first)


def _size_to_design_for(
    policy: Policy, tuning: Tuning, n_subgroups: int, n_first: int, max_labels: int
) -> int:
    """Return the labels of the first round, or as many more as all tests need.

    A test that has too few rows in the design would get no part of delta in any round.
    """
    counts = expected_counts(policy, tuning, n_subgroups, max_labels, -np.inf)
    designs = list(each_test(policy, counts))
    budget = policy.delta / len(designs) / (2 if policy.tests_on_floors else 1)
    share = max(
        (rows_needed(design.level, budget) + 1) / max(design.sizes.min(), 1)
        for design in designs
    )
    return min(max(math.ceil(share * max_labels), n_first), max_labels)


def _scale_budget(design: Design, factor: float) -> None:
    design.budget *= factor
    design.shares = design.shares * factor
    if design.shares_on_floors is not None:
        design.shares_on_floors = design.shares_on_floors * factor


def _open_all_candidates(design: Design, rows: Tuning, reserve: float) -> None:
    """Go on below the first cut-off, and trade a part of the starts for the reserve."""
    bands = Bands.place(rows.score, -np.inf)
    starts = bands.ends[np.searchsorted(bands.widths.cumsum(), _RESERVE_COVERAGES)]
    shares = (
        np.bincount(starts, minlength=len(bands.candidates)) * reserve / len(starts)
    )
    # Each start moves up to the nearest of the new candidates.
    places = np.searchsorted(-bands.candidates, -design.candidates, side="right") - 1
    np.add.at(shares, places.clip(min=0), (1 - _RESERVE) * design.shares)
    design.candidates = bands.candidates
    design.shares = shares
    design.budget = float(shares.sum())
    design.is_tested = True


def _place_looks(n_first: int, max_labels: int) -> Looks:
    """Return looks at even ratios, with one at either number."""

    def between(low: int, high: int) -> list[int]:
        n_steps = math.ceil(math.log(high / low, _GROWTH))
        return np.geomspace(low, high, n_steps + 1).round().astype(int).tolist()

    sizes = sorted({*between(1, n_first), *between(n_first, max_labels)})
    ratios = _GROWTH ** np.arange(len(sizes))
    later = _LATER_WEIGHT / ratios
    earlier = _LATER_WEIGHT / (_GROWTH * ratios) ** _RISE
    return Looks(tuple(sizes), later, earlier)
