"""The serving example, started as a user would and called over HTTP."""

import json
import pickle
import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import KernelRejectionSVM, decide
from tests.helpers import ROOT, overlapping

X, y = overlapping()
FRAME = pd.DataFrame(X, columns=["age", "pulse (bpm)", "_noise", "model_config"])
ROW = FRAME.iloc[0].to_dict()


@pytest.fixture(scope="module")
def model():
    return make_pipeline(StandardScaler(), KernelRejectionSVM(cost=0.1)).fit(FRAME, y)


@pytest.fixture(scope="module")
def post(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.pkl"
    path.write_bytes(pickle.dumps(model))
    command = [sys.executable, ROOT / "docs/examples/serve.py", path, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            lines = (
                re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr
            )
            port = int(next(filter(None, lines))[1])

            def post(rows, **others):
                with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as http:
                    http.request(
                        "POST",
                        "/predict",
                        json.dumps({"rows": rows} | others),
                        {"Content-Type": "application/json"},
                    )
                    reply = http.getresponse()
                    return reply.status, json.load(reply)

            yield post
        finally:
            server.terminate()


def test_it_answers_as_the_model_does(post, model):
    status, reply = post(FRAME.iloc[:, ::-1].to_dict("records"))
    reply, decision = pd.DataFrame(reply), decide(model, FRAME)
    assert status == 200
    assert set(reply.accepted) == {True, False}
    for field in "label", "accepted", "confidence":
        assert reply[field].tolist() == pytest.approx(getattr(decision, field).tolist())


@pytest.mark.parametrize(
    ("rows", "where"),
    [
        ([ROW, ROW | {"age": "old"}], [1, "age"]),
        ([ROW | {"pulse (bpm)": float("nan")}], [0, "pulse (bpm)"]),
        ([ROW | {"weight": 70}], [0, "weight"]),
        ([{key: ROW[key] for key in list(ROW)[1:]}], [0, "age"]),
        ([], []),
    ],
)
def test_a_bad_request_names_the_field(post, rows, where):
    status, reply = post(rows)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", *where])


def test_a_setting_that_would_be_ignored_is_refused(post):
    status, reply = post([ROW], theta=0.5)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "theta"])
