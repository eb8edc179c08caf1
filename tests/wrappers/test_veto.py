import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    IsolationForest,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    LearnedConfidence,
    NoveltyDetector,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
    metrics,
)
from skreject.plot import RiskCoverageDisplay
from tests.guarantee import helpers as known
from tests.helpers import Echo, frozen_echo, name, overlapping, wrappers

X, y = overlapping(600)
y = np.where(np.arange(len(y)) < 20, 1, y)
# A logistic regression raises on these, so it shows if one reaches the classifier.
DIRTY = np.where(np.arange(len(X))[:, None] % 10 == 3, np.nan, X)
GAPS = np.isnan(DIRTY[:, 0])
LINEAR = LogisticRegression()


def has_gaps(X):
    return np.isnan(X).any(axis=1)


@pytest.mark.parametrize("wrapper", wrappers(LINEAR), ids=name)
@pytest.mark.parametrize(
    ("veto", "train"),
    [(has_gaps, DIRTY), (NoveltyDetector(), X)],
    ids=["function", "detector"],
)
def test_a_vetoed_row_never_reaches_the_classifier(wrapper, veto, train):
    model = pickle.loads(
        pickle.dumps(clone(wrapper).set_params(veto=veto).fit(train, y))
    )
    decision = decide(model, DIRTY)
    vetoed = decision.reason == "veto"
    assert vetoed[GAPS].all()
    assert vetoed[~GAPS].mean() < 0.03
    assert_array_equal(decision.reason == "", decision.accepted)
    assert_array_equal(decision.confidence == -np.inf, vetoed)
    assert set(decision.label[vetoed]) == {1}
    assert not decision.accept_proba[vetoed].any()
    assert_array_equal(model.predict(DIRTY)[vetoed], model.predict(DIRTY[vetoed]))
    assert_array_equal(model.predict(DIRTY)[~vetoed], model.predict(DIRTY[~vetoed]))
    proba = model.predict_proba(DIRTY)
    source = model if getattr(model, "calibration_", None) else model.estimator_
    assert_allclose(proba[~vetoed], source.predict_proba(DIRTY[~vetoed]))
    assert_allclose(proba[vetoed, 1], y.mean(), atol=0.01)
    assert_array_equal(model.decision_function(DIRTY) == 0, vetoed)


@pytest.mark.parametrize(
    "outer",
    [
        RejectOptionClassifier(None, cost=0.6),
        RejectOptionClassifier(None, cost=0.6, calibration="sigmoid"),
        RejectOptionClassifier(None, cost=0.6, calibration="auto"),
        CoverageThresholdWrapper(None, confidence="margin", cv=3),
        CoverageThresholdWrapper(None, confidence=LearnedConfidence(LINEAR)),
        RiskThresholdWrapper(None, max_risk=0.4, confidence=lambda _, X: X[:, 0]),
    ],
    ids=name,
)
def test_an_outer_wrapper_keeps_an_inner_veto(outer):
    inner = RejectOptionClassifier(LINEAR, veto=has_gaps)
    outer = clone(outer).set_params(
        estimator=make_pipeline(FunctionTransformer(), inner)
    )
    decision = decide(outer.fit(DIRTY, y), DIRTY)
    assert_array_equal(decision.reason == "veto", GAPS)
    assert not decision.accepted[GAPS].any()
    assert decision.accepted.mean() > 0.7


@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"per_class": True}])
def test_the_coverage_is_of_all_rows(params):
    model = CoverageThresholdWrapper(LINEAR, veto=has_gaps, random_state=0, **params)
    model.fit(np.tile(DIRTY, (3, 1)), np.tile(y, 3))
    assert model.accept_proba(DIRTY).mean() == pytest.approx(0.8, abs=0.035)
    with pytest.warns(UserWarning, match="takes 10% of the rows.* 0.90, not 0.95"):
        model.set_params(coverage=0.95).recalibrate(DIRTY)
    assert_array_equal(decide(model, DIRTY).accepted, ~GAPS)


@pytest.mark.filterwarnings("ignore:No threshold")
def test_the_guarantee_holds_with_the_veto_in_force():
    def best_rows(X):
        return X[:, 1] > 0.85

    left, risks = ~best_rows(known.POPULATION), []
    for seed in range(60):
        rows, labels = known.sample(3000, seed=seed)
        for veto in None, best_rows:
            model = known.certified(rows, labels, max_risk=0.08, veto=veto)
            accepted = decide(model, known.POPULATION).accepted & left
            risks.append(known.SMOOTH[accepted].mean() if accepted.any() else 0)
    added_later, in_force = np.reshape(risks, (-1, 2)).T
    assert (in_force > 0.08).mean() <= 0.1 < 0.9 < (added_later > 0.08).mean()
    assert np.median(in_force) > 0.055


def test_vetoed_rows_do_not_pass_for_right_answers():
    rows, labels = known.sample(60, 0 * known.SMOOTH)
    assert known.certified(rows, labels).certified_
    with pytest.warns(UserWarning, match="No threshold"):
        assert not known.certified(rows, labels, veto=lambda X: X[:, 2] == 1).certified_


def test_a_vetoed_row_counts_in_its_class_and_is_not_missed():
    rows, labels = known.sample(2000)
    model = known.certified(
        rows, labels, max_miss={1: 0.05}, veto=lambda X: X[:, 2] == 1
    )
    said, lines = model.certify(rows, labels).predict(rows), model.certificate_
    assert lines.rows == [sum(said != -1), sum(labels == 1)]
    assert lines.errors[1] == sum(said[labels == 1] == 0)


@pytest.mark.parametrize("classifier", [Echo(), frozen_echo()], ids=name)
@pytest.mark.parametrize("wrapper", wrappers(None)[1:], ids=name)
def test_a_detector_never_sees_the_rows_that_set_the_threshold(wrapper, classifier):
    fitted, asked = set(), set()

    class Spy(OutlierMixin, BaseEstimator):
        def fit(self, X, y=None):
            fitted.update(X[:, 1])
            return self

        def predict(self, X):
            asked.update(X[:, 1])
            return np.ones(len(X))

    rows = np.column_stack([np.abs(y - np.linspace(0, 0.4, len(y))), range(len(y))])
    clone(wrapper).set_params(estimator=classifier, veto=Spy(), cv=0.3).fit(rows, y)
    assert len(asked) >= 150
    assert len(fitted) + len(asked) == len(fitted | asked) == len(y)


def test_a_frozen_detector_leaves_all_rows_to_certify():
    rows, labels = known.sample(1000, 0 * known.SMOOTH)
    forest = IsolationForest(n_estimators=5, contamination=0.05, random_state=0).fit(
        rows
    )
    model = known.certified(rows, labels, veto=FrozenEstimator(forest))
    assert model.certificate_.rows[0] > 850
    assert_array_equal(model.predict(rows) == -1, forest.predict(rows) == -1)


def test_outputs_that_failed_can_be_vetoed():
    replies = pd.DataFrame({"said": ["a", None, "b", "b", "?"], "sure": 0.9})
    model = RejectOptionClassifier(
        PrecomputedClassifier("label", classes=["a", "b"]),
        veto=lambda X: ~X["said"].isin(["a", "b"]),
    )
    decision = decide(model.fit(replies), replies)
    assert decision.reason.tolist() == ["", "veto", "", "", "veto"]
    assert decision.label.tolist() == ["a", "b", "b", "b", "b"]


def test_curves_reports_and_plots_put_vetoed_rows_last():
    model = RejectOptionClassifier(LINEAR, veto=has_gaps).fit(DIRTY, y)
    decision = decide(model, DIRTY)
    last = np.where(GAPS, -1, decision.confidence)
    area = metrics.aurc(y, decision.label, last)
    assert metrics.aurc(y, decision.label, decision.confidence) == area
    assert metrics.make_rejection_scorer("aurc")(model, DIRTY, y) == pytest.approx(
        -area
    )
    display = RiskCoverageDisplay.from_estimator(model, DIRTY, y)
    assert np.isfinite(display.line_.get_ydata()).all()
    report = metrics.rejection_report(
        y, model.predict(DIRTY), groups=decision.reason, output_dict=True
    )
    assert report["groups"]["veto"]["support"] == GAPS.sum()


@pytest.mark.parametrize(
    ("veto", "message"),
    [
        (LINEAR, "veto must be 'auto', None, a detector"),
        (NoveltyDetector, "veto must be 'auto', None, a detector"),
        (LocalOutlierFactor(), "Set novelty=True"),
        (lambda X: np.sign(X[:, 0]), "not its predict"),
        (np.isnan, r"shape \(600, 4\)"),
        (lambda X: ~has_gaps(X), "rejects every training row"),
    ],
)
def test_a_bad_veto_is_refused(veto, message):
    with pytest.raises(ValueError, match=message):
        RejectOptionClassifier(LINEAR, veto=veto).fit(X, y)


@pytest.mark.parametrize(
    "outer",
    [
        RiskThresholdWrapper(None, max_risk=0.4),
        RiskThresholdWrapper(None, max_risk=0.4, veto=lambda X: X[:, 2] > 9),
        CoverageThresholdWrapper(
            None, coverage=1, confidence=LearnedConfidence(LINEAR)
        ),
        RejectOptionClassifier(
            None,
            cost=lambda X: np.ones(len(X)),
            confidence=lambda _, X: np.ones(len(X)),
        ),
    ],
    ids=name,
)
def test_a_learners_failed_result_stays_rejected_in_a_wrapper(outer):
    layer = RejectOptionClassifier(LINEAR, cost=0.1)
    learner = ExploratoryLearner(layer, candidates=[3], on_missing="reject").fit(X, y)
    failed = np.column_stack([X[:, :3], np.full(len(X), np.inf)])
    needs_it = learner.trace(X).layer > 0
    model = clone(outer).set_params(estimator=FrozenEstimator(learner)).fit(X, y)
    assert decide(model, X).accepted.all()
    assert 0 < needs_it.mean() < 1
    assert_array_equal(decide(model, failed).reason, np.where(needs_it, "veto", ""))


def test_a_cascade_refuses_a_veto_that_it_would_lose():
    stage = RejectOptionClassifier(LINEAR, veto=has_gaps)
    for model in (
        CascadeClassifier([("a", stage)]),
        ExploratoryLearner(stage, candidates=[3]),
    ):
        with pytest.raises(ValueError, match="round the whole cascade"):
            model.fit(X, y)


class OneForAnOutlier(OutlierMixin, BaseEstimator):
    """Has scikit-learn's tag and other labels, as PyOD's detectors do."""

    def fit(self, X, y=None):
        return self

    def predict(self, X):
        return (X[:, 2] > 2).astype(int)


@pytest.mark.parametrize("wrapper", wrappers(LINEAR), ids=name)
def test_a_detector_with_other_labels_is_refused(wrapper):
    with pytest.raises(ValueError, match=r"veto=lambda X: detector.predict\(X\) == 1"):
        clone(wrapper).set_params(veto=OneForAnOutlier()).fit(X, y)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_veto_that_meets_a_gap_names_the_row(library):
    frame = pd.DataFrame({"p": 0.9, "amount": pd.array([5, 500, None], dtype="Int64")})
    model = RejectOptionClassifier(
        PrecomputedClassifier(classes=[0, 1], columns="p"),
        veto=lambda X: X["amount"] > 100,
    )
    with pytest.raises(ValueError, match=r"nor False for rows 2, .* missing value"):
        model.fit(library(frame))


def test_a_vetoed_row_needs_a_cost_but_no_cost_matrix():
    def losses(X):
        return np.multiply.outer(1 + 0 * X[:, 0], 1 - np.eye(2))

    plain = RejectOptionClassifier(LINEAR, veto=has_gaps).fit(DIRTY, y)
    model = clone(plain).set_params(cost_matrix=losses).fit(DIRTY, y)
    assert model.score(DIRTY, y) == plain.score(DIRTY, y)
    assert metrics.make_rejection_scorer()(model, DIRTY, y) == pytest.approx(
        plain.score(DIRTY, y) - 1
    )
    model.set_params(cost=lambda X: 0.2 + 0 * X[:, 0]).fit(DIRTY, y)
    with pytest.raises(ValueError, match=r"rows 3, 13, .* A vetoed row needs one too"):
        model.score(DIRTY, y)


INNER = RejectOptionClassifier(LINEAR, veto=has_gaps, reject_label=None)
SCALED = make_pipeline(FunctionTransformer(np.negative), INNER)


@pytest.mark.parametrize("outer", wrappers(None), ids=name)
@pytest.mark.parametrize(
    "between",
    [
        FixedThresholdClassifier(INNER, threshold=0.4, response_method="predict_proba"),
        VotingClassifier([("a", INNER), ("b", SCALED)], voting="soft"),
        StackingClassifier([("a", SCALED)], cv=2),
        CalibratedClassifierCV(SCALED, cv=2),
    ],
    ids=name,
)
def test_a_veto_is_kept_through_another_estimator(outer, between):
    model = clone(outer).set_params(estimator=between).fit(X, y)
    assert_array_equal(decide(model, DIRTY).reason == "veto", GAPS)


def test_a_veto_that_cannot_be_reached_is_refused():
    bagging = BaggingClassifier(INNER, n_estimators=2, max_features=2)
    with pytest.raises(ValueError, match="inside BaggingClassifier has a veto"):
        RejectOptionClassifier(bagging).fit(X, y)
