"""A guarantee never answers below the least confidence that it tested."""

import numpy as np
import pytest
from scipy.stats import binom, kstest

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide, plan_labels

pytestmark = pytest.mark.filterwarnings("ignore:No threshold", "ignore:The confidence")
OUTPUTS = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
POLICIES = {
    "one risk": {},
    "by class": {"max_risk": {0: 0.02, 1: 0.08}},
    "by subgroup": {"by": 2},
    "same threshold": {"by": 2, "same_threshold": True},
    "misses": {"max_risk": None, "max_miss": {1: 0.03}},
    "a risk and misses": {"max_miss": {1: 0.01}},
    "wrong answers": {"max_risk": None, "max_wrong": 0.02},
}


def draw(n_rows, seed, levels=None):
    """Return rows of an answer, a true confidence and a subgroup, and their labels."""
    rng = np.random.default_rng(seed)
    answer, subgroup = rng.integers(2, size=(2, n_rows))
    place = rng.random(n_rows)
    if levels:
        place = np.floor(levels * place) / levels
    error = 0.45 * place ** (2 + subgroup)
    y = answer ^ (rng.random(n_rows) < error)
    return np.column_stack([answer, 1 - error, subgroup]), y


def true_risk(model, X):
    accepted = decide(model, X).accepted
    return (1 - X[accepted, 1]).mean() if accepted.any() else 0.0


@pytest.mark.parametrize("levels", [None, 12])
@pytest.mark.parametrize("policy", POLICIES)
def test_an_audit_of_the_answered_rows_vouches_for_no_others(policy, levels):
    model = RiskThresholdWrapper(OUTPUTS, random_state=0, **POLICIES[policy])
    new, _ = draw(5000, 2, levels)
    before = decide(model.fit(*draw(6000, 0, levels)), new).accepted
    X, y = draw(8000, 1, levels)
    answered = decide(model, X).accepted
    after = decide(model.certify(X[answered], y[answered]), new).accepted
    assert 0.2 < after.mean() <= before.mean() < 0.95
    assert not (after & ~before).any()


@pytest.mark.parametrize("policy", ["by class", "by subgroup"])
def test_an_audit_under_several_thresholds_does_not_certify_one_for_all(policy):
    model = RiskThresholdWrapper(OUTPUTS, random_state=0, **POLICIES[policy])
    X, y = draw(4000, 1)
    answered = decide(model.fit(*draw(6000, 0)), X).accepted
    model.set_params(max_risk=0.05, by=None)
    with pytest.raises(ValueError, match="an audit of its answers"):
        model.certify(X[answered], y[answered])
    assert model.certify(X, y).certified_


def test_the_rows_of_a_plan_without_the_plan_vouch_for_no_others():
    model = RiskThresholdWrapper(OUTPUTS, random_state=0)
    pool, _ = draw(4000, 0)
    X = pool[plan_labels(model, pool, 200, random_state=0).rows[:199]]
    accepted = decide(model.fit(X, X[:, 0]), pool).accepted
    assert pool[accepted, 1].min() >= X[:, 1].min() - 1e-6 > 0.7
    assert true_risk(model, pool) < 0.1 < (1 - pool[:, 1]).mean()


@pytest.mark.parametrize("is_tied", [False, True])
def test_the_floor_keeps_the_bound_where_the_least_sure_rows_flatter_it(is_tied):
    # Rows come from above .5. The lowest of those are never wrong, so the risk is
    # within the bound at .5, and beyond it from a floor that is only a little higher.
    def error_rate(score):
        return np.where(score < 0.5, 0.5, np.where(score < 0.505, 0.0, 0.0502))

    def scores(rng, n_rows, low):
        score = rng.uniform(low, 1, n_rows)
        return np.floor(200 * score) / 200 if is_tied else score

    new = scores(np.random.default_rng(0), 20_000, 0)
    n_runs, broken, answered = 200, 0, 0
    for seed in range(n_runs):
        rng = np.random.default_rng(1 + seed)
        X = scores(rng, 50, 0.5)
        model = RiskThresholdWrapper(PrecomputedClassifier("score"), random_state=0)
        accepted = new >= model.fit(X, rng.random(50) >= error_rate(X)).threshold_
        answered += accepted.any()
        broken += accepted.any() and error_rate(new[accepted]).mean() > 0.05
    assert answered > 5
    assert broken <= binom.ppf(0.99, n_runs, 0.1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, -1, 100])
def test_the_least_sure_level_is_answered_whole_and_the_next_is_not(offset, dtype):
    levels = (offset + np.array([0.5, 0.501, 0.502, 0.9])).astype(dtype)
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), random_state=0)
    model.fit(np.tile(levels[1:], 100), np.ones(300, dtype=bool))
    assert decide(model, levels).accepted.tolist() == [False, True, True, True]


def test_a_plan_draws_from_its_cut_off_if_the_pool_has_a_higher_ceiling():
    # The tuning rows stay under 1, so the cut-off is found among stretched scores. One
    # other row exceeds 1, so the pool's scores are not stretched.
    rng = np.random.default_rng(0)
    sure = 1 - rng.uniform(0, 1e-4, 2750)
    pool = np.concatenate([sure, rng.uniform(0, 0.1, 2250), [1.5]])
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), max_risk=0.02)
    plan = plan_labels(model, pool, 120, random_state=1)
    assert plan._tuning["ceiling"] == 1 < plan._cut_off < plan._ceiling
    assert len(plan.rows) == 120
    X = pool[plan.rows]
    accepted = decide(model.fit(X, X > 0.5, plan=plan), pool).accepted
    assert 0.45 < accepted.mean() < 0.55
    assert kstest(X, pool[accepted]).pvalue > 0.01
