"""Exact accounts of delta. A simulation has too much slack to notice a small leak."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from skreject._base.gate import Rating
from skreject.guarantee import _policy as policy_module
from skreject.guarantee._design import Counts, Policy
from skreject.guarantee._policy import by_policy
from skreject.guarantee._ranking import Ranking
from skreject.guarantee._streams import OneLook
from skreject.guarantee._theorem import errors_allowed, find_p_values, pass_in_sequence
from skreject.guarantee.planning.forecast import Tuning
from skreject.guarantee.planning.planner import design_tests

POLICIES = [
    Policy(2, {None: 0.2}, {}, 0.1),
    Policy(2, {0: 0.2, 1: 0.1}, {}, 0.1),
    Policy(2, {}, {0: 0.1, 1: 0.2}, 0.1),
    Policy(2, {0: 0.2, 1: 0.2}, {1: 0.1}, 0.05),
    Policy(2, {None: 0.2}, {1: 0.2}, 0.1),
    Policy(2, {None: 0.2}, {0: 0.2, 1: 0.2}, 0.1),
    Policy(2, {}, {}, 0.1, max_wrong=0.1),
    Policy(2, {None: 0.2}, {1: 0.2}, 0.1, max_wrong=0.1),
]


def rows(sizes, seed=0):
    rng = np.random.default_rng(seed)
    subgroup = np.repeat(np.arange(len(sizes)), sizes)
    code, confidence = rng.integers(2, size=len(subgroup)), rng.random(len(subgroup))
    wrong = rng.random(len(subgroup)) < 0.1 * (1 - confidence)
    return Rating(code, confidence, wrong=wrong, truth=code ^ wrong, subgroup=subgroup)


def certify(rating, policy):
    n_subgroups = rating.subgroup.max() + 1
    other = rows([20] * n_subgroups, seed=1)
    tuning = Tuning(
        other.confidence,
        0.1 * (1 - other.confidence),
        other.code,
        other.truth,
        np.ones(len(other.code), dtype=bool),
        other.subgroup,
    )
    designs = design_tests(policy, tuning, Counts.of(rating, n_subgroups, 2))
    return by_policy(rating, policy, designs, Ranking(np.inf), OneLook())


def spending(rating, policy):
    """Return each budget that is put to a test, for all the tests that might be run."""
    sequences, budgets = [], []

    def on_sequence(p_values, shares):
        assert (shares >= 0).all()
        sequences.append(shares)
        return pass_in_sequence(p_values, shares)

    def on_floor(n_rows, level, budget):
        budgets.append(budget)
        return errors_allowed(n_rows, level, budget)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(policy_module, "pass_in_sequence", on_sequence)
        patch.setattr("skreject.guarantee._streams.errors_allowed", on_floor)
        tested = certify(rating, policy)
    on_floors = [bound.design.shares_on_floors for bound in tested.bounds]
    for shares in sequences:
        # One on the floors stands for one at each of the places of each floor: the
        # candidates, and above them all.
        n_floors = len(policy.max_miss) * any(shares is each for each in on_floors)
        budgets.append((len(shares) + 1) ** n_floors * shares.sum())
    return budgets


@pytest.mark.parametrize("policy", POLICIES, ids=range(len(POLICIES)))
@pytest.mark.parametrize("sizes", [[900], [900, 700, 800], [900, 3, 700]], ids=str)
def test_the_budgets_of_all_tests_sum_to_delta(policy, sizes):
    assert sum(spending(rows(sizes), policy)) == pytest.approx(policy.delta, rel=1e-12)


@given(st.sampled_from(POLICIES), st.lists(st.integers(1, 60), min_size=1, max_size=8))
def test_with_few_rows_they_never_exceed_it(policy, sizes):
    assert sum(spending(rows(sizes), policy)) <= policy.delta * (1 + 1e-12)


@pytest.mark.parametrize("policy", POLICIES, ids=range(len(POLICIES)))
def test_no_budget_depends_on_the_labels(policy):
    rating = rows([400, 60])

    def budgets():
        designs = [bound.design for bound in certify(rating, policy).bounds]
        return [(each.is_tested, each.budget, each.shares.tolist()) for each in designs]

    before = budgets()
    rating.truth = np.where(rating.subgroup == 1, 0, rating.truth)
    rating.wrong = rating.truth != rating.code
    assert budgets() == before


@pytest.mark.parametrize("n_rows", [45, 50, 300, 10**6])
def test_the_starts_share_exactly_the_budget(n_rows):
    policy = Policy(2, {None: 0.05}, {}, 0.1)
    assert sum(spending(rows([n_rows]), policy)) == pytest.approx(0.1, rel=1e-12)


def test_subgroups_that_share_a_threshold_share_one_test():
    policy = Policy(2, {0: 0.2, 1: 0.2}, {}, 0.1, same_threshold=True)
    budgets = spending(rows([900, 700, 800]), policy)
    assert (len(budgets), sum(budgets)) == (2, pytest.approx(0.1, rel=1e-12))


def test_the_example_in_the_manual():
    p_values = np.array([0.2, 0.03, 0.01, 0.04, 0.6])
    passed = pass_in_sequence(p_values, np.array([0.05, 0, 0.05, 0, 0]))
    assert passed.tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(("excess", "passes"), [(0.999, True), (1.001, False)])
def test_a_budget_is_handed_on_only_by_a_pass(excess, passes):
    shares = np.array([0.04, 0.02, 0.03, 0])
    passed = pass_in_sequence(np.array([1, 0, 0, excess * 0.05]), shares)
    assert passed.tolist() == [False, True, True, passes]


def test_a_p_value_counts_the_rows_at_the_candidate_and_the_last_error():
    scores, wrong = np.array([3.0, 2, 2, 1]), np.array([False, True, False, True])
    p_values = find_p_values(scores, wrong, np.array([3.0, 2, 1]), 0.5)
    assert p_values == pytest.approx([1 / 2, 4 / 8, 11 / 16])


@pytest.mark.parametrize("n_errors", [0, 1, 7])
def test_a_miss_bound_allows_exactly_the_errors_that_its_budget_does(n_errors):
    budget = binom.cdf(n_errors, 300, 0.05)
    assert errors_allowed(300, 0.05, budget) == n_errors
    assert errors_allowed(300, 0.05, 0.999 * budget) == n_errors - 1
