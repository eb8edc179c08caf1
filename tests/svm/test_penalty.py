"""The default C."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from skreject import DoubleHingeSVM, KernelRejectionSVM, RejectOptionClassifier
from tests.helpers import overlapping


@pytest.mark.parametrize(
    ("machine", "n_classes", "closeness", "expected"),
    [
        (KernelRejectionSVM, 2, 0.75, 14),
        (KernelRejectionSVM, 5, 0.75, 28),
        (KernelRejectionSVM, 2, 0.25, 7.8),
        (KernelRejectionSVM, 2, 0.95, 37),
        (DoubleHingeSVM, 2, 0.75, 1),
    ],
)
def test_by_hand(machine, n_classes, closeness, expected):
    # Each row has a copy, and this kernel value with its neighbours. At .95 the mean
    # of all values is .051, so the least spacing is .19.
    X = np.arange(150.0).repeat(2)[:, None]
    model = machine(gamma=-np.log(closeness)).fit(X, np.arange(300) * n_classes // 300)
    assert expected == model.C_


def test_the_form_of_the_kernel_does_not_show():
    X, y = overlapping(1200)
    forms = [
        ({"gamma": 0.25}, X),
        ({"gamma": 0.25}, sparse.csr_array(X)),
        ({"gamma": 0.25, "n_components": 20}, X),
        ({"kernel": rbf_kernel}, X),
        ({"kernel": "precomputed"}, rbf_kernel(X).astype(np.float32)),
    ]
    (C,) = {KernelRejectionSVM(**form, tol=0.1).fit(rows, y).C_ for form, rows in forms}
    assert 10 < C < 50
    assert KernelRejectionSVM(kernel="poly", tol=0.1).fit(X, y).C_ == 10


def test_many_clean_classes_get_the_room_that_they_need():
    X, y = make_classification(
        3000, 12, n_informative=10, n_classes=12, class_sep=2.5, random_state=0
    )
    models = (
        KernelRejectionSVM(),
        RejectOptionClassifier(SVC()),
        KernelRejectionSVM(C=10),
    )
    ours, wrapped, fixed = (
        1 - model.fit(X[:800], y[:800]).score(X[800:], y[800:]) for model in models
    )
    assert ours < 1.15 * wrapped < fixed


def test_a_constant_column_that_flattens_the_kernel_is_made_up_for():
    (X, y), (X_new, y_new) = overlapping(), overlapping(2000, seed=1)
    year = ((0, 0), (0, 1))
    X, X_new = (np.pad(rows, year, constant_values=2020) for rows in (X, X_new))
    assert (KernelRejectionSVM(C=50).fit(X, y).predict(X_new) == -1).all()
    assert 1 - KernelRejectionSVM().fit(X, y).score(X_new, y_new) < 0.1


def test_short_texts_that_share_few_words_are_answered():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    topic = rng.integers(30, size=(1000, 5)) + 20 * y[:, None]
    words = np.hstack([rng.integers(3000, size=(1000, 20)), topic])
    X = TfidfVectorizer(analyzer=list).fit_transform(words)
    assert KernelRejectionSVM().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95
