"""Check that an installed server answers as `decide` does. Run it outside a clone."""

import json
import pickle
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skreject as sk


def cases() -> Iterator[tuple[str, Any, Any]]:
    """Yield a file name, a fitted model and its X. Each kind of X comes up."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = rng.normal(size=(400, 3)) + y[:, None]
    frame = pd.DataFrame(X, columns=["age", "pulse", "lab"])
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta((X[:, 0] > 0.5) * 36, "h")
    dated = frame.assign(seen=seen)
    texts = ["pulse" + " pain" * int(value + 4) for value in X[:, 0]]
    line = LogisticRegression()
    chow = sk.RejectOptionClassifier(line)

    days = make_column_transformer((OneHotEncoder(), ["seen"]), remainder="passthrough")
    risk = sk.RiskThresholdWrapper(make_pipeline(days, line), max_risk=0.25)
    yield "dates.pkl", risk.set_params(random_state=0).fit(dated, y), dated
    yield "texts.skops", make_pipeline(CountVectorizer(), chow).fit(texts, y), texts
    stages = [("rough", LogisticRegression(C=1e-3)), ("fine", line)]
    for model in (
        sk.CoverageThresholdWrapper(line),
        sk.AdaptiveThresholdWrapper(line, max_risk=0.1),
        sk.CascadeClassifier(stages),
        sk.ExploratoryLearner(chow, candidates=["lab"], budget_ratio=1),
    ):
        yield f"{type(model).__name__}.pkl", model.fit(frame, y), frame
    for model in (
        sk.KernelRejectionSVM(),
        sk.KernelRejectionSVMCV(Cs=[3], gammas=["scale"]),
        sk.DoubleHingeSVM(),
        sk.HiddenClassClassifier(),
    ):
        yield f"{type(model).__name__}.skops", model.fit(X, y), X


def as_rows(X: Any) -> list[Any]:
    if isinstance(X, pd.DataFrame):
        return X.to_dict("records")
    return np.asarray(X).tolist()


def ask_server(file: str, rows: list[Any]) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "skreject.serve", file, "--port", "0"]
    body = json.dumps({"rows": rows}, default=pd.Timestamp.isoformat)
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            found = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in server.stderr)
            http = HTTPConnection("127.0.0.1", int(next(filter(None, found))[1]))
            http.request("POST", "/predict", body, {"Content-Type": "application/json"})
            reply = http.getresponse()
            content = json.load(reply)
        finally:
            server.terminate()
    assert reply.status == 200, (file, content)
    return content


if __name__ == "__main__":
    assert "site-packages" in sk.__file__, sk.__file__
    warnings.simplefilter("ignore", UserWarning)
    for file, model, X in cases():
        dumps = skops.io.dumps if file.endswith(".skops") else pickle.dumps
        Path(file).write_bytes(dumps(model))
        replies = pd.DataFrame(ask_server(file, as_rows(X)))
        expected = sk.decide(model, X)
        np.testing.assert_array_equal(replies.best_guess, expected.label)
        np.testing.assert_array_equal(replies.accepted, expected.accepted)
        np.testing.assert_allclose(replies.confidence, expected.confidence, atol=1e-12)
        print(f"{file}: the same answers, {replies.accepted.mean():.0%} accepted")
