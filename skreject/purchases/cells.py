"""A candidate's results as cells: numbers, text, categories, and those that failed.

Cells are a matrix of floats, or of objects if any is text. NaN is an empty cell, and
infinity is one that holds nothing of use.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.marker import FAILED
from skreject._utils import tables
from skreject._utils.tables import Kind

# What a cell may hold, from the least to the most telling.
_EMPTY, _WORD, _NUMBER = range(3)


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


def mark_failed(cells: NDArray) -> NDArray:
    """Return the cells with infinity for the word that declares a failure."""
    if cells.dtype.kind != "O":
        return cells
    return np.where(cells == FAILED, np.inf, cells)


def stack_cells(rows: Sequence[Sequence[Any]], width: int) -> NDArray:
    """Return rows of cells as one matrix."""
    has_text = any(isinstance(cell, str) for row in rows for cell in row)
    return np.array(rows, dtype=object if has_text else float).reshape(-1, width)


def is_empty(cells: NDArray) -> NDArray:
    return np.asarray(cells != cells, dtype=bool)


def has_gaps(cells: NDArray) -> NDArray:
    """Mark the rows with an empty cell."""
    return np.asarray(is_empty(cells).any(axis=1))


def as_number(cell: Any) -> float:
    """Return a cell's number, or NaN if it has none.

    One word in a CSV file's column turns all its numbers into text, so "2.31" is one.
    """
    if isinstance(cell, Category):
        return np.nan
    if isinstance(cell, str):
        return tables.spelled_number(cell)
    return float(cell) if np.isfinite(cell) else np.nan


def _sort_cells(cells: NDArray) -> tuple[NDArray, NDArray]:
    """Return each cell's number or NaN, and a mask of the cells that are text."""
    if cells.dtype.kind != "O":
        return np.where(np.isinf(cells), np.nan, cells), np.zeros(cells.shape, bool)
    numbers = np.array([as_number(cell) for cell in cells.flat], dtype=float)
    is_text = np.array([isinstance(cell, str) for cell in cells.flat], dtype=bool)
    return numbers.reshape(cells.shape), is_text.reshape(cells.shape)


def find_kinds(cells: NDArray) -> list[Kind]:
    """Return what each column holds. A categorical dtype declares it."""
    return [_kind_of(column) for column in cells.T]


def words_and_numbers(column: NDArray) -> tuple[list[str], list[float]]:
    """Return a column's text that spells no number, and its numbers however written."""
    numbers, is_text = _sort_cells(column)
    is_number = ~np.isnan(numbers)
    return column[is_text & ~is_number].tolist(), numbers[is_number].tolist()


def _kind_of(column: NDArray) -> Kind:
    words, numbers = words_and_numbers(column)
    if any(isinstance(word, Category) for word in words):
        return "category"
    if numbers and sum(map(_is_grade, column)) == len(numbers):
        return "text"
    # However often a test fails, it does so in fewer ways than it has values.
    if len(words) > len(numbers) and len(set(words)) > len(set(numbers)):
        return "text"
    return "number"


def _is_grade(cell: Any) -> bool:
    """Lone digits as text, as in "1", "2" and "3+", are no sign of a measurement."""
    return isinstance(cell, str) and len(cell) == 1 and cell.isdecimal()


def blank_failures(cells: NDArray, kinds: Sequence[Kind]) -> NDArray:
    """Return the cells with NaN for each that is not a result of its column's kind."""
    numbers, is_text = _sort_cells(cells)
    if (is_number := np.equal(kinds, "number")).all():
        return numbers
    results = np.where(is_number, numbers, np.nan).astype(object)
    results[is_text & ~is_number] = list(map(str, cells[is_text & ~is_number]))
    return results


def keep_numbers(cells: NDArray, kinds: Sequence[Kind]) -> NDArray:
    """As `blank_failures`, but no text in other rows can make a number a failure."""
    if cells.dtype.kind != "O":
        return _sort_cells(cells)[0]
    numbers, _ = _sort_cells(cells)
    is_grade = np.vectorize(_is_grade, otypes=[bool])(cells)
    is_measured = ~np.isnan(numbers) & ~is_grade
    results = np.where(is_measured, numbers, blank_failures(cells, kinds))
    return stack_cells(results.tolist(), cells.shape[1])


def find_failures(
    cells: NDArray, kinds: Sequence[Kind] | None, seen: NDArray
) -> NDArray:
    """Mark the rows in which any result failed.

    If no model has settled the `kinds` yet, they are those of the cells `seen` so far.
    """
    if kinds is None:
        return has_gaps(keep_numbers(cells, find_kinds(seen)))
    return has_gaps(blank_failures(cells, kinds))


def retest(old: Any, new: Any, kind: Kind) -> Any:
    """Return what a stored cell becomes when another is added, or None if they clash.

    A result replaces a failure, and a failure replaces nothing.
    """
    old_rank = _rank(old)
    new_rank = _rank(new)
    if _EMPTY in (old_rank, new_rank):
        return new if new_rank > old_rank else old
    if old == new or as_number(old) == as_number(new):
        return old
    if isinstance(old, Category) or isinstance(new, Category):
        return None
    if old_rank != new_rank:
        return new if new_rank > old_rank else old
    are_both_failures = old_rank == _WORD and kind == "number"
    return old if are_both_failures else None


def _rank(cell: Any) -> int:
    if cell == FAILED:
        return _EMPTY
    if not np.isnan(as_number(cell)):
        return _NUMBER
    return _WORD if isinstance(cell, str) else _EMPTY
