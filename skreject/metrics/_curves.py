"""Metrics of a confidence score over all thresholds."""

from __future__ import annotations

from numpy.typing import ArrayLike, NDArray

from skreject.metrics.ranking import check_coverage, check_risk, read_curve


def risk_coverage_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the coverage and the selective risk at each distinct confidence.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    coverage : ndarray of shape (n_thresholds,)
        The share of rows with ``confidence >= threshold``. It rises to 1.
    risk : ndarray of shape (n_thresholds,)
        The error rate among those rows.
    thresholds : ndarray of shape (n_thresholds,)
        The distinct confidences, falling.

    Examples
    --------
    >>> from skreject.metrics import risk_coverage_curve
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> coverage, risk, thresholds = risk_coverage_curve(y_true, y_pred, confidence)
    >>> coverage.tolist(), risk.tolist()
    ([0.25, 0.5, 1.0], [0.0, 0.0, 0.25])
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.coverage, curve.risk, curve.thresholds


def aurc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the area under the risk-coverage curve.

    It is the exact integral of the selective risk over coverage, with tied rows
    accepted at random.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    area : float
        Lower is better.

    Examples
    --------
    >>> from skreject.metrics import aurc
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> round(aurc(y_true, y_pred, confidence), 4)
    0.0767
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.aurc()


def excess_aurc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the AURC less that of a confidence which ranks every error last.

    With an error rate of e, that best AURC is ``e + (1 - e) * log(1 - e)``. With a
    `cost_matrix`, the best confidence ranks the answers by their loss.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    area : float
        0 for a perfect ranking.

    Examples
    --------
    >>> from skreject.metrics import excess_aurc
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> round(excess_aurc(y_true, y_pred, confidence), 4)
    0.0425
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.excess_aurc()


def augrc(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the area under the curve of generalized risk against coverage.

    Unlike the AURC it is not dominated by the few most confident rows.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    area : float
        Between 0 and 0.5. Lower is better.

    Examples
    --------
    >>> from skreject.metrics import augrc
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> augrc(y_true, y_pred, confidence)
    0.0625
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.augrc()


def risk_at_coverage(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    coverage: float,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the selective risk when the most confident share is answered.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    coverage : float
        The share to answer, above 0 and at most 1.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    risk : float
        Rows at the threshold count with the probability that fills `coverage`.

    Examples
    --------
    >>> from skreject.metrics import risk_at_coverage
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> round(risk_at_coverage(y_true, y_pred, confidence, coverage=0.75), 3)
    0.167
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.risk_at_coverage(check_coverage("coverage", coverage))


def coverage_at_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    confidence: ArrayLike,
    *,
    risk: float,
    cost_matrix: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the widest coverage whose selective risk on these rows is in bounds.

    It describes these rows and promises nothing about others. For a promise, use
    :class:`~skreject.RiskThresholdWrapper`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A real class for every row, such as ``decide(model, X).label``.
    confidence : array-like of shape (n_samples,)
        Higher is answered first.
    risk : float
        The highest selective risk allowed.
    cost_matrix : array-like, default=None
        As in :func:`rejection_risk`. The risk is then the mean loss of an answer.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted. Needed only if
        `y_true` lacks one that is in `cost_matrix`, or that looks like a marker.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    coverage : float
        Rows at the threshold may count in part. 0 if no coverage qualifies.

    Examples
    --------
    >>> from skreject.metrics import coverage_at_risk
    >>> y_true, y_pred, confidence = [0, 0, 1, 1], [0, 0, 1, 0], [0.9, 0.8, 0.6, 0.6]
    >>> round(coverage_at_risk(y_true, y_pred, confidence, risk=0.1), 3)
    0.625
    """
    curve = read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
    return curve.coverage_at_risk(check_risk(risk, cost_matrix))
