"""Recognising labels to which an oversampler, such as SMOTE, has added rows.

It keeps the real rows in their order, and appends a block for each rare class until the
classes are level. Nothing shows that once the rows are shuffled.
"""

import numpy as np
from numpy.typing import NDArray

# A fair coin ends in so long a run once in a billion times.
_LEAST_BLOCK = 30
# Labels in the order of time come in runs too. The last of eleven such runs is so many
# times as long as any other once in a thousand times.
_LEAST_RUNS = 10
_LONGER = 4
# ADASYN levels the classes only to within about this share.
_NEARLY_LEVEL = 0.05
# A class that is spread over the real rows has at least this share in their first half.
_EARLY_SHARE = 0.1


def count_appended(y: NDArray) -> int:
    """Return the size of a last block of rows that levels its class, or else 0."""
    is_own = y == y[-1]
    n_before = np.flatnonzero(~is_own).max(initial=-1) + 1
    n_block = len(y) - int(n_before)
    if n_block < _LEAST_BLOCK or not _is_mixed(is_own[:n_before], n_block):
        return 0
    largest = np.unique(y[~is_own], return_counts=True)[1].max()
    return n_block if _is_level(int(is_own.sum()), int(largest)) else 0


def _is_mixed(is_own: NDArray, n_block: int) -> bool:
    """Tell whether the rows before a block hold its class in no order.

    Rows that are sorted by class, or by anything that goes with it, do not.
    """
    edges = np.flatnonzero(np.diff(is_own, prepend=False, append=False))
    runs = edges[1::2] - edges[::2]
    if len(runs) < _LEAST_RUNS or n_block < _LONGER * runs.max():
        return False
    starts_early = is_own[: len(is_own) // 2].sum() >= _EARLY_SHARE * is_own.sum()
    ends_rare = is_own[-n_block:].mean() < 0.75
    return bool(starts_early and ends_rare)


def _is_level(n_own: int, n_largest: int) -> bool:
    """A sampler may also be told to stop at a round share of the largest class."""
    round_sizes = (np.arange(1, 20) / 20 * n_largest).astype(int)
    return abs(n_own - n_largest) <= _NEARLY_LEVEL * n_largest or n_own in round_sizes
