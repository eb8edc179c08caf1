import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from skreject import (
    CascadeClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.cascade.helpers import ASKED, Adds, adding_cascade, evidence
from tests.helpers import assert_same_decision, overlapping

X, y = evidence(4000)
X_NEW, y_NEW = evidence(40_000, seed=1)


def true_total(threshold, matrix=1 - np.eye(2), price=0.03):  # noqa: B008
    """Return the expected total, in errors, of Chow's rule on exact probabilities."""
    first, both = (Adds(k).predict_proba(X_NEW) @ matrix for k in (1, 2))
    stops = 1 - first.min(axis=1) >= threshold
    loss = np.where(stops, first.min(axis=1), both.min(axis=1)).clip(max=0.2)
    return (loss + price * ~stops).mean()


@pytest.mark.parametrize("matrix", [1 - np.eye(2), np.array([[0, 1], [4, 0]])])
def test_it_comes_close_to_the_best_possible_total(matrix):
    model = adding_cascade(cost_matrix=matrix).fit(X, y)
    best = min(true_total(level, matrix) for level in np.linspace(0.7, 1, 61))
    assert best < 0.95 * min(true_total(-np.inf, matrix), true_total(np.inf, matrix))
    assert true_total(model.thresholds_[0], matrix) < 1.03 * best
    assert 1 - model.score(X_NEW, y_NEW) == pytest.approx(best, rel=0.07)


def test_the_score_is_the_bill():
    model = adding_cascade(prices={"one": 0.5, "both": 3}).fit(X, y)
    trace, answers = model.trace(X_NEW), model.predict(X_NEW)
    assert_array_equal(trace.spend, np.array([0.5, 3.5])[trace.stage])
    bill = trace.spend + np.where(answers == -1, 20, 100 * (answers != y_NEW))
    assert model.score(X_NEW, y_NEW) == pytest.approx(1 - bill.mean() / 100)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_a_stopped_row_never_reaches_a_later_stage(method):
    model, rows = adding_cascade().fit(X, y), X_NEW[:200]
    ASKED.clear()
    goes_on = model.trace(rows).stage == 1
    assert [stage for stage, _ in ASKED] == [1]
    assert 0 < goes_on.mean() < 1
    ASKED.clear()
    getattr(model, method)(rows)
    assert [(1, rows[:, 0].tolist()), (2, rows[goes_on, 0].tolist())] == ASKED
    ASKED.clear()
    getattr(model, method)(rows[~goes_on])
    assert len(ASKED) == 1


@pytest.mark.parametrize(
    ("prices", "kept"),
    [({"both": 50}, ["one"]), ({"one": 3, "both": 3}, ["both"])],
)
def test_a_stage_that_does_not_pay_is_never_run(prices, kept):
    model = adding_cascade(prices=prices).fit(X, y)
    ASKED.clear()
    model.predict(X_NEW[:50])
    assert (model.selected_, len(ASKED)) == (kept, 1)
    assert set(model.trace(X_NEW).stage) == {["one", "both"].index(kept[0])}


def test_only_the_ratio_of_price_to_error_cost_matters():
    cents = adding_cascade(prices={"both": 300}, error_cost=10_000).fit(X, y)
    assert_same_decision(
        decide(cents, X_NEW), decide(adding_cascade().fit(X, y), X_NEW)
    )


def test_frozen_stages_count_weights_as_repeated_rows():
    stages = [(str(k), FrozenEstimator(Adds(k).fit(X, y))) for k in (1, 2)]
    model = CascadeClassifier(stages, prices={"2": 0.03})
    weights = np.where(y == 1, 5, np.arange(len(y)) % 2)
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = clone(model).fit(X, y, weights)
    repeated = clone(model).fit(X[rows], y[rows])
    assert_same_decision(decide(weighted, X_NEW), decide(repeated, X_NEW), atol=1e-6)
    assert (weighted.predict(X_NEW) != model.fit(X, y).predict(X_NEW)).mean() > 0.05


def test_groups_keep_a_stage_that_memorises_from_looking_good():
    rng = np.random.default_rng(0)
    patient = np.arange(900) // 3
    rows, labels = (
        rng.normal(size=(300, 5))[patient],
        rng.integers(2, size=300)[patient],
    )
    stages = [("bayes", GaussianNB()), ("memory", KNeighborsClassifier(1))]
    model = CascadeClassifier(stages, prices={"memory": 0.05}, random_state=0)
    assert "memory" in model.fit(rows, labels).selected_
    assert model.fit(rows, labels, groups=patient).selected_ == ["bayes"]


def test_a_stages_cost_matrix_is_adopted_or_refused():
    matrix = [[0, 1], [4, 0]]
    stage = RejectOptionClassifier(Adds(2), cost_matrix=matrix)
    assert (
        adding_cascade().set_params(both=stage).fit(X, y).cost_matrix_.tolist()
        == matrix
    )
    with pytest.raises(ValueError, match="outer estimator only"):
        adding_cascade(cost_matrix=[[0, 1], [2, 0]]).set_params(both=stage).fit(X, y)


def test_stages_are_tuned_by_name_on_a_frame():
    rows, labels = overlapping(400, 3)
    frame = pd.DataFrame(rows, columns=list("abcd"))
    stages = [("line", LogisticRegression(C=1e-3)), ("kernel", SVC())]
    model = CascadeClassifier(stages, prices={"kernel": 0.01}, cv=3, random_state=0)
    grid = {"line": [GaussianNB()], "kernel__gamma": [100.0]}
    best = GridSearchCV(model, grid, cv=2).fit(frame, labels).best_estimator_
    assert (best.selected_, best.get_params()["kernel__gamma"]) == (["line"], 100)
    assert isinstance(best.stages[0][1], GaussianNB)
    assert isinstance(stages[0][1], LogisticRegression)
    assert_allclose(best.predict_proba(frame).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stages": [Adds()]}, "list of .name, classifier"),
        ({"stages": [("a", Adds()), ("a", Adds())]}, "each differently"),
        ({"stages": [("cost", Adds())], "prices": None}, "Rename 'cost'"),
        ({"stages": [("a", LinearRegression())]}, "'a' in stages"),
        ({"stages": [("a", SVC(kernel="precomputed"))]}, "precomputed"),
        ({"prices": {"boht": 1}}, "prices lists 'boht', but the stages are 'one'"),
        ({"prices": {"both": -1}}, r"prices\['both'\]"),
        ({"error_cost": 0}, "the money that one error costs"),
        ({"one": FrozenEstimator(Adds().fit(X, ["a", "b"]))}, "Code the labels alike"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        adding_cascade().set_params(**params).fit(X, y)


def test_a_guarantee_holds_from_end_to_end():
    rows = X_NEW[:10_000]
    truth, risks, coverages = expit(rows.sum(axis=1)), [], []
    for seed in range(100):
        model = RiskThresholdWrapper(
            adding_cascade(prices={"both": 8}, cv=2),
            max_risk=0.03,
            confidence_level=0.8,
            cv=0.7,
            random_state=seed,
        )
        decision = decide(model.fit(*evidence(3000, seed + 2)), rows)
        errors = np.where(decision.label == 1, 1 - truth, truth)[decision.accepted]
        risks.append(errors.mean() if errors.size else 0)
        coverages.append(decision.accepted.mean())
    assert 0 < (model.estimator_.trace(rows).stage == 1).mean() < 1
    # The bound binds, and is broken in fewer than the 20% of runs that may break it.
    assert np.median(risks) > 0.02
    assert 0.5 < np.mean(coverages) < 0.99
    assert np.mean(np.greater(risks, 0.03)) <= 0.2
