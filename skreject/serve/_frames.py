"""Requests for a model that was fitted on a frame, in which a row is an object."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NotRequired

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, ConfigDict, with_config
from typing_extensions import TypedDict

from skreject._core.tables import new_frame
from skreject.serve._cells import FAILED, Column, annotation_of

# An object with this many fields too many is refused without naming each.
_MOST_UNKNOWN_FIELDS = 20


class CellError(ValueError):
    """A fault in one cell, which its column's declared type could not show."""

    def __init__(self, message: str, row: int, name: str) -> None:
        super().__init__(message)
        self.place = [row, name]


def closed_object(title: str, fields: dict[str, Any]) -> Any:
    """Return the type of an object that has no other fields, and converts no value."""

    def refuse_a_flood(data: Any) -> Any:
        if isinstance(data, dict) and len(data) > len(fields) + _MOST_UNKNOWN_FIELDS:
            raise ValueError(f"{len(data)} fields, for {len(fields)}")
        return data

    new_type: Any = TypedDict  # mypy allows no call with fields that it cannot see.
    closed = with_config(ConfigDict(extra="forbid", strict=True))
    typed = closed(new_type(title, fields))
    return Annotated[typed, BeforeValidator(refuse_a_flood)]


@dataclass(frozen=True)
class FrameRows:
    """Checks rows that name their columns, and builds the model's X from them."""

    columns: dict[str, Column]
    #: The libraries whose frames the model may take, the likeliest first.
    libraries: list[str]
    #: What X holds for a result that failed, or None if the model awaits none.
    failure: Any = None
    #: The columns that a row may bring in place of an oracle's answers.
    for_sale: list[str] = field(default_factory=list)

    def row_type(self) -> Any:
        """Return the type against which pydantic checks a row."""
        may_fail = self.failure is not None
        fields = {
            name: annotation_of(column, may_fail=may_fail)
            for name, column in self.columns.items()
        }
        result: Any = annotation_of(Column("other"), may_fail=False)
        optional = dict.fromkeys(self.for_sale, NotRequired[result])
        return closed_object("Row", fields | optional)

    def describe(self) -> dict[str, Any]:
        """Say what a row holds, for `GET /model`."""
        return {
            "columns": list(self.columns),
            "types": {name: column.type for name, column in self.columns.items()},
            "optional_columns": self.for_sale,
            "row_shape": None,
        }

    def readings(self, rows: list[dict[str, Any]]) -> Iterator[Any]:
        """Yield X. For undeclared columns, go on to the other ways to build it."""
        columns = dict(self.columns)
        for name in self.for_sale:
            if any(name in row for row in rows):
                columns[name] = Column("other")
        cells = {name: [row.get(name) for row in rows] for name in columns}

        likely = dict(columns)
        unlikely = dict(columns)
        for name, column in columns.items():
            if column.type == "undeclared":
                likely[name], unlikely[name] = self._types_of(name, cells[name])
        for library in self.libraries:
            yield self._build(library, likely, cells)
            if unlikely != likely:
                yield self._build(library, unlikely, cells)

    def _types_of(self, name: str, cells: list[Any]) -> tuple[Column, Column]:
        """Return two types that an undeclared column may have, the likelier first."""
        later = self.columns[name].after_steps or Column("number")
        blanks = (None,) if self.failure is None else (None, FAILED)
        given = [(row, cell) for row, cell in enumerate(cells) if cell not in blanks]
        for row, cell in given:
            if isinstance(cell, str) != isinstance(given[0][1], str):
                message = f"row {given[0][0]} and this one mix text and numbers"
                raise CellError(message, row, name)

        if not given:
            plain = Column("text" if later.type == "text" else "number")
        elif isinstance(given[0][1], str):
            plain = Column("text")
        elif isinstance(given[0][1], bool):
            plain = Column("boolean")
        else:
            plain = Column("integer" if later.type == "integer" else "number")
        if later.type == "category":
            return later, plain
        return plain, plain if given else Column("text")

    def _build(
        self, library: str, columns: dict[str, Column], cells: dict[str, list[Any]]
    ) -> Any:
        columns = dict(columns)
        cells = dict(cells)
        for name, column in columns.items():
            columns[name], cells[name] = fit_to_cells(column, cells[name], self.failure)
        if library == "pandas":
            series = {name: _for_pandas(columns[name], cells[name]) for name in columns}
            return pd.DataFrame(series, copy=False)
        for name, column in columns.items():
            columns[name], cells[name] = _of_one_type(column, cells[name])
        return new_frame(
            library, cells, {name: vars(columns[name]) for name in columns}
        )


def fit_to_cells(column: Column, cells: list[Any], failure: Any) -> tuple[Column, list]:
    """Mark any failures, and widen a numeric type to one that holds all the cells."""
    if column.type == "date text":
        return Column("text"), cells
    if column.type not in ("number", "integer", "boolean"):
        return column, cells
    if FAILED in cells:
        cells = [failure if cell == FAILED else cell for cell in cells]
        if failure == FAILED:
            return Column("other"), cells
    exact = {"integer": int, "boolean": bool}.get(column.type)
    if exact and all(type(cell) is exact for cell in cells):
        return column, cells
    return Column("number"), cells


def as_array(column: Column, cells: list[Any]) -> np.ndarray:
    """Return plain cells in the dtype of their type, with NaN for a gap."""
    if column.type in ("text", "other"):
        return np.array([np.nan if cell is None else cell for cell in cells], object)
    dtypes = {"number": np.float64, "integer": np.int64, "boolean": bool}
    return np.array(cells, dtype=dtypes[column.type])


def _for_pandas(column: Column, cells: list[Any]) -> Any:
    if column.type == "category":
        # An unseen category stays one, for a veto to see.
        given = [cell for cell in cells if cell is not None]
        categories = dict.fromkeys([*(column.categories or ()), *given])
        return pd.Categorical(cells, list(categories))
    if column.type == "datetime":
        # Times with a zone are in UTC by now, and NumPy takes none that says so.
        clock = [None if cell is None else cell.replace(tzinfo=None) for cell in cells]
        times = pd.DatetimeIndex(np.array(clock, dtype="datetime64[us]"))
        if column.zone is not None:
            times = times.tz_localize("UTC").tz_convert(column.zone)
        return times.as_unit(column.unit)
    if column.type == "duration":
        return pd.to_timedelta(cells).as_unit(column.unit)
    if column.type == "date":
        return pd.Series(cells, dtype=object)
    values = as_array(column, cells)
    return pd.Series(values, dtype=object) if values.dtype == object else values


def _of_one_type(column: Column, cells: list[Any]) -> tuple[Column, list[Any]]:
    """Only pandas mixes types in a column. Elsewhere, numbers among text are text."""
    if column.type == "other" and any(isinstance(cell, str) for cell in cells):
        return Column("text"), [None if cell is None else str(cell) for cell in cells]
    if column.type in ("number", "other"):
        numbers = [None if cell is None else float(cell) for cell in cells]
        return replace(column, type="number"), numbers
    return column, cells
