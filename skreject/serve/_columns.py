"""Building X from checked cells, in the dtypes that the model was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skreject._base.marker import FAILED
from skreject._utils.tables import new_frame
from skreject.serve._cells import RequestColumn

Cells = list[Any]
#: The Python type that a column of this type holds without being turned into floats.
EXACT_TYPES = {"integer": int, "boolean": bool}


def build_frame(
    library: str,
    columns: dict[str, RequestColumn],
    cells: dict[str, Cells],
    failure: Any,
) -> Any:
    """Return a pandas, polars or Arrow frame. `failure` stands in for "failed"."""
    types = {}
    values = {}
    for name, column in columns.items():
        if library != "pandas":
            column = replace(column, nullable=True)
        types[name], values[name] = _settle(column, cells[name], failure)
    if library == "pandas":
        series = {name: _for_pandas(types[name], values[name]) for name in columns}
        return pd.DataFrame(series, copy=False)
    for name in columns:
        types[name], values[name] = _of_one_type(types[name], values[name])
    return new_frame(library, values, {name: vars(types[name]) for name in columns})


def build_vector(column: RequestColumn, cells: Cells, failure: Any) -> NDArray:
    """Return cells of a plain type as an array."""
    return _plain_array(*_settle(column, cells, failure))


def _settle(
    column: RequestColumn, cells: Cells, failure: Any
) -> tuple[RequestColumn, Cells]:
    """Mark any failures, and widen the type to one that holds all the cells."""
    if not column.is_numeric:
        return column, cells
    if FAILED in cells:
        if failure == FAILED or column.type == "category":
            return RequestColumn("other"), cells
        cells = [failure if cell == FAILED else cell for cell in cells]
    if column.gaps_are_none and None in cells:
        return replace(column, type="other"), cells
    if column.type not in EXACT_TYPES:
        return column, cells
    kinds = {type(cell) for cell in cells if not (cell is None and column.nullable)}
    return column if kinds <= {EXACT_TYPES[column.type]} else RequestColumn(
        "number"
    ), cells


def _plain_array(column: RequestColumn, cells: Cells) -> NDArray:
    if column.type in ("text", "other"):
        gap = None if column.gaps_are_none else np.nan
        return np.fromiter((gap if cell is None else cell for cell in cells), object)
    dtypes = {"number": np.float64, "integer": np.int64, "boolean": bool}
    return np.array(cells, dtype=dtypes[column.type])


def _for_pandas(column: RequestColumn, cells: Cells) -> Any:
    if column.type == "category":
        return _categorical(column, cells)
    if column.type == "datetime":
        return _times(column, cells)
    if column.type == "duration":
        return pd.to_timedelta(cells).as_unit(column.unit)
    if column.type == "date":
        return pd.Series(cells, dtype=object)
    if column.nullable and column.type in EXACT_TYPES:
        return pd.array(cells, dtype="Int64" if column.type == "integer" else "boolean")
    values = _plain_array(column, cells)
    return pd.Series(values, dtype=object) if values.dtype == object else values


def _categorical(column: RequestColumn, cells: Cells) -> Any:
    known = column.categories or []
    # An unseen category stays one, for a veto to see.
    given = [cell for cell in cells if cell is not None]
    categories = list(dict.fromkeys([*known, *given]))
    dtype = column.categories_dtype if len(categories) == len(known) else None
    return pd.Categorical(cells, pd.Index(categories, dtype=dtype), column.ordered)


def _times(column: RequestColumn, cells: Cells) -> Any:
    # Times with a zone are in UTC by now, and NumPy takes none that says so.
    clock = [None if cell is None else cell.replace(tzinfo=None) for cell in cells]
    times = pd.DatetimeIndex(np.array(clock, dtype="datetime64[us]"))
    if column.zone is not None:
        times = times.tz_localize("UTC").tz_convert(column.zone)
    return times.as_unit(column.unit)


def _of_one_type(column: RequestColumn, cells: Cells) -> tuple[RequestColumn, Cells]:
    """Only pandas mixes types in a column. Elsewhere, numbers among text are text."""
    kinds = set(map(type, cells))
    if column.type == "other" and str in kinds:
        return RequestColumn("text"), [
            None if cell is None else str(cell) for cell in cells
        ]
    if column.type in ("number", "other") and list not in kinds:
        numbers = [None if cell is None else float(cell) for cell in cells]
        return RequestColumn("number"), numbers
    return column, cells
