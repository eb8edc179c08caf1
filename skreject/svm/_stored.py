"""Kernel values that are read from memory."""

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled
from skreject._compiled.lanes import read
from skreject._utils.threads import Run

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
        """Return ``K[rows, columns] @ coef``."""
        spare = -len(columns) % 4
        columns = np.concatenate([columns, columns[:1].repeat(spare)])
        zeros = np.zeros((spare, coef.shape[1]))
        dtype = np.promote_types(self._K.dtype, np.float32)
        coef = np.ascontiguousarray(np.vstack([coef, zeros]), dtype)
        width = self._K.shape[1]
        out = np.zeros((coef.shape[1], width))

        def task(band: slice) -> None:
            sums = np.zeros((coef.shape[1], band.stop - band.start), coef.dtype)
            _combine(self._K, columns, band.start, coef, sums)
            out[:, band] = sums

        run(task, width, _BAND)
        return out.T[rows]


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
                sums[f, j] += (
                    wa * read(a[j])
                    + wb * read(b[j])
                    + wc * read(c[j])
                    + wd * read(d[j])
                )
