"""Fitted functions, and their evaluation in bounded memory."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject.svm._kernels import Kernel, Pairs, dense
from skreject.svm._threads import run_serially, slices, threads

# Cells of X that are converted at a time.
_BATCH_CELLS = 2**21
# Below this many kernel values, starting threads costs more than it saves.
_THREADED_SIZE = 2**20


@dataclass(frozen=True)
class Expansion:
    """The functions ``kernel(X, basis) @ coef + intercept``, one a column.

    Without a kernel they are ``X @ coef + intercept``. For a precomputed one,
    `basis` lists columns of X.
    """

    kernel: Kernel | None
    basis: Any
    coef: NDArray
    intercept: NDArray

    def __call__(self, X: Any, n_jobs: int | None) -> NDArray:
        out = np.empty((X.shape[0], self.coef.shape[1]))
        batches = slices(X.shape[0], max(_BATCH_CELLS // X.shape[1], 256))
        if self.kernel is None:
            for batch in batches:
                out[batch] = X[batch] @ self.coef
            return out + self.intercept
        right = self.kernel.operand(self.basis, np.float64, left=False)
        columns = np.arange(len(self.coef))
        small = X.shape[0] * len(columns) < _THREADED_SIZE
        with nullcontext(run_serially) if small else threads(n_jobs) as run:
            for batch in batches:
                rows = X[batch].astype(np.float64, copy=False)
                rows = (
                    sparse.csr_array(rows)
                    if sparse.issparse(self.basis)
                    else dense(rows)
                )
                pairs = Pairs(
                    self.kernel, self.kernel.operand(rows, np.float64, left=True), right
                )
                out[batch] = pairs.product(
                    np.arange(rows.shape[0]), columns, self.coef, run
                )
        return out + self.intercept
