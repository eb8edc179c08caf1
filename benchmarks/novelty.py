"""What NoveltyDetector catches, beside an isolation forest, and what it costs."""

import pickle
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import few, load, load_frame, run_parts, seconds, show, sized
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import NoveltyDetector

SETS = "adult german letter magic mfeat pendigits skin thyroid_ann"
FALSE_RATE, SEEDS = 0.02, sized(10, 1)
FORESTS = [
    IsolationForest(n_estimators=200, max_samples=size, random_state=0)
    for size in (256, 1.0)
]
FACTORS = [
    make_pipeline(StandardScaler(), LocalOutlierFactor(k, novelty=True))
    for k in (5, 20)
]


def caught(model: Any, train: NDArray, ordinary: NDArray, novel: NDArray) -> float:
    """Return the share of novel rows flagged, at the same share of ordinary ones."""
    level = np.quantile(model.fit(train).score_samples(ordinary), FALSE_RATE)
    return (model.score_samples(novel) < level).mean()


def unseen_classes(folder: Path | None) -> None:
    titles = "`NoveltyDetector`", "isolation forest", "local outlier factor"
    show("Set", *titles, header=True)
    for name in few(("letter", "pendigits", "mfeat")):
        (X, y), table = load(name, folder), []
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            is_novel = np.isin(y, rng.choice(y.max() + 1, 2, replace=False))
            train, ordinary = np.array_split(rng.permutation(X[~is_novel]), 2)
            models = NoveltyDetector(random_state=0), *FORESTS, *FACTORS
            table.append([caught(m, train, ordinary, X[is_novel]) for m in models])
        ours, *peers = np.mean(table, axis=0)
        show(name, *(f"{v:.2f}" for v in (ours, max(peers[:2]), max(peers[2:]))))


def garbage(folder: Path | None) -> None:
    X = (
        load_frame("adult", folder)
        .drop(columns="target")
        .sample(frac=1, random_state=0)
    )
    n_train = sized(30_000, 1000)
    train, test = X[:n_train], X[n_train:][:3000]
    model = NoveltyDetector(random_state=0).fit(train)
    faults = {"none": test, "all missing": test.mask(np.ones(test.shape, dtype=bool))}
    for name in X.select_dtypes("number"):
        # A hundred times 0 is no fault.
        rows = test[test[name] != 0]
        faults[f"{name} times 100"] = rows.assign(**{name: 100 * rows[name]})
    for name in X.select_dtypes(exclude="number"):
        faults[f"unseen {name}"] = test.assign(**{name: "?!"})
    show("fault in adult", "rows", "flagged", header=True)
    for name, rows in faults.items():
        show(name, len(rows), f"{(model.predict(rows) == -1).mean():.3f}")


def false_rate(folder: Path | None) -> None:
    shares = 0.002, 0.01, 0.05
    show("Set", "Training rows", *shares, header=True)
    for name in few(SETS.split()):
        X = load_frame(name, folder).drop(columns="target")
        n_train, ratios = min(len(X) // 2, 20_000), []
        for share, seed in product(shares, few(range(5))):
            rows = X.sample(min(len(X), 40_000), random_state=seed)
            model = NoveltyDetector(contamination=share, random_state=seed)
            flagged = model.fit(rows[:n_train]).predict(rows[n_train:]) == -1
            ratios.append(flagged.mean() / share)
        means = np.reshape(ratios, (len(shares), -1)).mean(axis=1)
        show(name, f"{n_train:,}", *(f"{mean:.2f}" for mean in means))


def size(folder: Path | None) -> None:
    adult, rng = (
        load_frame("adult", folder).drop(columns="target"),
        np.random.default_rng(0),
    )
    titles = "fit, seconds", "pickle, MB", "10,000 rows, seconds", "one row, ms"
    show("rows", "", *titles, header=True)
    for kind, n_rows in product(["adult", "100 numbers"], sized([10**5, 10**6], [500])):
        X = adult.sample(n_rows, replace=True, random_state=0)
        if kind != "adult":
            X = pd.DataFrame(rng.normal(size=(n_rows, 100)))
        model = NoveltyDetector(random_state=0)
        figures = [
            seconds(model.fit, X),
            len(pickle.dumps(model)) / 1e6,
            seconds(model.predict, X[:10_000]),
            1000 * seconds(model.predict, X[:1], repeat=20),
        ]
        show(f"{n_rows:,}", kind, *(f"{figure:.2g}" for figure in figures))


if __name__ == "__main__":
    run_parts(__doc__, unseen_classes, garbage, false_rate, size)
