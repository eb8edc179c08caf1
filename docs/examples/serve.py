"""Serve a pickled model over HTTP, on this machine only.

    python docs/examples/serve.py model.pkl --port 8000

The model is a rejector, alone or in a Pipeline or search, fitted on a frame. Loading a
pickle runs code, so serve only files that you trust.
"""

import argparse
import json
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from skreject import ExploratoryLearner, PurchaseError, decide, unwrap

MAX_ROWS, MAX_BYTES = 10_000, 32 * 2**20
MAX_ERRORS, MAX_MESSAGE = 20, 500
Number = Annotated[float, Field(allow_inf_nan=False)]
Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# What a request may hold, by the kind of a column. Null is always allowed.
CELLS = {
    "number": Number,
    "integer": Whole | Number,
    "boolean": bool | Number,
    "text": str,
    "other": str | bool | Whole | Number,
}
# Where a fitted estimator keeps others.
INNER = (
    "best_estimator_ estimator_ estimator estimators_ calibrated_classifiers_ layers_"
)


class Answer(BaseModel):
    """The best guess for one row. Act on it only if it is accepted."""

    label: Any = None
    accepted: bool = False
    confidence: float | None = None
    reason: str = "uncertain"
    order_next: Any = None


class Closed(BaseModel):
    """An object that has its own fields and no others, and converts no value."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def refuse_a_flood(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) > len(cls.model_fields) + MAX_ERRORS:
            raise ValueError(f"{len(data)} fields, for {len(cls.model_fields)}")
        return data


def parts(model: Any, columns: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """Yield the model and all inside it, each with the columns that it reads."""
    yield model, (columns := list(getattr(model, "feature_names_in_", columns)))
    own = getattr(model, "__dict__", {})
    inner = [step for _, step in own.get("steps", own.get("transformer_list", ()))]
    for found in map(own.get, INNER.split()):
        inner += found if isinstance(found, list) else [found] * (found is not None)
    for each in inner:
        yield from parts(each, columns)
    for _, each, chosen in own.get("transformers_", ()):
        yield from parts(each, [chosen] if isinstance(chosen, str) else [])


def values_seen(model: Any, columns: list[str]) -> dict[str, Any]:
    """Return a value for each column that one of scikit-learn's encoders reads."""
    values: dict[str, Any] = {}
    for part, names in parts(model, columns):
        if len(getattr(part, "categories_", ())) == len(names) > 0:
            first = (known[:1].tolist()[0] for known in part.categories_)
            values = dict(zip(names, first, strict=True)) | values
        elif hasattr(part, "build_analyzer") and names:
            values = {names[0]: "text"} | values
    return values


def find_kinds(model: Any, row: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Return what each column holds. A rejector in a Pipeline may not have seen it."""
    kinds: dict[str, Any] = {}
    for part, names in parts(model, columns):
        if hasattr(part, "feature_types_in_"):
            kinds = dict(zip(names, part.feature_types_in_, strict=True)) | kinds
    for name, value in row.items():
        if kinds.get(name, "number") in ("number", "integer"):
            shown = {str: "text", bool: "boolean"}.get(type(value))
            kinds[name] = shown or kinds.get(name, "number")
    return {name: kinds.get(name, "number") for name in columns}


def has_learner(model: Any) -> bool:
    return any(isinstance(part, ExploratoryLearner) for part, _ in parts(model, []))


def cell_type(kind: Any, may_fail: bool) -> Any:
    if may_fail and kind in ("number", "integer"):
        return CELLS[kind] | Literal["failed"]
    if isinstance(kind, str):
        return CELLS[kind]
    are_text = {isinstance(category, str) for category in kind or [""]}
    if len(are_text) > 1:
        return CELLS["other"]
    return str if any(are_text) else bool | Whole | Number


def as_column(cells: list[Any], kind: Any) -> Any:
    """Return the cells in the dtype that the model was fitted on."""
    if isinstance(kind, list):  # An unseen category stays one, for a veto to see.
        given = (cell for cell in cells if cell is not None)
        return pd.Categorical(cells, list(dict.fromkeys([*kind, *given])))
    if kind in ("text", "other"):
        return pd.Series([np.nan if c is None else c for c in cells], dtype=object)
    cells = [np.inf if cell == "failed" else cell for cell in cells]
    is_exact = kind != "number" and None not in cells
    return pd.Series(cells, dtype=None if is_exact else float)


def find_orders(model: Any, X: pd.DataFrame) -> list[Any]:
    """Return what a learner must have ordered before it can answer each row."""
    learner, X = unwrap(model, X)
    orders = np.full(len(X), None)
    if hasattr(learner, "veto_"):
        # It is a wrapper round one, and nothing is ordered for a row that it vetoes.
        vetoed = np.zeros(len(X))
        if (veto := learner.veto_) is not None:
            vetoed = veto.predict(X) == -1 if hasattr(veto, "predict") else veto(X)
        if (passes := ~np.asarray(vetoed, dtype=bool)).any():
            orders[passes] = find_orders(learner.estimator_, X[passes])
    if not isinstance(learner, ExploratoryLearner):
        return orders.tolist()
    if learner.oracle is None:
        return learner.required_features(X).tolist()
    # A lab that answers later names one round of orders at a time. Any other is asked.
    while getattr(learner.oracle, "oracle", ...) is None and pd.isna(orders).any():
        try:
            decide(learner, X[pd.isna(orders)])
            break
        except PurchaseError as error:
            if not error.orders:
                raise
            key = learner.id_column
            ids = X[key] if isinstance(key, str) else pd.DataFrame(X).iloc[:, key]
            for candidate, wanted in error.orders.items():
                orders[ids.isin(wanted) & pd.isna(orders)] = candidate
    return orders.tolist()


def answer(
    model: Any, kinds: dict[str, Any], rows: list[dict[str, Any]], buys: bool
) -> list[Answer]:
    X = pd.DataFrame({n: as_column([r[n] for r in rows], k) for n, k in kinds.items()})
    orders = find_orders(model, X) if buys else [None] * len(X)
    answers = [Answer(order_next=order) for order in orders]
    if ready := [row for row, each in enumerate(answers) if each.order_next is None]:
        fields = vars(decide(model, X.iloc[ready]))
        for row, found in zip(
            ready, pd.DataFrame(fields).to_dict("records"), strict=True
        ):
            answers[row] = Answer(**found)  # A vetoed row's -inf is written as null.
    return answers


def inspect(model: Any, example: dict[str, Any]) -> dict[str, Any]:
    """Return the kinds of the model's columns, having checked that it can be served."""
    if not (columns := list(getattr(model, "feature_names_in_", ()))):
        raise ValueError("It has no column names. Fit it on a data frame.")
    known = values_seen(model, columns) | example
    kinds = find_kinds(model, known, columns)
    row = {
        n: (k or ["a"])[0] if isinstance(k, list) else "a" if k == "text" else 1
        for n, k in kinds.items()
    }
    rows = [row | known]
    try:
        if any(getattr(part, "oracle", None) for part, _ in parts(model, columns)):
            # A trial must buy nothing.
            unwrap(model, pd.DataFrame(rows))
        else:
            answer(model, kinds, rows, has_learner(model))
    except Exception as error:
        raise ValueError(
            f"It failed on a trial row: {error}\nIf that row was at fault, give a "
            "valid one with --example."
        ) from error
    return kinds


def make_app(model: Any, example: dict[str, Any] | None = None) -> FastAPI:
    """Build an app whose request schema is the model's own columns."""
    try:
        kinds = inspect(model, example or {})
    except ValueError as error:
        raise SystemExit(f"This model cannot be served. {error}") from error
    buys = has_learner(model)
    # Aliases, because a column's name need not be a valid identifier.
    fields: Any = {
        f"c{i}": (cell_type(kind, buys) | None, Field(alias=name))
        for i, (name, kind) in enumerate(kinds.items())
    }
    row = create_model("Row", __base__=Closed, **fields)
    rows = list[row], Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)
    batch = create_model("Batch", __base__=Closed, rows=rows)
    app = FastAPI(title="skreject model")
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BYTES)

    @app.exception_handler(RequestValidationError)
    def name_the_fields(_: Request, error: RequestValidationError) -> Response:
        # The default reply repeats the bad values, whatever their size.
        detail = [
            {
                "loc": [p[:100] if isinstance(p, str) else p for p in each["loc"][:4]],
                "msg": each["msg"][:MAX_MESSAGE],
            }
            for each in error.errors()[:MAX_ERRORS]
        ]
        return Response(
            json.dumps({"detail": detail}), 422, media_type="application/json"
        )

    @app.post("/predict")
    def predict(request: batch) -> list[Answer]:
        try:
            given = request.model_dump(by_alias=True)["rows"]
            return answer(model, kinds, given, buys)
        # The model passed its trial, so it is the rows: a null, say, or an overflow.
        except Exception as error:
            problem = {"loc": ["body", "rows"], "msg": str(error)}
            raise RequestValidationError([problem]) from error

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a pickled rejector.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument(
        "--example",
        type=json.loads,
        help='values of a valid row, such as \'{"ward": "icu"}\', for columns that '
        "your own code reads",
    )
    options = parser.parse_args()
    try:
        loaded = pickle.loads(options.model.read_bytes())
    except Exception as error:
        raise SystemExit(
            f"{options.model} cannot be loaded as a pickle: {error}"
        ) from error
    # Otherwise Python would remember each warning that names a request's values.
    warnings.simplefilter("always", UserWarning)
    uvicorn.run(make_app(loaded, options.example), host="127.0.0.1", port=options.port)
