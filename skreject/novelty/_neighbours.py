"""How far a point is from some rows, given how far apart they are where it lies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

#: Closer than this, two rows are copies, one of them perhaps in single precision.
SAME = 1e-5
_COUNT = 3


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

    def distances(self, points: NDArray, *, are_own: bool = False) -> NDArray:
        """Return the mean distance to the nearest rows, less where those are sparse.

        Points that `are_own` rows are measured as if they were not among the rows. One
        further copy is left out too, so that a training row scores as a new one would.
        """
        distances, places = _nearest(points, self.rows, _COUNT + are_own + 1)
        distances, places = distances[:, int(are_own) :], places[:, int(are_own) :]
        is_copy = distances[:, :1] < SAME
        if distances.shape[1] > 1:
            distances = np.where(is_copy, distances[:, 1:], distances[:, :-1])
            places = np.where(is_copy, places[:, 1:], places[:, :-1])
        # A row that had the point among its nearest must reach further without it.
        further = (self.beyond[places] - distances).clip(min=0) / _COUNT
        spacing = self.spacing[places] + further * (1 * is_copy + are_own)
        sparseness = spacing.clip(max=self.widest).mean(axis=1) / self.usual
        return np.asarray(distances.mean(axis=1) / (1 + sparseness))


def _nearest(points: NDArray, rows: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Return each point's rising distances to its nearest rows, and their positions."""
    search = NearestNeighbors(n_neighbors=min(count, len(rows)), algorithm="brute")
    places = search.fit(rows).kneighbors(points, return_distance=False)
    # The search's own distances are rounded in a way that depends on the batch.
    exact = np.array([np.linalg.norm(rows[k] - points, axis=1) for k in places.T]).T
    ranks = np.lexsort((places, exact))
    return np.take_along_axis(exact, ranks, 1), np.take_along_axis(places, ranks, 1)
