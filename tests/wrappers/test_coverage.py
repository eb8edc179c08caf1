import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skreject import CoverageThresholdWrapper, PrecomputedClassifier, decide
from skreject._utils.subgroups import Subgroups
from tests.helpers import Echo, column, frozen_echo, overlapping

X, y = overlapping(8000, n_classes=3)
X_NEW, _ = overlapping(8000, n_classes=3, seed=1)
SHALLOW = DecisionTreeClassifier(max_depth=3, random_state=0)


def echo(**params):
    return CoverageThresholdWrapper(frozen_echo(), random_state=0, **params)


@pytest.mark.parametrize(
    "classifier",
    [
        SHALLOW,
        KNeighborsClassifier(),
        DecisionTreeClassifier(),
        DummyClassifier(),
        LinearSVC(),
    ],
    ids=repr,
)
def test_the_target_is_met_on_new_rows(classifier):
    model = CoverageThresholdWrapper(classifier, random_state=0).fit(X, y)
    assert (model.predict(X_NEW) != -1).mean() == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize(
    "cv", [3, KFold(4), ShuffleSplit(2, test_size=0.5, random_state=0)], ids=str
)
def test_folds_refit_on_all_rows(cv):
    model = CoverageThresholdWrapper(LogisticRegression(), cv=cv).fit(X, y)
    assert_allclose(model.estimator_.coef_, LogisticRegression().fit(X, y).coef_)
    assert model.accept_proba(X_NEW).mean() == pytest.approx(0.8, abs=0.02)


def test_a_refit_with_other_score_levels_gives_way_to_a_hold_out():
    class Drifting(Echo):
        def fit(self, X, y):
            self.level_ = 0.6 + len(y) / 10_000
            return super().fit(X, y)

        def predict_proba(self, X):
            return np.tile([1 - self.level_, self.level_], (len(X), 1))

    rows = 0.6 + 0.3 * np.random.default_rng(0).random((400, 1))
    for cv, n_trained in (2, 300), (KFold(2), 200):
        model = CoverageThresholdWrapper(Drifting(), cv=cv, random_state=0)
        model.fit(rows, np.arange(400) % 2)
        assert model.estimator_.level_ == 0.6 + n_trained / 10_000
        assert model.accept_proba(rows).mean() == pytest.approx(0.8)


def test_weights_set_the_share():
    rows = column(0.6, 0.7, 0.8, 0.9)
    model = echo(coverage=0.3).fit(rows, sample_weight=[7, 1, 1, 1])
    assert model.accept_proba(rows).tolist() == [0, 1, 1, 1]


@pytest.mark.filterwarnings("ignore:Too few rows set the threshold")
@given(
    st.lists(st.tuples(st.integers(0, 10), st.integers(1, 4)), min_size=1),
    st.floats(0.01, 1),
)
def test_coverage_is_exact_and_weights_are_repeats(cells, coverage):
    levels, weights = map(np.array, zip(*cells, strict=True))
    rows = column(*levels / 10)
    model = echo(coverage=coverage, tie_break="random")
    chance = model.fit(rows, sample_weight=weights).accept_proba(rows)
    assert np.average(chance, weights=weights) == pytest.approx(coverage)
    assert_allclose(
        model.fit(np.repeat(rows, weights, axis=0)).accept_proba(rows), chance
    )


def test_full_coverage_accepts_rows_below_any_seen():
    assert echo(coverage=1).fit(column(0.9, 0.8)).predict(column(0.51)) == 1


@pytest.mark.parametrize(("tie_break", "reached"), [("accept", 1), ("reject", 0)])
def test_ties_may_be_left_unsplit(tie_break, reached):
    model = CoverageThresholdWrapper(DummyClassifier(), tie_break=tie_break)
    model.fit(X, y)
    assert model.accept_proba(X_NEW).mean() == reached


def test_only_fresh_coins_split_identical_rows():
    rows = np.full((400, 1), 0.9)
    with pytest.raises(ValueError, match=r"identical.* tie_break to 'random'"):
        echo(coverage=0.5).fit(rows)
    model = echo(coverage=0.5, tie_break="random").fit(rows)
    assert 120 < sum(model.predict(rows[:1])[0] == 1 for _ in range(400)) < 280


@pytest.mark.parametrize(("dtype", "allowed"), [(np.float64, 0), (np.float32, 3)])
def test_a_transformers_rounding_does_not_reach_the_coin(dtype, allowed):
    # The repeated columns leave components that are nothing but rounding error.
    repeats = 2 if dtype == np.float64 else 1
    train, new = (
        np.tile(X, repeats).astype(dtype),
        np.tile(X_NEW[:300], repeats).astype(dtype),
    )
    wrapper = CoverageThresholdWrapper(DummyClassifier(), random_state=0)
    model = make_pipeline(PCA(), wrapper).fit(train, y)
    one_by_one = [model.predict(row[None])[0] for row in new]
    assert (model.predict(new) != one_by_one).sum() <= allowed


def test_pca_then_a_tied_tree():
    model = make_pipeline(
        PCA(3), CoverageThresholdWrapper(SHALLOW, cv=0.25, random_state=0)
    ).fit(X, y)
    chance = decide(model, X_NEW).accept_proba
    tied = X_NEW[(chance > 0) & (chance < 1)][:150]
    assert len(set(model.predict(tied))) > 1
    assert_array_equal(
        [model.predict(row[None])[0] for row in tied], model.predict(tied)
    )


def test_per_class():
    model = CoverageThresholdWrapper(
        LogisticRegression(), coverage=0.6, per_class=True, cv=3
    )
    decision = decide(model.fit(X, y), X_NEW)
    assert model.threshold_.shape == model.tie_proba_.shape == (3,)
    for label in range(3):
        assert decision.accepted[decision.label == label].mean() == pytest.approx(
            0.6, abs=0.04
        )


def test_a_class_never_predicted_gets_the_overall_threshold():
    model = echo(coverage=0.5, per_class=True).fit(column(0.6, 0.7, 0.8, 0.9))
    assert_allclose(model.threshold_, [0.75, 0.75])


def test_recalibrate_follows_a_shift_without_labels():
    model = CoverageThresholdWrapper(LogisticRegression(), random_state=0).fit(X, y)
    classifier, shifted = model.estimator_, X_NEW / 3
    assert abs(model.accept_proba(shifted).mean() - 0.8) > 0.05
    assert model.recalibrate(shifted).accept_proba(shifted).mean() == pytest.approx(0.8)
    assert model.estimator_ is classifier


@pytest.mark.parametrize(("n_rows", "coverage"), [(10, 0.8), (4, 0.25), (12, 0.8)])
def test_few_rows_meet_the_target_on_average_or_say_what_they_meet(n_rows, coverage):
    rng, reached = np.random.default_rng(0), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(600):
            model = echo(coverage=coverage, tie_break="random")
            model.fit(rng.uniform(0.5, 1, (n_rows, 1)))
            reached.append(2 * (1 - model.threshold_))
    if n_rows == 12:  # The tenth of twelve scores has 10 / 13 of new rows above it.
        assert "cover 0.77 of new rows" in str(caught[0].message)
        coverage = 10 / 13
    else:
        assert not caught
    assert np.mean(reached) == pytest.approx(coverage, abs=0.015)


def test_fitted_attributes_that_are_set_by_hand_are_obeyed():
    rows = column(0.1, 0.3, 0.7, 0.7, 0.9)
    model = echo(coverage=0.6, tie_break="random").fit(rows)
    model.tie_proba_ = 0.0
    assert model.accept_proba(rows).tolist() == [1, 0, 0, 0, 1]
    model.threshold_ = np.array([0.95, 0.6])
    assert model.accept_proba(rows).tolist() == [0, 0, 1, 1, 1]


def wards(sizes, seed=0):
    """Probabilities and a ward. The higher its number, the less sure are its rows."""
    ward = np.repeat(np.arange(len(sizes)), sizes)
    logit = np.random.default_rng(seed).normal(size=len(ward)) * 3 / (1 + ward)
    return np.column_stack([1 / (1 + np.exp(-logit)), ward])


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("decimals", [1, 9])
def test_each_subgroup_meets_the_target(per_class, decimals):
    model = CoverageThresholdWrapper(frozen_echo(), by=1, per_class=per_class)
    model.set_params(tie_break="random").fit(wards([4000, 2000, 2000]).round(decimals))
    new = wards([5000] * 3, seed=1).round(decimals)
    cell = 2 * new[:, 1].astype(int) + per_class * (new[:, 0] > 0.5)
    for each in np.unique(cell):
        assert model.accept_proba(new)[cell == each].mean() == pytest.approx(
            0.8, abs=0.04
        )
    assert model.threshold_.shape == (3, 2)[: 1 + per_class]


@pytest.mark.parametrize("per_class", [False, True])
def test_a_small_or_unseen_subgroup_gets_the_pooled_threshold(per_class):
    old, new = wards([500, 500, 10]), wards([0, 0, 200, 200], seed=1)
    pooled = CoverageThresholdWrapper(frozen_echo(), per_class=per_class).fit(old)
    expected = pooled.predict(new)
    with pytest.warns(UserWarning, match="in the subgroups 2.0, so"):
        model = pooled.set_params(by=1).recalibrate(old)
    with pytest.warns(
        UserWarning, match="subgroups 3.0 have no threshold of their own"
    ):
        assert model.set_params(by=0).predict(new).tolist() == expected.tolist()


@pytest.mark.parametrize("cv", [0.5, 3])
def test_subgroups_by_a_function_round_a_classifier_that_is_fitted(cv):
    X, y = overlapping(4000)
    model = CoverageThresholdWrapper(
        LogisticRegression(), by=lambda X: abs(X[:, 3] - 1) < 1, cv=cv, random_state=0
    )
    accepted, hard = model.fit(X, y).predict(X) != -1, abs(X[:, 3] - 1) < 1
    assert [accepted[hard].mean(), accepted[~hard].mean()] == pytest.approx(
        [0.8] * 2, abs=0.03
    )


def test_small_classes_in_a_subgroup_meet_the_coverage_together():
    def rows(n_rows, seed):
        rng = np.random.default_rng(seed)
        ward = np.arange(n_rows) % 2
        return np.column_stack([rng.integers(10, size=n_rows), rng.normal(ward), ward])

    outputs = PrecomputedClassifier("label", classes=range(10), columns=[0, 1])
    model = CoverageThresholdWrapper(outputs, by=2, per_class=True).fit(rows(400, 0))
    chance = model.accept_proba(rows(10_000, 1))
    assert [chance[::2].mean(), chance[1::2].mean()] == pytest.approx(
        [0.8] * 2, abs=0.06
    )


DAYS = pd.Series(pd.to_datetime(["2024-03-01", "2024-03-02"])).dt.tz_localize("CET")


@pytest.mark.parametrize(
    ("fitted_on", "asked"),
    [
        (pd.Series(["01", "02"]), pd.Series([1, 2])),
        (pd.Series([1, 2]), pd.Series(["1", "2"])),
        (pd.Series([0.1, 0.2]), pd.Series([0.1, 0.2], dtype="float32")),
        (pd.Series([0.1, 0.2], dtype="float32"), pd.Series([0.1, 0.2])),
        (pd.Series([False, True]), pd.Series(["False", "True"])),
        (pl.Series(DAYS), DAYS),
        (DAYS, DAYS.astype(str)),
    ],
    ids=range(7),
)
def test_a_subgroup_is_found_however_it_is_spelled(fitted_on, asked):
    X = wards([300, 300])

    def table(names):
        library = pl if isinstance(names, pl.Series) else pd
        ward = names[X[:, 1].astype(int)]
        return library.DataFrame({"p": X[:, 0], "ward": ward})

    outputs = PrecomputedClassifier(classes=[0, 1], columns="p")
    model = CoverageThresholdWrapper(outputs, by="ward").fit(table(fitted_on))
    assert len(set(model.threshold_)) == 2
    assert (
        model.predict(table(asked)).tolist() == model.predict(table(fitted_on)).tolist()
    )


@pytest.mark.parametrize(
    ("known", "name"),
    [(["01", "1"], 1), (["01", "02"], "1"), ([2**24, 2**24 + 2], 2.0**24 + 1)],
)
def test_a_subgroup_that_only_resembles_another_is_unseen(known, name):
    assert Subgroups([name], np.zeros(1, int)).among(known).tolist() == [-1]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_large_whole_numbers_beside_a_gap_stay_apart(library):
    names = [2**53, 2**53 + 1, 2**53 + 2, None]
    ward = pd.array(names * 50, dtype="Int64")
    X = library(pd.DataFrame({"p": np.linspace(0.5, 1, 200), "ward": ward}))
    outputs = PrecomputedClassifier(classes=[0, 1], columns="p")
    assert CoverageThresholdWrapper(outputs, by="ward").fit(X).subgroups_ == names


@pytest.mark.parametrize("column", range(4))
def test_folds_meet_the_coverage_on_sorted_rows(column):
    X, y = overlapping(3000)
    order = X[:, column].argsort()
    model = CoverageThresholdWrapper(GaussianNB(), cv=5).fit(X[order] / 2, y[order])
    new = overlapping(20_000, seed=1)[0] / 2
    assert model.accept_proba(new).mean() == pytest.approx(0.8, abs=0.015)
