"""Test rejection risk of each calibration, over that of the best one in hindsight.

The best is taken among None and the three named methods, for each set, classifier and
cost. Half of a set's rows are fitted on, at most 3,000, and at most 10,000 test. Two
more peers run at several settings, and the best is picked with the test rows in view.
probmetrics needs PyTorch, so it is in no extra, and runs only if it is installed.
"""

import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, parser, seconds, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from venn_abers import VennAbersCalibrator

from skreject import PrecomputedClassifier, RejectOptionClassifier

SETS = """adult cod_rna german letter magic pendigits phoneme spambase thyroid_ann
vehicle australian mfeat skin"""
OUTPUTS = "cifar10_logits", "agnews_gpt2"
COSTS = 0.02, 0.1, 0.2
METHODS = None, "temperature", "sigmoid", "isotonic", "auto"
MODELS = {
    "logistic regression": make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000)
    ),
    "forest": RandomForestClassifier(random_state=0),
    "naive Bayes": GaussianNB(),
}
STORED = "a network's outputs"
#: The strengths of probmetrics' penalty, as multiples of its default.
PENALTIES = 1, 0.3, 3


def risks(proba: NDArray, y: NDArray) -> list[float]:
    """No calibration depends on the cost, so one fit serves all three."""
    wrong = proba.argmax(axis=1) != y
    sureness = proba.max(axis=1)
    return [np.where(sureness >= 1 - c - 1e-11, wrong, c).mean() for c in COSTS]


def venn_abers(held_out: NDArray, y: NDArray, new: NDArray) -> Iterator[NDArray]:
    for kind in "one_vs_one", "one_vs_all":
        # The pairs of over ten classes would take minutes.
        kind = kind if new.shape[1] <= 10 else "one_vs_all"
        rows: dict[str, Any] = {"p_cal": held_out, "y_cal": y, "p_test": new}
        yield VennAbersCalibrator().predict_proba(**rows, va_type=kind)


def probmetrics(held_out: NDArray, y: NDArray, new: NDArray) -> Iterator[NDArray]:
    """Yield its structured matrix scaling, or for two classes what it advises."""
    if not find_spec("probmetrics"):
        yield from [new] * len(PENALTIES)
        return
    from probmetrics.calibrators import SMSCalibrator, get_calibrator

    for penalty in PENALTIES:
        kinds = "intercept", "diagonal", "off_diagonal"
        calibrator = SMSCalibrator(**{f"lambda_{kind}": penalty for kind in kinds})
        if new.shape[1] == 2:
            calibrator = get_calibrator("logistic")
        yield calibrator.fit(held_out, y).predict_proba(new)


def one_split(X: NDArray, y: NDArray, kind: str, seed: int) -> tuple[list, list]:
    """Return the risks of our methods and of the peers' settings, and our fit times."""
    warnings.simplefilter("ignore")
    n_train = min(len(y) // 2, sized(3000, 200))
    rows = np.random.default_rng(seed).permutation(len(y))[: n_train + 10_000]
    train, test = np.split(rows, [n_train])
    classifier = MODELS.get(kind, PrecomputedClassifier("logits"))
    models = [RejectOptionClassifier(classifier, calibration=m) for m in METHODS]
    times = [seconds(model.fit, X[train], y[train]) for model in models]
    found = [model.predict_proba(X[test]) for model in models]

    # The peers get what "auto" does: all rows out of fold, and then the refitted model.
    held_out = softmax(X[train], axis=1)
    if kind != STORED:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        held_out = cross_val_predict(
            clone(classifier), X[train], y[train], cv=folds, method="predict_proba"
        )
    for peer in venn_abers, probmetrics:
        found += peer(held_out, y[train], found[0])
    return [risks(proba, y[test]) for proba in found], times


def measure(name: str, folder: Path | None, kind: str, seeds: int) -> tuple[Any, ...]:
    """Return the number of classes, the mean risks and the median times."""
    X, y = load(name, folder)
    found, times = zip(*(one_split(X, y, kind, s) for s in range(seeds)), strict=True)
    return y.max() + 1, np.mean(found, axis=0), np.median(times, axis=0)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=few(SETS.split()))
    arguments.add_argument("--seeds", type=int, default=sized(3, 1))
    options = arguments.parse_args()
    cells = [*product(options.sets, MODELS)]
    cells += product(few(OUTPUTS) if options.data else [], [STORED])
    results = Parallel(-1)(
        delayed(measure)(name, options.data, kind, options.seeds)
        for name, kind in cells
    )
    n_classes, found, times = map(np.array, zip(*results, strict=True))
    names, kinds = np.transpose(cells)

    ratios = found / found[:, : len(METHODS) - 1].min(axis=1, keepdims=True)
    ours, *peers = np.split(ratios, [len(METHODS), -len(PENALTIES)], axis=1)
    best = [own[:, [own.mean(axis=(0, 2)).argmin()]] for own in peers]
    if not find_spec("probmetrics"):
        best[-1] *= np.nan
    ratios = np.hstack([ours, *best])

    lines = {kind: kinds == kind for kind in dict.fromkeys(kinds)}
    is_linear = lines["logistic regression"]
    lines["logistic regression, three classes or more"] = is_linear & (n_classes > 2)
    lines["the same on pendigits"] = is_linear & (names == "pendigits")
    titles = (f"`{method!r}`".replace("'", '"') for method in METHODS)
    show("R_c over the best", *titles, "Venn-Abers", "probmetrics", header=True)
    for title, own in lines.items():
        if own.any():
            show(title, *(f"{r:.2f}" for r in ratios[own].mean(axis=(0, 2))))
    show("mean", *(f"{r:.3f}" for r in ratios.mean(axis=(0, 2))))
    show("worst cell", *(f"{r:.2f}" for r in ratios.max(axis=(0, 2))))
    slower = (times / times[:, [METHODS.index("sigmoid")]])[kinds != STORED].mean(
        axis=0
    )
    show('fit time over that of `"sigmoid"`', *(f"{r:.2f}" for r in slower), "", "")
    cell, cost = np.unravel_index(ours[:, -1].argmax(), ours[:, -1].shape)
    print(f'\nThe worst cell of "auto" is {cells[cell]} at c = {COSTS[cost]}.')


if __name__ == "__main__":
    main()
