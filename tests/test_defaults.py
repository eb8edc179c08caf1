"""The call that gives only the facts of the job is the right one."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    AdaptiveThresholdWrapper,
    CascadeClassifier,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    HiddenClassClassifier,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskMonitor,
    RiskThresholdWrapper,
    decide,
    metrics,
)
from tests.helpers import assert_same_decision, name, overlapping

X, y = overlapping(1200)
X_NEW, y_NEW = overlapping(4000, seed=1)


def test_chows_rule_round_a_tree_beats_rejecting_everything():
    tree = DecisionTreeClassifier(random_state=0)
    rows, new = X[:, :2], X_NEW[:, :2]
    raw = RejectOptionClassifier(tree, cost=0.1, calibration=None).fit(rows, y)
    assert 1 - raw.score(new, y_NEW) > 0.2
    with pytest.warns(UserWarning, match="none of the 1200 held-out rows"):
        model = RejectOptionClassifier(tree, cost=0.1).fit(rows, y)
    assert 1 - model.score(new, y_NEW) == pytest.approx(0.1)


@pytest.mark.filterwarnings("ignore:With calibration")
def test_a_few_sure_rows_that_err_are_not_answered():
    # As from a tree: large leaves that are right, and small pure ones that are not.
    leaves = [(0.2, 100, 20), (0.5, 100, 50), (0.8, 100, 80), (0.99, 8, 6)]
    stated = np.concatenate([np.full(size, p) for p, size, _ in leaves])
    labels = np.concatenate([np.arange(size) < ones for _, size, ones in leaves])
    proba = np.column_stack([1 - stated, stated])
    model = RejectOptionClassifier(PrecomputedClassifier(), cost=0.05)
    assert model.fit(proba, labels.astype(int)).predict(proba[-1:]) == -1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_there_is_a_decision_function_whichever_map_is_chosen(n_classes):
    rows, labels = overlapping(600, n_classes)
    methods = set()
    for C in 1e-3, 1:
        model = RejectOptionClassifier(LogisticRegression(C=C))
        assert hasattr(model, "decision_function")
        values = model.fit(rows, labels).decision_function(X_NEW)
        if n_classes == 2:
            values = np.column_stack([0 * values, values])
        assert_allclose(softmax(values, axis=1), model.predict_proba(X_NEW), atol=1e-12)
        methods.add(model.calibration_ is None)
    assert methods == {True, False}


def test_a_frozen_model_keeps_its_probabilities_if_labels_cannot_correct_them():
    forest = RandomForestClassifier(30, bootstrap=False, random_state=0).fit(X, y)
    model = RejectOptionClassifier(FrozenEstimator(forest))
    for labels in None, y:
        assert model.fit(X, labels).calibration_ is None
        assert_array_equal(model.predict_proba(X_NEW), forest.predict_proba(X_NEW))
    assert model.fit(X_NEW, y_NEW).calibration_ is not None


class CountedBayes(GaussianNB):
    sizes = []  # noqa: RUF012

    def fit(self, X, y):
        self.sizes.append(len(y))
        return super().fit(X, y)


@pytest.mark.parametrize(("n_rare", "n_fits"), [(25_000, 2), (200, 6)])
def test_with_rows_of_every_class_to_spare_one_hold_out_calibrates(n_rare, n_fits):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(50_000) < n_rare).astype(int)
    rows = rng.normal(3 * labels[:, None], size=(50_000, 1)).repeat(3, axis=1)
    CountedBayes.sizes.clear()
    model = RejectOptionClassifier(CountedBayes()).fit(rows, labels)
    assert (len(CountedBayes.sizes), CountedBayes.sizes[-1]) == (n_fits, 50_000)
    true_odds = 3 * rows[:, 0] - 4.5 + np.log(n_rare / (50_000 - n_rare))
    miss = model.predict_proba(rows)[:, 1] - 1 / (1 + np.exp(-true_odds))
    assert np.abs(miss).mean() < 0.005


@pytest.mark.filterwarnings("ignore:With calibration")
@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_predict_gives_the_answers_of_the_calibrated_probabilities(n_classes):
    rng = np.random.default_rng(n_classes)
    methods = set()
    for bend in np.tanh, np.positive, lambda z: z + np.roll(z, 1, axis=1) / 2:
        logits = rng.normal(0, 4, (6000, n_classes))
        labels = (2 * bend(logits) + rng.gumbel(size=logits.shape)).argmax(axis=1)
        proba = softmax(logits, axis=1)
        for cost in 0.01, 0.2, 0.45:
            model = RejectOptionClassifier(PrecomputedClassifier(), cost=cost)
            found = model.fit(proba[:2000], labels[:2000]).predict_proba(proba)
            expected = np.where(found.max(axis=1) >= 1 - cost, found.argmax(axis=1), -1)
            assert_array_equal(model.predict(proba), expected)
            assert_array_equal(model.predict(proba[:1]), expected[:1])
            methods.add(model.calibration_)
    assert len(methods) > 1


@pytest.mark.parametrize(("per_class", "n_fits"), [(False, 1), (True, 6)])
def test_with_rows_to_spare_one_hold_out_sets_a_coverage(per_class, n_fits):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200_000)
    rows, new = np.split(rng.normal(labels[:, None]), 2)
    CountedBayes.sizes.clear()
    model = CoverageThresholdWrapper(CountedBayes(), per_class=per_class)
    model.fit(rows, labels[:100_000])
    assert len(CountedBayes.sizes) == n_fits
    assert max(CountedBayes.sizes) >= 90_000
    assert decide(model, new).accepted.mean() == pytest.approx(0.8, abs=0.01)


def test_a_coverage_trains_on_all_rows_unless_a_tree_would_then_miss():
    line = CoverageThresholdWrapper(LogisticRegression()).fit(X, y)
    assert_allclose(line.estimator_.coef_, LogisticRegression().fit(X, y).coef_)
    sizes = set()
    for seed in range(6):
        tree = DecisionTreeClassifier(max_depth=3, random_state=0)
        model = CoverageThresholdWrapper(tree, random_state=seed)
        model.fit(*overlapping(2000, seed=seed + 2))
        sizes.add(model.estimator_.tree_.n_node_samples[0])
        assert model.accept_proba(X_NEW).mean() == pytest.approx(0.8, abs=0.06)
    assert 1500 in sizes


def test_nor_does_a_refit_miss_where_rare_flags_set_the_scale_of_its_scores():
    misses = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows, labels = overlapping(8000, seed=seed)
        rows = np.column_stack([rows, rng.random((8000, 10)) < 0.003])
        model = CoverageThresholdWrapper(GaussianNB()).fit(rows[:3000], labels[:3000])
        misses.append(abs(model.accept_proba(rows[3000:]).mean() - 0.8))
    assert max(misses) < 0.04


IMPUTING = make_pipeline(SimpleImputer(), LogisticRegression())
WRAPPERS = [
    RejectOptionClassifier(IMPUTING),
    RejectOptionClassifier(IMPUTING, calibration=None),
    CoverageThresholdWrapper(IMPUTING),
    RiskThresholdWrapper(IMPUTING, max_risk=0.1),
    AdaptiveThresholdWrapper(IMPUTING),
]


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=name)
@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_array,
        pd.DataFrame,
        lambda X: pl.DataFrame(X, nan_to_null=True),
    ],
    ids=["array", "list", "sparse", "pandas", "polars"],
)
def test_a_gap_is_vetoed_only_in_a_column_that_had_none(wrapper, hold):
    known = X.copy()
    known[::10, 2] = np.nan
    new = np.array(
        [[4, -3, 0, 5], [4, -3, np.nan, 5], [np.nan, -3, 0, 5], [np.nan] * 4]
    )
    model = clone(wrapper).fit(hold(known), y)
    assert decide(model, hold(new)).reason.tolist() == ["", "", "veto", "veto"]
    assert model.predict(hold(new)).tolist() == [1, 1, -1, -1]
    assert model.set_params(veto=None).fit(hold(known), y).predict(hold(new))[2] == 1


@pytest.mark.parametrize(
    "used",
    [
        ["a", "b"],
        pd.Index(["a", "b"]),
        [0, -3],
        slice("a", "b"),
        slice(2),
        [True, True, False, False],
        make_column_selector("a|b"),
    ],
)
def test_a_gap_in_a_column_that_is_dropped_is_no_reason_to_reject(used):
    frame = pd.DataFrame(X, columns=list("abcd"))
    columns = make_column_transformer(
        (SimpleImputer(), used), ("drop", ["c"]), (SimpleImputer(), [])
    )
    model = RejectOptionClassifier(make_pipeline(columns, GaussianNB())).fit(frame, y)
    new = frame[:4].mask(np.eye(4, dtype=bool))
    assert (decide(model, new).reason == "veto").tolist() == [True, True, False, False]
    columns.set_params(remainder=SimpleImputer())
    reasons = decide(model.fit(frame, y), new).reason
    assert (reasons == "veto").tolist() == [True, True, False, True]


def test_nor_is_one_beside_stored_outputs():
    stored = PrecomputedClassifier("logits", columns=3)
    model = CoverageThresholdWrapper(stored).fit(X - 1, y)
    assert model.predict([[np.nan, 0, 0, 9]]) == 1


def test_a_category_that_only_a_fold_lacks_is_explained():
    kinds = np.append(y[1:], 7)[:, None]
    encoding = make_pipeline(OneHotEncoder(), LogisticRegression())
    with pytest.raises(ValueError, match=r"(?s)unknown categories.*handle_unknown"):
        RejectOptionClassifier(encoding).fit(kinds, y)


def test_the_only_row_of_a_class_calibrates_nothing():
    lone = np.arange(len(y)) == 0
    assert RejectOptionClassifier(GaussianNB()).fit(X, 1 * lone).calibration_ is None
    with pytest.raises(ValueError, match="two rows of another class"):
        RejectOptionClassifier(RidgeClassifier()).fit(X, 1 * lone)


def test_a_classifier_that_raises_on_a_gap_still_raises():
    for classifier in LogisticRegression(), GaussianNB():
        with pytest.raises(ValueError, match="NaN"):
            RejectOptionClassifier(classifier).fit(X, y).predict([[np.nan] * 4])


def test_candidates_and_later_outputs_may_be_empty():
    stored = partial(PrecomputedClassifier, "logits", classes=[0, 1])
    rows = X - [0.75, 0, 0, 1]
    stages = [("a", stored(columns=0)), ("b", stored(columns=3))]
    cascade = CascadeClassifier(stages, prices={"b": 1}, budget=0.5).fit(rows, y)
    layer = RejectOptionClassifier(GaussianNB(), calibration=None)
    learner = ExploratoryLearner(layer, candidates=[3], random_state=0).fit(rows, y)
    for inner, method in (cascade, "required_stage"), (learner, "required_features"):
        model = RiskThresholdWrapper(FrozenEstimator(inner), max_risk=0.1).fit(rows, y)
        lean = rows.copy()
        lean[:, 3] = np.nan
        is_needed = pd.notna(getattr(model, method)(lean))
        lean[is_needed, 3] = rows[is_needed, 3]
        assert not is_needed.all()
        assert_same_decision(decide(model, lean), decide(model, rows))


def test_a_rejection_among_boolean_labels_is_no_truth_value():
    fitted = RejectOptionClassifier(GaussianNB(), cost=0.05).fit(X, y == 1)
    saved = skops.io.dumps(fitted)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    decision = decide(fitted, X_NEW)
    for model in fitted, loaded:
        said = pickle.loads(pickle.dumps(model.predict(X_NEW)))
        assert_array_equal(said == -1, ~decision.accepted)
        assert_array_equal(said == 1, decision.accepted & decision.label)
        for use in (
            np.count_nonzero,
            lambda a: a.astype(bool),
            lambda a: [*map(bool, a)],
        ):
            with pytest.raises((TypeError, ValueError)):
                use(said)
    wrong = (decision.label != y_NEW)[decision.accepted]
    assert metrics.selective_risk(y_NEW == 1, said) == pytest.approx(wrong.mean())
    assert "coverage" in metrics.rejection_report(y_NEW == 1, pd.Series(said))
    assert RiskMonitor().update(y_NEW == 1, said).n_errors_ == wrong.sum()


def test_refitting_a_guarantee_is_no_new_try():
    model = RiskThresholdWrapper(GaussianNB())
    assert len({model.fit(X, y).certificate_.digest[0] for _ in range(3)}) == 1


def test_a_cascade_does_not_take_money_for_a_share_of_an_error():
    stages = [("a", GaussianNB()), ("b", LogisticRegression())]
    with pytest.raises(ValueError, match="Give error_cost"):
        CascadeClassifier(stages, prices={"b": 3}).fit(X, y)
    unstated, stated = (
        CascadeClassifier(stages, prices={"b": 0.001}, error_cost=e, random_state=0)
        for e in (None, 1)
    )
    assert unstated.fit(X, y).score(X, y) == stated.fit(X, y).score(X, y)


def test_no_row_is_hidden_if_no_class_was_found():
    model = HiddenClassClassifier().fit(X[:300, :1], y[:300])
    assert not model.found_
    assert (model.predict_hidden_proba(X_NEW[:, :1]) > 0.5).any()
    assert decide(model, X_NEW[:, :1]).accepted.all()


def rare_disease(n_rows, seed):
    """It needs two skewed tests at once, and nothing that is observed shows it."""
    rng = np.random.default_rng(seed)
    tests = rng.normal(size=(n_rows, 3))
    is_sick = (tests[:, 0] > 1) & (tests[:, 1] < 0.1)
    return np.hstack([rng.normal(size=(n_rows, 4)), np.exp(3 * tests)]), 1 * is_sick


@pytest.mark.filterwarnings("ignore:Next to every row will pay")
def test_a_learner_does_not_send_the_rare_sick_home():
    model = ExploratoryLearner(candidates=[4, 5, 6], random_state=0)
    model.fit(*rare_disease(1200, 0))
    assert model.spent_ == model.budget_ == 3 * 1200
    assert model.selected_ == [4, 5]
    assert isinstance(model.layers_[-1][-1].estimator_, RandomForestClassifier)
    new, is_sick = rare_disease(4000, 1)
    assert (model.predict(new)[is_sick == 1] == 0).mean() < 0.2
