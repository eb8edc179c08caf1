"""Starting the server as a user would, and the files that it loads."""

import json
import pickle
import re
import subprocess
import sys

import joblib
import pytest
import skops.io
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skreject import (
    RejectOptionClassifier,
)
from skreject.serve import make_app
from skreject.serve._files import _is_trusted, load_model
from tests.helpers import is_noisy
from tests.serve.helpers import (
    CHOW,
    FRAME,
    MIXED,
    ROW,
    Client,
    X,
    assert_replies_as_the_model,
    served,
    y,
)


@pytest.mark.parametrize("file", ["model.skops", "model.pkl"])
def test_it_starts_on_loopback(file, tmp_path):
    forest = RandomForestClassifier(5, random_state=0)
    model = make_pipeline(
        StandardScaler(), RejectOptionClassifier(forest, calibration="sigmoid")
    )
    dumps = skops.io.dumps if file.endswith("skops") else pickle.dumps
    (tmp_path / file).write_bytes(dumps(model.fit(FRAME, y)))
    command = [
        sys.executable,
        "-m",
        "skreject.serve",
        file,
        "--port",
        "0",
        "--example",
        json.dumps(ROW),
    ]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **streams) as server:
        try:
            found = (re.search(r"http://(\S+):(\d+)", line) for line in server.stderr)
            host, port = next(filter(None, found)).groups()
            assert host == "127.0.0.1"
            assert_replies_as_the_model(Client(int(port)), model, FRAME)
        finally:
            server.terminate()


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
        load_model(path, [])
    assert load_model(path, ["tests.helpers.is_noisy"]).veto is is_noisy


@pytest.mark.parametrize(
    "name",
    [
        "skreject._base.buyers.Path",
        "skreject.serve._files.load_model",
        "sklearn.datasets._base.clear_data_home",
        "sklearnish.Model",
    ],
)
def test_a_name_is_not_trusted_for_its_prefix_alone(name):
    assert not _is_trusted(name)
    assert _is_trusted("skreject.wrappers._chow.RejectOptionClassifier")


def test_other_files(tmp_path):
    model = clone(CHOW).fit(X, y)
    joblib.dump(model, tmp_path / "model.joblib", compress=3)
    assert load_model(tmp_path / "model.joblib", []).score(X, y) == model.score(X, y)
    # The suffix decides, so that a pickle cannot pass for a safe file.
    (tmp_path / "model.skops").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="cannot be loaded as a skops file"):
        load_model(tmp_path / "model.skops", [])
    with pytest.raises(ValueError, match="runs whatever code"):
        load_model(tmp_path / "model.joblib", ["numpy.dtype"])
    with pytest.raises(ValueError, match="No such file"):
        load_model(tmp_path / "absent.pkl", [])
