"""Getting a classifier's own labels without running it a second time.

A wrapper needs the scores of each row, and its label too. That is nearly always the
class of the top score, but only `predict` can say so. `fit` finds out how far the top
score can be trusted, and a prediction asks `predict` about the other rows alone.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from skreject._base.decision import final_estimator
from skreject._base.gate import Rating, others
from skreject._utils.inputs import as_labels
from skreject._utils.labels import encode

#: Takes the classifier, its scores, and a function that asks `predict` about a mask of
#: the rows. Returns each row's label, as a position in the classes.
Labeller = Callable[[Any, NDArray, Callable[[NDArray], NDArray]], NDArray]

# A one-vs-one SVC adds less than a third of a vote to each count. So a lead of this
# much is a lead in votes, which are all that its `predict` reads.
_LEAD_IN_VOTES = 2 / 3
# A contest is close if its lead is at most this share of the usual one.
_CLOSE_CALL = 0.5
# A spot check takes one row in so many, which adds a hundredth to the bill.
_SPOT_STEP = 100


def predicted_codes(classifier: Any, X: Any) -> NDArray:
    """Return the classifier's labels as positions in its `classes_`."""
    labels = as_labels(classifier.predict(X), "The classifier's prediction")
    hint = "If that is the marker of a rejector inside it, set reject_label=None there."
    return encode(labels, np.asarray(classifier.classes_), hint)


def lead(scores: NDArray, code: NDArray) -> NDArray:
    """Return by how much each row's class beats the best of the others."""
    own = scores[np.arange(len(code)), code]
    return own - others(scores, code, -np.inf).max(axis=1)


def trust(safe_leads: NDArray | None) -> Labeller:
    """Return the labeller that takes the top score wherever its lead is safe."""
    return partial(_ask_about_close_calls, safe_leads)


def _ask_about_close_calls(
    safe_leads: NDArray | None, classifier: Any, scores: NDArray, predict: Callable
) -> NDArray:
    if safe_leads is None:
        return predict(np.ones(len(scores), dtype=bool))
    code = scores.argmax(axis=1)
    if not safe_leads.any():
        return code
    is_close = lead(scores, code) < safe_leads[code]
    if is_close.any():
        code[is_close] = predict(is_close)
    return code


def ask_while_fitting(classifier: Any, scores: NDArray, predict: Callable) -> NDArray:
    """Return the labels of `predict`, for `find_safe_leads` to learn from.

    A frozen model may be a paid service, so it gets a spot check. A threshold of its
    own would show in the closest call of some class, and any other rule here and there.
    """
    is_asked = np.ones(len(scores), dtype=bool)
    is_frozen = isinstance(classifier, FrozenEstimator)
    if not is_frozen or _has_own_rule(classifier) or _counts_votes(classifier, scores):
        return predict(is_asked)

    code = scores.argmax(axis=1)
    by_lead = np.argsort(lead(scores, code), kind="stable")
    _, first_of_each_class = np.unique(code[by_lead], return_index=True)
    is_asked = np.arange(1, len(code) + 1) % _SPOT_STEP == 0
    is_asked[by_lead[first_of_each_class]] = True
    if (predict(is_asked) == code[is_asked]).all():
        return code
    return predict(np.ones(len(code), dtype=bool))


def find_safe_leads(classifier: Any, seen: Rating) -> NDArray | None:
    """Return the lead from which each class's top score can stand in for `predict`.

    `seen` holds labels that `predict` gave. None means that it must always be asked: it
    chose otherwise, or has a threshold of its own.
    """
    seen = seen.take(seen.is_rated)
    if not seen.code.size or seen.scores is None or _has_own_rule(classifier):
        return None
    n_classes = seen.scores.shape[1]
    if _counts_votes(classifier, seen.scores):
        return np.full(n_classes, _LEAD_IN_VOTES)
    if (seen.code != seen.scores.argmax(axis=1)).any():
        return None
    leads = lead(seen.scores, seen.code)
    least = np.full(n_classes, np.inf)
    np.minimum.at(least, seen.code, leads)
    # A class that was seen to win only clear contests is not trusted with closer ones.
    return np.where(least > _CLOSE_CALL * np.median(leads), least, 0.0)


def _counts_votes(classifier: Any, scores: NDArray) -> bool:
    is_svc = hasattr(final_estimator(classifier), "decision_function_shape")
    return is_svc and scores.shape[1] > 2


def _has_own_rule(classifier: Any) -> bool:
    """Tell whether a classifier, or one inside, may not predict its top score."""
    final = final_estimator(classifier)
    parameters = final.get_params().values() if hasattr(final, "get_params") else ()
    parts = map(final_estimator, [final, *parameters])
    return any(_shows_own_rule(part) for part in parts if hasattr(part, "predict"))


def _shows_own_rule(model: Any) -> bool:
    # No tag declares a threshold, and one next to a half may not show in any row of a
    # fit. A name that matches by chance costs only time.
    names = " ".join([type(model).__name__, *getattr(model, "__dict__", ())])
    if re.search(r"ThresholdClassifier|\b(best_|decision_)?(threshold|cutoff)", names):
        return True
    # An SVC's probabilities come from a separate fit.
    if getattr(model, "probability", None) is True:
        return True
    # CatBoost has a threshold once it is fitted. Its template raises if it is asked.
    if hasattr(model, "get_probability_threshold") and model.is_fitted():
        return bool(model.get_probability_threshold() != 0.5)
    return False
