"""Reading the arguments of a curve metric."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.decision import Decision
from skreject._base.loss import answer_loss, check_truth, find_errors
from skreject._utils.inputs import check_weights, listing, require_one_order
from skreject._utils.labels import as_labels, find_unlabelled
from skreject._utils.params import check_real, rule
from skreject.metrics.curve import Curve, build_curve
from skreject.metrics.outcomes import (
    read_classes,
    refuse_markers,
    refuse_missing,
    refuse_regression,
)

check_coverage = rule(check_real, 0, 1, ends="(]")


def check_risk(risk: Any, cost_matrix: Any) -> float:
    """Return a selective risk, which is at most 1 unless a matrix sets the scale."""
    return check_real("risk", risk, 0, 1 if cost_matrix is None else np.inf)


def read_curve(
    y_true: Any,
    y_pred: Any,
    confidence: Any,
    cost_matrix: Any,
    labels: Any,
    sample_weight: Any,
) -> Curve:
    """Check the arguments of a curve metric, and build the curve."""
    require_one_order(
        y_true=y_true, y_pred=y_pred, confidence=confidence, sample_weight=sample_weight
    )
    loss = read_losses(y_true, y_pred, cost_matrix, labels)
    confidence = check_confidence(confidence, len(loss))
    return build_curve(loss, confidence, check_weights(sample_weight, len(loss)))


def read_losses(y_true: Any, y_pred: Any, cost_matrix: Any, labels: Any) -> NDArray:
    """Return a mask of the wrong guesses, or with a matrix, the loss of each."""
    if isinstance(y_pred, Decision):
        y_pred._require_order_of(y_true=y_true)
        y_pred = y_pred.label
    y_pred = as_labels(y_pred, "y_pred")
    y_true = check_truth(y_true, len(y_pred))
    way_out = (
        "A curve needs a real class for every row: pass skreject.decide(model, X)"
        ".label, or list the classes in labels."
    )
    refuse_missing(find_unlabelled(y_pred), way_out)
    refuse_regression(y_true, y_pred, labels)
    wrong = find_errors(y_true, y_pred)
    if y_pred.dtype.kind not in "biuf" or y_pred.min() < 0:
        refuse_markers(y_pred[wrong], read_classes(y_true, labels), way_out)
    if cost_matrix is None:
        return wrong
    return answer_loss(y_true, y_pred, read_classes(y_true, labels), cost_matrix)


def check_confidence(confidence: Any, n_rows: int) -> NDArray:
    """Return a number for each row, of which none is NaN."""
    try:
        confidence = np.asarray(confidence, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"confidence must hold numbers: {error}") from None
    if confidence.shape != (n_rows,):
        raise ValueError(
            f"confidence must have shape ({n_rows},), got {confidence.shape}. For "
            "class probabilities, pass that of the predicted class."
        )
    missing = np.flatnonzero(np.isnan(confidence))
    if missing.size:
        raise ValueError(f"confidence is NaN in rows {listing(missing)}. Drop them.")
    return confidence
