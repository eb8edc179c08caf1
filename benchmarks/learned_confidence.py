"""Test AURC with LearnedConfidence(), beside the classifier's top probability.

60% of a set's rows are fitted on, and the rest test. Small sets are split five times.
Forests and boosting see at most 5,000 rows of a set, and logistic regression 20,000.
"""

from pathlib import Path

import numpy as np
from _common import OPENML_IDS, few, load, parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import LearnedConfidence, RejectOptionClassifier, decide
from skreject.metrics import aurc

SETS = sorted([*OPENML_IDS, "mfeat"])
MODELS = {
    "Logistic regression": make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000)
    ),
    "Forest": RandomForestClassifier(random_state=0),
    "Boosting": HistGradientBoostingClassifier(max_iter=40, random_state=0),
}


def areas(name: str, folder: Path | None, kind: str) -> NDArray:
    """Return the mean AURC of the top probability, and of the learned confidence."""
    X, y = load(name, folder)
    most = sized(20_000 if kind == "Logistic regression" else 5000, 300)
    n_rows, results = min(len(y), most), []
    for seed in few(range(5 if n_rows < 1500 else 1)):
        rows = np.random.default_rng(seed).permutation(len(y))[:n_rows]
        train, test = np.split(rows, [int(0.6 * n_rows)])
        model = RejectOptionClassifier(
            MODELS[kind], confidence=LearnedConfidence(random_state=seed)
        )
        decision = decide(model.fit(X[train], y[train]), X[test])
        both = model.predict_proba(X[test]).max(axis=1), decision.confidence
        results.append([aurc(y[test], decision.label, scores) for scores in both])
    return 100 * np.mean(results, axis=0)


def as_cell(pair: NDArray) -> str:
    """Give both areas, or one if they are equal."""
    texts = (f"{area:.{2 if area >= 1 else 3}f}" for area in pair)
    return " → ".join(dict.fromkeys(texts))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=few(SETS))
    options = arguments.parse_args()
    show("Set", *MODELS, header=True)
    jobs = (
        delayed(areas)(name, options.data, kind)
        for name in options.sets
        for kind in MODELS
    )
    results, worst = Parallel(-1, return_as="generator")(jobs), 0.0
    for name in options.sets:
        pairs = [next(results) for _ in MODELS]
        show(name, *map(as_cell, pairs))
        worst = max(worst, *(learned / plain for plain, learned in pairs if plain))
    print(f"\nThe worst ratio of learned to top probability is {worst:.3f}.")


if __name__ == "__main__":
    main()
