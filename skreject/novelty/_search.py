"""Finding the rows that are nearest to some points."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from skreject._compiled import can_compile
from skreject._utils.threads import run_serially, threads

# The distances that are held at a time: 4 MB, which stays in the processor's cache.
_PAIRS = 2**19
# Fewer distances than these are not worth importing numba for.
_COMPILED_PAIRS = 2**22
# The points that one thread scans at a time.
_SCANNED_POINTS = 512


class NearestSearch:
    """Brute force. scikit-learn's search uses OpenMP, which hangs after a fork."""

    def __init__(self, rows: NDArray) -> None:
        self._rows = rows
        self._half_norms = np.einsum("ij,ij->i", rows, rows) / 2
        # Of rows that are equally near, the first must win in every batch. So each gets
        # a handicap, well above the product's rounding and far below any real gap.
        handicap = np.arange(len(rows)) * 1e-12 * (1 + np.median(self._half_norms))
        self._half_norms += handicap

    def __call__(self, points: NDArray, count: int) -> tuple[NDArray, NDArray]:
        """Return the rising distances to a point's nearest rows, and their places."""
        count = min(count, len(self._rows))
        places = np.empty((len(points), count), dtype=np.intp)
        distances = np.empty(places.shape)

        def measure(find: Callable[[NDArray, int], NDArray], part: slice) -> None:
            places[part] = find(points[part], count)
            # The search's own distances are rounded in a way that depends on the batch.
            steps = self._rows[places[part]]
            steps -= points[part, None]
            distances[part] = np.sqrt(np.einsum("ijk,ijk->ij", steps, steps))

        if len(points) * len(self._rows) >= _COMPILED_PAIRS and can_compile():
            with threads(None) as run:
                run(partial(measure, self._scan), len(points), _SCANNED_POINTS)
        else:
            size = max(_PAIRS // max(len(self._rows), count * points.shape[1]), 1)
            run_serially(partial(measure, self._multiply), len(points), size)
        ranks = np.lexsort((places, distances))
        return np.take_along_axis(distances, ranks, 1), np.take_along_axis(
            places, ranks, 1
        )

    @cached_property
    def _scan(self) -> Callable[[NDArray, int], NDArray]:
        from skreject.novelty._scan import Scan

        return Scan(self._rows, self._half_norms)

    def _multiply(self, points: NDArray, count: int) -> NDArray:
        # This falls as the distance rises, and differs from it by a term of the point.
        closeness = points @ self._rows.T
        closeness -= self._half_norms
        places = np.empty((len(points), count), dtype=np.intp)
        for rank in range(count):
            places[:, rank] = closeness.argmax(axis=1)
            closeness[np.arange(len(points)), places[:, rank]] = -np.inf
        return places
