"""The whole loop on a real stream: serve, audit twice, update, and replace the file.

It needs `--data`, with elec2. Eight clients go on asking while the file is replaced.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import joblib
import numpy as np
import pandas as pd
from _common import load_frame, parser, show, sized
from _http import Reply, as_request, send
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import AdaptiveThresholdWrapper, decide
from skreject.serve import load

N_FITTED = sized(10_000, 2000)
N_REPLACEMENTS = sized(100, 2)
AUDITED_SHARE = 0.1


@contextmanager
def watching(path: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "skreject.serve", path, "--watch", "--port", "0"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **streams) as server:
        try:
            found = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in server.stderr)
            yield int(next(filter(None, found))[1])
        finally:
            server.terminate()


def fingerprint(port: int) -> str:
    return json.loads(send(port, [as_request("/model")])[0].body)["model"]


def one_each(X: pd.DataFrame) -> list[bytes]:
    rows = zip(X.index.tolist(), X.to_dict("records"), strict=True)
    return [as_request("/predict", {"rows": [row], "ids": [k]}) for k, row in rows]


def as_log(replies: list[Reply]) -> pd.DataFrame:
    answered = [json.loads(each.body)[0] for each in replies if each.status == 200]
    return pd.DataFrame(answered).set_index("id")


def replay(
    port: int, path: Path, X: pd.DataFrame, y: pd.Series
) -> tuple[list[Reply], dict[str, Any], int]:
    """Return the replies, the model of each fingerprint, and the number of audits."""
    rng = np.random.default_rng(0)
    replies, n_audits = [], 0
    models = {fingerprint(port): load(path)}
    for day in np.array_split(X.index, N_REPLACEMENTS):
        new = send(port, one_each(X.loc[day]), 8)
        replies += new
        log = as_log(new).sample(frac=AUDITED_SHARE, random_state=rng).sort_index()
        n_audits += len(log)
        model, ids = load(path), log.index
        for _ in range(2):
            model.update(X.loc[ids], y[ids], log.accepted, ids=ids)
        joblib.dump(model, path.with_suffix(".new"))
        os.replace(path.with_suffix(".new"), path)
        while (name := fingerprint(port)) in models:
            time.sleep(0.01)
        models[name] = model
    return replies, models, n_audits


def main() -> None:
    X = load_frame("elec2", parser(__doc__).parse_args().data)
    y = X.pop("target")
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    model = AdaptiveThresholdWrapper(classifier, max_risk=0.2)
    model.fit(X[:N_FITTED], y[:N_FITTED])
    X = X[N_FITTED:]

    with TemporaryDirectory() as folder:
        path = Path(folder, "model.pkl")
        joblib.dump(model, path)
        with watching(path) as port, ThreadPoolExecutor() as pool:
            done = Event()
            others = takewhile(lambda _: not done.is_set(), cycle(one_each(X)))
            meanwhile = pool.submit(send, port, others, 8)
            try:
                replies, models, n_audits = replay(port, path, X, y)
            finally:
                done.set()
            replies += meanwhile.result()
        counted = load(path).history_.audits.sum()

    log = as_log(replies)
    n_same = 0
    for name, said in log.groupby("model"):
        local = decide(models[name], X.loc[said.index])
        is_same = (said.accepted == local.accepted) & (said.best_guess == local.label)
        n_same += is_same.sum()
    titles = "as the named model decides", "models", "audits", "counted"
    show("requests", "answered", *titles, header=True)
    show(len(replies), len(log), n_same, len(models), n_audits, counted)


if __name__ == "__main__":
    main()
