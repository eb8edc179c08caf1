"""Requests for a model that was fitted on a table with a type for each column."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Strict, with_config
from typing_extensions import TypedDict

from skreject.serve._casts import new_table
from skreject.serve._cells import annotation_of
from skreject.serve._columns import RequestColumn

# An object with this many fields too many is refused without naming each.
_MOST_UNKNOWN_FIELDS = 20
_TYPES_THAT_WIDEN = "integer", "boolean", "category", "interval"
_RESULTS = {str: "text", bool: "boolean"}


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
    """Checks the rows of a frame, and builds the model's X from them."""

    #: By name. If the headers were numbers, a row is a list and not an object.
    columns: dict[Any, RequestColumn]
    library: str
    #: What X holds for a result that failed, or None if the model awaits none.
    failure: Any = None
    #: The columns that a row may bring in place of an oracle's answers.
    for_sale: list[str] = field(default_factory=list)

    @cached_property
    def has_names(self) -> bool:
        return all(isinstance(name, str) for name in self.columns)

    @cached_property
    def _may_change(self) -> list[tuple[Any, RequestColumn]]:
        """The columns in which some cell may not fit the dtype."""
        return [
            (name, column)
            for name, column in self.columns.items()
            if column.type in _TYPES_THAT_WIDEN or isinstance(self.failure, str)
        ]

    def row_type(self, *, is_whole: bool = True) -> Any:
        """Return the type against which pydantic checks a row."""
        cells = {n: annotation_of(c, self.failure) for n, c in self.columns.items()}
        if not self.has_names:
            listed: Any = Annotated[tuple[*cells.values()], Strict(False)]  # type: ignore[misc]
            return Annotated[listed, AfterValidator(self._by_header)]
        results = dict.fromkeys(self.for_sale, annotation_of(RequestColumn("mixed")))
        optional = results if is_whole else cells | results
        wrap: Any = NotRequired
        return closed_object("Row", cells | {n: wrap[c] for n, c in optional.items()})

    def _by_header(self, row: tuple[Any, ...]) -> dict[Any, Any]:
        return dict(zip(self.columns, row, strict=True))

    def describe(self) -> dict[str, Any]:
        """Say what a row holds, for `GET /model`."""
        return {
            "columns": list(self.columns) if self.has_names else None,
            "types": {str(name): column.type for name, column in self.columns.items()},
            "optional_columns": self.for_sale,
            "row_shape": None if self.has_names else [len(self.columns)],
        }

    def kind_of(self, row: dict[Any, Any]) -> Hashable:
        """Return what a row shares with those that have its dtypes."""
        misfits = tuple(column.misfit(row[name]) for name, column in self._may_change)
        if not self.for_sale:
            return misfits
        return misfits, tuple(self._results_in(row).items())

    def _results_in(self, row: dict[Any, Any]) -> dict[str, str]:
        given = [name for name in self.for_sale if name in row]
        return {name: _RESULTS.get(type(row[name]), "number") for name in given}

    def build(self, rows: list[dict[Any, Any]]) -> Any:
        """Return X for some rows that are all of one kind."""
        columns = dict(self.columns)
        for name, column in self._may_change:
            columns[name] = column.widened_for(column.misfit(rows[0][name]))
        for name, kind in self._results_in(rows[0]).items():
            columns[name] = RequestColumn(kind)
        filled = {
            n: (column, [row[n] for row in rows]) for n, column in columns.items()
        }
        return new_table(self.library, filled)
