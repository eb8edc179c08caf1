"""Telling copies of a row, as from a join or oversampling, from rows that recur."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# A row will come again if it has over this share of a table, and more copies than a
# join usually makes. No more than 50 rows can, too few to learn a distance from anyway.
_COMMON_SHARE = 0.02
_MANY_COPIES = 10
# An odd number whose bits look random: 2**64 over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def without_copies(columns: Iterable[NDArray]) -> NDArray:
    """Return the position of the first of each distinct row, and of all common ones.

    The cells are numbers of eight bytes. Copies would make the rows look closer
    together, and their categories more settled, than new rows will find them.
    """
    digests = np.zeros(1, dtype=np.uint64)
    for column in columns:
        bits = (column + 0).view(np.uint64)  # Adding 0 turns -0.0 into 0.0.
        digests = (digests ^ bits) * _MIXER
        digests ^= digests >> np.uint64(32)
    _, first, kind, counts = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    # In a small table, a tenth of the rows is many.
    many = min(_MANY_COPIES, len(digests) / 10)
    is_kept = counts[kind] > max(_COMMON_SHARE * len(digests), many)
    is_kept[first] = True
    return np.flatnonzero(is_kept)
