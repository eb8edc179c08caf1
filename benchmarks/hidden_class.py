"""Three-way accuracy of ExploratoryLearner on digits with a hidden class.

Three digits are one class, three the other, and four are hidden: labelled at random
in training. 600 rows train and 1,400 test. Each view in turn is observed, and the
others are candidates. A hidden row counts as right if it is rejected.
"""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from _common import MFEAT_VIEWS, load, load_frame, parser, show
from joblib import Parallel, delayed
from numpy.typing import NDArray

from skreject import ExploratoryLearner

Task = tuple[NDArray, NDArray, NDArray, dict[str, list[int]]]
N_TRAIN, N_ROWS = 600, 2000
DRAWS = {"mfeat": 8, "pendigits": 3}


def tasks(name: str, folder: Path | None, draws: range) -> Iterator[Task]:
    """Yield X, the training labels, the truth and the candidates."""
    if name == "mfeat":
        frame = load_frame(name, folder)
        digits = frame.pop("target").to_numpy()
        X = frame.to_numpy(float)
        views = {
            view: np.flatnonzero(frame.columns.str.startswith(view)).tolist()
            for view in MFEAT_VIEWS
        }
    else:  # A view is a quarter of the pen's path.
        X, digits = load(name, folder)
        views = {f"quarter {q}": list(range(4 * q, 4 * q + 4)) for q in range(4)}
    for draw in draws:
        rng = np.random.default_rng(draw)
        role = rng.permutation([0, 0, 0, 1, 1, 1, -1, -1, -1, -1])
        rows = rng.permutation(len(X))[:N_ROWS]
        truth = role[digits[rows]]
        y = np.where(truth == -1, rng.integers(2, size=N_ROWS), truth)
        for observed in views:
            yield X[rows], y, truth, {v: c for v, c in views.items() if v != observed}


def measure(task: Task, **settings: Any) -> list[float]:
    """Return accuracy, the hidden class's precision and recall, and the fit time."""
    warnings.filterwarnings("ignore", "There is one layer|Next to every row")
    X, y, truth, candidates = task
    model = ExploratoryLearner(candidates=candidates, random_state=0, **settings)
    start = time.perf_counter()
    model.fit(X[:N_TRAIN], y[:N_TRAIN])
    elapsed = time.perf_counter() - start
    predicted, truth = model.predict(X[N_TRAIN:]), truth[N_TRAIN:]
    found = ((predicted == -1) & (truth == -1)).sum()
    precision = found / max((predicted == -1).sum(), 1)
    return [
        (predicted == truth).mean(),
        precision,
        found / (truth == -1).sum(),
        elapsed,
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=DRAWS, default=DRAWS)
    options = arguments.parse_args()
    methods: dict[str, dict[str, Any]] = {
        "default": {},
        "uniform allocation": {"strategy": "uniform"},
        "the paper's procedure": {"selection": "train"},
    }
    for name in options.sets:
        every = list(tasks(name, options.data, range(DRAWS[name])))
        show(name, "budget ratio", "accuracy", "precision", "recall", header=True)
        runs = [
            ("one layer", 0.0, {"max_layers": 1}),
            ("one layer, own gate", 0.0, {"max_layers": 1, "accept_accuracy": None}),
        ]
        runs += [(m, r, s) for m, s in methods.items() for r in (0.1, 0.2, 0.3)]
        for method, ratio, settings in runs:
            table = Parallel(-1)(
                delayed(measure)(t, budget_ratio=ratio, **settings) for t in every
            )
            show(
                method, ratio, *(f"{value:.3f}" for value in np.mean(table, axis=0)[:3])
            )
        # Timed alone, after a first fit that loads the compiled code.
        times = [measure(task)[3] for task in every[:13]][1:]
        print(
            f"\nA default fit takes {np.mean(times):.1f} s, at most {max(times):.1f} s."
        )


if __name__ == "__main__":
    main()
