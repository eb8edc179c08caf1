"""A learner whose layers model the hidden class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skreject import ExploratoryLearner
from skreject.datasets import make_hidden_class
from skreject.explore._latent import guess_columns
from tests.helpers import overlapping

DATA = make_hidden_class(4600, random_state=0)
# Two observed columns, a candidate that hardly shows the class, and one that does.
X, X_NEW = np.split(DATA.data[:, [0, 1, 2, 10]], [600])
y, HIDDEN, TRUTH_NEW = DATA.target[:600], DATA.hidden[:600], DATA.true_target[600:]


def learner(**params):
    defaults = {"candidates": [2, 3], "budget_ratio": 0.8, "random_state": 1}
    return ExploratoryLearner("latent", **defaults | params)


@pytest.mark.parametrize("params", [{}, {"budget_ratio": 0.25}, {"selection": "train"}])
def test_it_buys_what_shows_the_class(params):
    model = learner(**params).fit(X, y)
    assert model.selected_ == [3]
    assert model.spent_ <= model.budget_
    assert (model.predict(X_NEW) == TRUTH_NEW).mean() > 0.9
    assert 0.3 < model.trace(X_NEW).layer.mean() < 0.8
    assert model.evidence_ == model.layers_[-1][-1].evidence_
    # In the order of X, whatever the order of purchase.
    assert ((model.hidden_proba_ > 0.5) == HIDDEN).mean() > 0.8


def test_with_error_cost_the_price_decides():
    with pytest.warns(UserWarning, match="whatever that costs"):
        cheap, dear = (
            learner(candidates=[3], error_cost=e).fit(X, y) for e in (1000, 5)
        )
    assert (cheap.selected_, cheap.found_) == ([3], True)
    assert (dear.selected_, dear.found_) == ([], False)


def test_it_says_whether_there_is_a_class():
    assert learner().fit(X, y).found_
    plain = make_hidden_class(600, hidden_fraction=0, random_state=0)
    noisy = np.where(np.arange(600) % 10, plain.target, 1 - plain.target)
    model = learner(selection="train").fit(plain.data[:, [0, 1, 2, 10]], noisy)
    assert not model.found_


def test_a_useless_candidate_gets_no_layer():
    rows = np.c_[X[:, :2], np.random.default_rng(0).normal(size=(600, 2))]
    with pytest.warns(UserWarning, match="There is one layer"):
        model = learner().fit(rows, y)
    assert model.threshold_ is None
    assert_array_equal(model.predict(rows), model.layers_[0].predict(rows[:, :2]))


def test_the_first_layer_is_as_accurate_as_asked_with_hidden_rows_as_errors():
    accuracies = []
    for seed in range(5):
        data = make_hidden_class(4600, random_state=seed)
        old, new = np.split(data.data[:, [0, 1, 2, 10]], [600])
        model = learner().fit(old, data.target[:600])
        answered = model.trace(new).layer == 0
        assert answered.mean() > 0.1
        accuracies.append(
            (model.predict(new) == data.true_target[600:])[answered].mean()
        )
    assert min(accuracies) > 0.93
    assert np.mean(accuracies) > 0.95


def test_it_buys_a_skewed_test_beside_useless_columns():
    noise = np.random.default_rng(0).normal(size=(600, 10))
    rows = np.c_[np.exp(X), noise]
    model = learner().fit(rows, y)
    assert (model.selected_, model.found_) == ([3], True)


def test_it_warns_once_if_it_rejects_rows_without_a_find():
    rows, labels = overlapping(400)
    with pytest.warns(UserWarning, match="No hidden class was found") as caught:
        learner(candidates=[2], selection="train").fit(rows[:, :3], labels)
    assert len(caught) == 1


def test_borrowed_rows_are_neither_bought_nor_read():
    asked = []

    def oracle(name, ids):
        asked.extend((name, id_) for id_ in ids)
        return X[ids, name]

    model = learner(budget_ratio=0.25, oracle=oracle, id_column=2)
    model.fit(np.c_[X[:, :2], np.arange(600)], y)
    assert len(set(asked)) == len(asked) == model.spent_ <= 300
    assert len(model.layers_[1][-1].hidden_proba_) == 600
    holes = np.c_[X[:, :2], np.full((600, 2), np.nan)]
    for name, row in asked:
        holes[row, name] = X[row, name]
    twin = learner(budget_ratio=0.25).fit(holes, y)
    assert_allclose(twin.hidden_proba_, model.hidden_proba_)


def test_guesses_follow_the_observed_columns():
    is_known, wave = np.arange(600) % 3 == 0, np.sin(X[:, :1] / 2)
    values = guess_columns(X[:, :2], is_known, wave[is_known])
    assert_array_equal(values[is_known], wave[is_known])
    assert np.abs(values - wave).mean() < 0.03


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_other_tables_give_the_same_answers(form):
    def table(rows):
        return form(rows).add_prefix("x") if form is pd.DataFrame else form(rows)

    plain, other = (learner(budget_ratio=0.25).fit(rows, y) for rows in (X, table(X)))
    assert (other.predict(table(X_NEW)) == plain.predict(X_NEW)).mean() > 0.999


def test_a_row_without_weight_has_no_hidden_proba():
    weights = np.arange(600) % 3
    model = learner().fit(X, y, weights, groups=np.arange(600) // 2)
    assert_array_equal(np.isnan(model.hidden_proba_), weights == 0)
    assert ((model.hidden_proba_ > 0.5) == HIDDEN)[weights > 0].mean() > 0.9


def test_settings_that_a_latent_layer_cannot_follow_are_refused():
    with pytest.raises(ValueError, match="estimator must be one of 'latent'"):
        learner().set_params(estimator="hidden").fit(X, y)
    for name, value in ("theta", 0.1), ("cost_matrix", [[0, 1], [2, 0]]):
        with pytest.raises(ValueError, match=name):
            learner(max_layers=1, accept_accuracy=None, **{name: value}).fit(
                X[:50], y[:50]
            )
