"""Small tables, and a server on loopback with a client for it."""

import asyncio
import json
import socket
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import uvicorn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skreject import (
    ExploratoryLearner,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from skreject.serve import make_app
from tests.helpers import overlapping

X, y = overlapping()
FRAME = pd.DataFrame(X, columns=["age", "pulse (bpm)", "_noise", "model_config"])
ROW = FRAME.iloc[0].to_dict()
MIXED = pd.DataFrame(
    {
        "age": np.where(X[:, 2] > 1, np.nan, X[:, 0]),
        "ward": pd.Series(np.where(X[:, 3] > 1, "icu", "day")).mask(X[:, 2] < -1),
        "floor": pd.Categorical(np.where(X[:, 1] > 0, 7, 3), categories=[7, 3]),
        "note": np.where(X[:, 1] > -1, "feels well", "chest pain"),
        "insured": X[:, 2] > 0,
    }
)
JSON = {"Content-Type": "application/json"}
CHOW = RejectOptionClassifier(LogisticRegression(), cost=0.1)

SURE = {"age": 9.0, "pulse (bpm)": -9.0, "_noise": 0.0}
DOUBTFUL = {"age": 0.75, "pulse (bpm)": -0.5, "_noise": 0.0}
WITH_IDS = FRAME.iloc[:, :3].assign(id=range(len(y)))


def both_ways(step):
    """Return a rejector with the step inside it, and one with the step before it."""
    inside = clone(CHOW).set_params(estimator=make_pipeline(step, LogisticRegression()))
    return inside, make_pipeline(step, clone(CHOW))


def buyer(oracle=lambda _, ids: X[ids, 3], *, is_wrapped):
    model = ExploratoryLearner(
        CHOW, candidates=["lab"], id_column="id", budget_ratio=1, oracle=oracle
    )
    if is_wrapped:
        model = RiskThresholdWrapper(model, max_risk=0.3, random_state=0)
    return model.fit(WITH_IDS, y)


def replace_oracle(model, oracle):
    return model.set_params(
        **{"estimator__oracle" if hasattr(model, "certify") else "oracle": oracle}
    )


@dataclass
class Client:
    port: int

    def __call__(self, rows=None, body=None, headers=(), **others):
        body = json.dumps({"rows": rows} | others) if body is None else body
        headers = JSON | dict(headers)
        return self._send("POST", "/predict", body, headers)

    def get(self, path):
        return self._send("GET", path, None, {})

    def _send(self, *request):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as http:
            http.request(*request)
            reply = http.getresponse()
            return read_reply(reply.status, reply.read())


class AppClient(Client):
    """Calls an app in this thread, which is far quicker than starting a server."""

    def __init__(self, app):
        self.app = app

    def _send(self, method, path, body, headers):
        return asyncio.run(self.send(method, path, body, headers))

    async def send(self, method, path, body=None, headers=JSON):
        body = body.encode() if isinstance(body, str) else body or b""
        scope = {"type": "http", "method": method, "path": path, "query_string": b""}
        scope["headers"] = [
            (k.lower().encode(), v.encode()) for k, v in headers.items()
        ]
        sent = []

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        await self.app(scope, receive, send)
        return read_reply(sent[0]["status"], sent[1]["body"])


def read_reply(status, text):
    assert status == 200 or len(text) < 5000
    return status, json.loads(text) if text[:1] in b"[{" else text.decode()


def in_process(model, **options):
    return AppClient(make_app(model, **options))


def served(model, **options):
    return running(make_app(model, **options))


@contextmanager
def running(app):
    config = uvicorn.Config(app, log_config=None, ws="none")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(config)
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def records(frame):
    options = {"double_precision": 15, "date_format": "iso"}
    return json.loads(frame.to_json(orient="records", **options))


def assert_same_replies(response, decision):
    status, reply = response
    assert status == 200, reply
    table = pd.DataFrame(reply)
    assert set(table.accepted) == {True, False}
    for field in "accepted", "reason", "detail":
        assert table[field].tolist() == getattr(decision, field).tolist()
    assert table.best_guess.tolist() == decision.label.tolist()
    labels = np.where(decision.accepted, decision.label.astype(object), None)
    assert [each["label"] for each in reply] == labels.tolist()
    confidence = table.confidence.fillna(-np.inf).tolist()
    assert confidence == pytest.approx(decision.confidence)
    assert table.order_next.isna().all()
    return reply


def assert_replies_as_the_model(post, model, frame):
    reply = assert_same_replies(
        post(records(frame.iloc[:, ::-1])), decide(model, frame)
    )
    # Alone, a null has no other row to show what its column holds.
    for row in frame.isna().idxmax().unique():
        assert post(records(frame.loc[[row]]))[1] == [pytest.approx(reply[row])]
