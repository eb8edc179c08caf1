from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skreject import metrics

# Each row: wrong or not, its confidence, its weight.
ROWS = st.lists(
    st.tuples(st.booleans(), st.integers(-2, 3), st.integers(0, 3)),
    min_size=1,
    max_size=12,
).filter(lambda rows: any(row[2] for row in rows))


def brute_force_errors(wrong, confidence, coverages):
    """Fill each coverage level by level, taking part of the last."""
    errors, left = np.zeros(len(coverages)), coverages.copy()
    for level in sorted(set(confidence), reverse=True):
        taken = np.minimum(left, np.mean(confidence == level))
        errors += taken * wrong[confidence == level].mean()
        left -= taken
    return errors


@given(ROWS, st.floats(0.01, 1))
def test_against_brute_force_on_repeated_rows(rows, level):
    wrong, confidence, weights = map(np.array, zip(*rows, strict=True))
    repeated = np.repeat(wrong, weights), np.repeat(confidence, weights)
    grid = (np.arange(20_000) + 0.5) / 20_000
    errors = brute_force_errors(*repeated, grid)
    at_level = brute_force_errors(*repeated, np.array([level]))[0] / level
    ends = np.append(grid, [np.mean(repeated[1] >= value) for value in repeated[1]])
    widest = ends[brute_force_errors(*repeated, ends) <= (level + 1e-12) * ends].max(
        initial=0
    )
    for (said, scores), weights_ in ((wrong, confidence), weights), (repeated, None):
        arguments, options = (
            (np.zeros_like(said), said, scores),
            {"sample_weight": weights_},
        )
        assert metrics.aurc(*arguments, **options) == pytest.approx(
            (errors / grid).mean(), abs=1e-6
        )
        assert metrics.augrc(*arguments, **options) == pytest.approx(
            errors.mean(), abs=1e-6
        )
        assert metrics.risk_at_coverage(
            *arguments, coverage=level, **options
        ) == pytest.approx(at_level)
        assert metrics.coverage_at_risk(
            *arguments, risk=level, **options
        ) == pytest.approx(widest, abs=1e-4)
        coverage, risk, thresholds = metrics.risk_coverage_curve(*arguments, **options)
        assert thresholds.tolist() == sorted(set(repeated[1]), reverse=True)
        assert_allclose(coverage, [np.mean(repeated[1] >= t) for t in thresholds])
        assert_allclose(
            risk, [repeated[0][repeated[1] >= t].mean() for t in thresholds]
        )


@pytest.mark.parametrize("y_pred", sorted(set(permutations([0, 0, 1, 1]))))
def test_tied_rows_are_one_point_in_any_order(y_pred):
    arguments = [0] * 4, y_pred, [0.7] * 4
    assert [a.tolist() for a in metrics.risk_coverage_curve(*arguments)] == [
        [1],
        [0.5],
        [0.7],
    ]
    assert metrics.aurc(*arguments) == 0.5


@pytest.mark.parametrize(
    ("n_rows", "n_wrong"), [(10, 0), (10, 3), (100_000, 30_000), (5, 5)]
)
def test_a_perfect_ranking_has_no_excess(n_rows, n_wrong):
    arguments = np.zeros(n_rows), np.arange(n_rows) < n_wrong, np.arange(n_rows)
    e = n_wrong / n_rows
    assert metrics.aurc(*arguments) == pytest.approx(
        e + (1 - e) * np.log(1 - e) if e < 1 else 1
    )
    assert metrics.excess_aurc(*arguments) == pytest.approx(0, abs=1e-9)


def test_excess_of_a_useless_ranking():
    assert metrics.excess_aurc([0, 0], [0, 1], [1, 1]) == pytest.approx(0.5 * np.log(2))


@pytest.mark.parametrize(
    ("y_true", "y_pred", "confidence", "message"),
    [
        ([0, 1], [0, -1], [1, 0], "real class for every row"),
        (["a", "b"], ["a", "reject"], [1, 0], "real class for every row"),
        ([0, 1], [0, 1], [1, np.nan], "NaN in rows 1"),
        ([0, 1], [0, 1], [[0.9, 0.1], [0.2, 0.8]], "that of the predicted class"),
    ],
)
def test_input_that_would_draw_a_wrong_curve(y_true, y_pred, confidence, message):
    with pytest.raises(ValueError, match=message):
        metrics.aurc(y_true, y_pred, confidence)


def test_labels_tell_a_class_from_a_marker():
    assert metrics.augrc([1, 1], [1, -1], [1, 0], labels=[-1, 1]) == 0.125
