"""A plan draws no vetoed row, so it holds only with the veto that it was made with."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from skreject import (
    NoveltyDetector,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)

# A sure score, and a sign of garbage. Half of the garbage is wrong.
RNG = np.random.default_rng(0)
POOL = np.column_stack([RNG.uniform(0.97, 1, 3000), RNG.exponential(size=3000)])
IS_RIGHT = (POOL[:, 1] < 1) | (RNG.random(3000) < 0.5)
SCORE = PrecomputedClassifier("score", columns=0)


def wrapper(veto):
    return RiskThresholdWrapper(SCORE, veto=veto, random_state=0)


def is_garbage(X):
    return X[:, 1] > 1


def exceeds(X, limit):
    return X[:, 1] > limit


def closed_over(limit):
    return lambda X: X[:, 1] > limit


def among(sites):
    return lambda X: np.isin(X[:, 1].round(), sites)


def through(helper):
    return lambda X: helper(X)


def counting(calls, limit):
    return lambda X: calls.append(len(X)) or X[:, 1] > limit


def detector(contamination):
    return FrozenEstimator(NoveltyDetector(contamination=contamination).fit(POOL))


def fit(model, plan):
    return model.fit(POOL[plan.rows], np.ones(len(plan.rows), bool), plan=plan)


@pytest.mark.parametrize(
    ("veto", "same", "looser"),
    [
        (is_garbage, lambda X: X[:, 1] > 1, None),
        (is_garbage, is_garbage, lambda X: X[:, 1] > 2),
        (closed_over(1), closed_over(1), closed_over(2)),
        (
            partial(exceeds, limit=1),
            partial(exceeds, limit=1),
            partial(exceeds, limit=2),
        ),
        (detector(0.2), pickle.loads(pickle.dumps(detector(0.2))), detector(0.01)),
        (is_garbage, is_garbage, lambda X: X[:, 1] == 1),
        (among(np.array([1, 2])), among([1, 2]), among(np.array([2]))),
        (through(is_garbage), through(is_garbage), through(closed_over(2))),
        (counting([], 1), counting([7], 1), counting([], 2)),
    ],
    ids=str.split("gone constant closure partial detector sign array helper count"),
)
def test_a_veto_that_is_gone_or_looser_is_refused(veto, same, looser):
    plan = plan_labels(wrapper(veto), POOL, 200, random_state=0)
    plan = pickle.loads(pickle.dumps(plan))
    with pytest.raises(ValueError, match="made with another veto"):
        fit(wrapper(looser), plan)
    assert fit(wrapper(same), plan).certified_


def test_so_is_one_that_was_inside_the_classifier():
    def round_chows_rule(veto):
        chow = RejectOptionClassifier(SCORE, veto=veto).fit(POOL)
        return RiskThresholdWrapper(FrozenEstimator(chow))

    plan = plan_labels(round_chows_rule(is_garbage), POOL, 200, random_state=0)
    with pytest.raises(ValueError, match="made with another veto"):
        fit(round_chows_rule(None), plan)


@pytest.mark.filterwarnings("ignore:No threshold", "ignore:The confidence")
def test_a_plan_rates_with_the_veto_that_fit_will_use():
    model = wrapper(is_garbage).fit(POOL[:500], IS_RIGHT[:500])
    plan = plan_labels(model.set_params(veto=None), POOL, 200, random_state=0)
    X, y = POOL[plan.rows], IS_RIGHT[plan.rows]
    assert is_garbage(X).mean() > 0.25
    with pytest.raises(ValueError, match="veto"):
        model.certify(X, y, plan=plan)  # This would keep the old veto.
    assert not decide(model.fit(X, y, plan=plan), POOL).accepted.any()


def test_it_still_knows_the_classes_that_only_labels_showed():
    proba = POOL[:, 0]
    labels = np.where(np.arange(3000) % 99 == 0, "ham", "spam")
    model = RiskThresholdWrapper(PrecomputedClassifier(), max_risk=0.1)
    model.fit(proba, labels)
    plan = plan_labels(model, proba, 300, random_state=0)
    assert model.certify(proba[plan.rows], labels[plan.rows], plan=plan).certified_
