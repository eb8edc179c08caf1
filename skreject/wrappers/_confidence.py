"""Reading a label, and a confidence in that label, off a fitted classifier."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from skreject._base.gate import Rating, others
from skreject._base.scores import as_scores, class_scores
from skreject._base.unwrapping import (
    final_estimator,
    is_rejector,
    past_plain_pipelines,
    verdict_of,
)
from skreject._utils.rows import on_rows
from skreject.wrappers._labels import Labeller, lead, predicted_codes

NAMED_CONFIDENCES = ("auto", "margin", "entropy")


def rate(classifier: Any, X: Any, confidence: Any, labeller: Labeller) -> Rating:
    """Return the classifier's labels and the confidence in each."""
    if hasattr(confidence, "_rate"):
        return confidence._rate(classifier, X)
    if is_rejector(classifier):
        return _rate_rejector(classifier, X, confidence)
    if callable(confidence):
        return _rate_by_function(
            classifier, X, confidence, predicted_codes(classifier, X)
        )
    # The scores and the labels share one pass through any transformers.
    model, X = past_plain_pipelines(classifier, X)
    scores = class_scores(model, X)
    predict = partial(on_rows, partial(predicted_codes, model), X)
    code = labeller(classifier, scores, predict)
    return _rate_by_scores(classifier, scores, confidence, code)


def _rate_rejector(rejector: Any, X: Any, confidence: Any) -> Rating:
    """Its labels come from its verdict, since its `predict` would give the marker."""
    inner = verdict_of(rejector, X)
    if confidence == "auto":
        return inner
    if callable(confidence):
        rating = _rate_by_function(rejector, X, confidence, inner.code)
    else:
        scores = class_scores(rejector, X) if inner.scores is None else inner.scores
        rating = _rate_by_scores(rejector, scores, confidence, inner.code)
    return rating.with_route_of(inner)


def _rate_by_function(classifier: Any, X: Any, function: Any, code: NDArray) -> Rating:
    return Rating(code, as_scores(function(classifier, X), code.shape, "confidence"))


def _rate_by_scores(
    classifier: Any, scores: NDArray, confidence: str, code: NDArray
) -> Rating:
    if confidence == "entropy":
        return Rating(code, -entr(scores.clip(min=0)).sum(axis=1), scores=scores)
    if not hasattr(classifier, "predict_proba"):
        return Rating(code, lead(scores, code), scores=scores)
    own = scores[np.arange(len(code)), code]
    rest = others(scores, code, 0)
    runner_up = rest.max(axis=1) if confidence == "margin" else 0
    return Rating(code, own - runner_up, rest.sum(axis=1) + runner_up, scores)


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
