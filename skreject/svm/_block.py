"""The kernel values among the rows of a working set, which lie together in memory."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skreject.svm._fused import FusedPairs, aligned, padded
from skreject.svm._jit import compiled
from skreject.svm._kernels import Pairs
from skreject.svm._stored import StoredPairs
from skreject.svm._threads import Run

# A block is laid out for a working set that may grow by this factor.
_GROWTH = 1.3
# If a larger share of its rows is new, it is quicker to fill it afresh.
_MOST_NEW = 0.6
# Rows in one task of a thread.
_BAND = 512


class Block:
    """One thread's block. A row keeps its place while it stays in the working set.

    The next working set is mostly the last one, so few values have to be fetched.
    """

    def __init__(self, n_cells: int, dtype: DTypeLike, offset: float, run: Run) -> None:
        self._cells = aligned((n_cells,), dtype)
        self._offset = offset
        self._run = run
        self.clear()

    def clear(self) -> None:
        """Forget the rows, so that no problem depends on the one before it."""
        self._rows = np.zeros(0, dtype=np.intp)
        self.K = self._cells[:0].reshape(0, 0)

    def hold(self, rows: NDArray, pairs: Pairs | StoredPairs) -> NDArray:
        """Make `K` begin with the block of these sorted rows. Return their places."""
        size = len(rows)
        width = len(padded(rows))
        old = self._rows[:size]
        positions = np.searchsorted(rows, old).clip(max=size - 1)
        stays = rows[positions] == old
        places = np.full(size, -1)
        places[positions[stays]] = np.flatnonzero(stays)
        is_new = places < 0
        n_new = np.count_nonzero(is_new)

        # Fused values are computed faster than they could be moved.
        is_fused = isinstance(pairs, FusedPairs)
        most_new = 0 if is_fused else _MOST_NEW * size
        if n_new > most_new or size > len(self.K) or width > self.K.shape[1]:
            self._fill(rows, pairs, 1 if is_fused else _GROWTH)
            return np.arange(size)

        is_free = np.ones(size, dtype=bool)
        is_free[: len(old)] = ~stays
        places[is_new] = free = np.flatnonzero(is_free)
        self._rows = np.empty_like(rows)
        self._rows[places] = rows
        if n_new:
            self._replace(free, pairs)
        return places

    def _fill(self, rows: NDArray, pairs: Pairs | StoredPairs, growth: float) -> None:
        columns = padded(rows)
        width = len(padded(np.empty(int(growth * len(rows)))))
        if width**2 > len(self._cells):
            width = len(columns)
        height = min(width, len(self._cells) // width)
        self.K = self._cells[: height * width].reshape(height, width)
        self._rows = rows
        self.K[: len(rows), len(columns) :] = 0  # Room to grow, which sweeps may read.
        out = self.K[: len(rows), : len(columns)]
        pairs.fill(out, rows, columns, self._run, self._offset)

    def _replace(self, places: NDArray, pairs: Pairs | StoredPairs) -> None:
        """Fetch the rows at these places. By symmetry they give the columns too."""
        rows = self._rows
        columns = padded(rows)

        def fetch(part: slice) -> None:
            values = np.empty((len(places[part]), len(columns)), self.K.dtype)
            pairs.fill(values, rows[places[part]], columns, self._run, self._offset)
            self.K[places[part], : len(columns)] = values

        def mirror(band: slice) -> None:
            _mirror(self.K, places, is_old, band.start, band.stop)

        is_old = np.ones(len(rows), dtype=bool)
        is_old[places] = False
        self._run(fetch, len(places), _BAND // 4)
        self._run(mirror, len(rows), _BAND)


@compiled()
def _mirror(
    K: NDArray, places: NDArray, is_old: NDArray, start: int, stop: int
) -> None:
    """Copy some rows of K to its columns, a cache line of each at a time."""
    for top in range(start, stop, 16):
        for j in places:
            for i in range(top, min(top + 16, stop)):
                if is_old[i]:
                    K[i, j] = K[j, i]
