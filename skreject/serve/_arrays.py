"""Requests for a model whose rows have no names: arrays, and lists of texts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, JsonValue
from scipy import sparse

from skreject.serve._cells import RequestColumn, annotation_of
from skreject.serve._columns import build_vector


@dataclass(frozen=True)
class ArrayRows:
    """Checks rows that are lists or single values, and builds the model's X."""

    row_shape: tuple[int, ...]
    cell_type: str
    #: What the model may take X in, as `describe_input` has it, the likeliest first.
    containers: list[str]
    #: What X holds for a result that failed, or None if the model awaits none.
    failure: Any = None

    @property
    def _holds_objects(self) -> bool:
        """Whether a row is some object of the user's, such as a dict of features."""
        return not self.row_shape and self.cell_type == "other"

    def row_type(self) -> Any:
        """Return the type against which pydantic checks a row."""
        if self._holds_objects:
            return JsonValue
        if not self.row_shape and self.cell_type == "text":
            return str
        row = annotation_of(
            RequestColumn(self.cell_type), may_fail=self.failure is not None
        )
        if not self.row_shape:
            return Annotated[row, BeforeValidator(_out_of_a_list_of_one)]
        for length in reversed(self.row_shape):
            exactly = Field(min_length=length, max_length=length, fail_fast=True)
            row = Annotated[list[row], exactly]  # type: ignore[valid-type]
        return row

    def describe(self) -> dict[str, Any]:
        """Say what a row holds, for `GET /model`."""
        return {
            "columns": None,
            "types": self.cell_type,
            "optional_columns": [],
            "row_shape": self.row_shape,
        }

    def readings(self, rows: list[Any]) -> Iterator[Callable[[], Any]]:
        """Yield a way to build X for each container that the model may take."""
        if self._holds_objects:
            values = np.fromiter(rows, dtype=object)
        else:
            cells = rows
            for _ in self.row_shape:
                cells = [cell for part in cells for cell in part]
            values = build_vector(RequestColumn(self.cell_type), cells, self.failure)
            values = values.reshape(len(rows), *self.row_shape)
        builders: dict[str, Any] = {
            "array": np.asarray,
            "list": np.ndarray.tolist,
            "series": pd.Series,
            "sparse": sparse.csr_matrix,
        }
        for container in self.containers:
            yield partial(builders[container], values)


def _out_of_a_list_of_one(row: Any) -> Any:
    return row[0] if isinstance(row, list) and len(row) == 1 else row
