"""The form of a request: what `fit` recorded, and where it could not, an example."""

from typing import Any

import numpy as np
from sklearn import decomposition, impute, preprocessing
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skreject._base.schema import form_of_input
from skreject._base.unwrapping import transformers_of
from skreject._utils import tables
from skreject._utils.cell_types import Description, describe_objects
from skreject._utils.column_types import describe_columns
from skreject._utils.form import read_form, unnamed_form
from skreject._utils.inputs import listing
from skreject.serve._learned import GIVE_A_FRAME, require_float_widths, with_known_gaps
from skreject.serve._times import is_date

Form = dict[str, Any]

_AVERAGES = "mean", "median"
_TAKE_ONLY_NUMBERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    impute.KNNImputer,
)


def declared_form(model: Any, example: Any) -> Form:
    """Return the form of X that a fitted model takes, as `read_form` has it."""
    recorded = form_of_input(model)
    form = recorded or _as_the_first_step_shows(model)
    if form is None:
        form = _as_the_example_shows(model, example)
    elif form["columns"] is not None:
        form = _frames_like(example, form)
    elif "dtype" not in form["cell"] and "numbered" not in form:
        form = _arrays_like(example, form, model)
    if form["columns"] is not None:
        known = {} if recorded is None else recorded["columns"] or {}
        shown = {n: c for n, c in form["columns"].items() if c is not known.get(n)}
        form = form | {"columns": form["columns"] | with_known_gaps(model, shown)}
    require_float_widths(model, form)
    return form


def _frames_like(example: Any, form: Form) -> Form:
    library = form["container"]
    if library is None and tables.column_names(example):
        library = tables.library_of(example)
    columns = _filled_in(form["columns"], example)
    return form | {"columns": columns, "container": library or "pandas"}


def _arrays_like(example: Any, form: Form, model: Any) -> Form:
    if tables.headers(example) and form["row_shape"]:
        return form | {"cell": read_form(tables.as_array(example))["cell"]}
    if isinstance(example, np.ndarray):
        return read_form(example[None]) | {"container": form["container"]}
    if example is not None and form["container"] is None:
        return _as_the_example_shows(model, example)
    return form


def _as_the_first_step_shows(model: Any) -> Form | None:
    step = transformers_of(model)[0]
    while isinstance(step, FrozenEstimator | Pipeline):
        step = step[0] if isinstance(step, Pipeline) else step.estimator
    if isinstance(step, CountVectorizer | HashingVectorizer):
        return unnamed_form(None, (), {"type": "text"})
    averages = isinstance(step, impute.SimpleImputer) and step.strategy in _AVERAGES
    takes_numbers = averages or isinstance(step, _TAKE_ONLY_NUMBERS)
    if hasattr(step, "feature_names_in_"):
        column = {"type": "number" if takes_numbers else None}
        columns = dict.fromkeys(step.feature_names_in_, column)
        return {"container": None, "columns": columns}
    if takes_numbers:
        return unnamed_form(None, (step.n_features_in_,), {"type": "number"})
    return None


def _as_the_example_shows(model: Any, example: Any) -> Form:
    if example is None:
        raise ValueError(
            "It has no record of what its first step takes, since its rejector was not "
            "fitted behind that step by this version. Fit it again, as a whole, or "
            f"{GIVE_A_FRAME}. Where a row is a text or a list, the example can be one "
            "row in JSON."
        )
    if tables.column_names(example):
        columns = dict.fromkeys(tables.column_names(example), {"type": None})  # noqa: RUF024
        library = tables.library_of(example)
        return {"container": library, "columns": _filled_in(columns, example)}
    if isinstance(example, np.ndarray):
        return read_form(example[None])
    cells = np.array(example, dtype=object)
    if cells.ndim and all(isinstance(cell, int | float | None) for cell in cells.flat):
        return unnamed_form(None, cells.shape, {"type": "number"})
    steps = transformers_of(model)
    if cells.ndim and hasattr(steps[0] if steps else model, "n_features_in_"):
        return unnamed_form(None, cells.shape, {"type": "mixed"})
    kind = describe_objects([example])["type"]
    types = {"text": "text", "integer": "number", "number": "number"}
    return unnamed_form(None, (), {"type": types.get(kind, "json")})


def _filled_in(columns: dict[str, Description], example: Any) -> dict[str, Description]:
    """Take from the example whatever `fit` did not record of each column."""
    columns = dict(columns)
    if names := tables.column_names(example):
        shown = dict(zip(names, describe_columns(example, np.inf), strict=True))
        for name in columns.keys() & shown.keys():
            if _is_open(columns[name]):
                columns[name] = shown[name]
    elif isinstance(example, dict):
        for name in columns.keys() & example.keys():
            if columns[name]["type"] is None and example[name] is not None:
                columns[name] = _like(name, tables.plain(example[name]))
    elif example is not None:
        raise ValueError(
            "It was fitted on a frame, so the example must be a frame, or a dict from "
            f"a column to its value, got {type(example).__name__}."
        )
    if unknown := [name for name, column in columns.items() if column["type"] is None]:
        raise ValueError(
            f"It has no record of what the columns {listing(unknown)} hold. Fit it "
            f"again, as a whole, or {GIVE_A_FRAME}. If they held only plain numbers, "
            "booleans and text, the example can be one row in JSON, without nulls."
        )
    return columns


def _is_open(column: Description) -> bool:
    if column["type"] == "category":
        return "categories" not in column
    return "dtype" not in column or len(column.get("gaps", ())) > 1


def _like(name: str, value: Any) -> Description:
    if isinstance(value, str) and is_date(value):
        raise ValueError(
            f"A row in JSON does not show whether the column {name!r} held text or "
            f"times, nor their unit and zone. Fit it again, or {GIVE_A_FRAME}."
        )
    kind = describe_objects([value])["type"]
    return {"type": kind if kind in ("text", "boolean", "integer", "number") else None}
