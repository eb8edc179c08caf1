"""Metrics of one operating point, computed from the output of `predict`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._utils.labels import encode
from skreject._utils.params import refuse
from skreject.metrics.outcomes import read_outcomes, warn_undefined


def coverage_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of rows that were answered.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    coverage : float
        Between 0 and 1.

    Examples
    --------
    >>> from skreject.metrics import coverage_score
    >>> coverage_score([0, 0, 1, 1], [0, -1, 0, 1])
    0.75
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    return outcomes.coverage()


def selective_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the error rate among the rows that were answered.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    risk : float
        NaN, with an ``UndefinedMetricWarning``, if no row was answered.

    Examples
    --------
    >>> from skreject.metrics import selective_risk
    >>> round(selective_risk([0, 0, 1, 1], [0, -1, 0, 1]), 3)
    0.333
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    risk = outcomes.selective_risk()
    if np.isnan(risk):
        warn_undefined("The selective risk")
    return risk


def generalized_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of all rows that were answered wrongly.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    risk : float
        The selective risk times the coverage, and 0 at zero coverage.

    Examples
    --------
    >>> from skreject.metrics import generalized_risk
    >>> generalized_risk([0, 0, 1, 1], [0, -1, 0, 1])
    0.25
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    return outcomes.generalized_risk()


def rejection_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    cost: float | ArrayLike,
    cost_matrix: ArrayLike | None = None,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean loss when an error costs 1 and a rejection costs `cost`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    cost : float or array-like of shape (n_samples,)
        The cost of a rejection, or that of each row.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[true, predicted]``, in the order of `labels`. It replaces
        the 0/1 loss. It may also be of shape (n_samples, n_classes, n_classes), with a
        matrix for each row.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    risk : float
        Lower is better.

    Examples
    --------
    >>> from skreject.metrics import rejection_risk
    >>> rejection_risk([0, 0, 1, 1], [0, -1, 0, 1], cost=0.2)
    0.3
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    return outcomes.rejection_risk(cost, cost_matrix)


def selective_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    metric: Callable[..., Any],
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    **kwargs: Any,
) -> Any:
    """Apply any classification metric to the rows that were answered.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    metric : callable
        ``metric(y_true, y_pred, **kwargs)``. It must take `sample_weight` if
        that is given.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    **kwargs : dict
        Passed to `metric`. Of an array with an entry for each row, it gets those
        of the answered rows.

    Returns
    -------
    score : float or whatever `metric` returns
        NaN, with an ``UndefinedMetricWarning``, if no row was answered.

    Examples
    --------
    >>> from skreject.metrics import selective_score
    >>> from sklearn.metrics import recall_score
    >>> selective_score([0, 0, 1, 1], [0, -1, 0, 1], metric=recall_score)
    0.5
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    if not callable(metric):
        raise refuse("metric", "a function such as sklearn.metrics.f1_score", metric)
    if not outcomes.answered.any():
        warn_undefined("A score on the accepted rows")
    return outcomes.selective_score(metric, kwargs)


def rejection_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray:
    """Count the rows by true class and by answer, with a column for rejections.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The output of `predict`: classes, and the marker for rejected rows.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    matrix : ndarray of shape (n_classes, n_classes + 1)
        A row for each true class and a column for each answer, in the order of
        `labels`, then the rejections. Without `labels`, a class that is only
        predicted is listed too, so that every row is counted.

    Examples
    --------
    >>> from skreject.metrics import rejection_confusion_matrix
    >>> rejection_confusion_matrix(["a", "a", "b", "b"], ["a", "reject", "a", "b"])
    array([[1, 0, 1],
           [1, 1, 0]])
    """
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    accepted = outcomes.accept_proba > 0
    answers = outcomes.answers[accepted]
    classes = outcomes.classes
    if labels is None:
        classes = np.array(sorted({*classes.tolist(), *answers.tolist()}), dtype=object)
    problem = "List every class in labels."
    width = len(classes) + 1
    columns = np.full(len(accepted), width - 1)
    columns[accepted] = encode(answers, classes, problem)
    cells = encode(outcomes.y_true, classes, problem) * width + columns
    counts = np.bincount(cells, outcomes.weights, minlength=len(classes) * width)
    return counts.reshape(len(classes), width)
