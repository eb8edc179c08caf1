"""A candidate's results as cells: numbers, text, categories, and those that failed.

Cells are a matrix of floats, or of objects if any is text. NaN is an empty cell, and
infinity is one that holds nothing of use.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core import tables
from skreject._core.tables import Kind


class Category(str):
    """Text that came from a categorical column, and goes to a layer in one."""

    __slots__ = ()


def read_cells(table: Any) -> NDArray:
    """Return a table or a column as cells, in its own shape."""
    values, is_other = tables.as_numbers(table)
    values[is_other] = np.inf
    given = tables.as_array(table)[is_other]
    if not any(isinstance(cell, str) for cell in given):
        return values
    cells = values.astype(object)
    is_category = np.broadcast_to(tables.are_categories(table), values.shape)[is_other]
    cells[is_other] = np.array(list(map(_read_text, given, is_category)), dtype=object)
    return cells


def _read_text(cell: Any, is_category: bool) -> Any:
    if not isinstance(cell, str):
        return np.inf
    return (Category if is_category else str)(cell) if cell.strip() else np.nan


def stack_cells(rows: Sequence[Sequence[Any]], width: int) -> NDArray:
    """Return rows of cells as one matrix."""
    has_text = any(isinstance(cell, str) for row in rows for cell in row)
    return np.array(rows, dtype=object if has_text else float).reshape(-1, width)


def is_empty(cells: NDArray) -> NDArray:
    return np.asarray(cells != cells, dtype=bool)


def has_gaps(cells: NDArray) -> NDArray:
    """Mark the rows with an empty cell."""
    return np.asarray(is_empty(cells).any(axis=1))


def find_kinds(cells: NDArray) -> list[Kind]:
    """Return what most of each column's results are. The others have failed."""
    numbers, is_text = tables.as_numbers(cells)
    kinds: list[Kind] = ["number"] * cells.shape[1]
    for k in np.flatnonzero(is_text.sum(axis=0) > np.isfinite(numbers).sum(axis=0)):
        is_category = any(isinstance(cell, Category) for cell in cells[:, k])
        kinds[k] = "category" if is_category else "text"
    return kinds


def blank_failures(cells: NDArray, kinds: Sequence[Kind]) -> NDArray:
    """Return the cells with NaN for each that is not a result of its column's kind."""
    numbers, is_text = tables.as_numbers(cells)
    numbers[np.isinf(numbers)] = np.nan
    if (is_number := np.equal(kinds, "number")).all():
        return numbers
    results = np.where(is_number, numbers, np.nan).astype(object)
    results[is_text & ~is_number] = list(map(str, cells[is_text & ~is_number]))
    return results


def find_failures(cells: NDArray, kinds: Sequence[Kind]) -> NDArray:
    """Mark the rows in which any result failed."""
    return has_gaps(blank_failures(cells, kinds))
