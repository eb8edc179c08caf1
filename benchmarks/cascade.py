"""Logistic regression before boosting, which costs .02 of an error a row."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from skfb.ensemble import ThresholdCascadeClassifier
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import CascadeClassifier, RejectOptionClassifier

SETS = "adult", "cod_rna", "letter", "magic", "pendigits", "phoneme", "pima"
SETS += "skin", "spambase", "thyroid_ann"
PRICE, COST, MOST_ROWS, N_SPLITS = 0.02, 0.2, sized(5000, 300), sized(3, 1)
# From stopping every row at the first stage to stopping none.
THRESHOLDS = np.hstack([np.arange(0, 0.99, 0.01), 1 - np.logspace(-2, -5, 7), 1])


def risk(proba: NDArray, y: NDArray) -> float:
    answers = proba.max(axis=1) >= 1 - COST
    return np.where(answers, proba.argmax(axis=1) != y, COST).mean()


class Remembered(BaseEstimator):
    """A fitted stage's test probabilities, looked up by row number."""

    def __init__(self, model: Any, X: NDArray) -> None:
        self.classes_, self.proba = model.classes_, model.predict_proba(X)

    def fit(self, X: NDArray, y: NDArray) -> None:
        raise NotImplementedError

    def predict_proba(self, X: NDArray) -> NDArray:
        return self.proba[X[:, 0]]


def fallback(stages: list[Remembered], y: NDArray, threshold: float) -> float:
    """Return the total of scikit-fallback's cascade, with Chow's rule on its output."""
    cascade = ThresholdCascadeClassifier(stages, [threshold], prefit=True)
    proba = cascade.predict_proba(np.arange(len(y))[:, None])
    return risk(np.asarray(proba), y) + PRICE * proba.ensemble_mask[:, 1].mean()


def one_split(X: NDArray, y: NDArray, seed: int) -> tuple[list, list, list]:
    """Return our total and share that pays, and the peers' totals at each setting."""
    warnings.simplefilter("ignore", UserWarning)
    size = min(len(y) // 2, MOST_ROWS)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=size, stratify=y, random_state=seed
    )
    X_test, y_test = X_test[:20_000], y_test[:20_000]
    stages = {
        "line": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "boosting": HistGradientBoostingClassifier(random_state=0),
    }
    ours = CascadeClassifier(
        list(stages.items()), prices={"boosting": PRICE}, cost=COST, random_state=seed
    ).fit(X, y)
    lines, boosters = (
        [
            Remembered(RejectOptionClassifier(stage, calibration=c).fit(X, y), X_test)
            for c in (None, "auto")
        ]
        for stage in stages.values()
    )
    alone = [risk(stage.proba, y_test) for stage in lines + boosters]
    pairs = [[line, booster] for line in lines for booster in boosters]
    peer = [fallback(pair, y_test, level) for pair in pairs for level in THRESHOLDS]
    pays = (ours.trace(X_test).spend > 0).mean()
    return [1 - ours.score(X_test, y_test), pays], alone, peer


def main(folder: Path | None) -> None:
    columns = "logistic", "boosting", "cascade", "rows that pay", "over the better"
    show("Set", *columns, "scikit-fallback", header=True)
    ratios = []
    for name in few(SETS):
        X, y = load(name, folder)
        runs = Parallel(n_jobs=-1)(delayed(one_split)(X, y, s) for s in range(N_SPLITS))
        (ours, pays), alone, peer = (
            np.mean(p, axis=0) for p in zip(*runs, strict=True)
        )
        # Each peer gets its best setting, chosen with the test rows in view.
        line, boosting = alone[:2].min(), alone[2:].min() + PRICE
        ratios.append([ours / min(line, boosting), ours / peer.min()])
        totals = (f"{total:.4f}" for total in (line, boosting, ours))
        show(name, *totals, f"{pays:.0%}", f"{ratios[-1][0]:.3f}", f"{peer.min():.4f}")
    for what, column in zip(
        ("the better", "fallback"), np.transpose(ratios), strict=True
    ):
        print(f"Over {what}: mean {column.mean():.3f}, worst {column.max():.3f}")


if __name__ == "__main__":
    main(parser(__doc__).parse_args().data)
