"""Gates on bare arrays, against values worked by hand and against brute force."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import binom

from skreject._base.gate import Gate, Rating, Verdict, for_each_subgroup
from skreject._base.rounding import stretch, unstretch
from skreject.explore._accuracy_gate import by_accuracy
from skreject.guarantee._theorem import find_p_values, pass_in_sequence
from skreject.wrappers._coverage_gate import by_coverage


def rating(confidence, **others):
    return Rating(np.zeros(len(confidence), int), np.array(confidence), **others)


@pytest.mark.parametrize("tie_proba", [0, 0.25, 1])
def test_rows_within_the_tolerance_are_at_the_threshold(tie_proba):
    verdict = Gate(2.0, 0.5, tie_proba).apply(rating([1.4, 1.5, 2.0, 2.5, 2.6]))
    assert verdict.chance.tolist() == [0, *[tie_proba] * 3, 1]
    assert verdict.accepted.tolist() == [False, *[tie_proba == 1] * 3, True]


def test_coins_are_tossed_for_split_ties_only():
    def coins(rows):
        assert rows.tolist() == [1, 2]
        return np.array([0.1, 0.3])

    verdict = Gate(2.0, tie_proba=0.25).apply(rating([1.0, 2.0, 2.0, 3.0]), coins)
    assert verdict.accepted.tolist() == [False, True, False, True]


@pytest.mark.parametrize("threshold", [-np.inf, np.inf])
@pytest.mark.parametrize("ceiling", [0.0, 1.0, np.inf])
def test_an_infinite_threshold_decides_all_and_keeps_the_ranking(threshold, ceiling):
    verdict = Gate.at(threshold, ceiling).apply(rating([-2.0, 0.0]))
    assert verdict.accepted.tolist() == [threshold < 0] * 2
    assert verdict.clearance.tolist() == [-2, 0]


@given(st.lists(st.integers(0, 300), min_size=2, max_size=2, unique=True).map(sorted))
def test_stretching_keeps_doubts_apart_and_can_be_undone(exponents):
    doubt = 10.0 ** -np.array(exponents)
    low, high = stretch(1 - doubt, doubt, 1.0)
    assert high > low + 1e-4
    found = unstretch(high, 1.0)
    assert found[0] == pytest.approx(1 - doubt[1], abs=1e-15)
    assert found[1] == pytest.approx(min(doubt[1], 1e-3), rel=1e-9, abs=0)


def test_each_subgroup_gets_its_own_coverage():
    rows = rating(
        [1.0, 2, 3, 4, 10, 10, 10, 10],
        weight=np.ones(8),
        subgroup=np.repeat([0, 2], 4),
    )
    gate = for_each_subgroup(partial(by_coverage, coverage=0.5), rows, 3)
    assert gate.apply(rows).chance.tolist() == [0, 0, 1, 1, 0.5, 0.5, 0.5, 0.5]
    assert gate.threshold[1] == by_coverage(rows, 0.5).threshold


def test_a_matrix_of_thresholds_is_read_by_subgroup_and_class():
    gate = Gate(np.array([[1.0, 2.0], [3.0, 4.0]])).followed_by(Gate(np.inf))
    code, subgroup = np.array([0, 1, 0, 1, 1]), np.array([0, 0, 1, 1, -1])
    verdict = gate.apply(Rating(code, np.full(5, 2.5), subgroup=subgroup))
    assert verdict.threshold.tolist() == [1, 2, 3, 4, np.inf]
    assert verdict.accepted.tolist() == [True, True, False, False, False]


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1))
def test_the_accurate_gate_against_brute_force(cells):
    levels, wrong = map(np.array, zip(*cells, strict=True))
    masks = [levels >= level for level in np.unique(levels)]
    fine = [m for m in masks if wrong[m].mean() + np.sqrt(0.21 / m.sum()) <= 1 - 0.7]
    rows = rating(levels / 8, wrong=wrong, weight=np.ones(len(wrong)))
    assert_array_equal(
        by_accuracy(rows, 0.7, len(rows.code)).apply(rows).accepted,
        fine[0] if fine else False,
    )


def test_gathering_keeps_the_last_verdict_and_rejects_the_rest():
    first, second = (Gate(0.5).apply(rating(c)) for c in ([0.1, 0.9], [0.7]))
    parts = [(np.array([3, 0]), first), (np.array([3]), second)]
    verdict = Verdict.gather(parts, 4)
    assert verdict.confidence.tolist() == [0.9, -np.inf, -np.inf, 0.7]
    assert verdict.accepted.tolist() == [True, False, False, True]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1), st.integers(0, 5)
)
def test_a_guarantee_is_tested_on_the_rows_that_its_gate_passes(cells, level):
    scores, wrong = map(np.array, zip(*cells * 4, strict=True))
    rows, candidate = rating(1.0 * scores, wrong=wrong), float(level)
    passed = Gate(candidate).apply(rows).accepted
    certified = binom.cdf(wrong[passed].sum(), passed.sum(), 0.7) <= 0.11
    p_values = find_p_values(rows.confidence, wrong, np.array([candidate]), 0.7)
    assert pass_in_sequence(p_values, np.array([0.11])).tolist() == [certified]
