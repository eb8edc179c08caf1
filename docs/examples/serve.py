"""Serve a pickled model over HTTP, on this machine only.

    python docs/examples/serve.py model.pkl --port 8000

The model is a rejector, alone or in a Pipeline or search, fitted on a frame of numeric
columns. Loading a pickle runs code, so serve only files that you trust.
"""

import argparse
import pickle
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, create_model

from skreject import decide

MAX_ROWS = 10_000
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class Answer(BaseModel):
    """The best guess for one row. Act on it only if it is accepted."""

    label: Any
    accepted: bool
    confidence: float


def make_app(model: Any) -> FastAPI:
    """Build an app whose request schema is the model's own columns."""
    if not hasattr(model, "feature_names_in_"):
        raise SystemExit("The model has no column names. Fit it on a data frame.")
    columns = list(model.feature_names_in_)
    # Aliases, because a column's name need not be a valid identifier.
    fields: Any = {
        f"c{i}": (Number, Field(alias=name)) for i, name in enumerate(columns)
    }
    closed = ConfigDict(extra="forbid")
    row = create_model("Row", __config__=closed, **fields)
    rows = list[row], Field(min_length=1, max_length=MAX_ROWS)
    batch = create_model("Batch", __config__=closed, rows=rows)
    app = FastAPI(title="skreject model")

    @app.exception_handler(RequestValidationError)
    def name_the_fields(_: Request, error: RequestValidationError) -> JSONResponse:
        # The default reply repeats the bad value, and fails if that is NaN.
        detail = [{"loc": e["loc"], "msg": e["msg"]} for e in error.errors()]
        return JSONResponse({"detail": detail}, status_code=422)

    @app.post("/predict")
    def predict(request: batch) -> list[Answer]:
        X = pd.DataFrame(
            [r.model_dump(by_alias=True) for r in request.rows], columns=columns
        )
        try:
            decision = decide(model, X)
        except ValueError as error:  # Such as a value so large that it overflows.
            raise RequestValidationError(
                [{"loc": ["body", "rows"], "msg": str(error)}]
            ) from error
        parts = decision.label, decision.accepted, decision.confidence
        return [
            Answer(label=label, accepted=accepted, confidence=confidence)
            for label, accepted, confidence in zip(
                *(p.tolist() for p in parts), strict=True
            )
        ]

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a pickled rejector.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    app = make_app(pickle.loads(options.model.read_bytes()))
    uvicorn.run(app, host="127.0.0.1", port=options.port)
