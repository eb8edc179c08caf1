"""The gate that answers a chosen share of the rows, by splitting those tied at it."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating, for_each_subgroup, split_rows
from skreject._base.rounding import find_ceiling, tie_tolerance

# The relative rounding error of a sum of weights.
_SUM_SLACK = 1e-9
# A threshold from fewer rows misses its coverage by more than about 0.07.
_LEAST_ROWS = 30
# Under this many rows, a threshold misses by more than about 0.2.
_HANDFUL = 5


def by_coverage(rating: Rating, coverage: float) -> Gate:
    """Return the gate that passes this share of the weight, which must be positive."""
    ceiling = find_ceiling(rating.confidence)
    if coverage == 1:
        return Gate.at(-np.inf, ceiling)
    scores = rating.stretched(ceiling)
    weight = rating.weight
    tolerance = tie_tolerance(scores)
    order = np.argsort(scores)[::-1]
    running = weight[order].cumsum()
    wanted = coverage * running[-1]
    level = float(scores[order[np.searchsorted(running, wanted * (1 - _SUM_SLACK))]])
    # A chance of one half marks the rows at that level.
    side = Gate(level, tolerance, 0.5).apply(Rating(rating.code, scores)).chance
    missing = wanted - weight[side == 1].sum()
    tied = weight[side == 0.5].sum()
    if missing < tied - _SUM_SLACK * wanted:
        return Gate.at(
            level, ceiling, tolerance=tolerance, tie_proba=float(missing / tied)
        )
    # Any point of the gap below does for these rows. This one is right for new rows.
    if (below := scores[side == 0]).size:
        level -= coverage * (level - float(below.max()))
    return Gate.at(level, ceiling, tolerance=tolerance)


def _without_vetoed(rating: Rating, coverage: float) -> tuple[Rating, float]:
    """Return the other rows, and the share of them that gives this coverage of all."""
    if (is_rated := rating.is_rated).all():
        return rating, coverage
    left = rating.weight[is_rated].sum() / rating.weight.sum()
    return (rating.take(is_rated), coverage / left) if left > coverage else (rating, 1)


def pooled_gate(rating: Rating, coverage: float, n_classes: int | None) -> Gate:
    """Return the gate of all rows. With `n_classes`, each class has a threshold."""
    rating, coverage = _without_vetoed(rating, coverage)
    make_gate = partial(by_coverage, coverage=coverage)
    if n_classes is None:
        return make_gate(rating)
    return for_each_subgroup(
        make_gate, replace(rating, subgroup=rating.code), n_classes
    )


def in_subgroups(
    rating: Rating, coverage: float, n_subgroups: int, pooled: Gate
) -> tuple[Gate, NDArray]:
    """Set a gate for each subgroup, or for each class in it if `pooled` is by class.

    One with too few rows gets the pooled gate. Also return a mask of those.
    """
    gates = []
    is_small = np.zeros(n_subgroups, dtype=bool)
    for subgroup, members in enumerate(split_rows(rating.subgroup, n_subgroups)):
        rows, share = _without_vetoed(rating.take(members), coverage)
        is_small[subgroup] = len(rows.code) < _LEAST_ROWS
        if is_small[subgroup]:
            gates.append(pooled)
        elif np.ndim(pooled.threshold) == 0:
            gates.append(by_coverage(rows, share))
        else:
            gates.append(_by_class(rows, share, len(pooled.threshold)))
    return Gate.stack(gates), is_small


def _by_class(rating: Rating, coverage: float, n_classes: int) -> Gate:
    """Give each class a threshold. Those with too few rows share one."""
    classes = split_rows(rating.code, n_classes)
    is_small = np.array([len(rows) < _LEAST_ROWS for rows in classes])
    sharing = rating.take(is_small[rating.code])
    # So few rows hardly move the coverage, and could put their threshold anywhere.
    shared = by_coverage(rating if len(sharing.code) < _HANDFUL else sharing, coverage)
    return Gate.stack(
        [
            shared if small else by_coverage(rating.take(rows), coverage)
            for rows, small in zip(classes, is_small, strict=True)
        ]
    )


def expected_miss(gate: Gate, rating: Rating, coverage: float) -> float:
    """Return by how much new rows will miss the coverage, on average.

    A score that one row has will not come again, so splitting that row is of no use.
    The k-th highest of n scores then has k / (n + 1) of the new rows above it.
    """
    chance = gate.apply(rating).chance
    subgroup = rating.subgroup
    split = (chance > 0) & (chance < 1)
    lone = split & (np.bincount(subgroup, split)[subgroup] == 1)
    shares = np.bincount(subgroup, rating.weight) / rating.weight.sum()
    reach = (shares / (np.bincount(subgroup) + 1))[subgroup[lone]]
    return float(reach @ (1.0 - chance[lone] - coverage))
