"""How far a point is from some rows, given how far apart they are where it lies.

A point's mean distance to its three nearest rows is divided by 1 + s, where s is how
far those are from their own neighbours, relative to the average row. That gives sparse
regions more room.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skreject.novelty._search import NearestSearch

#: Closer than this, two rows are copies, one of them perhaps in single precision.
SAME = 1e-5
# The neighbours that count. With one, a stray training row would vouch for its like.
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
        distances = NearestSearch(rows)(rows, _COUNT + 2)[0][:, 1:]
        spacing = distances[:, :_COUNT].mean(axis=1)
        widest = float(np.quantile(spacing, 0.99))
        usual = float(spacing.clip(max=widest).mean()) or 1.0
        return cls(rows, spacing, distances[:, -1].copy(), widest, usual)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _nearest(self) -> NearestSearch:
        return NearestSearch(self.rows)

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
        distances, places = self._nearest(points, _COUNT + 1)
        is_copy = distances[:, :1] < SAME
        if distances.shape[1] > 1:
            distances = np.where(is_copy, distances[:, 1:], distances[:, :-1])
            places = np.where(is_copy, places[:, 1:], places[:, :-1])
        return distances, places, is_copy
