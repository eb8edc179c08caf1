"""Digits with a hidden class: predicting it, noticing it, and giving it a name.

Each shuffle deals the ten digits to two known classes and a hidden one, whose training
labels are random. 600 rows train and 1,400 test.
"""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from itertools import product, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _common import MFEAT_VIEWS, few, load, load_frame, race, run_parts, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.metrics import precision_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skreject import ExploratoryLearner, HiddenClassClassifier

N_TRAIN, N_ROWS = sized(600, 200), 2000
DRAWS = sized({"mfeat": 8, "pendigits": 3}, {"mfeat": 1, "pendigits": 1})
REAL = "adult", "australian", "banana", "banknote", "cod_rna", "german", "haberman"
REAL += "magic", "phoneme", "pima", "skin", "spambase"
# The defaults were chosen on shuffles from 100 up.
FIRST = 0


class Task(NamedTuple):
    X: NDArray
    y: NDArray
    #: The class, or -1 for a hidden row.
    truth: NDArray


@cache
def digits(name: str, folder: Path | None) -> tuple[NDArray, NDArray, dict]:
    """Return the rows, their digits, and the columns of each view."""
    if name == "pendigits":  # A view is a quarter of the pen's path.
        views = {f"quarter {q}": list(range(4 * q, 4 * q + 4)) for q in range(4)}
        return *load(name, folder), views
    frame = load_frame(name, folder)
    labels = frame.pop("target").to_numpy()
    views = {
        view: np.flatnonzero(frame.columns.str.startswith(view)).tolist()
        for view in MFEAT_VIEWS
    }
    return frame.to_numpy(float), labels, views


def shuffle(
    name: str,
    folder: Path | None,
    draw: int,
    *,
    n_hidden: int = 4,
    n_known: int = 2,
    lean: float | None = None,
    noise: float = 0.0,
) -> Task:
    """Deal the digits. `lean` is the share of hidden rows that get the label 1."""
    (X, labels, _), rng = digits(name, folder), np.random.default_rng(FIRST + draw)
    roles = sorted(k % n_known for k in range(10 - n_hidden)) + [-1] * n_hidden
    role, rows = rng.permutation(roles), rng.permutation(len(X))[:N_ROWS]
    truth, guesses = role[labels[rows]], rng.integers(n_known, size=N_ROWS)
    y = np.where(truth >= 0, truth, rng.random(N_ROWS) < lean if lean else guesses)
    return Task(X[rows], np.where(rng.random(N_ROWS) < noise, 1 - y, y), truth)


def views_in_turn(name: str, folder: Path | None) -> Iterator[tuple[Task, dict]]:
    """Yield each shuffle with each view observed, and the others as candidates."""
    views = digits(name, folder)[2]
    for draw in range(DRAWS[name]):
        task = shuffle(name, folder, draw)
        for observed in few(views):
            yield task, {view: c for view, c in views.items() if view != observed}


def fit_learner(task: Task, candidates: dict, **settings: Any) -> ExploratoryLearner:
    warnings.filterwarnings("ignore", "There is one layer|Next to every row")
    model = ExploratoryLearner(candidates=candidates, random_state=0, **settings)
    return model.fit(task.X[:N_TRAIN], task.y[:N_TRAIN])


def precision_and_recall(truth: NDArray, predicted: NDArray) -> list[float]:
    scores = precision_score, recall_score
    return [score(truth == -1, predicted == -1, zero_division=0) for score in scores]


def measure(task: Task, candidates: dict, **settings: Any) -> list[float]:
    model, X = fit_learner(task, candidates, **settings), task.X[N_TRAIN:]
    predicted, truth = model.predict(X), task.truth[N_TRAIN:]
    buys = (model.trace(X).layer > 0).mean()
    return [(predicted == truth).mean(), *precision_and_recall(truth, predicted), buys]


def layers(folder: Path | None) -> None:
    """Three-way accuracy: a hidden row is right if it is rejected."""
    methods: dict[str, dict[str, Any]] = {
        '`"latent"`': {"estimator": "latent"},
        "the default": {},
        "the paper's procedure": {"selection": "train", "max_layers": 2},
        "uniform allocation": {"strategy": "uniform"},
    }

    def means(name: str, **settings: Any) -> NDArray:
        tasks = views_in_turn(name, folder)
        table = Parallel(-1)(delayed(measure)(*task, **settings) for task in tasks)
        return np.mean(table, axis=0)

    show("Set", "Method", "Budget ratio .1", ".2", ".3", header=True)
    for name, (method, settings) in product(few(DRAWS), methods.items()):
        ratios = sized((0.1, 0.2, 0.3), (0.5,))
        cells = (means(name, budget_ratio=ratio, **settings) for ratio in ratios)
        show(name, method, *starmap("{:.3f} ({:.2f}, {:.2f}), {:.0%}".format, cells))
    show("With nothing bought", "latent", "default", header=True)
    for name in DRAWS:
        alone = partial(means, name, max_layers=1, accept_accuracy=None)
        show(name, *(f"{alone(estimator=each)[0]:.3f}" for each in ("latent", None)))


def speed(folder: Path | None) -> None:
    """The time of a latent fit over a default one, and its growth with the rows."""
    show("Set", "budget ratio", "latent, s", "over the default", header=True)
    for name in few(DRAWS):
        tasks = list(views_in_turn(name, folder))[:12]
        fit_learner(*tasks[0])  # Loads the compiled code.
        for ratio in sized((0.1, 0.2, 0.3), (0.5,)):
            fits = [
                [
                    partial(fit_learner, *task, estimator=layer, budget_ratio=ratio)
                    for layer in ("latent", None)
                ]
                for task in tasks
            ]
            latent, default = np.mean([race(pair, 1) for pair in fits], axis=0)
            show(name, ratio, f"{latent:.2f}", f"{latent / default:.2f}")


def weigh(task: Task) -> list[float]:
    """Return whether a class is found, the miss of its share, and the test accuracy."""
    X = StandardScaler().fit(task.X[:N_TRAIN]).transform(task.X)
    model = HiddenClassClassifier().fit(X[:N_TRAIN], task.y[:N_TRAIN])
    miss = abs(model.hidden_share_ - (task.truth[:N_TRAIN] == -1).mean())
    tested = slice(N_TRAIN if len(X) > N_TRAIN else 0, None)
    return [model.found_, miss, (model.predict(X[tested]) == task.truth[tested]).mean()]


def gaussians(draw: int) -> Task:
    rng = np.random.default_rng(FIRST + draw)
    y, X = (
        rng.integers(2, size=N_TRAIN),
        rng.normal(size=(N_TRAIN, (2, 5, 20)[draw % 3])),
    )
    X[:, 0] += (1, 2, 3, 4)[draw % 4] * y
    return Task(X, y, y)


def real(name: str, folder: Path | None, draw: int) -> Task:
    X, y = load(name, folder)
    rows = np.random.default_rng(FIRST + draw).permutation(len(y))[:N_TRAIN]
    return Task(X[rows], y[rows], y[rows])


def evidence(folder: Path | None) -> None:
    """How often `found_` is true, with a hidden class and without."""
    kinds: dict[str, dict[str, Any]] = {
        f"{10 * k}%": {"n_hidden": k} for k in (2, 3, 4)
    } | {
        "40%, labelled 80/20": {"lean": 0.8},
        "40%, three known classes": {"n_known": 3},
        "40%, and 5% label noise": {"noise": 0.05},
    }
    columns = "found", "miss", "accuracy"
    titles = (f"{name}: {column}" for name in DRAWS for column in columns)
    show("Hidden rows", *titles, header=True)
    for kind, settings in few(kinds).items():
        cells = []
        for name in DRAWS:
            tasks = (shuffle(name, folder, draw, **settings) for draw in few(range(15)))
            found, miss, right = np.transpose(Parallel(-1)(map(delayed(weigh), tasks)))
            misses = f"{miss[found > 0].mean():.3f}" if found.any() else ""
            cells += f"{found.sum():.0f}", misses, f"{right.mean():.3f}"
        show(kind, *cells)
    controls = {
        f"digits, {noise:.0%} label noise": [
            shuffle(name, folder, draw, n_hidden=0, noise=noise)
            for name in DRAWS
            for draw in range(10)
        ]
        for noise in (0, 0.05, 0.1, 0.2)
    }
    controls["overlapping Gaussians"] = [gaussians(draw) for draw in range(36)]
    controls["real sets"] = [real(name, folder, d) for name in REAL for d in range(3)]
    show("No hidden class", "found", header=True)
    for kind, control in controls.items():
        found = np.transpose(Parallel(-1)(map(delayed(weigh), few(control))))[0]
        show(kind, f"{found.sum():.0f} of {len(found)}")


def name_it(task: Task, candidates: dict) -> list[float]:
    """Relabel the suspected rows, and fit a plain classifier on the columns bought."""
    learner = fit_learner(task, candidates, estimator="latent", budget_ratio=0.3)
    unbought = [
        c for v in candidates if v not in learner.selected_ for c in candidates[v]
    ]
    X = np.delete(task.X, unbought, axis=1)
    y = np.where(learner.hidden_proba_ > 0.5, -1, task.y[:N_TRAIN])
    model = make_pipeline(StandardScaler(), SVC(C=10)).fit(X[:N_TRAIN], y)
    return precision_and_recall(task.truth[N_TRAIN:], model.predict(X[N_TRAIN:]))


def relabel(folder: Path | None) -> None:
    """The new class's test precision and recall, once it has a name."""
    tasks = views_in_turn("mfeat", folder)
    table = np.array(Parallel(-1)(delayed(name_it)(*task) for task in tasks))
    show("mfeat", "precision", "recall", header=True)
    for name, figures in ("mean", table.mean(axis=0)), ("least", table.min(axis=0)):
        show(name, *(f"{value:.3f}" for value in figures))


if __name__ == "__main__":
    run_parts(__doc__, layers, speed, evidence, relabel)
