"""Reading times in ISO 8601, as whole numbers of the unit that a column counts in.

pydantic's parsers do the reading. They would also take a bare number for a time, and a
month for 30 days, and they drop or round nanoseconds.
"""

import re
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
from pydantic import TypeAdapter, ValidationError

from skreject.serve._columns import RequestColumn

_STARTS_WITH_A_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# pandas writes an hour less as P-1DT23H, where the sign is that of the days alone.
_DURATION = re.compile(
    r"(?P<minus>-)?P(?:(?P<days>-\d+)D(?=T))?(?P<rest>[^YMT]*(T.*)?)"
)
_NANOSECONDS = re.compile(r"(?<=[.,]\d{6})(\d{1,3})\d*")
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_DATETIMES = TypeAdapter(datetime)
_TIMES = TypeAdapter(time)
_DURATIONS = TypeAdapter(timedelta)


def is_date(text: str) -> bool:
    """Tell whether some text starts as a date does in ISO 8601."""
    return bool(_STARTS_WITH_A_DATE.match(text))


def _parse_datetime(text: str) -> datetime:
    way_out = "write a date in ISO 8601, as in 2024-01-31 or 2024-01-31T09:30:00"
    if not is_date(text):
        raise ValueError(way_out)
    try:
        return _DATETIMES.validate_python(text)
    except ValidationError:
        raise ValueError(way_out) from None


def read_date(text: str) -> date:
    moment = _parse_datetime(text)
    # pandas writes a date as its midnight.
    if moment.time() != time() or moment.tzinfo is not None:
        raise ValueError("this column holds days, so send no time, as in 2024-01-31")
    return moment.date()


def read_datetime(column: RequestColumn, text: str) -> int:
    moment = _parse_datetime(text)
    if column.zone is None and moment.tzinfo is not None:
        raise ValueError(
            "this column had no time zone in fit, so send the time on the clock that "
            "the training rows used, without an offset or Z"
        )
    if column.zone is not None and moment.tzinfo is None:
        raise ValueError(
            "this column had a time zone in fit, so add an offset, as in "
            "2024-01-31T09:30:00+01:00 or 2024-01-31T08:30:00Z"
        )
    epoch = _EPOCH if column.zone is None else _EPOCH.replace(tzinfo=UTC)
    return _count(column, _in_nanoseconds(moment - epoch, text))


def read_time(column: RequestColumn, text: str) -> int | time:
    try:
        clock = _TIMES.validate_python(text)
    except ValidationError:
        clock = None
    if clock is None or clock.tzinfo is not None:
        raise ValueError("write a time of day without an offset, as in 09:30:00")
    if column.dtype == "object":
        return clock
    since_midnight = datetime.combine(_EPOCH, clock) - _EPOCH
    return _count(column, _in_nanoseconds(since_midnight, text))


def read_duration(column: RequestColumn, text: str) -> int:
    way_out = "write a duration in ISO 8601, in weeks or less, as in P1DT2H"
    parts = _DURATION.fullmatch(text)
    if not parts:
        raise ValueError(way_out)
    try:
        length = _DURATIONS.validate_python("P" + _NANOSECONDS.sub("", parts["rest"]))
        length += timedelta(days=int(parts["days"] or 0))
    except (ValidationError, OverflowError):
        raise ValueError(way_out) from None
    sign = -1 if parts["minus"] else 1
    return _count(column, sign * _in_nanoseconds(length, text))


def _in_nanoseconds(length: timedelta, text: str) -> int:
    digits = _NANOSECONDS.search(text)
    rest = int(digits[1].ljust(3, "0")) if digits else 0
    return length // _MICROSECOND * 1000 + rest


def _count(column: RequestColumn, nanoseconds: int) -> int:
    tick = np.timedelta64(1, column.unit) // np.timedelta64(1, "ns")  # type: ignore[call-overload]
    ticks = nanoseconds // int(tick)
    if abs(ticks) >= 2**63:
        raise ValueError(f"this column counts in {column.unit}, and cannot hold that")
    return ticks
