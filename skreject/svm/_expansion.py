"""Fitted functions, and their evaluation in bounded memory."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from skreject._core.tables import as_array
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._threads import run_serially, slices, threads

# Cells of X that are converted at a time.
_BATCH_CELLS = 2**21
# Below this many kernel values, threads or a rough pass cost more than they save.
_LARGE = 2**20
# With more rounding than this, a rough pass would leave too many rows in doubt.
_USEFUL_ERROR = 0.25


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

    def __call__(
        self, X: Any, n_jobs: int | None, dtype: DTypeLike = np.float64
    ) -> NDArray:
        """Evaluate. Overflow gives values that are not finite, and no warning."""
        out = np.empty((X.shape[0], self.coef.shape[1]))
        batches = slices(X.shape[0], max(_BATCH_CELLS // X.shape[1], 256))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.kernel is None:
                for batch in batches:
                    out[batch] = X[batch] @ self.coef
                return out + self.intercept
            right = self.kernel.operand(self.basis, dtype, left=False)
            columns, coef = (
                np.arange(len(self.coef)),
                self.coef.astype(dtype, copy=False),
            )
            small = X.shape[0] * len(columns) < _LARGE
            with nullcontext(run_serially) if small else threads(n_jobs) as run:
                for batch in batches:
                    rows = X[batch].astype(np.float64, copy=False)
                    is_sparse = sparse.issparse(self.basis)
                    rows = sparse.csr_array(rows) if is_sparse else as_array(rows)
                    pairs = Pairs(
                        self.kernel, self.kernel.operand(rows, dtype, left=True), right
                    )
                    out[batch] = pairs.product(
                        np.arange(rows.shape[0]), columns, coef, run
                    )
            return out + self.intercept

    def single_precision_error(self, n_rows: int) -> float | None:
        """Return a wide allowance for rounding in float32, or None if that never pays.

        An RBF value is at most 1, and where it is not tiny, it is off by about
        eps * (1 + gamma * |z|^2). The allowance is two such errors on every term with
        all signs agreeing, plus sixteen times their size when the signs are random.
        """
        kernel = self.kernel
        if kernel is None or kernel.centre is None or kernel.is_direct:
            return None
        if n_rows * len(self.coef) < _LARGE:
            return None
        reach = kernel.gamma * row_norms(self.basis - kernel.centre, squared=True)
        terms = np.finfo(np.float32).eps * np.abs(self.coef) * (1 + reach)[:, None]
        error = float(
            (2 * terms.sum(axis=0) + 16 * np.linalg.norm(terms, axis=0)).max()
        )
        return error if error <= _USEFUL_ERROR else None
