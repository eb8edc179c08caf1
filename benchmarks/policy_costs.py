"""Chow's rule on stored outputs, and with costs that differ by row."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load_frame, run_parts, show
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skreject import PrecomputedClassifier, RejectOptionClassifier
from skreject.metrics import rejection_risk

# The rows that have labels, and the cost of a rejection.
OUTPUTS = {"agnews_gpt2": (1000, 0.3), "cifar10_logits": (3000, 0.05)}
# Per unit lent. As in the set's own matrix, one error costs five times the other.
LOSS_A_UNIT = np.array([[0, 0.1], [0.5, 0]])


def stored_outputs(folder: Path | None) -> None:
    if folder is None:
        raise SystemExit("These outputs are not on OpenML. Pass --data.")
    titles = "Raw", "Calibrated, as by default", "its worst split", "Peer"
    show("Outputs", "Labelled rows, c", *titles, header=True)
    for name, (n_labelled, cost) in few(OUTPUTS).items():
        X, table = load_frame(name, folder), []
        y, logits = X.pop("target").to_numpy(), PrecomputedClassifier("logits")
        tuned = LogisticRegressionCV(
            scoring="neg_log_loss",
            l1_ratios=[0],
            max_iter=3000,
            use_legacy_attributes=False,
        )
        models = [
            RejectOptionClassifier(logits, cost=cost, calibration=None),
            RejectOptionClassifier(logits, cost=cost),
            RejectOptionClassifier(
                make_pipeline(StandardScaler(), tuned), cost=cost, calibration=None
            ),
        ]
        for seed in few(range(10)):
            order = np.random.default_rng(seed).permutation(len(y))
            a, b = np.split(order, [n_labelled])
            table.append(
                [1 - m.fit(X.iloc[a], y[a]).score(X.iloc[b], y[b]) for m in models]
            )
        (raw, auto, peer), worst = np.mean(table, axis=0), np.max(table, axis=0)[1]
        risks = (f"{risk:.4f}" for risk in (raw, auto, worst, peer))
        show(name, f"{n_labelled:,}, {cost}", *risks)


def loan_losses(X: Any) -> NDArray:
    return np.multiply.outer(X["credit_amount"].to_numpy(), LOSS_A_UNIT)


def loans(folder: Path | None) -> None:
    """A review costs a fee, and is taken to be right."""
    warnings.filterwarnings("ignore", "With calibration=")
    X = load_frame("german", folder)
    y = X.pop("target").isin([2, "bad"]).to_numpy().astype(int)
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    linear = make_pipeline(columns, LogisticRegression(C=0.1))
    mean_matrix = X["credit_amount"].mean() * LOSS_A_UNIT
    folds = list(RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(X, y))
    show("Fee", "Costs by row", "One fixed cost", "Referring all", header=True)
    for fee in few((50, 100, 200, 400)):
        models = [RejectOptionClassifier(linear, cost=fee, cost_matrix=loan_losses)] + [
            RejectOptionClassifier(
                linear, cost=fee, theta=f * fee, cost_matrix=mean_matrix
            )
            for f in (1, 0.25, 0.5, 0.75, 1.5, 2)
        ]
        losses = [
            [
                rejection_risk(
                    y[b],
                    model.fit(X.iloc[a], y[a]).predict(X.iloc[b]),
                    cost=fee,
                    cost_matrix=loan_losses(X.iloc[b]),
                )
                for model in models
            ]
            for a, b in few(folds)
        ]
        by_row, *fixed = len(y) * np.mean(losses, axis=0)
        totals = by_row, min(fixed), len(y) * fee
        show(fee, *(f"{round(total, -2):,.0f}" for total in totals))


if __name__ == "__main__":
    run_parts(__doc__, stored_outputs, loans)
