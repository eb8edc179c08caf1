"""The cost curve, against every threshold tried in turn."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import PrecomputedClassifier, RejectOptionClassifier, decide
from skreject.plot import CostCurveDisplay
from tests.cascade.helpers import adding_cascade, evidence
from tests.helpers import every_rejector, is_noisy, name, noise_costs, overlapping

X, y = overlapping(400)
X_NEW, y_NEW = overlapping(200, seed=1)
MATRIX = np.array([[0, 30], [100, 5]])


def brute_force(loss, confidence, costs, weights=None, prices=1.0):
    """Return the least loss at each cost, and the least share rejected for it."""
    thresholds = np.append(np.unique(confidence[confidence > -np.inf]), np.nan)
    passes = confidence >= thresholds[:, None]
    by_row = np.where(passes, loss, np.multiply.outer(costs, prices * ~passes))
    losses = np.average(by_row, axis=2, weights=weights)
    best = np.isclose(losses, losses.min(axis=1)[:, None], 0, 1e-12).argmax(axis=1)
    return losses.min(axis=1), np.average(~passes[best], axis=1, weights=weights)


def test_the_worked_example():
    share, p = np.array([0.1, 0.4, 0.3, 0.2]), np.array([0.05, 0.30, 0.60, 0.95])
    weights = np.append(share * (1 - p), share * p)
    model = RejectOptionClassifier(PrecomputedClassifier(classes=[0, 1]), cost=0.2)
    rows, truth = np.tile(p, 2), [0] * 4 + [1] * 4
    shown = CostCurveDisplay.from_estimator(
        model.fit(rows), rows, truth, sample_weight=weights
    )
    assert_allclose(shown.point_.get_xydata(), [[0.2, 0.155]])
    assert np.interp(0.2, *shown.line_.get_data()) == pytest.approx(0.155)
    assert_allclose(shown.costs, [0, 0.05, 0.2, 0.3, 0.4, 0.6])
    assert_allclose(shown.rejected, [1, 0.7, 0.7, 0.3, 0, 0], atol=1e-12)
    assert shown.loss_answering_all == pytest.approx(0.255)
    # Had a rejection really cost .4, this model would lose .04 more than it need.
    assert shown.fitted_loss[4] - shown.loss[4] == pytest.approx(0.04)


@pytest.mark.parametrize("seed", range(12))
def test_ties_weights_matrices_and_vetoes(seed):
    rng = np.random.default_rng(seed)
    truth, guess = rng.integers(2, size=(2, 60))
    confidence = rng.integers(2 + 3 * seed, size=60) + (truth == guess) * 2.0
    confidence[rng.random(60) < 0.05 * (seed % 3)] = -np.inf
    weights = rng.integers(4, size=60) * rng.random(60)
    matrix = MATRIX if seed % 2 else 1 - np.eye(2)
    costs = np.sort(rng.uniform(0, matrix.max(), 30))
    shown = CostCurveDisplay.from_predictions(
        truth, guess, confidence, costs=costs, cost_matrix=matrix, sample_weight=weights
    )
    expected = brute_force(matrix[truth, guess], confidence, costs, weights)
    assert_allclose([shown.loss, shown.rejected], expected, atol=1e-12)


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_every_rejector(model):
    model = clone(model).fit(X, y)
    shown = CostCurveDisplay.from_estimator(model, X_NEW, y_NEW)
    assert shown.point_.get_ydata()[0] == pytest.approx(1 - model.score(X_NEW, y_NEW))
    decision = decide(model, X_NEW)
    wrong = decision.label != y_NEW
    spend = shown.loss_answering_all - wrong.mean()
    between = np.linspace(0, shown.costs[-1], 37)
    expected, _ = brute_force(wrong, decision.confidence, between)
    assert_allclose(np.interp(between, shown.costs, shown.loss), expected + spend)


@pytest.mark.parametrize(
    "params",
    [
        {"cost": 10, "cost_matrix": MATRIX, "veto": is_noisy},
        {"cost": noise_costs},
        {"cost": 0.1, "veto": lambda X: (X[:, 0] > 9) | (len(X) == 200)},
    ],
    ids=["money", "costs by row", "all vetoed"],
)
def test_the_models_own_costs_and_veto_count(params):
    rejector = RejectOptionClassifier(LogisticRegression(), calibration=None, **params)
    model = make_pipeline(StandardScaler(), rejector).fit(X, y)
    shown = CostCurveDisplay.from_estimator(model, X_NEW, y_NEW)
    assert shown.point_.get_ydata()[0] == pytest.approx(1 - model.score(X_NEW, y_NEW))
    decision = decide(model, X_NEW)
    loss = params.get("cost_matrix", 1 - np.eye(2))[y_NEW, decision.label]
    prices = np.ones(200)
    if callable(rejector.cost):
        prices = noise_costs(model[0].transform(X_NEW))
    prices = prices / prices.mean()
    expected, _ = brute_force(loss, decision.confidence, shown.costs, prices=prices)
    assert_allclose(shown.loss, expected, atol=1e-12)


def test_a_cascade_pays_its_spend_even_where_rejecting_is_free():
    model = adding_cascade().fit(*evidence(600))
    rows, truth = evidence(300, seed=1)
    shown = CostCurveDisplay.from_estimator(model, rows, truth)
    spend = model.trace(rows).spend.mean() / (model.error_cost or 1)
    assert shown.loss[0] == pytest.approx(spend) != 0


def test_models_share_the_panels_and_the_legend():
    model = RejectOptionClassifier(LogisticRegression()).fit(X, y)
    figure, (left, right) = plt.subplots(1, 2, sharex=True)
    first = CostCurveDisplay.from_estimator(model, X, y, ax=left, name="_$a$")
    second = CostCurveDisplay.from_estimator(model, X, y, ax=first.ax_, name="b")
    third = CostCurveDisplay.from_estimator(model, X, y, ax=right, cost_matrix=MATRIX)
    assert second.axes_ == first.axes_
    assert len(figure.axes) == 4
    texts = [text.get_text() for text in left.get_legend().get_texts()]
    assert texts[:2] == [r" _\$a\$", "b"]
    assert len(texts) == len(set(texts)) == 7
    assert third.point_ is None
    with pytest.raises(ValueError, match="costs must be"):
        CostCurveDisplay.from_estimator(model, X, y, costs=[-1, 0.2])
