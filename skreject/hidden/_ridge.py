"""Kernel ridge regression, whose leave-one-out predictions have a closed form.

Targets have the rows on their last axis. If the fit to targets t is H t, then leaving
out a set g of rows misses their targets by ``inv((I - H)[g, g]) @ ((I - H) t)[g]``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, get_lapack_funcs
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from skreject._utils.sample import Sample

#: Beyond so many rows, the fit is built on landmarks.
EXACT_ROWS = 2000
# A fit takes the square of this in time for each row.
_LANDMARKS = 800
# Rows whose kernel values are held at a time: 32 MB against `EXACT_ROWS` others.
_BATCH_ROWS = 2000
# The rows of a larger group are hardly twins, and are left out one at a time.
_LARGEST_GROUP = 100


class Ridge(NamedTuple):
    """The regression at one kernel and penalty, ready for any targets."""

    #: Applies I - H to each line of a matrix of targets, up to a factor for each row.
    residuals: Callable[[NDArray], NDArray]
    #: The same matrix, within each line of a matrix of rows.
    blocks: Callable[[NDArray], NDArray]


def squared_distances(X: Any, basis: Any) -> NDArray:
    with np.errstate(over="ignore", invalid="ignore"):
        distances = safe_sparse_dot(X, -2 * basis.T, dense_output=True)
        distances += row_norms(X, squared=True)[:, None]
        distances += row_norms(basis, squared=True)
    return np.asarray(distances).clip(min=0, out=distances)


def expand(
    X: Any, basis: Any, gamma: float, coefficients: NDArray, centre: Any = None
) -> NDArray:
    """Return the kernel between rows and basis, times a matrix, a batch at a time."""
    result = np.empty((X.shape[0], coefficients.shape[1]))
    for rows in gen_batches(X.shape[0], _BATCH_ROWS):
        batch = X[rows] if centre is None else X[rows] - centre
        # Rows far beyond the basis overflow, and rightly get a kernel value of 0.
        with np.errstate(over="ignore"):
            kernel = np.exp(-gamma * squared_distances(batch, basis))
        result[rows] = np.nan_to_num(kernel, copy=False) @ coefficients
    return result


def _median_heuristic(distances: NDArray) -> float:
    """Return one over the median squared distance of distinct rows, or 1."""
    if not np.isfinite(distances).all():
        raise ValueError("X is too large to square. Scale it, as with StandardScaler.")
    # Equal rows differ by rounding here.
    apart = distances[distances > max(1e-12 * distances.max(), 1e-300)]
    return 1 / float(np.median(apart)) if apart.size else 1.0


class Exact:
    """Regressions in which every row is in the basis."""

    def __init__(self, X: Any, weight: NDArray) -> None:
        self.basis = X
        self._weight = weight
        self._distances = squared_distances(X, X)
        np.fill_diagonal(self._distances, 0)
        self.unit = _median_heuristic(self._distances[:: 1 + len(weight) // 200])

    def _factor(self, gamma: float, alpha: float, dtype: type) -> NDArray:
        """Return the upper Cholesky factor of the kernel plus the penalty."""
        # Values that are next to 0 would make the arithmetic very slow.
        matrix = np.exp((-gamma * self._distances).clip(min=-20).astype(dtype))
        matrix[np.diag_indices_from(matrix)] += (alpha / self._weight).clip(max=1e12)
        return np.asarray(cholesky(matrix.T, overwrite_a=True, check_finite=False))

    def ridge(self, gamma: float, alpha: float) -> Ridge:
        # Single precision is twice as fast, and will do under a fair penalty.
        dtype = np.float32 if alpha > 1e-3 * self._weight.max() else np.float64
        factor = self._factor(gamma, alpha, dtype)
        upper = get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0]
        inverse = upper + upper.T
        np.fill_diagonal(inverse, upper.diagonal())
        return Ridge(
            lambda targets: targets.astype(dtype) @ inverse,
            lambda rows: inverse[rows[:, :, None], rows[:, None, :]],
        )

    def coefficients(self, gamma: float, alpha: float, targets: NDArray) -> NDArray:
        factor = self._factor(gamma, alpha, np.float64)
        return np.asarray(cho_solve((factor, False), targets.T))


class Landmarks:
    """Regressions on a random basis, in time and memory linear in the rows."""

    def __init__(self, X: Any, weight: NDArray, rng: np.random.Generator) -> None:
        odds = weight / weight.sum()
        self.basis = X[rng.choice(len(weight), _LANDMARKS, replace=False, p=odds)]
        self._X = X
        self._weight = weight
        self._gamma = np.nan
        self._distances = squared_distances(self.basis, self.basis)
        self.unit = _median_heuristic(self._distances)

    def _prepare(self, gamma: float) -> None:
        """Find features that are orthogonal under the weights, for any penalty."""
        values, vectors = np.linalg.eigh(np.exp(-gamma * self._distances))
        kept = values > 1e-8 * values[-1]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        batches = list(gen_batches(len(self._weight), _BATCH_ROWS))
        scatter = 0.0
        self._features = np.empty((len(self._weight), kept.sum()), dtype=np.float32)
        for rows in batches:
            self._features[rows] = expand(self._X[rows], self.basis, gamma, whitening)
            scaled = self._features[rows] * np.sqrt(self._weight[rows, None])
            scatter += scaled.T @ scaled
        self._spectrum, rotation = np.linalg.eigh(scatter)
        for rows in batches:
            self._features[rows] = self._features[rows] @ rotation.astype(np.float32)
        self._gamma = gamma
        self._to_basis = whitening @ rotation

    def _shrinkage(self, gamma: float, alpha: float) -> NDArray:
        if gamma != self._gamma:
            self._prepare(gamma)
        return (1 / (self._spectrum.clip(min=0) + alpha)).astype(np.float32)

    def _project(self, targets: NDArray) -> NDArray:
        return np.asarray((targets * self._weight).astype(np.float32) @ self._features)

    def ridge(self, gamma: float, alpha: float) -> Ridge:
        shrink = self._shrinkage(gamma, alpha)

        def residuals(targets: NDArray) -> NDArray:
            return np.asarray(
                targets - self._project(targets) * shrink @ self._features.T
            )

        def blocks(rows: NDArray) -> NDArray:
            own = self._features[rows]
            hat = (own * shrink) @ own.swapaxes(1, 2) * self._weight[rows][:, None, :]
            return np.asarray(np.eye(rows.shape[1]) - hat)

        return Ridge(residuals, blocks)

    def coefficients(self, gamma: float, alpha: float, targets: NDArray) -> NDArray:
        shrink = self._shrinkage(gamma, alpha)
        return np.asarray(self._to_basis @ (self._project(targets) * shrink).T)


def leave_out(ridge: Ridge, sample: Sample) -> Callable[[NDArray], NDArray]:
    """Return the function that predicts each row's target without it or its group."""
    order = np.argsort(sample.group, kind="stable")
    sizes = np.bincount(sample.group)[sample.group[order]]
    sizes[sizes > _LARGEST_GROUP] = 1
    entries = []
    for size in np.unique(sizes):
        groups = order[sizes == size].reshape(-1, size)
        for batch in gen_batches(len(groups), _BATCH_ROWS // int(size)):
            rows = groups[batch]
            inverse = np.linalg.inv(ridge.blocks(rows))
            cells = np.broadcast_arrays(inverse, rows[:, :, None], rows[:, None, :])
            entries.append([part.ravel() for part in cells])
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    unblock = sparse.csr_array((values, tuple(places)))
    return partial(
        _predict_left_out, ridge, unblock, sample.weight / sample.weight.sum()
    )


def _predict_left_out(
    ridge: Ridge, unblock: Any, shares: NDArray, targets: NDArray
) -> NDArray:
    lines = targets.reshape(-1, len(shares))
    residuals = ridge.residuals(lines - (lines @ shares)[:, None])
    return (lines - (unblock @ residuals.T).T).reshape(targets.shape)
