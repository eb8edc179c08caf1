"""Small data and transparent classifiers that many tests share."""

import os
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skreject import (
    AdaptiveThresholdWrapper,
    CascadeClassifier,
    CoverageThresholdWrapper,
    DoubleHingeSVM,
    ExploratoryLearner,
    HiddenClassClassifier,
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    RejectOptionClassifier,
    RiskThresholdWrapper,
)

ROOT = Path(__file__).parents[1]
MARKUP = ["<script>x()</script>", "é &amp; $5 to $9", '</td><img src="x">']


def overlapping(n_rows=300, n_classes=2, seed=0):
    """Gaussian classes that overlap. The last of four columns tells them apart best."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    return rng.normal(size=(n_rows, 4)) + np.outer(y, [1.5, -1.0, 0.0, 2.0]), y


def wrappers(classifier, **params):
    return [
        RejectOptionClassifier(classifier, **params),
        CoverageThresholdWrapper(classifier, random_state=0, **params),
        RiskThresholdWrapper(classifier, max_risk=0.2, random_state=0, **params),
    ]


class EagerHiddenClass(HiddenClassClassifier):
    # The common checks need some rejections, and their classes only overlap.
    __doc__ = HiddenClassClassifier.__doc__
    _rejects_unfounded = True


def every_rejector():
    layer = RejectOptionClassifier(LogisticRegression(), cost=0.1, calibration=None)
    return [
        *wrappers(LogisticRegression())[:2],
        # A bound that is met only by rejecting some rows.
        RiskThresholdWrapper(
            LogisticRegression(), max_risk=0.08, cv=0.6, random_state=0
        ),
        KernelRejectionSVM(random_state=0),
        DoubleHingeSVM(random_state=0),
        ExploratoryLearner(
            layer, candidates=[-1], budget_ratio=1, selection="train", random_state=0
        ),
        KernelRejectionSVMCV(Cs=[3, 30], gammas=[0.05, "scale"], random_state=0),
        CascadeClassifier(
            [("rough", LogisticRegression(C=1e-4)), ("fine", LogisticRegression())],
            prices={"fine": 1e-4},
            error_cost=1,
            cv=3,
            random_state=0,
        ),
        ExploratoryLearner(
            layer,
            candidates=[-1],
            budget_ratio=1,
            error_cost=200,
            cost=0.1,
            random_state=0,
        ),
        EagerHiddenClass(),
        AdaptiveThresholdWrapper(LogisticRegression(), max_risk=0.02),
    ]


def name(value):
    return type(value).__name__


class Echo(ClassifierMixin, BaseEstimator):
    """Reads the probability of the second class from the first column."""

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        p = np.asarray(X)[:, 0]
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return self.classes_[(np.asarray(X)[:, 0] > 0.5).astype(int)]


def frozen_echo(classes=(0, 1)):
    return FrozenEstimator(Echo().fit(None, classes))


def closed_lab(name, ids):
    """An oracle that stored pickles refer to, so it keeps this name."""
    raise ConnectionError("Everything should come from the store.")


def is_noisy(X):
    """Stored pickles refer to this and to the next by name, too."""
    return X[:, 2] > 0


def noise_costs(X):
    return np.where(is_noisy(X), 0.3, 0.05)


def column(*values):
    return np.array(values, dtype=float).reshape(-1, 1)


def assert_same_decision(first, second, atol=1e-9):
    assert_array_equal(first.label, second.label)
    assert_array_equal(first.accepted, second.accepted)
    assert_array_equal(first.reason, second.reason)
    assert_allclose(first.accept_proba, second.accept_proba, atol=atol)
    assert_allclose(first.confidence, second.confidence, atol=atol)


def read_html(page):
    """Return the tags of a piece of HTML, and all its text."""
    root = ElementTree.fromstring(page)
    return {element.tag for element in root.iter()}, " ".join(root.itertext())


def run_python(code, *arguments, env=None, check=True):
    """Run code in a new process, which can import these tests."""
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def as_loaded_from_0_1(current, lacking):
    """Return what loading makes of the same record without a number and one field."""
    loaded = object.__new__(type(current))
    loaded.__setstate__({k: v for k, v in vars(current).items() if k != lacking})
    return loaded


@contextmanager
def opening_old_pickles():
    if np.__version__ < "2":  # NumPy 2 wrote them, and has arrays in another module.
        sys.modules.setdefault("numpy._core.numeric", np.core.numeric)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        warnings.filterwarnings("ignore", "This stored model did not keep its promise")
        yield
