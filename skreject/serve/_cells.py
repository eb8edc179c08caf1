"""What one cell of a request may hold, by the type of its column."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, Field

ISO_DATES = "write a date in ISO 8601, as in 2024-01-31 or 2024-01-31T09:30:00"

_Number = Annotated[float, Field(allow_inf_nan=False)]
_Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Scalar = str | bool | _Whole | _Number
_PLAIN_CELLS: dict[str, Any] = {
    "number": _Number,
    "integer": _Whole | _Number,
    "boolean": bool | _Number,
    "text": str,
    "other": _Scalar | Annotated[list[_Number], Field(fail_fast=True)],
    "undeclared": _Scalar,
}
# Python also reads dates without hyphens, and would take some epoch times for those.
_STARTS_WITH_A_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Months and years have no fixed length. pandas writes an hour less as P-1DT23H.
_DURATION = re.compile(r"-?P(-?\d+[WD])?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?")


@dataclass(frozen=True)
class RequestColumn:
    """A column as `describe_input` has it, or one of the type "undeclared".

    Such a column goes to a Pipeline's steps, which keep no record of types.
    """

    type: str
    categories: list[Any] | None = None
    categories_dtype: str | None = None
    ordered: bool = False
    unit: str | None = None
    zone: str | None = None
    nullable: bool = False
    gaps_are_none: bool = False
    #: Whether a numeric column may have held True and False, which no trial shows.
    takes_flags: bool = False
    #: Of an undeclared column, the one of the same name that the steps hand on.
    after_steps: "RequestColumn | None" = None

    @property
    def is_numeric(self) -> bool:
        if self.type == "category":
            return not any(isinstance(each, str) for each in self.categories or [""])
        return self.type in ("number", "integer", "boolean")


def annotation_of(column: RequestColumn, *, may_fail: bool) -> Any:
    """Return the type against which pydantic checks a cell. Null is always allowed."""
    readers: dict[str, Any] = {
        "datetime": partial(_read_datetime, column.zone),
        "date": _read_date,
        "duration": _read_duration,
    }
    if column.type in readers:
        return Annotated[str, AfterValidator(readers[column.type])] | None
    if column.type == "category":
        cell = _category_like(column.categories or [""])
    else:
        cell = _PLAIN_CELLS[column.type]
    if column.takes_flags:
        cell |= bool
    if may_fail and column.is_numeric:
        cell |= Literal["failed"]
    return cell | None


def _category_like(categories: list[Any]) -> Any:
    are_text = [isinstance(category, str) for category in categories]
    if all(are_text):
        return str
    return _Scalar if any(are_text) else bool | _Whole | _Number


def read_time(text: str) -> datetime:
    """Parse a date in ISO 8601, with or without a time and an offset."""
    if not _STARTS_WITH_A_DATE.match(text):
        raise ValueError(ISO_DATES)
    return datetime.fromisoformat(text)


def _read_datetime(zone: str | None, text: str) -> datetime:
    moment = read_time(text)
    if zone is None and moment.tzinfo is not None:
        raise ValueError(
            "this column had no time zone in fit, so send the time on the clock that "
            "the training rows used, without an offset or Z"
        )
    if zone is not None and moment.tzinfo is None:
        raise ValueError(
            f"this column had the time zone {zone} in fit, so add an offset, as in "
            "2024-01-31T09:30:00+01:00 or 2024-01-31T08:30:00Z"
        )
    try:
        return moment if zone is None else moment.astimezone(UTC)
    except OverflowError as error:
        raise ValueError(str(error)) from error


def _read_date(text: str) -> date:
    moment = read_time(text)
    # pandas writes a date as its midnight.
    if moment.time() != time() or moment.tzinfo is not None:
        raise ValueError("this column holds days, so send no time, as in 2024-01-31")
    return moment.date()


def _read_duration(text: str) -> timedelta:
    if not _DURATION.fullmatch(text):
        raise ValueError("write a duration in ISO 8601, in days or less, as in P1DT2H")
    try:
        return pd.Timedelta(text)
    except OverflowError as error:
        raise ValueError(str(error)) from error
