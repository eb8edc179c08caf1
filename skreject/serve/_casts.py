"""Casting checked cells to the dtype that their column had in `fit`.

A time arrives as a whole number of its column's unit, in UTC if it has a zone.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skreject._utils.column_types import PLAIN_IN_POLARS
from skreject.serve._columns import RequestColumn

Cells = Sequence[Any]
Columns = Mapping[Any, tuple[RequestColumn, Cells]]

_GAPS = {"None": None, "NaN": np.nan, "NA": pd.NA, "NaT": pd.NaT}
# For a column whose type is known, but not its dtype.
_USUAL_IN_NUMPY = {"number": "float64", "integer": "int64", "boolean": "bool"}
_USUAL_IN_ARROW = _USUAL_IN_NUMPY | {"category": "int32", "date": "date32"}
_USUAL_IN_POLARS = {
    "number": "Float64",
    "integer": "Int64",
    "boolean": "Boolean",
    "date": "Date",
}


def new_table(library: str, columns: Columns) -> Any:
    """Return a pandas, polars or Arrow frame, or an "array" or a "list" of objects."""
    if library in ("array", "list"):
        table = np.column_stack([new_vector(*pair) for pair in columns.values()])
        return table.tolist() if library == "list" else table
    if library == "pandas":
        return _pandas_frame(columns)
    series = {name: new_series(library, *pair) for name, pair in columns.items()}
    if library == "polars":
        import polars as pl

        return pl.DataFrame(series)
    import pyarrow as pa

    return pa.table(series)


def new_series(
    library: str, column: RequestColumn, cells: Cells, name: str | None = None
) -> Any:
    """Return a lone column of one of those libraries."""
    if library == "pandas":
        values = _for_pandas(column, cells)
        return pd.Series(values, dtype=values.dtype, name=name)
    if library == "polars":
        import polars as pl

        return pl.Series(name, _with_nans(column, cells), _polars_dtype(column))
    import pyarrow as pa

    return pa.chunked_array([_for_arrow(column, cells)])


# NumPy, and Python's own objects.


def new_vector(column: RequestColumn, cells: Cells) -> NDArray:
    """Return an array of one dimension."""
    if dtype := _number_dtype(column):
        return np.array(cells, dtype=dtype)
    if column.dtype != "object" and column.type in ("datetime", "duration"):
        return _ticks(column, cells)
    if column.dtype in ("U", "T"):
        return np.array(cells, dtype=column.dtype)
    return np.fromiter(_objects(column, cells), dtype=object, count=len(cells))


def _number_dtype(column: RequestColumn) -> str | None:
    """Name the dtype of a column that is a plain NumPy array of numbers."""
    if column.dtype == "object" or column.storage or column.type not in _USUAL_IN_NUMPY:
        return None
    return column.dtype or _USUAL_IN_NUMPY[column.type]


def _ticks(column: RequestColumn, cells: Cells) -> NDArray:
    kind = "M" if column.type == "datetime" else "m"
    return np.array(cells, dtype=f"{kind}8[{column.unit}]")


def _objects(column: RequestColumn, cells: Cells) -> Cells:
    (gap,) = column.gaps or ["NaN"]
    values = iter(_present_objects(column, [c for c in cells if c is not None]))
    return [_GAPS[gap] if cell is None else next(values) for cell in cells]


def _present_objects(column: RequestColumn, cells: Cells) -> Cells:
    if column.type in ("datetime", "duration"):
        return list(_pandas_times(column, cells))
    if column.type == "list":
        holders: Any = {"array": np.asarray, "list": list, "tuple": tuple}
        return [holders[column.holder](new_vector(column.item, c)) for c in cells]
    if column.type == "json":  # A step may change them, and a batch may be tried again.
        return deepcopy(cells)
    if column.scalar not in (None, "float"):
        return list(np.array(cells, dtype=column.scalar))
    return list(map(float, cells)) if column.scalar else cells


# pandas.


def _pandas_frame(columns: Columns) -> Any:
    dtypes = {c.fill is None and _number_dtype(c) for c, _ in columns.values()}
    if len(dtypes) == 1 and (dtype := dtypes.pop()):
        block = np.array([cells for _, cells in columns.values()], dtype=dtype)
        return pd.DataFrame(block.T, columns=_headers(tuple(columns)), copy=False)
    arrays = {name: _for_pandas(*pair) for name, pair in columns.items()}
    for name, values in arrays.items():
        if values.dtype == object:  # pandas would infer another dtype.
            arrays[name] = pd.Series(values, dtype=object)
    return pd.DataFrame(arrays)


@lru_cache(maxsize=16)
def _headers(names: tuple[Any, ...]) -> Any:
    return pd.Index(names)


def _for_pandas(column: RequestColumn, cells: Cells) -> Any:
    if column.storage == "arrow":
        return pd.arrays.ArrowExtensionArray(_for_arrow(column, cells))
    if column.type == "category":
        codes = [column.categories.get(cell, -1) for cell in cells]
        return pd.Categorical.from_codes(codes, dtype=_categorical_dtype(column))
    if column.type == "text" and column.storage:
        gap = {"na_value": np.nan} if column.dtype == "str" else {}
        return pd.array(cells, dtype=pd.StringDtype(column.storage, **gap))
    if column.type == "interval":
        return pd.arrays.IntervalArray(cells, dtype=pd.IntervalDtype(column.dtype))
    if column.type == "period":
        return pd.array(cells, dtype=column.dtype)
    if column.nullable and column.dtype != "object":
        usual = "Int64" if column.type == "integer" else "boolean"
        return pd.array(np.array(cells, dtype=object), dtype=column.dtype or usual)
    if column.type in ("datetime", "duration") and column.dtype != "object":
        return _pandas_times(column, cells).array
    values = new_vector(column, cells)
    if column.fill is not None:
        return pd.arrays.SparseArray(values, fill_value=column.fill)
    return values


@lru_cache(maxsize=1000)
def _categorical_dtype(column: RequestColumn) -> Any:
    values = _for_pandas(column.item, list(column.categories))
    return pd.CategoricalDtype(pd.Index(values, dtype=values.dtype), column.ordered)


def _pandas_times(column: RequestColumn, cells: Cells) -> Any:
    times = pd.Index(_ticks(column, cells))
    if column.zone is None:
        return times
    return times.tz_localize("UTC").tz_convert(column.time_zone)


# polars and Arrow.


def _with_nans(column: RequestColumn, cells: Cells) -> list[Any]:
    gap = np.nan if column.gaps == ["NaN"] else None
    return [gap if cell is None else cell for cell in cells]


def _polars_dtype(column: RequestColumn) -> Any:
    import polars as pl

    if column.type == "category":
        return pl.Enum(list(column.categories)) if column.ordered else pl.Categorical
    if column.type == "datetime":
        return pl.Datetime(column.unit, column.zone)  # type: ignore[arg-type]
    if column.type == "duration":
        return pl.Duration(column.unit)  # type: ignore[arg-type]
    if column.type == "time":
        return pl.Time
    if column.type == "decimal":
        return pl.Decimal(*column.digits or ())
    if column.type == "list":
        inner = _polars_dtype(column.item)
        is_fixed = column.dtype == "Array"
        return pl.Array(inner, column.length) if is_fixed else pl.List(inner)
    if column.dtype in PLAIN_IN_POLARS:
        return getattr(pl, column.dtype)
    return getattr(pl, _USUAL_IN_POLARS.get(column.type, "String"))


def _for_arrow(column: RequestColumn, cells: Cells) -> Any:
    import pyarrow as pa

    if column.type == "category":
        codes = pa.array(map(column.categories.get, cells), _arrow_type(column))
        values = _for_arrow(column.item, list(column.categories))
        return pa.DictionaryArray.from_arrays(codes, values, ordered=column.ordered)
    if column.dtype == "float16":  # Older versions make these only from NumPy's.
        is_null = np.array([cell is None for cell in _with_nans(column, cells)], bool)
        return pa.array(np.array(cells, dtype=np.float16), mask=is_null)
    return pa.array(_with_nans(column, cells), _arrow_type(column))


def _arrow_type(column: RequestColumn) -> Any:
    import pyarrow as pa

    if column.type == "datetime":
        return pa.timestamp(column.unit, column.zone)
    if column.type == "duration":
        return pa.duration(column.unit)
    if column.type == "decimal":
        return getattr(pa, f"decimal{column.bits}")(*column.digits or ())
    if column.type == "list":
        item = _arrow_type(column.item)
        if column.dtype == "large_list":
            return pa.large_list(item)
        return pa.list_(item, column.length or -1)
    return pa.type_for_alias(column.dtype or _USUAL_IN_ARROW.get(column.type, "string"))
