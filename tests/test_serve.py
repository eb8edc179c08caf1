"""The serving example, called over HTTP. One model is started as a user would."""

import json
import pickle
import re
import runpy
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import uvicorn
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skreject import (
    CachedOracle,
    ExploratoryLearner,
    KernelRejectionSVM,
    NoveltyDetector,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import ROOT, overlapping

SCRIPT = ROOT / "docs/examples/serve.py"
make_app = runpy.run_path(str(SCRIPT))["make_app"]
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


def send(port, rows=None, body=None, headers=(), **others):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as http:
        body = json.dumps({"rows": rows} | others) if body is None else body
        headers = {"Content-Type": "application/json"} | dict(headers)
        http.request("POST", "/predict", body, headers)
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
            yield partial(send, listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def assert_replies_as_the_model(post, model, frame):
    status, reply = post(records(frame.iloc[:, ::-1]))
    assert status == 200, reply
    table, decision = pd.DataFrame(reply), decide(model, frame)
    assert set(table.accepted) == {True, False}
    for field in "label", "accepted", "reason":
        assert table[field].tolist() == getattr(decision, field).tolist()
    assert table.confidence.fillna(-np.inf).tolist() == pytest.approx(
        decision.confidence
    )
    # Alone, a null has no other row to show what its column holds.
    for row in frame.isna().idxmax().unique():
        assert post(records(frame.loc[[row]]))[1] == [pytest.approx(reply[row])]


@pytest.fixture(scope="module")
def model():
    return make_pipeline(StandardScaler(), KernelRejectionSVM(cost=0.1)).fit(FRAME, y)


@pytest.fixture(scope="module")
def post(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.pkl"
    path.write_bytes(pickle.dumps(model))
    command = [sys.executable, SCRIPT, path, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            lines = (
                re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr
            )
            yield partial(send, int(next(filter(None, lines))[1]))
        finally:
            server.terminate()


def test_it_answers_as_the_model_does(post, model):
    assert_replies_as_the_model(post, model, FRAME)


@pytest.mark.parametrize(
    ("rows", "where"),
    [
        ([ROW, ROW | {"age": "old"}], [1, "age"]),
        ([ROW | {"pulse (bpm)": float("nan")}], [0, "pulse (bpm)"]),
        ([ROW | {"weight": 70}], [0, "weight"]),
        ([{key: ROW[key] for key in list(ROW)[1:]}], [0, "age"]),
        ([], []),
        ([{}] * 9999, [0, "age"]),
        ([ROW | {"x" * 10**5: 1}], [0, "x" * 100]),
        ([dict.fromkeys(map(str, range(999)))], [0]),
        ([ROW | {"age": None}], []),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_request_names_the_field(post, rows, where):
    status, reply = post(rows)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", *where])


def test_a_setting_that_would_be_ignored_is_refused(post):
    status, reply = post([ROW], theta=0.5)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "theta"])


def test_no_body_gets_a_server_error(post):
    odd = [{"\ud800": 1}, {"age": 10**400}, {"age": [1]}]
    bodies = [b"", b"\xff\xfe{", "[" * 10**5, "null", '{"rows": 1' + "0" * 5000 + "}"]
    for body in bodies + [json.dumps({"rows": [ROW | each]}) for each in odd]:
        assert post(body=body)[0] in (400, 422), body[:50]
    assert post(body=b"", headers={"Content-Length": str(2**30)})[0] == 413


def encoders():
    return make_column_transformer(
        (SimpleImputer(), ["age"]),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()),
            ["ward"],
        ),
        (OneHotEncoder(), ["floor", "insured"]),
        (CountVectorizer(), "note"),
    )


@pytest.mark.parametrize("is_outermost", [False, True])
def test_text_categories_and_nulls(is_outermost):
    model = make_pipeline(encoders(), CHOW)
    if is_outermost:
        model = RejectOptionClassifier(make_pipeline(encoders(), LogisticRegression()))
    with served(model.fit(MIXED, y)) as post:
        assert_replies_as_the_model(post, model, MIXED)
    # A Pipeline's encoders keep no record of types that the server may read.
    with served(model, example=None if is_outermost else {"ward": "icu"}) as post:
        status, reply = post([records(MIXED)[0] | {"ward": 3}])
        assert (status, reply["detail"][0]["loc"][-1]) == (422, "ward")


def test_lightgbm_behind_a_veto():
    frame = MIXED.astype({"ward": "category", "note": "category"})
    boosting = LGBMClassifier(n_estimators=30, verbose=-1)
    model = RejectOptionClassifier(boosting, veto=NoveltyDetector()).fit(frame, y)
    with served(model) as post:
        assert_replies_as_the_model(post, model, frame)
        row = records(frame)[0]
        _, reply = post([row, row | {"ward": "roof"}, dict.fromkeys(row)])
    assert [each["reason"] == "veto" for each in reply] == [False, True, True]
    assert reply[1]["confidence"] is None


def test_a_huge_integer_spoils_no_other_row():
    frame = (10 * FRAME).astype(int).set_axis(list("abcd"), axis=1)
    boosting = LGBMClassifier(n_estimators=3, verbose=-1)
    with served(RejectOptionClassifier(boosting).fit(frame, y)) as post:
        row = records(frame)[0]
        assert post([row, row | {"a": 2**64}])[1][0] == post([row])[1][0]


def test_a_learner_says_what_to_order():
    model = ExploratoryLearner(CHOW, candidates=["model_config"], budget_ratio=1)
    blank = FRAME.assign(model_config=np.nan)
    with served(model.fit(FRAME, y)) as post:
        assert_replies_as_the_model(post, model, FRAME)
        reply = post(records(blank))[1]
    orders = [each["order_next"] for each in reply]
    assert orders == model.required_features(blank).tolist()
    assert set(orders) == {None, "model_config"}
    assert all(each["accepted"] == (each["order_next"] is None) for each in reply)


def test_a_learner_under_a_guarantee_and_a_veto():
    learner = ExploratoryLearner(CHOW, candidates=["model_config"], on_missing="reject")
    observed = make_column_transformer(
        ("drop", ["model_config"]), remainder="passthrough"
    )
    veto = make_pipeline(observed, NoveltyDetector())
    model = RiskThresholdWrapper(learner, max_risk=0.4, veto=veto, random_state=0)
    row = dict.fromkeys(FRAME, 0.0) | {"age": 0.75, "pulse (bpm)": -0.5}
    rows = [row | {"model_config": cell} for cell in (None, 4.0, "failed")]
    with served(model.fit(FRAME, y)) as post:
        reply = pd.DataFrame(post([*rows, rows[0] | {"age": 1e4}])[1])
    assert reply.order_next.notna().tolist() == [True, False, False, False]
    assert reply.reason.tolist() == ["uncertain", "", "veto", "veto"]


def test_a_lab_that_answers_later(tmp_path):
    frame, path = FRAME.iloc[:, :3].assign(id=range(len(y))), tmp_path / "lab.db"
    model = ExploratoryLearner(CHOW, candidates=["lab"], id_column="id", budget_ratio=1)
    model.set_params(oracle=CachedOracle(lambda _, ids: X[ids, 3], path)).fit(frame, y)
    model.set_params(oracle=(store := CachedOracle(None, path)))
    new = frame.assign(id=frame["id"] + 2**60)
    with served(model) as post:
        waiting = [each["order_next"] == "lab" for each in post(records(new))[1]]
        assert 0 < np.mean(waiting) < 1
        store.add("lab", new["id"][waiting], X[waiting, 3])
        assert_replies_as_the_model(post, model, new)


def test_what_cannot_be_served_is_refused_at_start_up():
    initial = FunctionTransformer(
        lambda X: X[["note"]].apply(lambda c: c.str.count("c"))
    )
    own_code = make_pipeline(initial, CHOW).fit(MIXED[["note"]], y)
    for model, example, message in [
        (LogisticRegression().fit(FRAME, y), None, "not a rejector"),
        (RejectOptionClassifier(LogisticRegression()), None, "not fitted"),
        (own_code, {"note": 3}, "failed on the example"),
        (own_code, ["fine"], "must be a frame, or a dict"),
    ]:
        with pytest.raises(SystemExit, match=message):
            make_app(model, example)
    for example in None, {"note": "fine"}:
        with served(own_code, example=example) as post:
            assert post([{"note": "chest pain"}])[0] == 200
