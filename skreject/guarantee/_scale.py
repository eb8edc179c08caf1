"""Noticing outputs on another scale, or in a coarser precision, than was certified."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.details import MOST_COLUMNS, name_columns, names_after, no_details
from skreject._base.gate import Cause, Gate, Rating
from skreject._base.parts import Reached, reach
from skreject._base.rejector import Rejector
from skreject._base.rounding import find_ceiling
from skreject._base.scores import OVERSHOOT
from skreject._base.unwrapping import transform
from skreject._utils.rows import on_rows, without_bad_rows
from skreject._utils.tables import count_rows, take_rows
from skreject._utils.warn import warn
from skreject.outputs.precomputed import (
    has_open_scale,
    output_columns,
    output_sizes,
    states_confidence,
)

# A row is off the scale if it exceeds the largest size by half their range. That is six
# standard deviations from the mean for normal sizes, and 1.5 for a share.
_HEADROOM = 0.5
# The range begins at this quantile, so that a code such as -9999 does not widen it.
_LOW = 0.05
# Even from a very heavy tail, fewer rows than this share get so far by chance.
_NOTABLE_SHARE = 0.05
# In single precision, a probability that is nearer to 1 than this has under two digits
# of its distance left.
_SINGLE_RESOLUTION = 1e-6

#: The largest believable size of each set of stored outputs, by its turn in
#: `_each_sizes`.
Limits = dict[int, float]
#: A stand-in after its steps, the rows whose outputs it reads, and their sizes.
_Sizes = tuple[Reached, NDArray, NDArray]


def find_limits(classifier: Any, X: Any, rating: Rating) -> Limits:
    """Return the limits of the stored outputs that these rows have and need."""
    each_sizes = _each_sizes(classifier, X, rating.is_rated, rating.depth)
    limits = {}
    for number, ((_, stand_in), _, sizes) in enumerate(each_sizes):
        if sizes.size:
            limits[number] = _limit_of(stand_in, sizes)
    return limits


def _limit_of(stand_in: Any, sizes: NDArray) -> float:
    spread = sizes.max() - np.quantile(sizes, _LOW)
    limit = sizes.max() + _HEADROOM * spread
    if states_confidence(stand_in):  # Log-probabilities end at 0, and shares at 1.
        limit = min(limit, find_ceiling(sizes))
    return float(limit + OVERSHOOT * np.median(np.abs(sizes)))


def widest_limits(first: Limits, second: Limits) -> Limits:
    """Return the limits of two sets of rows together."""
    shared = first.keys() & second.keys()
    return first | second | {key: max(first[key], second[key]) for key in shared}


def find_off_scale(classifier: Any, X: Any, rating: Rating, limits: Limits) -> NDArray:
    """Mark the rated rows that are beyond those limits, and warn if they are many."""
    is_off = np.zeros(len(rating.code), dtype=bool)
    each_sizes = _each_sizes(classifier, X, rating.is_rated, rating.depth)
    for number, (_, rows, sizes) in enumerate(each_sizes):
        is_off[rows] |= sizes > limits.get(number, np.inf)
    if is_off.mean() > _NOTABLE_SHARE:
        warn(
            f"{is_off.sum()} of {len(is_off)} rows have outputs far larger than any "
            "that were certified, so they are rejected. If the scale has changed, no "
            "answer is covered: convert the outputs back, or fit on the new scale."
        )
    return is_off


def explain_off_scale(
    classifier: Any, X: Any, rating: Rating, limits: Limits, names: list[Any]
) -> NDArray:
    """Name the outputs for which `find_off_scale` has marked each row, if it has."""
    details = no_details(len(rating.code))
    is_off = rating.is_vetoed_for(Cause.SCALE)
    each_sizes = _each_sizes(classifier, X, is_off, rating.depth)
    for number, ((steps, stand_in), rows, sizes) in enumerate(each_sizes):
        known = list(getattr(stand_in, "feature_names_in_", names_after(steps, names)))
        columns = name_columns(None, known, stand_in.n_features_in_)
        own = columns[output_columns(stand_in)]
        if states_confidence(stand_in):
            own = own[-1:]
        where = ", ".join(own) if len(own) <= MOST_COLUMNS else f"{own[0]} to {own[-1]}"
        beyond = rows[sizes > limits.get(number, np.inf)]
        details[beyond] = f"{where}: on a larger scale than was certified"
    return details


def needs_double_precision(gate: Gate, certified: Rating) -> bool:
    """Tell whether a threshold lies among probabilities that float32 rounds to 1."""
    is_near_one = (
        (gate.ceiling == 1) & (gate.doubt > 0) & (gate.doubt < _SINGLE_RESOLUTION)
    )
    return certified.confidence.dtype == np.float64 and bool(np.any(is_near_one))


def find_rounded_to_one(rating: Rating) -> NDArray:
    """Mark the rows whose distance from 1 is lost, and warn if there are any."""
    is_lost = (rating.confidence == 1) & (rating.confidence.dtype == np.float32)
    if rating.doubt is not None:
        is_lost &= rating.doubt == 0
    if is_lost.any():
        warn(
            f"{is_lost.sum()} rows have a confidence of 1 in single precision, so they "
            "are rejected: the certified threshold lies among values that round to 1 "
            "there. Pass float64 outputs or logits, or certify on float32 outputs."
        )
    return is_lost


def _each_sizes(
    classifier: Any, X: Any, is_read: NDArray, depth: NDArray | None
) -> Iterator[_Sizes]:
    """Yield each set of stored outputs in a model. Those in cascades come last."""
    parts = list(reach(classifier))
    for transformers, part in parts:
        if has_open_scale(part):
            rows = np.flatnonzero(is_read)
            sizes = np.zeros(0)
            if rows.size:
                sizes = on_rows(partial(_sizes, transformers, part), X, is_read)
            yield (transformers, part), rows, sizes
    for transformers, part in parts:
        if isinstance(part, Rejector):
            yield from _sizes_in_stages(transformers, part, X, is_read, depth)


def _sizes_in_stages(
    before: tuple[Any, ...],
    cascade: Rejector,
    X: Any,
    is_read: NDArray,
    depth: NDArray | None,
) -> Iterator[_Sizes]:
    """An output that a row does not need, or that failed, has no say in its answer."""
    for number, stage in enumerate(cascade._stages):
        has_reached = is_read if depth is None else is_read & (depth >= number)
        for transformers, part in reach(stage, before):
            if has_open_scale(part):
                yield _usable_sizes(transformers, part, X, np.flatnonzero(has_reached))
            elif isinstance(part, Rejector):
                yield from _sizes_in_stages(transformers, part, X, has_reached, None)


def _usable_sizes(
    transformers: tuple[Any, ...], stand_in: Any, X: Any, rows: NDArray
) -> _Sizes:
    def read(rows: NDArray) -> NDArray:
        part = X if len(rows) == count_rows(X) else take_rows(X, rows)
        return _sizes(transformers, stand_in, part)

    rows, sizes = without_bad_rows(read, rows)
    if sizes is None:
        return (transformers, stand_in), rows, np.zeros(0)
    is_filled = ~np.isnan(sizes)
    return (transformers, stand_in), rows[is_filled], sizes[is_filled]


def _sizes(transformers: tuple[Any, ...], stand_in: Any, X: Any) -> NDArray:
    return output_sizes(stand_in, transform(transformers, X))
