"""A parameter takes effect, or is refused."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import name, noise_costs, overlapping

X, y = overlapping(500)
BAYES = GaussianNB()
CASCADE = CascadeClassifier(
    [("rough", GaussianNB(var_smoothing=9)), ("fine", BAYES)],
    prices={"fine": 0.5},
    error_cost=100,
    blend=False,
    random_state=0,
)
LEARNER = ExploratoryLearner(
    RejectOptionClassifier(BAYES, calibration=None),
    candidates=[2, 3],
    budget_ratio=1,
    error_cost=200,
    random_state=0,
)


@pytest.mark.parametrize(
    ("stage", "dropped"),
    [
        (RejectOptionClassifier(BAYES, cost=noise_costs), "cost"),
        (RejectOptionClassifier(BAYES, theta=0.01), "theta"),
        (CoverageThresholdWrapper(BAYES, random_state=0), "coverage"),
        (RiskThresholdWrapper(BAYES, max_risk=0.3, random_state=0), "guarantee"),
    ],
    ids=range(4),
)
def test_the_gate_of_a_stage(stage, dropped):
    with pytest.raises(
        ValueError, match=f"'a' is a .*, whose {dropped} would not hold"
    ):
        CascadeClassifier([("a", stage)]).fit(X, y)


def test_a_stage_that_agrees_with_its_cascade_is_kept():
    stage = RejectOptionClassifier(BAYES, cost=0.1)
    assert CascadeClassifier([("a", stage)], cost=0.1).fit(X, y).selected_ == ["a"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator__cost": lambda X: np.full(len(X), 0.1)}, "a function for cost"),
        (
            {"estimator": RiskThresholdWrapper(BAYES, max_risk=0.3)},
            "guarantee would not",
        ),
        ({"selection": "train"}, "'cv' with error_cost"),
    ],
    ids=range(3),
)
def test_the_settings_of_a_learner(params, message):
    with pytest.raises(ValueError, match=message):
        clone(LEARNER).set_params(**params).fit(X, y)


def test_a_strategy_takes_effect_on_a_budget_that_is_short():
    model = clone(LEARNER).set_params(budget_ratio=0.3)
    halving = model.fit(X, y).history_["rows"].tolist()
    assert (
        model.set_params(strategy="uniform").fit(X, y).history_["rows"].tolist()
        != halving
    )


@pytest.mark.parametrize(
    ("inner", "wrapper"),
    [
        (CASCADE, RejectOptionClassifier(None)),
        (CASCADE, CoverageThresholdWrapper(None, confidence="margin")),
        (CASCADE, RiskThresholdWrapper(None, max_risk=0.3)),
        (LEARNER, CoverageThresholdWrapper(None, confidence=LearnedConfidence(BAYES))),
        (LEARNER, RiskThresholdWrapper(None, max_risk=0.3, veto=lambda X: X[:, 2] > 1)),
    ],
    ids=name,
)
def test_a_wrapper_scores_what_its_cascade_spends(inner, wrapper):
    inner = clone(inner).fit(*overlapping(500, seed=1))
    model = clone(wrapper).set_params(estimator=FrozenEstimator(inner)).fit(X, y)
    decision = decide(model, X)
    spend = np.where(decision.reason == "veto", 0, inner.trace(X).spend)
    chance = decision.accept_proba
    loss = chance * (decision.label != y) + (1 - chance) * model.cost
    assert spend.any()
    assert model.score(X, y) == pytest.approx(
        1 - np.mean(loss + spend / inner.error_cost)
    )


def test_or_says_that_it_cannot():
    model = RejectOptionClassifier(CASCADE, calibration="sigmoid", cv=2).fit(X, y)
    with pytest.raises(ValueError, match="leave out the money"):
        model.score(X, y)
