"""Trying the user's example on a model before it is served. This buys nothing."""

from typing import Any

from pydantic import TypeAdapter
from sklearn import config_context

from skreject._base.decision import decide
from skreject._base.unwrapping import transform
from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject.serve._frames import FrameRows
from skreject.serve._model import ServedModel


def try_example(served: ServedModel, example: Any) -> None:
    """Raise if the example does not suit the model."""
    if example is None:
        return
    try:
        with config_context(transform_output=served.transform_output):
            X = _as_input(served, example)
            if X is not None:
                _run(served, transform(served.steps, X))
    except Exception as error:
        raise ValueError(
            f"It failed on the example: {error} JSON and parquet lose some dtypes, "
            "which the file of X.head().to_pickle(...) keeps."
        ) from error


def _as_input(served: ServedModel, example: Any) -> Any:
    """Return the example as X, or None if it leaves columns out."""
    form = served.form
    names = tables.column_names(example)
    if names and isinstance(form, FrameRows):
        if missing := [name for name in form.columns if name not in names]:
            raise ValueError(f"it lacks the columns {listing(missing)}.")
        if tables.library_of(example) != form.library:
            return None
        return tables.take_columns(example[:1], list(map(names.index, form.columns)))
    row = example.tolist() if hasattr(example, "tolist") else example
    row = TypeAdapter(form.row_type(is_whole=False)).validate_python(row)
    if isinstance(form, FrameRows) and not row.keys() >= form.columns.keys():
        return None
    return form.build([row])


def _run(served: ServedModel, X: Any) -> None:
    if hasattr(served.rejector, "required_features"):
        served.rejector.required_features(X)
    elif served.can_spend:
        return
    elif hasattr(served.rejector, "required_stage"):
        served.rejector.required_stage(X)
    else:
        decide(served.rejector, X)
