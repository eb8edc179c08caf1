"""Calibration, against scikit-learn's and against probabilities that are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skreject import KernelRejectionSVM, RejectOptionClassifier, decide
from tests.helpers import assert_same_decision, column, frozen_echo, overlapping

X, y = overlapping()
NAMED = ["sigmoid", "isotonic", "temperature"]
every_method = pytest.mark.parametrize("method", ["auto", *NAMED])
may_answer_nothing = pytest.mark.filterwarnings("ignore:With calibration=")


class Softmax(ClassifierMixin, BaseEstimator):
    """Reads its logits from X."""

    def fit(self, X, y=None):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return softmax(X, axis=1)


def on_logits(logits, labels, weights=None, method="auto", **params):
    frozen = FrozenEstimator(Softmax().fit(logits))
    model = RejectOptionClassifier(frozen, calibration=method, **params)
    return model.fit(logits, labels, weights)


def known_truth(n_rows, n_classes, seed=0):
    """Return true logits, and labels that are drawn from them."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(n_rows, n_classes))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("method", NAMED)
def test_on_margins_a_named_method_is_scikit_learns(method):
    model = RejectOptionClassifier(LinearSVC(), calibration=method, cv=3)
    assert hasattr(model, "predict_proba")
    expected = CalibratedClassifierCV(LinearSVC(), method=method, cv=3).fit(X, y)
    assert_allclose(model.fit(X, y).predict_proba(X), expected.predict_proba(X))
    assert list(map(type, model.estimator_.estimators_)) == [LinearSVC] * 3
    assert_array_equal(model.estimator_.predict(X), expected.predict(X))
    assert model.calibration_ == method


def test_calibration_of_a_frozen_model():
    frozen = FrozenEstimator(LinearSVC().fit(X[:150], y[:150]))
    model = RejectOptionClassifier(frozen, calibration="sigmoid").fit(X[150:], y[150:])
    expected = CalibratedClassifierCV(frozen).fit(X[150:], y[150:])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    for method in "sigmoid", "auto":
        with pytest.raises(ValueError, match="exactly the model's classes"):
            model.set_params(calibration=method).fit(X, y + 1)


def test_weights_reach_a_calibrated_pipeline():
    weights = np.where(y, 9.0, 1.0)
    scaled = StandardScaler().fit(X)
    pipeline = make_pipeline(FrozenEstimator(scaled), LogisticRegression())
    model = RejectOptionClassifier(pipeline, calibration="sigmoid").fit(X, y, weights)
    expected = CalibratedClassifierCV(LogisticRegression()).fit(
        scaled.transform(X), y, weights
    )
    assert_allclose(model.predict_proba(X), expected.predict_proba(scaled.transform(X)))


@every_method
def test_a_calibrated_rejector_loses_its_own_gate(method):
    model = RejectOptionClassifier(KernelRejectionSVM(), theta=0.5, calibration=method)
    assert decide(model.fit(X, y), X).accepted.all()


def test_a_class_that_is_too_rare_is_named_unless_the_method_is_auto():
    labels = np.where(np.arange(len(y)) < 3, 7, y)
    labels[3] = 8
    model = RejectOptionClassifier(LinearSVC(), calibration="sigmoid")
    with pytest.raises(ValueError, match="class 7, 8 has 3, 1"):
        model.fit(X, labels)
    assert model.set_params(calibration="auto").fit(X, labels).score(X, labels) > 0.88


@every_method
def test_the_classifier_sees_the_users_labels(method):
    names = np.array(["no", "yes"])
    plain, text = (
        RejectOptionClassifier(
            LogisticRegression(class_weight={labels[0]: 1, labels[1]: 3}),
            calibration=method,
        ).fit(X, np.array(labels)[y])
        for labels in ([0, 1], names.tolist())
    )
    assert_allclose(text.predict_proba(X), plain.predict_proba(X))


@every_method
def test_the_tails_are_reached(method):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=24_000)
    rows = (2 * labels - 1 + rng.normal(size=len(labels)))[:, None]
    model = RejectOptionClassifier(GaussianNB(), cost=0.05, calibration=method)
    coverage = model.fit(rows[:4000], labels[:4000]).accept_proba(rows[4000:]).mean()
    edge = logit(0.95) / 2  # The true log-odds are 2 x.
    assert coverage == pytest.approx(norm.sf(edge - 1) + norm.sf(edge + 1), abs=0.06)


@every_method
def test_many_classes_keep_their_answers(method):
    logits, labels = known_truth(6000, 26)
    # Each row's own shift changes no probability, but spoils a sigmoid of one logit.
    logits += 5 * np.random.default_rng(1).normal(size=(len(logits), 1))
    model = on_logits(logits[:3000], labels[:3000], method=method, cost=0.4)
    best = (softmax(logits[3000:], axis=1).max(axis=1) >= 0.6).mean()
    assert model.accept_proba(logits[3000:]).mean() == pytest.approx(best, abs=0.04)


def bend(logits):
    """Keep the ranking, but crush all certainty beyond a point."""
    lead = logits.max(axis=1, keepdims=True) - np.sort(logits)[:, -2:-1]
    return logits * np.where(lead > 1, 20, 1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("spoil", "choice"),
    [
        (lambda logits: logits, None),
        (lambda logits: 3 * logits, "temperature"),
        (lambda logits: logits / 2 + (np.arange(logits.shape[1]) == 0), "offsets"),
        (bend, "monotone"),
    ],
)
def test_auto_picks_the_simplest_map_that_undoes_the_damage(spoil, choice, n_classes):
    logits, labels = known_truth(24_000, n_classes)
    model = on_logits(spoil(logits[:4000]), labels[:4000], cost=0.1)
    assert model.calibration_ == choice
    truth = softmax(logits[4000:], axis=1).max(axis=1)
    decision = decide(model, spoil(logits[4000:]))
    risk = np.where(decision.accepted, 1 - truth, 0.1).mean()
    assert risk < 1.02 * np.minimum(1 - truth, 0.1).mean()


def test_auto_seldom_touches_probabilities_that_are_right():
    kept = [on_logits(*known_truth(400, 3, s)).calibration_ is None for s in range(60)]
    assert np.mean(kept) > 0.8


def test_the_temperature_is_that_of_greatest_likelihood():
    logits, labels = known_truth(3000, 5)
    best = minimize_scalar(
        lambda slope: (
            -log_softmax(slope * logits, axis=1)[np.arange(3000), labels].sum()
        )
    ).x
    found = on_logits(4 * logits, labels).predict_proba(4 * logits)
    assert_allclose(found, softmax(best * logits, axis=1), atol=1e-3)


def test_with_nothing_to_correct_auto_is_the_plain_classifier():
    plain = RejectOptionClassifier(LogisticRegression()).fit(X, y)
    auto = RejectOptionClassifier(LogisticRegression(), calibration="auto").fit(X, y)
    assert plain.calibration_ is auto.calibration_ is None
    assert_same_decision(decide(auto, X), decide(plain, X), atol=0)


def test_auto_learns_from_rows_that_the_classifier_has_not_memorised():
    tree = RejectOptionClassifier(DecisionTreeClassifier(), calibration="auto")
    new, truth = overlapping(5000, seed=1)
    decision = decide(tree.fit(*overlapping(2000)), new)
    right = (decision.label == truth).mean()
    assert decision.confidence.mean() == pytest.approx(right, abs=0.02)


def test_whole_weights_are_repeats_and_others_have_no_scale():
    logits, labels = known_truth(900, 3)
    logits, counts = bend(logits), np.arange(900) % 3
    repeated = on_logits(logits.repeat(counts, axis=0), labels.repeat(counts))
    weighted = on_logits(logits, labels, counts)
    assert_allclose(weighted.predict_proba(logits), repeated.predict_proba(logits))
    shares = on_logits(logits, labels, np.full(900, 1 / 900)).predict_proba(logits)
    assert_allclose(shares, on_logits(logits, labels).predict_proba(logits))


@may_answer_nothing
@given(
    arrays(float, (30, 3), elements=st.sampled_from([0, 1, -800]) | st.floats(-50, 50)),
    arrays(int, 30, elements=st.integers(0, 2)),
    st.integers(2, 3),
)
def test_auto_gives_probabilities_for_any_sample(logits, labels, n_classes):
    labels[:2] = 0, 1
    model = on_logits(logits[:, :n_classes], labels % n_classes)
    proba = model.predict_proba(np.vstack([logits, 9 * logits])[:, :n_classes])
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1)


def test_the_monotone_map_keeps_the_label_and_the_ranking():
    logits, labels = known_truth(4000, 6)
    # Half of the labels are noise, so a top class is often less likely than the rest.
    labels[::2] = np.arange(2000) % 6
    model = on_logits(bend(logits), labels, cost=0.6)
    assert model.calibration_ == "monotone"
    new = np.outer(np.linspace(0.3, 60, 200), [1, 0, -9, -9, -9, -9])
    decision = decide(model, new)
    assert (decision.label == 0).all()
    assert (np.diff(decision.confidence) > 0).all()


@every_method
def test_a_one_vs_one_svc_is_calibrated_on_its_margins(method):
    rows, labels = make_classification(
        3000,
        8,
        n_informative=8,
        n_redundant=0,
        n_classes=20,
        n_clusters_per_class=1,
        class_sep=1.5,
        flip_y=0,
        random_state=0,
    )
    train, test = slice(900), slice(900, None)
    svc = make_pipeline(StandardScaler(), SVC(C=10))
    model = RejectOptionClassifier(svc, cost=0.1, calibration=method)
    model.fit(rows[train], labels[train])
    votes = CalibratedClassifierCV(svc, method="temperature")
    votes.fit(rows[train], labels[train])
    by_votes = RejectOptionClassifier(FrozenEstimator(votes), cost=0.1).fit(rows)
    scores = [fitted.score(rows[test], labels[test]) for fitted in (model, by_votes)]
    assert 1 - scores[0] < (0.8 if method == "auto" else 1) * (1 - scores[1])


@every_method
def test_scores_of_pairs_are_refused(method):
    model = RejectOptionClassifier(
        SVC(decision_function_shape="ovo"), calibration=method
    )
    for n_classes in 3, 4:  # Three classes have as many pairs as classes.
        with pytest.raises(ValueError, match="decision_function_shape='ovr'"):
            model.fit(*overlapping(n_classes=n_classes))


def test_auto_takes_a_precomputed_kernel():
    new = overlapping(50, seed=1)[0]
    plain = RejectOptionClassifier(SVC(kernel="linear"), calibration="auto").fit(X, y)
    given = RejectOptionClassifier(SVC(kernel="precomputed"), calibration="auto")
    given.fit(X @ X.T, y)
    assert_same_decision(decide(given, new @ X.T), decide(plain, new), atol=1e-6)


@every_method
def test_a_calibration_that_answers_nothing_says_so(method):
    with pytest.warns(UserWarning, match="none of the 300 held-out rows.*loss is 0.5"):
        RejectOptionClassifier(DummyClassifier(), calibration=method).fit(X, y)


@every_method
def test_what_is_no_probability_is_refused(method):
    scores = column(*expit(X[:, 3]))
    scores[5] = 4
    with pytest.raises(ValueError, match="from -3 to 4, which are not probabilities"):
        RejectOptionClassifier(frozen_echo(), calibration=method).fit(scores, y)


def test_auto_does_not_learn_that_an_absent_class_never_occurs():
    logits, labels = known_truth(3000, 3)
    model = on_logits(logits[labels < 2], labels[labels < 2])
    assert_array_equal(decide(model, logits).label, logits.argmax(axis=1))
    assert on_logits(logits[labels == 0], labels[labels == 0]).calibration_ is None


def test_the_fitted_classifier_is_the_users_own():
    model = RejectOptionClassifier(LinearSVC(), calibration="auto").fit(X, y)
    assert type(model.estimator_) is LinearSVC
    assert_allclose(model.estimator_.coef_, LinearSVC().fit(X, y).coef_, atol=1e-6)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_shrunk_matrix_mends_many_small_leaks_from_few_rows():
    rng = np.random.default_rng(0)
    logits, labels = known_truth(10_800, 8)
    leaky = logits @ (np.eye(8) + 0.15 * rng.normal(size=(8, 8)))
    truth = softmax(logits[800:], axis=1)
    misses = {}
    for method in "auto", "temperature":
        model = on_logits(leaky[:800], labels[:800], method=method)
        misses[method] = np.abs(model.predict_proba(leaky[800:]) - truth).mean()
    assert misses["auto"] < 0.8 * misses["temperature"]
