"""Test rejection risk of each calibration, over that of the best one in hindsight.

The best is taken among None and the three named methods, for each set, classifier and
cost. Half of a set's rows are fitted on, at most 3,000, and at most 10,000 test.
"""

import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from _common import load, parser, show
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import RejectOptionClassifier, decide

SETS = """adult cod_rna german letter magic pendigits phoneme spambase thyroid_ann
vehicle australian mfeat skin"""
COSTS = 0.02, 0.1, 0.2
METHODS = None, "temperature", "sigmoid", "isotonic", "auto"
MODELS = {
    "logistic regression": make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000)
    ),
    "forest": RandomForestClassifier(random_state=0),
    "naive Bayes": GaussianNB(),
}


def measure(name: str, folder: Path | None, kind: str, seeds: int) -> NDArray:
    """Return each method's mean risk at each cost, and then its median fit time."""
    warnings.filterwarnings("ignore", "With calibration=")
    X, y = load(name, folder)
    n_train = min(len(y) // 2, 3000)
    table = np.empty((seeds, len(METHODS), len(COSTS) + 1))
    for seed, (row, method) in product(range(seeds), enumerate(METHODS)):
        rows = np.random.default_rng(seed).permutation(len(y))[: n_train + 10_000]
        train, test = np.split(rows, [n_train])
        model = RejectOptionClassifier(MODELS[kind], calibration=method)
        start = time.perf_counter()
        model.fit(X[train], y[train])
        table[seed, row, -1] = time.perf_counter() - start
        # No calibration depends on the cost, so one fit serves all three.
        decision = decide(model, X[test])
        wrong = decision.label != y[test]
        table[seed, row, :-1] = [
            np.where(decision.confidence >= 1 - cost - 1e-11, wrong, cost).mean()
            for cost in COSTS
        ]
    return np.column_stack([table[..., :-1].mean(0), np.median(table[..., -1], axis=0)])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS.split())
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    cells = Parallel(-1)(
        delayed(measure)(name, options.data, kind, options.seeds)
        for name, kind in product(options.sets, MODELS)
    )
    cells = np.reshape(cells, (len(options.sets), len(MODELS), len(METHODS), -1))
    risks, times = cells[..., :-1], cells[..., -1]
    ratios = risks / risks[:, :, :-1].min(axis=2, keepdims=True)

    show("R_c over the best in hindsight", *METHODS, header=True)
    for column, kind in enumerate(MODELS):
        show(kind, *(f"{r:.2f}" for r in ratios[:, column].mean(axis=(0, 2))))
    show("mean", *(f"{r:.3f}" for r in ratios.mean(axis=(0, 1, 3))))
    show("worst cell", *(f"{r:.2f}" for r in ratios.max(axis=(0, 1, 3))))
    slower = times / times[..., [METHODS.index("sigmoid")]]
    show("fit time over sigmoid, mean", *(f"{r:.2f}" for r in slower.mean(axis=(0, 1))))
    show("and at most", *(f"{r:.2f}" for r in slower.max(axis=(0, 1))))

    show("auto at c = .02 / .1 / .2", *MODELS, header=True)
    for name, rows in zip(options.sets, ratios[:, :, -1], strict=True):
        show(name, *(" / ".join(f"{r:.2f}" for r in row) for row in rows))


if __name__ == "__main__":
    main()
