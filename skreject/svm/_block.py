"""The kernel values among the rows of a working set, which lie together in memory."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skreject._compiled.jit import compiled
from skreject._compiled.lanes import MOST_LANES, aligned, write
from skreject._utils.threads import Run, slices
from skreject.svm._fused import padded
from skreject.svm._kernels import Pairs
from skreject.svm._stored import StoredPairs

# The values that a thread fetches at a time, which stay in its core's cache. The reach
# is whole lanes, but no power of two, whose columns would share their lines of cache.
_BAND = 384
_REACH = 21 * MOST_LANES
# Cells that a thread touches at a time.
_TOUCH = 2**21


class Block:
    """One thread's block, of up to `capacity` rows, which is whole lanes.

    A row keeps its place while it stays in the working set. The next working set is
    mostly the last one, so few values have to be fetched. But the block is filled
    afresh if over `most_new` of its rows are new.

    Memory is slow at its first touch, on a virtual machine slower than computing what
    it is to hold. So `K` is no larger than the largest working set needs.
    """

    def __init__(
        self, capacity: int, dtype: DTypeLike, most_new: float, offset: float, run: Run
    ) -> None:
        self._cells = aligned((capacity**2,), dtype)
        self._most_new = most_new
        self._offset = offset
        self._run = run
        self.clear()

    def clear(self) -> None:
        """Forget the rows, so that no problem depends on the one before it."""
        self._rows = np.zeros(0, dtype=np.intp)
        self.K = self._square(0)

    def hold(self, rows: NDArray, pairs: Pairs | StoredPairs) -> NDArray:
        """Make `K` begin with the block of these sorted rows. Return their places."""
        size = len(rows)
        old = self._rows[:size]
        positions = np.searchsorted(rows, old).clip(max=size - 1)
        stays = rows[positions] == old
        n_new = size - np.count_nonzero(stays)
        if n_new > self._most_new * size:
            self._fill(rows, pairs)
            return np.arange(size)

        if size > len(self.K):
            self._widen(len(padded(rows)), len(old))
        is_old = np.zeros(size, dtype=bool)
        is_old[: len(old)] = stays
        places = np.full(size, -1)
        places[positions[stays]] = np.flatnonzero(stays)
        places[places < 0] = np.flatnonzero(~is_old)
        self._rows = np.empty_like(rows)
        self._rows[places] = rows
        self._replace(is_old, pairs)
        return places

    def _square(self, side: int) -> NDArray:
        return self._cells[: side**2].reshape(side, side)

    def _fill(self, rows: NDArray, pairs: Pairs | StoredPairs) -> None:
        columns = padded(rows)
        self._rows = rows
        self.K = self._square(len(columns))
        pairs.fill(self.K[: len(rows)], rows, columns, self._run, self._offset)

    def _widen(self, side: int, n_rows: int) -> None:
        """Give `K` a longer side, and keep its first rows."""
        narrow = self.K
        self.K = self._square(side)
        # All threads can take the first touches, but only one can move the rows.
        fresh = self._cells[narrow.size : n_rows * side]
        self._run(lambda part: fresh[part].fill(0), len(fresh), _TOUCH)
        for band in reversed(slices(n_rows, _BAND // 8)):
            self.K[band, : len(narrow)] = narrow[band]

    def _replace(self, is_old: NDArray, pairs: Pairs | StoredPairs) -> None:
        """Fetch the rows at the new places. By symmetry they give the columns too.

        A band of them is fetched as far as the last old place, or its own last one.
        """
        places = np.flatnonzero(~is_old)
        bands = slices(len(places), _BAND)
        after_old = np.flatnonzero(is_old).max(initial=-1) + 1
        fetched = np.zeros(len(is_old), np.intp)
        for band in bands:
            fetched[places[band]] = max(after_old, places[band][-1] + 1)
        dtype = np.promote_types(self.K.dtype, np.float32)

        def fetch(task: slice) -> None:
            new = places[bands[-1 - task.start]]  # The longest first, to end together.
            rows = self._rows[new]
            for part in slices(fetched[new[0]], _REACH):
                values = np.empty((len(rows), part.stop - part.start), dtype)
                pairs.fill(values, rows, self._rows[part], self._run, self._offset)
                _enter(self.K, new, part.start, fetched[part], values)

        self._run(fetch, len(bands), 1)


@compiled()
def _enter(
    K: NDArray, places: NDArray, start: int, fetched: NDArray, values: NDArray
) -> None:
    """Write the values of some places with those from `start` on.

    Each of the latter has its own row `fetched` only so far, and gets the rest here.
    """
    for i in range(len(places)):
        row = K[places[i], start:]
        for j in range(len(fetched)):
            row[j] = write(values[i, j], K)
    for j in range(len(fetched)):
        row = K[start + j]
        first = 0
        while first < len(places) and places[first] < fetched[j]:
            first += 1
        for i in range(first, len(places)):
            row[np.uintp(places[i])] = write(values[np.uintp(i), j], K)
