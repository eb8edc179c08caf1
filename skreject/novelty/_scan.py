"""A compiled search for the nearest rows, which finds what `_search` would.

A row's *closeness* to a point is their product less the row's half norm. A scan in
single precision gives an upper bound of it, and only the few rows with the greatest
bounds are measured in double precision. The scan skips a point's zeros, which are most
of its coordinates if it has categories.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled
from skreject._compiled.lanes import SINGLE_LANES, aligned, greatest, load, store

# Rows that are scanned together. Their coordinates stay in the processor's first cache.
_TILE = 4 * SINGLE_LANES


class Scan:
    """Rows that are laid out for the scan, as [tile, axis, row].

    Two more axes hold a row's length, and minus a little less than its half norm.
    """

    def __init__(self, rows: NDArray, half_norms: NDArray) -> None:
        n_rows, n_axes = rows.shape
        self._rows = np.ascontiguousarray(rows)
        self._half_norms = half_norms
        #: Twice the most that rounding adds to a sum, as a share of its terms' sizes.
        self._error = (n_axes + 6) * float(np.finfo(np.float32).eps)
        table = np.zeros((n_rows + -n_rows % _TILE, n_axes + 2), np.float32)
        table[:n_rows, :-2] = rows
        table[:n_rows, -2] = np.sqrt(2 * half_norms)
        table[:n_rows, -1] = (self._error - 1) * half_norms
        table[n_rows:, -1] = -np.inf
        self._tiles = aligned((len(table) // _TILE, n_axes + 2, _TILE), np.float32)
        self._tiles[:] = table.reshape(-1, _TILE, n_axes + 2).swapaxes(1, 2)

    def __call__(self, points: NDArray, count: int) -> NDArray:
        """Return the positions of each point's nearest rows."""
        points = np.ascontiguousarray(points)
        size = points.size + len(points)
        starts = np.zeros(len(points) + 1, np.uintp)
        listed = starts, np.empty(size, np.uint32), np.empty(size, np.float32)
        _drop_zeros(points, self._error, *listed)

        peaks = np.empty((len(points), len(self._tiles)), np.float32)
        _find_peaks(self._tiles, *listed, peaks)

        found = np.full((len(points), count), -np.inf)
        places = np.zeros(found.shape, dtype=np.intp)
        scratch = np.full_like(peaks, np.inf), aligned((1, _TILE), np.float32)
        exact = points, self._rows, self._half_norms
        _measure(self._tiles, *listed, peaks, *scratch, *exact, found, places)
        return places


@compiled()
def _drop_zeros(
    points: NDArray, error: float, starts: NDArray, axes: NDArray, terms: NDArray
) -> None:
    """List each point's other coordinates, and last its margin for rounding."""
    end = 0
    for i in range(len(points)):
        square = 0.0
        for axis in range(points.shape[1]):
            axes[end] = axis
            terms[end] = points[i, axis]
            square += points[i, axis] ** 2
            end += points[i, axis] != 0
        axes[end] = points.shape[1]
        terms[end] = error * np.sqrt(square)
        end += 1
        starts[i + 1] = end


@compiled(inline="always")
def _bound(
    tile: NDArray, axes: NDArray, terms: NDArray, start: int, end: int
) -> tuple[Any, ...]:
    """Return the bounds of a tile's rows for one point, as four lanes."""
    a = load(tile, len(tile) - 1, 0)
    b = load(tile, len(tile) - 1, SINGLE_LANES)
    c = load(tile, len(tile) - 1, 2 * SINGLE_LANES)
    d = load(tile, len(tile) - 1, 3 * SINGLE_LANES)
    for k in range(start, end):
        a += load(tile, axes[k], 0) * terms[k]
        b += load(tile, axes[k], SINGLE_LANES) * terms[k]
        c += load(tile, axes[k], 2 * SINGLE_LANES) * terms[k]
        d += load(tile, axes[k], 3 * SINGLE_LANES) * terms[k]
    return a, b, c, d


@compiled()
def _find_peaks(
    tiles: NDArray, starts: NDArray, axes: NDArray, terms: NDArray, peaks: NDArray
) -> None:
    """Write each point's greatest bound in each tile."""
    for t in range(len(tiles)):
        tile = tiles[t]
        for i in range(len(peaks)):
            a, b, c, d = _bound(tile, axes, terms, starts[i], starts[i + 1])
            peaks[i, t] = greatest(a, b, c, d)


@compiled()
def _measure(
    tiles: NDArray,
    starts: NDArray,
    axes: NDArray,
    terms: NDArray,
    peaks: NDArray,
    measured_from: NDArray,
    bounds: NDArray,
    points: NDArray,
    rows: NDArray,
    half_norms: NDArray,
    found: NDArray,
    places: NDArray,
) -> None:
    """Measure rows, the greatest bound first, until no bound beats those `found`."""
    for i in range(len(points)):
        while True:
            t = 0
            peak = peaks[i, 0]
            for other in range(len(tiles)):
                if peaks[i, other] > peak:
                    t = other
                    peak = peaks[i, other]
            if not peak > found[i, -1]:
                break
            a, b, c, d = _bound(tiles[t], axes, terms, starts[i], starts[i + 1])
            store(bounds, 0, 0, a)
            store(bounds, 0, SINGLE_LANES, b)
            store(bounds, 0, 2 * SINGLE_LANES, c)
            store(bounds, 0, 3 * SINGLE_LANES, d)
            next_peak = np.float32(-np.inf)
            for lane in range(_TILE):
                if bounds[0, lane] < peak:
                    next_peak = max(next_peak, bounds[0, lane])
                elif bounds[0, lane] < measured_from[i, t]:
                    row = t * _TILE + lane
                    closeness = -half_norms[row]
                    for axis in range(points.shape[1]):
                        closeness += points[i, axis] * rows[row, axis]
                    _insert(found, places, i, closeness, row)
            measured_from[i, t] = peak
            peaks[i, t] = next_peak


@compiled(inline="always")
def _insert(found: NDArray, places: NDArray, i: int, value: float, row: int) -> None:
    """Put a row among a point's best, whose values fall, if it belongs there."""
    rank = found.shape[1] - 1
    if value > found[i, rank]:
        while rank and value > found[i, rank - 1]:
            found[i, rank] = found[i, rank - 1]
            places[i, rank] = places[i, rank - 1]
            rank -= 1
        found[i, rank] = value
        places[i, rank] = row
