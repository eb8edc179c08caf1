"""What one cell of a request may hold, by the type of its column."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter
from pydantic.json_schema import SkipJsonSchema

from skreject._base.marker import FAILED
from skreject.serve import _times
from skreject.serve._columns import RequestColumn

# Only with a limit does pydantic check that a text can be encoded.
Text = Annotated[str, Field(min_length=0)]
_Number = Annotated[float, Field(allow_inf_nan=False)]
_NumberOrInfinity = Annotated[float, Field(ge=-math.inf)]  # NaN fails any comparison.
_Scalar = Text | bool | Annotated[int, Field(ge=-(2**63), lt=2**64)] | _Number
_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def _require_infinite(number: float) -> float:
    if not math.isinf(number):
        raise ValueError("it is no number that this column holds")
    return number


def _require_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        raise ValueError(
            "it must be text, since a number has no unit. Write times in ISO 8601, as "
            'pandas does with to_json(date_format="iso")'
        )
    return cell


def annotation_of(column: RequestColumn, failure: Any = None) -> Any:
    """Return the type against which pydantic checks a cell, and converts it.

    Null is always allowed. With a `failure`, that stands in for "failed" among numbers.
    """
    cell = _present(column, may_widen=True)
    if failure is not None and column.is_numeric:
        mark = FAILED if column.type == "category" else failure
        cell |= Annotated[Literal["failed"], AfterValidator(lambda _: mark)]
    return cell | None


def with_codes(column: RequestColumn) -> RequestColumn:
    """Return the column with its recorded categories read as a request's are."""
    if column.type != "category":
        return column
    listed: Any = list[_present(column.item)]  # type: ignore[misc]
    categories = TypeAdapter(listed).validate_python(column.categories)
    return replace(column, categories={c: code for code, c in enumerate(categories)})


def _present(column: RequestColumn, *, may_widen: bool = False) -> Any:
    readers: dict[str, Any] = {
        "date": _times.read_date,
        "datetime": partial(_times.read_datetime, column),
        "time": partial(_times.read_time, column),
        "duration": partial(_times.read_duration, column),
        "period": partial(_read_period, column),
        "interval": partial(_read_interval, column),
    }
    if column.type in readers:
        return Annotated[
            Text, BeforeValidator(_require_text), AfterValidator(readers[column.type])
        ]
    if column.type == "number":
        return _number(column)
    if column.type == "integer":
        return _integer(column, may_widen)
    if column.type == "boolean":
        return bool | Annotated[Literal[0, 1], AfterValidator(bool)]
    if column.type == "decimal":
        precision, scale = column.digits or (None, None)
        limits = Field(strict=False, max_digits=precision, decimal_places=scale)
        return Annotated[Decimal, limits]
    if column.type == "category":
        return _category(column.item)
    if column.type == "list":
        return _list(column)
    plain = {"text": Text, "mixed": _Scalar, "json": Any, "null": Literal[None]}
    return plain[column.type]


def _number(column: RequestColumn) -> Any:
    if column.dtype == "object" and column.scalar is None:
        return Annotated[int, Field(ge=-(2**63), lt=2**63)] | _NumberOrInfinity
    if column.bits in (None, 64):
        return _NumberOrInfinity
    largest = float(np.finfo(f"float{column.bits}").max)
    finite = Annotated[_Number, Field(ge=-largest, le=largest)]
    infinite = SkipJsonSchema[Annotated[float, AfterValidator(_require_infinite)]]
    return Annotated[finite | infinite, Field(union_mode="left_to_right")]


def _integer(column: RequestColumn, may_widen: bool) -> Any:
    bits = column.bits or 128
    least = 0 if column.is_unsigned else -(2 ** (bits - 1))
    most = least + 2**bits - 1

    def as_whole(number: float) -> float:
        # pandas writes the integers of a column that has gaps as 3.0.
        if number.is_integer() and least <= number <= most and abs(number) < 2**53:
            return int(number)
        if not may_widen:
            raise ValueError(f"it must be a whole number from {least} to {most}")
        return number

    whole = Annotated[int, Field(ge=least, le=most)]
    return whole | Annotated[_Number, AfterValidator(as_whole)]


def _category(item: RequestColumn) -> Any:
    if item.type != "number" or item.bits in (None, 64):
        return _present(item)
    scalar = np.dtype(f"float{item.bits}").type
    return Annotated[_present(item), AfterValidator(lambda cell: float(scalar(cell)))]


def _list(column: RequestColumn) -> Any:
    item = _present(column.item)
    if column.item.nullable or column.item.type == "number":
        item |= None
    size = Field(min_length=column.length, max_length=column.length, fail_fast=True)
    return Annotated[list[item], size]  # type: ignore[valid-type]


def _read_period(column: RequestColumn, text: str) -> Any:
    frequency = pd.api.types.pandas_dtype(column.dtype).freq
    try:
        period = pd.Period(text, frequency)
    except (ValueError, OverflowError):
        period = None
    # pandas would guess at any other spelling.
    if period is pd.NaT or str(period) != text:
        example = pd.Period("2024-01-31", frequency)
        raise ValueError(f"write a period as pandas prints it, as in {example}")
    return period


def _read_interval(column: RequestColumn, text: str) -> Any:
    closed = pd.api.types.pandas_dtype(column.dtype).closed
    parts = _INTERVAL.fullmatch(text)
    if not parts or _CLOSED[parts[1] + parts[4]] != closed:
        example = pd.Interval(18, 30, closed)
        raise ValueError(f"write an interval as pandas prints it, as in {example}")
    # pandas prints whole ends as 18.0 if the column has a gap.
    ends = np.array([float(parts[2]), float(parts[3])])
    with np.errstate(all="ignore"):
        cast = ends.astype(column.item.dtype)
    is_exact = (cast == ends) & (abs(ends) < 2**53)
    if column.item.type == "integer" and not is_exact.all():
        raise ValueError(f"the ends must be whole numbers that {cast.dtype} holds")
    return pd.Interval(*cast.tolist(), closed)
