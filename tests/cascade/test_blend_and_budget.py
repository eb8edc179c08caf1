from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    CascadeClassifier,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.cascade.helpers import cascade, logits, stored

X, y = logits(4000)
X_NEW, y_NEW = logits(20_000, seed=1)


def test_a_blend_of_independent_evidence_is_the_true_posterior():
    model = cascade(budget=1).fit(X, y)
    truth = expit(X_NEW.cheap + X_NEW.api)
    assert np.abs(model.predict_proba(X_NEW)[:, 1] - truth).mean() < 0.01


def test_without_a_blend_the_later_stage_speaks_alone():
    X, y = logits(4000, spreads=(2, 4))
    model = cascade(blend=False).fit(X, y)
    later = model.trace(X).stage == 1
    assert_allclose(model.predict_proba(X)[later, 1], expit(X.api[later]), atol=0.03)


def test_a_blend_does_not_count_the_same_evidence_twice():
    X, y = logits(4000, spreads=(2, 3))
    X["api"] += X["cheap"]  # The later model has seen all that the first has.
    model = cascade(budget=1).fit(X, y)
    assert np.abs(model.predict_proba(X)[:, 1] - expit(X.api)).mean() < 0.01


def test_a_blend_of_many_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=3000)
    first, second = 4 * np.eye(12)[y] + 2 * rng.normal(size=(2, 3000, 12))
    classes = np.arange(12)
    stages = [
        (name, PrecomputedClassifier("logits", classes=classes, columns=classes + k))
        for name, k in (("cheap", 0), ("api", 12))
    ]
    X = np.hstack([first, second])
    model = CascadeClassifier(stages, prices={"api": 1}, budget=1, blend=True).fit(X, y)
    truth = softmax(first + second, axis=1)
    assert np.abs(model.predict_proba(X) - truth).sum(axis=1).mean() < 0.06


@pytest.mark.parametrize("budget", [0.05, 0.35, 0.8])
def test_the_budget_goes_to_the_least_sure_rows(budget):
    model = cascade(budget=budget).fit(X, y)
    assert budget - 0.006 < model.trace(X).spend.mean() <= budget
    trace = model.trace(X_NEW)
    assert trace.spend.mean() == pytest.approx(budget, abs=0.02)
    doubtful = X_NEW.cheap.abs() <= X_NEW.cheap.abs().quantile(trace.spend.mean())
    assert ((trace.stage == 1) == doubtful).mean() > 0.97


def test_every_row_pays_for_the_first_stage_out_of_the_budget():
    model = cascade(prices={"cheap": 0.2, "api": 1}).fit(X, y)
    assert (model.trace(X).stage == 1).mean() == pytest.approx(0.15, abs=0.006)


def test_three_stages_share_one_budget():
    X, y = logits(6000, spreads=(1.5, 2.5, 4))
    names = "cheap", "api", "dear"
    model = cascade(names, prices={"api": 1, "dear": 5}, budget=2).fit(X, y)
    trace = model.trace(X)
    assert_array_equal(trace.spend, np.array([0, 1, 6])[trace.stage])
    assert len(set(trace.stage)) == 3
    assert 1.95 < trace.spend.mean() <= 2


def test_the_budget_is_a_mean_by_weight():
    weights = np.where(X.cheap.abs() < 1, 5, 1)
    spend = cascade().fit(X, y, sample_weight=weights).trace(X).spend
    assert 0.33 < np.average(spend, weights=weights) <= 0.35


def test_tied_confidences_of_real_models_never_overspend():
    X, y = make_classification(5000, n_informative=8, random_state=0)
    stump = DecisionTreeClassifier(max_depth=3, random_state=0)
    forest = RandomForestClassifier(20, random_state=0)
    stages = [
        (name, FrozenEstimator(model.fit(X[:2500], y[:2500])))
        for name, model in (("tree", stump), ("forest", forest))
    ]
    X, y = X[2500:].astype(np.float32), y[2500:]
    for budget in 0.3, 0.5, 0.7:
        model = CascadeClassifier(stages, prices={"forest": 1}, budget=budget)
        assert 0 < model.fit(X, y).trace(X).spend.mean() <= budget


def test_a_useless_stage_gets_none_of_the_budget():
    noise = np.random.default_rng(0).normal(size=len(y))
    with pytest.warns(UserWarning, match="no better than chance"):
        assert cascade().fit(X.assign(api=noise), y).selected_ == ["cheap"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"prices": None}, "None if no stage has a price"),
        ({"prices": {"cheap": 0.5, "api": 1}}, "at least 0.5, the price of the"),
        ({"budget": -1}, "budget"),
        ({"on_missing": "ignore"}, "on_missing"),
    ],
)
def test_settings_that_cannot_be_kept_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        cascade(**params).fit(X, y)


def test_an_error_cost_beside_a_budget_is_refused():
    with pytest.raises(ValueError, match="error_cost has no effect"):
        cascade(error_cost=50).fit(X, y)


def test_a_guaranteed_cascade_answers_as_much_as_the_true_blend():
    def coverage(model, restate=lambda X: X):
        wrapper = RiskThresholdWrapper(model, max_risk=0.02, random_state=0)
        wrapper.fit(restate(X_NEW[:10_000]), y_NEW[:10_000])
        return decide(wrapper, restate(X_NEW[10_000:])).accepted.mean()

    def by_hand(X):
        return X.cheap + X.api * (X.cheap.abs() < X.cheap.abs().quantile(0.35))

    ours = coverage(FrozenEstimator(cascade().fit(X, y)))
    assert ours > coverage(stored(), by_hand) - 0.015
    assert ours > coverage(stored(columns="cheap")) + 0.1


CALLS = Counter()


class Service(ClassifierMixin, BaseEstimator):
    """Counts the calls for each row, whose id is in the last column."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        CALLS.update((self.column, row) for row in X[:, -1])
        return 3 * X[:, self.column]  # Too sure, so that it is calibrated.

    def predict_proba(self, X):
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@pytest.mark.parametrize("on_missing", ["raise", "skip"])
@pytest.mark.parametrize("is_frozen", [True, False])
def test_a_frozen_stage_is_called_once_a_row_at_most(is_frozen, on_missing):
    rows = np.column_stack([X, np.arange(len(X))])
    stages = [(f"s{k}", FrozenEstimator(Service(k).fit(rows, y))) for k in (0, 1)]
    model = CascadeClassifier(
        stages, prices={"s1": 1}, budget=0.35, blend=True, on_missing=on_missing
    )

    def costly_share(call, *arguments):
        CALLS.clear()
        call(*arguments)
        assert set(CALLS.values()) == {1}
        return sum(stage == 1 for stage, _ in CALLS) / len(rows)

    assert costly_share(model.fit, rows, y) == 1
    inner = FrozenEstimator(model) if is_frozen else model
    wrapper = RiskThresholdWrapper(inner, random_state=0)
    assert costly_share(wrapper.fit, rows, y) < (0.4 if is_frozen else 0.85)
    assert costly_share(wrapper.certify, rows + 1e-3, y) < 0.4
    assert costly_share(wrapper.predict, rows) < 0.4
    assert costly_share(wrapper.trace, rows) == 0
