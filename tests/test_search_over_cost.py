"""A search may try any cost, but every candidate is scored at that of the job."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_val_score,
    validation_curve,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    CascadeClassifier,
    DoubleHingeSVM,
    KernelRejectionSVM,
    RejectOptionClassifier,
    decide,
)
from skreject.metrics import make_rejection_scorer
from tests.helpers import name, overlapping

X, y = overlapping(240)
X[:, 3] = 0
LEVELS = [0.01, 0.2, 0.4]
CHOW = RejectOptionClassifier(GaussianNB(), cost=0.25, calibration=None)


def by_hand(model, X, y, cost=0.25, matrix=1 - np.eye(2)):  # noqa: B008
    decision = decide(model, X)
    return 1 - np.where(decision.accepted, matrix[y, decision.label], cost).mean()


@pytest.mark.parametrize(
    "rejector",
    [CHOW, KernelRejectionSVM(cost=0.25), DoubleHingeSVM(cost=0.25)],
    ids=name,
)
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV,
        partial(GridSearchCV, n_jobs=2),
        partial(RandomizedSearchCV, n_iter=3, random_state=0),
        partial(HalvingGridSearchCV, random_state=0),
    ],
    ids=["grid", "in two processes", "randomised", "halving"],
)
def test_the_default_score_is_at_the_cost_from_before(search, rejector):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", rejector)])
    found, expected = (
        search(pipeline, {"model__cost": LEVELS}, cv=2, scoring=scoring).fit(X, y)
        for scoring in (None, by_hand)
    )
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (found, expected)))
    assert found.best_params_["model__cost"] > 0.01
    assert found.score(X, y) == pytest.approx(by_hand(found, X, y))


def test_so_is_a_scorer_that_names_no_cost_and_a_search_inside_another():
    scorer = make_rejection_scorer()
    _, curve = validation_curve(
        CHOW, X, y, param_name="cost", param_range=LEVELS, scoring=scorer
    )
    _, expected = validation_curve(
        CHOW, X, y, param_name="theta", param_range=LEVELS, scoring=by_hand
    )
    assert_allclose(curve, expected - 1)
    inner = GridSearchCV(CHOW, {"reject_label": [-1, -2]})
    outer = GridSearchCV(inner, {"estimator__cost": LEVELS}).fit(X, y)
    assert_allclose(outer.cv_results_["mean_test_score"], expected.mean(axis=1))


def test_a_cost_that_is_set_by_hand_is_the_jobs():
    model = clone(CHOW).set_params(cost=0.1).fit(X, y)
    assert model.score(X, y) == pytest.approx(by_hand(model, X, y, 0.1))
    best = GridSearchCV(CHOW, {"cost": [0.4]}).fit(X, y).best_estimator_
    for model in best, pickle.loads(pickle.dumps(best)):
        assert model.score(X, y) == pytest.approx(by_hand(model, X, y, 0.25))
    assert best.set_params(cost=0.4).score(X, y) == by_hand(best, X, y, 0.4)
    model.cost = 0.3
    assert model.score(X, y) == pytest.approx(by_hand(model, X, y, 0.3))


def test_the_same_holds_for_a_matrix_and_for_money():
    matrix = np.array([[0, 1], [3, 0]])
    model = clone(CHOW).set_params(cost_matrix=matrix)
    search = GridSearchCV(model, {"cost_matrix": [matrix / 100]}).fit(X, y)
    assert search.score(X, y) == pytest.approx(by_hand(search, X, y, matrix=matrix))

    cascade = CascadeClassifier(
        [("a", GaussianNB())], prices={"a": 1}, error_cost=10, random_state=0
    )
    search = GridSearchCV(cascade, {"error_cost": [1000]}, cv=2).fit(X, y)
    expected = cross_val_score(cascade, X, y, cv=2).mean()
    assert search.best_score_ == pytest.approx(expected)
