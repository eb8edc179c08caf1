"""Classes that are planted in real tables, with skew and useless columns.

A task takes up to four classes and 700 rows of a table, and files one class at random
under the others. It needs `--data`.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from _common import few, load, load_frame, run_parts, seconds, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from skreject import ExploratoryLearner, HiddenClassClassifier

TABLES = "thyroid_ann", "letter", "vehicle", "wine", "cifar10_logits", "adult"
TWO_CLASSES = "australian", "banknote", "german", "magic", "phoneme", "pima", "spambase"
FORMS = "As is", "Skewed", "20 noise columns", "Both"
N_ROWS, N_DRAWS = sized((700, 3), (150, 1))
#: The rows, their labels, and a mask of the hidden ones.
Task = tuple[NDArray, NDArray, NDArray]


@cache
def table(name: str, folder: Path | None) -> tuple[NDArray, NDArray]:
    if name == "wine":
        return load_wine(return_X_y=True)
    if name == "adult":  # Its own label has two classes, so the household role is used.
        frame = load_frame(name, folder).drop_duplicates().dropna()
        role = frame.pop("relationship")
        codes = frame.apply(lambda column: np.unique(column, return_inverse=True)[1])
        keep = role.isin(["Husband", "Wife", "Own-child", "Not-in-family"])
        return codes[keep].to_numpy(float), np.unique(role[keep], return_inverse=True)[
            1
        ]
    return load(name, folder)


def spoil(X: NDArray, form: str, rng: np.random.Generator) -> NDArray:
    if form in ("20 noise columns", "Both"):
        X = np.hstack([X, rng.normal(size=(len(X), 20))])
    return np.exp(1.5 * scale(X).clip(-4, 4)) if form in ("Skewed", "Both") else X


def draw_rows(y: NDArray, rng: np.random.Generator) -> NDArray:
    """Return about as many rows of each of up to four classes."""
    classes = rng.permutation(y.max() + 1)[:4]
    each = [rng.permutation(np.flatnonzero(y == k)) for k in classes]
    return rng.permutation(np.hstack([rows[: N_ROWS // len(each)] for rows in each]))


def plant(X: NDArray, y: NDArray, form: str, draw: int) -> Task:
    rng = np.random.default_rng(draw)
    rows = draw_rows(y, rng)
    classes = np.unique(y[rows])
    secret = classes[draw % len(classes)]
    is_hidden = y[rows] == secret
    guesses = rng.choice(classes[classes != secret], len(rows))
    return spoil(X[rows], form, rng), np.where(is_hidden, guesses, y[rows]), is_hidden


def weigh(X: NDArray, y: NDArray, is_hidden: NDArray) -> list[float]:
    """Return the finds with and without scaling, two rankings' AUC, and both times."""
    warnings.simplefilter("ignore")
    auto, plain = HiddenClassClassifier(), HiddenClassClassifier(scaling=None)
    times = seconds(auto.fit, X, y), seconds(plain.fit, scale(X), y)
    forest = RandomForestClassifier(200, oob_score=True, random_state=0).fit(X, y)
    doubt = 1 - forest.oob_decision_function_[y[:, None] == forest.classes_]
    unsure = 1 - forest.oob_decision_function_.max(axis=1)
    aucs = [roc_auc_score(is_hidden, s) for s in (auto.hidden_proba_, doubt, unsure)]
    return [auto.found_, plain.found_, aucs[0], max(aucs[1:]), *times]


def planted(folder: Path | None) -> None:
    columns = *FORMS, "Of 12, standardised only", "AUC", "A forest's"
    show("Table", *columns, header=True)
    slower = []
    for name in few(TABLES):
        X, y = table(name, folder)
        tasks = [plant(X, y, form, draw) for form in FORMS for draw in range(N_DRAWS)]
        runs = np.array(Parallel(-1)(delayed(weigh)(*task) for task in tasks))
        finds = runs[:, 0].reshape(len(FORMS), -1).sum(axis=1).astype(int)
        _, _, auc, forest, auto, plain = runs.mean(axis=0)
        slower.append(auto / plain)
        show(name, *finds, int(runs[:, 1].sum()), f"{auc:.2f}", f"{forest:.2f}")
    print(f"\nIt takes {min(slower):.1f} to {max(slower):.1f} times as long.")


def control_tasks(
    folder: Path | None, noise: float
) -> Iterator[tuple[NDArray, NDArray]]:
    for draw, name in enumerate(few(TABLES + TWO_CLASSES)):
        X, y = table(name, folder)
        for place, form in enumerate(FORMS):
            rng = np.random.default_rng([draw, place, int(100 * noise)])
            rows = draw_rows(y, rng)
            is_flipped = rng.random(len(rows)) < noise
            labels = np.where(is_flipped, rng.permutation(y[rows]), y[rows])
            yield spoil(X[rows], form, rng), labels


def alarms(X: NDArray, y: NDArray) -> bool:
    warnings.simplefilter("ignore")
    return HiddenClassClassifier().fit(X, y).found_


def controls(folder: Path | None) -> None:
    show("Labels drawn at random", "false alarms", header=True)
    for noise in few((0, 0.1, 0.3)):
        tasks = control_tasks(folder, noise)
        found = Parallel(-1)(delayed(alarms)(*task) for task in tasks)
        show(f"{noise:.0%}", f"{sum(found)} of {len(found)}")


def buy(X: NDArray, y: NDArray, names: list[str], draw: int) -> tuple[list, bool]:
    """Hide a class. TSH or FTI is observed, and the other four tests are for sale."""
    warnings.simplefilter("ignore")
    X, y, _ = plant(X, y, "As is", draw)
    observed = "FTI" if draw % 3 == 2 else "TSH"
    tests = {name: [k] for k, name in enumerate(names) if k > 15 and name != observed}
    learner = ExploratoryLearner(
        "latent", candidates=tests, budget_ratio=0.6, random_state=draw
    ).fit(X, y)
    return learner.selected_, learner.found_


def thyroid(folder: Path | None) -> None:
    names = [*load_frame("thyroid_ann", folder).columns[:16], "TSH", "T3", "TT4"]
    names += ["T4U", "FTI"]
    X, y = table("thyroid_ann", folder)
    runs = Parallel(-1)(delayed(buy)(X, y, names, draw) for draw in few(range(18)))
    show("Hidden class", "found", "bought first", header=True)
    for secret in range(3):
        own = runs[secret::3]
        first = [selected[0] if selected else None for selected, _ in own]
        show(secret + 1, f"{sum(found for _, found in own)} of {len(own)}", first)


if __name__ == "__main__":
    run_parts(__doc__, planted, controls, thyroid)
