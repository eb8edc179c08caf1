"""Dollars a patient, on medical tests with their real prices.

Needs --data with NAME.costs.csv (P. Turney's prices, in Canadian dollars). What costs
one dollar is observed. Tests of one group share a fee, which is their discount.
"""

import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import few, load_frame, run_parts, show
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    CachedOracle,
    ExploratoryLearner,
    PurchaseError,
    RejectOptionClassifier,
)

LINE = make_pipeline(StandardScaler(), LogisticRegression())
FOREST = RandomForestClassifier(
    40, max_features=0.5, min_samples_leaf=2, random_state=0
)
# The classifier, the number of splits, and the dollars of an error, of a referral, and
# of sending a sick patient home if that differs from other errors.
TASKS = {
    "pima": (LINE, 20, [(100, 30), (300, 90), (1000, 300), (500, 200, 2000)]),
    "heart_cleveland": (
        LINE,
        20,
        [(300, 90), (1000, 300), (3000, 900), (500, 200, 2000)],
    ),
    "thyroid_ann": (FOREST, 3, [(300, 30), (1000, 100), (3000, 300), (500, 200, 5000)]),
}


@dataclass
class Task:
    """Patients, with 0 for the healthy, and what their tests cost."""

    X: pd.DataFrame
    y: np.ndarray
    prices: dict[str, float]
    fees: dict[str, tuple[float, list[str]]]

    def price(self, tests: tuple[str, ...]) -> float:
        fees = (fee for fee, members in self.fees.values() if set(members) & set(tests))
        return sum(self.prices[test] for test in tests) + sum(fees)

    def columns(self, tests: tuple[str, ...]) -> list[str]:
        return [c for c in self.X if c in tests or c not in self.prices]


def read_task(name: str, folder: Path | None) -> Task:
    if folder is None:
        raise SystemExit("OpenML does not have the prices, so --data is needed.")
    frame = load_frame(name, folder).dropna().drop_duplicates()
    y = frame.pop("target")
    y = y > 0 if name == "heart_cleveland" else y
    y = y.map({label: k for k, label in enumerate(y.value_counts().index)}).to_numpy()
    table = pd.read_csv(folder / f"{name}.costs.csv", index_col="feature")
    frame = frame.drop(columns=table.index[table.cost.isna()])
    table = table[table.cost > 1]
    prices = table.get("discounted_cost", table.cost)
    fees = {
        group: (round((tests.cost - tests.discounted_cost).iloc[0], 2), [*tests.index])
        for group, tests in (table.groupby("group") if "group" in table else ())
    }
    return Task(frame.reset_index(drop=True), y, prices.to_dict(), fees)


def read_costs(task: Task, error: float, referral: float, miss: float = 0) -> dict:
    matrix = 1 - np.eye(task.y.max() + 1)
    matrix[1:, 0] = miss / error
    return {"cost": referral / error, "cost_matrix": matrix if miss else None}


def fixed_panels(
    task: Task, chow: Any, error: float, train: Any, test: Any
) -> Iterator[float]:
    """Yield the test total of buying nothing, everything, and what greedy selects."""
    X, y, folds = task.X, task.y, StratifiedKFold(5, shuffle=True, random_state=0)

    @cache
    def estimate(tests: tuple[str, ...]) -> float:
        rows = X.loc[train, task.columns(tests)].to_numpy()
        risk = 1 - cross_val_score(chow, rows, y[train], cv=folds).mean()
        return task.price(tests) + error * risk

    chosen: tuple[str, ...] = ()
    while options := [(*chosen, test) for test in task.prices if test not in chosen]:
        if estimate(best := min(options, key=estimate)) >= estimate(chosen):
            break
        chosen = best
    for tests in (), tuple(task.prices), chosen:
        rows = X[task.columns(tests)].to_numpy()
        risk = 1 - clone(chow).fit(rows[train], y[train]).score(rows[test], y[test])
        yield task.price(tests) + error * risk


def learner(task: Task, layer: Any, **settings: Any) -> ExploratoryLearner:
    return ExploratoryLearner(
        layer,
        candidates=list(task.prices),
        prices=task.prices,
        fees=task.fees,
        **settings,
    )


def split(task: Task, seed: int) -> list[np.ndarray]:
    rows = np.arange(len(task.y))
    return train_test_split(rows, test_size=1 / 3, stratify=task.y, random_state=seed)


def one_split(task: Task, classifier: Any, dollars: tuple, seed: int) -> list[list]:
    """Return the totals of all methods, for raw and for calibrated probabilities."""
    warnings.simplefilter("ignore", UserWarning)
    (train, test), error = split(task, seed), dollars[0]
    costs, lines = read_costs(task, *dollars), []
    for calibration in None, "auto":
        chow = RejectOptionClassifier(classifier, calibration=calibration, **costs)
        lines.append([*fixed_panels(task, chow, error, train, test)])
    layer = RejectOptionClassifier(classifier, calibration=None)
    model = learner(task, layer, error_cost=error, random_state=seed, **costs)
    for ratio in 1, 0.2:
        model.set_params(budget_ratio=ratio, max_layers=len(task.prices) + 1)
        model.fit(task.X.loc[train], task.y[train])
        for line in lines:
            line.append(error * (1 - model.score(task.X.loc[test], task.y[test])))
    return lines


def totals(folder: Path | None) -> None:
    show(
        "Set",
        "error, referral, miss",
        "nothing",
        "everything",
        "greedy",
        "learner",
        "over greedy",
        "`budget_ratio=.2`",
        header=True,
    )
    ratios = []
    for name, (classifier, n_splits, cells) in few(TASKS).items():
        task = read_task(name, folder)
        for dollars in few(cells):
            lines = Parallel(n_jobs=-1)(
                delayed(one_split)(task, classifier, dollars, seed)
                for seed in few(range(n_splits))
            )
            # Each peer gets the better of the two, chosen with the test rows in view.
            *peers, ours, frugal = np.mean(lines, axis=0).min(axis=0)
            ratios.append(ours / peers[-1])
            figures = (f"{total:.1f}" for total in (*peers, ours))
            prices = ", ".join(map(str, dollars))
            show(name, prices, *figures, f"{ratios[-1]:.3f}", f"{frugal:.1f}")
    print(f"\nOver greedy: mean {np.mean(ratios):.3f}, worst {max(ratios):.3f}")


def trips(folder: Path | None) -> None:
    """Count the order sheets of a lab that answers later."""
    task = read_task("heart_cleveland", folder)
    train, _ = split(task, 0)
    X, n_sheets = task.X[task.columns(())].reset_index().loc[train], 0
    with tempfile.TemporaryDirectory() as scratch:
        store = CachedOracle(None, Path(scratch, "lab.db"), task.prices)
        layer = RejectOptionClassifier(LINE, cost=0.3, calibration=None)
        model = learner(
            task, layer, oracle=store, id_column="index", error_cost=1000, max_layers=2
        )
        while not hasattr(model, "classes_"):
            try:
                model.fit(X, task.y[train])
            except PurchaseError as error:
                n_sheets += 1
                for name, ids in (error.orders or {}).items():
                    store.add(name, ids, task.X.loc[ids, name])
    history = model.history_
    print(
        f"\n{n_sheets} sheets for {history['round'].max()} rounds, with "
        f"{np.count_nonzero(history['spend'])} orders on them"
    )


if __name__ == "__main__":
    run_parts(__doc__, totals, trips)
