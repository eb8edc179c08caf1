import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import SVC

from skreject import RejectOptionClassifier, metrics
from tests.helpers import Echo, column, frozen_echo, overlapping

X, y = overlapping()


def chow(**params):
    return RejectOptionClassifier(frozen_echo(), **params).fit(column(0.5))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("p", "cost"), [(0.82, 0.18), (0.7, 0.3), (0.3, 0.3)])
def test_equality_accepts_despite_rounding(p, cost, dtype):
    closer_to_half = p - np.sign(p - 0.5) * 1e-5
    accepted = chow(cost=cost).accept_proba(column(p, closer_to_half).astype(dtype))
    assert accepted.tolist() == [1, 0]


def test_a_cost_matrix_sets_the_label_the_gate_and_the_score():
    matrix = [[0, 1], [10, 0]]
    assert chow(cost=0.5, cost_matrix=matrix).predict(
        column(0.1, 0.04, 0.6)
    ).tolist() == [-1, 0, 1]
    model = chow(cost=2, cost_matrix=matrix)
    assert model.predict(column(0.1)) == 1
    assert model.score_samples(column(0.1)) == pytest.approx(1 - 0.9)
    assert model.score(column(0.01, 0.01), [1, 0]) == pytest.approx(1 - 5)


def test_several_classes_against_brute_force():
    X3, y3 = overlapping(n_classes=3)
    matrix = np.array([[0, 1, 3], [2, 0, 1], [6, 1, 0]])
    model = RejectOptionClassifier(
        LogisticRegression(), cost=0.3, cost_matrix=matrix
    ).fit(X3, y3)
    for proba, predicted in zip(
        model.predict_proba(X3), model.predict(X3), strict=True
    ):
        losses = {k: proba @ matrix[:, k] for k in range(3)} | {-1: 0.3}
        assert predicted == min(losses, key=losses.get)


@given(st.floats(0, 1), st.floats(0, 1))
def test_coverage_is_monotone_in_theta(first, second):
    p = column(*np.linspace(0, 1, 41))
    low, high = (chow(theta=theta).accept_proba(p) for theta in sorted([first, second]))
    assert (low <= high).all()


def test_calibrated_probabilities_keep_the_risk_below_the_cost():
    rng = np.random.default_rng(0)
    p = rng.random(50_000)
    truth = (rng.random(len(p)) < p).astype(int)
    assert metrics.selective_risk(truth, chow().predict(p[:, None])) == pytest.approx(
        0.1, abs=0.005
    )


def test_a_tie_between_classes_is_not_decided_by_rounding():
    assert chow(theta=0.5).predict(column(0.5 - 1e-16, 0.5, 0.5 + 2e-16)).tolist() == [
        0,
        0,
        0,
    ]


def test_predict_calls_the_model_once():
    calls = []

    class Counting(Echo):
        def __getattribute__(self, name):
            if name.startswith("predict"):
                calls.append(name)
            return super().__getattribute__(name)

    model = RejectOptionClassifier(Counting()).fit(column(0, 1), [0, 1])
    calls.clear()
    model.predict(column(0.1))
    assert calls == ["predict_proba"]


def test_a_callable_rates_the_classifiers_own_label():
    model = chow(confidence=lambda classifier, X: np.array([0.9, 0.1]))
    assert_array_equal(model.predict(column(0.6, 0.99)), [1, -1])
    with pytest.raises(ValueError, match="to be a probability, got 7"):
        chow(confidence=lambda classifier, X: [7]).predict(column(0.6))


@pytest.mark.parametrize(
    ("estimator", "params", "message"),
    [
        (RidgeClassifier(), {"calibration": None}, "RidgeClassifier lacks"),
        (LogisticRegression(), {"confidence": "margin"}, "needs a probability"),
        (
            LogisticRegression(),
            {"cost_matrix": np.ones((3, 3))},
            "each of the 2 classes",
        ),
        (
            LogisticRegression(),
            {"cost_matrix": np.ones((2, 2)), "confidence": max},
            "'auto' with a cost_matrix",
        ),
        (LogisticRegression(), {"cost": 20}, "divided by the cost of an error"),
        (LogisticRegression, {}, "an instance of a classifier"),
        (SVC(kernel="precomputed"), {"calibration": "sigmoid"}, "precomputed"),
    ],
)
def test_settings_that_cannot_work(estimator, params, message):
    with pytest.raises(ValueError, match=message):
        RejectOptionClassifier(estimator, **params).fit(X @ X.T, y)


@pytest.mark.parametrize(
    ("classes", "index", "columns"),
    [
        ([1, 2], [2, 1], [2, 1]),
        ([1, 2], [2, 1], ["2", "1"]),
        ([1.0, 2.0], ["2", "1"], [" 2", " 1"]),
        (["1", "2"], [2, 1], ["2", "1"]),
        ([False, True], [True, False], ["True", "False"]),
        ([0, 1], ["true 1", "true 0"], ["pred_1", "pred_0"]),
        (["bad", "good"], ["good", "bad"], ["good", "bad"]),
    ],
)
def test_a_labelled_cost_matrix_is_aligned(classes, index, columns):
    frame = pd.DataFrame([[0, 5], [1, 0]], index=index, columns=columns)
    for matrix in frame, frame.iloc[::-1]:
        model = RejectOptionClassifier(frozen_echo(classes), cost_matrix=matrix)
        assert model.fit(column(0.5)).cost_matrix_.tolist() == [[0, 1], [5, 0]]
        assert metrics.rejection_risk(
            classes, classes[:1] * 2, cost=0, cost_matrix=matrix
        ) == pytest.approx(5 / 2)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (pd.DataFrame([[0, 1], [5, 0]]), None),
        (pd.DataFrame([[0, 1], [5, 0]], columns=["1", "2"]), None),
        (pl.DataFrame([[0, 1], [5, 0]], orient="row"), None),
        (pl.DataFrame({"2": [0, 1], "1": [5, 0]}), "leaves the other unlabelled"),
        (
            pd.DataFrame(np.ones((2, 2)), [1, 2], ["good", "bad"]),
            "labelled 'good', 'bad'",
        ),
        (pd.DataFrame(np.ones((2, 2)), [1, 1], [1, 2]), "labelled 1, 1"),
    ],
)
def test_a_cost_matrix_is_read_by_position_only_if_no_label_objects(matrix, message):
    model = RejectOptionClassifier(frozen_echo([1, 2]), cost_matrix=matrix)
    if message is None:
        assert model.fit(column(0.5)).cost_matrix_.tolist() == [[0, 1], [5, 0]]
    else:
        with pytest.raises(ValueError, match=message):
            model.fit(column(0.5))


def test_rows_without_labels_are_not_taken_for_the_classes_0_and_1():
    matrix = pd.DataFrame([[0, 5], [1, 0]], columns=["1", "0"])
    with pytest.raises(ValueError, match="leaves the other unlabelled"):
        chow(cost_matrix=matrix)


def test_the_axes_of_a_cost_matrix_may_have_different_orders():
    matrix = pd.DataFrame([[0, 1], [5, 0]], index=[1, 0], columns=np.array([0, 1]))
    assert chow(cost_matrix=matrix).cost_matrix_.tolist() == [[5, 0], [0, 1]]
