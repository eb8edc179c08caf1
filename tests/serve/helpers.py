"""Small tables, and a server on loopback with a client for it."""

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
from sklearn.linear_model import LogisticRegression

from skreject import (
    RejectOptionClassifier,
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
CHOW = RejectOptionClassifier(LogisticRegression(), cost=0.1)


@dataclass
class Client:
    port: int

    def __call__(self, rows=None, body=None, headers=(), **others):
        body = json.dumps({"rows": rows} | others) if body is None else body
        headers = {"Content-Type": "application/json"} | dict(headers)
        return self._send("POST", "/predict", body, headers)

    def get(self, path):
        return self._send("GET", path, None, {})

    def _send(self, *request):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as http:
            http.request(*request)
            reply = http.getresponse()
            text = reply.read()
        assert reply.status == 200 or len(text) < 5000
        return reply.status, text if reply.status == 413 else json.loads(text)


@contextmanager
def served(model, **options):
    config = uvicorn.Config(make_app(model, **options), log_config=None, ws="none")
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
    for field in "label", "accepted", "reason":
        assert table[field].tolist() == getattr(decision, field).tolist()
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
