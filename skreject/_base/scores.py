"""Reading a fitted classifier's probabilities or margins, and checking them."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._base.unwrapping import final_estimator
from skreject._utils.labels import encode
from skreject._utils.rows import about_rows

#: How far outside [0, 1] a probability may lie. fastText adds 1e-5 to each of its own.
OVERSHOOT = 1e-3


def _as_floats(values: Any, shape: tuple[int, ...], source: str) -> NDArray:
    scores = np.asarray(values)
    if scores.dtype.char not in "fd":
        scores = scores.astype(np.float64)
    if scores.shape != shape:
        raise ValueError(f"{source} returned shape {scores.shape}, expected {shape}.")
    return scores


def as_scores(values: Any, shape: tuple[int, ...], source: str) -> NDArray:
    """Return a model's output as finite floats. Single precision stays single."""
    scores = _as_floats(values, shape, source)
    if not (finite := np.isfinite(scores)).all():
        rows = np.flatnonzero(~finite.reshape(len(scores), -1).all(axis=1))
        raise about_rows(
            ValueError,
            f"{source} returned NaN or infinity for rows ",
            rows,
            ", so they can be neither accepted nor rejected. Check those rows and the "
            "model.",
        )
    return scores


def is_probability(values: NDArray) -> NDArray:
    """Mark the values that are between 0 and 1, but for rounding."""
    return (values >= -OVERSHOOT) & (values <= 1 + OVERSHOOT)


def are_probabilities(values: NDArray) -> bool:
    """Tell whether all values are between 0 and 1, but for rounding. NaN is not."""
    low = values.min(initial=0)
    high = values.max(initial=0)
    return bool(low >= -OVERSHOOT and high <= 1 + OVERSHOOT)


def _with_gaps(values: NDArray, is_fine: NDArray) -> NDArray:
    """Turn each row that has a bad cell into NaN."""
    return np.where(is_fine.all(axis=1, keepdims=True), values, np.nan)


def probabilities(classifier: Any, X: Any, *, allow_gaps: bool = False) -> NDArray:
    """Return `predict_proba`, checked. With `allow_gaps`, a bad row is NaN."""
    proba = classifier.predict_proba(X)
    source = "The classifier's predict_proba"
    proba = _as_floats(proba, (len(proba), len(classifier.classes_)), source)
    # For one row, argmin is much quicker to call than min. It finds a NaN too.
    cells = proba.ravel(order="K")
    if not cells.size or (cells[cells.argmin()] >= 0 and cells[cells.argmax()] <= 1):
        return proba
    if allow_gaps:
        return _with_gaps(proba.clip(0, 1), is_probability(proba))
    if not are_probabilities(proba):
        as_scores(proba, proba.shape, source)  # It names the rows that are NaN.
        raise ValueError(
            f"{type(final_estimator(classifier)).__name__}.predict_proba returned "
            f"values from {proba.min():.3g} to {proba.max():.3g}, which are not "
            "probabilities. Choose an objective that gives them, or pass a callable as "
            "confidence."
        )
    return proba.clip(0, 1)


def class_scores(classifier: Any, X: Any) -> NDArray:
    """Return a column for each class: probabilities, or else decision values."""
    has_proba = hasattr(classifier, "predict_proba")
    return (probabilities if has_proba else margins)(classifier, X)


def margins(classifier: Any, X: Any, *, allow_gaps: bool = False) -> NDArray:
    """Return `decision_function` with a column for each class, checked likewise."""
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
    source = "The decision_function"
    values = _as_floats(values, (len(values), n_classes), source)
    if allow_gaps:
        return _with_gaps(values, np.isfinite(values))
    return as_scores(values, values.shape, source)


Rated = TypeVar("Rated", bound=Rating)


def for_classes(rating: Rated, own: Any, classes: NDArray) -> Rated:
    """Restate a rating for all the classes, of which a fold's model may lack some."""
    scores = None if rating.scores is None else widen(rating.scores, own, classes)
    code = encode(np.asarray(own), classes, "")[rating.code]
    return replace(rating, code=code, scores=scores)


def widen(scores: NDArray, own: Any, classes: NDArray, cap: float = np.inf) -> NDArray:
    """Return a column a class. A lacking one gets the least score, up to `cap`."""
    wide = scores.min(axis=1, keepdims=True, initial=cap).repeat(len(classes), axis=1)
    wide[:, encode(np.asarray(own), classes, "")] = scores
    return wide
