"""Dealing the rows of a guarantee into the parts that train, tune and certify."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._utils.labels import find_marker
from skreject._utils.subgroups import Subgroups
from skreject._utils.training import TrainingSet
from skreject.guarantee.planning.planner import count_tuning_rows


class Deal(NamedTuple):
    """The parts of the rows, as positions in X. The proof needs them to be disjoint."""

    #: The rows that fit the classifier and the veto. None if neither learns anything,
    #: so that the rater may be shown all rows.
    train: NDArray | None
    #: A few rows, which shape the tests. None are needed beside `unlabelled` or `plan`.
    tuning: NDArray
    #: The rows that test the candidates: Learn then Test's calibration set.
    certifying: NDArray


def count_sequences(max_risk: Any, subgroups: Subgroups) -> int:
    """Each bound on risk in each subgroup is one sequence of tests."""
    n_bounds = len(max_risk) if isinstance(max_risk, Mapping) else 1
    return n_bounds * len(subgroups.names)


def deal_in_two(rows: NDArray, n_sequences: int) -> Deal:
    """Deal independent rows for a model that has nothing to learn."""
    tuning, certifying = np.split(rows, [count_tuning_rows(len(rows), n_sequences)])
    return Deal(None, tuning, certifying)


def deal_in_three(
    data: TrainingSet, rows: NDArray, n_sequences: int, share: float
) -> Deal:
    """Deal independent rows, of which the first `share` certify."""
    n_certifying = max(round(share * len(rows)), 1)
    # Each tuning row is one fewer to train on, so neither part may be outweighed.
    smaller_part = min(n_certifying, len(rows) - n_certifying)
    n_tuning = count_tuning_rows(smaller_part, n_sequences)
    certifying, tuning, rest = np.split(rows, [n_certifying, n_certifying + n_tuning])
    if data.groups is None:
        return Deal(np.sort(rest), tuning, certifying)
    whole_groups = np.flatnonzero(np.isin(data.groups, data.groups[rest]))
    return Deal(whole_groups, tuning, certifying)


def only_labelled(data: TrainingSet, rows: NDArray, *, has_plan: bool) -> NDArray:
    """Leave out the rows that a semi-supervised classifier reads as unlabelled."""
    is_labelled = ~find_marker(data.y[rows], -1)
    if has_plan and not is_labelled.all():
        raise ValueError("Some rows of the plan are unlabelled (-1). Label them.")
    if not is_labelled.any():
        raise ValueError(
            "Every certifying row is unlabelled (-1). Label more of the rows."
        )
    return rows[is_labelled]
