"""Choosing the rows that the next sweeps step on. `_ascent` has the terms."""

import numpy as np
from numpy.typing import NDArray

# These change the speed and not the solution. They are rules of thumb, whose effect
# `benchmarks/svm_embeddings.py` measures.

# From nothing, a first step on so many rows spares most others from ever moving.
_SAMPLE_ROWS = 1024
# A class with under this share of the rows is in that sample whole.
_RARE_SHARE = 1 / 16
# Where values are dear, that sample is at most this share of the rows.
_SAMPLE_SHARE = 1 / 6
# There a working set grows by at most the rows in use, or this share of all rows if
# that is less, and by so many more.
_GROWTH_SHARE = 0.2
_GROWTH_ROWS = 256
# A working set has at least so many resting rows.
_RESERVE_ROWS = 64


def first_sample(
    signs: NDArray, rng: np.random.Generator, *, is_dear: bool
) -> NDArray | None:
    """Return a mask of the rows to begin with, or None if that would not pay."""
    n_rows = len(signs)
    order = rng.permutation(n_rows)
    if not is_dear:
        return order < _SAMPLE_ROWS if n_rows > 2 * _SAMPLE_ROWS else None
    size = min(_SAMPLE_ROWS, _SAMPLE_SHARE * n_rows)
    is_rare = signs == (1 if signs.sum() < 0 else -1)
    if is_rare.sum() < min(_RARE_SHARE * n_rows, _SAMPLE_ROWS / 2):
        return np.asarray(is_rare | (order < min(size, _SAMPLE_ROWS / 2)))
    return order < size if n_rows > 2 * _GROWTH_ROWS else None


def working_set(
    alpha: NDArray, slack: NDArray, reserve: float, *, is_dear: bool
) -> NDArray:
    """Return a mask of the rows that do not rest, and `reserve` times as many others.

    Most rows that seem restless would rest once the worst have moved. So where values
    are dear, a working set no more than about doubles.
    """
    is_restless = slack <= 0
    n_restless = np.count_nonzero(is_restless)
    if is_dear:
        is_used = alpha[:, 0] + alpha[:, 1] > 0
        n_used = int(np.count_nonzero(is_used))
        most = int(n_used + min(n_used, _GROWTH_SHARE * len(slack))) + _GROWTH_ROWS
        if n_restless > most:
            return _least(np.where(is_used & is_restless, -np.inf, slack), most)
    return _least(slack, int((1 + reserve) * (n_restless + _RESERVE_ROWS)))


def _least(rank: NDArray, size: int) -> NDArray:
    """Return a mask of about so many rows, those of the least rank."""
    if size >= len(rank):
        return np.ones(len(rank), dtype=bool)
    return ~(rank > np.partition(rank, size)[size])
