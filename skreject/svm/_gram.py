"""The kernel matrix of the training rows, computed on demand and partly cached."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject.svm._compiled import sweep_block
from skreject.svm._expansion import Expansion
from skreject.svm._fused import CompiledPairs
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._problem import Sweep
from skreject.svm._threads import Run, slices

# Rows stepped on between two updates of a working set that is too large to store.
_BLOCK = 512
# A block this small is always worth storing; a larger one only for so many sweeps.
_SMALL_BLOCK, _MANY_SWEEPS = 2048, 6
_PROBE_ROWS = 200


class GramSpace:
    """A `Space` for any kernel. `offset` is added to every kernel value.

    Two stores share `cache_bytes`. One holds the working set's own block. The other
    holds whole rows of K for as long as this object lives, and so serves every class
    of a one-vs-rest fit. It is left out where computing is about as cheap as storing:
    with two classes and a few dense columns.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        offset: float,
        cache_bytes: float,
        n_problems: int,
        run: Run,
    ) -> None:
        self._kernel, self._X, self._offset, self._run = kernel, X, offset, run
        self._all = np.arange(X.shape[0])
        self._exact = CompiledPairs.among(kernel, X, np.float64)
        with np.errstate(over="ignore"):  # `typical_value` reports it.
            self._pairs = CompiledPairs.among(kernel, X, kernel.working_dtype)
        n_rows, cells = len(self._all), int(cache_bytes // 4)
        # The cost of computing a kernel value, over that of reading a stored one.
        self._effort = 1.5 + X.shape[1] / 16 if kernel.function != "precomputed" else 8
        if sparse.issparse(X) or callable(kernel.function):
            self._effort = 20
        keeps_rows = n_problems > 2 or self._effort > 4
        capacity = min(n_rows, cells * 3 // 4 // n_rows) if keeps_rows else 0
        self._rows = _RowCache(capacity, n_rows)
        self._block = np.empty(min(cells - capacity * n_rows, n_rows**2), np.float32)
        self._stored = self._all[:0]
        self.typical_value, self.definite = self._probe()

    def _probe(self) -> tuple[float, bool]:
        rows = self._all[:: len(self._all) // _PROBE_ROWS + 1]
        K = self._exact.fill(np.empty((len(rows),) * 2), rows, rows, self._run)
        size = float(np.abs(K).max())
        if not size < 1e30:
            return np.inf, True
        if np.abs(K - K.T).max() > 1e-5 * size:
            raise ValueError(
                "The kernel matrix is not symmetric. With kernel='precomputed', X in "
                "fit must be the kernel between the training rows themselves."
            )
        K += self._offset
        typical = float(np.abs(K.diagonal()).mean())
        if self._kernel.function in ("rbf", "linear"):
            return typical, True
        try:  # The shift allows for a matrix that was computed in single precision.
            np.linalg.cholesky(K + (1e-6 * np.linalg.norm(K) + 1e-300) * np.eye(len(K)))
        except np.linalg.LinAlgError:
            return typical, False
        return typical, True

    def restrict(self, rows: NDArray, n_sweeps: int) -> Sweep:
        size = len(rows)
        worthwhile = size <= _SMALL_BLOCK or n_sweeps >= _MANY_SWEEPS
        if size**2 > len(self._block) or not worthwhile:
            return partial(self._sweep_in_blocks, rows)
        K = self._block[: size**2].reshape(size, size)
        if not np.array_equal(rows, self._stored):
            self._fill_block(K, rows)
            self._stored = rows
        return lambda *arguments: _sweep(K, *arguments)[0].T

    def _fill_block(self, K: NDArray, rows: NDArray) -> NDArray:
        return self._pairs.fill(K, rows, rows, self._run, self._offset)

    def _sweep_in_blocks(
        self,
        rows: NDArray,
        table: NDArray,
        signs: NDArray,
        weights: NDArray,
        alpha: NDArray,
        values: NDArray,
        order: NDArray,
    ) -> NDArray:
        moved = np.zeros_like(values)
        for part in slices(len(order), _BLOCK):
            block = order[part]
            K = self._fill_block(np.empty((len(block),) * 2, np.float32), rows[block])
            stepped, now = alpha[block], values[block] + moved[block]
            _, change = _sweep(
                K,
                table,
                signs[block],
                weights[block],
                stepped,
                now,
                np.arange(len(block)),
            )
            alpha[block] = stepped
            changed = change.any(axis=1)
            moved += self.apply(rows, rows[block[changed]], change[changed])
        return moved

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        out = self._offset * coef.sum(axis=0, dtype=np.float64)
        coef = coef.astype(np.float32)
        if self._rows.capacity and len(targets) * self._effort >= len(self._all):
            hit = self._rows.admit(sources, self._pairs, self._run)
            out = out + self._rows.product(sources[hit], coef[hit], self._run)[targets]
            sources, coef = sources[~hit], coef[~hit]
        return out + self._pairs.product(targets, sources, coef, self._run)

    def apply_exactly(self, targets: NDArray, coef: NDArray) -> NDArray:
        support = np.flatnonzero(coef.any(axis=1))
        values = self._exact.product(targets, support, coef[support], self._run)
        return values + self._offset * coef.sum(axis=0)

    def matrix(self) -> NDArray:
        K = np.empty((len(self._all),) * 2)
        return self._exact.fill(K, self._all, self._all, self._run, self._offset)

    def expand(self, coef: NDArray) -> tuple[NDArray, Expansion]:
        """Return the support vectors' rows, and the functions that `coef` defines."""
        support = np.flatnonzero(coef.any(axis=1))
        basis = support if self._kernel.function == "precomputed" else self._X[support]
        intercept = self._offset * coef.sum(axis=0)
        return support, Expansion(self._kernel, basis, coef[support], intercept)


def _sweep(K: NDArray, *arguments: NDArray) -> tuple[NDArray, NDArray]:
    moved, change = np.zeros((2, len(K)), np.float32), np.zeros((len(K), 2), np.float32)
    sweep_block(*arguments, K, moved, change)
    return moved, change


class _RowCache:
    """Whole rows of K, stored at their third use until there is no more room.

    Nothing is evicted: sweeps are cyclic, so the row unused for longest is due next.
    Waiting keeps out the many rows that only the first sweeps touch.
    """

    def __init__(self, capacity: int, n_rows: int) -> None:
        self.capacity = capacity
        self._store = np.empty((capacity, n_rows), np.float32)
        self._slot = np.full(n_rows, -1)
        self._uses = np.zeros(n_rows, dtype=np.intp)
        self._filled = 0

    def admit(self, rows: NDArray, pairs: Pairs, run: Run) -> NDArray:
        """Store the rows that have earned it, and return a mask of all stored ones."""
        self._uses[rows] += 1
        new = rows[(self._slot[rows] < 0) & (self._uses[rows] >= 3)]
        new = new[: self.capacity - self._filled]
        start, self._filled = self._filled, self._filled + len(new)
        pairs.fill(
            self._store[start : self._filled], new, np.arange(len(self._slot)), run
        )
        self._slot[new] = np.arange(start, self._filled)
        return self._slot[rows] >= 0

    def product(self, rows: NDArray, coef: NDArray, run: Run) -> NDArray:
        """Return ``K[:, rows] @ coef`` for stored rows."""
        slots = self._slot[rows]
        out = np.zeros((coef.shape[1], len(self._slot)))

        def task(columns: slice) -> None:
            for part in slices(len(slots), 32):
                out[:, columns] += coef[part].T @ self._store[slots[part], columns]

        run(task, len(self._slot), 2048)
        return out.T
