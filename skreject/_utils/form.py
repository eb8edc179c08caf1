"""Describing any X in plain values, from which more like it can be built."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from skreject._utils import tables
from skreject._utils.cell_types import (
    OTHER,
    Description,
    describe_array,
    describe_dtype,
    describe_objects,
)
from skreject._utils.column_types import describe_columns, describe_series


def read_form(X: Any) -> dict[str, Any]:
    """Return the container of X, and its "columns" or else its "cell".

    X may be anything that a classifier takes, so it is never converted as a whole.
    """
    if names := tables.column_names(X):
        columns = describe_columns(X)
        if len(set(names)) < len(names):
            columns = [OTHER] * len(names)
        named = {"columns": dict(zip(names, columns, strict=True))}
        return unnamed_form(tables.library_of(X), X.shape[1:], OTHER) | named
    if tables.headers(X):
        return _read_numbered_frame(X)
    if sparse.issparse(X):
        kind = {"format": X.format, "is_matrix": sparse.isspmatrix(X)}
        return unnamed_form("sparse", X.shape[1:], describe_dtype(X.dtype)) | kind
    if library := tables.library_of_series(X):
        name = getattr(X, "name", None)
        kind = {"library": library, "name": name if isinstance(name, str) else None}
        return unnamed_form("series", (), describe_series(library, X)) | kind
    if isinstance(X, np.ndarray):
        form = unnamed_form("array", X.shape[1:], describe_array(X))
        return _with_columns(form, np.asarray(X)) if X.ndim == 2 else form
    shape = getattr(X, "shape", ())
    if len(shape) > 1 or not hasattr(X, "__iter__"):
        return unnamed_form("array", shape[1:], OTHER)
    return _read_list(list(X))


def unnamed_form(
    container: str | None, row_shape: Any, cell: Description
) -> dict[str, Any]:
    """Return the form of an X whose columns have no names."""
    return {
        "container": container,
        "columns": None,
        "row_shape": tuple(row_shape),
        "cell": cell,
    }


def _read_numbered_frame(X: Any) -> dict[str, Any]:
    labels = tables.headers(X)
    are_numbers = all(type(label) is int for label in labels)
    if not (are_numbers and tables.has_only_numbers(X)):
        return unnamed_form("array", X.shape[1:], {"type": "frame"})
    numbered = {"numbered": ["pandas", labels, describe_columns(X)]}
    return unnamed_form("array", X.shape[1:], {"type": "number"}) | numbered


def _with_columns(form: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Describe each column of a table of objects, unless its cells are all alike."""
    cell = form["cell"]
    is_mixed = cell["type"] in ("mixed", "number", "other") and "scalar" not in cell
    if cell.get("dtype") != "object" or not (is_mixed or len(cell["gaps"]) > 1):
        return form
    columns = [describe_objects(column) for column in zip(*rows, strict=True)]
    return form | {"numbered": [form["container"], list(range(len(columns))), columns]}


def _read_list(rows: list[Any]) -> dict[str, Any]:
    classes = set(map(type, rows))
    if classes == {np.ndarray} and rows[0].dtype.kind != "O":
        if len({(row.shape, row.dtype) for row in rows}) == 1:
            form = unnamed_form("list", rows[0].shape, describe_dtype(rows[0].dtype))
            return form | {"holds_arrays": True}
    elif classes and classes <= {list, tuple} and len(set(map(len, rows))) == 1:
        cells = list(chain.from_iterable(rows))
        form = unnamed_form("list", [len(rows[0])], describe_objects(cells))
        return _with_columns(form, rows)
    return unnamed_form("list", (), describe_objects(rows))
