"""The form that X had in `fit`, so that a server can build another like it."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from skreject._utils import tables

_ARRAY_CELLS = {
    "b": "boolean",
    "i": "integer",
    "u": "integer",
    "f": "number",
    "U": "text",
}
# Whether a list's rows are equally long is judged from its first ones.
_ROWS_COMPARED = 100


def read_form(X: Any) -> dict[str, Any]:
    """Describe X in plain values, which any format stores.

    X may be anything that a classifier takes, so it is neither converted nor indexed.
    """
    if names := tables.column_names(X):
        details = tables.column_details(X) if len(set(names)) == len(names) else {}
        return {"container": tables.library_of(X), "details": details}
    if tables.headers(X):
        is_numeric = tables.has_only_numbers(X)
        return _unnamed("array", X.shape[1:], "number" if is_numeric else "frame")
    if sparse.issparse(X):
        return _unnamed("sparse", X.shape[1:], "number")
    if isinstance(X, list | tuple):
        return _read_list(X)
    if not len(shape := getattr(X, "shape", ())):
        return _unnamed("list", (), "other")
    cell_type = _ARRAY_CELLS.get(getattr(getattr(X, "dtype", 0), "kind", ""), "other")
    if len(shape) == 1 and cell_type == "other" and hasattr(X, "__iter__"):
        cell_type = _type_of(next(iter(X), None))
    return _unnamed("series" if hasattr(X, "loc") else "array", shape[1:], cell_type)


def _unnamed(container: str, row_shape: Any, cell_type: str) -> dict[str, Any]:
    shape = tuple(row_shape)
    return {"container": container, "row_shape": shape, "cell_type": cell_type}


def _type_of(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    return "number" if isinstance(value, Real) else "other"


def _read_list(rows: Any) -> dict[str, Any]:
    first: Any = rows[0] if rows else None
    lengths = {_length(row) for row in rows[:_ROWS_COMPARED]}
    is_table = len(lengths) == 1 and _length(first)
    if not (is_table and all(isinstance(cell, Real) for cell in first)):
        return _unnamed("list", (), _type_of(first))
    is_whole = all(isinstance(cell, Integral) for cell in first)
    return _unnamed("list", [len(first)], "integer" if is_whole else "number")


def _length(row: Any) -> int | None:
    is_vector = isinstance(row, np.ndarray) and row.ndim == 1
    return len(row) if is_vector or isinstance(row, list | tuple) else None


def describe_columns(
    names: list[str], types: list[Any] | None, details: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Join what `feature_types_in_` and `column_details` say of each column."""
    columns: dict[str, dict[str, Any]] = {}
    for name, kind in zip(names, types or [None] * len(names), strict=True):
        column = {"type": kind}
        if isinstance(kind, list):
            column = {"type": "category", "categories": list(kind)}
        columns[name] = column | details.get(name, {})
    return columns
