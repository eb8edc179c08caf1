"""The default C."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from skreject import DoubleHingeSVM, KernelRejectionSVM, RejectOptionClassifier
from tests.helpers import overlapping


@pytest.mark.parametrize(
    ("machine", "n_classes", "step", "expected"),
    [
        (KernelRejectionSVM, 2, 1, 7),
        (KernelRejectionSVM, 5, 1, 14),
        (KernelRejectionSVM, 2, 2, 3.7),
        (KernelRejectionSVM, 2, 0.1, 50),
        (DoubleHingeSVM, 2, 1, 0.5),
    ],
)
def test_by_hand(machine, n_classes, step, expected):
    # Neighbours have a kernel value of 2^-(step^2), and each row has a copy.
    X = step * np.arange(150.0).repeat(2)[:, None]
    model = machine(gamma=np.log(2)).fit(X, np.arange(300) * n_classes // 300)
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
