"""A learner with `error_cost`, and the weights, groups and matrix that it counts by."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from skreject import (
    KernelRejectionSVM,
    RejectOptionClassifier,
    decide,
)
from skreject._utils.training import TrainingSet
from skreject.explore._hindsight import CalibratedTrial, steady_losses
from skreject.explore._trial import Evaluator
from tests.explore.helpers import PRICES, money_learner, patients
from tests.helpers import assert_same_decision

X, y = patients(2000)
X_NEW, y_NEW = patients(30_000, seed=1)


def best_total(matrix, price=3):
    """Return the least money a row that any gate before "strong" can reach."""
    first, both = (
        (expit(np.outer(X_NEW[:, :k].sum(axis=1), [-1, 1])) @ matrix).min(axis=1)
        for k in (1, 2)
    )
    stop, go = 100 * first.clip(max=0.2), price + 100 * both.clip(max=0.2)
    return min(np.where(first < t, stop, go).mean() for t in np.linspace(0, 0.3, 61))


@pytest.mark.parametrize("matrix", [1 - np.eye(2), np.array([[0, 1], [10, 0]])])
def test_it_comes_close_to_the_best_possible_total(matrix):
    model = money_learner(cost_matrix=matrix).fit(X, y)
    assert model.selected_ == ["strong"]
    total = 100 * (1 - model.score(X_NEW, y_NEW))
    assert total == pytest.approx(best_total(matrix), rel=0.06)
    chosen = model.history_["total"][model.history_["kept"]][-1]
    assert chosen == pytest.approx(total, rel=0.15)


@pytest.mark.parametrize("layer", [None, KernelRejectionSVM()], ids=["default", "svm"])
def test_kernel_layers_buy_for_doubtful_rows_only(layer):
    model = money_learner(estimator=layer, prices={"strong": 5, "fair": 5})
    model.fit(X[:400], y[:400])
    assert model.selected_ == ["strong"]
    assert 0.2 < model.trace(X_NEW).layer.mean() < 0.9
    assert 100 * (1 - model.score(X_NEW, y_NEW)) < 1.3 * best_total(1 - np.eye(2), 5)


def test_the_price_decides_which_test_and_for_how_many():
    fits = [
        money_learner(prices=PRICES | {"strong": price}).fit(X, y)
        for price in (0.1, 3, 15)
    ]
    assert [fit.selected_ for fit in fits] == [["strong"], ["strong"], ["fair"]]
    assert fits[0].trace(X_NEW).layer.mean() > fits[1].trace(X_NEW).layer.mean() + 0.2


def test_buying_nothing_is_an_answer():
    model = money_learner(error_cost=4, cost=0.3).fit(X, y)
    assert (model.selected_, model.threshold_) == ([], None)
    # Only "noise" costs less than a referral, so nothing else is even tried.
    assert set(model.history_["candidate"]) == {"noise"}
    alone = RejectOptionClassifier(LinearDiscriminantAnalysis(), cost=0.3)
    alone.fit(X[:, :1], y)
    assert_array_equal(model.predict(X_NEW), alone.predict(X_NEW[:, :1]))


def test_a_fee_is_paid_once_and_is_in_the_score():
    prices, fees = (
        PRICES | {"strong": 1, "fair": 0.1},
        {"draw": (2, ["strong", "fair"])},
    )
    model = money_learner(prices=prices, fees=fees, max_layers=3).fit(X, y)
    assert sorted(model.selected_) == ["fair", "strong"]
    trace, answers = model.trace(X_NEW), model.predict(X_NEW)
    bills = np.array([0, 2 + prices[model.selected_[0]], 3.1])
    assert trace.spend == pytest.approx(bills[trace.layer])
    assert set(trace.layer) == {0, 1, 2}
    total = trace.spend + np.where(answers == -1, 20, 100 * (answers != y_NEW))
    assert model.score(X_NEW, y_NEW) == pytest.approx(1 - total.mean() / 100)


def test_accept_accuracy_is_not_used():
    loose, strict = (money_learner(accept_accuracy=a).fit(X, y) for a in (0.5, 1))
    assert_same_decision(decide(loose, X_NEW), decide(strict, X_NEW), atol=0)


def test_a_small_budget_is_not_fooled_by_the_luckiest_of_many_useless_tests():
    model = money_learner(candidates=[*range(1, 9)], prices=None, error_cost=1000)
    for seed in range(8):
        rows, labels = patients(200, seed)
        noise = np.random.default_rng(seed + 99).normal(size=(200, 8))
        model.set_params(budget_ratio=0.2).fit(np.c_[rows[:, 0], noise], labels)
        assert model.selected_ == []


def test_steadied_losses_are_nearer_to_each_rows_true_expected_loss():
    evaluator, rows = Evaluator(np.arange(2), 0.3, None, 0), np.arange(300)
    data, truth = TrainingSet(X[rows, :1], y[rows]), expit(X[rows, 0])
    layer = RejectOptionClassifier(LinearDiscriminantAnalysis(), cost=0.3)
    trial = evaluator.try_out(layer, data)
    chain = [CalibratedTrial.of(trial, data.y, 2, data.sample)]
    (steady,) = steady_losses(chain, rows, data.sample, evaluator)
    expected = np.where(trial.accepted, np.abs(trial.code - truth), 0.3)
    misses = [np.std(loss - expected) for loss in (steady, evaluator.losses(trial))]
    assert misses[0] < 0.4 * misses[1]


def test_a_layer_that_is_too_sure_does_not_talk_itself_into_a_purchase():
    # Naive Bayes counts copies of the observed column as fresh evidence.
    copies = np.repeat(X[:300, :1], 9, axis=1)
    model = money_learner(GaussianNB(), candidates={"same": range(1, 9)}, prices=None)
    assert model.fit(copies, y[:300]).selected_ == []


@pytest.mark.parametrize("where", ["learner", "layer"])
def test_the_first_gate_heeds_the_cost_matrix(where):
    rows, new = patients(3000, sick=0.07), patients(30_000, 1, sick=0.07)
    plain = money_learner().fit(*rows)
    name = {"learner": "cost_matrix", "layer": "estimator__cost_matrix"}[where]
    careful = money_learner().set_params(**{name: [[0, 1], [20, 0]]}).fit(*rows)
    missed = [(m.predict(new[0])[new[1] == 1] == 0).mean() for m in (plain, careful)]
    assert missed[1] < 0.06 < 0.12 < missed[0]


def test_a_layers_cost_matrix_is_never_overridden_in_silence():
    model = money_learner().set_params(estimator__cost_matrix=[[0, 1], [5, 0]])
    with pytest.raises(ValueError, match="outer estimator only"):
        clone(model).set_params(cost_matrix=[[0, 1], [2, 0]]).fit(X, y)
    with pytest.raises(ValueError, match=r"cost=0.25, and the learner has cost=0.1"):
        clone(model).set_params(cost=0.1, estimator__cost=0.25).fit(X, y)
    with pytest.raises(ValueError, match="layers have a cost_matrix"):
        clone(model).set_params(error_cost=None, selection="train").fit(X, y)
    with pytest.raises(ValueError, match="takes no cost_matrix"):
        money_learner(estimator=KernelRejectionSVM(), cost_matrix=[[0, 1], [2, 0]]).fit(
            X[:200], y[:200]
        )


@pytest.mark.parametrize("error_cost", [None, 100])
def test_weights_reach_the_ranking(error_cost):
    # Each half of the rows has its own useful test.
    rows, first_half = X.copy(), np.arange(len(y)) % 2 == 0
    rows[:, 2] = np.where(first_half, 0, X[:, 1])
    rows[~first_half, 1] = 0
    model = money_learner(LogisticRegression(), error_cost=error_cost)
    for heavy, name in (first_half, "strong"), (~first_half, "fair"):
        assert model.fit(rows, y, np.where(heavy, 1, 0.05)).selected_ == [name]


def test_rows_without_weight_are_as_if_absent():
    weights = np.arange(len(y)) % 3 > 0
    model = money_learner(LogisticRegression())
    weighted, dropped = (
        clone(model).fit(X, y, weights),
        model.fit(X[weights], y[weights]),
    )
    assert weighted.spent_ == dropped.spent_
    assert_same_decision(decide(weighted, X_NEW), decide(dropped, X_NEW))


@pytest.mark.filterwarnings("ignore:There is one layer", "ignore:Next to every row")
def test_groups_keep_the_first_gates_promise_for_new_patients():
    patient = np.arange(2400) // 6
    visits = X[patient] + 0.01 * np.random.default_rng(0).normal(size=(2400, 4))
    model = money_learner(KNeighborsClassifier(3), error_cost=None, max_layers=1)
    model.set_params(candidates=[1, 2], prices=None)

    def wrong_answers(**groups):
        decision = decide(model.fit(visits, y[patient], **groups), X_NEW)
        return ((decision.label != y_NEW) & decision.accepted).mean()

    assert wrong_answers(groups=patient) < 0.05 < 0.15 < wrong_answers()


def test_groups_expose_a_test_that_only_recognises_the_patient():
    patient = np.arange(1800) // 6
    rows = np.column_stack([X[:, 0], np.random.default_rng(0).normal(size=(2000, 3))])
    rows = rows[patient] + np.outer(
        np.random.default_rng(1).normal(size=1800), [2, 0, 0, 0]
    )
    model = money_learner(
        KNeighborsClassifier(), candidates={"id": [1, 2, 3]}, prices={"id": 3}
    )
    model.set_params(estimator__calibration="auto")
    rows[:, 1:] *= 30
    assert model.fit(rows, y[patient]).selected_ == ["id"]
    assert model.fit(rows, y[patient], groups=patient).selected_ == []
