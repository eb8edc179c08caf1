"""A prediction runs the classifier once, and still gives its own labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.metaestimators import available_if

from skreject import (
    CoverageThresholdWrapper,
    KernelRejectionSVM,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import Echo, column, frozen_echo, name, overlapping

LEARNED = LearnedConfidence(cv=2, random_state=0)
calls = []


class Counting(ClassifierMixin, BaseEstimator):
    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model_ = clone(self.model).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def _run(self, method, X):
        calls.append(len(X))
        return getattr(self.model_, method)(X)

    def predict(self, X):
        return self._run("predict", X)

    def decision_function(self, X):
        return self._run("decision_function", X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X):
        return self._run("predict_proba", X)


class Wary(Echo):
    """Says the second class from a probability of 0.2, and shows no sign of that."""

    def predict(self, X):
        return self.classes_[(np.asarray(X)[:, 0] > 0.2).astype(int)]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()], ids=name)
@pytest.mark.parametrize(
    "wrap",
    [
        CoverageThresholdWrapper,
        lambda c: CoverageThresholdWrapper(c, cv=3, per_class=True),
        lambda c: CoverageThresholdWrapper(c, confidence=LEARNED, cv=0.25),
        lambda c: RiskThresholdWrapper(c, max_risk=0.3),
        lambda c: RejectOptionClassifier(c, confidence=LEARNED),
        lambda c: CoverageThresholdWrapper(
            RejectOptionClassifier(c), confidence="margin", cv=0.25
        ),
        lambda c: RiskThresholdWrapper(
            CoverageThresholdWrapper(c, cv=0.25), max_risk=0.3, confidence=LEARNED
        ),
    ],
    ids=range(7),
)
def test_the_classifier_runs_once(wrap, classifier, n_classes):
    new = overlapping(500, n_classes, seed=1)[0]
    piped = make_pipeline(FunctionTransformer(encoder), classifier)
    model = wrap(piped).fit(*overlapping(1500, n_classes))
    calls.clear()
    model.predict(new)
    assert calls == [500]

    # A class that we do not know is asked again about closer calls than fit saw.
    model = wrap(Counting(classifier)).fit(*overlapping(1500, n_classes))
    calls.clear()
    model.predict(new)
    assert 500 <= sum(calls) <= 515


def test_so_does_an_svm_under_a_learned_confidence():
    def kernel(A, B):
        calls.append(len(A))
        return A @ B.T

    model = CoverageThresholdWrapper(
        KernelRejectionSVM(kernel=kernel), confidence=LEARNED
    )
    X, y = overlapping()
    model.fit(X, y)
    calls.clear()
    model.predict(X[:7])
    assert calls == [7]


@pytest.mark.parametrize("confidence", ["auto", "entropy", LEARNED], ids=name)
@pytest.mark.parametrize("gap", [(0, 0), (0.15, 0.5), (0.1, 0.9)], ids=str)
def test_another_rule_is_honoured_even_if_fit_never_saw_it_differ(gap, confidence):
    p = np.linspace(0.001, 0.999, 400)
    seen = column(*p[(p < gap[0]) | (p > gap[1])])
    classifier = Wary().fit(None, [0, 1])
    model = CoverageThresholdWrapper(FrozenEstimator(classifier), confidence=confidence)
    model.fit(seen, classifier.predict(seen))
    assert_array_equal(decide(model, column(*p)).label, p > 0.2)


def test_so_is_a_threshold_that_is_next_to_a_half():
    tuned = FixedThresholdClassifier(frozen_echo(), threshold=0.499)
    rows = column(*np.linspace(0.005, 0.995, 100))
    model = CoverageThresholdWrapper(FrozenEstimator(tuned.fit(rows, rows[:, 0] > 0.5)))
    assert decide(model.fit(rows), column(0.4995)).label == 1


def test_so_are_the_tied_votes_of_an_svc():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 5)), rng.integers(5, size=3000)
    svc = SVC().fit(X[:300], y[:300])
    differs = svc.predict(X) != svc.decision_function(X).argmax(axis=1)
    assert differs.any()
    model = CoverageThresholdWrapper(FrozenEstimator(svc)).fit(X[~differs])
    assert_array_equal(decide(model, X).label, svc.predict(X))


def test_a_refit_forgets_what_it_knew_of_the_last_classifier():
    rows = column(*np.linspace(0.005, 0.995, 100))
    model = CoverageThresholdWrapper(frozen_echo()).fit(rows)
    model.set_params(estimator=FrozenEstimator(Wary().fit(None, [0, 1]))).fit(rows)
    assert decide(model, column(0.3)).label == 1


def test_a_threshold_inside_another_classifier_is_noticed():
    X, y = overlapping(4000)
    last = FixedThresholdClassifier(LogisticRegression(), threshold=0.45)
    stack = StackingClassifier([("bayes", GaussianNB())], last).fit(X[:300], y[:300])
    differs = stack.predict(X) != stack.predict_proba(X).argmax(axis=1)
    assert differs.any()
    model = CoverageThresholdWrapper(FrozenEstimator(stack)).fit(X[~differs])
    assert_array_equal(decide(model, X).label, stack.predict(X))


def encoder(X):
    calls.append(len(X))
    return X


def nothing_is_odd(X):
    return encoder(X)[:, 0] > 99


FROZEN_FITS = [
    (CoverageThresholdWrapper(None), True),
    (CoverageThresholdWrapper(None), False),
    (RiskThresholdWrapper(None, max_risk=0.3), True),
    (RejectOptionClassifier(None, calibration="auto"), True),
    (RejectOptionClassifier(None, confidence=LearnedConfidence(GaussianNB())), True),
]


@pytest.mark.parametrize("veto", [None, nothing_is_odd])
@pytest.mark.parametrize(("wrapper", "has_labels"), FROZEN_FITS, ids=range(5))
def test_a_fit_runs_a_frozen_encoder_once_and_a_veto_once(wrapper, has_labels, veto):
    X, y = overlapping(1000)
    frozen = make_pipeline(FunctionTransformer(encoder), LogisticRegression()).fit(X, y)
    model = clone(wrapper).set_params(estimator=FrozenEstimator(frozen), veto=veto)
    calls.clear()
    model.fit(X, y if has_labels else None)
    assert sum(calls) == (1000 if veto is None else 2000)


@pytest.mark.parametrize(("wrapper", "has_labels"), FROZEN_FITS[:3], ids=range(3))
def test_any_other_frozen_model_gets_only_a_spot_check(wrapper, has_labels):
    X, y = overlapping(1000)
    frozen = FrozenEstimator(Counting(LogisticRegression()).fit(X, y))
    calls.clear()
    clone(wrapper).set_params(estimator=frozen).fit(X, y if has_labels else None)
    assert 1000 < sum(calls) <= 1014


class OwnBoundary(ClassifierMixin, BaseEstimator):
    """Says the last class from a probability that only the fit on all rows moves."""

    def __init__(self, level):
        self.level = level

    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X, y)
        self.classes_ = self.model_.classes_
        self.boundary_ = self.level if len(y) >= 150 else 0.5
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        proba = self.predict_proba(X)
        is_last = proba[:, -1] > self.boundary_
        return np.where(is_last, self.classes_[-1], proba.argmax(axis=1))


@pytest.mark.filterwarnings("ignore:No threshold")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda c: CoverageThresholdWrapper(FrozenEstimator(c)),
        lambda c: RiskThresholdWrapper(FrozenEstimator(c), max_risk=0.3),
        lambda c: CoverageThresholdWrapper(c, cv=3),
        lambda c: RejectOptionClassifier(c, confidence=LEARNED),
    ],
    ids=range(4),
)
def test_a_threshold_under_any_name_that_no_row_of_fit_showed(wrap, n_classes):
    new = overlapping(20_000, n_classes, seed=9)[0]
    for seed in range(4):
        X, y = overlapping(150, n_classes, seed)
        own = OwnBoundary(0.49).fit(X, y)
        assert (own.predict(new) != own.predict_proba(new).argmax(axis=1)).any()
        assert_array_equal(decide(wrap(own).fit(X, y), new).label, own.predict(new))
