"""The stopping rule, against trying every threshold."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skreject._base.gate import Rating
from skreject._utils.sample import Sample
from skreject.cascade import stopping
from skreject.cascade.stopping import Offer, plan_stops


def offer(confidence, loss, price):
    confidence = np.array(confidence, dtype=float)
    return Offer(Rating(np.zeros(len(loss), int), confidence), np.array(loss), price)


def planner(offers, weight):
    return lambda kept: plan_stops([offers[stage] for stage in kept], weight)


def cheapest_stages(offers, weight):
    plan_for = planner(offers, weight)
    kept = stopping.cheapest_stages(plan_for, len(offers), Sample.of(weight, None))
    return kept, plan_for(kept)


def choose_stages(offers, sample):
    kept, _ = cheapest_stages(offers, sample.weight)
    return stopping.stages_that_pay(planner(offers, sample.weight), kept, sample)


def random_offers(seed, n_stages, n_rows=12):
    rng = np.random.default_rng(seed)
    offers = [
        offer(
            rng.integers(5, 11, n_rows) / 10,
            rng.choice([0, 0, 0.3, 1], n_rows),
            rng.choice([0, 0.02, 0.2]),
        )
        for _ in range(n_stages)
    ]
    return offers, rng.integers(1, 4, n_rows).astype(float)


def backwards(offers, weight):
    """Return each row's total. Of equal thresholds, the one that stops most wins."""
    totals = offers[-1].price + offers[-1].loss
    for rating, loss, price, _ in offers[-2::-1]:
        options = [
            price + np.where(rating.confidence >= level, loss, totals)
            for level in [*np.unique(rating.confidence), np.inf]
        ]
        totals = min(options, key=lambda option: round(option @ weight, 9))
    return totals


def test_a_worked_example():
    # Going on costs .1 and is never wrong. That pays for the last two rows together,
    # though the least sure of them was right.
    first = offer([0.99, 0.9, 0.8, 0.7], [0.0, 0.0, 1.0, 0.0], 0.0)
    gates, totals = plan_stops([first, offer([1] * 4, [0.0] * 4, 0.1)], np.ones(4))
    assert gates[0].threshold == pytest.approx(0.85)
    assert totals.tolist() == [0, 0, 0.1, 0.1]


@given(seed=st.integers(0, 10**6), n_stages=st.integers(1, 4))
def test_each_threshold_is_the_best_for_what_follows(seed, n_stages):
    offers, weight = random_offers(seed, n_stages)
    assert plan_stops(offers, weight).totals == pytest.approx(backwards(offers, weight))


@given(seed=st.integers(0, 10**6))
def test_no_one_or_two_stages_beat_those_chosen(seed):
    offers, weight = random_offers(seed, 3)
    kept, plan = cheapest_stages(offers, weight)
    assert plan.totals == pytest.approx(backwards([offers[k] for k in kept], weight))
    for rivals in *combinations(offers[1:], 2), *combinations(offers, 1):
        assert plan.totals @ weight <= backwards(rivals, weight) @ weight + 1e-9


def test_a_stage_that_does_not_pay_is_skipped():
    cheap = offer([0.9, 0.6], [0.0, 1.0], 0.0)
    useless = offer([0.9, 0.6], [0.0, 1.0], 0.05)
    exact = offer([1, 1], [0.0, 0.0], 0.1)
    assert cheapest_stages([cheap, useless, exact], np.ones(2))[0] == [0, 2]
    assert cheapest_stages([cheap, useless], np.ones(2))[0] == [0]


def test_a_row_that_a_stage_could_not_rate_goes_no_further():
    first = offer([-np.inf, 0.6], [0.3, 1.0], 0.0)
    totals = plan_stops([first, offer([1, 1], [0.0, 0.0], 0.1)], np.ones(2)).totals
    assert totals.tolist() == [0.3, 0.1]


def test_a_gain_that_is_only_luck_buys_no_stage():
    rng, sample = np.random.default_rng(0), Sample(np.ones(200), np.arange(200))
    lucky = kept = 0
    for _ in range(100):
        offers = [offer(rng.random(200), rng.random(200) < 0.2, p) for p in (0, 0.02)]
        lucky += len(cheapest_stages(offers, sample.weight)[0]) == 2
        kept += len(choose_stages(offers, sample)[0]) == 2
    assert kept < 40 < 80 < lucky
