"""What the wrapper adds to a prediction, and what the curve metrics cost."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from _common import seconds, show
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from skreject import RejectOptionClassifier, metrics


def ratio(ours: Callable[[], Any], peer: Callable[[], Any], repeat: int) -> str:
    """Time them in turns, so that a busy spell slows both."""
    times = np.median([(seconds(ours), seconds(peer)) for _ in range(repeat)], axis=0)
    return f"{times[0] / times[1]:.2f}x"


def main() -> None:
    show("predict over predict_proba", "1 row", "1,000,000 rows", header=True)
    for n_classes in 2, 5:
        X, y = make_classification(
            1_000_000, n_informative=8, n_classes=n_classes, random_state=0
        )
        model = RejectOptionClassifier(LogisticRegression(), calibration=None)
        model.fit(X[:5000], y[:5000])
        cells = [
            ratio(
                partial(model.predict, rows),
                partial(model.estimator_.predict_proba, rows),
                repeat,
            )
            for rows, repeat in ((X[:1], 3000), (X, 15))
        ]
        show(f"{n_classes} classes, 20 columns", *cells)

    rng = np.random.default_rng(0)
    confidence, weights = rng.random((2, 10_000_000))
    y_true = rng.integers(2, size=len(confidence))
    y_pred = y_true ^ (rng.random(len(confidence)) < 0.4 * (1 - confidence))
    show("10,000,000 rows, over one argsort", "unweighted", "weighted", header=True)
    for metric in metrics.risk_coverage_curve, metrics.aurc, metrics.augrc:
        calls = [
            partial(metric, y_true, y_pred, confidence, sample_weight=w)
            for w in (None, weights)
        ]
        show(metric.__name__, *(ratio(call, confidence.argsort, 3) for call in calls))


if __name__ == "__main__":
    main()
