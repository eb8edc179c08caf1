"""Stored outputs must act as the model that gave them."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import entropy, mannwhitneyu, norm
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    LearnedConfidence,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from skreject._base.diagnosis import Separation
from skreject.plot import RejectionRegionDisplay, RiskCoverageDisplay
from tests.helpers import assert_same_decision, frozen_echo, name, overlapping, wrappers

NAMES = np.array(["bird", "cat", "dog"])
X, codes = overlapping(600, n_classes=3, seed=1)
y = NAMES[codes]
X_OLD, codes_old = overlapping(n_classes=3)
MODEL = LogisticRegression().fit(X_OLD, NAMES[codes_old])
PROBA, LOGITS = MODEL.predict_proba(X), MODEL.decision_function(X)
STATED = {"answer": MODEL.predict(X).tolist(), "sure": PROBA.max(axis=1)}
HELD = {
    "proba": ({}, PROBA),
    "logits in a list": ({"kind": "logits"}, LOGITS.tolist()),
    "in another order": ({"classes": NAMES[[2, 0, 1]]}, PROBA[:, [2, 0, 1]]),
    "named by headers": (
        {"kind": "logits"},
        pd.DataFrame(np.log(PROBA), columns="p_" + NAMES.astype(object)).iloc[
            :, [2, 0, 1]
        ],
    ),
    "among others": (
        {"columns": ["a", "b", "c"]},
        pl.DataFrame({"text": y} | dict(zip("cba", PROBA.T[::-1], strict=True))),
    ),
    "label": ({"kind": "label"}, pa.table(STATED)),
    "label as text": ({"kind": "label"}, np.column_stack(list(STATED.values()))),
}


@pytest.mark.parametrize("form", HELD)
@pytest.mark.parametrize("wrapper", wrappers(FrozenEstimator(MODEL)), ids=name)
def test_outputs_decide_as_their_model_does(wrapper, form):
    params, outputs = HELD[form]
    if params.get("kind") == "label" and hasattr(wrapper, "calibration"):
        # A stated confidence tells a calibrator less than all the probabilities do.
        wrapper = clone(wrapper).set_params(calibration=None)
    stored = clone(wrapper).set_params(estimator=PrecomputedClassifier(**params))
    expected = decide(clone(wrapper).fit(X, y), X)
    assert_same_decision(decide(stored.fit(outputs, y), outputs), expected)


@pytest.mark.parametrize("method", ["auto", "sigmoid", "isotonic", "temperature"])
def test_all_rows_calibrate(method):
    live = RejectOptionClassifier(FrozenEstimator(MODEL), calibration=method)
    stored = clone(live).set_params(estimator=PrecomputedClassifier("logits"))
    found = stored.fit(LOGITS, y).predict_proba(LOGITS)
    assert_allclose(found, live.fit(X, y).predict_proba(X), atol=1e-6)


def test_auto_undoes_scores_that_leak_into_each_other():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(3000, 4))
    logits -= logits.mean(axis=1, keepdims=True)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    leaky = logits @ (np.eye(4) + 0.8 * np.eye(4, k=1) * [0, 1, 0, 2]) + [2, 0, 0, 0]
    model = RejectOptionClassifier(PrecomputedClassifier("logits"), calibration="auto")
    found = model.fit(leaky, labels).predict_proba(leaky)
    assert model.calibration_ == "matrix"
    assert np.abs(found - softmax(logits, axis=1)).mean() < 0.015


@pytest.mark.parametrize("kind", ["proba", "logits"])
def test_one_column_is_for_the_second_class(kind):
    p = np.array([0.1, 0.8])
    values = pd.Series(p if kind == "proba" else np.log(p / (1 - p)))
    model = PrecomputedClassifier(kind, classes=["good", "bad"]).fit(values)
    assert model.classes_.tolist() == ["bad", "good"]
    assert_allclose(model.predict_proba(values), [[0.1, 0.9], [0.8, 0.2]])


def test_a_stated_answer_stands_however_low_its_confidence():
    stated = [["a", 0.1], ["b", 0.2], ["b", 0.9]]
    outputs = PrecomputedClassifier("label", classes=["a", "b"])
    decision = decide(RejectOptionClassifier(outputs, cost=0.85).fit(stated), stated)
    assert decision.label.tolist() == ["a", "b", "b"]
    assert decision.confidence.tolist() == [0.1, 0.2, 0.9]
    assert decision.accepted.tolist() == [False, True, True]
    assert outputs.fit(stated).predict_proba(stated).argmax(1).tolist() == [0, 1, 1]


def test_a_learned_confidence_reads_the_other_columns():
    rng = np.random.default_rng(0)
    table = rng.random((800, 2))
    labels = (table[:, 0] > 0.5) ^ ((table[:, 1] > 0.7) & (rng.random(800) < 0.6))
    model = CoverageThresholdWrapper(
        PrecomputedClassifier(columns=0),
        coverage=0.6,
        confidence=LearnedConfidence(LogisticRegression(), random_state=0),
        cv=2,
    )
    assert (
        decide(model.fit(table, labels), table).accepted[table[:, 1] > 0.7].mean() < 0.1
    )


def test_in_a_cascade_in_a_guarantee_in_a_plot():
    both = np.hstack([softmax(LOGITS / 3 + np.roll(X[:, :3], 1, 0), axis=1), LOGITS])
    stages = [
        ("small", PrecomputedClassifier(columns=[0, 1, 2])),
        ("large", PrecomputedClassifier("logits", columns=[3, 4, 5])),
    ]
    cascade = CascadeClassifier(stages, prices={"large": 0.03})
    assert 0.5 < cascade.fit(both, y).trace(both).stage.mean() < 1
    model = RiskThresholdWrapper(cascade, max_risk=0.2, random_state=0).fit(both, y)
    assert RiskCoverageDisplay.from_estimator(model, both, y).operating_point[1] < 0.2
    search = GridSearchCV(
        RejectOptionClassifier(PrecomputedClassifier("logits")), {"theta": [0.1, 0.2]}
    ).fit(pair := LOGITS[codes < 2, :2], y[codes < 2])
    region = RejectionRegionDisplay.from_estimator(search, pair, grid_resolution=20)
    assert 0 < region.accept_proba.mean() < 1


def test_probabilities_are_noticed_among_logits():
    with pytest.raises(ValueError, match="logits are probabilities"):
        PrecomputedClassifier("logits").fit(PROBA, y)
    with pytest.warns(UserWarning, match="look like probabilities"):
        PrecomputedClassifier("logits", classes=[0, 1]).fit(PROBA[:, 0])


def test_columns_in_the_wrong_order_are_refused():
    with pytest.raises(ValueError, match="'bird', 'dog' are lower on its own rows"):
        PrecomputedClassifier().fit(PROBA[:, ::-1], y)
    model = RejectOptionClassifier(
        PrecomputedClassifier(classes=["good", "bad"]), cost_matrix=[[0, 1], [5, 0]]
    )
    with pytest.raises(ValueError, match="may be in the sorted order 'bad', 'good'"):
        model.fit([0.3])
    model.set_params(cost_matrix=[[0, 5], [5, 0]]).fit([0.3])


@pytest.mark.parametrize(
    ("params", "outputs", "message"),
    [
        ({}, [[2.0, -1.0], [0.0, 1.0]], "rows 0. For logits"),
        ({}, [[0.5, 0.5], [0.2, 0.3]], "do not sum to 1 in rows 1"),
        ({}, [0.2, None], "missing in rows 1"),
        ({}, [[0.2, 0.3, 0.5]] * 2, "3 columns of outputs for the 2 classes"),
        ({}, [["a", 0.9]] * 2, "set kind='label'"),
        ({}, pd.DataFrame({"p_a": [0.9, 0.1]}), "this one is called 'p_a'"),
        ({"classes": [0, 1]}, [0.2, 0.8], "Code them alike"),
        ({"classes": ["a", "a"]}, [0.2, 0.8], "each once"),
        (
            {"classes": ["a", "b"]},
            pd.DataFrame(np.eye(2), columns=["b", "a"]),
            "one order",
        ),
        ({"columns": 1}, pd.DataFrame(np.eye(2), columns=[1, 2]), "another's label"),
        ({"kind": "logits"}, [[np.inf, 0.0], [0.0, -np.inf]], "infinite in rows 0\\."),
        ({"kind": "label"}, [["a", 0.9], ["unsure", 0.5]], "Found 'unsure' outside"),
        ({"kind": "label"}, [0.2, 0.8], "needs two columns"),
    ],
)
def test_bad_outputs_are_refused(params, outputs, message):
    with pytest.raises(ValueError, match=message):
        PrecomputedClassifier(**params).fit(outputs, ["a", "b"])


def test_without_labels_the_classes_must_be_listed():
    with pytest.raises(ValueError, match="list the classes"):
        CoverageThresholdWrapper(PrecomputedClassifier()).fit(PROBA)
    model = CoverageThresholdWrapper(PrecomputedClassifier(classes=NAMES)).fit(PROBA)
    assert_array_equal(decide(model, PROBA).label, STATED["answer"])


def scored(n_rows=2000, n_classes=4):
    rng = np.random.default_rng(1)
    labels = rng.integers(n_classes, size=n_rows)
    logits = rng.normal(size=(n_rows, n_classes)) + 2 * np.eye(n_classes)[labels]
    return softmax(logits, axis=1), labels


@pytest.mark.parametrize(
    ("stated", "outcome", "message"),
    [
        (lambda p: entropy(p, axis=1), partial(pytest.raises, ValueError), "backwards"),
        (lambda p: p.max(1)[::-1], partial(pytest.warns, UserWarning), "useless"),
    ],
)
def test_a_confidence_that_the_labels_contradict_is_reported(stated, outcome, message):
    proba, labels = scored()
    replies = np.column_stack([proba.argmax(axis=1), stated(proba)])
    with outcome(match=message):
        CoverageThresholdWrapper(PrecomputedClassifier("label")).fit(replies, labels)
    model = CoverageThresholdWrapper(
        PrecomputedClassifier(), confidence=lambda _, X: stated(X)
    )
    with outcome(match=message):
        model.fit(proba, labels)


@pytest.mark.parametrize("kind", ["proba", "label"])
@pytest.mark.parametrize("n_classes", [2, 40])
def test_outputs_of_other_rows_are_reported(kind, n_classes):
    outputs, labels = scored(n_classes=n_classes)
    if kind == "label":
        outputs = np.column_stack([outputs.argmax(axis=1), outputs.max(axis=1)])
    PrecomputedClassifier(kind).fit(outputs, labels)
    with pytest.warns(UserWarning, match="no better than chance"):
        PrecomputedClassifier(kind).fit(outputs[::-1], labels)


def test_the_separation_is_the_auc_with_the_error_of_mann_and_whitney():
    rng = np.random.default_rng(0)
    scores, is_positive = rng.integers(5, size=300), rng.random(300) < 0.3
    found = Separation.of(scores[:, None], is_positive[:, None])
    test = mannwhitneyu(scores[is_positive], scores[~is_positive], use_continuity=False)
    assert found.auc == pytest.approx(roc_auc_score(is_positive, scores))
    z_score = abs(found.auc - 0.5) / found.error
    assert z_score == pytest.approx(norm.isf(test.pvalue / 2), rel=0.01)


@pytest.mark.parametrize(
    "header",
    ["y_pred_proba_{}", "{}_score", "P({})", "model.2.{}.p", "prob{}", "p_{}_v2"],
)
def test_headers_are_read_by_name_whatever_surrounds_it(header):
    proba, labels = scored(200, 3)
    names = np.array(["Toxic", "Fine", "Not fine"])
    frame = pd.DataFrame(proba, columns=[header.format(name) for name in names])
    for table in frame, frame.rename(columns=lambda c: c.replace("Not f", "Not_f")):
        model = PrecomputedClassifier().fit(table, names[labels])
        assert_array_equal(model.predict(table), names[proba.argmax(axis=1)])


def test_a_lone_header_that_names_the_first_class_is_refused():
    labels = ["fine", "toxic"]
    PrecomputedClassifier().fit(pd.DataFrame({"y_pred_toxic": [0.1, 0.9]}), labels)
    with pytest.raises(ValueError, match="One column is for the second class"):
        PrecomputedClassifier().fit(pd.DataFrame({"y_pred_fine": [0.9, 0.1]}), labels)


@pytest.mark.parametrize(
    ("estimator", "outputs"),
    [
        (PrecomputedClassifier(classes=[0, 1]), [[1.00001001]]),
        (PrecomputedClassifier(classes=[0, 1]), [[1e-5, 1.00001001]]),
        (PrecomputedClassifier("label", classes=[0, 1]), [[1, 1.00001001]]),
        (frozen_echo(), [[1.00001001]]),
    ],
)
def test_a_probability_just_above_one_is_one(estimator, outputs):
    decision = decide(RejectOptionClassifier(estimator).fit(outputs), outputs)
    assert (decision.label, decision.accepted, decision.confidence) == (1, True, 1)


@pytest.mark.parametrize("decimals", [2, 3, 9])
def test_many_probabilities_may_be_rounded_but_must_add_up(decimals):
    proba = softmax(3 * np.random.default_rng(0).normal(size=(300, 200)), axis=1)
    model = PrecomputedClassifier(classes=range(200)).fit(proba.round(decimals))
    for factor in 1.89, 0.3:
        row = proba[proba.max(axis=1) < 0.5][:1]
        with pytest.raises(ValueError, match="do not sum to 1"):
            model.predict((factor * row).round(decimals))


def test_calibration_names_the_label_that_the_model_lacks():
    proba, labels = scored(300, 150)
    outputs = PrecomputedClassifier(classes=range(150))
    with pytest.raises(ValueError, match="y has 999, which the model lacks"):
        RejectOptionClassifier(outputs, calibration="auto").fit(
            proba, [999, *labels[1:]]
        )


def test_errors_count_the_rows_of_the_caller():
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=600)
    X = (2 * labels[:, None] - 1) * [1, 3] + rng.normal(size=(600, 2))
    stages = [(f"s{k}", PrecomputedClassifier("logits", columns=k)) for k in (0, 1)]
    cascade = CascadeClassifier(stages, prices={"s1": 0.05}).fit(X, labels)
    wrapper = RejectOptionClassifier(
        FrozenEstimator(cascade), veto=lambda X: X[:, 0] > 8
    )
    new = np.array([[9, 1], [-7, 1], [9, 1], [0, np.nan], [7, 1], [0, np.nan]])
    for model in cascade, wrapper.fit(X, labels):
        with pytest.raises(ValueError, match=r"missing in rows 3, 5\."):
            model.predict(new)
    X[[77], 0] = np.nan
    with pytest.raises(ValueError, match=r"for rows 77,"):
        RiskThresholdWrapper(frozen_echo()).fit(expit(X), labels)


@pytest.mark.parametrize(
    ("names", "headers"),
    [
        (["spam", "ham"], ["spam_prob", "prob_ham"]),
        (["spam", "ham"], ["spam_model_spam", "spam_model_ham"]),
        (["spam", "not spam"], ["P(Spam)", "notSpamScore"]),
        (["grade b", "grade a"], ["p_grade_b", "grade-a"]),
        (["A-", "A+", "A"], ["p_A-", "p_A+", "p_A"]),
        (["a", "A"], ["p_a", "p_A"]),
        (["ärger", "ok"], ["ÄRGER", "ok_p"]),
        ([2, 0, 1], ["gpt2_p2", "gpt2_p0", "gpt2_p1"]),
        ([1, -1], ["p_1", "p_-1"]),
        ([1.0, 0.0], ["1", "0"]),
        ([True, False], ["proba.True", "False"]),
        (["10", "9"], ["p_10", "p_9"]),
    ],
)
def test_each_header_may_name_its_class_in_its_own_way(names, headers):
    proba, labels = scored(200, len(names))
    frame, names = pd.DataFrame(proba, columns=headers), np.array(names)
    model = PrecomputedClassifier().fit(frame, names[labels])
    assert_array_equal(model.predict(frame), names[proba.argmax(axis=1)])


@pytest.mark.parametrize("headers", [["spam", "other"], ["ham_or_spam", "neither"]])
def test_headers_that_name_only_some_classes_are_refused(headers):
    proba, labels = scored(200, 2)
    frame, names = pd.DataFrame(proba, columns=headers), np.array(["spam", "ham"])
    with pytest.raises(ValueError, match="name some of the classes"):
        PrecomputedClassifier().fit(frame, names[labels])
    model = PrecomputedClassifier(classes=names).fit(frame, names[labels])
    assert_array_equal(model.predict(frame), names[proba.argmax(axis=1)])


@pytest.mark.parametrize("spelling", ["{}", "class {}", "LABEL_{}"])
def test_numbers_as_text_do_not_say_in_which_order_the_columns_are(spelling):
    proba, labels = scored(600, 12)
    names = np.array([spelling.format(k) for k in range(12)])
    with pytest.raises(ValueError, match=r"may as well be for .* Pass classes"):
        RejectOptionClassifier(PrecomputedClassifier()).fit(proba, names[labels])
    model = PrecomputedClassifier(classes=names).fit(proba, names[labels])
    assert_array_equal(model.predict(proba), names[proba.argmax(axis=1)])
    few, labels = scored(200, 3)
    assert PrecomputedClassifier().fit(few, names[labels]).classes_.size == 3


@pytest.mark.parametrize(
    ("classes", "headers"),
    [
        ([0, 1], ["prob_1", "prob_0"]),
        ([0, 1], [1, 0]),
        ([True, False], ["p_False", "p_True"]),
        (["ham", "spam"], ["p_ham"]),
    ],
)
def test_headers_that_contradict_the_classes_given_are_refused(classes, headers):
    frame = pd.DataFrame([[0.9, 0.1][: len(headers)]], columns=headers)
    with pytest.raises(ValueError, match="Put both in one order"):
        PrecomputedClassifier(classes=classes).fit(frame)
    model = PrecomputedClassifier(classes=classes[::-1]).fit(frame)
    assert model.predict(frame) == classes[len(headers) - 1]


def test_headers_that_only_count_contradict_nothing():
    frame = pd.DataFrame({"logit_0": [0.9], "logit_1": [0.1]})
    assert PrecomputedClassifier(classes=[1, 0]).fit(frame).predict(frame) == 1
