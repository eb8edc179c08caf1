import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import RejectOptionClassifier, decide, unwrap
from tests.helpers import name, overlapping

X, y = overlapping()
CHOW = RejectOptionClassifier(LogisticRegression(), reject_label=None)


def test_unwrap_applies_every_transformer_in_order():
    inner = Pipeline(
        [("skip", "passthrough"), ("exp", FunctionTransformer(np.tanh)), ("chow", CHOW)]
    )
    search = GridSearchCV(inner, {"chow__theta": [0.1]}, cv=2)
    model = make_pipeline(FunctionTransformer(np.negative), search).fit(X, y)
    rejector, reached = unwrap(FrozenEstimator(model), X)
    assert rejector is search.best_estimator_[-1]
    assert_allclose(reached, np.tanh(-X))


@pytest.mark.parametrize(
    "outer",
    [
        CalibratedClassifierCV(CHOW),
        VotingClassifier([("chow", CHOW)], voting="soft"),
        TunedThresholdClassifierCV(CHOW, cv=2),
    ],
    ids=name,
)
def test_a_buried_rejector_is_refused(outer):
    with pytest.raises(TypeError, match=f"{name(outer)} is not .* must be outermost"):
        decide(outer.fit(X, y), X)


def test_a_search_without_refit_is_refused():
    search = GridSearchCV(CHOW, {"theta": [0.1]}, refit=False).fit(X, y)
    with pytest.raises(NotFittedError, match="refit"):
        decide(search, X)


def test_score_refuses_labels_of_another_type():
    with pytest.raises(ValueError, match="cannot be compared"):
        RejectOptionClassifier(LogisticRegression()).fit(X, y).score(X, y.astype(str))
