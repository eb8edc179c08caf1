"""Weights, groups and precomputed kernels reach the right places."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, get_config
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from skreject import (
    AdaptiveThresholdWrapper,
    CoverageThresholdWrapper,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import Echo, assert_same_decision, name, overlapping

X, y = overlapping()
GROUPS = np.arange(len(y)) // 3
# What a Spy reads: a probability, the row's group, and its weight.
TAGGED = np.column_stack([0.1 + 0.8 * y + X[:, 2] / 50, GROUPS, 1 + np.arange(len(y))])


class Spy(Echo):
    """Records whether it is asked about a group that it was fitted on."""

    leaks = None

    def __init__(self, option=0):
        self.option = option

    def fit(self, X, y, sample_weight=None):
        self.groups_ = set(X[:, 1])
        self.weighted_ = np.array_equal(sample_weight, X[:, 2])
        return super().fit(X, y)

    def predict_proba(self, X):
        asked = set(X[:, 1])
        Spy.leaks.append(bool(asked & self.groups_) and asked != self.groups_)
        return super().predict_proba(X)


@pytest.fixture(autouse=True)
def leaks():
    Spy.leaks = []
    return Spy.leaks


@pytest.mark.parametrize(
    "model",
    [
        CoverageThresholdWrapper(Spy(), cv=0.3),
        CoverageThresholdWrapper(Spy(), cv=3),
        CoverageThresholdWrapper(Spy(), cv=GroupKFold(3)),
        RejectOptionClassifier(Spy(), calibration="sigmoid", cv=GroupKFold(3)),
        RejectOptionClassifier(Spy(), calibration="sigmoid"),
        RejectOptionClassifier(Spy(), calibration="auto"),
        RejectOptionClassifier(Spy(), confidence=LearnedConfidence()),
        RiskThresholdWrapper(Spy(), max_risk=0.3),
        RejectOptionClassifier(
            GridSearchCV(Spy(), {"option": [0]}, cv=GroupKFold(3), scoring="roc_auc")
        ),
    ],
    ids=range(9),
)
def test_no_group_is_on_both_sides(model, routing, leaks):
    model.fit(TAGGED, y, groups=GROUPS)
    assert leaks
    assert not any(leaks)


def test_the_spy_does_see_a_leak(leaks):
    CoverageThresholdWrapper(Spy()).fit(TAGGED, y)
    assert any(leaks)


@pytest.mark.parametrize("routing", [True], indirect=True)
def test_a_search_passes_groups_on_with_routing(routing, leaks):
    search = GridSearchCV(
        CoverageThresholdWrapper(Spy()), {"coverage": [0.8]}, cv=GroupKFold(2)
    )
    search.fit(TAGGED, y, groups=GROUPS)
    assert not any(leaks)


@pytest.mark.parametrize("cv", [0.3, 3])
@pytest.mark.parametrize("piped", [False, True])
def test_each_weight_stays_with_its_row(cv, piped, routing):
    spy = Spy().set_fit_request(sample_weight=True) if routing and piped else Spy()
    inner = make_pipeline(FunctionTransformer(), spy) if piped else spy
    model = CoverageThresholdWrapper(inner, cv=cv).fit(TAGGED, y, TAGGED[:, 2])
    assert (model.estimator_[-1] if piped else model.estimator_).weighted_


@pytest.mark.parametrize("method", ["sigmoid", "auto"])
def test_weights_reach_calibration(routing, method):
    model = RejectOptionClassifier(Spy(), calibration=method).fit(
        TAGGED, y, TAGGED[:, 2]
    )
    fitted = getattr(model.estimator_, "estimators_", [model.estimator_])
    assert all(each.weighted_ for each in fitted)


def test_other_arguments_are_sliced_and_passed_on(routing):
    spy = Spy().set_fit_request(sample_weight="importance") if routing else Spy()
    argument = {"importance" if routing else "spy__sample_weight": TAGGED[:, 2]}
    model = RiskThresholdWrapper(make_pipeline(spy), max_risk=0.3).fit(
        TAGGED, y, **argument
    )
    assert model.estimator_[-1].weighted_


def test_whole_weights_are_repeated_rows():
    counts = np.arange(len(y)) % 3
    model = RejectOptionClassifier(LogisticRegression(tol=1e-10))
    weighted = model.fit(X, y, counts).score_samples(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).score_samples(X)
    assert_allclose(weighted, repeated, atol=1e-6)


def test_weights_that_cannot_be_used_are_refused(routing):
    model = RejectOptionClassifier(KNeighborsClassifier())
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        model.fit(X, y, TAGGED[:, 2])
    assert model.fit(X, y, np.full(len(y), 2.0)).score(X, y) > 0.8


@pytest.mark.parametrize(
    ("wrapper", "params"),
    [
        (CoverageThresholdWrapper, {}),
        (CoverageThresholdWrapper, {"cv": 3}),
        (RiskThresholdWrapper, {"max_risk": 0.15}),
    ],
)
def test_a_precomputed_kernel_is_sliced_on_both_axes(wrapper, params):
    new = overlapping(50, seed=1)[0]
    plain = wrapper(SVC(kernel="linear"), random_state=0, **params).fit(X, y)
    given = wrapper(SVC(kernel="precomputed"), random_state=0, **params).fit(X @ X.T, y)
    assert_same_decision(decide(given, new @ X.T), decide(plain, new), atol=1e-6)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", ["one-vs-rest", "adaboost"])
def test_weights_arrive_or_the_routing_that_they_need_is_named(kind, piped, routing):
    weights = np.where(y, 9.0, 1.0)
    plain = classifier = AdaBoostClassifier(n_estimators=5, random_state=0)
    if kind == "one-vs-rest":
        plain = LogisticRegression()
        classifier = OneVsRestClassifier(plain)
    scaled = StandardScaler().fit_transform(X)
    model = RejectOptionClassifier(
        make_pipeline(StandardScaler(), classifier) if piped else classifier,
        theta=0.5,
        calibration=None,
    )
    rows = X if piped else scaled
    search = GridSearchCV(model, {"cost": [0.2]}, cv=2, error_score="raise")
    if routing == (kind == "adaboost"):
        with pytest.raises(ValueError, match=f"enable_metadata_routing={not routing}"):
            search.fit(rows, y, sample_weight=weights)
        return
    if piped and routing:
        model.estimator[0].set_fit_request(sample_weight=False)
    found = search.fit(rows, y, sample_weight=weights).predict_proba(rows)
    with config_context(enable_metadata_routing=False):
        expected = plain.fit(scaled, y, weights).predict_proba(scaled)
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "groups",
    [np.arange(len(y)) // 150, np.maximum(np.arange(len(y)) // 2, 120)],
    ids=["two", "one holds most rows"],
)
@pytest.mark.parametrize(
    "model",
    [
        CoverageThresholdWrapper(LogisticRegression(), random_state=0),
        RejectOptionClassifier(LogisticRegression(), calibration="auto", cv=2),
        RiskThresholdWrapper(LogisticRegression(), random_state=0),
    ],
    ids=name,
)
@pytest.mark.filterwarnings("ignore:No threshold", "ignore:Too few rows")
def test_subgroups_that_are_passed_as_groups_are_noticed(model, groups):
    with pytest.warns(UserWarning, match="too few clusters"):
        model.fit(X, y, groups=groups)


def test_weights_reach_a_scaler_only_if_it_has_asked(routing):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    weights = np.where(y, 9.0, 1.0)
    model = RejectOptionClassifier(pipeline).fit(X, y, weights)
    # From version 1.10, scikit-learn's own steps ask for them by default.
    has_asked = routing and get_config().get("enable_metadata_auto_requests")
    expected = np.average(X, axis=0, weights=weights if has_asked else None)
    assert_allclose(model.estimator_[0].mean_, expected)


class LikeCatBoost:
    """It is no BaseEstimator, so it makes no requests."""

    def get_params(self, deep=True):
        return {}

    def __sklearn_tags__(self):
        return LogisticRegression().__sklearn_tags__()

    def fit(self, X, y, sample_weight=None):
        self.model = LogisticRegression().fit(X, y, sample_weight)
        self.classes_ = self.model.classes_
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(X)


def test_weights_reach_a_classifier_that_knows_no_routing(routing):
    weights = np.where(y, 9.0, 1.0)
    model = RejectOptionClassifier(LikeCatBoost()).fit(X, y, weights)
    expected = LogisticRegression().fit(X, y, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_a_fit_that_fails_is_not_repeated_under_another_config(routing):
    seen = []

    class Failing(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(get_config()["enable_metadata_routing"])
            raise ValueError("Something about metadata routing.")

    with pytest.raises(ValueError, match="Something about"):
        RejectOptionClassifier(Failing()).fit(X, y, 1.0 + y)
    assert seen == [routing]


def test_an_error_budget_refuses_weights(routing):
    model = AdaptiveThresholdWrapper(LogisticRegression())
    with pytest.raises(ValueError, match=r"cannot take sample_weight.* freeze it"):
        model.fit(X, y, sample_weight=1.0 + y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_svc_is_not_given_a_class_without_weight(n_classes):
    rows, labels = overlapping(300, n_classes)
    model = CoverageThresholdWrapper(make_pipeline(StandardScaler(), SVC()), cv=3)
    with pytest.raises(ValueError, match=r"class 0 has a sample_weight of 0\. Drop"):
        model.fit(rows, labels, labels > 0)
