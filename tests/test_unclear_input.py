"""Input that could be read in two ways is refused, with the way out."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skreject import (
    AdaptiveThresholdWrapper,
    CascadeClassifier,
    CoverageThresholdWrapper,
    KernelRejectionSVM,
    NoveltyDetector,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskMonitor,
    RiskThresholdWrapper,
    decide,
    metrics,
)
from tests.helpers import every_rejector, name, overlapping

X, y = overlapping(600)
WORDS = np.array(["home", "icu"])[y]


def with_blank(blank, container):
    labels = WORDS.astype(object)
    labels[3] = blank
    return container(labels)


BLANKS = [
    with_blank("", lambda labels: labels.astype(str)),
    with_blank(" ", list),
    with_blank("", pd.Series),
]


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_a_blank_label_or_another_order_is_refused_in_fit_and_score(model):
    for labels in BLANKS:
        with pytest.raises(ValueError, match=r"no label .* in rows 3\."):
            clone(model).fit(X, labels)
    frame, labels = pd.DataFrame(X), pd.Series(WORDS)
    with pytest.raises(ValueError, match="X and y have the same index in another"):
        clone(model).fit(frame, labels[::-1])
    model = clone(model).fit(frame, labels)
    with pytest.raises(ValueError, match=r"no label .* in rows 3\."):
        model.score(frame, BLANKS[0])
    with pytest.raises(ValueError, match=r"pass y\.loc\[X\.index\]"):
        model.score(frame, labels[::-1])
    with pytest.raises(ValueError, match="columns of fit in another order"):
        model.predict(frame[[1, 0, 2, 3]])


def budget_update(y_true, y_pred):
    model = AdaptiveThresholdWrapper(GaussianNB(), max_risk=0.1).fit(X, WORDS)
    return model.update(X, y_true, np.ones(len(X), dtype=bool), y_pred=y_pred)


MEASURES = {
    "risk": metrics.selective_risk,
    "report": metrics.rejection_report,
    "curve": lambda y_true, y_pred: metrics.aurc(y_true, y_pred, X[:, 0]),
    "monitor": lambda y_true, y_pred: RiskMonitor().update(y_true, y_pred),
    "budget": budget_update,
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_and_in_a_metric_or_an_audit(measure):
    for labels in BLANKS:
        for arguments in (labels, WORDS), (WORDS, labels):
            with pytest.raises(ValueError, match=r"rows 3[.,]"):
                measure(*arguments)
    truth = pd.Series(WORDS)
    with pytest.raises(ValueError, match="same index in another order"):
        measure(truth, truth.sample(frac=1, random_state=0))
    # A test set keeps its own index, and fresh predictions count from 0.
    measure(truth.set_axis(truth.index[::-1] + 7), truth)


def test_a_blank_may_be_the_marker():
    assert metrics.coverage_score(WORDS, BLANKS[0], reject_label="") == 599 / 600


TREES = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)


@pytest.mark.parametrize("columns", [["ward", "x"], [0, 1]])
@pytest.mark.parametrize(
    "model",
    [RejectOptionClassifier(TREES), CascadeClassifier([("trees", TREES)])],
    ids=name,
)
def test_a_category_of_numbers_is_not_swapped_for_its_values(model, columns):
    wards = pd.Categorical(np.array([30, 10])[y])
    frame = pd.DataFrame(dict(zip(columns, [wards, X[:, 2]], strict=True)))
    assert clone(model).fit(frame, y).score(frame, y) == 1
    with pytest.raises(ValueError, match="Pass a frame with the dtypes of fit"):
        clone(model).fit(frame, y).predict(frame.to_numpy())
    with pytest.raises(ValueError, match="had none in fit"):
        clone(model).fit(frame.to_numpy(), y).predict(frame)


def test_a_kernel_on_text_is_told_to_precompute():
    svm = KernelRejectionSVM(kernel=lambda A, B: np.equal.outer(A, B) * 1.0)
    with pytest.raises(ValueError, match="kernel='precomputed'"):
        svm.fit(list(WORDS), y)


@pytest.mark.parametrize("freeze", [FrozenEstimator, lambda booster: booster])
def test_a_booster_is_told_to_pass_its_outputs(freeze):
    booster = freeze(clone(TREES).fit(X, y).booster_)
    for model in (
        make_pipeline(RiskThresholdWrapper(booster)),
        CascadeClassifier([("trees", booster)]),
    ):
        with pytest.raises(ValueError, match="PrecomputedClassifier"):
            model.fit(X, y)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_column_that_a_step_has_taken_away_is_told_to_move_the_step(output):
    frame = pd.DataFrame({"sex": np.where(X[:, 2] > 0, "f", "m"), "lab": X[:, 3]})
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["sex"]), remainder="passthrough"
    ).set_output(transform=output)
    wrapper = CoverageThresholdWrapper(LogisticRegression(), by="sex", random_state=0)
    with pytest.raises(ValueError, match="move those inside it"):
        make_pipeline(encoder, wrapper).fit(frame, y)
    wrapper.set_params(estimator=make_pipeline(encoder, LogisticRegression()))
    assert wrapper.fit(frame, y).subgroups_ == ["f", "m"]


METHODS = """
predict predict_proba decision_function score_samples accept_proba predict_hidden_proba
gate_function required_stage required_features awaited_features
""".split()  # noqa: SIM905


@pytest.mark.parametrize("empty", [X[:0], [], pd.DataFrame(X)[:0]], ids=name)
@pytest.mark.parametrize(
    "model",
    [
        *every_rejector(),
        CoverageThresholdWrapper(every_rejector()[7], veto=NoveltyDetector()),
        NoveltyDetector(),
        PrecomputedClassifier("logits", columns=3),
    ],
    ids=name,
)
def test_an_empty_batch_gets_an_empty_result(model, empty):
    with pytest.raises(NotFittedError):
        model.predict(empty)
    model = clone(model).fit(X, WORDS)
    for method in filter(partial(hasattr, model), METHODS):
        found, usual = (getattr(model, method)(rows) for rows in (empty, X[:2]))
        assert found.shape == (0, *usual.shape[1:]), method
        assert found.dtype == usual.dtype, method
    if hasattr(model, "trace"):
        assert model.trace(empty).keys() == model.trace(X[:2]).keys()
        assert model.trace(empty).spend.shape == (0,)
    if hasattr(model, "accept_proba"):
        scaled = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), model)
        assert {each.shape for each in vars(decide(scaled, empty)).values()} == {(0,)}
