"""Certified coverage with a bound on each predicted class, beside MAPIE.

All get the same fitted model and the same rows to certify on: 40% of a set to fit, 30%
(at most 2,000) to certify, the rest to test. A failure to certify counts as coverage 0.
MAPIE runs at several settings, and the best is picked with the test rows in view.
"""

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, parser, show, sized
from joblib import Parallel, delayed
from mapie.risk_control import (
    BinaryClassificationController,
    abstention_rate,
    negative_predictive_value,
    positive_predictive_value,
)
from numpy.typing import NDArray
from risk_peers import MODELS

from skreject import PrecomputedClassifier, RiskThresholdWrapper

SETS = few(("spambase", "phoneme", "magic", "adult", "banana", "cod_rna"))
# The bounds on answers of the commoner class and of the rarer one.
BOUNDS = few(((0.05, 0.05), (0.05, 0.15), (0.1, 0.1), (0.1, 0.2)))
LEVEL = 0.9
# Steps of the grid on each side, and the share of the rows that learns an order.
MAPIE_SETTINGS = list(product(few([5, 10, 20]), [0.0, 0.15, 0.3, 0.5]))
# The strictest threshold, from which a controller for one class starts.
STARTS = 0.8, 0.9, 0.95, 0.99
STAND_IN = PrecomputedClassifier(classes=[0, 1])


def ours(p: NDArray, y: NDArray, test: NDArray, bounds: Any, seed: int) -> float:
    model = RiskThresholdWrapper(
        STAND_IN, max_risk=dict(enumerate(bounds)), random_state=seed
    )
    return model.fit(p, y).accept_proba(test).mean()


def by_hand(p: NDArray, y: NDArray, test: NDArray, bounds: Any, seed: int) -> float:
    """A wrapper on each predicted class's rows, at half the chance of being fooled."""
    answered = 0.0
    for label, bound in enumerate(bounds):
        rows, new = (p > 0.5) == label, (test > 0.5) == label
        model = RiskThresholdWrapper(
            STAND_IN,
            max_risk=bound,
            confidence_level=(1 + LEVEL) / 2,
            random_state=seed,
        )
        if rows.any() and new.any():
            answered += model.fit(p[rows], y[rows]).accept_proba(test[new]).sum()
    return answered / len(test)


def two_thresholds(p: NDArray, low: float, high: float) -> NDArray:
    return np.where(p >= high, 1.0, np.where(p <= low, 0.0, np.nan))


def mapie(
    p: NDArray, y: NDArray, test: NDArray, bounds: Any, steps: int, learning: float
) -> float:
    """With a share of the rows for `learning`, it tests in an order learned on them."""
    edges = np.linspace(0, 0.5, steps + 1)[1:]
    controller = BinaryClassificationController(
        two_thresholds,
        risk=[negative_predictive_value, positive_predictive_value],
        target_level=[1 - bound for bound in bounds],
        confidence_level=LEVEL,
        best_predict_param_choice=abstention_rate,
        list_predict_params=np.array(list(product(edges, 1 - edges))),
        fwer_method="split_fixed_sequence" if learning else "bonferroni_holm",
    )
    if n := int(learning * len(y)):
        betas = np.logspace(-25, 0, 100)
        controller.learn_fixed_sequence_order(p[:n], y[:n], betas, binary=True)
    found = controller.calibrate(p[n:], y[n:]).best_predict_param
    return 0.0 if found is None else np.isfinite(two_thresholds(test, *found)).mean()


def mapie_by_hand(
    p: NDArray, y: NDArray, test: NDArray, bounds: Any, start: float
) -> float:
    """One fixed-sequence controller for each class, again at half the chance."""
    answered = 0.0
    for label, bound in enumerate(bounds):
        own, new = (p, test) if label else (1 - p, 1 - test)
        controller = BinaryClassificationController(
            lambda q: np.column_stack([1 - q, q]),
            risk="precision",
            target_level=1 - bound,
            confidence_level=(1 + LEVEL) / 2,
            list_predict_params=np.linspace(0.5, start, 100),
            fwer_method="fixed_sequence",
        ).calibrate(own, y == label)
        answered += (new > controller.valid_predict_params.min(initial=np.inf)).mean()
    return answered


def coverages(name: str, folder: Path | None, kind: str, seeds: int) -> NDArray:
    warnings.simplefilter("ignore", UserWarning)
    X, y = load(name, folder)
    y = y if y.mean() < 0.5 else 1 - y
    n_fit, n_certify = min(int(0.4 * len(y)), 5000), min(int(0.3 * len(y)), 2000)
    p = MODELS[kind].fit(X[:n_fit], y[:n_fit]).predict_proba(X[n_fit:])[:, 1]
    y, results = y[n_fit:], []
    for bounds, seed in product(BOUNDS, range(seeds)):
        order = np.random.default_rng(seed).permutation(len(y))
        task = p[order[:n_certify]], y[order[:n_certify]], p[order[n_certify:]], bounds
        peers = [mapie(*task, *setting) for setting in MAPIE_SETTINGS]
        peers += [mapie_by_hand(*task, start) for start in STARTS]
        results.append([ours(*task, seed), by_hand(*task, seed), *peers])
    return np.reshape(results, (len(BOUNDS), seeds, -1)).mean(axis=1)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=sized(10, 1))
    options = arguments.parse_args()
    table = Parallel(-1)(
        delayed(coverages)(name, options.data, kind, options.seeds)
        for name, kind in product(SETS, MODELS)
    )
    table = np.reshape(table, (len(SETS), len(MODELS), len(BOUNDS), -1))
    both, pairs = np.split(table[..., 2:], [len(MAPIE_SETTINGS)], axis=-1)
    best, start = (peers.mean(axis=(0, 1, 2)).argmax() for peers in (both, pairs))
    columns = {
        "skreject": table[..., 0],
        "two of our wrappers": table[..., 1],
        "MAPIE, two thresholds": both[..., best],
        "two MAPIE controllers": pairs[..., start],
    }
    table = np.stack(list(columns.values()), axis=-1)
    show("Set", *columns, header=True)
    for name, cells in zip(SETS, table.mean(axis=(1, 2)), strict=True):
        show(name, *(f"{c:.3f}" for c in cells))
    show("mean", *(f"{c:.3f}" for c in table.mean(axis=(0, 1, 2))))
    picked = (f"{peers.max(axis=-1).mean():.3f}" for peers in (both, pairs))
    print("\nA setting for each cell gives MAPIE", " and ".join(picked))


if __name__ == "__main__":
    main()
