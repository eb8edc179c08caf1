"""The chance that a stream ever crosses, against a list of every stream."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from skreject.guarantee._boundary import Boundary

N_ROWS = 12
STREAMS = np.array(list(product([False, True], repeat=N_ROWS)))


def draw(seed):
    """Return a level, some looks with their weights, and the chance of each stream."""
    rng = np.random.default_rng(seed)
    level = rng.uniform(0.2, 0.6)
    sizes = np.sort(rng.choice(np.arange(1, N_ROWS + 1), 6, replace=False))
    weights = rng.random(6) * (np.arange(6) >= rng.integers(3))
    return level, sizes, weights, np.where(STREAMS, level, 1 - level).prod(axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_the_chance_of_crossing_is_that_of_all_streams_that_cross(seed):
    level, sizes, weights, chance = draw(seed)
    boundary = Boundary(level, tuple(sizes))
    errors = STREAMS.cumsum(axis=1)[:, sizes - 1]
    for c in 0.01, 0.1, 0.3:
        crosses = (binom.cdf(errors, sizes, level) <= c * weights).any(axis=1)
        (found,) = boundary.chances_of_crossing(boundary.allowed(c, weights)[None])
        assert found == pytest.approx(chance[crosses].sum(), abs=1e-14)


@pytest.mark.parametrize("seed", range(3))
def test_a_p_value_is_exact_at_the_end_and_no_smaller_before(seed):
    level, sizes, weights, chance = draw(seed)
    boundary = Boundary(level, tuple(sizes))
    weights = np.tile(weights, (len(STREAMS), 1))
    p_values = boundary.p_values(list(STREAMS), weights, 0, 1)
    assert (p_values < 0.2).any()
    for p_value in np.unique(p_values[p_values < 1]):
        assert chance[p_values <= p_value].sum() == pytest.approx(p_value)
    earlier = boundary.p_values(list(STREAMS[:, :8]), weights, 0, 1)
    assert (earlier >= p_values - 1e-15).all()
    quick = boundary.p_values(list(STREAMS), weights, 0.02, 0.1)
    assert (quick >= p_values - 1e-15).all()
    for held in 0.02, 0.05, 0.1:
        assert ((quick <= held) == (p_values <= held)).all()


def test_one_look_is_the_binomial_test():
    wrong = np.arange(300) < 9
    (p_value,) = Boundary(0.05, (300,)).p_values([wrong], np.ones((1, 1)), 0, 1)
    assert p_value == pytest.approx(binom.cdf(9, 300, 0.05))


def test_long_streams_cross_as_often_as_the_budget_allows():
    sizes = np.arange(100, 3001, 50)
    allowed = Boundary(0.05, tuple(sizes)).allowed_on(0.1, np.ones(len(sizes)))
    rng = np.random.default_rng(0)
    errors = rng.binomial(np.diff(sizes, prepend=0), 0.05, (40_000, len(sizes)))
    crosses = (errors.cumsum(axis=1) <= allowed).any(axis=1)
    assert 0.09 < crosses.mean() < 0.1 + 3 * 0.0015
