"""The kernel matrix of the training rows, computed on demand and partly stored."""

import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.lanes import COARSE, COARSE_ERROR, aligned
from skreject._utils.threads import Run, slices
from skreject.svm._block import Block
from skreject.svm._expansion import Expansion
from skreject.svm._fused import exact_pairs, padded, pairs_among
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._storage import plan_storage
from skreject.svm._stored import StoredPairs
from skreject.svm._sweeps import sweep_block, sweep_stored, sweep_with

# These change the speed and not the solution. They are rules of thumb, whose effect
# `benchmarks/svm_embeddings.py` measures.

# Rows stepped on between two updates of a working set that no block holds whole.
_TILE = 1024
_STORED_TILE = 256
# Fused values are worth storing in a block this small, or for so many sweeps.
_SMALL_BLOCK = 2048
_MANY_SWEEPS = 6
# If kernel values differ by less than this share, single precision blurs them.
_FLAT = 1e-2
# Cells swept in one call of compiled code, which Ctrl-C has to wait for.
_CALL_CELLS = 2**27
# The rows whose block is inspected. Its eigenvalues take a few milliseconds.
_PROBE_ROWS = 200


class GramSpace:
    """A `Space` for any kernel. `offset` is added to every kernel value.

    `plan_storage` takes the other arguments, and says which values are kept.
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
        self._own = threading.local()
        self._pairs = self._exact = exact_pairs(kernel, X, run)
        self.typical_value, self.definite, is_flat = self._probe()
        self.is_dear = not kernel.can_fuse(X)
        self._dtype = np.dtype(np.float64 if is_flat else np.float32)
        self._plan = plan_storage(
            kernel,
            X,
            offset,
            self._dtype,
            cache_bytes,
            at_once,
            is_shared=is_shared,
            certify=certify,
        )
        if isinstance(self._exact, Pairs):
            self._pairs, self._exact = self._prepare(self._exact)

    def _prepare(self, exact: Pairs) -> tuple[Pairs | StoredPairs, Pairs | StoredPairs]:
        """Return the values for the solver's steps, and those for its gap."""
        matrix = self._plan.matrix
        if matrix is not None and matrix == np.float64:
            stored = StoredPairs(exact.matrix(self._run, matrix))
            return stored, stored
        pairs = exact
        if self._dtype == self._kernel.working_dtype == np.float32:
            with np.errstate(over="ignore"):  # `typical_value` reports it.
                pairs = pairs_among(self._kernel, self._X, np.float32, self._run)
        if matrix is not None:
            return StoredPairs(pairs.matrix(self._run, matrix)), exact
        return pairs, exact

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

    @property
    def coarseness(self) -> float:
        return COARSE_ERROR if self._plan.cells == COARSE else 0.0

    @property
    def all_from(self) -> float:
        return self._plan.all_from

    def refine(self) -> None:
        if self.coarseness:
            self._plan = self._plan._replace(cells=self._dtype, all_from=np.inf)
            self._own = threading.local()

    def begin(self) -> None:
        if hasattr(self._own, "block"):
            self._own.block.clear()

    def sweep(self, rows: NDArray, pace: NDArray, records: NDArray) -> None:
        n_held = min(len(rows), self._plan.capacity())
        is_brief = len(rows) > _SMALL_BLOCK and pace["n_sweeps"][0] < _MANY_SWEEPS
        if not self.is_dear and (is_brief or n_held < len(rows)):
            n_held = 0
        places = self._hold(rows[:n_held])
        if n_held == len(rows):
            self._sweep_in_block(places, pace, records)
        else:
            once = partial(self._sweep_in_tiles, rows, places, pace, records)
            sweep_with(once, pace, records)

    def _hold(self, rows: NDArray) -> NDArray:
        """Put these rows into this thread's block, and return their places."""
        if not len(rows):
            return rows
        if not hasattr(self._own, "block"):
            plan = self._plan
            self._own.block = Block(
                plan.capacity(), plan.cells, plan.most_new, self._offset, self._run
            )
        return np.asarray(self._own.block.hold(rows, self._pairs))

    def _sweep_in_block(self, places: NDArray, pace: NDArray, records: NDArray) -> None:
        size = len(places)
        K = self._own.block.K
        members = np.empty_like(places)
        members[places] = order = np.arange(size)
        moved = aligned((2, len(padded(places))), self._dtype)
        by_row = np.empty((2, size), self._dtype)
        change = np.empty((size, 2), self._dtype)
        scratch = places, members, order, order.copy(), moved, by_row, change
        while pace["n_sweeps"][0]:
            sweep_stored(pace, records, K, scratch, _CALL_CELLS // size**2 + 1)

    def _sweep_in_tiles(
        self,
        rows: NDArray,
        places: NDArray,
        pace: NDArray,
        records: NDArray,
        order: NDArray,
    ) -> NDArray:
        """Sweep once. The block has only the first rows, which are at `places`."""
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
            moved += self._apply_within(rows, places, members[changed], change[changed])
        return np.ascontiguousarray(moved.T, self._dtype)

    def _apply_within(
        self, rows: NDArray, places: NDArray, members: NDArray, coef: NDArray
    ) -> NDArray:
        """Apply some members' coef to a working set, through the block where it can."""
        n_held = len(places)
        values = self.apply(rows[n_held:], rows[members], coef)
        if not n_held:
            return values
        is_held = members < n_held
        block = StoredPairs(self._own.block.K)
        held = block.product(places, places[members[is_held]], coef[is_held], self._run)
        held += self.apply(rows[:n_held], rows[members[~is_held]], coef[~is_held])
        return np.vstack([held, values])

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        return self._product(self._pairs, targets, sources, coef.astype(self._dtype))

    def apply_exactly(
        self, targets: NDArray, sources: NDArray, coef: NDArray
    ) -> NDArray:
        return self._product(self._exact, targets, sources, coef)

    def _product(
        self,
        pairs: Pairs | StoredPairs,
        targets: NDArray,
        sources: NDArray,
        coef: NDArray,
    ) -> NDArray:
        if targets is sources and self.is_dear and isinstance(pairs, Pairs):
            values = pairs.own_product(sources, coef, self._run)
        else:
            values = pairs.product(targets, sources, coef, self._run)
        return values + self._offset * coef.sum(axis=0, dtype=np.float64)

    def matrix(self) -> NDArray:
        K = np.empty((len(self._all),) * 2)
        return self._exact.fill(K, self._all, self._all, self._run, self._offset)

    def expand(self, coef: NDArray) -> tuple[NDArray, Expansion]:
        """Return the support vectors' rows, and the functions that `coef` defines."""
        self._own = threading.local()  # The blocks' memory can then serve the basis.
        support = np.flatnonzero(coef.any(axis=1))
        basis = support if self._kernel.function == "precomputed" else self._X[support]
        intercept = self._offset * coef.sum(axis=0)
        return support, Expansion(self._kernel, basis, coef[support], intercept)
