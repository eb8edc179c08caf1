"""Reading a label, and a confidence in that label, off a fitted classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from skreject._core.decision import final_estimator, is_rejector, unwrap
from skreject._core.inputs import as_labels, listing
from skreject._core.loss import encode
from skreject._core.rejector import Rating

NAMED_CONFIDENCES = ("auto", "margin", "entropy")
# How far rounding may carry a probability beyond 0 or 1.
_ROUNDED = 1e-5


def rounding_error(values: NDArray) -> float:
    """Return how far apart, relatively, two computations of one score may fall."""
    return 1e-6 if values.dtype == np.float32 else 1e-11


def as_scores(values: Any, shape: tuple[int, ...], source: str) -> NDArray:
    """Return a model's output as finite floats. Single precision stays single."""
    scores = np.asarray(values)
    if scores.dtype != np.float32:
        scores = scores.astype(np.float64, copy=False)
    if scores.shape != shape:
        raise ValueError(f"{source} returned shape {scores.shape}, expected {shape}.")
    finite = np.isfinite(scores)
    if not finite.all():
        rows = np.flatnonzero(~finite.reshape(len(scores), -1).all(axis=1))
        raise ValueError(
            f"{source} returned NaN or infinity for rows {listing(rows)}, so they can "
            "be neither accepted nor rejected. Check those rows and the model."
        )
    return scores


def probabilities(classifier: Any, X: Any) -> NDArray:
    """Return `predict_proba`, checked."""
    proba = classifier.predict_proba(X)
    shape = len(proba), len(classifier.classes_)
    source = f"{type(final_estimator(classifier)).__name__}.predict_proba"
    proba = as_scores(proba, shape, source)
    if proba.min(initial=0) < -_ROUNDED or proba.max(initial=0) > 1 + _ROUNDED:
        raise ValueError(
            f"{source} returned values from {proba.min():.3g} to {proba.max():.3g}, "
            "which are not probabilities. Choose an objective that gives them, or pass "
            "a callable as confidence."
        )
    return proba


def class_scores(classifier: Any, X: Any) -> NDArray:
    """Return a column for each class: probabilities, or else decision values."""
    has_proba = hasattr(classifier, "predict_proba")
    return (probabilities if has_proba else margins)(classifier, X)


def margins(classifier: Any, X: Any) -> NDArray:
    """Return `decision_function`, checked, with a column for each class."""
    n_classes = len(classifier.classes_)
    shape = getattr(final_estimator(classifier), "decision_function_shape", "ovr")
    if n_classes > 2 and shape == "ovo":
        raise ValueError(
            "The classifier scores pairs of classes, which gives no confidence in one. "
            "Set decision_function_shape='ovr'."
        )
    values = np.asarray(classifier.decision_function(X))
    if n_classes == 2 and values.size == len(values):
        values = np.column_stack([np.zeros_like(values), values])
    return as_scores(values, (len(values), n_classes), "The decision_function")


def predicted_codes(classifier: Any, X: Any) -> NDArray:
    """Return the classifier's labels as positions in its `classes_`."""
    if is_rejector(classifier):
        rejector, X = unwrap(classifier, X)
        return rejector._verdict(X).code
    labels = as_labels(classifier.predict(X), "The classifier's prediction")
    problem = (
        "If that is the marker of a rejector inside it, set reject_label=None there."
    )
    return encode(labels, np.asarray(classifier.classes_), problem)


def lead(scores: NDArray, code: NDArray) -> NDArray:
    """Return by how much each row's class beats the best of the others."""
    own = np.arange(scores.shape[1]) == code[:, None]
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)


def other_mass(proba: NDArray, code: NDArray) -> NDArray:
    """Return the probability of all classes but each row's own."""
    return np.where(np.arange(proba.shape[1]) == code[:, None], 0, proba).sum(axis=1)


def rate(classifier: Any, X: Any, confidence: Any = "auto") -> Rating:
    """Return the classifier's labels, as codes, and the confidence in each."""
    if hasattr(confidence, "_assess"):
        return confidence._assess(classifier, X)
    if confidence == "auto" and is_rejector(classifier):
        rejector, X = unwrap(classifier, X)
        return rejector._verdict(X).rating
    if callable(confidence):
        code = predicted_codes(classifier, X)
        scores = as_scores(confidence(classifier, X), code.shape, "confidence")
        return Rating(code, scores)
    scores = class_scores(classifier, X)
    # Not the argmax: a classifier with a tuned threshold predicts otherwise.
    code = predicted_codes(classifier, X)
    if confidence == "entropy":
        return Rating(code, -entr(scores.clip(min=0)).sum(axis=1))
    if not hasattr(classifier, "predict_proba"):
        return Rating(code, lead(scores, code))
    own, others = scores[np.arange(len(code)), code], other_mass(scores, code)
    if confidence == "auto":
        return Rating(code, own, others)
    second = np.where(np.arange(scores.shape[1]) == code[:, None], 0, scores).max(
        axis=1
    )
    return Rating(code, own - second, others + second)


def require_scores(classifier: Any, confidence: Any) -> None:
    """Refuse a fitted classifier that cannot give this confidence."""
    if callable(confidence) or hasattr(classifier, "predict_proba"):
        return
    name = type(final_estimator(classifier)).__name__
    if confidence in ("margin", "entropy"):
        raise ValueError(
            f"confidence={confidence!r} needs predict_proba, which {name} lacks. Use "
            "'auto', or wrap it in CalibratedClassifierCV."
        )
    if not (is_rejector(classifier) or hasattr(classifier, "decision_function")):
        raise ValueError(
            f"{name} has neither predict_proba nor decision_function. Pass a callable "
            "as confidence."
        )
