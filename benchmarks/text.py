"""A cheap model before a costly one on a budget, and questions that are out of scope.

It needs `--data`, with toxic_two_models.csv.gz and clinc150_embeddings.npz.
"""

import pickle
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, load_frame, race, run_parts, seconds, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from skreject import (
    CascadeClassifier,
    NoveltyDetector,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
)

BUDGET, N_SPLITS, MOST_ROWS = 0.35, sized(20, 1), sized(7000, 1800)
#: Two bounds, the probabilities of the cheap and the costly model, and the labels.
Pair = tuple[tuple[float, float], NDArray, NDArray, NDArray]


def clinc(folder: Path | None) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the embeddings, with each one's intent, domain and split."""
    with np.load(Path(folder or ".", "clinc150_embeddings.npz")) as file:
        X = file["X"].astype(np.float32)
        return X, file["intent"], file["domain"], file["split"]


def pairs(folder: Path | None) -> Iterator[tuple[str, Pair]]:
    """Yield two models' outputs on rows that neither was fitted on."""
    frame = load_frame("toxic_two_models", folder)
    cheap, costly = (expit(np.outer(frame[c], [-1, 1])) for c in ("tfidf", "minilm"))
    yield "tweets: tf-idf, MiniLM", ((0.02, 0.03), cheap, costly, frame.target.values)

    X, intent, domain, split = clinc(folder)
    train, rest = split == "train", np.isin(split, ["val", "test"])
    for name, labels, bounds, models in (
        (
            "intents: 16 columns, 128",
            intent,
            (0.02, 0.05),
            (16, LogisticRegression(C=30)),
        ),
        (
            "domains: linear, 10-NN",
            domain,
            (0.01, 0.02),
            (128, KNeighborsClassifier(10)),
        ),
    ):
        y = np.unique(labels[domain != "oos"]).searchsorted(labels)
        width, large = models
        small = LogisticRegression(C=30, max_iter=500).fit(X[train, :width], y[train])
        cheap = small.predict_proba(X[rest, :width])
        costly = large.fit(X[train], y[train]).predict_proba(X[rest])
        yield name, (bounds, cheap, costly, y[rest])

    line = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for name, bounds, kind, large in (
        (
            "magic",
            (0.05, 0.1),
            "boosting",
            HistGradientBoostingClassifier(random_state=0),
        ),
        ("letter", (0.02, 0.05), "forest", RandomForestClassifier(random_state=0)),
    ):
        X, y = load(name, folder)
        cheap, costly = (
            model.fit(X[MOST_ROWS:], y[MOST_ROWS:]).predict_proba(X[:MOST_ROWS])
            for model in (line, large)
        )
        yield f"{name}: linear, {kind}", (bounds, cheap, costly, y[:MOST_ROWS])


def blends_by_hand(cheap: NDArray, costly: NDArray, y: NDArray, fit: NDArray) -> list:
    """Return the probabilities of some blends, which the least sure 35% of rows get."""
    logs = [np.log(proba.clip(min=1e-6)) for proba in (cheap, costly)]
    blends = [costly, (cheap + costly) / 2, softmax(sum(logs) / 2, axis=1)]
    if cheap.shape[1] <= 30:  # With more classes, a stack has too few rows for each.
        both = np.hstack(logs)
        stack = LogisticRegressionCV(Cs=[0.003, 0.03, 1], cv=3, scoring="neg_log_loss")
        blends.append(stack.fit(both[fit], y[fit]).predict_proba(both))
    sureness = cheap.max(axis=1)
    goes_on = sureness < np.quantile(sureness[fit], BUDGET)
    return [np.where(goes_on[:, None], blend, cheap) for blend in blends]


def one_split(pair: Pair, seed: int) -> tuple[list, list]:
    """Return the coverages of ours and of the plain peers, and those of the blends."""
    warnings.simplefilter("ignore")
    bounds, cheap, costly, y = pair
    order = np.random.default_rng(seed).permutation(len(y))
    fit, certify, test = np.split(order, [len(y) // 5, 3 * len(y) // 5])
    classes = np.arange(n_classes := cheap.shape[1])
    stored = partial(PrecomputedClassifier, classes=classes)

    def coverage(model: Any, X: NDArray, rows: NDArray = certify) -> list[float]:
        found = []
        for bound in bounds:
            wrapper = RiskThresholdWrapper(model, max_risk=bound, random_state=seed)
            found.append(decide(wrapper.fit(X[rows], y[rows]), X[test]).accepted.mean())
        return found

    X = np.hstack([cheap, costly])
    stages = [("cheap", stored(columns=classes))]
    stages.append(("costly", stored(columns=classes + n_classes)))
    cascade = CascadeClassifier(
        stages, prices={"costly": 1}, budget=BUDGET, blend=False
    )
    plain = coverage(FrozenEstimator(cascade.fit(X[fit], y[fit])), X)
    cascade.set_params(blend=True).fit(X[fit], y[fit])
    spend = cascade.trace(X[test]).spend.mean()
    ours = [coverage(FrozenEstimator(cascade), X), [spend] * len(bounds)]

    # A model alone has nothing to fit, so it certifies on the rows of both parts.
    every = np.append(fit, certify)
    alone = [coverage(stored(), proba, every) for proba in (cheap, costly)]
    by_hand = [coverage(stored(), p) for p in blends_by_hand(cheap, costly, y, fit)]
    return [*alone, plain, *ours], by_hand


def cascades(folder: Path | None) -> None:
    columns = "cheap alone", "costly alone", "blend by hand", "`blend=False`"
    show("Pair", "Bound", *columns, "cascade", "its spend", header=True)
    for name, pair in islice(pairs(folder), sized(None, 2)):
        runs = Parallel(n_jobs=-1)(delayed(one_split)(pair, s) for s in range(N_SPLITS))
        own, by_hand = (np.mean(part, axis=0) for part in zip(*runs, strict=True))
        for bound, found, best in zip(pair[0], own.T, by_hand.max(axis=0), strict=True):
            figures = *found[:2], best, *found[2:]
            show(name, f"{bound:.0%}", *(f"{figure:.3f}" for figure in figures))


def detector(folder: Path | None) -> None:
    X, intent, domain, split = clinc(folder)
    train, ordinary, strange = split == "train", split == "test", split == "oos_test"
    model = LogisticRegression(C=30, max_iter=500).fit(X[train], intent[train])
    cosine = NoveltyDetector(metric="cosine", contamination=0.02).fit(X[train])
    standardised = NoveltyDetector(contamination=0.02, random_state=0).fit(X[train])
    scores = {
        "default detector": standardised.score_samples(X),
        "top probability": model.predict_proba(X).max(axis=1),
        "cosine search in NumPy": (normalize(X) @ normalize(X[train]).T).max(axis=1),
        "cosine detector": cosine.score_samples(X),
    }
    show("Score", "out-of-scope rows caught at 2% of ordinary ones", header=True)
    for name, score in scores.items():
        show(
            name, f"{(score[strange] < np.quantile(score[ordinary], 0.02)).mean():.3f}"
        )
    flagged = cosine.predict(X) < 0
    print(f"\nIts own threshold flags {flagged[ordinary].mean():.3f} of ordinary rows")
    print(f"and {flagged[domain == 'oos'].mean():.3f} of the others.")

    show("Training rows", "One row", "Over that search", "Fit", "Pickle", header=True)
    rng = np.random.default_rng(0)
    shapes = few(((1000, 384), (15_000, 384), (15_000, 1536)))
    for rows in X[train], *(rng.standard_normal(shape, np.float32) for shape in shapes):
        cosine = NoveltyDetector(metric="cosine", random_state=0)
        fit = seconds(cosine.fit, rows)
        row = rows[:1] + np.float32(0.01)
        works = [partial(cosine.predict, row), partial(search, normalize(rows), row[0])]
        ours, peer = race(works, 300)
        size = len(pickle.dumps(cosine)) / 2**20
        cells = f"{ours * 1e3:.2f} ms", f"{ours / peer:.1f}", f"{fit:.1f} s"
        show(f"{len(rows):,} by {rows.shape[1]:,}", *cells, f"{size:.0f} MiB")


def search(rows: NDArray, row: NDArray) -> float:
    return float((rows @ (row / np.linalg.norm(row))).max())


def out_of_scope(folder: Path | None) -> None:
    X, y, domain, split = clinc(folder)
    train = split == "train"
    line = LogisticRegression(C=30, max_iter=500).fit(X[train], y[train])
    cosine = NoveltyDetector(metric="cosine").fit(X[train])
    # The outputs are stored with the distance, so that each run only has to read them.
    outputs = np.column_stack([line.predict_proba(X), cosine.score_samples(X)])
    stored = PrecomputedClassifier(
        classes=line.classes_, columns=range(len(line.classes_))
    )

    def with_distance(classifier: Any, X: NDArray) -> NDArray:
        return X[:, :-1].max(axis=1) * (1 + X[:, -1])

    bounded = {"max_miss": {"oos": 0.1}}
    settings: dict[str, dict[str, Any]] = {
        "on rows in scope": {},
        "on all rows": {},
        "with `max_miss` too": bounded,
        "and ranked with the distance": bounded | {"confidence": with_distance},
    }
    columns = "In scope, answered", "Out of scope, answered", "Risk"
    show("Certified", *columns, "Test sets over a bound", header=True)
    warnings.simplefilter("ignore")
    for name, options in settings.items():
        runs = []
        for seed in range(N_SPLITS):
            order = np.random.default_rng(seed).permutation(np.flatnonzero(~train))
            certify, test = np.array_split(order, 2)
            if "in scope" in name:
                certify = certify[domain[certify] != "oos"]
            model = RiskThresholdWrapper(stored, max_risk=0.03, random_state=seed)
            model.set_params(**options).fit(outputs[certify], y[certify])
            said = model.predict(outputs[test])
            answered, is_strange = said != "reject", y[test] == "oos"
            risk = (said != y[test])[answered].mean()
            missed = answered[is_strange].mean()
            broke = risk > 0.03 or (bool(options) and missed > 0.1)
            runs.append([answered[~is_strange].mean(), missed, risk, broke])
        *figures, broken = np.mean(runs, axis=0)
        show(name, *(f"{figure:.3f}" for figure in figures), f"{broken:.0%}")


if __name__ == "__main__":
    run_parts(__doc__, cascades, detector, out_of_scope)
