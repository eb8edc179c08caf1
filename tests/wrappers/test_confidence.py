import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from scipy.stats import entropy, spearmanr
from sklearn.datasets import make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from skreject import (
    CoverageThresholdWrapper,
    KernelRejectionSVM,
    LearnedConfidence,
    RejectOptionClassifier,
    decide,
)
from skreject.metrics import make_rejection_scorer
from tests.helpers import column, frozen_echo, name, overlapping, wrappers

X, y = overlapping(n_classes=3)
MOONS, MOON_LABELS = make_moons(1600, noise=0.15, random_state=0)
aurc = make_rejection_scorer("aurc")


def rate(classifier, confidence="auto", X=X):
    model = CoverageThresholdWrapper(
        FrozenEstimator(classifier), confidence=confidence, tie_break="random"
    )
    return decide(model.fit(X), X)


def test_named_confidences():
    classifier = LogisticRegression().fit(X, y)
    ranked = np.sort(classifier.predict_proba(X))
    assert_allclose(rate(classifier).confidence, ranked[:, -1])
    assert_allclose(
        rate(classifier, "margin").confidence, ranked[:, -1] - ranked[:, -2]
    )
    assert_allclose(rate(classifier, "entropy").confidence, -entropy(ranked, axis=1))


def test_decision_margins():
    binary, multiple = LinearSVC().fit(X, y > 0), LinearSVC().fit(X, y)
    assert_allclose(rate(binary).confidence, np.abs(binary.decision_function(X)))
    ranked = np.sort(multiple.decision_function(X))
    assert_allclose(rate(multiple).confidence, ranked[:, -1] - ranked[:, -2])
    with pytest.raises(ValueError, match="needs predict_proba"):
        rate(multiple, "entropy")
    with pytest.raises(ValueError, match="decision_function_shape='ovr'"):
        rate(SVC(decision_function_shape="ovo").fit(X, y))


@pytest.mark.filterwarnings("ignore:Too few rows set the threshold")
def test_the_confidence_is_in_the_label_even_if_that_is_not_the_likeliest():
    classifier = FixedThresholdClassifier(frozen_echo(), threshold=0.2).fit(
        column(0, 1), [0, 1]
    )
    decision = rate(classifier, X=column(0.3, 0.1))
    assert_array_equal(decision.label, [1, 0])
    assert_allclose(decision.confidence, [0.3, 0.9])


def test_an_outer_gate_replaces_the_inner_one():
    inner = make_pipeline(StandardScaler(), KernelRejectionSVM(theta=0.02)).fit(X, y)
    own, outer = decide(inner, X), rate(inner)
    assert_array_equal(outer.label, own.label)
    assert_allclose(outer.confidence, own.confidence)
    assert own.accepted.mean() < 0.75
    assert outer.accept_proba.mean() == pytest.approx(0.8)


@pytest.mark.parametrize("model", wrappers(frozen_echo()), ids=name)
def test_nan_probabilities_are_an_error(model):
    model.fit(np.linspace(0.9, 1, 100)[:, None], np.ones(100))
    with pytest.raises(ValueError, match="NaN or infinity for rows 1"):
        model.predict(column(0.99, np.nan))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("index", range(3))
def test_learning_beats_a_model_that_is_too_simple(index, frozen):
    classifier = LogisticRegression()
    if frozen:
        classifier = FrozenEstimator(classifier.fit(MOONS[:100], MOON_LABELS[:100]))
    plain, learned = (
        wrappers(classifier, confidence=confidence)[index].fit(
            MOONS[100:800], MOON_LABELS[100:800]
        )
        for confidence in ("auto", LearnedConfidence(random_state=0))
    )
    test = MOONS[800:], MOON_LABELS[800:]
    assert -aurc(learned, *test) < -0.7 * aurc(plain, *test)
    if index == 1:
        assert learned.accept_proba(test[0]).mean() == pytest.approx(0.8, abs=0.07)


def test_with_nothing_to_learn_the_ranking_is_kept():
    model = RejectOptionClassifier(
        LogisticRegression(), confidence=LearnedConfidence(random_state=0)
    )
    model.fit(X, y)
    assert (
        spearmanr(model.score_samples(X), model.predict_proba(X).max(axis=1))[0]
        > 0.9999
    )


def test_it_learns_from_rows_that_the_classifier_has_not_memorised():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    model = RejectOptionClassifier(
        KNeighborsClassifier(1), confidence=LearnedConfidence(random_state=0)
    )
    assert model.fit(X, noise).score_samples(X).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "second", [None, RandomForestClassifier(10, random_state=0)], ids=name
)
def test_a_classifier_that_never_errs(second):
    model = RejectOptionClassifier(LinearSVC(), confidence=LearnedConfidence(second))
    rows = pd.DataFrame({"x": np.tile([-5.0, 5.0], 50)})
    assert model.fit(rows, rows.x > 0).accept_proba(rows).all()


def test_a_given_model_is_cloned_and_tunable():
    confidence = LearnedConfidence(KNeighborsClassifier())
    model = RejectOptionClassifier(LogisticRegression(), confidence=confidence)
    model.set_params(confidence__model__n_neighbors=2).fit(X, y)
    assert set(model.score_samples(X)) == {0, 0.5, 1}
    assert not hasattr(confidence, "model_")


@pytest.mark.parametrize("gaps", ["none", "in new rows", "in all rows"])
def test_the_trees_vote_as_scikit_learn_would_in_a_batch_of_any_size(gaps, monkeypatch):
    X, y = make_moons(6000, noise=0.2, random_state=0)
    X = np.column_stack([X, X.round(1)])
    is_gap = np.random.default_rng(0).random(X.shape) < 0.1
    is_gap[: {"none": 6000, "in new rows": 600, "in all rows": 0}[gaps]] = False
    X[is_gap] = np.nan
    line = make_pipeline(SimpleImputer(), LogisticRegression())
    model = RejectOptionClassifier(line, confidence=LearnedConfidence(random_state=0))
    trees = model.fit(X[:600], y[:600]).confidence_.model_.trees_
    # Each of these lies on a threshold, to within single precision.
    thresholds = np.hstack([tree.tree_.threshold for tree in trees.estimators_])
    X[1000:3000] = thresholds[np.isfinite(thresholds)][:2000, None]
    large = model.score_samples(X)
    small = model.score_samples(X[:3000])

    def vote(forest, features):
        return logit(0.005 + 0.99 * forest.predict_proba(features)[:, 1])

    monkeypatch.setattr("skreject.wrappers._blend._vote", vote)
    assert_array_equal(large, model.score_samples(X))
    assert_array_equal(small, model.score_samples(X[:3000]))
