"""A certificate is true of the model that is served, whatever its scores are like."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import binom
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import name, overlapping

pytestmark = pytest.mark.filterwarnings(
    "ignore:No threshold", "ignore:The confidence looks"
)
STATED = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
MISSES = {"max_risk": None, "max_miss": {1: 0.05}}
POLICIES = [
    MISSES,
    {"max_risk": 0.1},
    {"max_risk": {0: 0.1, 1: 0.15}},
    {"max_risk": 0.15, "max_miss": {0: 0.1, 1: 0.05}},
    {"max_risk": {0: 0.15, 1: None}, "max_miss": {1: 0.1}, "by": 2},
]
RESCALINGS = [
    lambda u: u,
    lambda u: 1e-7 * u,
    lambda u: 1e7 * u,
    lambda u: 1e-7 * (u - 0.95),
    lambda u: 1e9 + u,
    lambda u: np.log(u),
    lambda u: np.exp(60 * u),
    lambda u: 1 - 1e-14**u,
    lambda u: np.where(u > 0.9, 2 + u, u),
    lambda u: np.where(u > 0.85, 1e6, u),
    lambda u: np.minimum(2 * u, 1),
]


def stated(n_rows, levels, seed):
    """Rows of an answer, a confidence in (0, 1] and a subgroup, with their labels."""
    rng = np.random.default_rng(seed)
    sure = np.ceil(levels * rng.random(n_rows)) / levels
    answer, subgroup = rng.integers(2, size=(2, n_rows))
    is_wrong = rng.random(n_rows) < rng.uniform(0.01, 0.3) + 0.4 * (1 - sure) ** 2
    return np.column_stack([answer, sure, subgroup]), answer ^ is_wrong


def assert_the_bounds_hold_on(model, X, y):
    """Count through `predict`, and test each bound on all of delta."""
    said = model.predict(X)
    wrong = (said != -1) & (said != y)
    for line in pd.DataFrame(model.certificate_).itertuples():
        rows = (
            np.full(len(y), True) if line.subgroup is None else X[:, 2] == line.subgroup
        )
        if line.bound == "max_miss":
            rows &= y == line.label
        else:
            rows &= said != -1 if pd.isna(line.label) else said == line.label
        assert (line.rows, line.errors) == (rows.sum(), wrong[rows].sum())
        assert not line.errors or binom.cdf(line.errors, line.rows, line.level) <= 0.1


@pytest.mark.parametrize(
    "classifier",
    [
        DecisionTreeClassifier(random_state=0),
        KNeighborsClassifier(3),
        RandomForestClassifier(3, random_state=0),
        GaussianNB(),
    ],
    ids=name,
)
def test_a_miss_bound_holds_round_a_model_that_is_sure_of_its_errors(classifier):
    X, y = make_classification(24_000, 6, n_informative=4, flip_y=0.2, random_state=0)
    frozen = FrozenEstimator(classifier.fit(X[:500], y[:500]))
    model = RiskThresholdWrapper(
        frozen, confidence_level=0.999, random_state=0, **MISSES
    )
    said = model.fit(X[500:4000], y[500:4000]).predict(X[4000:])
    assert model.certified_
    assert (said[y[4000:] == 1] == 0).mean() <= 0.05


@pytest.mark.parametrize("rescale", RESCALINGS, ids=range(len(RESCALINGS)))
@given(
    policy=st.sampled_from(POLICIES),
    levels=st.sampled_from([2, 5, 10**6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    n_placing=st.sampled_from([8, 30, 300]),
    seed=st.integers(0, 999),
)
@settings(max_examples=12)
def test_any_increasing_rescaling_keeps_the_bounds(
    rescale, policy, levels, dtype, n_placing, seed
):
    X, y = stated(n_placing + 900, levels, seed)
    X[:, 1] = rescale(X[:, 1])
    X = X.astype(dtype)
    model = RiskThresholdWrapper(STATED, random_state=seed, **policy)
    model.fit(X[:n_placing], y[:n_placing])
    X, y = X[n_placing:], y[n_placing:]
    model.certify(X, y)
    assert_the_bounds_hold_on(model, X, y)


@pytest.mark.parametrize("seed", range(4))
def test_the_threshold_is_a_confidence_if_the_placing_rows_stayed_under_one(seed):
    X, y = stated(3000, 10**6, seed)
    model = RiskThresholdWrapper(STATED, max_risk=None, max_miss={1: 0.01})
    X[:, 1] = np.where(X[:, 1] > 0.5, 2 + X[:, 1], X[:, 1])
    low = X[:, 1] < 1
    model.fit(X[low], y[low]).certify(X, y)
    thresholds = model.threshold_[X[:, 0].astype(int)]
    assert model.threshold_[0] > 2
    assert_array_equal(decide(model, X).accepted, X[:, 1] >= thresholds)


@pytest.mark.parametrize("max_miss", [0.03, 0.1, 0.2, 0.3])
@pytest.mark.parametrize("policy", [{"max_risk": None}, {"max_risk": 0.3}])
def test_stated_levels_get_the_same_answers_in_either_precision(policy, max_miss):
    X, y = stated(3000, 5, seed=1)
    X[:, 1] = 0.5 + X[:, 1] / 2
    model = RiskThresholdWrapper(
        STATED, max_miss={1: max_miss}, random_state=0, **policy
    )
    for fitted_on, asked in (X, X.astype("f4")), (X.astype("f4"), X):
        model.fit(fitted_on, y)
        assert_array_equal(model.predict(asked), model.predict(fitted_on))


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("skreject._base.gate.unstretch", lambda level, _: (level - 0.2, 1e-3)),
        ("skreject.guarantee._theorem.just_above", lambda level, _: level),
    ],
    ids=["the gate is not the one tested", "the floor passes its own level"],
)
def test_a_fault_of_ours_fails_and_certifies_nothing(target, fault, monkeypatch):
    X, y = stated(3000, 5, seed=1)
    model = RiskThresholdWrapper(STATED, max_risk=0.4, random_state=0).fit(X, y)
    before = model.predict(X), str(model.certificate_)
    monkeypatch.setattr(target, fault)
    model.set_params(max_risk=None, max_miss={1: 0.1})
    for fit in model.fit, model.certify:
        with pytest.raises(RuntimeError, match="failed its own check"):
            fit(X, y)
        assert_array_equal(model.predict(X), before[0])
        assert str(model.certificate_) == before[1]


@pytest.mark.parametrize("max_risk", [0.3, {0: 0.3, 1: 0.3}])
def test_its_coverage_counts_vetoed_rows_as_rejected(max_risk):
    X, _ = stated(1000, 5, seed=0)
    X[:, 2] = np.arange(1000) % 5
    model = RiskThresholdWrapper(STATED, max_risk=max_risk, veto=lambda X: X[:, 2] < 2)
    model.fit(X, X[:, 0]).certify(X, X[:, 0])
    assert set(model.certificate_.coverage) == {model.coverage_} == {0.6}


def test_as_many_small_subgroups_are_certified_as_delta_can_pay_for():
    X, _ = stated(750, 5, seed=0)
    X[:, 2] = np.arange(750) % 10
    model = RiskThresholdWrapper(STATED, by=2, random_state=0).fit(X, X[:, 0])
    assert sum(model.certificate_.certified) >= 3
    # Four parts of 0.1 are each above 0.95 ** 75 = 0.0213, and five are not.
    assert sum(model.certify(X, X[:, 0]).certificate_.certified) == 4


def test_the_labels_that_cross_val_predict_recodes_are_explained():
    X, y = overlapping()
    model = RiskThresholdWrapper(GaussianNB(), max_risk={"a": 0.2, "b": 0.2})
    with pytest.raises(
        ValueError, match=r"scikit-learn has recoded it.* Key the bounds"
    ):
        cross_val_predict(model, X, np.array(["a", "b"])[y], method="predict_proba")


@pytest.mark.parametrize("kind", ["label", "logits", "calibrated logits"])
def test_outputs_on_another_scale_are_rejected(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=4000)
    X = rng.normal(size=(4000, 3)) + 2.5 * np.eye(3)[y]
    outputs, factor = PrecomputedClassifier("logits"), 100
    if kind == "label":
        X = np.column_stack([X.argmax(axis=1), softmax(X, axis=1).max(axis=1)])
        outputs, factor = PrecomputedClassifier("label"), [1, 100]
    elif kind == "calibrated logits":
        outputs = RejectOptionClassifier(outputs, calibration="temperature")
    model = RiskThresholdWrapper(outputs, cv=0.6, random_state=0).fit(
        X[:2000], y[:2000]
    )
    assert "veto" not in decide(model, X[2000:]).reason
    with pytest.warns(UserWarning, match="far larger than any that were certified"):
        decision = decide(model, factor * X[2000:])
    assert (decision.reason == "veto").mean() > 0.99
    assert not decision.accepted[decision.reason == "veto"].any()


def test_so_are_probabilities_where_their_logs_were_certified():
    X, y = stated(3000, 10**6, seed=1)
    logs = np.column_stack([X[:, 0], np.log(X[:, 1]), X[:, 2]])
    model = RiskThresholdWrapper(STATED, max_risk=0.3, random_state=0).fit(logs, y)
    with pytest.warns(UserWarning, match="far larger"):
        assert decide(model, X).accepted.mean() < 0.01 < model.coverage_


def test_and_probabilities_that_single_precision_has_rounded_to_one():
    rng = np.random.default_rng(0)
    y, sure = rng.integers(2, size=8000), rng.random(8000)
    answer = y ^ (rng.random(8000) < 0.42 - 0.3 * sure)
    proba = expit((2 * answer - 1) * 30 * sure)
    model = RiskThresholdWrapper(PrecomputedClassifier(), random_state=0, **MISSES)
    model.set_params(max_miss={0: 0.05}).fit(proba, y)
    with pytest.warns(UserWarning, match="confidence of 1 in single precision"):
        said = model.predict(proba.astype(np.float32))
    assert (said[y == 0] == 1).mean() <= (model.predict(proba)[y == 0] == 1).mean()


def test_subgroups_that_depend_on_the_batch_are_refused():
    model = RiskThresholdWrapper(
        GaussianNB(), by=lambda X: X[:, 2] > np.median(X[:, 2]), random_state=0
    )
    with pytest.raises(ValueError, match="another subgroup when it sees them"):
        model.fit(*overlapping(2000))


def test_bounds_that_are_kept_by_answering_nothing_warn():
    tree = DecisionTreeClassifier(random_state=0)
    model = RiskThresholdWrapper(tree, max_risk=None, max_miss={0: 0.02, 1: 0.02})
    with pytest.warns(UserWarning, match="next to every row will be rejected"):
        assert model.fit(*overlapping(2000)).coverage_ == 0


def test_a_failed_test_does_not_read_as_a_certificate():
    model = RiskThresholdWrapper(GaussianNB(), max_risk=0.001, random_state=0)
    with pytest.warns(UserWarning, match="No threshold could be certified"):
        text = repr(model.fit(*overlapping()).certificate_)
    assert "Nothing was certified" in text
    assert "hold together" not in text
