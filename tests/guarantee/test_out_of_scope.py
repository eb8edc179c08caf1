"""`max_miss` for a label that the model lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from skreject import (
    NoveltyDetector,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)

INTENTS = np.array(["balance", "refund", "other"])
STORED = PrecomputedClassifier(classes=INTENTS[:2], columns="p")


def questions(n_rows, seed):
    """Out of scope, the confidence is even on [.5, 1]. In scope, it is mostly high."""
    rng = np.random.default_rng(seed)
    is_other = rng.random(n_rows) < 0.2
    sureness = 0.5 + 0.5 * rng.random(n_rows) ** np.where(is_other, 1, 0.05)
    said = rng.integers(2, size=n_rows)
    truth = np.where(is_other, 2, said ^ (rng.random(n_rows) > sureness))
    p = np.where(said, sureness, 1 - sureness)
    return pd.DataFrame({"p": p, "app": rng.integers(2, size=n_rows)}), INTENTS[truth]


def wrapper(model=STORED, **params):
    defaults = {"max_risk": None, "max_miss": {"other": 0.2}, "random_state": 0}
    return RiskThresholdWrapper(model, **defaults | params)


X, y = questions(2000, seed=0)


def test_the_threshold_is_the_order_statistic_of_the_rows_out_of_scope():
    model = wrapper().fit(*questions(800, seed=99)).certify(X, y)
    n_other = np.count_nonzero(y == "other")
    allowed = np.flatnonzero(binom.cdf(range(n_other), n_other, 0.2) <= 0.1).max()
    assert np.count_nonzero(model.predict(X)[y == "other"] != "reject") == allowed
    line = pd.DataFrame(model.certificate_).iloc[0]
    assert (line.label, line.rows, line.errors) == ("other", n_other, allowed)
    assert model.classes_.tolist() == ["balance", "refund"]
    assert np.ndim(model.threshold_) == 0


@pytest.mark.parametrize("params", [{}, {"max_risk": 0.1}, {"by": "app"}], ids=str)
def test_the_bound_holds_against_the_known_truth(params):
    model = wrapper(**params).fit(X, y)
    answered = [
        2 * (1 - np.min(model.certify(*questions(800, seed)).threshold_))
        for seed in range(1, 61)
    ]
    assert np.mean(np.greater(answered, 0.2)) <= 0.17
    assert np.median(answered) > 0.1


def test_a_plan_needs_no_labels_to_know_the_bound():
    pool, truth = questions(6000, seed=1)
    plan = plan_labels(wrapper(), pool, 600, random_state=0)
    model = wrapper().fit(pool.iloc[plan.rows], truth[plan.rows], plan=plan)
    assert 0.1 < 2 * (1 - model.threshold_) < 0.22


@pytest.mark.parametrize("kind", [LogisticRegression, KNeighborsClassifier])
@pytest.mark.parametrize("label", [99, -1])
def test_real_models_with_numbers_for_labels_and_a_learned_veto(kind, label):
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=n_rows)
        X = rng.normal(size=(n_rows, 4)) + 4 * np.eye(4)[y]
        return X.astype(np.float32), np.where(y == 3, label, y)

    X, y = draw(1500, seed=0)
    frozen = FrozenEstimator(kind().fit(X[y != label], y[y != label]))
    veto = NoveltyDetector(contamination=0.05)
    model = wrapper(frozen, max_miss={label: 0.3}, veto=veto, cv=0.5, reject_label=-7)
    model.fit(*draw(3000, seed=1))
    X, y = draw(4000, seed=2)
    decision = decide(model, X)
    assert decision.accepted[y == label].mean() < 0.3
    assert decision.accepted[y != label].mean() > 0.7
    # The detector has not taken the rows out of scope for ordinary.
    assert (decision.reason[y == label] == "veto").mean() > 0.5


def test_the_label_may_come_in_any_container():
    expected = wrapper().fit(X, y).predict(X)
    for held in pd.Series(y, dtype="category"), y.tolist():
        assert_array_equal(wrapper().fit(X, held).predict(X), expected)


def test_a_label_that_is_nowhere_is_refused_and_another_stray_still_warns():
    with pytest.raises(ValueError, match="y needs rows of that"):
        wrapper(max_miss={"othr": 0.2}).fit(X, y)
    with pytest.warns(UserWarning, match="Refund") as caught:
        wrapper().fit(X, np.where(X.index < 30, "Refund", y))
    assert "'other'" not in str(caught[0].message)
