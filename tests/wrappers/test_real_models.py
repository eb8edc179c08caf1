"""Other people's classifiers, on input that only they can read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skreject import (
    CoverageThresholdWrapper,
    ExploratoryLearner,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import Echo, name, overlapping, wrappers

X, y = overlapping(900)
LABELS = np.array(["ham", "spam"])[y]
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
DOCUMENTS = [
    " ".join(f"c{j}level{round(2 * v) + 20}" for j, v in enumerate(row)) for row in X
]
FRAME = pd.DataFrame(HOLES, columns=list("abcd")).assign(
    ward=np.where(X[:, 3] > 1, "east", None),
    note=DOCUMENTS,
    day=pd.Timestamp("2020-01-01"),
)
BY_NAME = make_column_transformer(
    (SimpleImputer(), ["a", "d"]), (OneHotEncoder(), ["ward"])
)
CASES = {
    "boosting": (GradientBoostingClassifier(n_estimators=20, random_state=0), X),
    "histogram boosting": (HistGradientBoostingClassifier(max_iter=20), HOLES),
    "lightgbm": (
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        FRAME[list("abcd")],
    ),
    "arrow": (
        make_pipeline(BY_NAME, DecisionTreeClassifier(max_depth=3, random_state=0)),
        pa.table(FRAME),
    ),
    "documents": (make_pipeline(TfidfVectorizer(), MultinomialNB()), DOCUMENTS),
    "mixed frame": (
        make_pipeline(BY_NAME, DecisionTreeClassifier(max_depth=3, random_state=0)),
        FRAME,
    ),
}


@pytest.mark.parametrize(
    "confidence", ["auto", LearnedConfidence(cv=2, random_state=0)], ids=name
)
@pytest.mark.parametrize("index", range(3), ids=["chow", "coverage", "risk"])
@pytest.mark.parametrize("case", CASES)
def test_through_every_wrapper(case, index, confidence):
    classifier, rows = CASES[case]
    model = wrappers(classifier, confidence=confidence)[index].fit(
        rows[:600], LABELS[:600]
    )
    decision = decide(model, rows[600:])
    assert decision.accepted.mean() > 0.5
    assert (decision.label == LABELS[600:])[decision.accepted].mean() > 0.8
    assert (model.predict(rows[600:610]) != "reject").tolist() == decision.accepted[
        :10
    ].tolist()


@pytest.mark.parametrize("case", CASES)
def test_through_automatic_calibration(case):
    classifier, rows = CASES[case]
    model = RejectOptionClassifier(classifier, calibration="auto", cv=2)
    assert model.fit(rows[:600], LABELS[:600]).score(rows[600:], LABELS[600:]) > 0.85


@pytest.mark.parametrize("index", range(3))
def test_a_frozen_lightgbm_takes_its_own_frame(index):
    frame = pd.DataFrame(X, columns=["pulse rate", "b", "c", "lab value"])
    booster = clone(CASES["lightgbm"][0]).fit(frame[:300], y[:300])
    model = wrappers(FrozenEstimator(booster))[index].fit(frame[300:], y[300:])
    assert_array_equal(decide(model, frame).label, booster.predict(frame))
    assert model.feature_names_in_[0] == "pulse rate"
    with pytest.raises(ValueError, match="feature names should match"):
        model.fit(frame.iloc[:, ::-1], y)


@pytest.mark.parametrize("index", range(3))
def test_raw_margins_are_not_taken_for_probabilities(index):
    booster = XGBClassifier(n_estimators=10, objective="binary:logitraw", n_jobs=1)
    with pytest.raises(ValueError, match=r"XGBClassifier.* not probabilities"):
        wrappers(booster)[index].fit(X, y).predict(X)


@pytest.mark.parametrize(
    "model",
    [
        CoverageThresholdWrapper(None, cv=3),
        RiskThresholdWrapper(None, cv=0.9, random_state=0),
        RejectOptionClassifier(None, confidence=LearnedConfidence(cv=KFold(2))),
    ],
    ids=name,
)
@pytest.mark.filterwarnings("ignore:The least populated", "ignore:Every row of class")
def test_a_class_that_a_split_loses_is_named(model):
    labels = 2 * y
    labels[0] = 1  # XGBoost refuses classes that do not count up from 0.
    model.set_params(estimator=XGBClassifier(n_estimators=2, n_jobs=1))
    with pytest.raises(ValueError, match="no row of class 1"):
        model.fit(X, labels)


@pytest.mark.parametrize("nest", [make_pipeline, make_union])
def test_decide_takes_the_columns_that_predict_takes(nest):
    first = nest(make_column_transformer((SimpleImputer(), ["a", "d"])))
    model = make_pipeline(first, RejectOptionClassifier(GaussianNB())).fit(FRAME, y)
    reordered = FRAME.iloc[:, ::-1]
    assert_array_equal(decide(model, reordered).accepted, model.predict(FRAME) != -1)


class Unclonable(Echo):
    """It copies a list that it is given, as CatBoost does with cat_features."""

    def __init__(self, cat_features=()):
        self.cat_features = list(cat_features)


@pytest.mark.parametrize(
    "model",
    [
        *wrappers(Unclonable(["ward"])),
        RejectOptionClassifier(Unclonable(["ward"]), calibration="auto"),
    ],
    ids=name,
)
def test_a_classifier_that_cannot_be_cloned_is_told_of_freezing(model):
    with pytest.raises(RuntimeError, match=r"cat_features.*FrozenEstimator"):
        model.fit(X, y)


SEMI = SelfTrainingClassifier(GaussianNB())
PARTLY = np.where(np.arange(len(y)) % 3 == 0, -1, y)


@pytest.mark.parametrize(
    "params",
    [
        *({"calibration": m} for m in ("auto", "sigmoid", "isotonic", "temperature")),
        {"confidence": LearnedConfidence(random_state=0)},
    ],
    ids=str,
)
def test_unlabelled_rows_only_train(params):
    model = RejectOptionClassifier(SEMI, **params).fit(X, PARTLY)
    assert (model.classes_.tolist(), model.reject_label_) == ([0, 1], -2)
    decision = decide(model, X)
    assert_allclose(decision.confidence.mean(), (decision.label == y).mean(), atol=0.03)


def test_unlabelled_rows_do_not_certify():
    model = RiskThresholdWrapper(SEMI, max_risk=0.15, random_state=0).fit(X, PARTLY)
    assert model.coverage_ > 0.9
    fresh = X + 1e-3
    assert model.certify(fresh, PARTLY).coverage_ > 0.9
    with pytest.raises(ValueError, match="Every certifying row is unlabelled"):
        model.certify(fresh[::3], PARTLY[::3])


def test_a_learner_refuses_unlabelled_rows():
    with pytest.raises(ValueError, match="labelled -1"):
        ExploratoryLearner(RejectOptionClassifier(SEMI), candidates=[3], theta=0.2).fit(
            X, PARTLY
        )
