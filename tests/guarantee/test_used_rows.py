"""Rows that have trained or tuned a guarantee do not certify it."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    LearnedConfidence,
    NoveltyDetector,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    plan_labels,
)
from tests.helpers import overlapping

X, y = overlapping(2000)
X_NEW, y_NEW = overlapping(1000, seed=1)
LEARNED = "holds rows that this model learned from"


def guarantee(classifier=None, **params):
    classifier = GaussianNB() if classifier is None else classifier
    return RiskThresholdWrapper(classifier, max_risk=0.3, random_state=0, **params)


def test_the_rows_of_fit_are_refused_and_the_certificate_stays():
    model = guarantee(RandomForestClassifier(5, random_state=0)).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    before = str(model.certificate_)
    mixed = np.vstack([X_NEW[:900], X[:100]]), np.append(y_NEW[:900], y[:100])
    for rows, labels in (X, y), (X[::-20], y[::-20]), mixed:
        with pytest.raises(ValueError, match=LEARNED):
            model.certify(rows, labels)
    assert str(model.certificate_) == before
    assert model.certify(X_NEW, y_NEW).certified_


def test_also_if_there_are_many_more_than_it_remembers():
    rows, labels = overlapping(100_000)
    with pytest.raises(ValueError, match=LEARNED):
        guarantee().fit(rows, labels).certify(rows[:500], labels[:500])


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "hold",
    [pd.DataFrame, pl.DataFrame, sparse.csr_array, np.float32, np.ndarray.tolist],
)
def test_in_whatever_they_come_back(hold):
    with pytest.raises(ValueError, match=LEARNED):
        guarantee(LogisticRegression()).fit(X, y).certify(hold(X), y)


def test_also_texts():
    texts = [f"{'good' if label else 'bad'} case{k}" for k, label in enumerate(y)]
    model = guarantee(make_pipeline(CountVectorizer(), LogisticRegression()))
    with pytest.raises(ValueError, match=LEARNED):
        model.fit(texts, y).certify(texts, y)


@pytest.mark.parametrize(
    "params",
    [{"veto": NoveltyDetector()}, {"confidence": LearnedConfidence(GaussianNB())}],
    ids=["veto", "confidence"],
)
def test_also_if_they_trained_only_the_veto_or_the_confidence(params):
    model = guarantee(FrozenEstimator(GaussianNB().fit(X_NEW, y_NEW)), **params)
    with pytest.raises(ValueError, match=LEARNED):
        model.fit(X, y).certify(X, y)


def test_a_pool_with_them_is_refused_before_any_row_is_labelled():
    with pytest.raises(ValueError, match=f"The pool {LEARNED}"):
        plan_labels(guarantee().fit(X, y), np.vstack([X_NEW, X]), 200)


@pytest.mark.parametrize("step", [2, 1, 0.5, 0.1])
@pytest.mark.parametrize("n_new", [300, 10_000])
def test_natural_copies_are_not_refused(step, n_new):
    def coarse(n_rows, seed):
        rows, labels = overlapping(n_rows, seed=seed)
        return np.round(rows / step), labels

    rows, labels = coarse(3000, 0)
    model = guarantee().fit(rows, labels)
    for seed in range(1, 4):
        assert model.certify(*coarse(n_new, seed)).certified_
    if step < 2:  # With fewer values, every row has many copies.
        with pytest.raises(ValueError, match=LEARNED):
            model.certify(rows, labels)


def without_copies(rows, labels):
    _, first = np.unique(rows, axis=0, return_index=True)
    return rows[first], labels[first]


@pytest.mark.parametrize("step", [1, 0.3, 0.1])
def test_dropping_the_copies_on_one_side_neither_hides_nor_feigns_it(step):
    rows, labels = overlapping(40_000)
    rows = np.round(rows / step)
    old, new = (rows[::2], labels[::2]), (rows[1::2], labels[1::2])
    assert guarantee().fit(*old).certify(*without_copies(*new)).certified_
    model = guarantee().fit(*without_copies(*old))
    assert model.certify(*new).certified_
    with pytest.raises(ValueError, match=LEARNED):
        model.certify(*old)


class Thing:
    def __init__(self, values):
        self.values = values


@pytest.mark.parametrize(
    "hold",
    [
        list,
        lambda X: [np.tile(row, (2, 1 + k % 3)) for k, row in enumerate(X)],
        lambda X: X + 1j,
        lambda X: np.column_stack([X, 4e15 + np.arange(len(X))]),
        lambda X: [[*row, 10**400] for row in X.tolist()],
    ],
    ids=["arrays", "ragged", "complex", "a large id", "a huge integer"],
)
def test_rows_of_any_kind_are_recognised(hold):
    def read(rows):
        return [[complex(v).real for v in np.ravel(row)[:4]] for row in rows]

    model = guarantee(make_pipeline(FunctionTransformer(read), GaussianNB()))
    assert model.fit(hold(X), y).certify(hold(X_NEW), y_NEW).certified_
    with pytest.raises(ValueError, match=LEARNED):
        model.certify(hold(X), y)


def test_objects_are_not_taken_for_those_that_had_their_addresses():
    read = FunctionTransformer(lambda things: [thing.values for thing in things])
    things = [Thing(row) for row in X]
    model = guarantee(make_pipeline(read, GaussianNB())).fit(things, y)
    for thing, row in zip(things, X_NEW, strict=False):
        thing.values = row
    assert model.certify(things[:1000], y_NEW).certified_


# Tuning rows.

RNG = np.random.default_rng(0)
SCORES = RNG.beta(4, 0.5, 4000)
IS_RIGHT = RNG.random(4000) < SCORES


def on_scores(unlabelled):
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), random_state=0)
    return model.fit(SCORES[:1000], IS_RIGHT[:1000], unlabelled=unlabelled)


def test_unlabelled_rows_that_come_back_with_labels_no_longer_tune():
    back = SCORES[1000:2000], IS_RIGHT[1000:2000]
    found = on_scores(SCORES[1000:]).certify(*back)
    expected = on_scores(SCORES[2000:]).certify(*back)
    assert found.threshold_ == expected.threshold_ < 1


def test_if_all_come_back_they_are_dealt_as_in_fit():
    back = SCORES[1000:], IS_RIGHT[1000:]
    found = on_scores(SCORES[1000:]).certify(*back)
    expected = on_scores(None).fit(*back)
    assert found.certificate_.digest == expected.certificate_.digest
    assert found.threshold_ == expected.threshold_ < 1


def test_the_rows_of_its_last_plan_are_not_pooled_with_others():
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), max_risk=0.03)
    first, second = (plan_labels(model, SCORES, n, random_state=n) for n in (200, 500))
    model.fit(SCORES[first.rows], SCORES[first.rows] > 0, plan=first)
    pooled = np.union1d(first.rows, second.rows)
    for method in "fit", "certify":
        with pytest.raises(ValueError, match="200 rows of this model's last plan"):
            getattr(model, method)(SCORES[pooled], IS_RIGHT[pooled])
    for rows in np.arange(2000), np.arange(4000):  # A random sample, and the pool.
        assert deepcopy(model).certify(SCORES[rows], IS_RIGHT[rows]).certified_


def test_a_threshold_that_is_set_by_hand_is_not_certified():
    model = on_scores(None)
    model.threshold_ = 0.99
    assert_array_equal(model.accept_proba([0.98, 0.995]), [0, 1])
    assert not model.certified_
    assert "Nothing was certified.\n" in repr(model.certificate_)
    assert model.certify(SCORES[1000:], IS_RIGHT[1000:]).certified_
