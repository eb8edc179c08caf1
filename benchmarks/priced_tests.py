"""Rejection risk against money spent, on medical tests with their real prices.

Needs --data with NAME.costs.csv (P. Turney's prices, in Canadian dollars). What costs
one dollar is observed. Tests that share a procedure form one candidate, at the price of
the first plus the discounted prices of the others.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import load_frame, parser, show
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import ExploratoryLearner, RejectOptionClassifier

# The cost of a rejection, the first gate's accuracy, and a suitable classifier.
TASKS = {
    "thyroid_ann": (
        0.1,
        0.99,
        RandomForestClassifier(40, max_features=0.5, min_samples_leaf=2),
    ),
    "heart_cleveland": (
        0.3,
        0.9,
        make_pipeline(StandardScaler(), LogisticRegression()),
    ),
}
# heart_cleveland has only 99 test rows, so one split says little.
SPLITS = {"thyroid_ann": 3, "heart_cleveland": 20}


def read_task(name: str, folder: Path) -> tuple[pd.DataFrame, Any, dict, dict]:
    """Return X, y, the candidates and their prices."""
    frame = load_frame(name, folder).dropna().drop_duplicates()
    y = frame.pop("target")
    table = pd.read_csv(folder / f"{name}.costs.csv", index_col="feature")
    frame = frame.drop(columns=table.index[table.cost.isna()])
    table = table[table.cost > 1]
    panel = table.get("group", pd.Series(index=table.index, dtype=object))
    candidates, prices = {}, {}
    for _, tests in table.groupby(panel.fillna(table.index.to_series())):
        key = "+".join(tests.index)
        candidates[key] = list(tests.index)
        prices[key] = (
            tests.cost.iloc[0] + tests.get("discounted_cost", tests.cost).iloc[1:].sum()
        )
    return frame, y > 0 if name == "heart_cleveland" else y, candidates, prices


def main() -> None:
    arguments = parser(__doc__)
    options = arguments.parse_args()
    if options.data is None:
        arguments.error("OpenML does not have the prices, so --data is needed")
    warnings.filterwarnings("ignore", "There is one layer|Next to every row")
    for name, (cost, accuracy, classifier) in TASKS.items():
        X, y, candidates, prices = read_task(name, options.data)
        observed = X.columns.difference(
            [c for group in candidates.values() for c in group]
        )
        layer, full_price = (
            RejectOptionClassifier(classifier, cost=cost),
            sum(prices.values()),
        )
        lines: dict[str, list[list[float]]] = {}
        for seed in range(SPLITS[name]):
            X_train, X_test, y_train, y_test = train_test_split(
                X, y, test_size=1 / 3, stratify=y, random_state=seed
            )
            for title, columns, price in (
                ("nothing", observed, 0),
                ("everything", X.columns, full_price),
            ):
                risk = 1 - layer.fit(X_train[columns], y_train).score(
                    X_test[columns], y_test
                )
                lines.setdefault(f"buy {title}", []).append([price, price, risk])
            for title, estimator, ratio, layers in [
                ("ratio .1", layer, 0.1, 2),
                ("ratio .3", layer, 0.3, 2),
                ("ratio .6", layer, 0.6, 2),
                ("ratio .6, 4 layers", layer, 0.6, 4),
                ("ratio .3, default layer", None, 0.3, 2),
            ]:
                model = ExploratoryLearner(
                    estimator,
                    candidates=candidates,
                    prices=prices,
                    budget_ratio=ratio,
                    max_layers=layers,
                    accept_accuracy=accuracy,
                    cost=cost,
                    random_state=seed,
                ).fit(X_train, y_train)
                spends = [model.spent_ / len(y_train), model.trace(X_test).spend.mean()]
                lines.setdefault(title, []).append(
                    [*spends, 1 - model.score(X_test, y_test)]
                )
        show(
            f"{name}, c = {cost}",
            "$ a training row",
            "$ a test row",
            "test R_c",
            header=True,
        )
        for title, values in lines.items():
            training, test, risk = np.mean(values, axis=0)
            show(title, f"{training:.1f}", f"{test:.1f}", f"{risk:.4f}")


if __name__ == "__main__":
    main()
