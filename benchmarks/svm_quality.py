"""Test rejection risk of the SVMs, and of Chow's rule on a calibrated SVC.

Each tuned method tries the same nine pairs of C and gamma, and keeps the one with the
lowest risk on validation rows. Rows are split 50/25/25, with at most 1,500 to train.
The SVC also picks there its calibration, and between one-vs-one and one-vs-rest.
KernelRejectionSVMCV runs at its defaults, and never sees the validation rows.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skreject import (
    DoubleHingeSVM,
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    RejectOptionClassifier,
)

SETS = """australian haberman pima banknote banana phoneme spambase magic vehicle
pendigits letter"""
COSTS = 0.1, 0.2, 0.3
GRID = few(list(product([1, 10, 100], [0.25, 1, 4])))
METHODS = (
    "`KernelRejectionSVMCV`",
    "`KernelRejectionSVM`, default",
    "tuned",
    "`DoubleHingeSVM`",
    "Chow on a calibrated `SVC`",
)


def calibrated_svcs(n_classes: int, **settings: float) -> Iterator[Any]:
    """Yield each sound way to get probabilities from an SVC."""
    svc = SVC(**settings)
    by_class = svc if n_classes == 2 else OneVsRestClassifier(svc)
    for method in "sigmoid", "isotonic", "temperature":
        yield CalibratedClassifierCV(by_class, method=method, ensemble=False)
    # Ours reads a one-vs-one SVC's margins, where scikit-learn would read its votes.
    for classifier in [svc] if n_classes == 2 else [svc, by_class]:
        yield RejectOptionClassifier(classifier, calibration="auto", theta=1)


def risks(name: str, folder: Path | None, seed: int) -> NDArray:
    """Return the test risk of each method at each cost."""
    X, y = load(name, folder)
    rows = np.random.default_rng(seed).permutation(len(y))
    n_train = min(len(y) // 2, sized(1500, 150))
    train, validation, test = np.split(
        rows[: n_train + 6000], [n_train, n_train + min(len(y) - n_train, 6000) // 2]
    )
    X = StandardScaler().fit(X[train]).transform(X)

    def measure(model: Any) -> list[float]:
        model.fit(X[train], y[train])
        return [1 - model.score(X[part], y[part]) for part in (validation, test)]

    def measure_chow(model: Any) -> NDArray:
        """Return the risks at every cost, from one fit and one prediction."""
        proba = model.fit(X[train], y[train]).predict_proba(X[held])
        wrong, costs = proba.argmax(axis=1) != y[held], np.array(COSTS)[:, None]
        loss = np.where(proba.max(axis=1) >= 1 - costs, wrong, costs)
        parts = np.hsplit(loss, [len(validation)])
        return np.column_stack([part.mean(axis=1) for part in parts])

    held = np.concatenate([validation, test])
    table = np.empty((len(GRID), len(COSTS), 3, 2))
    for point, (C, factor) in enumerate(GRID):
        settings = {"C": C, "gamma": factor / X.shape[1]}
        peers = np.array([*map(measure_chow, calibrated_svcs(y.max() + 1, **settings))])
        for column, cost in enumerate(COSTS):
            table[point, column] = [
                measure(KernelRejectionSVM(cost=cost, **settings)),
                measure(DoubleHingeSVM(cost=cost, **settings)),
                peers[peers[:, column, 0].argmin(), column],
            ]
    best = table[..., 0].argmin(axis=0)
    tuned = np.take_along_axis(table[..., 1], best[None], axis=0)[0]
    own = [measure(KernelRejectionSVMCV(cost=cost))[1] for cost in COSTS]
    default = [measure(KernelRejectionSVM(cost=cost))[1] for cost in COSTS]
    return np.column_stack([own, default, tuned])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=few(SETS.split()))
    arguments.add_argument("--seeds", type=int, default=sized(3, 1))
    options = arguments.parse_args()
    show("Set", *METHODS, header=True)
    jobs = product(options.sets, range(options.seeds))
    results = Parallel(-1, return_as="generator")(
        delayed(risks)(n, options.data, s) for n, s in jobs
    )
    tables = []
    for name in options.sets:
        tables.append(
            100 * np.mean([next(results) for _ in range(options.seeds)], axis=0)
        )
        show(name, *(" / ".join(f"{r:.1f}" for r in method) for method in tables[-1].T))
    show("mean", *(f"{mean:.2f}" for mean in np.mean(tables, axis=(0, 1))))


if __name__ == "__main__":
    main()
