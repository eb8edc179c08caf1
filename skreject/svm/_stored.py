"""Kernel values that are read from memory."""

import numpy as np
from numpy.typing import NDArray

from skreject.svm._jit import compiled
from skreject.svm._kernels import Pairs
from skreject.svm._threads import Run

# Kernel values in one task of a thread: enough to pay for handing it over.
_TASK_SIZE = 2**20
# Columns whose sums stay in a core's own cache.
_BAND = 1024


class StoredPairs:
    """As `Pairs`, from rows of a symmetric kernel matrix, read in place."""

    def __init__(self, K: NDArray) -> None:
        self._K = K

    def fill(
        self, out: NDArray, rows: NDArray, columns: NDArray, run: Run, offset: float = 0
    ) -> NDArray:
        """Write the kernel values of any rows and columns, plus `offset`, to `out`."""

        def task(band: slice) -> None:
            _gather(self._K, rows[band], columns, float(offset), out[band])

        run(task, len(rows), _TASK_SIZE // (len(columns) + 1) + 1)
        return out

    def product(
        self, rows: NDArray, columns: NDArray, coef: NDArray, run: Run
    ) -> NDArray:
        """Return ``K[rows, columns] @ coef``. Only `columns` need be stored rows."""
        spare = -len(columns) % 4
        columns = np.concatenate([columns, columns[:1].repeat(spare)])
        zeros = np.zeros((spare, coef.shape[1]))
        coef = np.ascontiguousarray(np.vstack([coef, zeros]), self._K.dtype)
        width = self._K.shape[1]
        out = np.zeros((coef.shape[1], width))

        def task(band: slice) -> None:
            sums = np.zeros((coef.shape[1], band.stop - band.start), coef.dtype)
            _combine(self._K, columns, band.start, coef, sums)
            out[:, band] = sums

        run(task, width, _BAND)
        return out.T[rows]


class RowCache:
    """Whole rows of K, stored at their third use until there is no more room.

    Nothing is evicted: sweeps are cyclic, so the row unused for longest is due next.
    Waiting keeps out the many rows that only the first sweeps touch.
    """

    def __init__(self, capacity: int, n_rows: int) -> None:
        self._store = np.empty((capacity, n_rows), np.float32)
        self._slot = np.full(n_rows, -1)
        self._uses = np.zeros(n_rows, dtype=np.intp)
        self._filled = 0

    def product(
        self,
        rows: NDArray,
        columns: NDArray,
        coef: NDArray,
        pairs: Pairs | StoredPairs,
        run: Run,
    ) -> tuple[NDArray, NDArray]:
        """Return which columns are stored, and their ``K[rows, columns] @ coef``."""
        self._uses[columns] += 1
        new = columns[(self._slot[columns] < 0) & (self._uses[columns] >= 3)]
        new = new[: len(self._store) - self._filled]
        start = self._filled
        self._filled = self._filled + len(new)
        everyone = np.arange(len(self._slot))
        pairs.fill(self._store[start : self._filled], new, everyone, run)
        self._slot[new] = np.arange(start, self._filled)
        slots = self._slot[columns]
        hit = slots >= 0
        return hit, StoredPairs(self._store).product(rows, slots[hit], coef[hit], run)


@compiled()
def _gather(
    K: NDArray, rows: NDArray, columns: NDArray, offset: float, out: NDArray
) -> None:
    for i in range(len(rows)):
        row = K[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uintp(columns[j])] + offset


@compiled()
def _combine(
    K: NDArray, rows: NDArray, start: int, coef: NDArray, sums: NDArray
) -> None:
    """Add the rows times their coef to `sums`, four at a time, which is faster."""
    for i in range(0, len(rows), 4):
        a = K[rows[i], start:]
        b = K[rows[i + 1], start:]
        c = K[rows[i + 2], start:]
        d = K[rows[i + 3], start:]
        for f in range(len(sums)):
            wa = coef[i, f]
            wb = coef[i + 1, f]
            wc = coef[i + 2, f]
            wd = coef[i + 3, f]
            for j in range(sums.shape[1]):
                sums[f, j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
