"""The routes of the server."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from skreject.serve._batches import Lane
from skreject.serve._faults import server_fault
from skreject.serve._model import ServedModel
from skreject.serve._replies import Answer, Complaints, Refusal, reply_with
from skreject.serve._requests import MOST_BYTES
from skreject.serve._service import Service
from skreject.serve._state import ModelState, describe

# A larger body gains nothing from sharing a call, and would hold the small ones up.
_SMALL_BODY = 64 * 2**10
_MOST_TOGETHER = 256
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"model": Complaints, "description": "The body is too large"},
    422: {"model": Complaints, "description": "The request cannot be answered"},
    500: {"model": Complaints, "description": "The model or the server failed"},
    503: {
        "model": Complaints,
        "description": "The oracle failed, or has spent its limit",
    },
}


def make_app(model: Any, example: Any = None) -> FastAPI:
    """Return an ASGI app that serves a fitted model.

    It has the routes ``POST /predict``, ``GET /model``, ``GET /metrics`` and
    ``GET /health``, and no authentication. The manual's page on serving describes the
    requests and replies.

    Parameters
    ----------
    model : estimator
        A fitted rejector, inside any nesting of ``Pipeline``, search object and
        ``FrozenEstimator``. If you `update` or `certify` it, the app follows.
    example : data frame, dict, list or str, default=None
        Some training rows as a frame, or one valid row as a request would give it. It
        is needed only where `fit` left no record of X, as in a Pipeline whose steps
        were fitted apart.

    Returns
    -------
    app : fastapi.FastAPI
        Run it with any ASGI server. To add its routes to an app of your own, call
        ``include_router(app.router)``. ``mount`` would skip your dependencies.

    Raises
    ------
    ValueError
        If the model is no fitted rejector, has a column that a request cannot give
        exactly, has an oracle without `max_spend`, or fails on the example.

    See Also
    --------
    load : Open a stored model.

    Notes
    -----
    Bytes, structs, complex numbers, dateutil's time zones, over 10,000 categories and a
    column with two kinds of gap cannot be rebuilt. Digits below a time column's unit
    are dropped. A null, a fraction or too large a number makes a column of integers one
    of floats, for that row alone.

    Requests of up to 64 kB that arrive while the model is busy share its next call,
    unless a call can cost money. A bad one does not fail the others. Larger requests
    are read one at a time, and the largest takes some 500 MB.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier
    >>> from skreject.serve import make_app
    >>> model = RejectOptionClassifier(GaussianNB()).fit(*load_iris(return_X_y=True))
    >>> sorted(make_app(model).openapi()["paths"])
    ['/health', '/metrics', '/model', '/predict']
    """
    return app_for(Service(model, example))


def app_for(service: Service) -> FastAPI:
    """Return the app. All is done in its routes, so that another app can take them."""
    app = FastAPI(title="skreject model")
    small = Lane(service, _MOST_TOGETHER)
    # A body takes up to twenty times its size, so large ones are read one at a time.
    large = Lane(service, 1)
    body_spec = _describe_body(service)

    async def reply_to(body: bytes) -> Response:
        if len(body) > _SMALL_BODY:
            return await large.reply_to(body)
        if service.latest.can_spend:  # It mostly waits for others, so many may at once.
            return (await run_in_threadpool(service.reply_to_all, [body]))[0]
        return await small.reply_to(body)

    @app.post(
        "/predict",
        response_model=list[Answer],
        responses=_REFUSALS,
        openapi_extra=body_spec,
    )
    async def predict(request: Request) -> Response:
        """Decide each row, or say what it needs first."""
        try:
            reply = await reply_to(await _receive(request))
        except Refusal as refusal:
            reply = refusal.reply()
        service.metrics.requests.labels(reply.status_code).inc()
        return reply

    async def about_the_model(write: Callable[[ServedModel], Response]) -> Response:
        try:
            return write(await asyncio.to_thread(service.current))
        except Exception as error:  # Its owner has changed it into one that is refused.
            return server_fault(error).reply()

    # The others are async, so they answer even while all threads are predicting.
    @app.get("/model", response_model=ModelState)
    async def model() -> Response:
        """Give the model's fingerprint, columns, thresholds and any certificate."""
        return await about_the_model(lambda served: reply_with(describe(served)))

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Give counts of rows and requests, for Prometheus."""
        return await about_the_model(service.metrics.write)

    @app.get("/health", response_model=dict[str, str])
    async def health() -> Response:
        """Show that a model is loaded and the server is up."""
        return reply_with({"status": "ok"})

    def openapi() -> dict[str, Any]:
        """A model that was taken up since may have other columns."""
        body_spec.update(_describe_body(service))
        app.openapi_schema = None
        return FastAPI.openapi(app)

    app.openapi = openapi  # type: ignore[method-assign]
    return app


async def _receive(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if not media_type.strip().lower().endswith(("/json", "+json")):
        message = "Send JSON, with the header Content-Type: application/json."
        raise Refusal.of(422, message)
    too_large = f"The body has over {MOST_BYTES >> 20} MB. Send fewer rows."
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise Refusal.of(413, too_large)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise Refusal.of(413, too_large)
    except ClientDisconnect:
        raise Refusal.of(422, "The body was cut off.") from None
    return bytes(body)


def _describe_body(service: Service) -> dict[str, Any]:
    schema = service.latest.checker.json_schema()
    if definitions := schema.pop("$defs", None):
        schema["properties"]["rows"]["items"] = definitions["Row"]
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}
