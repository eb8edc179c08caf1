"""From the form of X to the reader of requests, unless X cannot be built again."""

from dataclasses import replace
from typing import Any

import numpy as np

from skreject._base.marker import FAILED
from skreject._utils.cell_types import Description
from skreject._utils.column_types import MOST_CATEGORIES
from skreject.serve._arrays import ArrayRows
from skreject.serve._casts import new_series
from skreject.serve._cells import with_codes
from skreject.serve._columns import RequestColumn
from skreject.serve._declared import Form
from skreject.serve._frames import FrameRows
from skreject.serve._learned import GIVE_A_FRAME

Rows = FrameRows | ArrayRows


def rows_of(form: Form, rejector: Any, *, is_first: bool) -> Rows:
    """Return the reader. A rejector that `is_first` has no steps before it."""
    failure = _mark_of_failure(rejector)
    if form["columns"] is not None:
        library = form["container"]
        columns = _read_columns(form["columns"], library)
        for_sale = rejector.describe_input().for_sale if is_first else []
        return FrameRows(columns, library, failure, for_sale)
    if "numbered" in form:
        library, headers, columns = form["numbered"]
        described = dict(zip(headers, columns, strict=True))
        return FrameRows(_read_columns(described, "pandas"), library, failure)
    if form["cell"]["type"] == "frame":
        raise ValueError(
            "It was fitted on a frame whose columns have no text names. Fit it on "
            "X.rename(columns=str)."
        )
    container = form["container"] or ("array" if form["row_shape"] else "list")
    cell = _read_column("X", form["cell"], form.get("library"))
    return ArrayRows(cell, form | {"container": container}, failure)


def _mark_of_failure(rejector: Any) -> Any:
    if hasattr(rejector, "awaited_features"):
        return np.inf  # It keeps a column numeric, for any step before the learner.
    if hasattr(rejector, "required_stage"):
        return FAILED  # Infinity would be a valid logit.
    return None


def _read_columns(
    described: dict[Any, Description], library: str
) -> dict[Any, RequestColumn]:
    return {
        name: _read_column(f"the column {name!r}", column, library)
        for name, column in described.items()
    }


def _read_column(
    what: str, described: Description, library: str | None
) -> RequestColumn:
    column = RequestColumn.of(described)
    if problem := _find_problem(column):
        raise ValueError(f"The server cannot rebuild {what}, since {problem}.")
    if library in ("polars", "pyarrow"):
        column = replace(column, nullable=True)
    try:
        column = with_codes(column)
        if library is not None:
            new_series(library, column, [])
    except Exception as error:
        raise ValueError(
            f"The server cannot rebuild {what}, which held {column.type}, with the "
            f"dtype {column.dtype}: {error} Install the libraries that fit had, or "
            "make that column inside the model."
        ) from error
    return column


def _find_problem(column: RequestColumn) -> str | None:
    if column.type == "other":
        return (
            "its dtype has no form in JSON, or was not recorded. Make it inside the "
            f"model or leave it out, and fit again. Or {GIVE_A_FRAME}"
        )
    if len(column.gaps) > 1:
        return (
            f"its gaps were both {' and '.join(column.gaps)}, which a step may tell "
            "apart, and a request has only null. Fit it again with one kind of gap, "
            "as after X.fillna(np.nan) in pandas or X.fill_nan(None) in polars"
        )
    if column.type == "category" and column.categories is None:
        return (
            f"it had over {MOST_CATEGORIES:,} categories, which are not stored. Fit it "
            f"on plain text or numbers, or {GIVE_A_FRAME}"
        )
    return None if column.item is None else _find_problem(column.item)
