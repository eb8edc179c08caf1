"""Do the promises hold on real outputs that are hostile to rounding?

The models are fitted on 1,500 rows of phoneme, and its other rows are the population.
Each run draws from those with replacement, so a fitted wrapper's true rates are exact
counts. The promise allows 10% of the runs to break any bound.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from _common import load, parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RiskThresholdWrapper,
)

N_TRAIN = 1500
SIZES = sized((500, 3000), (500,))
TARGET = 0.8
MODELS = {
    "full tree": DecisionTreeClassifier(random_state=0),
    "3-NN": KNeighborsClassifier(3),
    "3-tree forest": RandomForestClassifier(3, random_state=0),
    "naive Bayes": GaussianNB(),
}


def side(X: NDArray) -> NDArray:
    return X[:, -1] > 0


def far_out(X: NDArray) -> NDArray:
    return X[:, -2] > 1


BY_CLASS = {0: 0.1, 1: 0.25}
EVERYTHING = {"max_risk": BY_CLASS, "max_miss": {1: 0.2}, "by": side}
POLICIES: dict[str, dict[str, Any]] = {
    "One risk": {"max_risk": 0.12},
    "By class": {"max_risk": BY_CLASS},
    "Misses": {"max_risk": None, "max_miss": {0: 0.1, 1: 0.05}},
    "By subgroup": {"max_risk": 0.12, "by": side},
    "Risk and a miss": {"max_risk": 0.12, "max_miss": {1: 0.15}},
    "All together": EVERYTHING,
    "All, with a veto": EVERYTHING | {"veto": far_out},
}


def populations(folder: Path | None) -> Iterator[tuple[str, Any, NDArray, NDArray]]:
    """Yield each kind of output, with its estimator and the population's X and y."""
    X, y = load("phoneme", folder)
    train = X[:N_TRAIN], y[:N_TRAIN]
    X, y = X[N_TRAIN:], y[N_TRAIN:]
    for title, model in MODELS.items():
        yield title, FrozenEstimator(model.fit(*train)), X, y

    boosting = HistGradientBoostingClassifier(max_iter=400, random_state=0)
    proba = boosting.fit(*train).predict_proba(X)
    outputs = PrecomputedClassifier(classes=[0, 1], columns=[0, 1])
    yield "float32", outputs, np.hstack([proba, X]).astype(np.float32), y

    sure = proba.max(axis=1)
    fifth = np.searchsorted(np.quantile(sure, [0.2, 0.4, 0.6, 0.8]), sure)
    stated = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
    for title, confidence in {
        "five stated levels": 0.6 + fifth / 10,
        "times 10⁻⁷": 1e-7 * sure.round(3),
        "times 10⁷": 1e7 * sure.round(3),
    }.items():
        yield title, stated, np.column_stack([proba.argmax(axis=1), confidence, X]), y


def is_broken(model: Any, X: NDArray, y: NDArray, said: NDArray) -> bool:
    lines = model.certificate_
    for subgroup, bound, label, level in zip(
        lines.subgroup, lines.bound, lines.label, lines.level, strict=True
    ):
        if bound == "max_miss":
            rows = y == label
        else:
            rows = said != -1 if label is None else said == label
        if subgroup is not None:
            rows &= side(X) == subgroup
        if (rows & (said != -1) & (said != y)).sum() > level * rows.sum():
            return True
    return False


def certify(
    estimator: Any, X: NDArray, y: NDArray, policy: str, n_rows: int, runs: int
) -> NDArray:
    """Return the share of runs that broke a bound, and the mean true coverage."""
    warnings.simplefilter("ignore", UserWarning)
    results = []
    for seed in range(runs):
        rows = np.random.default_rng(seed).integers(len(y), size=n_rows)
        model = RiskThresholdWrapper(estimator, random_state=seed, **POLICIES[policy])
        said = model.fit(X[rows], y[rows]).predict(X)
        results.append((is_broken(model, X, y, said), (said != -1).mean()))
    return np.mean(results, axis=0)


def coverage_miss(estimator: Any, X: NDArray, runs: int) -> float:
    """Return the mean absolute miss of the target, with 500 rows to set it."""
    misses = []
    for seed in range(runs):
        rows = np.random.default_rng(seed).integers(len(X), size=500)
        model = CoverageThresholdWrapper(estimator, coverage=TARGET, random_state=seed)
        misses.append((model.fit(X[rows]).predict(X) != -1).mean() - TARGET)
    return float(np.abs(misses).mean())


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(100, 1))
    options = arguments.parse_args()
    show("Outputs", *POLICIES, "Coverage", header=True)
    for title, estimator, X, y in populations(options.data):
        cells = Parallel(-1)(
            delayed(certify)(estimator, X, y, policy, n_rows, options.runs)
            for policy in POLICIES
            for n_rows in SIZES
        )
        cells = np.reshape(cells, (len(POLICIES), len(SIZES), 2))
        texts = [f"{own[:, 0].max():.0%}, {own[-1, 1]:.2f}" for own in cells]
        show(title, *texts, f"{coverage_miss(estimator, X, options.runs):.3f}")
    n_cells = (len(MODELS) + 4) * len(POLICIES) * len(SIZES)
    allowed = binom.ppf(0.95 ** (1 / n_cells), options.runs, 0.1) / options.runs
    print(f"\nAt a true 10%, sampling lets the worst cell reach {allowed:.1%}.")


if __name__ == "__main__":
    main()
