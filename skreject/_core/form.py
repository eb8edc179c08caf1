"""The form that X had in `fit`, so that a server can build another like it."""

from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from skreject._core import tables

_ARRAY_CELLS = {
    "b": "boolean",
    "i": "integer",
    "u": "integer",
    "f": "number",
    "U": "text",
}


def read_form(X: Any) -> dict[str, Any]:
    """Describe X in plain values, which any format stores. Few cells are read."""
    if names := tables.column_names(X):
        times = find_times(X) if len(set(names)) == len(names) else {}
        return {"container": tables.library_of(X), "times": times}
    if sparse.issparse(X):
        return {"container": "sparse", "row_shape": X.shape[1:], "cell_type": "number"}
    if isinstance(X, list | tuple):
        return _read_list(X)
    if not hasattr(X, "shape"):
        X = tables.as_array(X)
    first = tables.as_array(tables.take_rows(X, np.arange(min(1, X.shape[0]))))
    cell_type = _ARRAY_CELLS.get(first.dtype.kind, "other")
    if first.shape == (1,) and isinstance(first[0], str):
        cell_type = "text"
    container = "series" if first.ndim == 1 and hasattr(X, "loc") else "array"
    shape = first.shape[1:]
    return {"container": container, "row_shape": shape, "cell_type": cell_type}


def _read_list(rows: Any) -> dict[str, Any]:
    form = {"container": "list", "row_shape": (), "cell_type": "other"}
    first: Any = rows[0] if rows else None
    if isinstance(first, str):
        return form | {"cell_type": "text"}
    if isinstance(first, Real):
        return form | {"cell_type": "number"}
    if _is_vector(first) and all(_length(row) == len(first) for row in rows):
        is_whole = all(isinstance(cell, Integral) for cell in first)
        cell_type = "integer" if is_whole else "number"
        return form | {"row_shape": (len(first),), "cell_type": cell_type}
    return form


def _length(row: Any) -> int | None:
    is_sequence = isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1
    return len(row) if is_sequence and not sparse.issparse(row) else None


def _is_vector(row: Any) -> bool:
    return bool(_length(row)) and all(isinstance(cell, Real) for cell in row)


def find_times(X: Any) -> dict[str, dict[str, Any]]:
    """Return the type of each column of times in a frame, with any unit and zone."""
    times = tables.time_types(X)
    for name, cell in tables.first_objects(X).items():
        if isinstance(cell, date) and not isinstance(cell, datetime):
            times[name] = {"type": "date"}
    return times


def describe_columns(
    names: list[str], types: list[Any] | None, times: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Join what `feature_types_in_` and `find_times` say of each column."""
    columns: dict[str, dict[str, Any]] = {}
    for name, kind in zip(names, types or [None] * len(names), strict=True):
        if name in times:
            columns[name] = dict(times[name])
        elif isinstance(kind, list):
            columns[name] = {"type": "category", "categories": list(kind)}
        else:
            columns[name] = {"type": kind}
    return columns
