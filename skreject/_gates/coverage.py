"""The gate that answers a chosen share of the rows, by splitting those tied at it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating, split_rows
from skreject._gates.rounding import find_ceiling, tie_tolerance

# The relative rounding error of a sum of weights.
_SUM_SLACK = 1e-9
# A threshold from fewer rows misses its coverage by more than about 0.07.
_LEAST_ROWS = 30


def by_coverage(rating: Rating, coverage: float) -> Gate:
    """Return the gate that passes this share of the weight, which must be positive."""
    if not (is_rated := rating.is_rated).all():
        left = rating.weight[is_rated].sum() / rating.weight.sum()
        if left <= coverage:
            return Gate(-np.inf)
        return by_coverage(rating.take(is_rated), coverage / left)
    ceiling = find_ceiling(rating.confidence)
    if coverage == 1:
        return Gate.at(-np.inf, ceiling)
    scores, weight = rating.stretched(ceiling), rating.weight
    tolerance, order = tie_tolerance(scores), np.argsort(scores)[::-1]
    running = weight[order].cumsum()
    wanted = coverage * running[-1]
    level = float(scores[order[np.searchsorted(running, wanted * (1 - _SUM_SLACK))]])
    # A chance of one half marks the rows at that level.
    side = Gate(level, tolerance, 0.5).apply(Rating(rating.code, scores)).chance
    missing, tied = wanted - weight[side == 1].sum(), weight[side == 0.5].sum()
    if missing < tied - _SUM_SLACK * wanted:
        return Gate.at(
            level, ceiling, tolerance=tolerance, tie_proba=float(missing / tied)
        )
    # Any point of the gap below does for these rows. This one is right for new rows.
    if (below := scores[side == 0]).size:
        level -= coverage * (level - float(below.max()))
    return Gate.at(level, ceiling, tolerance=tolerance)


def in_subgroups(
    make_gate: Callable[[Rating], Gate], rating: Rating, n_subgroups: int, pooled: Gate
) -> tuple[Gate, NDArray]:
    """Set a gate for each subgroup, or for each class in it if `pooled` is by class.

    One with too few rows gets the pooled gate. Also return the subgroups so small.
    """
    rows = np.array([np.ravel(field) for field in np.broadcast_arrays(*pooled)]).T
    n_classes = len(rows)
    cells = rating.subgroup * n_classes + rating.code * (n_classes > 1)
    gates = [
        make_gate(rating.take(own)) if len(own) >= _LEAST_ROWS else rows[k % n_classes]
        for k, own in enumerate(split_rows(cells, n_subgroups * n_classes))
    ]
    fields = np.array(gates).T.reshape(-1, n_subgroups, *np.shape(pooled.threshold))
    return Gate(*fields), np.bincount(rating.subgroup, None, n_subgroups) < _LEAST_ROWS


def expected_miss(gate: Gate, rating: Rating, coverage: float) -> float:
    """Return by how much new rows will miss the coverage, on average.

    A score that one row has will not come again, so splitting that row is of no use.
    The k-th highest of n scores then has k / (n + 1) of the new rows above it.
    """
    chance, subgroup = gate.apply(rating).chance, rating.subgroup
    split = (chance > 0) & (chance < 1)
    lone = split & (np.bincount(subgroup, split)[subgroup] == 1)
    shares = np.bincount(subgroup, rating.weight) / rating.weight.sum()
    reach = (shares / (np.bincount(subgroup) + 1))[subgroup[lone]]
    return float(reach @ (1.0 - chance[lone] - coverage))
