"""Reading a label, and a confidence in that label, off a fitted classifier."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from skreject._core.decision import final_estimator, is_rejector, verdict_of
from skreject._core.inputs import as_labels
from skreject._core.loss import encode
from skreject._core.scores import as_scores, class_scores
from skreject._core.tables import take_rows
from skreject._gates.cost import others
from skreject._gates.gate import Rating

NAMED_CONFIDENCES = ("auto", "margin", "entropy")
# A one-vs-one SVC adds less than a third of a vote to each count. So a lead of this
# much is a lead in votes, which are all that its `predict` reads.
_LEAD_IN_VOTES = 2 / 3
# A contest is close if its lead is at most this share of the usual one.
_CLOSE_CALL = 0.5


def predicted_codes(classifier: Any, X: Any) -> NDArray:
    """Return the classifier's labels as positions in its `classes_`."""
    labels = as_labels(classifier.predict(X), "The classifier's prediction")
    hint = "If that is the marker of a rejector inside it, set reject_label=None there."
    return encode(labels, np.asarray(classifier.classes_), hint)


def lead(scores: NDArray, code: NDArray) -> NDArray:
    """Return by how much each row's class beats the best of the others."""
    own = scores[np.arange(len(code)), code]
    return own - others(scores, code, -np.inf).max(axis=1)


def find_safe_leads(classifier: Any, seen: Rating) -> NDArray | None:
    """Return the lead from which each class's top score can stand in for `predict`.

    That spares a second pass. `seen` holds labels that `predict` gave. None means that
    it must always be asked: it chose otherwise, or has a threshold of its own.
    """
    if not (seen := seen.take(seen.is_rated)).code.size:
        return None
    final, code, scores = final_estimator(classifier), seen.code, seen.scores
    parts = [
        final,
        *(final.get_params().values() if hasattr(final, "get_params") else ()),
    ]
    if scores is None or any(_has_own_rule(final_estimator(part)) for part in parts):
        return None
    if hasattr(final, "decision_function_shape") and scores.shape[1] > 2:
        return np.full(scores.shape[1], _LEAD_IN_VOTES)
    if (code != scores.argmax(axis=1)).any():
        return None
    leads, least = lead(scores, code), np.full(scores.shape[1], np.inf)
    np.minimum.at(least, code, leads)
    # A class that was seen to win only clear contests is not trusted with closer ones.
    return np.where(least > _CLOSE_CALL * np.median(leads), least, 0.0)


def _has_own_rule(model: Any) -> bool:
    """Tell whether a classifier shows signs of not predicting its top score."""
    if not hasattr(model, "predict"):
        return False
    names = " ".join([type(model).__name__, *getattr(model, "__dict__", ())])
    return bool(
        re.search(r"ThresholdClassifier|\b(best_|decision_)?(threshold|cutoff)", names)
        # An SVC's probabilities come from a separate fit.
        or getattr(model, "probability", None) is True
        or _has_catboost_threshold(model)
    )


def _has_catboost_threshold(model: Any) -> bool:
    if not hasattr(model, "get_probability_threshold"):
        return False
    # A template that is not fitted has none, and raises if it is asked.
    return bool(model.is_fitted() and model.get_probability_threshold() != 0.5)


def rate(
    classifier: Any, X: Any, confidence: Any, safe_leads: NDArray | None = None
) -> Rating:
    """Return the classifier's labels and the confidence in each."""
    if hasattr(confidence, "_rate"):
        return confidence._rate(classifier, X)
    if not is_rejector(classifier):
        return _rate_scores(classifier, X, confidence, safe_leads, None)
    inner = verdict_of(classifier, X)
    if confidence == "auto":
        return inner
    rating = _rate_scores(classifier, X, confidence, safe_leads, inner)
    return replace(rating, vetoed=inner.vetoed)


def _rate_scores(
    classifier: Any,
    X: Any,
    confidence: Any,
    safe_leads: NDArray | None,
    inner: Rating | None,
) -> Rating:
    """As `rate`. The labels of a rejector come from its verdict, `inner`."""
    if callable(confidence):
        code = predicted_codes(classifier, X) if inner is None else inner.code
        return Rating(
            code, as_scores(confidence(classifier, X), code.shape, "confidence")
        )
    if inner is not None:
        code, scores = inner.code, inner.scores
        scores = class_scores(classifier, X) if scores is None else scores
    elif safe_leads is None:
        scores, code = class_scores(classifier, X), predicted_codes(classifier, X)
    else:
        code = (scores := class_scores(classifier, X)).argmax(axis=1)
        if (close := np.flatnonzero(lead(scores, code) < safe_leads[code])).size:
            code[close] = predicted_codes(classifier, take_rows(X, close))
    if confidence == "entropy":
        return Rating(code, -entr(scores.clip(min=0)).sum(axis=1), scores=scores)
    if not hasattr(classifier, "predict_proba"):
        return Rating(code, lead(scores, code), scores=scores)
    own, rest = scores[np.arange(len(code)), code], others(scores, code, 0)
    second = rest.max(axis=1) if confidence == "margin" else 0
    return Rating(code, own - second, rest.sum(axis=1) + second, scores)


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
