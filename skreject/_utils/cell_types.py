"""Describing a NumPy dtype, or the Python objects in a column, in plain values.

A description is a dict, whose keys `Rejector.describe_input` lists. It holds no object
of another library, so a stored model opens under any version of that.
"""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

Description = dict[str, Any]

OTHER: Description = {"type": "other"}
_NUMPY_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "f": "number"}
_NUMPY_TIMES = {"M": "datetime", "m": "duration"}
_GAPS = {"NoneType": "None", "NAType": "NA", "NaTType": "NaT"}
_FLOATS = float, np.floating
# A class comes before its bases.
_CLASSES: dict[Any, str] = {
    str: "text",
    bool | np.bool_: "boolean",
    np.timedelta64: "other",
    int | np.integer: "integer",
    float | np.floating: "number",
    Decimal: "decimal",
    datetime: "datetime",
    date: "date",
    time: "time",
    timedelta: "duration",
    list | tuple | np.ndarray: "list",
    dict: "json",
}


def or_other(describe: Callable[..., Description], *arguments: Any) -> Description:
    """Describe something, or call it "other". No odd column may fail a `fit`."""
    try:
        return describe(*arguments)
    except Exception:
        return OTHER


def describe_dtype(dtype: np.dtype) -> Description:
    """Describe any NumPy dtype but that of objects."""
    if dtype.kind in _NUMPY_KINDS and dtype.itemsize <= 8:
        return {"type": _NUMPY_KINDS[dtype.kind], "dtype": dtype.name}
    if dtype.kind in _NUMPY_TIMES:
        unit, _ = np.datetime_data(dtype)
        return {"type": _NUMPY_TIMES[dtype.kind], "dtype": dtype.name, "unit": unit}
    if dtype.kind in "UT":
        return {"type": "text", "dtype": dtype.kind}
    return OTHER


def describe_array(values: Any) -> Description:
    """Describe the cells of an array of any shape."""
    if values.dtype.kind == "O":
        return describe_objects(np.asarray(values).ravel().tolist())
    return describe_dtype(values.dtype)


def describe_zone(zone: tzinfo | None) -> Description:
    """Give a zone's name, and its offset in seconds if the name is no place's."""
    if zone is None:
        return {"zone": None}
    if place := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return {"zone": place}
    if (offset := zone.utcoffset(None)) is None:
        return OTHER
    return {"zone": zone.tzname(None) or "", "offset": offset.total_seconds()}


def describe_objects(cells: Sequence[Any]) -> Description:
    """Describe Python objects by their classes, and say which of them mark a gap."""
    return or_other(_describe_with_gaps, cells)


def _describe_with_gaps(cells: Sequence[Any]) -> Description:
    classes = set(map(type, cells))
    gaps = {_GAPS[each.__name__] for each in classes if each.__name__ in _GAPS}
    if gaps:
        cells = [cell for cell in cells if type(cell).__name__ not in _GAPS]
    if any(issubclass(each, _FLOATS) for each in classes):
        n_cells = len(cells)
        cells = [
            cell for cell in cells if not isinstance(cell, _FLOATS) or cell == cell
        ]
        gaps |= {"NaN"} if len(cells) < n_cells else set()
    found = _describe_present(cells, set(map(type, cells)) if gaps else classes)
    return found | {"dtype": "object", "nullable": True, "gaps": sorted(gaps)}


def _describe_present(cells: Sequence[Any], classes: set[type]) -> Description:
    types = set(map(_type_of, classes))
    if types == {"integer", "number"}:
        return {"type": "number"}
    if len(types) != 1:
        is_plain = types <= {"text", "boolean", "integer", "number"}
        return {"type": "mixed"} if is_plain else OTHER

    (kind,) = types
    if kind == "list":
        return _describe_lists(cells, classes)
    if kind == "datetime":
        zones = {str(cell.tzinfo): cell.tzinfo for cell in cells}
        if len(zones) > 1:
            return OTHER
        return {"type": kind, "unit": "us"} | describe_zone(cells[0].tzinfo)
    if kind == "duration":
        return {"type": kind, "unit": "us"}
    if kind == "time" and any(cell.tzinfo for cell in cells):
        return OTHER
    if classes == {float}:
        return {"type": kind, "scalar": "float"}
    if len(classes) == 1 and isinstance(cells[0], np.number | np.bool_):
        return {"type": kind, "scalar": cells[0].dtype.name}
    return {"type": kind}


def _type_of(cell_class: type) -> str:
    for classes, kind in _CLASSES.items():
        if issubclass(cell_class, classes):
            return kind
    return "other"


def _describe_lists(cells: Sequence[Any], classes: set[type]) -> Description:
    if classes == {np.ndarray}:
        kinds = {(cell.ndim, cell.dtype.kind, cell.itemsize) for cell in cells}
        if {ndim for ndim, _, _ in kinds} != {1}:
            return OTHER
        holder = "array"
        if len(kinds) == 1 and cells[0].dtype.kind != "O":
            item = describe_dtype(cells[0].dtype)
        else:
            item = describe_objects(list(chain.from_iterable(cells)))
    elif np.ndarray in classes:
        return OTHER
    else:
        holder = "tuple" if classes == {tuple} else "list"
        item = describe_objects(list(chain.from_iterable(cells)))
    lengths = set(map(len, cells))
    is_vector = len(lengths) == 1 and item["type"] == "number"
    length = lengths.pop() if is_vector else None
    return {"type": "list", "holder": holder, "item": item, "length": length}
