"""Large batches are searched by compiled code, and score as small ones do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from skreject import NoveltyDetector
from tests.helpers import run_python

N_ROWS = 2101


def close_pairs(rng):
    """Far-out rows, whose gaps single precision cannot resolve."""
    X = rng.normal(size=(2 * N_ROWS, 3))
    X[::10] = 1e3 + 1e-2 * X[::10]
    return X


def garbage(rng):
    X = rng.normal(size=(2 * N_ROWS, 5))
    X[N_ROWS:] *= 10.0 ** rng.integers(-9, 4, size=(N_ROWS, 5))
    return X


TABLES = {
    "wide": lambda rng: rng.normal(size=(2 * N_ROWS, 150)),
    "ties": lambda rng: rng.integers(4, size=(2 * N_ROWS, 9)),
    "categories": lambda rng: pd.DataFrame(rng.choice([*"abcde"], (2 * N_ROWS, 8))),
    "close pairs": close_pairs,
    "garbage": garbage,
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_row_scores_the_same_in_a_large_batch_as_in_a_small_one(kind):
    X = TABLES[kind](np.random.default_rng(0))
    model = NoveltyDetector().fit(X[:N_ROWS])
    small = [model.score_samples(X[at : at + 500]) for at in range(0, len(X), 500)]
    assert_array_equal(model.score_samples(X), np.concatenate(small))


def test_a_large_batch_against_brute_force():
    X, new = np.random.default_rng(0).uniform(size=(2, N_ROWS, 4))
    low, high = np.quantile(X, [0.002, 0.998], axis=0, method="nearest")
    variances = X.clip(low, high).var(axis=0)
    own, other = (cdist(A, X, "seuclidean", V=variances) for A in (X, new))
    spacing = np.sort(own)[:, 1:4].mean(axis=1)
    spacing = np.minimum(spacing, np.percentile(spacing, 99))
    nearby = spacing[np.argsort(other)[:, :3]].mean(axis=1)
    expected = np.sort(other)[:, :3].mean(axis=1) / (1 + nearby / spacing.mean())
    assert_allclose(NoveltyDetector().fit(X).score_samples(new), -expected)


def test_scoring_leaves_no_trace_in_a_pickle():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 3))
    model = pickle.loads(pickle.dumps(NoveltyDetector().fit(X)))
    before = pickle.dumps(model)
    model.predict(X)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "env", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic"}], ids=str
)
def test_other_processors_and_plain_python_give_the_same_scores(env, tmp_path):
    code = f"""
import numpy as np
from skreject import NoveltyDetector
X = np.random.default_rng(0).normal(size=({N_ROWS}, 6))
print(NoveltyDetector().fit(X).score_samples(2 * X).sum())
"""
    X = np.random.default_rng(0).normal(size=(N_ROWS, 6))
    expected = NoveltyDetector().fit(X).score_samples(2 * X).sum()
    env = {"NUMBA_CPU_FEATURES": "+sse2", "NUMBA_CACHE_DIR": str(tmp_path)} | env
    assert float(run_python(code, env=env).stdout) == expected
