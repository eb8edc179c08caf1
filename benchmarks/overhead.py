"""Every estimator's time over that of its bare model, through each way to call it."""

import json
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from _common import few, load_frame, race, run_parts, show, sized, synthetic
from _http import as_request, send, started
from fastapi import Body, FastAPI, Response
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import skreject as sk
from skreject.serve import make_app

TRAINING_ROWS = sized(20_000, 600)
FEW_ROWS = sized(2000, 200)
BATCH = sized(200_000, 100)
#: The server takes at most so many rows in a request.
REQUEST = 10_000


class Family(NamedTuple):
    """A bare model, the estimators to time beside it, and their training rows."""

    bare: Any
    models: dict[str, Any]
    n_rows: int


def families(columns: Any, dense: Any, candidates: list[Any]) -> list[Family]:
    """`columns` prepares X for a classifier, and `dense` for a kernel machine."""
    line = make_pipeline(columns, LogisticRegression())
    wrap = partial(sk.RejectOptionClassifier, line)
    wrappers = {
        "`RejectOptionClassifier`": wrap(),
        "with a `NoveltyDetector`": wrap(veto=sk.NoveltyDetector()),
        "with `LearnedConfidence`": wrap(confidence=sk.LearnedConfidence()),
        "`CoverageThresholdWrapper`": sk.CoverageThresholdWrapper(line),
        "`RiskThresholdWrapper`": sk.RiskThresholdWrapper(line, max_risk=0.15),
        "`AdaptiveThresholdWrapper`": sk.AdaptiveThresholdWrapper(line, max_risk=0.15),
    }
    learner = sk.ExploratoryLearner(wrap(), candidates=candidates)
    stump = make_pipeline(columns, DecisionTreeClassifier(max_depth=2))
    stages = [("stump", stump), ("line", line)]
    cascade = sk.CascadeClassifier(stages, prices={"line": 0.005})
    machines = (
        sk.KernelRejectionSVM(C=10),
        sk.DoubleHingeSVM(C=10),
        sk.KernelRejectionSVMCV(),
        sk.HiddenClassClassifier(),
    )
    kernels = {f"`{type(m).__name__}`": make_pipeline(dense, m) for m in machines}
    both_stages = VotingClassifier(stages, voting="soft")
    return [
        Family(line, wrappers, TRAINING_ROWS),
        Family(both_stages, {"`CascadeClassifier`": cascade}, TRAINING_ROWS),
        Family(line, {"`ExploratoryLearner`": learner}, FEW_ROWS),
        Family(make_pipeline(dense, SVC(C=10)), kernels, FEW_ROWS),
    ]


def answer(bare: Any, X: Any) -> NDArray:
    """Return the one output from which a bare model's label and confidence follow."""
    has_proba = hasattr(bare, "predict_proba")
    return bare.predict_proba(X) if has_proba else bare.decision_function(X)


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


def time_calls(bare: Any, models: list[Any], X: Any, rounds: int) -> NDArray:
    """Return a row of ratios for `predict`, and one for `decide`."""
    predict = (partial(model.predict, X) for model in models)
    decide = (partial(sk.decide, model, X) for model in models)
    ratios = over_bare(partial(answer, bare, X), *predict, *decide, rounds=rounds)
    return ratios.reshape(2, -1)


def time_servers(bare: Any, models: list[Any], rows: list[Any]) -> list[NDArray]:
    """Return the ratios for requests of one row, and for one of all the rows."""
    single = [as_request("/predict", {"rows": [row]}) for row in rows[:50]]
    full = [as_request("/predict", {"rows": rows})]
    with ExitStack() as servers:
        apps = (bare_app, bare), *((make_app, model) for model in models)
        ports = [servers.enter_context(started(*app))[0] for app in apps]
        return [
            over_bare(*(partial(ask, port, requests) for port in ports), rounds=5)
            for requests in (single, full)
        ]


def rounded(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 1 else 1 if ratio < 10 else 0}f}"


def compare(title: str, table: list[Family], X: Any, y: NDArray, new: Any) -> None:
    show(title, "`fit`", "`predict`", "`decide`", "Server", header=True)
    rows = new[:REQUEST]
    rows = rows.tolist() if isinstance(X, np.ndarray) else rows.to_dict("records")
    for bare, every, n_rows in few(table):
        named = few(every)
        bare, *models = map(clone, (bare, *named.values()))
        fits = (partial(each.fit, X[:n_rows], y[:n_rows]) for each in (bare, *models))
        fit = over_bare(*fits, rounds=3)
        one = time_calls(bare, models, new[:1], rounds=200)
        many = time_calls(bare, models, new, rounds=11 if n_rows > FEW_ROWS else 3)
        pairs = *zip(one, many, strict=True), time_servers(bare, models, rows)
        for k, name in enumerate(named):
            cells = (f"{rounded(one[k])} / {rounded(many[k])}" for one, many in pairs)
            show(name, rounded(fit[k]), *cells)


def array(folder: Path | None) -> None:
    X, y = synthetic(TRAINING_ROWS + BATCH, 20)
    table = families(StandardScaler(), StandardScaler(), candidates=[18, 19])
    compare("Array", table, X, y, new=X[TRAINING_ROWS:])


def frame(folder: Path | None) -> None:
    X = load_frame("adult", folder).sample(frac=1, random_state=0)
    y = X.pop("target").to_numpy()
    X = X.fillna(dict.fromkeys(X.select_dtypes(exclude="number"), "unknown"))
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    dense = clone(columns).set_params(sparse_threshold=0)
    table = families(columns, dense, list(X.select_dtypes("number"))[-3:-1])
    new = X[TRAINING_ROWS:].sample(BATCH, replace=True, random_state=0)
    compare("Frame", table, X, y, new)


def curves(folder: Path | None) -> None:
    rng = np.random.default_rng(0)
    confidence, weights = rng.random((2, sized(10_000_000, 1000)))
    y_true = rng.integers(2, size=len(confidence))
    y_pred = y_true ^ (rng.random(len(confidence)) < 0.4 * (1 - confidence))
    show("10,000,000 rows, over one `argsort`", "unweighted", "weighted", header=True)
    for metric in sk.metrics.risk_coverage_curve, sk.metrics.aurc, sk.metrics.augrc:
        calls = [
            partial(metric, y_true, y_pred, confidence, sample_weight=w)
            for w in (None, weights)
        ]
        ratios = over_bare(confidence.argsort, *calls, rounds=3)
        show(f"`{metric.__name__}`", *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "There is one layer|Next to every row|No hidden")
    run_parts(__doc__, array, frame, curves)
