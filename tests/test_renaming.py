"""Shifting, renaming or reordering the classes changes no decision."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skreject import (
    CoverageThresholdWrapper,
    ExploratoryLearner,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import every_rejector, name, overlapping

LEARNED = LearnedConfidence(cv=2, random_state=0)
MODELS = {
    name(model) + " for money" * bool(getattr(model, "error_cost", 0)): model
    for model in every_rejector()
} | {
    "RiskThresholdWrapper": RiskThresholdWrapper(
        GaussianNB(), max_risk=0.1, cv=0.7, random_state=0
    ),
    "folds": CoverageThresholdWrapper(GaussianNB(), cv=3, per_class=True),
    "learned": RejectOptionClassifier(GaussianNB(), confidence=LEARNED, cost=0.3),
    "learned on margins": CoverageThresholdWrapper(
        RidgeClassifier(), confidence=LEARNED, random_state=0
    ),
    "default learner": ExploratoryLearner(
        candidates=[2, 3], budget_ratio=0.6, accept_accuracy=0.8, random_state=0
    ),
    "latent learner": ExploratoryLearner(
        "latent", candidates=[2], budget_ratio=0.5, random_state=0
    ),
    "duels": RejectOptionClassifier(SVC(tol=1e-9), calibration="auto"),
}
for method in "auto", "sigmoid", "isotonic", "temperature":
    for classifier in GaussianNB(), RidgeClassifier():
        MODELS[f"{method} {name(classifier)}"] = RejectOptionClassifier(
            classifier, cost=0.3, calibration=method
        )
NAMES = st.lists(st.integers(-3, 300), min_size=3, max_size=3, unique=True) | st.lists(
    st.text("abr", min_size=1), min_size=3, max_size=3, unique=True
)


def task(key, n_classes, seed=0):
    X, y = overlapping(450, n_classes, seed)
    if key.startswith("learned"):  # Errors that the second model's trees can learn.
        y = np.where(X[:, 2] > 0.8, (y + 1) % n_classes, y)
    elif key in ("EagerHiddenClass", "latent learner"):
        is_hidden = X[:, 2] > 0.5
        X += np.outer(y, [2, 0, 0, 0]) + np.outer(is_hidden, [0, 3, 5, 0])
        y = np.where(is_hidden, np.arange(len(y)) % n_classes, y)
    elif "GaussianNB" in key:  # Repeated columns make naive Bayes too sure.
        X = np.tile(X, 3)
    return X, y


@cache
def decisions(key, names, grouped):
    X, y = task(key, len(names))
    groups = {"groups": np.arange(len(y)) // 2} if grouped else {}
    model = clone(MODELS[key]).fit(X, np.array(names)[y], **groups)
    return decide(model, task(key, len(names), seed=1)[0])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("key", MODELS)
@settings(max_examples=2)
@example(names=[3, 1, 2], grouped=False)
@example(names=[1, 2, 3], grouped=False)
@example(names=["c", "b", "a"], grouped=True)
@given(names=NAMES, grouped=st.booleans())
def test_no_decision_changes(key, n_classes, names, grouped):
    names = tuple(names[:n_classes])
    grouped &= any(hasattr(MODELS[key], sign) for sign in ("cv", "candidates"))
    expected = decisions(key, tuple(range(n_classes)), grouped)
    decision = decisions(key, names, grouped)
    assert 0 < expected.accepted.mean() < 1
    assert_array_equal(decision.accepted, expected.accepted)
    assert_array_equal(decision.label, np.array(names)[expected.label])
    assert_allclose(decision.confidence, expected.confidence, atol=1e-5)
