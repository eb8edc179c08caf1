"""Rounding is forgiven, but real differences are kept however small they are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from xgboost import XGBClassifier

from skreject import (
    CoverageThresholdWrapper,
    ExploratoryLearner,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from skreject.metrics import make_rejection_scorer
from skreject.plot import RiskCoverageDisplay
from tests.helpers import Echo, column, frozen_echo, overlapping


class TooSure(Echo):
    """Reads the log-odds from the first column, and keeps the smaller probability."""

    def predict_proba(self, X):
        odds = np.asarray(X)[:, 0]
        return np.column_stack([expit(-odds), expit(odds)])

    def predict(self, X):
        return self.classes_[(np.asarray(X)[:, 0] > 0).astype(int)]


SURE = FrozenEstimator(TooSure().fit(None, [0, 1]))


def sample(n_rows, seed, factor=100):
    """The model's log-odds are so many times the true ones."""
    rng = np.random.default_rng(seed)
    odds = rng.uniform(-6, 6, n_rows)
    return column(*factor * odds), (rng.random(n_rows) < expit(odds)).astype(int)


def assert_the_surest_pass(accepted, X):
    assert np.abs(X[accepted, 0]).min() > np.abs(X[~accepted, 0]).max()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("confidence", ["auto", "margin", "entropy"])
def test_coverage_ranks_probabilities_that_round_to_one(confidence, nested, dtype):
    factor = 100 if dtype == np.float64 else 12
    X, new = (sample(2000, seed, factor)[0].astype(dtype) for seed in (0, 1))
    inner = FrozenEstimator(RejectOptionClassifier(SURE).fit(X)) if nested else SURE
    model = CoverageThresholdWrapper(inner, coverage=0.5, confidence=confidence).fit(X)
    decision = decide(model, new)
    assert decision.accepted.mean() == pytest.approx(0.5, abs=0.04)
    assert_the_surest_pass(decision.accepted, new)
    if confidence != "entropy":
        assert 1 - 1e-15 < model.threshold_ <= decision.confidence.max() == 1


@pytest.mark.parametrize("params", [{"cv": 3}, {"per_class": True}])
def test_so_do_folds_and_thresholds_for_each_class(params):
    model = CoverageThresholdWrapper(TooSure(), coverage=0.5, **params)
    new = np.abs(sample(500, 1)[0])
    assert_the_surest_pass(decide(model.fit(*sample(2000, 0)), new).accepted, new)


def test_a_callables_probabilities_stay_apart_near_one():
    model = CoverageThresholdWrapper(
        SURE, coverage=0.5, confidence=lambda model, X: model.predict_proba(X)[:, 1]
    )
    X = column(26, 27, 28, 29, 30, 50)  # The first is 1 - 5e-12.
    assert model.fit(X).accept_proba(X).tolist() == [0, 0, 0, 1, 1, 1]


def test_a_guarantee_is_found_among_them():
    model = RiskThresholdWrapper(SURE, max_risk=0.03, random_state=0)
    new, truth = sample(20_000, 1)
    for fit in model.fit, model.certify:
        decision = decide(fit(*sample(4000, 0)), new)
        assert decision.accepted.mean() == pytest.approx(model.coverage_, abs=0.03)
        assert model.coverage_ > 0.5
        assert (decision.label != truth)[decision.accepted].mean() < 0.03
        assert_the_surest_pass(decision.accepted, new)
        assert model.threshold_ == 1


def test_so_is_a_learners_first_gate():
    X, y = sample(3000, 0)
    X = np.hstack([X, X])
    layer = RejectOptionClassifier(TooSure(), cost=0.3)
    model = ExploratoryLearner(
        layer, candidates=[1], accept_accuracy=0.97, max_layers=1
    )
    accepted = decide(model.fit(X, y), X).accepted
    assert accepted.mean() > 0.5
    assert_the_surest_pass(accepted, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tiny_theta_is_not_lost_in_rounding(dtype):
    model = RejectOptionClassifier(SURE, theta=1e-20).fit(column(0))
    rows = column(30, 46, 46.1, -46.1).astype(dtype)  # ln(1e20) is 46.05.
    assert model.predict(rows).tolist() == [-1, -1, 1, 0]


def test_a_threshold_that_is_set_by_hand_is_obeyed():
    new = column(*np.linspace(0, 3, 50))
    for model in (
        CoverageThresholdWrapper(SURE, coverage=0.5),
        RiskThresholdWrapper(SURE, max_risk=0.03, random_state=0),
    ):
        model.fit(*sample(4000, 0)).threshold_ = 0.753
        assert_array_equal(decide(model, new).accepted, expit(new[:, 0]) > 0.753)


def test_scorers_and_plots_rank_rows_as_the_gate_does():
    X, y = sample(4000, 0)
    model = CoverageThresholdWrapper(SURE, coverage=0.5).fit(X)
    risk = -make_rejection_scorer("selective_risk")(model, X, y)
    scorer = make_rejection_scorer("risk_at_coverage", coverage=0.5)
    assert -scorer(model, X, y) == pytest.approx(risk)
    display = RiskCoverageDisplay.from_estimator(model, X, y)
    assert np.interp(0.5, display.coverage, display.risk) == pytest.approx(risk)


def test_one_huge_cost_does_not_blur_the_others():
    X, y = overlapping(3000)
    matrix = np.array([[0, 1], [1e6, 0]])
    boosting = XGBClassifier(n_estimators=30, n_jobs=1)
    model = RejectOptionClassifier(
        boosting, cost=0.3, cost_matrix=matrix, calibration=None
    ).fit(X, y)
    assert model.predict_proba(X).dtype == np.float32
    loss = model.predict_proba(X).astype(float) @ matrix
    expected = np.where(loss.min(axis=1) <= 0.3, loss.argmin(axis=1), -1)
    assert 0.3 < (expected == -1).mean() < 0.7
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("unit", [1e-14, 1, 1e9])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_equality_accepts_in_any_unit_of_cost(unit, dtype):
    model = RejectOptionClassifier(
        frozen_echo(), cost=0.01 * unit, cost_matrix=unit * (1 - np.eye(2))
    )
    rows = column(0.99, 0.01, 0.98999, 0.01001).astype(dtype)
    assert model.fit(rows).predict(rows).tolist() == [1, 0, -1, -1]
