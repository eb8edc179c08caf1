"""Noticing stored outputs on another scale than the certified one, such as percent."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.decision import transform
from skreject._core.parts import reach
from skreject._core.precomputed import has_open_scale, output_sizes
from skreject._core.rows import on_rows
from skreject._core.warn import warn

# A row is off the scale if it exceeds the largest size by half their range. That is six
# standard deviations from the mean for normal sizes, and 1.5 for a share.
_HEADROOM = 0.5
# The range begins at this quantile, so that a code such as -9999 does not widen it.
_LOW = 0.05
# Even from a very heavy tail, fewer rows than this share get so far by chance.
_NOTABLE_SHARE = 0.05


def find_limits(classifier: Any, X: Any, is_rated: NDArray) -> list[float]:
    """Return the largest believable size for each set of stored outputs in a model."""
    limits = []
    for sizes in _each_sizes(classifier, X, is_rated):
        spread = sizes.max() - np.quantile(sizes, _LOW)
        # The last term allows for rounding where all the sizes are equal.
        limits.append(float(sizes.max() + _HEADROOM * spread + 1e-3 * abs(sizes.max())))
    return limits


def find_off_scale(
    classifier: Any, X: Any, is_rated: NDArray, limits: Sequence[float]
) -> NDArray:
    """Mark the rated rows that are beyond those limits, and warn if they are many."""
    is_off = np.zeros(len(is_rated), dtype=bool)
    for sizes, limit in zip(_each_sizes(classifier, X, is_rated), limits, strict=False):
        is_off[is_rated] |= sizes > limit
    if is_off.mean() > _NOTABLE_SHARE:
        warn(
            f"{is_off.sum()} of {len(is_off)} rows have outputs far larger than any "
            "that were certified, so they are rejected. If the scale has changed, no "
            "answer is covered: convert the outputs back, or fit on the new scale."
        )
    return is_off


def _each_sizes(classifier: Any, X: Any, is_rated: NDArray) -> Iterator[NDArray]:
    for transformers, part in reach(classifier):
        if has_open_scale(part) and is_rated.any():
            yield on_rows(partial(_sizes, transformers, part), X, is_rated)


def _sizes(transformers: tuple[Any, ...], stand_in: Any, X: Any) -> NDArray:
    return output_sizes(stand_in, transform(transformers, X))
