"""Starting the server as a user would, and the files that it loads."""

import json
import os
import pickle
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import joblib
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skreject import (
    AdaptiveThresholdWrapper,
    RejectOptionClassifier,
    decide,
)
from skreject.metrics import make_rejection_scorer
from skreject.serve import load, make_app
from skreject.serve._files import _is_trusted
from tests.helpers import ROOT, is_noisy
from tests.serve.helpers import (
    CHOW,
    FRAME,
    JSON,
    MIXED,
    ROW,
    Client,
    X,
    assert_replies_as_the_model,
    served,
    y,
)

ADDRESS = r"http://(\S+):(\d+) "


@contextmanager
def started(folder, *arguments, **variables):
    """Run the command. Yield its process, a client, and the path of its log."""
    command = [sys.executable, "-m", "skreject.serve", *arguments, "--port", "0"]
    log = folder / "log"
    with (
        log.open("w") as stream,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=stream,
        ) as server,
    ):
        try:
            address = wait_for(lambda: re.search(ADDRESS, log.read_text()))
            assert address[1] == "127.0.0.1"
            yield server, Client(int(address[2])), log
        finally:
            server.kill()


def wait_for(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.01)
    pytest.fail("It never happened.")


def test_it_starts_with_any_concurrency_and_stops_during_a_request(tmp_path):
    forest = RandomForestClassifier(5, random_state=0)
    chow = RejectOptionClassifier(forest, calibration="sigmoid")
    model = make_pipeline(StandardScaler(), chow).fit(FRAME, y)
    skops.io.dump(model, tmp_path / "model.skops")
    arguments = "model.skops", "--example", json.dumps(ROW)
    with (
        started(tmp_path, *arguments, WEB_CONCURRENCY="2") as (server, post, _),
        closing(HTTPConnection("127.0.0.1", post.port)) as slow,
    ):
        slow.request("POST", "/predict", "{", JSON | {"Content-Length": "99"})
        assert_replies_as_the_model(post, model, FRAME)
        server.terminate()
        server.wait(60)


def test_the_loop_of_the_manual_and_a_broken_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/serving.md").read_text("utf-8")
    loop = re.search(r"## The whole loop.*?```py\n(.*?)```", page, re.DOTALL)[1]
    assert len(loop.splitlines()) < 25
    path = tmp_path / "model.pkl"
    model = AdaptiveThresholdWrapper(LogisticRegression(), max_risk=0.1).fit(FRAME, y)
    joblib.dump(model, path)
    cases = FRAME.set_axis([f"case {k}" for k in range(len(y))])
    truth = pd.Series(1 - y, cases.index)[::10]

    with started(tmp_path, "model.pkl", "--watch") as (_, post, log):
        manual = {}
        exec(loop.replace(":8000", f":{post.port}"), manual)
        first = manual["ask"](cases)
        for _ in range(2):
            manual["audit"](cases, first, truth)
        wait_for(lambda: post.get("/model")[1]["debt"])
        model.update(cases[::10], truth, first.accepted[::10], ids=truth.index)
        state = post.get("/model")[1]
        assert state["debt"] == model.debt_
        second = manual["ask"](cases)
        assert set(second.model) == {state["model"]} != set(first.model)
        assert second.accepted.tolist() == decide(model, cases).accepted.tolist()

        whole = path.read_bytes()
        for n, broken in enumerate([whole[:-99], pickle.dumps(CHOW), b""], start=1):
            (tmp_path / "broken").write_bytes(broken)
            os.replace(tmp_path / "broken", path)
            wait_for(lambda n=n: log.read_text().count("was not taken up") >= n)
            assert manual["ask"](cases).equals(second)
        assert "skreject_bad_files_total 3.0" in post.get("/metrics")[1]

        joblib.dump(clone(CHOW).fit(FRAME[["age"]], y), path)
        wait_for(lambda: post.get("/model")[1]["columns"] == ["age"])
        assert "pulse" not in json.dumps(post.get("/openapi.json")[1])


def test_what_cannot_be_served_is_refused_at_start_up():
    initial = FunctionTransformer(
        lambda X: X[["note"]].apply(lambda c: c.str.count("c"))
    )
    own_code = make_pipeline(initial, clone(CHOW).set_params(calibration=None)).fit(
        MIXED[["note"]], y
    )
    for model, example, message in [
        (LogisticRegression().fit(FRAME, y), None, "not a rejector"),
        (RejectOptionClassifier(LogisticRegression()), None, "not fitted"),
        (own_code, {"note": 3}, "failed on the example"),
        (own_code, ["fine"], "must be a frame, or a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_app(model, example)
    for example in None, {"note": "fine"}:
        with served(own_code, example=example) as post:
            assert post([{"note": "chest pain"}])[0] == 200


def test_a_skops_file_may_hold_other_code_only_by_name(tmp_path):
    path = tmp_path / "model.skops"
    skops.io.dump(clone(CHOW).set_params(veto=is_noisy).fit(X, y), path)
    with pytest.raises(ValueError, match=r"--trust 'tests\.helpers\.is_noisy'$"):
        load(path, [])
    assert load(path, ["tests.helpers.is_noisy"]).veto is is_noisy


@pytest.mark.parametrize(
    "name",
    [
        "skreject._base.buyers.Path",
        "skreject.serve._files.load",
        "sklearn.datasets._base.clear_data_home",
        "sklearnish.Model",
        "numpy.load",
        "sklearn.metrics._scorer.partial",
    ],
)
def test_a_name_is_not_trusted_for_its_prefix_alone(name):
    assert not _is_trusted(name)
    assert _is_trusted("skreject.wrappers._chow.RejectOptionClassifier")


def test_a_skops_file_of_scikit_learn_alone_opens(tmp_path):
    steps = make_pipeline(SimpleImputer(), SelectKBest(k=2), CHOW)
    grid = {"rejectoptionclassifier__theta": [0.1, 0.2]}
    model = GridSearchCV(steps, grid, scoring=make_rejection_scorer("f1"), cv=2)
    skops.io.dump(model.fit(FRAME, y), tmp_path / "model.skops")
    with served(load(str(tmp_path / "model.skops"))) as post:
        assert_replies_as_the_model(post, model, FRAME)


def test_other_files(tmp_path):
    model = clone(CHOW).fit(X, y)
    joblib.dump(model, tmp_path / "model.joblib", compress=3)
    assert load(tmp_path / "model.joblib", []).score(X, y) == model.score(X, y)
    # The suffix decides, so that a pickle cannot pass for a safe file.
    (tmp_path / "model.skops").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="cannot be loaded as a skops file"):
        load(tmp_path / "model.skops", [])
    with pytest.raises(ValueError, match="runs whatever code"):
        load(tmp_path / "model.joblib", ["numpy.dtype"])
    with pytest.raises(ValueError, match="No such file"):
        load(tmp_path / "absent.pkl", [])
