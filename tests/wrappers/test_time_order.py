"""`shuffle=False`, for rows in the order of time."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skreject import (
    AdaptiveThresholdWrapper,
    CoverageThresholdWrapper,
    RiskThresholdWrapper,
)
from tests.helpers import frozen_echo, name, overlapping


class Remembers(LogisticRegression):
    """Notes the times of its training rows, which are in the last column."""

    def fit(self, X, y):
        self.times_ = X[:, -1]
        return super().fit(X[:, :-1], y)

    def decision_function(self, X):
        return super().decision_function(X[:, :-1])


X, y = overlapping(1000)
X = np.column_stack([X, np.arange(1000)])
MODELS = [
    CoverageThresholdWrapper(Remembers(), cv=0.3, shuffle=False),
    RiskThresholdWrapper(Remembers(), max_risk=0.2, shuffle=False),
    AdaptiveThresholdWrapper(Remembers()),
]


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_the_classifier_gets_only_the_first_rows(model):
    times = clone(model).fit(X, y).estimator_.times_
    assert times.tolist() == list(range(len(times)))
    assert 680 < len(times) <= 700


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_the_groups_that_end_last_are_held_out_whole(model):
    groups = np.random.default_rng(0).permutation(500).repeat(2)
    groups[0] = groups[-1]
    times = clone(model).fit(X, y, groups=groups).estimator_.times_
    assert times.tolist() == list(range(1, len(times) + 1))
    assert 660 < len(times) < 700


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_rows_that_are_sorted_by_class_are_refused(model):
    with pytest.raises(ValueError, match="sorted by class"):
        clone(model).fit(X, np.arange(1000) > 800)


def test_the_last_rows_certify():
    model = clone(MODELS[1]).fit(X, y)
    digest = model.certificate_.digest
    assert model.certify(X[700:], y[700:]).certificate_.digest == digest
    with pytest.warns(UserWarning, match="No threshold could be certified"):
        model.fit(X, np.where(X[:, -1] < 700, y, 1 - y))


def test_a_frozen_model_tunes_on_the_first_rows():
    proba = np.linspace(0.6, 1, 400)[:, None]
    model = RiskThresholdWrapper(frozen_echo(), shuffle=False)
    model.fit(proba, np.arange(400) >= 15)
    assert model.certificate_.errors == [0]
    assert model.coverage_ == 1


def test_folds_that_are_not_shuffled_ignore_the_seed():
    model = CoverageThresholdWrapper(Remembers(), cv=3, shuffle=False)
    first, second = (
        model.set_params(random_state=s).fit(X, y).threshold_ for s in (0, 1)
    )
    assert first == second != model.set_params(shuffle=True).fit(X, y).threshold_
