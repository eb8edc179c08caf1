"""The gate on margins, against simulations with a known chance of error."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from skreject._base.gate import Rating
from skreject.svm._margin_gate import by_margin


def simulate(chance_wrong, n_rows=100_000, seed=0):
    rng = np.random.default_rng(seed)
    margin = rng.uniform(0, 3, n_rows)
    wrong = rng.random(n_rows) < chance_wrong(margin)
    return Rating(np.zeros(n_rows, int), margin, wrong=wrong, weight=np.ones(n_rows))


@pytest.mark.parametrize("cost", [0.02, 0.1, 0.3])
def test_it_finds_where_the_chance_of_error_is_the_cost(cost):
    gate, chance = by_margin(rating := simulate(lambda m: expit(-2 * m)), cost)
    assert gate.threshold == pytest.approx(logit(1 - cost) / 2, abs=0.04)
    assert ((chance >= 0.5) == gate.apply(rating).accepted).all()


def test_a_small_sample_gets_a_steadier_threshold_than_its_own_best():
    ours, own = [], []
    for seed in range(100):
        rating = simulate(lambda m: expit(-2 * m), 300, seed)
        order = np.argsort(-rating.confidence)
        best = np.cumsum(rating.wrong[order] - 0.1).argmin()
        own.append(rating.confidence[order[best]])
        ours.append(by_margin(rating, 0.1)[0].threshold)
    misses = [np.mean((np.array(found) - logit(0.9) / 2) ** 2) for found in (ours, own)]
    assert misses[0] < misses[1] / 2


def test_the_rows_overrule_a_logistic_curve_that_does_not_fit():
    step = simulate(lambda m: np.where(m < 0.5, 0.5, 0.08))
    assert by_margin(step, 0.1)[0].threshold == pytest.approx(0.5, abs=0.02)
    # With so much label noise, no margin is worth answering at this cost.
    assert by_margin(step, 0.05)[0].apply(step).accepted.mean() < 0.01


def test_one_wrong_row_with_a_huge_margin_hardly_moves_it():
    rating = simulate(lambda m: expit(-2 * m), 500)
    before = by_margin(rating, 0.2)[0].threshold
    rating.confidence[0], rating.wrong[0] = 1000, True
    assert by_margin(rating, 0.2)[0].threshold == pytest.approx(before, abs=0.05)


def test_weights_count_and_units_do_not():
    rating = simulate(lambda m: expit(-2 * m))
    # Errors that weigh 3 shift the log-odds by log 3.
    heavy = replace(rating, weight=1e-6 * (1 + 2 * rating.wrong))
    expected = (logit(0.9) + np.log(3)) / 2
    assert by_margin(heavy, 0.1)[0].threshold == pytest.approx(expected, abs=0.04)
    small = replace(rating, confidence=rating.confidence / 1e6)
    assert_allclose(by_margin(small, 0.1)[1], by_margin(rating, 0.1)[1], atol=1e-9)


@pytest.mark.parametrize(
    ("error_rate", "cost", "coverage"),
    [(0, 0.1, 1), (1, 0.1, 0), (0.3, 0, 0), (0.3, 1, 1), (0.3, 0.2, 0), (0.3, 0.4, 1)],
)
@pytest.mark.parametrize("scale", [1, 0], ids=["useless", "constant"])
def test_scores_that_tell_nothing(error_rate, cost, coverage, scale):
    rating = simulate(lambda m: error_rate, 2000)
    rating.confidence *= scale
    gate, chance = by_margin(rating, cost)
    assert gate.apply(rating).accepted.mean() == coverage
    assert np.isfinite(chance).all()
