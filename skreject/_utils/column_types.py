"""Describing the columns of pandas, polars and Arrow, as `cell_types` does for NumPy.

Each library is imported only once an object of its own has come.
"""

from typing import Any

import numpy as np

from skreject._utils import tables
from skreject._utils.cell_types import (
    OTHER,
    Description,
    describe_array,
    describe_dtype,
    describe_zone,
    or_other,
)

#: More are ids, which a model should not carry about.
MOST_CATEGORIES = 10_000
#: The dtypes of polars that take no arguments.
PLAIN_IN_POLARS = {
    "Boolean": "boolean",
    "String": "text",
    "Date": "date",
    "Null": "null",
    **{f"Float{bits}": "number" for bits in (16, 32, 64)},
    **{f"{u}Int{bits}": "integer" for u in ("", "U") for bits in (8, 16, 32, 64, 128)},
}


def describe_columns(X: Any, most: float = MOST_CATEGORIES) -> list[Description]:
    """Describe each column of a frame, with up to so many categories."""
    library = tables.library_of(X)
    if library == "pandas":
        # Taking a column out of a wide frame is slow, and most need only their dtype.
        return [
            describe_dtype(dtype)
            if isinstance(dtype, np.dtype) and dtype.kind != "O"
            else describe_series(library, X.iloc[:, position], most)
            for position, dtype in enumerate(X.dtypes)
        ]
    if library in ("polars", "pyarrow"):
        columns = X.get_columns() if library == "polars" else X.columns
        return [describe_series(library, column, most) for column in columns]
    return [OTHER] * len(tables.headers(X))


def describe_series(
    library: str, column: Any, most: float = MOST_CATEGORIES
) -> Description:
    """Describe a lone column."""
    if library == "pandas":
        return or_other(_of_pandas, column, most)
    if library == "polars":
        return or_other(_of_polars, column)
    return or_other(_of_arrow, column, most) if library == "pyarrow" else OTHER


def _categories(values: Any, item: Description, most: float) -> Description:
    """List categories as a request would spell them."""
    found = {"type": "category", "item": item}
    if len(values) > most:
        return found
    cells = values.to_pylist() if hasattr(values, "to_pylist") else values.tolist()
    cells = map(tables.plain, cells)
    spelled = [c if type(c) in (str, int, float, bool) else str(c) for c in cells]
    return found | {"categories": spelled}


def _gaps(has_nan: bool, has_null: bool) -> Description:
    """In polars and Arrow, a float may be missing in two ways."""
    return {"gaps": ["NaN"] * has_nan + ["None"] * has_null}


def _of_pandas(column: Any, most: float) -> Description:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return describe_array(column.to_numpy())
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        return _of_arrow(pa.array(column.array), most) | {"storage": "arrow"}
    if isinstance(dtype, pd.CategoricalDtype):
        found = _categories(dtype.categories, _of_pandas(dtype.categories, most), most)
        return found | {"dtype": "category", "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.StringDtype):
        return {"type": "text", "dtype": dtype.name, "storage": dtype.storage}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return describe_dtype(dtype.base) | describe_zone(dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return {"type": "period", "dtype": dtype.name}
    if isinstance(dtype, pd.IntervalDtype) and dtype.subtype.kind in "iuf":
        item = describe_dtype(dtype.subtype)
        return {"type": "interval", "dtype": str(dtype), "item": item}
    if isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in "biuf":
        fill = tables.plain(dtype.fill_value)
        is_plain = isinstance(fill, int | float)
        return describe_dtype(dtype.subtype) | {"fill": fill} if is_plain else OTHER
    masked = pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray
    if isinstance(column.array, masked):
        found = describe_dtype(dtype.numpy_dtype)
        return found | {"dtype": dtype.name, "storage": "masked", "nullable": True}
    return OTHER


def _of_polars(column: Any) -> Description:
    found = _of_polars_dtype(column.dtype)
    if found["type"] == "number":
        found |= _gaps(bool(column.is_nan().any()), column.null_count() > 0)
    return found


def _of_polars_dtype(dtype: Any) -> Description:
    name = dtype.base_type().__name__
    found: Description = {"dtype": name, "nullable": True}
    text = {"type": "text", "dtype": "String"}
    if name in PLAIN_IN_POLARS:
        return found | {"type": PLAIN_IN_POLARS[name]}
    if name == "Datetime":
        unit, zone = dtype.time_unit, dtype.time_zone
        return found | {"type": "datetime", "unit": unit, "zone": zone}
    if name == "Duration":
        return found | {"type": "duration", "unit": dtype.time_unit}
    if name == "Time":
        return found | {"type": "time", "unit": "ns"}
    if name == "Decimal":
        return found | {"type": "decimal", "digits": [dtype.precision, dtype.scale]}
    if name == "Categorical":  # Its codes belong to the process, and not to a column.
        return found | {"type": "category", "item": text, "categories": []}
    if name == "Enum":
        listed = {"categories": dtype.categories.to_list(), "ordered": True}
        return found | {"type": "category", "item": text} | listed
    if name in ("List", "Array"):
        item, length = _of_polars_dtype(dtype.inner), getattr(dtype, "size", None)
        return found | {"type": "list", "item": item, "length": length}
    return OTHER


def _of_arrow(column: Any, most: float) -> Description:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_dictionary(kind):
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if column.dictionary.null_count:
            return OTHER
        item = _of_arrow_type(kind.value_type)
        codes = {"dtype": str(kind.index_type), "ordered": kind.ordered}
        return _categories(column.dictionary, item, most) | codes
    found = _of_arrow_type(kind)
    if found["type"] == "number":
        has_nan = pc.any(pc.is_nan(column.cast(pa.float64()))).as_py()
        found |= _gaps(bool(has_nan), column.null_count > 0)
    return found


def _of_arrow_type(kind: Any) -> Description:
    from pyarrow import types

    found: Description = {"dtype": str(kind), "nullable": True}
    if types.is_floating(kind):
        return found | {"type": "number", "dtype": f"float{kind.bit_width}"}
    if types.is_integer(kind):
        return found | {"type": "integer"}
    if types.is_boolean(kind):
        return found | {"type": "boolean"}
    if str(kind) in ("string", "large_string", "string_view"):
        return found | {"type": "text"}
    if types.is_null(kind):
        return found | {"type": "null"}
    if types.is_date(kind):
        return found | {"type": "date"}
    if types.is_timestamp(kind):
        return found | {"type": "datetime", "unit": kind.unit, "zone": kind.tz}
    if types.is_duration(kind):
        return found | {"type": "duration", "unit": kind.unit}
    if types.is_time(kind):
        return found | {"type": "time", "unit": kind.unit}
    if types.is_decimal(kind):
        digits = {"digits": [kind.precision, kind.scale]}
        return found | {"type": "decimal", "dtype": f"decimal{kind.bit_width}"} | digits
    holder = str(kind).partition("<")[0]
    if holder in ("list", "large_list", "fixed_size_list"):
        item, length = _of_arrow_type(kind.value_type), getattr(kind, "list_size", None)
        return found | {"type": "list", "dtype": holder, "item": item, "length": length}
    return OTHER
