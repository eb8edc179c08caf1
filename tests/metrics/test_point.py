import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, f1_score

from skreject import RiskMonitor, metrics

ROWS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-1, 2), st.integers(1, 3)), min_size=1
)


@given(
    ROWS, st.sampled_from([(0, 1, 2, -1), ("z", "a", "m", "reject"), (-1, 5, 3, -2)])
)
def test_against_counting_repeated_rows(rows, names):
    repeated = [(true, said) for true, said, count in rows for _ in range(count)]
    answered = sum(said != -1 for _, said in repeated)
    errors = sum(said not in (-1, true) for true, said in repeated)
    arguments = [names[row[0]] for row in rows], [names[row[1]] for row in rows]
    options = {"labels": names[:3], "sample_weight": [row[2] for row in rows]}
    total = len(repeated)
    assert metrics.coverage_score(*arguments, **options) == pytest.approx(
        answered / total
    )
    assert metrics.generalized_risk(*arguments, **options) == pytest.approx(
        errors / total
    )
    assert metrics.rejection_risk(*arguments, cost=0.3, **options) == pytest.approx(
        (errors + 0.3 * (total - answered)) / total
    )
    counts = [[repeated.count((t, s)) for s in (0, 1, 2, -1)] for t in range(3)]
    assert_array_equal(
        metrics.rejection_confusion_matrix(*arguments, **options), counts
    )
    if answered:
        assert metrics.selective_risk(*arguments, **options) == pytest.approx(
            errors / answered
        )
        accuracy = metrics.selective_score(*arguments, metric=accuracy_score, **options)
        assert accuracy == pytest.approx(1 - errors / answered)


def test_confusion_matrix():
    matrix = metrics.rejection_confusion_matrix(list("aabb"), ["a", "reject", "a", "b"])
    assert matrix.tolist() == [[1, 0, 1], [1, 1, 0]]


def test_a_class_that_is_only_predicted_is_an_error_and_is_counted():
    with pytest.warns(UserWarning, match="counts as a wrong answer"):
        assert metrics.selective_risk([0, 0], [0, 7]) == 0.5
    with pytest.warns(UserWarning, match="counts as a wrong answer"):
        matrix = metrics.rejection_confusion_matrix([0, 0], [0, 7])
    assert matrix.tolist() == [[1, 1, 0], [0, 0, 0]]


def test_zero_coverage_is_undefined_not_perfect():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.selective_risk([0, 1], [-1, -1]))
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(
            metrics.selective_score(
                [0, 1], [0, -1], metric=f1_score, sample_weight=[0, 1]
            )
        )


def test_cost_matrix_is_true_by_predicted():
    arguments = ["ill", "well", "ill"], ["well", "ill", "reject"]
    matrix = [[0, 10], [1, 0]]
    weights = [1, 0, 1]
    assert (
        metrics.rejection_risk(
            *arguments, cost=2, cost_matrix=matrix, sample_weight=weights
        )
        == 6
    )
    labelled = pd.DataFrame(matrix, ["ill", "well"], ["ill", "well"]).iloc[::-1, ::-1]
    assert (
        metrics.rejection_risk(
            *arguments, cost=2, cost_matrix=labelled, sample_weight=weights
        )
        == 6
    )


def test_numbers_beside_a_text_marker_stay_numbers():
    arguments = [0, 1, 1], [0, "?", 1]
    assert metrics.selective_risk(*arguments, reject_label="?") == 0
    assert metrics.selective_score(*arguments, reject_label="?", metric=f1_score) == 1


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([1, 1], [1, -2], {}, "-2.* may mark a rejection"),
        (["a", "a"], ["a", "reject_"], {}, "may mark a rejection"),
        ([0, 1], [0, "reject"], {}, "may mark a rejection"),
        ([0, 1], [0, 1], {"reject_label": 0}, "also a class"),
        (["a", "b"], np.array(["a", -1]), {"reject_label": -1}, "the text '-1'"),
        ([0, 1], ["0", "1"], {}, "cannot be compared"),
        ([0, 1], [0, np.nan], {}, "NaN, None or blank in rows 1"),
        (["a", None], ["a", "a"], {}, "no label"),
        ([0, 1], [0], {}, "2 labels for 1"),
        ([], [], {}, "empty"),
        ([0, 1], [[0.2, 0.8], [0.6, 0.4]], {}, "one label a row"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "not negative"),
        ([0, 1], [0, 1], {"labels": [0, 0]}, "each class once"),
    ],
)
def test_what_could_be_misread_is_refused(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.coverage_score(y_true, y_pred, **options)


@pytest.mark.parametrize(("classes", "marker"), [(["a", "b"], "review"), ([0, 1], 99)])
@pytest.mark.parametrize("knows_classes", [False, True])
def test_a_custom_marker_that_was_not_passed_is_named(classes, marker, knows_classes):
    y_pred, labels = [classes[0], marker], classes if knows_classes else None
    with pytest.warns(UserWarning, match=f"{marker}.*its marker as reject_label"):
        assert metrics.coverage_score(classes, y_pred, labels=labels) == 1
    assert metrics.coverage_score(classes, y_pred, reject_label=marker) == 0.5


@pytest.mark.parametrize("y_true", [[0, 1, 0, 1, 0, 1], list("010101")])
def test_predictions_of_mixed_types_are_refused(y_true):
    y_pred = [0, 1, "0", "1", "review", "1"]
    with pytest.raises(ValueError, match="predictions mix types, such as 0, '0'"):
        metrics.selective_risk(y_true, y_pred, reject_label="review")


def test_a_curve_refuses_mixed_types_too():
    with pytest.raises(ValueError, match="true labels mix types"):
        metrics.aurc([0, 1, "1"], [0, 1, 1], [0.9, 0.8, 0.7])


def test_a_lone_stray_may_be_a_marker_or_a_rare_class():
    with pytest.warns(UserWarning, match=r"holds 99, .* counts as a wrong answer"):
        assert metrics.coverage_score([0, 1, 1], [0, 99, 1], reject_label=-5) == 1


@pytest.mark.parametrize(
    ("y_pred", "marker"), [([0, -1, 1], "reject"), ([9, -1, 1], 9)]
)
def test_another_marker_than_the_one_given_is_refused(y_pred, marker):
    with pytest.raises(ValueError, match=r"holds -1, .* may mark a rejection"):
        metrics.coverage_score([0, 1, 1], y_pred, reject_label=marker)


def test_a_metric_gets_the_answered_rows_of_its_other_arguments():
    def gain(y_true, y_pred, amount, rate):
        return rate * amount[y_true == y_pred].sum()

    amount = np.array([1, 10, 100, 1000])
    arguments = [0, 1, 1, 0], [0, -1, 1, 1]
    assert (
        metrics.selective_score(*arguments, metric=gain, amount=amount, rate=2) == 202
    )


@pytest.mark.parametrize(
    "metric",
    [
        metrics.selective_risk,
        metrics.rejection_report,
        lambda y_true, y_pred: metrics.aurc(y_true, y_pred, np.arange(len(y_true))),
        lambda y_true, y_pred: RiskMonitor().update(y_true, y_pred),
    ],
    ids=range(4),
)
def test_regression_and_multilabel_targets_are_refused(metric):
    values = np.random.default_rng(0).normal(5, 1, size=(2, 40))
    for y_true, y_pred in values, (values[0].round(), values[1]), [values.T > 5] * 2:
        with pytest.raises(ValueError, match="multiclass targets are supported"):
            metric(y_true, y_pred)


def test_half_stars_are_classes():
    assert metrics.selective_risk([0.5, 1.5, 2.5, 2.5], [0.5, 1.5, 1.5, -1]) == 1 / 3
