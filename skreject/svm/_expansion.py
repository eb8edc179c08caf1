"""Fitted functions, and their evaluation in bounded memory."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._compiled import can_compile
from skreject._utils.inputs import listing
from skreject._utils.tables import as_array
from skreject._utils.threads import Run, run_serially, slices, threads
from skreject.svm._kernels import Kernel, Pairs

# Cells of X that are converted at a time.
_BATCH_CELLS = 2**21
# Below this many kernel values, threads cost more than they save.
_LARGE = 2**20
# Fewer rows or kernel values than these are not worth importing numba for.
_COMPILED_ROWS = 256
_COMPILED_VALUES = 2**22


@dataclass(frozen=True)
class Expansion:
    """The functions ``kernel(X, basis) @ coef + intercept``, one a column.

    Without a kernel they are ``X @ coef + intercept``. For a precomputed one,
    `basis` lists columns of X. Kernel values have the precision of `coef`.
    """

    kernel: Kernel | None
    basis: Any
    coef: NDArray
    intercept: NDArray

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _operand(self) -> Any:
        """The basis, prepared once. A single row reads a narrow one by columns."""
        assert self.kernel is not None
        operand = self.kernel.operand(self.basis, self.coef.dtype, left=False)
        return np.asfortranarray(operand) if self.kernel.can_fuse(operand) else operand

    def finite_values(self, X: Any, n_jobs: int | None) -> NDArray:
        """Evaluate, and refuse rows on which the kernel overflows."""
        values = self(X, n_jobs)
        if not np.isfinite(values).all():
            rows = listing(np.flatnonzero(~np.isfinite(values).all(axis=1)))
            advice = "Scale them as in training."
            raise ValueError(f"The kernel overflows on rows {rows}. {advice}")
        return values

    def __call__(self, X: Any, n_jobs: int | None) -> NDArray:
        """Evaluate. Overflow gives values that are not finite, and no warning."""
        n_values = X.shape[0] * len(self.coef)
        if self.kernel is None or n_values < _LARGE:
            return self._evaluate(X, Pairs, run_serially)
        pays = X.shape[0] >= _COMPILED_ROWS and n_values >= _COMPILED_VALUES

        def in_threads(kind: type[Pairs]) -> NDArray:
            with threads(n_jobs) as run:
                return self._evaluate(X, kind, run)

        if pays and self.kernel.can_fuse(X) and can_compile():
            from skreject.svm._fused import FusedPairs

            return in_threads(FusedPairs)
        return in_threads(Pairs)

    def _evaluate(self, X: Any, kind: type[Pairs], run: Run) -> NDArray:
        out = np.empty((X.shape[0], self.coef.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for batch in slices(len(out), max(_BATCH_CELLS // X.shape[1], 256)):
                if self.kernel is None:
                    out[batch] = X[batch] @ self.coef
                    continue
                rows = X[batch].astype(np.float64, copy=False)
                is_sparse = sparse.issparse(self.basis)
                rows = sparse.csr_array(rows) if is_sparse else as_array(rows)
                left = self.kernel.operand(rows, self.coef.dtype, left=True)
                out[batch] = kind(self.kernel, left, self._operand).product(
                    range(rows.shape[0]), range(len(self.coef)), self.coef, run
                )
            return out + self.intercept
