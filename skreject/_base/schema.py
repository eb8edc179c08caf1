"""The form that X had in `fit`, which requests are checked against and built in."""

from itertools import zip_longest
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject._utils.tables import (
    column_names,
)

_ARRAY_CELLS = {
    "b": "boolean",
    "i": "integer",
    "u": "integer",
    "f": "number",
    "U": "text",
}
# Whether a list's rows are equally long is judged from its first ones.
_ROWS_COMPARED = 100


def read_schema(X: Any) -> dict[str, Any]:
    """Describe X in plain values, which any format stores.

    X may be anything that a classifier takes, so it is neither converted nor indexed.
    """
    if tables.column_names(X):
        schema = _unnamed(tables.library_of(X), X.shape[1:], "other")
        return schema | {"columns": describe_columns(X)}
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
    return {
        "container": container,
        "columns": None,
        "row_shape": tuple(row_shape),
        "cell_type": cell_type,
    }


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


def describe_columns(X: Any) -> dict[str, dict[str, Any]]:
    """Return the type of each column of a frame that has names, with its details."""
    names = tables.column_names(X)
    if len(set(names)) < len(names):
        return {name: {"type": None} for name in names}
    details = tables.column_details(X)
    columns: dict[str, dict[str, Any]] = {}
    for name, kind in zip(names, tables.column_types(X), strict=True):
        column = {"type": kind}
        if isinstance(kind, list):
            column = {"type": "category", "categories": kind}
        columns[name] = column | details.get(name, {})
    return columns


def other_headers(X: Any) -> list[str]:
    """Return a frame's headers if they are no names, as integers are not."""
    return [] if column_names(X) else list(map(str, tables.headers(X)))


def record_columns(estimator: Any, X: Any) -> None:
    """Note the schema of X, and its names if it has any."""
    estimator._schema = read_schema(X) | {
        "headers": other_headers(X),
        "has_number_categories": tables.has_number_categories(X),
    }
    if names := column_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def check_columns(estimator: Any, X: Any) -> bool:
    """Refuse columns that are not those of `fit`. Return whether both have names."""
    check_order_of_headers(estimator, X)
    # scikit-learn 1.8 does not recognise newer polars frames, so we compare names.
    if not (hasattr(estimator, "feature_names_in_") and (given := column_names(X))):
        return False
    expected = estimator.feature_names_in_.tolist()
    # LightGBM reports the spaces in its names as underscores.
    if given == expected or [name.replace(" ", "_") for name in given] == expected:
        return True
    # scikit-learn's checks require this wording.
    message = "The feature names should match those that were passed during fit.\n"
    for title, names in (
        ("unseen at fit time", set(given) - set(expected)),
        ("seen at fit time, yet now missing", set(expected) - set(given)),
    ):
        if names:
            message += f"Feature names {title}:\n"
            message += "".join(f"- {name}\n" for name in sorted(names)[:10])
    if set(given) == set(expected):
        moved = [a for a, b in zip_longest(given, expected) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Out of place: {listing(moved)}. "
    elif set(expected) - set(given):
        message += "Add the missing columns. A test that is yet to be done holds NaN. "
    raise ValueError(message + "Pass X[list(model.feature_names_in_)].")


def check_order_of_headers(estimator: Any, X: Any) -> None:
    """Refuse `other_headers` that have moved. scikit-learn checks only names."""
    fitted = vars(estimator).get("_schema", {}).get("headers")
    if not fitted:
        return
    given = other_headers(X)
    if given != fitted and sorted(given) == sorted(fitted):
        raise ValueError(
            f"X has the columns of fit in another order: {listing(tables.headers(X))}. "
            "They are read by position, so put them in the order of fit."
        )


def check_request(rejector: Any, X: Any) -> None:
    """As `check_columns`, for an X that goes to a user's classifier as it is.

    LightGBM and XGBoost read a frame's categories by their codes, and an array's by
    their values.
    """
    schema = rejector._schema
    if type(X) is np.ndarray and not schema["has_number_categories"]:
        return  # It has nothing to compare, and a one-row request has no time to lose.
    check_columns(rejector, X)
    if schema["has_number_categories"]:
        if not tables.headers(X):
            raise ValueError(
                "X was a frame with a category of numbers in fit, and is now no frame. "
                "A classifier may take those numbers for other categories. Pass a "
                "frame with the dtypes of fit."
            )
    elif schema["container"] == "array" and tables.has_number_categories(X):
        raise ValueError(
            "X has a category of numbers, and had none in fit. A classifier may read "
            "its codes in place of the numbers. Pass X.to_numpy()."
        )


def is_plain_request(estimator: Any, X: Any) -> bool:
    """Tell whether X is one row of floats that `validate_input` would pass as it is.

    This takes a twentieth of that function's time, which is much of such a request's.
    """
    return (
        type(X) is np.ndarray
        and X.shape == (1, estimator.n_features_in_)
        and X.dtype.char in "fd"
        and not hasattr(estimator, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def validate_input(estimator: Any, X: Any, *, reset: bool, **options: Any) -> Any:
    """As `validate_data`, with our reading of the column names.

    X is converted only if there are `options` for `check_array`.
    """
    if not reset and check_columns(estimator, X):
        where = {"estimator": estimator, "input_name": "X"}
        return check_array(X, **where, **options) if options else X
    skip = not options
    checked = validate_data(estimator, X, reset=reset, skip_check_array=skip, **options)
    if reset:
        record_columns(estimator, X)
    return checked
