"""How far a point is from some rows, given how far apart they are where it lies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

#: Closer than this, two rows are copies, one of them perhaps in single precision.
SAME = 1e-5
# The neighbours that count. With one, a stray training row would vouch for its like.
_COUNT = 3
# The distances that are held at a time: 4 MB, which stays in the processor's cache.
_PAIRS = 2**19


@dataclass
class Neighbours:
    """Rows, and each one's distances to its own nearest."""

    rows: NDArray
    #: The mean distance to the nearest few, and the distance to the next after those.
    spacing: NDArray
    beyond: NDArray
    #: No spacing counts for more than the first. The second is their mean.
    widest: float
    usual: float

    @classmethod
    def of(cls, rows: NDArray) -> Self:
        distances = _nearest(rows, rows, _COUNT + 2)[0][:, 1:]
        spacing = distances[:, :_COUNT].mean(axis=1)
        widest = float(np.quantile(spacing, 0.99))
        usual = float(spacing.clip(max=widest).mean()) or 1.0
        return cls(rows, spacing, distances[:, -1].copy(), widest, usual)

    def distances(self, points: NDArray) -> NDArray:
        """Return the mean distance to the nearest rows, less where those are sparse."""
        distances, places, is_copy = self._nearest_others(points)
        # A row that had the point among its nearest must reach further without it.
        further = (self.beyond[places] - distances).clip(min=0) / _COUNT
        spacing = self.spacing[places] + np.where(is_copy, further, 0)
        sparseness = spacing.clip(max=self.widest).mean(axis=1) / self.usual
        return np.asarray(distances.mean(axis=1) / (1 + sparseness))

    def steps_from_nearest(self, points: NDArray) -> NDArray:
        """Return the points less their nearest rows, as [neighbour, point, axis]."""
        _, places, _ = self._nearest_others(points)
        return np.asarray(points - self.rows[places.T])

    def _nearest_others(self, points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the distances and places of the nearest rows, and a mask of copies.

        One copy of the point is left out, so that a training row scores as a new one.
        """
        distances, places = _nearest(points, self.rows, _COUNT + 1)
        is_copy = distances[:, :1] < SAME
        if distances.shape[1] > 1:
            distances = np.where(is_copy, distances[:, 1:], distances[:, :-1])
            places = np.where(is_copy, places[:, 1:], places[:, :-1])
        return distances, places, is_copy


def _nearest(points: NDArray, rows: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Return each point's rising distances to its nearest rows, and their positions."""
    places = _search(points, rows, min(count, len(rows)))
    # The search's own distances are rounded in a way that depends on the batch.
    exact = np.array([np.linalg.norm(rows[k] - points, axis=1) for k in places.T]).T
    ranks = np.lexsort((places, exact))
    return np.take_along_axis(exact, ranks, 1), np.take_along_axis(places, ranks, 1)


def _search(points: NDArray, rows: NDArray, count: int) -> NDArray:
    """Return the positions of each point's nearest rows, by brute force.

    scikit-learn's search uses OpenMP, which hangs after a fork, and sets the number of
    BLAS threads for the whole process.
    """
    half_norms = np.einsum("ij,ij->i", rows, rows) / 2
    # Of rows that are equally near, the first must win in every batch. So each gets a
    # handicap that is well above the product's rounding, and far below any real gap.
    half_norms += np.arange(len(rows)) * 1e-12 * (1 + np.median(half_norms))
    places = np.empty((len(points), count), dtype=np.intp)
    for batch in gen_batches(len(points), max(_PAIRS // len(rows), 1)):
        # This falls as the distance rises, and differs from it by a term of the point.
        closeness = points[batch] @ rows.T
        closeness -= half_norms
        for rank in range(count):
            nearest = closeness.argmax(axis=1)
            places[batch, rank] = nearest
            closeness[np.arange(len(nearest)), nearest] = -np.inf
    return places
