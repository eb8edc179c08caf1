"""Which cells make a flagged row strange, in words."""

import numpy as np
from numpy.typing import NDArray

from skreject._base.details import MOST_COLUMNS, join_by_row
from skreject.novelty._columns import Column
from skreject.novelty._neighbours import Neighbours

# A column is named if it adds this share of what the farthest adds to the distance.
_NOTABLE = 0.25


def explain_rows(
    columns: list[Column],
    neighbours: Neighbours,
    most_gaps: int,
    values: list[NDArray],
    names: NDArray,
) -> NDArray:
    """Name each row's odd cells, or else its gaps if too many, or else its far ones.

    `values` has an array for each column, and all of its rows are flagged.
    """
    cells = [column.read(own) for column, own in zip(columns, values, strict=True)]
    read = list(zip(columns, cells, strict=True))
    is_odd = np.column_stack([column.is_odd(own) for column, own in read])
    is_gap = np.column_stack([own.is_gap for own in cells])
    has_many_gaps = ~is_odd.any(axis=1) & (is_gap.sum(axis=1) > most_gaps)
    is_odd[has_many_gaps] = is_gap[has_many_gaps]

    far = np.flatnonzero(~is_odd.any(axis=1))
    axes = [column.place(own.take(far)) for column, own in read]
    far_rows, far_columns, far_is_high = _find_far_cells(neighbours, axes, len(far))
    odd_rows, odd_columns = np.nonzero(is_odd)
    rows = np.append(odd_rows, far[far_rows])
    places = np.append(odd_columns, far_columns)
    is_high = np.append(np.zeros(len(odd_rows), dtype=bool), far_is_high)

    phrases = np.empty(len(rows), dtype=object)
    for place in np.unique(places):
        named = np.flatnonzero(places == place)
        own = rows[named]
        words = columns[place].in_words(
            values[place][own], cells[place].take(own), is_high[named]
        )
        words[is_gap[own, place]] = "missing"
        phrases[named] = f"{names[place]}: " + words
    return join_by_row(len(is_odd), rows, phrases)


def _find_far_cells(
    neighbours: Neighbours, axes: list[list[NDArray]], n_rows: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the rows and columns of the cells that add most to a distance, in order.

    A third array says whether each lies above those of the nearest training rows.
    """
    widths = np.array(list(map(len, axes)))
    if not (n_rows and widths.any()):
        none = np.zeros(0, dtype=np.intp)
        return none, none, np.zeros(0, dtype=bool)
    placed = np.flatnonzero(widths)
    ends = widths.cumsum()[placed]
    points = np.array([axis for own in axes for axis in own], dtype=np.float64).T
    steps = neighbours.steps_from_nearest(np.ascontiguousarray(points))

    parts = np.add.reduceat(np.mean(steps**2, axis=0), ends - widths[placed], axis=1)
    farthest = np.argsort(-parts, axis=1, kind="stable")[:, :MOST_COLUMNS]
    sizes = np.take_along_axis(parts, farthest, axis=1)
    rows, ranks = np.nonzero(sizes >= _NOTABLE * sizes[:, :1])
    chosen = farthest[rows, ranks]
    return rows, placed[chosen], steps.mean(axis=0)[rows, ends[chosen] - 1] > 0
