"""Store rarer models, in every format: python -m tests.stored.make_more NAME"""

import pickle
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import joblib
import skops.io
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import skreject as sk
from skreject.metrics import make_rejection_scorer
from tests.helpers import overlapping
from tests.stored.make import X_NEW, answers, fit_models

DATED = [
    [k % 7, date(2024, 1, 1) + timedelta(k), datetime(2024, 1, 1, k)] for k in range(24)
]
NEW_DATED = [
    [3, date(2030, 1, 1), datetime(2030, 1, 1)],
    [90, None, datetime(2024, 1, 1)],
]


def leaking_classes():
    """Naive Bayes counts the first column three times."""
    X, y = overlapping(3000, n_classes=3)
    X[:, 2:] = X[:, [0]] + 0.5 * X[:, 2:]
    return X, y


def fit_rarer_models():
    X, y = overlapping(200)
    score = sk.PrecomputedClassifier("score", columns=3)
    models = {
        "guarantee on a score": sk.RiskThresholdWrapper(
            score, max_risk=0.3, random_state=0
        ),
        "calibrated score": sk.RejectOptionClassifier(score, calibration="auto"),
        "search with our scorer": GridSearchCV(
            sk.RejectOptionClassifier(GaussianNB()),
            {"theta": [0.1, 0.3]},
            scoring={
                "loss": make_rejection_scorer(cost=0.2),
                "coverage": make_rejection_scorer("coverage_score"),
                "f1": make_rejection_scorer(f1_score),
            },
            refit="loss",
            cv=2,
        ),
    }
    for method in "sigmoid", "isotonic", "temperature":
        models[method] = sk.RejectOptionClassifier(
            GaussianNB(), calibration=method, cv=2
        )
    three_classes = sk.RejectOptionClassifier(GaussianNB())
    three_classes.fit(*leaking_classes())
    assert three_classes.calibration_ == "matrix"
    fitted = {name: model.fit(X, y) for name, model in models.items()}
    return fitted | {"calibrated by a matrix": three_classes}


def scores(search):
    X, y = overlapping(100, seed=3)
    return {name: scorer(search, X, y) for name, scorer in search.scoring.items()}


def with_answers(models):
    return {name: (model, answers(model, X_NEW)) for name, model in models.items()}


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    rarer = fit_rarer_models()
    detector = sk.NoveltyDetector().fit(DATED)
    more = {
        "models": with_answers(rarer),
        "scores": scores(rarer["search with our scorer"]),
        "detector": (detector, detector.score_samples(NEW_DATED)),
        "decision": sk.decide(rarer["guarantee on a score"], X_NEW),
    }
    every_model = with_answers(fit_models() | rarer)
    with open(folder / "more.pkl", "xb") as file:
        pickle.dump(more, file, protocol=5)
    with open(folder / "models.joblib", "xb") as file:
        joblib.dump(every_model, file, compress=3)
    with open(folder / "models.skops", "xb") as file:
        skops.io.dump(every_model, file, compression=8)
