"""Each estimator with only the facts of the job, beside other settings of its own,
and beside a few lines of plain scikit-learn.

No default was chosen on the sets here, but for the learner's. Needs `--data`.
"""

import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import hidden_class
import numpy as np
import priced_tests
from _common import few, load, race, run_parts, show, sized, synthetic
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    CoverageThresholdWrapper,
    DoubleHingeSVM,
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    RejectOptionClassifier,
    decide,
)

SETS = few(("banana", "pima", "bank_marketing", "elec2", "noaa_weather"))
SVM_SETS = "german", "spambase", "magic", "letter", "cod_rna", "adult", "elec2"
COSTS = 0.05, 0.1, 0.2
MODELS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "naive Bayes": GaussianNB(),
    "depth-3 tree": DecisionTreeClassifier(max_depth=3, random_state=0),
    "full tree": DecisionTreeClassifier(random_state=0),
    "5-NN": KNeighborsClassifier(),
    "forest": RandomForestClassifier(50, random_state=0),
    "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
}
FIVE_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

Rows = tuple[NDArray, NDArray]


def split(name: str, folder: Path | None, seed: int, most: int) -> tuple[Rows, Rows]:
    """Return half of a set but at most so many rows, and up to 10,000 others."""
    warnings.simplefilter("ignore")
    is_made = name == "synthetic"
    X, y = synthetic(sized(200_000, 600), 20) if is_made else load(name, folder)
    n_train = min(len(y) // 2, sized(most, 300))
    rows = np.random.default_rng(seed).permutation(len(y))[: n_train + 10_000]
    train, test = np.split(rows, [n_train])
    X = StandardScaler().fit(X[train]).transform(X)
    return (X[train], y[train]), (X[test], y[test])


def losses_at_each_cost(model: Any, train: Rows, test: Rows) -> list[float]:
    """No calibration depends on the cost, so one fit serves all."""
    proba = model.fit(*train).predict_proba(test[0])
    wrong = proba.argmax(axis=1) != test[1]
    return [np.where(proba.max(axis=1) >= 1 - c, wrong, c).mean() for c in COSTS]


def chow_calls(classifier: Any) -> list[Any]:
    return [
        RejectOptionClassifier(classifier),
        RejectOptionClassifier(classifier, calibration="auto", cv=FIVE_FOLDS),
        RejectOptionClassifier(classifier, calibration=None),
        CalibratedClassifierCV(classifier),
    ]


def chow_cell(kind: str, name: str, folder: Path | None, most: int, seeds: int) -> Any:
    splits = [split(name, folder, seed, most) for seed in few(range(seeds))]
    calls = chow_calls(MODELS[kind])
    return np.mean(
        [[losses_at_each_cost(c, *s) for c in calls] for s in splits], axis=0
    )


def chow(folder: Path | None) -> None:
    """The loss over that of five folds, and at worst over that of rejecting all."""
    columns = "Default", "`calibration=None`", "scikit-learn"
    show("Classifier", *columns, "Worst over rejecting all", header=True)
    lines = [(kind, SETS, 2000, 10) for kind in few(MODELS)]
    lines += [(kind, ["synthetic"], 100_000, 3) for kind in ("naive Bayes", "LightGBM")]
    for kind, sets, most, seeds in lines:
        cells = np.array(
            Parallel(-1)(delayed(chow_cell)(kind, n, folder, most, seeds) for n in sets)
        )
        default, _, raw, plain = (cells / cells[:, [1]]).mean(axis=(0, 2))
        figures = default, raw, plain, (cells[:, 0] / COSTS).max()
        title = kind if sets is SETS else f"{kind}, {most:,} rows"
        show(title, *(f"{each:.3f}" for each in figures))


def speed_cell(kind: str, n_classes: int) -> list[float]:
    n_rows = sized(200_000 if kind == "LightGBM" else 1_000_000, 500)
    X, y = make_classification(
        n_rows, n_informative=8, n_classes=n_classes, random_state=0
    )
    bare = clone(MODELS[kind])
    model = RejectOptionClassifier(bare)
    fits = [partial(each.fit, X[:100_000], y[:100_000]) for each in (model, bare)]
    times = [race(fits, 1 if kind == "LightGBM" else 5)]
    for rows, rounds in (X[:1], 2000), (X, 3):
        calls = partial(model.predict, rows), partial(bare.predict_proba, rows)
        times.append(race(calls, rounds))
    return [ours / theirs for ours, theirs in times]


def speed(folder: Path | None) -> None:
    """Chow's rule over the bare classifier's `fit` and `predict_proba`."""
    columns = "`fit`, 100,000 rows", "`predict`, one row"
    batch = "1,000,000 rows, or 200,000 for LightGBM"
    show("Classifier", *columns, batch, header=True)
    for kind in few(("logistic regression", "naive Bayes", "LightGBM")):
        two, five = speed_cell(kind, 2), speed_cell(kind, 5)
        show(kind, *map("{:.2f} / {:.2f}".format, two, five))


def search_cell(rejector: Any, name: str, folder: Path | None) -> list[float]:
    train, test = split(name, folder, 0, 1000)
    levels = [0.02, 0.1, 0.2, 0.3, 0.45]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", rejector)])
    by_cost = {"model__cost": levels}
    by_both = by_cost | {"model__theta": [None, 0.15]}
    searches = [
        GridSearchCV(pipeline, {"model__theta": levels}),
        GridSearchCV(pipeline, by_cost, n_jobs=2),
        GridSearchCV(pipeline, by_both),
        RandomizedSearchCV(pipeline, by_cost, n_iter=5, random_state=0),
        HalvingGridSearchCV(pipeline, by_cost, random_state=0),
    ]
    losses = []
    for each in searches:
        decision = decide(each.fit(*train), test[0])
        losses.append(
            np.where(decision.accepted, decision.label != test[1], 0.2).mean()
        )
    ratios = np.divide(losses[1:], losses[0])
    return [*ratios, (1 - searches[1].best_score_) / losses[1]]


def search(folder: Path | None) -> None:
    """The test loss at a cost of .2, over that of a grid over theta."""
    columns = "`cost`", "`cost` and `theta`", "randomised", "halving"
    show("Estimator", *columns, "Estimate", header=True)
    chow = RejectOptionClassifier(GaussianNB())
    for rejector in few((chow, KernelRejectionSVM(), DoubleHingeSVM())):
        cells = [search_cell(rejector, name, folder) for name in SETS]
        ratios = (f"{ratio:.3f}" for ratio in np.mean(cells, axis=0))
        show(f"`{type(rejector).__name__}`", *ratios)


def coverage_cell(kind: str, name: str, folder: Path | None, seed: int) -> list[Any]:
    train, (X, y) = split(name, folder, seed, 2000)
    classifier = MODELS[kind]
    answers = []
    for cv in "auto", 0.25:
        model = CoverageThresholdWrapper(classifier, cv=cv, random_state=seed)
        decision = decide(model.fit(*train), X)
        answers.append((decision.label, decision.accepted))
    held_out = cross_val_predict(classifier, *train, cv=5, method="predict_proba")
    proba = clone(classifier).fit(*train).predict_proba(X)
    is_sure = proba.max(axis=1) >= np.quantile(held_out.max(axis=1), 0.2)
    answers.append((proba.argmax(axis=1), is_sure))
    return [
        [(said != y)[kept].mean(), abs(kept.mean() - 0.8)] for said, kept in answers
    ]


def coverage(folder: Path | None) -> None:
    """The selective risk, and the mean miss of a coverage of .8."""
    show("Classifier", "Default", "`cv=0.25`", "Five folds by hand", header=True)
    for kind in few(MODELS):
        jobs = product(SETS, few(range(4)))
        cells = Parallel(-1)(
            delayed(coverage_cell)(kind, n, folder, s) for n, s in jobs
        )
        show(
            kind, *(f"{risk:.4f} / {miss:.3f}" for risk, miss in np.mean(cells, axis=0))
        )


def svm_cell(name: str, folder: Path | None, seed: int, cost: float) -> list[float]:
    train, test = split(name, folder, seed, 1000)
    models = [
        KernelRejectionSVM(cost=cost),
        KernelRejectionSVM(cost=cost, C=10),
        DoubleHingeSVM(cost=cost),
        DoubleHingeSVM(cost=cost, C=10),
        KernelRejectionSVMCV(cost=cost),
        RejectOptionClassifier(SVC(), cost=cost),
    ]
    return [1 - model.fit(*train).score(*test) for model in models]


def svm(folder: Path | None) -> None:
    """The loss over that of an untuned wrapped SVC, at costs of .1, .2 and .3."""
    columns = "`KernelRejectionSVM`", "with `C=10`", "`DoubleHingeSVM`", "with `C=10`"
    show("Set", *columns, "`KernelRejectionSVMCV`", header=True)
    lines = []
    for name in few(SVM_SETS):
        jobs = few(list(product(range(2), (0.1, 0.2, 0.3))))
        cells = np.array(
            Parallel(-1)(delayed(svm_cell)(name, folder, *j) for j in jobs)
        )
        lines.append((cells[:, :-1] / cells[:, -1:]).mean(axis=0))
        show(name, *(f"{ratio:.2f}" for ratio in lines[-1]))
    show("mean", *(f"{ratio:.3f}" for ratio in np.mean(lines, axis=0)))


def thyroid_cell(task: priced_tests.Task, seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    train, test = priced_tests.split(task, seed)
    X, y = task.X.loc[test], task.y[test]
    forest = RejectOptionClassifier(priced_tests.FOREST, cost=0.3, calibration=None)
    learners = [
        priced_tests.learner(task, None, error_cost=1000, random_state=seed),
        priced_tests.learner(task, None, random_state=seed),
        priced_tests.learner(task, forest, error_cost=1000, random_state=seed),
    ]
    totals = []
    for model in learners:
        decision = decide(model.fit(task.X.loc[train], task.y[train]), X)
        loss = np.where(decision.accepted, decision.label != y, 0.3)
        totals.append(np.mean(1000 * loss + model.trace(X).spend))
    loss = 1 - forest.fit(task.X.loc[train], task.y[train]).score(X, y)
    return [*totals, 1000 * loss + task.price(tuple(task.prices))]


def learner(folder: Path | None) -> None:
    """Dollars a patient on thyroid_ann, and the hidden digits."""
    task = priced_tests.read_task("thyroid_ann", folder)
    cells = Parallel(-1)(delayed(thyroid_cell)(task, seed) for seed in few(range(1, 5)))
    columns = "error_cost", "no error_cost", "a forest as layer", "buying everything"
    show("thyroid_ann", *columns, header=True)
    show("dollars", *(f"{total:.1f}" for total in np.mean(cells, axis=0)))

    show("Three-way accuracy", "default", "a fifth, two layers", header=True)
    for name in hidden_class.DRAWS:
        tasks = few(list(hidden_class.views_in_turn(name, folder))[:12])
        accuracies = [
            Parallel(-1)(delayed(hidden_class.measure)(*t, **settings) for t in tasks)
            for settings in ({}, {"budget_ratio": 0.2, "max_layers": 2})
        ]
        show(name, *(f"{each:.3f}" for each in np.mean(accuracies, axis=1)[:, 0]))


if __name__ == "__main__":
    run_parts(__doc__, chow, speed, search, coverage, svm, learner)
