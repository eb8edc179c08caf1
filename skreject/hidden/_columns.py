"""Scales for the columns, and tests of which columns matter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc, ndtri
from sklearn.preprocessing import StandardScaler

from skreject._utils.tables import as_array
from skreject._utils.training import effective_count

# A column's ranks are stored at so many quantiles, and tested in so many bands.
_KNOTS = 101
_BANDS = 6
# No rank is closer to an end than this share, which is 3.7 as a normal score.
_TAIL = 1e-4
# The chance that a useless column passes a test.
_LEVEL = 0.01
# A column's spread is this power of its link. A higher one would leave a single column.
_POWER = 0.25


@dataclass(frozen=True)
class Standard:
    """Gives every column a variance of 1. The kernel does not mind their means."""

    factor: NDArray

    @classmethod
    def fit(cls, X: Any, weight: NDArray) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weight)
        if not np.isfinite(scaler.var_).all():
            raise ValueError(
                "X is too large to square. Scale it, as MaxAbsScaler does."
            )
        return cls(1 / scaler.scale_)

    def __call__(self, X: Any) -> Any:
        if sparse.issparse(X):
            return X @ sparse.diags_array(self.factor)
        return X * self.factor


@dataclass(frozen=True)
class Ranked:
    """Replaces some columns by the normal scores of their ranks, each with a weight."""

    columns: NDArray
    #: For each of those, some rising values and what they become.
    knots: list[tuple[NDArray, NDArray]]

    def __call__(self, X: Any) -> NDArray:
        values = as_array(X[:, self.columns]).T
        pairs = zip(values, self.knots, strict=True)
        return np.column_stack([np.interp(column, *knots) for column, knots in pairs])


class Ranks:
    """The ranks of the training rows in each column."""

    def __init__(self, X: Any, weight: NDArray) -> None:
        self._X = as_array(X)
        self._weight = weight / weight.sum()
        self._shares = np.column_stack([self._share_below(c) for c in self._X.T])

    def _share_below(self, values: NDArray) -> NDArray:
        """Return the weight below each value, and half of that at it."""
        codes = np.unique(values, return_inverse=True)[1]
        at_each = np.bincount(codes, self._weight)
        return (at_each.cumsum() - at_each / 2)[codes].clip(_TAIL, 1 - _TAIL)

    def links(self, targets: NDArray) -> NDArray:
        """Return how much of the targets' variance each column explains, or 0.

        It is a chi-squared test between bands of the column. `targets` has a row for
        each row of X.
        """
        weight = self._weight
        centred = np.sqrt(weight)[:, None] * (targets - weight @ targets)
        basis, spreads, _ = np.linalg.svd(centred, full_matrices=False)
        basis = np.sqrt(weight)[:, None] * basis[:, spreads > 1e-6]

        n_columns = self._X.shape[1]
        cells = (_BANDS * self._shares).astype(int) + _BANDS * np.arange(n_columns)

        def by_band(values: NDArray) -> NDArray:
            each = values.repeat(n_columns)
            return np.bincount(cells.ravel(), each, _BANDS * n_columns).reshape(
                -1, _BANDS
            )

        sizes = by_band(weight)
        explained = np.zeros(n_columns)
        for direction in basis.T:
            explained += (by_band(direction) ** 2 / sizes.clip(min=1e-300)).sum(axis=1)
        n_rows = effective_count(weight)
        freedom = ((np.count_nonzero(sizes, axis=1) - 1) * basis.shape[1]).clip(min=1)
        is_linked = chdtrc(freedom, n_rows * explained) < _LEVEL
        return np.where(is_linked, explained - freedom / n_rows, 0.0)

    def scale(self, links: NDArray) -> Ranked:
        """Return the scale of the columns that have a link."""
        columns = np.flatnonzero(links)
        spreads = (links[columns] / links.max()) ** _POWER
        scores = ndtri(self._shares[:, columns])
        scores *= spreads / np.sqrt(
            self._weight @ (scores - self._weight @ scores) ** 2
        )
        places = np.linspace(0, len(scores) - 1, _KNOTS).round().astype(int)
        knots = []
        for values, score in zip(self._X[:, columns].T, scores.T, strict=True):
            rows = np.argsort(values)[places]
            distinct, first = np.unique(values[rows], return_index=True)
            knots.append((distinct, score[rows[first]]))
        return Ranked(columns, knots)
