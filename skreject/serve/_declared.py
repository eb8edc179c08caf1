"""The form of a request, as far as the model and the user's example declare it."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skreject._base.decision import final_estimator, transformers_of
from skreject._base.marker import FAILED
from skreject._base.schema import describe_columns
from skreject._utils import tables
from skreject.serve._answers import Rows
from skreject.serve._arrays import ArrayRows
from skreject.serve._cells import RequestColumn
from skreject.serve._frames import FrameRows, type_of

_LIBRARIES = "pandas", "polars", "pyarrow"


def declared_form(model: Any, example: Any) -> Rows:
    """Return what is known of the rows that a fitted model takes."""
    rejector = final_estimator(model)
    seen = rejector.describe_input()
    failure = _mark_of_failure(rejector)
    if not transformers_of(model):
        form = _as_recorded(seen, failure)
    elif hasattr(model, "feature_names_in_"):
        form = _frames_before_steps(list(model.feature_names_in_), seen, failure)
    elif names := tables.column_names(example):
        form = _frames_before_steps(names, seen, failure)
    elif hasattr(model, "n_features_in_"):
        form = ArrayRows((model.n_features_in_,), "number", ["array"], failure)
    else:
        form = ArrayRows((), "other", ["list", "series"], failure)

    if example is None:
        return form
    if isinstance(form, FrameRows):
        return _with_types_of(example, form)
    is_recorded = seen.container is not None and not transformers_of(model)
    return form if is_recorded else _with_shape_of(example, form)


def _mark_of_failure(rejector: Any) -> Any:
    if hasattr(rejector, "awaited_features"):
        return np.inf  # It keeps a column numeric, for any step before the learner.
    if hasattr(rejector, "required_stage"):
        return FAILED  # Infinity would be a valid logit.
    return None


def _read_columns(described: dict[str, dict[str, Any]]) -> dict[str, RequestColumn]:
    return {
        name: RequestColumn(**column) if column["type"] else RequestColumn("undeclared")
        for name, column in described.items()
    }


def _as_recorded(seen: Bunch, failure: Any) -> Rows:
    if seen.columns is not None:
        library = seen.container if seen.container in _LIBRARIES else "pandas"
        return FrameRows(_read_columns(seen.columns), [library], failure, seen.for_sale)
    if seen.cell_type == "frame":
        raise ValueError(
            "It was fitted on a frame that has categories or text, but whose columns "
            "have no text names. Fit it on X.rename(columns=str)."
        )
    container = seen.container or ("array" if seen.row_shape else "list")
    return ArrayRows(seen.row_shape, seen.cell_type, [container], failure)


def _frames_before_steps(names: list[str], seen: Bunch, failure: Any) -> FrameRows:
    later = _read_columns(seen.columns or {})
    columns = {n: RequestColumn("undeclared", after_steps=later.get(n)) for n in names}
    libraries = ["pandas"]
    # Steps that hand on an array do not show what they took.
    libraries += [name for name in _LIBRARIES[1:] if find_spec(name)]
    return FrameRows(columns, libraries, failure)


def _with_types_of(example: Any, form: FrameRows) -> FrameRows:
    """Declare the open columns as the example has them."""
    columns = dict(form.columns)
    if tables.column_names(example):
        shown = _read_columns(describe_columns(example))
        for name in columns.keys() & shown.keys():
            if columns[name].type in ("undeclared", "other"):
                columns[name] = shown[name]
        return replace(form, columns=columns, libraries=[tables.library_of(example)])
    if not isinstance(example, dict):
        raise ValueError(
            "It was fitted on a frame, so the example must be a frame, or a dict from "
            f"a column to its value, got {type(example).__name__}."
        )
    for name in columns.keys() & example.keys():
        if columns[name].type == "undeclared" and example[name] is not None:
            columns[name] = column_like(example[name], columns[name])
    return replace(form, columns=columns)


def column_like(value: Any, undeclared: RequestColumn) -> RequestColumn:
    """Return the type of a column in which this value is valid."""
    if undeclared.after_steps and undeclared.after_steps.type == "category":
        return undeclared  # Only a request can show whether the steps take categories.
    return type_of(tables.plain(value))


def _with_shape_of(example: Any, form: ArrayRows) -> ArrayRows:
    if isinstance(example, dict):
        return form
    row = np.array(example, dtype=object)
    has_text = any(isinstance(cell, str) for cell in row.flat)
    if not row.shape:
        cell_type = "text" if has_text else "number"
        return replace(form, row_shape=(), cell_type=cell_type)
    if has_text and not form.row_shape:
        return form  # A list of tokens, which has no fixed length.
    cell_type = "other" if has_text else "number"
    return replace(form, row_shape=row.shape, cell_type=cell_type, containers=["array"])
