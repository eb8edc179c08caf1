"""The routes of the server, and its limits."""

import json
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from pydantic_core import to_json
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from skreject._base.decision import final_estimator, require_rejector
from skreject._utils.tables import plain
from skreject.serve._answers import Answer, Rows, answer
from skreject.serve._declared import declared_form
from skreject.serve._frames import CellError, closed_object
from skreject.serve._quirks import Quirks
from skreject.serve._trials import LOG, try_out

# A request is held in memory, at some ten times its size.
_MOST_ROWS = 10_000
_MOST_BYTES = 32 * 2**20
# These keep a refusal small, however large the request was.
_MOST_ERRORS = 20
_LONGEST_MESSAGE = 500
_LONGEST_NAME = 100


def make_app(model: Any, example: Any = None) -> FastAPI:
    """Return an ASGI app that serves a fitted model.

    It has the routes ``POST /predict``, ``GET /model`` and ``GET /health``, and no
    authentication. The manual's page on serving describes the requests and replies.

    Parameters
    ----------
    model : estimator
        A fitted rejector, inside any nesting of ``Pipeline``, search object and
        ``FrozenEstimator``.
    example : dict, list, str or data frame, default=None
        One valid row as a request would give it, or some training rows as a frame. It
        is tried at once. It also declares the types of the columns where a Pipeline's
        steps come before the rejector, since those keep no record of them. A dict may
        leave columns out.

    Returns
    -------
    app : fastapi.FastAPI
        Run it with any ASGI server, or mount it in an app of your own.

    Raises
    ------
    ValueError
        If the model is no fitted rejector, or fails on the example.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier
    >>> from skreject.serve import make_app
    >>> model = RejectOptionClassifier(GaussianNB()).fit(*load_iris(return_X_y=True))
    >>> sorted(make_app(model).openapi()["paths"])
    ['/health', '/model', '/predict']
    """
    try:
        require_rejector(model)
        form = try_out(model, declared_form(model, example), example)
    except (TypeError, ValueError) as error:
        raise ValueError(f"This model cannot be served. {error}") from error
    if not getattr(final_estimator(model), "certified_", True):
        LOG.warning("No bound of this model was certified, so it may reject every row.")
    description = _describe(final_estimator(model), form)
    quirks = Quirks(model, form)
    size = Field(min_length=1, max_length=_MOST_ROWS, fail_fast=True)
    rows: Any = Annotated[list[form.row_type()], size]  # type: ignore[misc]
    batch: Any = Annotated[closed_object("Batch", {"rows": rows}), Body()]

    app = FastAPI(title="skreject model")
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_MOST_BYTES)
    app.exception_handler(RequestValidationError)(_name_the_fields)

    @app.post("/predict", response_model=list[Answer])
    def predict(request: batch) -> Response:
        """Decide each row, or say what it needs first."""
        try:
            given = request["rows"]
            return _reply(answer(model, quirks.form_for(given), given))
        # The model's own code may refuse a value with any kind of error.
        except Exception as error:
            place = error.place if isinstance(error, CellError) else []
            problem = {"loc": ["body", "rows", *place], "msg": str(error)}
            raise RequestValidationError([problem]) from error

    # These two do no work, so they answer even while all threads are predicting.
    @app.get("/model")
    async def describe() -> Response:
        """Give the model's classes, its columns and any certificate."""
        return _reply(description)

    @app.get("/health")
    async def health() -> Response:
        """Show that the model is loaded and the server is up."""
        return _reply({"status": "ok"})

    return app


def _describe(rejector: Any, form: Rows) -> dict[str, Any]:
    bounds = None
    if (certificate := getattr(rejector, "certificate_", None)) is not None:
        lines = zip(*certificate.values(), strict=True)
        bounds = [dict(zip(certificate, line, strict=True)) for line in lines]
    return {
        "estimator": type(rejector).__name__,
        "classes": rejector.classes_.tolist(),
        **form.describe(),
        "certificate": bounds,
    }


def _reply(content: Any) -> Response:
    """Write JSON, which has no infinity or NaN. Those become null."""
    body = to_json(content, inf_nan_mode="null", fallback=_writable)
    return Response(body, media_type="application/json")


def _writable(value: Any) -> Any:
    return str(value) if plain(value) is value else plain(value)


async def _name_the_fields(_: Request, error: RequestValidationError) -> Response:
    """Refuse a request. FastAPI's own reply repeats the bad values, however large."""
    detail = []
    for problem in error.errors()[:_MOST_ERRORS]:
        # After the body, the rows, the row and the cell come the members of a union.
        place = problem["loc"][:4]
        place = [p[:_LONGEST_NAME] if isinstance(p, str) else p for p in place]
        detail.append({"loc": place, "msg": problem["msg"][:_LONGEST_MESSAGE]})
    if isinstance(error.body, bytes) and error.body:  # It was not read as JSON.
        detail[0]["msg"] = "Send JSON, with the header Content-Type: application/json."
    # Unlike pydantic, this can write the lone surrogates that a request may hold.
    body = json.dumps({"detail": detail})
    return Response(body, 422, media_type="application/json")
