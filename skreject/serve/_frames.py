"""Requests for a model that was fitted on a frame, in which a row is an object."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from typing import Annotated, Any, NotRequired

from pydantic import BeforeValidator, ConfigDict, with_config
from typing_extensions import TypedDict

from skreject._base.marker import FAILED
from skreject.serve._cells import RequestColumn, annotation_of
from skreject.serve._columns import EXACT_TYPES, Cells, build_frame

# It allows for five columns that are wholly null, each a number or a text.
_MOST_MIXTURES = 30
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

    columns: dict[str, RequestColumn]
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
        result: Any = annotation_of(RequestColumn("undeclared"), may_fail=False)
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

    @property
    def undeclared(self) -> list[str]:
        return [n for n, column in self.columns.items() if column.type == "undeclared"]

    @property
    def _blanks(self) -> tuple[Any, ...]:
        return (None,) if self.failure is None else (None, FAILED)

    def refuse_mixed_columns(self, rows: list[dict[str, Any]]) -> None:
        """Raise if an undeclared column has both text and numbers."""
        for name in self.undeclared:
            are_text = set()
            for number, row in enumerate(rows):
                if row[name] not in self._blanks:
                    are_text.add(isinstance(row[name], str))
                if len(are_text) > 1:
                    message = "this row and an earlier one mix text and numbers"
                    raise CellError(message, number, name)

    def inexact_rows(self, rows: list[dict[str, Any]]) -> list[bool]:
        """Mark the rows that would turn the others' integers or flags into floats."""
        is_inexact = [False] * len(rows)
        exact_types = tuple(EXACT_TYPES.values())
        for name, column in self.columns.items():
            if column.type == "undeclared" or column.type in EXACT_TYPES:
                are_exact = [isinstance(row[name], exact_types) for row in rows]
                if any(are_exact):
                    pairs = zip(is_inexact, are_exact, strict=True)
                    is_inexact = [before or not is_exact for before, is_exact in pairs]
        return is_inexact

    def readings(self, rows: list[dict[str, Any]]) -> Iterator[Callable[[], Any]]:
        """Yield the ways to build X. With undeclared columns there may be several."""
        columns = dict(self.columns)
        for name in self.for_sale:
            if any(name in row for row in rows):
                columns[name] = RequestColumn("other")
        cells = {name: [row.get(name) for row in rows] for name in columns}

        choices = [self._possible_types(columns[n], cells[n]) for n in columns]
        for library in self.libraries:
            for chosen in _combinations(choices):
                types = dict(zip(columns, chosen, strict=True))
                yield partial(build_frame, library, types, cells, self.failure)

    def _possible_types(
        self, column: RequestColumn, cells: Cells
    ) -> list[RequestColumn]:
        """Return the types in which the steps may take a column, the likelier first."""
        given = [cell for cell in cells if cell not in self._blanks]
        later = column.after_steps or RequestColumn("number")
        are_flags = bool(given) and isinstance(given[0], bool)
        if column.gaps_are_none and None in cells and column.type == "undeclared":
            types = [RequestColumn("other", gaps_are_none=True)]
        elif column.type != "undeclared":
            types = [
                RequestColumn("boolean") if column.takes_flags and are_flags else column
            ]
        elif given:
            types = [type_of(given[0])]
        elif later.type == "text":
            types = [RequestColumn("text"), RequestColumn("number")]
        else:
            types = [RequestColumn("number"), RequestColumn("text")]

        if types[0].type == "boolean" and None in cells:
            types.append(
                RequestColumn("other")
            )  # pandas holds flags with gaps as objects.
        return [later, *types] if later.type == "category" else types


def type_of(value: Any) -> RequestColumn:
    """Return the type of a column that holds this value."""
    types = {str: "text", bool: "boolean", int: "integer"}
    return RequestColumn(types.get(type(value), "number"))


def _combinations(
    choices: list[list[RequestColumn]],
) -> Iterator[Sequence[RequestColumn]]:
    """Yield all the first choices, then all the last, and then mixtures of them."""
    firsts = tuple(types[0] for types in choices)
    lasts = tuple(types[-1] for types in choices)
    yield firsts
    if lasts != firsts:
        yield lasts
        mixtures = (each for each in product(*choices) if each not in (firsts, lasts))
        yield from islice(mixtures, _MOST_MIXTURES)
