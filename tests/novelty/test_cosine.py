import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from skreject import NoveltyDetector

CENTRES = np.random.default_rng(0).normal(size=(60, 384))


def embeddings(n_rows, seed, topics=range(50)):
    rng = np.random.default_rng(seed)
    return CENTRES[rng.choice(topics, n_rows)] + rng.normal(size=(n_rows, 384))


X, NEW = embeddings(3000, seed=1), embeddings(2000, seed=2)


@pytest.fixture(scope="module")
def detector():
    return NoveltyDetector(metric="cosine", contamination=0.05).fit(X)


def test_the_score_is_that_of_a_search_of_all_rows(detector):
    expected = cdist(NEW[:200], X, "cosine").min(axis=1)
    assert_allclose(detector.score_samples(NEW[:200]), -expected, atol=1e-6)


def test_a_training_row_scores_as_a_new_one(detector):
    expected = np.sort(cdist(X[:50], X, "cosine"))[:, 1]
    assert_allclose(detector.score_samples(X[:50]), -expected, atol=1e-6)


@pytest.mark.parametrize("n_copies", [1, 3])
def test_it_flags_its_share_of_ordinary_rows_and_new_topics(n_copies):
    detector = NoveltyDetector(metric="cosine", contamination=0.05, random_state=0)
    detector.fit(np.repeat(X[:1500], n_copies, axis=0))
    assert (detector.predict(NEW) < 0).mean() == pytest.approx(0.05, abs=0.02)
    assert set(detector.predict(embeddings(100, 3, range(50, 60)))) == {-1}


@pytest.mark.parametrize(
    "hold",
    [
        lambda X: X * np.arange(1, len(X) + 1)[:, None],
        lambda X: X.astype(np.float32),
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
    ],
    ids=["other lengths", "float32", "by column", "lists", "pandas"],
)
def test_only_the_direction_counts(detector, hold):
    found = detector.score_samples(hold(NEW[:50]))
    assert_allclose(found, detector.score_samples(NEW[:50]), atol=1e-6)


def test_a_polars_frame_is_read_as_its_array():
    named = NoveltyDetector(metric="cosine").fit(pl.DataFrame(X[:200]))
    plain = NoveltyDetector(metric="cosine").fit(X[:200])
    found = named.score_samples(pl.DataFrame(NEW[:20]))
    assert_allclose(found, plain.score_samples(NEW[:20]))


def test_a_row_scores_the_same_alone_and_after_a_pickle(detector):
    copy = pickle.loads(pickle.dumps(detector))
    alone = [copy.score_samples(row[None])[0] for row in NEW[:30]]
    assert_array_equal(alone, detector.score_samples(NEW)[:30])


def test_a_row_without_a_direction_is_flagged_and_x_is_left_alone(detector):
    rows = CENTRES[:4].copy()
    rows[1] = 0
    rows[2, 5] = np.nan
    rows[3, 5] = np.inf
    before = rows.copy()
    assert detector.predict(rows).tolist() == [1, -1, -1, -1]
    assert_array_equal(rows, before)


def test_it_keeps_a_random_part_of_too_many_rows(monkeypatch):
    monkeypatch.setattr("skreject.novelty._directions._MAX_CELLS", 384 * 1000)
    by_topic = X[np.argsort((X @ CENTRES.T).argmax(axis=1))]
    detector = NoveltyDetector(metric="cosine", random_state=0).fit(by_topic)
    assert len(pickle.dumps(detector)) < 4.1 * 384 * 1000
    assert (detector.predict(NEW) < 0).mean() < 0.025


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((50, 1)), "from 2 to 16,384 columns"),
        (np.zeros((50, 8)), "not all zeros"),
        (pd.DataFrame({"text": ["hello", "bye"], "n": 1}), "embeds the text"),
    ],
)
def test_what_is_no_embedding_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        NoveltyDetector(metric="cosine").fit(rows)


@pytest.mark.parametrize(
    "twins",
    [
        [np.nextafter(X, np.inf)],
        [X.astype(np.float16)],
        [X, X.astype(np.float32), X.astype(np.float16), 3 * X],
    ],
    ids=["one bit", "half precision", "several"],
)
def test_twins_that_are_not_quite_copies_count_once(twins, detector):
    doubled = NoveltyDetector(metric="cosine", contamination=0.05, random_state=0)
    doubled.fit(np.vstack([X, *twins]))
    assert_allclose(doubled.score_samples(NEW), detector.score_samples(NEW), atol=1e-4)
    assert 0.03 < (doubled.predict(NEW) == -1).mean() < 0.07
