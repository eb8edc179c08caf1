"""KernelRejectionSVMCV, against separate fits and against known truth."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    RiskThresholdWrapper,
    decide,
)
from skreject._base.gate import Rating
from skreject.svm._margin_gate import by_margin
from tests.helpers import overlapping, run_python

X, y = overlapping(240)
X_NEW = overlapping(100, seed=1)[0]


def small(**params):
    grid = {"Cs": [1, 10], "gammas": [0.05, 0.5], "thetas": [0.3]}
    return KernelRejectionSVMCV(**grid | params)


@pytest.fixture
def _close_solutions(monkeypatch):
    monkeypatch.setattr("skreject.svm._path._FOLD_TOL", 1e-6)


@pytest.mark.usefixtures("_close_solutions")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_result_is_that_of_separate_fits(n_classes):
    X, y = overlapping(150, n_classes)
    weights, cv = 1.0 + np.arange(len(y)) % 3, KFold(3)
    model = small(Cs=[10, 1, 3], thetas=[0.1, 0.4], cv=cv).fit(X, y, weights)
    results = pd.DataFrame(model.cv_results_)
    assert len(results) == 12
    for row in results.itertuples():
        assert row.params == {
            "C": row.param_C,
            "gamma": row.param_gamma,
            "theta": row.param_theta,
        }
        machine, params = KernelRejectionSVM(**row.params), {"sample_weight": weights}
        machine.set_params(tol=1e-7)
        h = cross_val_predict(
            machine, X, y, cv=cv, method="decision_function", params=params
        )
        h = np.column_stack([-h, h]) if n_classes == 2 else h
        wrong, margin = h.argmax(axis=1) != y, np.diff(np.sort(h))[:, -1] / 2
        gate, chance = by_margin(Rating(y, margin, wrong=wrong, weight=weights), 0.2)
        risk = np.average(chance * wrong + (1 - chance) * 0.2, weights=weights)
        assert row.threshold == pytest.approx(gate.threshold, abs=0.01)
        assert row.mean_test_score == pytest.approx(1 - risk, abs=5e-4)

    best = results.loc[results.mean_test_score.idxmax()]
    assert best.rank_test_score == 1
    assert best.params == {"C": model.C_, "gamma": model.gamma_, "theta": model.theta_}
    assert best.threshold == model.threshold_
    refit = KernelRejectionSVM(**best.params).fit(X, y, weights)
    assert_array_equal(model.decision_function(X_NEW), refit.decision_function(X_NEW))
    decision = decide(model, X_NEW)
    assert_array_equal(decision.label, decide(refit, X_NEW).label)
    assert_array_equal(decision.accepted, decision.confidence >= model.threshold_)


def draw(n_rows, seed, log_odds, n_columns=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    p = expit(log_odds(*X.T[:2]))
    return X, rng.random(n_rows) < p, p


@pytest.mark.parametrize(
    ("log_odds", "kernel", "allowed"),
    [
        (lambda a, b: 3 * a, "linear", 0.005),
        (lambda a, b: 3 * a, "rbf", 0.01),
        (lambda a, b: 8 * np.sin(3 * a) * np.sin(3 * b), "rbf", 0.03),
    ],
    ids=["a band round a line", "smooth", "intricate"],
)
def test_the_defaults_come_close_to_the_bayes_risk(log_odds, kernel, allowed):
    model = KernelRejectionSVMCV(kernel=kernel).fit(*draw(900, 0, log_odds)[:2])
    X, _, p = draw(5000, 1, log_odds)
    decision = decide(model, X)
    risk = np.where(decision.accepted, np.where(decision.label, 1 - p, p), 0.2).mean()
    assert risk <= np.minimum(np.minimum(p, 1 - p), 0.2).mean() + allowed
    assert (model.gamma_ is None) == (kernel == "linear")


@pytest.mark.filterwarnings("ignore:At cost")
def test_weak_signal_in_many_columns_costs_no_more_than_rejecting():
    (X, y, _), (X_new, y_new, _) = (draw(500, s, lambda a, b: a, 100) for s in (0, 1))
    assert 1 - KernelRejectionSVM(C=10).fit(X, y).score(X_new, y_new) > 0.25
    for model in KernelRejectionSVM(), KernelRejectionSVMCV():
        assert 1 - model.fit(X, y).score(X_new, y_new) < 0.21


def test_groups_keep_twins_from_vouching_for_each_other():
    rng = np.random.default_rng(0)
    X, y = (
        rng.normal(size=(80, 4)).repeat(4, axis=0),
        rng.integers(2, size=80).repeat(4),
    )
    groups, settings = np.arange(320) // 4, {"gammas": [2], "cost": 0.1}
    assert small(**settings).fit(X, y).cv_results_["coverage"].max() > 0.8
    for cv in 3, GroupKFold(3):
        with pytest.warns(UserWarning, match="rejects every out-of-fold row"):
            small(cv=cv, **settings).fit(X, y, groups=groups)
    pipeline = make_pipeline(StandardScaler(), small(**settings))
    with config_context(enable_metadata_routing=True), pytest.warns(match="rejects"):
        pipeline.fit(X, y, groups=groups)


def assert_same_search(first, second, atol=0):
    for key in "threshold", "mean_test_score":
        assert_allclose(first.cv_results_[key], second.cv_results_[key], atol=atol)


def test_rows_of_zero_weight_take_no_part():
    kept = np.arange(len(y)) % 5 > 0
    folds, place = list(KFold(3).split(X)), np.cumsum(kept) - 1
    without = [[place[rows[kept[rows]]] for rows in fold] for fold in folds]
    wild = np.where(kept[:, None], X, 1e3)
    weighted = KernelRejectionSVMCV(cv=folds, Cs=[3]).fit(wild, y, kept)
    assert_same_search(
        weighted, KernelRejectionSVMCV(cv=without, Cs=[3]).fit(X[kept], y[kept])
    )


def test_class_weight_is_a_weight_on_rows():
    assert_same_search(
        small(class_weight={1: 4}).fit(X, y), small().fit(X, y, 1 + 3 * y)
    )
    answers = [small(class_weight=w).fit(X, y).predict(X) for w in (None, {1: 10})]
    assert (answers[1] == 0).sum() < (answers[0] == 0).sum()


@pytest.mark.usefixtures("_close_solutions")
def test_the_default_grid_follows_the_units_of_x_and_of_the_weights():
    plain = KernelRejectionSVMCV(thetas=[0.3], cv=2).fit(X[:80], y[:80])
    other = KernelRejectionSVMCV(thetas=[0.3], cv=2)
    other.fit(X[:80] / 1024, y[:80], np.full(80, 2.0**-10))
    assert_same_search(plain, other, atol=0.02)
    assert (other.C_, other.gamma_) == (plain.C_ * 2**10, plain.gamma_ * 2**20)


@pytest.mark.usefixtures("_close_solutions")
def test_every_way_to_give_a_kernel():
    named = small(gammas=[0.25]).fit(X, y)
    given = small(kernel="precomputed").fit(rbf_kernel(X), y)
    assert_same_search(named, given, atol=0.01)
    assert_same_search(named, small(kernel=rbf_kernel).fit(X, y), atol=0.01)
    assert_array_equal(given.predict(rbf_kernel(X_NEW, X)), named.predict(X_NEW))
    for settings in (
        {"kernel": "poly"},
        {"kernel": laplacian_kernel},
        {"n_components": 20},
    ):
        assert small(random_state=0, **settings).fit(X, y).score(X, y) > 0.88


def test_linear_machines_on_wide_rows_are_not_all_held_at_once():
    wide = sparse.hstack([X, sparse.csr_array((len(X), 2**19))], format="csr")
    model = KernelRejectionSVMCV(kernel="linear", Cs=np.logspace(-2, 0, 10), n_jobs=1)
    small(kernel="linear").fit(wide, y)  # Compiles.
    tracemalloc.start()
    model.fit(wide, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 8 * wide.shape[1]


def test_threads_do_not_change_the_result():
    X, y = overlapping(300, 3)
    assert_same_search(small(n_jobs=1).fit(X, y), small(n_jobs=3).fit(X, y))


def test_rows_sorted_by_a_column_are_shuffled():
    order = np.argsort(X[:, 2])
    X_sorted = X[order] * [1, 1, 3, 1]
    scores = [
        small(gammas=[0.5], cv=cv)
        .fit(X_sorted, y[order])
        .cv_results_["mean_test_score"]
        for cv in (3, KFold(3))
    ]
    assert scores[0].max() > scores[1].max()


def test_it_can_be_certified():
    X, y = overlapping(1200)
    model = RiskThresholdWrapper(small(), max_risk=0.05, random_state=0).fit(X, y)
    X, y = overlapping(3000, seed=1)
    decision = decide(model, X)
    assert decision.accepted.mean() > 0.5
    assert (decision.label != y)[decision.accepted].mean() <= 0.05


def test_verbose_counts_the_fits(capsys):
    small().fit(X, y)
    assert capsys.readouterr().err == ""
    small(verbose=1).fit(X, y)
    assert "12/12" in capsys.readouterr().err


def test_unscaled_rows_are_named_during_the_search():
    with pytest.warns(ConvergenceWarning, match="Scaling X") as caught:
        small(kernel="linear").fit(X * [1, 1, 3e3, 1e2], y)
    assert "column 2" in str(caught[0].message)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"Cs": 10}, "Cs must be None or a list of values to try, got 10"),
        ({"Cs": []}, "Cs must be None or a list"),
        ({"Cs": [1, -1]}, r"Cs\[1\] must be"),
        ({"gammas": "scale"}, "gammas must be None or a list"),
        ({"gammas": [1, "wide"]}, r"gammas\[1\] must be one of"),
        ({"thetas": np.array([0.5])}, r"thetas\[0\] must be between 0 and 0.5"),
        ({"kernel": "precomputed"}, "must be square"),
        ({"cv": [(np.arange(4, 240), np.arange(4))]}, "No fold has rows of positive"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        small(**params).fit(X, y, np.arange(len(y)) >= 4)


def test_a_stored_model_answers_without_numba(tmp_path):
    model = small().fit(X, y)
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    code = """
import pickle, sys
from tests.helpers import overlapping
with open(sys.argv[1], "rb") as file:
    print(pickle.load(file).score(*overlapping(240)), "numba" in sys.modules)
"""
    assert run_python(code, path).stdout.split() == [str(model.score(X, y)), "False"]


def test_with_many_classes_gamma_is_chosen_first_and_about_as_well():
    rng = np.random.default_rng(0)
    labels = np.arange(1240) % 31
    rows = rng.normal(size=(31, 20))[labels] + 1.1 * rng.normal(size=(1240, 20))
    train, test = (rows[:248], labels[:248]), (rows[248:], labels[248:])
    model = KernelRejectionSVMCV().fit(*train)
    tried = model.cv_results_["param_gamma"]
    assert len(tried) <= 9
    assert np.sum(tried == model.gamma_) == 5
    gammas = np.array([1 / 16, 1 / 4, 1, 4]) / (20 * train[0].var())
    whole = KernelRejectionSVMCV(gammas=gammas).fit(*train)
    assert len(whole.cv_results_["params"]) == 20
    assert model.score(*test) > whole.score(*test) - 0.005
