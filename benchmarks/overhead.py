"""Every estimator's time over that of its bare model, through each way to call it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from _common import load_frame, race, run_parts, show, synthetic
from _http import as_request, send, started
from fastapi import Body, FastAPI, Response
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import skreject as sk
from skreject.serve import make_app

TRAINING_ROWS = 20_000
KERNEL_ROWS = 2000
BATCH = 200_000
#: The server takes at most so many rows in a request.
REQUEST = 10_000

#: A name, an estimator, its bare model and the number of rows that both are fitted on.
Entry = tuple[str, Any, Any, int]


def entries(columns: Any, candidates: list[Any]) -> list[Entry]:
    """Put each estimator round or after `columns`, the step that prepares X."""
    after = partial(make_pipeline, columns)
    line = after(LogisticRegression())
    wrap = partial(sk.RejectOptionClassifier, line)
    stages = [("rough", after(BernoulliNB())), ("line", line)]
    round_line = {
        "`RejectOptionClassifier`": wrap(),
        "with a `NoveltyDetector`": wrap(veto=sk.NoveltyDetector()),
        "with `LearnedConfidence`": wrap(confidence=sk.LearnedConfidence()),
        "`CoverageThresholdWrapper`": sk.CoverageThresholdWrapper(line),
        "`RiskThresholdWrapper`": sk.RiskThresholdWrapper(line, max_risk=0.15),
        "`AdaptiveThresholdWrapper`": sk.AdaptiveThresholdWrapper(line, max_risk=0.15),
        "`CascadeClassifier`": sk.CascadeClassifier(stages, prices={"line": 0.005}),
        "`ExploratoryLearner`": sk.ExploratoryLearner(wrap(), candidates=candidates),
    }
    machines = (
        sk.KernelRejectionSVM(C=10),
        sk.DoubleHingeSVM(C=10),
        sk.KernelRejectionSVMCV(),
        sk.HiddenClassClassifier(),
    )
    svc = after(SVC(C=10))
    return [(name, each, line, TRAINING_ROWS) for name, each in round_line.items()] + [
        (f"`{type(each).__name__}`", after(each), svc, KERNEL_ROWS) for each in machines
    ]


def answer(bare: Any, X: Any) -> NDArray:
    """Return the one output from which a bare model's label and confidence follow."""
    return getattr(bare, "predict_proba", bare.decision_function)(X)


def bare_app(bare: Any) -> FastAPI:
    """Return the quickest route to a bare model. It checks nothing."""
    app = FastAPI()
    as_table = pd.DataFrame if hasattr(bare, "feature_names_in_") else np.array

    @app.post("/predict")
    async def predict(request: Annotated[dict, Body()]) -> Response:
        outputs = answer(bare, as_table(request["rows"])).tolist()
        return Response(json.dumps(outputs), media_type="application/json")

    return app


def ask(port: int, requests: list[bytes]) -> None:
    if any(reply.status != 200 for reply in send(port, requests)):
        raise RuntimeError("A request failed.")


def over_bare(
    bare: Callable[[], Any], *ours: Callable[[], Any], rounds: int
) -> NDArray:
    theirs, *own = race([bare, *ours], rounds)
    return np.divide(own, theirs)


def time_calls(model: Any, bare: Any, X: Any) -> list[NDArray]:
    """Return the ratios of `predict` and `decide`, for one row and for all."""
    calls = partial(answer, bare), model.predict, partial(sk.decide, model)
    return [
        over_bare(*(partial(call, rows) for call in calls), rounds=rounds)
        for rows, rounds in ((X[:1], 200), (X, 3))
    ]


def time_server(model: Any, bare: Any, rows: list[Any]) -> list[float]:
    """Return the ratios for requests of one row, and of as many as are allowed."""
    single = [as_request("/predict", {"rows": [row]}) for row in rows[:50]]
    full = [as_request("/predict", {"rows": rows})]
    with started(bare_app, bare) as (theirs, _), started(make_app, model) as (ours, _):
        return [
            over_bare(partial(ask, theirs, each), partial(ask, ours, each), rounds=5)[0]
            for each in (single, full)
        ]


def compare(title: str, table: list[Entry], X: Any, y: NDArray, new: Any) -> None:
    show(title, "`fit`", "`predict`", "`decide`", "Server", header=True)
    rows = new[:REQUEST]
    rows = rows.tolist() if isinstance(X, np.ndarray) else rows.to_dict("records")
    for name, model, bare, n_rows in table:
        model, bare = clone(model), clone(bare)
        fits = (partial(each.fit, X[:n_rows], y[:n_rows]) for each in (bare, model))
        (fit,) = over_bare(*fits, rounds=3)
        pairs = (
            *np.transpose(time_calls(model, bare, new)),
            time_server(model, bare, rows),
        )
        show(name, f"{fit:.1f}", *(f"{one:.1f} / {many:.1f}" for one, many in pairs))


def array(folder: Path | None) -> None:
    X, y = synthetic(TRAINING_ROWS + BATCH, 20)
    table = entries(StandardScaler(), candidates=[18, 19])
    compare("Array", table, X, y, new=X[TRAINING_ROWS:])


def frame(folder: Path | None) -> None:
    X = load_frame("adult", folder).sample(frac=1, random_state=0)
    y = X.pop("target").to_numpy()
    X = X.fillna(dict.fromkeys(X.select_dtypes(exclude="number"), "unknown"))
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    table = entries(columns, candidates=list(X.select_dtypes("number"))[-3:-1])
    new = X[TRAINING_ROWS:].sample(BATCH, replace=True, random_state=0)
    compare("Frame", table, X, y, new)


def curves(folder: Path | None) -> None:
    rng = np.random.default_rng(0)
    confidence, weights = rng.random((2, 10_000_000))
    y_true = rng.integers(2, size=len(confidence))
    y_pred = y_true ^ (rng.random(len(confidence)) < 0.4 * (1 - confidence))
    show("10,000,000 rows, over one argsort", "unweighted", "weighted", header=True)
    for metric in sk.metrics.risk_coverage_curve, sk.metrics.aurc, sk.metrics.augrc:
        calls = [
            partial(metric, y_true, y_pred, confidence, sample_weight=w)
            for w in (None, weights)
        ]
        ratios = over_bare(confidence.argsort, *calls, rounds=3)
        show(f"`{metric.__name__}`", *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    run_parts(__doc__, array, frame, curves)
