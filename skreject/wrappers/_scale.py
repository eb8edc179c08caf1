"""Noticing outputs on another scale, or in a coarser precision, than was certified."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.decision import transform
from skreject._core.parts import reach
from skreject._core.precomputed import has_open_scale, output_sizes, states_confidence
from skreject._core.rows import on_rows
from skreject._core.scores import OVERSHOOT
from skreject._core.warn import warn
from skreject._gates.gate import Gate, Rating
from skreject._gates.rounding import find_ceiling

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


def find_limits(classifier: Any, X: Any, is_rated: NDArray) -> list[float]:
    """Return the largest believable size for each set of stored outputs in a model."""
    limits = []
    for stand_in, sizes in _each_sizes(classifier, X, is_rated):
        spread = sizes.max() - np.quantile(sizes, _LOW)
        limit = sizes.max() + _HEADROOM * spread
        if states_confidence(stand_in):  # Log-probabilities end at 0, and shares at 1.
            limit = min(limit, find_ceiling(sizes))
        limits.append(float(limit + OVERSHOOT * np.median(np.abs(sizes))))
    return limits


def find_off_scale(
    classifier: Any, X: Any, is_rated: NDArray, limits: Sequence[float]
) -> NDArray:
    """Mark the rated rows that are beyond those limits, and warn if they are many."""
    is_off = np.zeros(len(is_rated), dtype=bool)
    each_sizes = _each_sizes(classifier, X, is_rated)
    for (_, sizes), limit in zip(each_sizes, limits, strict=False):
        is_off[is_rated] |= sizes > limit
    if is_off.mean() > _NOTABLE_SHARE:
        warn(
            f"{is_off.sum()} of {len(is_off)} rows have outputs far larger than any "
            "that were certified, so they are rejected. If the scale has changed, no "
            "answer is covered: convert the outputs back, or fit on the new scale."
        )
    return is_off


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
    classifier: Any, X: Any, is_rated: NDArray
) -> Iterator[tuple[Any, NDArray]]:
    for transformers, part in reach(classifier):
        if has_open_scale(part) and is_rated.any():
            yield part, on_rows(partial(_sizes, transformers, part), X, is_rated)


def _sizes(transformers: tuple[Any, ...], stand_in: Any, X: Any) -> NDArray:
    return output_sizes(stand_in, transform(transformers, X))
