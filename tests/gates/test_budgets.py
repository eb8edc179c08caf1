"""Exact accounts of delta. A simulation has too much slack to notice a small leak."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from skreject._gates import policy as policy_module
from skreject._gates.gate import Rating
from skreject._gates.guarantee import FixedSequence, errors_allowed, pass_together
from skreject._gates.policy import Policy, by_policy

CANDIDATES = np.append(np.linspace(0.9, 0.1, 9), -np.inf)
POLICIES = [
    Policy(2, {None: 0.2}, {}, 0.1),
    Policy(2, {0: 0.2, 1: 0.1}, {}, 0.1),
    Policy(2, {}, {0: 0.1, 1: 0.2}, 0.1),
    Policy(2, {0: 0.2, 1: 0.2}, {1: 0.1}, 0.05),
    Policy(2, {None: 0.2}, {1: 0.2}, 0.1),
    Policy(2, {None: 0.2}, {0: 0.2, 1: 0.2}, 0.1),
]


def rows(sizes, seed=0):
    rng = np.random.default_rng(seed)
    subgroup = np.repeat(np.arange(len(sizes)), sizes)
    code, confidence = rng.integers(2, size=len(subgroup)), rng.random(len(subgroup))
    wrong = rng.random(len(subgroup)) < 0.1 * (1 - confidence)
    return Rating(code, confidence, wrong=wrong, truth=code ^ wrong, subgroup=subgroup)


def certify(rating, policy):
    n_subgroups = rating.subgroup.max() + 1
    return by_policy(
        rating, policy, n_subgroups, lambda *_: (CANDIDATES, np.nan), np.inf
    )


def spending(rating, policy):
    """Return each budget that is put to a test, for all the tests that might be run."""
    budgets = []

    def on_sequence(scores, wrong, candidates, level, budget, *forecast):
        sequence = FixedSequence.on(scores, wrong, candidates, level, budget, *forecast)
        # The one on the floors comes without a forecast. It stands for one at each of
        # the places of each floor: the 10 candidates, and above them all.
        n_stood_for = 1 if forecast else 11 ** len(policy.max_miss)
        budgets.append(n_stood_for * sequence.shares.sum())
        return sequence

    def on_misses(n_rows, level, budget):
        budgets.append(budget)
        return errors_allowed(n_rows, level, budget)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            policy_module, "FixedSequence", type("Spy", (), {"on": on_sequence})
        )
        patch.setattr(policy_module, "errors_allowed", on_misses)
        certify(rating, policy)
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
    before = [(b.is_tested, b.budget) for b in certify(rating, policy).bounds]
    rating.truth = np.where(rating.subgroup == 1, 0, rating.truth)
    rating.wrong = rating.truth != rating.code
    assert [(b.is_tested, b.budget) for b in certify(rating, policy).bounds] == before


@pytest.mark.parametrize("n_sequences", [2, 3, 5])
@pytest.mark.parametrize(("excess", "passes"), [(0.999, True), (1.001, False)])
def test_a_budget_that_is_handed_on_is_divided(n_sequences, excess, passes):
    def sequence(*p_values):
        return FixedSequence(np.array([1, 0]), np.array(p_values), np.array([0.02, 0]))

    held = 0.02 + 0.02 / (n_sequences - 1)
    others = [sequence(excess * held, 1)] * (n_sequences - 1)
    for passed in pass_together([sequence(0, 0), *others])[1:]:
        assert passed.tolist() == [1] * passes


def test_the_example_in_the_manual():
    p_values = np.array([0.2, 0.03, 0.01, 0.04, 0.6])
    sequence = FixedSequence(np.arange(1, 6), p_values, np.array([0.05, 0, 0.05, 0, 0]))
    passed, handed_on = sequence.test()
    assert (passed.tolist(), handed_on) == ([3, 4], 0)


def test_a_p_value_counts_the_rows_at_the_candidate_and_the_last_error():
    scores, wrong = np.array([3.0, 2, 2, 1]), np.array([False, True, False, True])
    sequence = FixedSequence.on(scores, wrong, np.array([3.0, 2, 1]), 0.5, 0.1)
    assert sequence.p_values == pytest.approx([1 / 2, 4 / 8, 11 / 16])


@pytest.mark.parametrize("n_errors", [0, 1, 7])
def test_a_miss_bound_allows_exactly_the_errors_that_its_budget_does(n_errors):
    budget = binom.cdf(n_errors, 300, 0.05)
    assert errors_allowed(300, 0.05, budget) == n_errors
    assert errors_allowed(300, 0.05, 0.999 * budget) == n_errors - 1
