"""The cosine distance of a point from the nearest of some rows, for embeddings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from skreject._utils.tables import as_array
from skreject.novelty._copies import without_copies
from skreject.outputs.reading import as_floats

# These bound the time for a row, and keep a pickle within 128 MiB.
_MAX_ROWS = 50_000
_MAX_CELLS = 2**25
_MAX_COLUMNS = 16_384
# Closer than this, two rows are copies, one of them perhaps in half precision.
_SAME = 1e-6
# Rows that are not near copies seldom come as close in so many random directions.
_PROJECTED = 8
# In those, copies are about 0.004 apart at most.
_CLOSE = 0.01
# The cosines that are held at a time: 32 MB. Fewer would slow the matrix product.
_PAIRS = 2**23


def count_kept(n_columns: int) -> int:
    """Return how many rows of this width a detector keeps."""
    if not 2 <= n_columns <= _MAX_COLUMNS:
        raise ValueError(
            f"metric='cosine' needs from 2 to {_MAX_COLUMNS:,} columns, but X has "
            f"n_features = {n_columns}. Use the default metric for one column, and "
            "reduce too many as PCA does."
        )
    return min(_MAX_ROWS, _MAX_CELLS // n_columns)


def to_unit_length(X: Any) -> tuple[NDArray, NDArray]:
    """Return rows of length 1, and a mask of those that have no direction."""
    points = _as_numbers(as_array(X))
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    is_odd = ~((lengths > 0) & (lengths < np.inf))
    if is_odd.any():
        points[is_odd] = 0
        lengths[is_odd] = 1
    points /= lengths[:, None]
    return points, is_odd


def _as_numbers(cells: NDArray) -> NDArray:
    """Return a copy in double precision."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64, order="C")
    try:
        return as_floats(cells.ravel()).reshape(cells.shape)
    except ValueError:
        raise ValueError(
            "metric='cosine' needs X to be embeddings, but it holds text or other "
            "cells that are no number. Put the detector at the end of a Pipeline that "
            "embeds the text, or picks the embedding's columns."
        ) from None


def _find_originals(points: NDArray) -> NDArray:
    """Return for each row the position of one that stands for all its near copies.

    Near copies are neighbours in any projection, so a tree finds them in a small one.
    """
    axes = np.random.default_rng(0).normal(size=(points.shape[1], _PROJECTED))
    projected = points @ axes
    _, rows, kind = np.unique(projected, axis=0, return_index=True, return_inverse=True)
    originals = rows[kind.ravel()]
    while True:
        earlier, later = _pair_up(projected[rows], rows)
        steps = points[earlier] - points[later]
        is_copy = np.einsum("ij,ij->i", steps, steps) / 2 < _SAME
        if not is_copy.any():
            break
        successor = np.arange(len(points))
        successor[later[is_copy]] = earlier[is_copy]
        originals = successor[originals]
        rows = np.setdiff1d(rows, later[is_copy])
    return originals


def _pair_up(projected: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Return the earlier and the later of close rows that are each other's nearest."""
    found = KDTree(projected).query(projected, k=2, distance_upper_bound=_CLOSE)
    nearest = np.append(found[1][:, 1], len(rows))  # The tree gives that for none.
    own = np.flatnonzero(nearest[nearest[:-1]] == np.arange(len(rows)))
    own = own[rows[own] < rows[nearest[own]]]
    return rows[own], rows[nearest[own]]


@dataclass
class Directions:
    """Rows of length 1, in single precision."""

    rows: NDArray

    @classmethod
    def of(cls, X: Any) -> Self:
        points, is_odd = to_unit_length(X)
        points = points[~is_odd]
        if len(points) < 2:
            raise ValueError(
                "metric='cosine' needs at least two rows that have no gap and are not "
                f"all zeros, but X has {len(points)}. Check the embeddings."
            )
        return cls(points[without_copies([_find_originals(points)])].astype(np.float32))

    def distances(self, points: NDArray) -> NDArray:
        """Return one minus each point's largest cosine with a row.

        One copy of the point is left out, so that a training row scores as a new one.
        """
        size = _PAIRS // len(self.rows)
        batches = (points[at : at + size] for at in range(0, len(points), size))
        return np.concatenate([self._search(batch) for batch in batches])

    def _search(self, points: NDArray) -> NDArray:
        cosines = points.astype(np.float32) @ self.rows.T
        nearest = cosines.argmax(axis=1)
        distances = self._exactly(points, nearest)
        if (is_copy := distances < _SAME).any():
            cosines[is_copy, nearest[is_copy]] = -np.inf
            distances = self._exactly(points, cosines.argmax(axis=1))
        return distances

    def _exactly(self, points: NDArray, nearest: NDArray) -> NDArray:
        """The search's own cosines are rounded in a way that depends on the batch."""
        steps = points - self.rows[nearest]
        return np.asarray(np.einsum("ij,ij->i", steps, steps) / 2)
