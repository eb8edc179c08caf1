"""Requests for a model whose rows have no names: arrays, and lists of texts."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from scipy import sparse

from skreject._base.marker import FAILED
from skreject.serve._casts import new_series, new_vector
from skreject.serve._cells import Text, annotation_of
from skreject.serve._columns import RequestColumn


@dataclass(frozen=True)
class ArrayRows:
    """Checks rows that are lists or single values, and builds the model's X."""

    cell: RequestColumn
    #: The rest of the form that `fit` recorded, with its container.
    form: dict[str, Any]
    #: What X holds for a result that failed, or None if the model awaits none.
    failure: Any = None
    has_names = False

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.form["row_shape"])

    def row_type(self, *, is_whole: bool = True) -> Any:
        """Return the type against which pydantic checks a row."""
        row = annotation_of(self.cell, self.failure)
        holds_gaps = self.cell.gaps or self.cell.storage or self.row_shape
        if self.cell.type == "text" and (
            self.cell.dtype in ("U", "T") or not holds_gaps
        ):
            row = Text
        if not self.row_shape and self.cell.is_numeric:
            return Annotated[row, BeforeValidator(_out_of_a_list_of_one)]
        for length in reversed(self.row_shape):
            exactly = Field(min_length=length, max_length=length, fail_fast=True)
            row = Annotated[list[row], exactly]  # type: ignore[valid-type]
        return row

    def describe(self) -> dict[str, Any]:
        """Say what a row holds, for `GET /model`."""
        return {
            "columns": None,
            "types": self.cell.type,
            "optional_columns": [],
            "row_shape": list(self.row_shape),
        }

    def _flatten(self, rows: list[Any]) -> list[Any]:
        for _ in self.row_shape:
            rows = list(chain.from_iterable(rows))
        return rows

    def kind_of(self, row: Any) -> Hashable:
        """Return what a row shares with those that have its dtype."""
        if self.cell.type == "number" and not isinstance(self.failure, str):
            return None
        cells = self._flatten([row])
        if self.cell.is_numeric and FAILED in cells:
            return FAILED
        if self.cell.type in ("integer", "boolean"):  # Only a cell's class matters.
            cells = list(dict(zip(map(type, cells), cells, strict=True)).values())
        return next(filter(None, map(self.cell.misfit, cells)), None)

    def build(self, rows: list[Any]) -> Any:
        """Return X for some rows that are all of one kind."""
        column = self.cell.widened_for(self.kind_of(rows[0]))
        container = self.form["container"]
        if container == "series":
            library = self.form.get("library", "pandas")
            return new_series(library, column, rows, self.form.get("name"))
        values = new_vector(column, self._flatten(rows))
        values = values.reshape(len(rows), *self.row_shape)
        if container == "sparse":
            is_matrix = self.form.get("is_matrix", True)
            table = sparse.csr_matrix(values) if is_matrix else sparse.csr_array(values)
            return table.asformat(self.form.get("format"))
        if container == "list":
            return list(values) if self.form.get("holds_arrays") else values.tolist()
        return values


def _out_of_a_list_of_one(row: Any) -> Any:
    return row[0] if isinstance(row, list) and len(row) == 1 else row
