"""The kernel matrix of the training rows, computed on demand and partly stored."""

import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject.svm._expansion import Expansion
from skreject.svm._fused import FusedPairs, aligned, exact_pairs, pairs_among
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._lanes import MOST_LANES
from skreject.svm._stored import RowCache, StoredPairs
from skreject.svm._sweeps import sweep_block, sweep_stored, sweep_with
from skreject.svm._threads import Run, slices

# These change the speed and not the solution. They are rules of thumb, whose effect
# `benchmarks/svm_speed.py` measures.

# Rows stepped on between two updates of a working set that is not stored.
_TILE = 1024
# Fused values are worth storing in a block this small, or for so many sweeps.
_SMALL_BLOCK = 2048
_MANY_SWEEPS = 6
# With so few columns, fused values come as fast as those of a block beyond this size.
_FEW_COLUMNS = 14
_LARGE_BLOCK = 4096
# Up to so many rows, most of K is needed sooner or later.
_WHOLE_ROWS = 4096
# If kernel values differ by less than this share, single precision blurs them.
_FLAT = 1e-2
# Cells swept in one call of compiled code, which Ctrl-C has to wait for.
_CALL_CELLS = 2**27
# The rows whose block is inspected. Its eigenvalues take a few milliseconds.
_PROBE_ROWS = 200


class GramSpace:
    """A `Space` for any kernel. `offset` is added to every kernel value.

    Each thread that solves a problem stores the block of its working set. Fused values
    are cheap enough to need no more. Of any others, the problems share a store: the
    whole of K if it is small, and else the rows of it that are used most. Since what
    those are depends on their order, the problems must then take turns.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        offset: float,
        cache_bytes: float,
        at_once: int,
        run: Run,
    ) -> None:
        self._kernel = kernel
        self._X = X
        self._offset = offset
        self._run = run
        self._all = np.arange(n_rows := X.shape[0])
        self._pairs = self._exact = exact_pairs(kernel, X)
        self.typical_value, self.definite, is_flat = self._probe()
        self._dtype = np.dtype(np.float64 if is_flat else np.float32)
        self._rows: RowCache | None = None
        self.at_once = at_once
        is_small = n_rows <= _WHOLE_ROWS and 12 * n_rows**2 <= cache_bytes
        if type(self._exact) is Pairs and is_small:
            self._pairs = self._exact = StoredPairs(self._exact.matrix(run))
            cache_bytes -= 8 * n_rows**2
        elif kernel.function != "precomputed" and not is_flat:
            with np.errstate(over="ignore"):  # `typical_value` reports it.
                self._pairs = pairs_among(kernel, X, kernel.working_dtype)
            if type(self._pairs) is Pairs:
                capacity = min(n_rows, int(0.75 * cache_bytes / (4 * n_rows)))
                self._rows = RowCache(capacity, n_rows)
                self.at_once = 1
                cache_bytes -= 4 * capacity * n_rows
        is_cheap = kernel.can_fuse(X) and X.shape[1] <= _FEW_COLUMNS
        largest = min(n_rows, _LARGE_BLOCK if is_cheap else n_rows) + MOST_LANES
        room = int(cache_bytes / self.at_once / self._dtype.itemsize)
        self._cells = min(room, largest**2)
        self._own = threading.local()

    def _probe(self) -> tuple[float, bool, bool]:
        """Return the typical value, whether K is definite, and whether it is flat."""
        rows = self._all[:: len(self._all) // _PROBE_ROWS + 1]
        K = self._exact.fill(np.empty((len(rows),) * 2), rows, rows, self._run)
        size = float(np.abs(K).max())
        if not size < 1e30:
            return np.inf, True, False
        if np.abs(K - K.T).max() > 1e-5 * size:
            raise ValueError(
                "The kernel matrix is not symmetric. With kernel='precomputed', X in "
                "fit must be the kernel between the training rows themselves."
            )
        K += self._offset
        typical = float(np.abs(K.diagonal()).mean())
        is_flat = bool(typical - K.mean() < _FLAT * typical)
        if self._kernel.function in ("rbf", "linear"):
            return typical, True, is_flat
        try:  # The shift allows for a matrix that was computed in single precision.
            np.linalg.cholesky(K + (1e-6 * np.linalg.norm(K) + 1e-300) * np.eye(len(K)))
        except np.linalg.LinAlgError:
            return typical, False, is_flat
        return typical, True, is_flat

    def sweep(self, rows: NDArray, pace: NDArray, records: NDArray) -> None:
        size = len(rows)
        width = len(_padded(rows))
        is_brief = size > _SMALL_BLOCK and pace["n_sweeps"][0] < _MANY_SWEEPS
        is_fused = isinstance(self._pairs, FusedPairs)
        if size * width > self._cells or (is_brief and is_fused):
            sweep_with(
                partial(self._sweep_in_tiles, rows, pace, records), pace, records
            )
            return
        K = self._block_of(rows)
        moved = aligned((2, width), K.dtype)
        change = np.empty((size, 2), K.dtype)
        scratch = np.arange(size), np.arange(size), moved, change
        while pace["n_sweeps"][0]:
            sweep_stored(pace, records, K, scratch, _CALL_CELLS // K.size + 1)

    def _block_of(self, rows: NDArray) -> NDArray:
        own = self._own
        columns = _padded(rows)
        if not hasattr(own, "block"):
            own.block = aligned((self._cells,), self._dtype)
            own.rows = None
        K = own.block[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        if not np.array_equal(rows, own.rows):
            self._pairs.fill(K, rows, columns, self._run, self._offset)
            own.rows = rows
        return K

    def _sweep_in_tiles(
        self, rows: NDArray, pace: NDArray, records: NDArray, order: NDArray
    ) -> NDArray:
        moved = np.zeros((len(rows), 2))
        space = aligned((_TILE**2,), self._dtype)
        for part in slices(len(order), _TILE):
            members = order[part]
            columns = _padded(order[part])
            K = space[: len(members) * len(columns)].reshape(len(members), -1)
            self._pairs.fill(K, rows[members], rows[columns], self._run, self._offset)
            so_far = np.ascontiguousarray(moved[columns].T, self._dtype)
            change = np.empty((len(members), 2), self._dtype)
            sweep_block(pace, records, members, np.arange(len(K)), K, so_far, change)
            changed = change.any(axis=1)
            moved += self.apply(rows, rows[members[changed]], change[changed])
        return np.ascontiguousarray(moved.T, self._dtype)

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        out = self._offset * coef.sum(axis=0, dtype=np.float64)
        coef = coef.astype(self._dtype)
        # A stored row is read whole, which for very few targets is the slower way.
        if self._rows and 16 * len(targets) >= len(self._all):
            hit, values = self._rows.product(
                targets, sources, coef, self._pairs, self._run
            )
            out = out + values
            sources = sources[~hit]
            coef = coef[~hit]
        return out + self._pairs.product(targets, sources, coef, self._run)

    def apply_exactly(
        self, targets: NDArray, sources: NDArray, coef: NDArray
    ) -> NDArray:
        values = self._exact.product(targets, sources, coef, self._run)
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


def _padded(rows: NDArray) -> NDArray:
    """Repeat the first row until they fill whole lanes."""
    return np.concatenate([rows, rows[:1].repeat(-len(rows) % MOST_LANES)])
