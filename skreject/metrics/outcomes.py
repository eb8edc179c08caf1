"""Predictions with rejections, in the one form that metrics and scorers measure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from skreject._base.costs import read_cost
from skreject._base.decision import Decision
from skreject._base.loss import answer_loss, check_truth, find_errors, rejection_loss
from skreject._base.marker import (
    check_reject_label,
    could_be_marker,
    resolve_marker,
)
from skreject._utils.inputs import check_weights, listing, require_one_order
from skreject._utils.labels import as_labels, find_marker, find_unlabelled
from skreject._utils.tables import plain, take_metadata
from skreject._utils.warn import warn

# More fractions than this, on one side only, are no rare classes of half-star ratings.
_MOST_UNMATCHED = 4


@dataclass(frozen=True)
class Outcomes:
    """True labels beside answers, each given with some probability.

    An undefined measure is NaN.
    """

    y_true: NDArray
    answers: NDArray
    accept_proba: NDArray
    weights: NDArray | None
    classes: NDArray
    #: Whether `answers` has a best guess where `accept_proba` is 0, or means nothing.
    has_guesses: bool = False

    @property
    def answered(self) -> NDArray:
        """The weight with which each row is answered."""
        return self.accept_proba * (1.0 if self.weights is None else self.weights)

    def loss(self, cost_matrix: Any = None) -> NDArray:
        rows = self.accept_proba > 0
        loss = np.zeros(len(rows))
        loss[rows] = answer_loss(
            self.y_true, self.answers, self.classes, cost_matrix, rows
        )
        return loss

    def coverage(self) -> float:
        return self._mean(self.accept_proba)

    def generalized_risk(self) -> float:
        return self._mean(self.accept_proba * self.loss())

    def selective_risk(self) -> float:
        coverage = self.coverage()
        return self.generalized_risk() / coverage if coverage > 0 else np.nan

    def rejection_risk(self, cost: Any, cost_matrix: Any = None) -> float:
        cost = read_cost(cost, len(self.y_true))
        return self._mean(
            rejection_loss(self.loss(cost_matrix), self.accept_proba, cost)
        )

    def selective_score(
        self, metric: Callable[..., Any], per_row: dict[str, Any], /, **kwargs: Any
    ) -> Any:
        """Apply the metric to the answered rows, and to their part of `per_row`."""
        answered = self.answered
        rows = np.flatnonzero(answered)
        if not rows.size:
            return np.nan
        kwargs |= take_metadata(per_row, rows, len(answered))
        if self.weights is not None or (answered[rows] != 1).any():
            kwargs["sample_weight"] = answered[rows]
        y_true = _narrow(self.y_true[rows])
        answers = _narrow(self.answers[rows])
        return metric(y_true, answers, **kwargs)

    def _mean(self, values: NDArray) -> float:
        return float(np.average(values, weights=self.weights))


def warn_undefined(name: str) -> None:
    """Say why a measure on the accepted rows is NaN."""
    warn(
        f"{name} is undefined, because no row was accepted. Returning NaN.",
        UndefinedMetricWarning,
    )


def read_outcomes(
    y_true: Any, y_pred: Any, reject_label: Any, labels: Any, sample_weight: Any
) -> Outcomes:
    """Split the output of `predict` or of `decide` into answers and rejections."""
    check_reject_label("reject_label", reject_label)
    require_one_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight)
    if isinstance(y_pred, Decision):
        return _read_decision(y_true, y_pred, labels, sample_weight)
    y_pred = as_labels(y_pred, "y_pred")
    y_true = check_truth(y_true, len(y_pred))
    classes = read_classes(y_true, labels)
    marker = resolve_marker(reject_label, classes)
    if find_marker(classes, marker).any() or find_marker(y_true, marker).any():
        raise ValueError(
            f"The marker {marker!r} is also a class, so rejections cannot be told from "
            "answers. Pass the model's classes_ as labels, or another reject_label."
        )
    accepted = find_answered(y_pred, marker)
    answers = y_pred[accepted]
    refuse_regression(y_true, answers, labels)
    _refuse_spelled_marker(answers, classes, marker)
    wrong = find_errors(y_true[accepted], answers)
    way_out = "Pass the model's classes_ as labels, or its marker as reject_label."
    strays = [] if marker is None else refuse_markers(answers[wrong], classes, way_out)
    # A lone stray, with no row rejected, is how a custom marker would look.
    if len(strays) == 1 and accepted.all():
        warn(
            f"y_pred holds {listing(strays)}, which is not among the classes "
            f"{listing(classes)}. It counts as a wrong answer, and not as rejected. "
            f"{way_out}"
        )
    weights = check_weights(sample_weight, len(y_true))
    return Outcomes(y_true, y_pred, accepted.astype(np.float64), weights, classes)


def _read_decision(
    y_true: Any, decision: Decision, labels: Any, sample_weight: Any
) -> Outcomes:
    decision._require_order_of(y_true=y_true, sample_weight=sample_weight)
    y_true = check_truth(y_true, len(decision))
    find_errors(y_true, decision.label)  # It refuses labels of another type.
    classes = read_classes(np.append(y_true, decision.label), labels)
    weights = check_weights(sample_weight, len(y_true))
    chance = decision.accepted.astype(np.float64)
    return Outcomes(y_true, decision.label, chance, weights, classes, has_guesses=True)


def refuse_regression(y_true: NDArray, answers: NDArray, labels: Any) -> None:
    """Raise if the answers are measurements. Fractions that are classes will do."""
    if labels is not None or {y_true.dtype.kind, answers.dtype.kind} - set("biuf"):
        return
    unmatched = np.append(_fractions(answers, y_true), _fractions(y_true, answers))
    # A rare class may be on one side only, but a measurement next to never recurs.
    if len(unmatched) > min(_MOST_UNMATCHED, max(len(answers) - 1, 1)):
        raise ValueError(
            f"The labels are continuous, such as {listing(unmatched, 3)}. Binary and "
            "multiclass targets are supported, and regression is not. Turn each answer "
            "into right or wrong, as by a tolerance. If these are classes, pass labels."
        )


def _fractions(values: NDArray, others: NDArray) -> NDArray:
    """Return the distinct values that are neither whole nor among the others."""
    if values.dtype.kind != "f":
        return np.zeros(0)
    fractions = values[np.isfinite(values) & (values != np.floor(values))]
    return np.setdiff1d(fractions, others) if fractions.size else fractions


def find_answered(y_pred: NDArray, marker: Any) -> NDArray:
    """Mark the predictions that are answers. Only the marker may be missing."""
    is_answer = ~find_marker(y_pred, marker)
    way_out = "If that marks a rejection, pass it as reject_label, as in float('nan')."
    refuse_missing(is_answer & find_unlabelled(y_pred), way_out)
    return is_answer


def read_classes(y_true: NDArray, labels: Any) -> NDArray:
    """Return `labels` in the order given, or else the sorted classes of `y_true`."""
    if labels is not None:
        classes = as_labels(labels, "labels")
        if not 0 < len(set(classes.tolist())) == len(classes):
            raise ValueError(f"labels must list each class once, got {labels!r}.")
        return classes
    if y_true.dtype.kind != "O":
        return np.unique(y_true)
    try:
        return np.array(sorted(set(y_true)), dtype=object)
    except TypeError:
        raise ValueError(
            f"y_true mixes text and numbers: {listing(list(set(y_true)))}. Are y_true "
            "and y_pred the wrong way round?"
        ) from None


def refuse_markers(answers: NDArray, classes: NDArray, way_out: str) -> list[Any]:
    """Return the answers that are no class. Raise if one is some model's marker."""
    strays = _strays(answers, classes)
    for value in strays:
        if could_be_marker(value, classes):
            raise ValueError(
                f"y_pred holds {plain(value)!r}, which is not among the classes "
                f"{listing(classes)} and may mark a rejection. {way_out}"
            )
    return strays


def _strays(answers: NDArray, classes: NDArray) -> list[Any]:
    values = set(answers) if answers.dtype.kind == "O" else set(np.unique(answers))
    return list(values - set(classes.tolist()))


def _refuse_spelled_marker(answers: NDArray, classes: NDArray, marker: Any) -> None:
    """Raise if NumPy or a CSV file has turned a numeric marker into text."""
    if marker is None or isinstance(marker, str) or str(marker) in classes.tolist():
        return
    if find_marker(answers, str(marker)).any():
        raise ValueError(
            f"y_pred holds the text {str(marker)!r}, but reject_label is the number. "
            f"Pass reject_label={str(marker)!r}."
        )


def refuse_missing(missing: NDArray, way_out: str) -> None:
    """Raise if the mask shows a prediction that is NaN, None or blank."""
    if missing.any():
        rows = listing(np.flatnonzero(missing))
        raise ValueError(f"y_pred is NaN, None or blank in rows {rows}. {way_out}")


def _narrow(labels: NDArray) -> NDArray:
    """Undo the widening to objects, which scikit-learn's metrics refuse."""
    return np.array(labels.tolist()) if labels.dtype.kind == "O" else labels
