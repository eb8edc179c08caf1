"""Test rejection risk of the two SVMs, and of Chow's rule on a calibrated SVC.

Each tuned method tries the same nine pairs of C and gamma, and keeps the one with the
lowest risk on validation rows. Rows are split 50/25/25, with at most 1,500 to train.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import load, parser, show
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skreject import DoubleHingeSVM, KernelRejectionSVM, RejectOptionClassifier

SETS = """australian haberman pima banknote banana phoneme spambase magic vehicle
pendigits letter"""
COSTS = 0.1, 0.2, 0.3
GRID = list(product([1, 10, 100], [0.25, 1, 4]))
METHODS = "default", "tuned", "double hinge", "Chow on SVC"


def risks(name: str, folder: Path | None, seed: int) -> NDArray:
    """Return the test risk of each method at each cost."""
    X, y = load(name, folder)
    rows = np.random.default_rng(seed).permutation(len(y))
    n_train = min(len(y) // 2, 1500)
    train, validation, test = np.split(
        rows[: n_train + 6000], [n_train, n_train + min(len(y) - n_train, 6000) // 2]
    )
    X = StandardScaler().fit(X[train]).transform(X)

    def measure(model: Any) -> list[float]:
        model.fit(X[train], y[train])
        return [1 - model.score(X[part], y[part]) for part in (validation, test)]

    table = np.empty((len(GRID), len(COSTS), 3, 2))
    for point, (C, factor) in enumerate(GRID):
        settings = {"C": C, "gamma": factor / X.shape[1]}
        svc = CalibratedClassifierCV(SVC(**settings), ensemble=False).fit(
            X[train], y[train]
        )
        for column, cost in enumerate(COSTS):
            table[point, column] = [
                measure(KernelRejectionSVM(cost=cost, **settings)),
                measure(DoubleHingeSVM(cost=cost, **settings)),
                measure(RejectOptionClassifier(FrozenEstimator(svc), cost=cost)),
            ]
    best = table[..., 0].argmin(axis=0)
    tuned = np.take_along_axis(table[..., 1], best[None], axis=0)[0]
    return np.column_stack([table[GRID.index((10, 1)), :, 0, 1], tuned])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS.split())
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    show("R_c in % at c = .1 / .2 / .3", *METHODS, header=True)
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
