"""The closed forms, against fitting again without the rows that are left out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

from skreject._utils.sample import Sample
from skreject.hidden import _ridge
from skreject.hidden._ridge import Exact, Landmarks, expand, leave_out

RNG = np.random.default_rng(0)
X, TARGETS, WEIGHT = (
    RNG.normal(size=(40, 3)),
    RNG.random((2, 40)),
    RNG.uniform(0.2, 3, 40),
)
TARGETS -= np.average(TARGETS, 1, WEIGHT)[:, None]


@pytest.fixture(params=["exact", "landmarks"])
def space(request, monkeypatch):
    monkeypatch.setattr(_ridge, "_LANDMARKS", len(X))  # With all rows, they are exact.
    monkeypatch.setattr(_ridge, "_BATCH_ROWS", 16)
    return Exact(X, WEIGHT) if request.param == "exact" else Landmarks(X, WEIGHT, RNG)


def refit(rows):
    ridge = KernelRidge(alpha=0.3, kernel="rbf", gamma=0.5)
    return ridge.fit(X[rows], TARGETS.T[rows], WEIGHT[rows])


@pytest.mark.parametrize("group", [np.arange(40), RNG.integers(12, size=40)])
def test_left_out_predictions(space, group):
    found = leave_out(space.ridge(0.5, 0.3), Sample(WEIGHT, group))(TARGETS)
    for name in np.unique(group):
        expected = refit(group != name).predict(X[group == name])
        assert_allclose(found.T[group == name], expected, atol=1e-4)


def test_predictions_for_new_rows(space):
    found = expand(X + 1, space.basis, 0.5, space.coefficients(0.5, 0.3, TARGETS))
    assert_allclose(found, refit(slice(None)).predict(X + 1), atol=1e-4)
