"""Kernels with explicit features, linear or Nystroem, whose K is never formed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from skreject._utils.tables import as_array
from skreject._utils.threads import Run, slices
from skreject.svm._expansion import Expansion
from skreject.svm._fused import exact_pairs
from skreject.svm._kernels import Kernel
from skreject.svm._linear import add_rows, project_rows, sweep_features
from skreject.svm._sweeps import sweep_with

# Cells handled in one call, which bounds both temporaries and the wait for a Ctrl-C.
_CHUNK_CELLS = 2**20


class FeatureSpace:
    """A `Space` with K = F F' + offset, where the offset is 0 or 1."""

    definite = True
    is_dear = False
    coarseness = 0.0
    all_from = np.inf

    def __init__(self, F: Any, offset: float, run: Run) -> None:
        self._F = F
        self._offset = offset
        self._run = run
        n_rows, n_features = F.shape
        self._diagonal = row_norms(F, squared=True).astype(np.float64) + offset
        self.typical_value = (
            float(self._diagonal.mean()) if self._diagonal.max() < 1e30 else np.inf
        )
        if sparse.issparse(F):
            data = F.data
            columns = F.indices
            starts = F.indptr
        else:
            data = F.reshape(-1)
            columns = np.empty(0)
            starts = n_features * np.arange(n_rows + 1)
        with np.errstate(over="ignore"):
            # One set of types, so that numba compiles once.
            self._compact = (
                np.require(data, np.float32, ["C", "W"]),
                columns.astype(np.uint32),
                starts.astype(np.int64),
                np.float32(offset),
            )
        self._chunk = max(_CHUNK_CELLS * n_rows // max(len(data), n_rows), 1)

    def begin(self) -> None:
        pass

    def refine(self) -> None:
        pass

    def sweep(self, rows: NDArray, pace: NDArray, records: NDArray) -> None:
        def once(order: NDArray) -> NDArray:
            moved = self._zero_pairs(1)
            fixed = self._compact, self._diagonal, moved[0]
            for part in slices(len(order), self._chunk):
                sweep_features(pace, records, rows, order[part], *fixed)
            return np.ascontiguousarray(self._project(rows, moved).T)

        sweep_with(once, pace, records)

    def _zero_pairs(self, count: int) -> NDArray:
        return np.zeros((count, 2 * (self._F.shape[1] + 1)), np.float32)

    def _project(self, rows: NDArray, pairs: NDArray) -> NDArray:
        out = np.empty((len(rows), 2 * len(pairs)), np.float32)

        def task(part: slice) -> None:
            project_rows(self._compact, rows[part], pairs, out[part])

        self._run(task, len(rows), self._chunk)
        return out

    def _weights(self, rows: NDArray, coef: NDArray) -> NDArray:
        """Return the weight vectors of these rows' coef, with the offset's last."""
        weights = np.zeros((self._F.shape[1] + 1, coef.shape[1]))
        for part in slices(len(rows), self._chunk):
            weights[:-1] += self._F[rows[part]].T @ coef[part]
        weights[-1] = self._offset * coef.sum(axis=0)
        return weights

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        pairs = self._zero_pairs(coef.shape[1] // 2)
        add_rows(self._compact, sources, coef.astype(np.float32), pairs)
        return self._project(targets, pairs)

    def apply_exactly(
        self, targets: NDArray, sources: NDArray, coef: NDArray
    ) -> NDArray:
        weights = self._weights(sources, coef)
        out = np.empty((len(targets), coef.shape[1]))

        def task(part: slice) -> None:
            out[part] = self._F[targets[part]] @ weights[:-1] + weights[-1]

        self._run(task, len(out), self._chunk)
        return out

    def matrix(self) -> NDArray:
        F = self._F.astype(np.float64)
        return as_array(F @ F.T) + self._offset

    def _expand_linear(self, coef: NDArray) -> tuple[NDArray, Expansion]:
        support = np.flatnonzero(coef.any(axis=1))
        weights = self._weights(support, coef[support])
        return support, Expansion(None, None, weights[:-1], weights[-1])

    def expand(self, coef: NDArray) -> tuple[NDArray, Expansion]:
        """Return the support vectors' rows, and the functions that `coef` defines."""
        return self._expand_linear(coef)


class NystroemSpace(FeatureSpace):
    """The kernel, offset included, projected onto the span of some landmark rows.

    scikit-learn's `Nystroem` would hold two double-precision copies of the features,
    four times the memory, and expands distances without centring.
    """

    def __init__(
        self, kernel: Kernel, X: Any, landmarks: NDArray, offset: float, run: Run
    ) -> None:
        pairs = exact_pairs(kernel, X)
        K = np.empty((len(landmarks),) * 2)
        pairs.fill(K, landmarks, landmarks, run, offset)
        if not np.isfinite(K).all():
            raise ValueError(
                "The kernel overflows. Scale X, for example with StandardScaler."
            )
        spectrum, directions = np.linalg.eigh(K)
        # Directions that the landmarks do not span would amplify rounding, and
        # dropping the negative ones makes an indefinite kernel definite.
        keep = spectrum > 1e-10 * np.abs(spectrum).max()
        self._whiten = directions[:, keep] / np.sqrt(spectrum[keep])
        self._kernel = kernel
        self._landmarks = landmarks
        self._basis = landmarks if kernel.function == "precomputed" else X[landmarks]
        self._kernel_offset = offset
        F = np.empty((X.shape[0], keep.sum()), np.float32)

        def task(part: slice) -> None:
            rows = np.arange(part.start, part.stop)
            with np.errstate(over="ignore"):
                K = np.empty((len(rows), len(landmarks)))
                F[part] = pairs.fill(K, rows, landmarks, run, offset) @ self._whiten

        run(task, len(F), max(_CHUNK_CELLS // len(landmarks), 1))
        super().__init__(F, 0.0, run)

    def expand(self, coef: NDArray) -> tuple[NDArray, Expansion]:
        _, linear = self._expand_linear(coef)
        coef = self._whiten @ linear.coef
        intercept = self._kernel_offset * coef.sum(axis=0)
        return self._landmarks, Expansion(self._kernel, self._basis, coef, intercept)
