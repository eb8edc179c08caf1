"""Skewed and useless columns."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import chi2_contingency
from sklearn.preprocessing import scale

from skreject import HiddenClassClassifier
from skreject.hidden._columns import Ranks
from tests.hidden.helpers import blobs


def spoil(X, seed=0):
    noise = np.random.default_rng(seed + 99).normal(size=(len(X), 20))
    return np.exp(1.5 * np.hstack([X, noise]))


X, y, TRUTH = blobs(600, share=0.4)
SPOILED = spoil(X)


@pytest.fixture(scope="module")
def model():
    return HiddenClassClassifier(scaling="auto").fit(SPOILED, y)


def test_it_finds_what_standardising_misses(model):
    assert not HiddenClassClassifier(scaling=None).fit(scale(SPOILED), y).found_
    assert model.found_
    new, _, truth = blobs(2000, seed=1, share=0.4)
    assert (model.predict(spoil(new, seed=1)) == truth).mean() > 0.93


def test_a_column_that_shows_only_the_hidden_class_is_kept(model):
    """The third column says nothing about the label."""
    assert not Ranks(X, np.ones(600)).links(y[:, None])[2]
    row = np.ones((2, 23))
    row[:, 0] = np.exp(1.5 * 1.8)
    row[1, 2] = np.exp(1.5 * 4)
    low, high = model.predict_hidden_proba(row)
    assert low < 0.2 < 0.8 < high


def test_the_links_against_a_contingency_table():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    rows = rng.normal(size=(600, 3)) + np.outer(labels, [0, 0.5, 2])
    expected = []
    for bands in rows.argsort(axis=0).argsort(axis=0).T // 100:
        test = chi2_contingency(np.histogram2d(bands, labels, (6, 3))[0])
        expected.append((test.statistic - test.dof) / 600 * (test.pvalue < 0.01))
    assert np.count_nonzero(expected) == 2
    assert_allclose(Ranks(rows, np.ones(600)).links(np.eye(3)[labels]), expected)


def test_on_clean_columns_it_only_standardises():
    auto = HiddenClassClassifier(scaling="auto").fit(X * [1, 1e4, 1e-3], y)
    plain = HiddenClassClassifier().fit(scale(X), y)
    assert_allclose(auto.hidden_proba_, plain.hidden_proba_, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flips", [0.15, 0.5])
def test_choosing_among_many_columns_fakes_no_evidence(flips, seed):
    rows, labels, _ = blobs(300, seed=seed, share=0)
    rng = np.random.default_rng(seed + 9)
    rows = np.hstack([spoil(rows, seed), rng.normal(size=(300, 300))])
    labels = np.where(rng.random(300) < flips, 1 - labels, labels)
    assert not HiddenClassClassifier(scaling="auto").fit(rows, labels).found_


@pytest.mark.parametrize(
    "change",
    [sparse.csr_array, lambda rows: 1e3 * rows + 5, lambda rows: np.c_[rows, 0 * y]],
    ids=["sparse", "other units", "a constant"],
)
def test_the_form_of_the_columns_changes_nothing(model, change):
    twin = HiddenClassClassifier(scaling="auto").fit(change(SPOILED), y)
    found = twin.predict_hidden_proba(change(SPOILED))
    assert_allclose(found, model.predict_hidden_proba(SPOILED), atol=1e-3)


def test_a_stored_model_keeps_its_scale(model):
    dump = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=dump)
    for twin in pickle.loads(pickle.dumps(model)), skops.io.loads(dump, trusted):
        assert_allclose(twin.predict_proba(SPOILED), model.predict_proba(SPOILED))
