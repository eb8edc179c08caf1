"""The named values of gamma. Weights count as repeated rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

# The median is taken over the pairs of this many rows, which bounds its cost.
MEDIAN_ROWS = 1000
# On more columns, a matrix product finds the distances sooner.
_NARROW = 50
# Cells that are centred at a time, so that X is not copied.
_BAND_CELLS = 2**16


def resolve_gamma(gamma: float | str, X: Any, weights: NDArray) -> float:
    """Return gamma as a number. Rows that do not vary give 1, as in `SVC`."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        spread = (
            X.shape[1] * _variance(X, weights)
            if gamma == "scale"
            else median_squared_distance(X, weights)
        )
    if not np.isfinite(spread):
        raise ValueError(
            "X is too large to square. Scale it, for example with MaxAbsScaler."
        )
    return 1.0 / spread if spread > np.finfo(float).tiny else 1.0


def _variance(X: Any, weights: NDArray) -> float:
    """The variance of all cells of X together."""
    shares = weights / (weights.sum() * X.shape[1])
    mean = (shares @ X).sum()
    if not sparse.issparse(X):
        bands = gen_batches(len(X), _BAND_CELLS // X.shape[1] + 1)
        squares = [row_norms(X[band] - mean, squared=True) for band in bands]
        return float(shares @ np.concatenate(squares))
    stored = np.diff(X.indptr)
    zeros = shares @ (X.shape[1] - stored)
    return float(np.repeat(shares, stored) @ (X.data - mean) ** 2 + zeros * mean**2)


def sample_rows(n_rows: int) -> NDArray:
    """Return all rows, or a fixed sample of as many as can be paired quickly."""
    if n_rows <= MEDIAN_ROWS:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, MEDIAN_ROWS, replace=False)


def median_squared_distance(X: Any, weights: NDArray) -> float:
    """Return the median over pairs of distinct rows, or 0 if all rows are equal."""
    rows = sample_rows(X.shape[0])
    X = X[rows]
    weights = weights[rows]
    pairs = np.triu_indices(X.shape[0], k=1)
    if sparse.issparse(X) or X.shape[1] > _NARROW:
        X = X if sparse.issparse(X) else X - X[0]  # A large offset would be rounded.
        distances = euclidean_distances(X, squared=True)[pairs]
        distances[distances < 1e-12 * distances.max(initial=0)] = 0
    else:
        distances = pdist(X, "sqeuclidean")
    apart = distances > 0
    if not apart.any():
        return 0.0
    distances = distances[apart]
    if np.ptp(weights) == 0:
        return float(np.median(distances))
    order = np.argsort(distances)
    mass = (weights[pairs[0]] * weights[pairs[1]])[apart][order].cumsum()
    middle = np.searchsorted(mass, mass[-1] * (0.5 + np.array([-1e-12, 1e-12])))
    return float(distances[order[middle]].mean())
