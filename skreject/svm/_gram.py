"""The kernel matrix of the training rows, computed on demand and partly stored."""

import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject.svm._block import Block
from skreject.svm._expansion import Expansion
from skreject.svm._fused import FusedPairs, aligned, exact_pairs, padded, pairs_among
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._lanes import MOST_LANES
from skreject.svm._stored import RowCache, StoredPairs
from skreject.svm._sweeps import sweep_block, sweep_stored, sweep_with
from skreject.svm._threads import Run, slices

# These change the speed and not the solution. They are rules of thumb, whose effect
# `benchmarks/svm_speed.py` measures.

# Rows stepped on between two updates of a working set that has no block.
_TILE = 1024
_STORED_TILE = 256
# Fused values are worth storing in a block this small, or for so many sweeps.
_SMALL_BLOCK = 2048
_MANY_SWEEPS = 6
# With so few columns, fused values come as fast as those of a block beyond this size.
_FEW_COLUMNS = 14
_LARGE_BLOCK = 4096
# Most of K is needed sooner or later up to so many rows, or once a working set has this
# share of them.
_WHOLE_ROWS = 4096
_MOST_ACTIVE = 0.2
# If kernel values differ by less than this share, single precision blurs them.
_FLAT = 1e-2
# Cells swept in one call of compiled code, which Ctrl-C has to wait for.
_CALL_CELLS = 2**27
# The rows whose block is inspected. Its eigenvalues take a few milliseconds.
_PROBE_ROWS = 200


class GramSpace:
    """A `Space` for any kernel. `offset` is added to every kernel value.

    Each thread that solves a problem keeps the `Block` of its working set. Fused values
    are cheap enough to need no more. Any others are computed once, for a store that the
    problems share. It holds all of K if that fits and most of it is needed. Otherwise
    it holds the rows that are used most, and since what those are depends on their
    order, the problems must then take turns.

    `is_shared` says that there are several problems, and `certify` that their gaps will
    be confirmed in double precision.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        offset: float,
        cache_bytes: float,
        at_once: int,
        run: Run,
        *,
        is_shared: bool,
        certify: bool,
    ) -> None:
        self._kernel = kernel
        self._X = X
        self._offset = offset
        self._run = run
        self._all = np.arange(X.shape[0])
        self._pairs = self._exact = exact_pairs(kernel, X)
        self.typical_value, self.definite, is_flat = self._probe()
        self._dtype = np.dtype(np.float64 if is_flat else np.float32)
        self._rows: RowCache | None = None
        self._cache_bytes = cache_bytes
        self.at_once = at_once
        self.is_dear = not kernel.can_fuse(X)
        self._make_room(0)
        if kernel.function != "precomputed" and not is_flat:
            self._pairs = self._cheaper_pairs()
        if type(self._exact) is Pairs:
            self._choose_store(is_shared=is_shared, certify=certify, is_flat=is_flat)

    def _choose_store(self, *, is_shared: bool, certify: bool, is_flat: bool) -> None:
        """Decide what to keep of kernel values that are dear."""
        assert isinstance(self._exact, Pairs)
        n_rows = len(self._all)
        is_small = n_rows <= _WHOLE_ROWS
        if (is_flat or (is_small and certify)) and 16 * n_rows**2 <= self._cache_bytes:
            # The gap of every class is then confirmed from memory too.
            K = self._exact.matrix(self._run, np.float64)
            self._exact = StoredPairs(K)
            self._pairs = StoredPairs(K.astype(self._dtype, copy=False))
            self._make_room(12 * n_rows**2)
        elif is_flat:
            return
        elif (is_small or is_shared) and self._fits:
            self._store_all()
        else:
            capacity = min(n_rows, int(0.75 * self._cache_bytes / (4 * n_rows)))
            self._rows = RowCache(capacity, n_rows)
            self.at_once = 1
            self._make_room(4 * capacity * n_rows)

    def _cheaper_pairs(self) -> Pairs:
        with np.errstate(over="ignore"):  # `typical_value` reports it.
            return pairs_among(self._kernel, self._X, self._kernel.working_dtype)

    @property
    def _fits(self) -> bool:
        """Whether the cache can hold all of K in single precision."""
        return 4 * len(self._all) ** 2 <= self._cache_bytes

    def _store_all(self) -> None:
        assert isinstance(self._pairs, Pairs)
        self._rows = None
        self._make_room(4 * len(self._all) ** 2)
        self._pairs = StoredPairs(self._pairs.matrix(self._run, np.float32))

    def _rethink_store(self, size: int, width: int) -> None:
        """Give up the stored rows for something better, if a working set is large."""
        if self._fits and size > _MOST_ACTIVE * len(self._all):
            self._store_all()
        elif self._cells < size * width <= self._cache_bytes / 4:
            # Each sweep reads the block, and only each outer step the rows.
            self._rows = None
            self._make_room(0)

    def _make_room(self, stored_bytes: float) -> None:
        """Share what the store leaves of the cache among the blocks."""
        n_rows = len(self._all)
        is_cheap = self._kernel.can_fuse(self._X) and self._X.shape[1] <= _FEW_COLUMNS
        largest = min(n_rows, _LARGE_BLOCK if is_cheap else n_rows) + MOST_LANES
        room = (self._cache_bytes - stored_bytes) / self.at_once
        self._cells = min(int(room / self._dtype.itemsize), largest**2)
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

    def begin(self) -> None:
        if hasattr(self._own, "block"):
            self._own.block.clear()

    def sweep(self, rows: NDArray, pace: NDArray, records: NDArray) -> None:
        size = len(rows)
        width = len(padded(rows))
        if self._rows:
            self._rethink_store(size, width)
        is_brief = size > _SMALL_BLOCK and pace["n_sweeps"][0] < _MANY_SWEEPS
        is_fused = isinstance(self._pairs, FusedPairs)
        if size * width > self._cells or (is_brief and is_fused):
            once = partial(self._sweep_in_tiles, rows, pace, records)
            sweep_with(once, pace, records)
            return

        if not hasattr(self._own, "block"):
            self._own.block = Block(self._cells, self._dtype, self._offset, self._run)
        places = self._own.block.hold(rows, self._pairs)
        K = self._own.block.K
        members = np.empty_like(places)
        members[places] = order = np.arange(size)
        moved = aligned((2, width), K.dtype)
        by_row = np.empty((2, size), K.dtype)
        change = np.empty((size, 2), K.dtype)
        scratch = places, members, order, order.copy(), moved, by_row, change
        while pace["n_sweeps"][0]:
            sweep_stored(pace, records, K, scratch, _CALL_CELLS // size**2 + 1)

    def _sweep_in_tiles(
        self, rows: NDArray, pace: NDArray, records: NDArray, order: NDArray
    ) -> NDArray:
        moved = np.zeros((len(rows), 2))
        side = _STORED_TILE if isinstance(self._pairs, StoredPairs) else _TILE
        space = aligned((side**2,), self._dtype)
        for part in slices(len(order), side):
            members = order[part]
            columns = padded(order[part])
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
        if targets is sources and type(self._exact) is Pairs:
            values = self._exact.own_product(sources, coef, self._run)
        else:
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
