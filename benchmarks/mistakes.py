"""What becomes of each mistake that could void a guarantee, a plan or an audit?

A mistake is made through the public API, once for each seed. It is either refused, or
its model is judged on a population whose chances of an error are known. A bound of 5%
may break in 10% of the runs. `steps` shows which steps without labels can break one,
and `honest` that ordinary use is not refused.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import load, load_frame, parser, show, sized
from _mistakes import MISTAKES, RISK, Mistake, guarantee
from imblearn.pipeline import make_pipeline
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def outcome(function: Mistake, seed: int) -> str:
    warnings.simplefilter("ignore")
    try:
        return "broke" if function(np.random.default_rng(seed)) else "held"
    except ValueError:
        return "refused"


def tally(function: Mistake, runs: int) -> tuple[int, int]:
    """Return how many runs were refused, and how many broke their promise."""
    found = Parallel(-1)(delayed(outcome)(function, seed) for seed in range(runs))
    return found.count("refused"), found.count("broke")


def make(title: str, rng: np.random.Generator) -> bool:
    return MISTAKES[title][0](rng)


def mistakes(folder: Path | None, runs: int) -> None:
    print(f"\nSampling lets a bound break in {binom.ppf(0.99, runs, 0.1):.0f} runs.")
    show("Mistake", "Refused", "Broke", header=True)
    for title, (_, unknowable) in MISTAKES.items():
        if not unknowable:
            show(title, *tally(partial(make, title), runs))
    show("Mistake", "Broke", "Why no program can know", header=True)
    for title, (_, unknowable) in MISTAKES.items():
        if unknowable:
            show(title, tally(partial(make, title), runs)[1], unknowable)


# Steps that read no label.


def wide(rng: np.random.Generator, n_rows: int, width: int) -> tuple[NDArray, NDArray]:
    y = (rng.random(n_rows) < 0.15).astype(int)
    X = rng.standard_normal((n_rows, width), dtype=np.float32)
    X[:, :50] += (0.4 if width < 500 else 0.7) * y[:, None]
    return X, y


def texts(rng: np.random.Generator, n_rows: int, n_words: int) -> tuple[Any, NDArray]:
    """Texts of 25 words, which follow Zipf's law with a tilt for each class."""
    y = rng.integers(2, size=n_rows)
    tilt = np.random.default_rng(0).lognormal(0, 0.4, n_words)
    rates = [tilt**power / np.arange(1, n_words + 1) for power in (1, -1)]
    words = [rng.choice(n_words, (n_rows, 25), p=r / r.sum()) for r in rates]
    chosen = np.where(y[:, None], words[1], words[0])
    return [" ".join(f"w{word}" for word in row) for row in chosen], y


STEPS = {
    "scaling, 800 by 3,000": (StandardScaler(), wide, 3000),
    "PCA, 800 by 160": (PCA(whiten=True), wide, 160),
    "PCA, 800 by 3,000": (PCA(200, random_state=0), wide, 3000),
    "`KernelPCA`, 800 by 80": (KernelPCA(100, kernel="rbf", gamma=0.04), wide, 80),
    "tf-idf, 160 terms": (TfidfVectorizer(max_features=160), texts, 30_000),
    "tf-idf, all words": (TfidfVectorizer(), texts, 30_000),
    "tf-idf, up to three words": (TfidfVectorizer(ngram_range=(1, 3)), texts, 30_000),
}


def after_step(title: str, *, is_hidden: bool) -> Mistake:
    """A step that is fitted by hand and frozen gets past the check."""

    def run(rng: np.random.Generator) -> bool:
        step, draw, size = STEPS[title]
        X, y = draw(rng, 800, size)
        step = FrozenEstimator(clone(step).fit(X)) if is_hidden else clone(step)
        risk = RISK if draw is wide else 2 * RISK
        wrapper = guarantee(rng, LogisticRegression(), max_risk=risk)
        model = make_pipeline(step, wrapper).fit(X, y)
        X, y = draw(rng, 5000, size)
        said = model.predict(X)
        return bool((said != y)[said != -1].sum() > risk * (said != -1).sum())

    return run


def steps(folder: Path | None, runs: int) -> None:
    show("Step, fitted on all rows", "Broke", "In a Pipeline it is", header=True)
    for title in STEPS:
        is_refused = outcome(after_step(title, is_hidden=False), 0) == "refused"
        _, n_broken = tally(after_step(title, is_hidden=True), runs)
        show(title, n_broken, "refused" if is_refused else "allowed")


# Honest use.


def on_real_rows(X: NDArray, y: NDArray, *, is_leaky: bool) -> Mistake:
    def run(rng: np.random.Generator) -> bool:
        sizes = rng.integers(300, len(y) // 2, size=2)
        old, new, _ = np.split(rng.permutation(len(y)), sizes.cumsum())
        new = old if is_leaky else new
        guarantee(rng, GaussianNB()).fit(X[old], y[old]).certify(X[new], y[new])
        return False

    return run


def on_adult(frame: pd.DataFrame) -> Mistake:
    def run(rng: np.random.Generator) -> bool:
        rows = frame.sample(3000, random_state=rng)
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        prepare = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
        model = make_pipeline(prepare, guarantee(rng, LogisticRegression()))
        grid = {"riskthresholdwrapper__cv": [0.3, 0.5]}
        search = GridSearchCV(model, grid, cv=2, error_score="raise")
        search.fit(rows.drop(columns="target"), rows.target)
        return False

    return run


def honest(folder: Path | None, runs: int) -> None:
    show("Refused", "Honest use", "The rows of `fit` again", header=True)
    n_refused, _ = tally(on_adult(load_frame("adult", folder)), runs)
    show("adult, with an imputer, a scaler and an encoder in a search", n_refused, "")
    for name in "skin", "cod_rna", "spambase", "letter":
        X, y = load(name, folder, keep_duplicates=True)
        share = 1 - len(np.unique(X, axis=0)) / len(X)
        found = [tally(on_real_rows(X, y, is_leaky=leaks), runs)[0] for leaks in (0, 1)]
        show(f"{name}, with {share:.0%} copies", *found)


def main() -> None:
    parts = {part.__name__: part for part in (mistakes, steps, honest)}
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(100, 1))
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    for name in options.parts:
        parts[name](options.data, options.runs)


if __name__ == "__main__":
    main()
