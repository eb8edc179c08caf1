"""Trying rows on a model, to check its form and to fill in what is open.

A trial buys nothing. Rows that are made up here go no further than a Pipeline's steps.
"""

import logging
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import joblib
import pandas as pd
from pydantic import TypeAdapter

from skreject._base.decision import decide, transformers_of, unwrap
from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject.serve._answers import Rows, through_steps
from skreject.serve._arrays import ArrayRows
from skreject.serve._cells import RequestColumn, read_time
from skreject.serve._declared import column_like
from skreject.serve._frames import FrameRows

LOG = logging.getLogger("skreject.serve")
# Each column takes two trials of some milliseconds, so this many take a few seconds.
MOST_TRIED_COLUMNS = 200
WORD = "word"
# Its hour, weekday, month and year all differ from those at the start of 1970.
TIME = "2024-07-14T09:30:00"


def try_out(model: Any, form: Rows, example: Any) -> Rows:
    """Return the form, having checked the example and asked about open columns."""
    with warnings.catch_warnings(action="ignore"):
        if isinstance(form, ArrayRows):
            return _try_arrays(model, form, example)
        if tables.column_names(example):
            _try_frame(model, form, example)
        else:
            form = _try_row(model, form, example or {})
    _report_open_columns(form)
    return form


def _failed(error: Exception) -> ValueError:
    return ValueError(f"It failed on the example: {error}")


def _outcome(rejector: Any, X: Any) -> Any:
    if hasattr(rejector, "required_features"):
        return rejector.required_features(X)
    return decide(rejector, X).confidence


def _run(model: Any, form: Rows, row: Any, *, to_the_end: bool) -> Any:
    """Return what the steps make of one row of a request, or what the model does."""
    checked = TypeAdapter(form.row_type()).validate_python(row)
    rejector, X = through_steps(model, form, [checked])
    return _outcome(rejector, X) if to_the_end else X


def steps_take(model: Any, form: Rows, row: Any) -> bool:
    try:
        through_steps(model, form, [row])
    except Exception:
        return False
    return True


def _try_arrays(model: Any, form: ArrayRows, example: Any) -> ArrayRows:
    if example is not None:
        row = example.tolist() if hasattr(example, "tolist") else example
        try:
            _run(model, form, row, to_the_end=True)
        except Exception as error:
            raise _failed(error) from error
        return form
    is_open = transformers_of(model) and not form.row_shape
    if is_open and steps_take(model, form, WORD):
        return replace(form, cell_type="text")
    return form


def _try_frame(model: Any, form: FrameRows, example: Any) -> None:
    names = tables.column_names(example)
    if missing := [name for name in form.columns if name not in names]:
        raise ValueError(f"The example lacks the columns {listing(missing)}.")
    X = tables.take_columns(example, [names.index(name) for name in form.columns])
    try:
        _outcome(*unwrap(model, X[:1]))
    except Exception as error:
        raise _failed(error) from error


def _try_row(model: Any, form: FrameRows, example: dict[str, Any]) -> FrameRows:
    if unknown := [n for n in example if n not in [*form.columns, *form.for_sale]]:
        LOG.warning("The model has no columns %s of the example.", listing(unknown))
    is_complete = form.columns.keys() <= example.keys()
    if not (is_complete or transformers_of(model)):
        return form
    row = {
        name: tables.plain(example[name]) if name in example else _made_up(column)
        for name, column in form.columns.items()
    }

    errors = []
    for library, typed in product(form.libraries, [form, _with_dates(form, example)]):
        attempt = replace(typed, libraries=[library])
        try:
            _run(model, attempt, row, to_the_end=is_complete)
        except Exception as error:
            errors.append(error)
            continue
        if typed is not form:
            _require_any_unit(model, form, attempt, row, to_the_end=is_complete)
        checked = TypeAdapter(attempt.row_type()).validate_python(row)
        return _ask_about_columns(model, attempt, checked)
    if is_complete:
        raise _failed(errors[0]) from errors[0]
    return form  # A value that was made up may be at fault, such as a category.


def _made_up(column: RequestColumn) -> Any:
    later = column.after_steps or column
    return later.categories[0] if later.categories else 1


def _with_dates(form: FrameRows, example: dict[str, Any]) -> FrameRows:
    """Read as times those texts of the example that are in ISO 8601."""
    columns = dict(form.columns)
    for name in columns.keys() & example.keys():
        if columns[name].type in ("text", "other") and isinstance(example[name], str):
            with suppress(ValueError):
                offset = read_time(example[name]).tzinfo
                zone = None if offset is None else str(offset)
                columns[name] = RequestColumn("datetime", unit="us", zone=zone)
    return replace(form, columns=columns)


def _require_any_unit(
    model: Any, form: FrameRows, dated: FrameRows, row: Any, *, to_the_end: bool
) -> None:
    """Refuse a model that counts a time's ticks, whose length no example shows."""
    names = [name for name in form.columns if dated.columns[name] != form.columns[name]]
    outcomes = set()
    for unit in "s", "us", "ns":
        times = {name: replace(dated.columns[name], unit=unit) for name in names}
        attempt = replace(dated, columns=dated.columns | times)
        outcome = _run(model, attempt, row, to_the_end=to_the_end)
        outcomes.add(digest(outcome))
    if len(outcomes) > 1:
        raise ValueError(
            f"Its answer depends on the unit of the times in {listing(names)}, which a "
            "row in JSON does not show. Give some training rows as the example: a "
            "frame in make_app, or a .parquet file after --example."
        )


def digest(X: Any) -> str:
    """Hash what the steps or the model give, whatever the unit of any times in it."""
    if isinstance(X, pd.DataFrame):
        X = X.to_json(date_format="iso")
    return str(joblib.hash(X))


def _ask_about_columns(model: Any, form: FrameRows, row: dict[str, Any]) -> FrameRows:
    """Declare as numeric the columns where the steps take no text. They take `row`."""
    if not transformers_of(model) or len(form.undeclared) > MOST_TRIED_COLUMNS:
        return form
    columns = dict(form.columns)
    for name in form.undeclared:
        texts = row | {name: WORD}, row | {name: TIME}
        if not any(steps_take(model, form, each) for each in texts):
            numeric = column_like(1, columns[name])
            columns[name] = replace(numeric, takes_flags=True)
    return replace(form, columns=columns)


def _report_open_columns(form: FrameRows) -> None:
    others = [name for name, column in form.columns.items() if column.type == "other"]
    if names := form.undeclared + others:
        LOG.warning(
            "The model does not say what the columns %s hold, so they take any number "
            "or text, as it is. If they held dates or anything else in fit, the "
            "answers may be wrong. Give a valid row with --example.",
            listing(names),
        )
