"""Getting a classifier's own labels without running it a second time.

A wrapper needs the scores of each row, and its label too. That is nearly always the
class of the top score, but only `predict` can say so. `fit` finds out how far the top
score can be trusted, and a prediction asks `predict` about the other rows alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skreject._base.gate import Rating, others
from skreject._base.parts import parts_of
from skreject._base.unwrapping import final_estimator
from skreject._utils.labels import as_labels, encode

#: Takes the classifier, its scores, and a function that asks `predict` about a mask of
#: the rows. Returns each row's label, as a position in the classes.
Labeller = Callable[[Any, NDArray, Callable[[NDArray], NDArray]], NDArray]

# The classifiers of these libraries predict their top score, but for the few that
# `is_plain` and `find_trust` name.
_PLAIN_LIBRARIES = "sklearn", "skreject", "imblearn", "lightgbm", "xgboost"
# A one-vs-one SVC adds less than a third of a vote to each count. So a lead of this
# much is a lead in votes, which are all that its `predict` reads.
_LEAD_IN_VOTES = 2 / 3
# A contest is close if its lead is at most this share of the usual one.
_CLOSE_CALL = 0.5
# A spot check takes one row in so many, which adds a hundredth to the bill.
_SPOT_STEP = 100


class Trust(NamedTuple):
    """The scores among which the top one is known to be the label of `predict`."""

    #: For each class, the least lead with which it may win.
    leads: NDArray
    #: For each class, the highest score with which it may lose. None is any.
    losing: NDArray | None = None


def predicted_codes(classifier: Any, X: Any) -> NDArray:
    """Return the classifier's labels as positions in its `classes_`."""
    labels = as_labels(classifier.predict(X), "The classifier's prediction")
    hint = "If that is the marker of a rejector inside it, set reject_label=None there."
    return encode(labels, np.asarray(classifier.classes_), hint)


def lead(scores: NDArray, code: NDArray) -> NDArray:
    """Return by how much each row's class beats the best of the others."""
    own = scores[np.arange(len(code)), code]
    return own - others(scores, code, -np.inf).max(axis=1)


def trusting(trust: Trust | None) -> Labeller:
    """Return the labeller that takes the top score wherever that is trusted."""
    return partial(_ask_about_close_calls, trust)


def _ask_about_close_calls(
    trust: Trust | None, classifier: Any, scores: NDArray, predict: Callable
) -> NDArray:
    if trust is None:
        return predict(np.ones(len(scores), dtype=bool))
    code = scores.argmax(axis=1)
    if trust.losing is None and not trust.leads.any():
        return code
    is_close = lead(scores, code) < trust.leads[code]
    if trust.losing is not None:
        is_close |= (others(scores, code, -np.inf) > trust.losing).any(axis=1)
    if is_close.any():
        code[is_close] = predict(is_close)
    return code


def ask_while_fitting(classifier: Any, scores: NDArray, predict: Callable) -> NDArray:
    """Return the labels of `predict`, for `find_trust` to learn from.

    A frozen model may be a paid service, so it gets a spot check. A threshold of its
    own would show in a class's narrowest win or loss, and other rules here and there.
    """
    is_asked = np.ones(len(scores), dtype=bool)
    is_frozen = isinstance(classifier, FrozenEstimator)
    if not is_frozen or _fits_apart(classifier) or _counts_votes(classifier, scores):
        return predict(is_asked)

    code = scores.argmax(axis=1)
    by_lead = np.argsort(lead(scores, code), kind="stable")
    _, narrowest_wins = np.unique(code[by_lead], return_index=True)
    is_asked = np.arange(1, len(code) + 1) % _SPOT_STEP == 0
    is_asked[by_lead[narrowest_wins]] = True
    if not is_plain(classifier):
        is_asked[others(scores, code, -np.inf).argmax(axis=0)] = True
    if (predict(is_asked) == code[is_asked]).all():
        return code
    return predict(np.ones(len(code), dtype=bool))


def find_trust(classifier: Any, seen: Rating) -> Trust | None:
    """Return where the top score can stand in for `predict`, or None for nowhere.

    `seen` holds labels that `predict` gave. Unless the classifier `is_plain`, they must
    be those of this very fit, and nothing is trusted beyond them.
    """
    seen = seen.take(seen.is_rated)
    if not seen.code.size or seen.scores is None or _fits_apart(classifier):
        return None
    n_classes = seen.scores.shape[1]
    if _counts_votes(classifier, seen.scores):
        return Trust(np.full(n_classes, _LEAD_IN_VOTES))
    if (seen.code != seen.scores.argmax(axis=1)).any():
        return None
    leads = lead(seen.scores, seen.code)
    least = np.full(n_classes, np.inf)
    np.minimum.at(least, seen.code, leads)
    if is_plain(classifier):
        # A class that was seen to win only clear contests is not trusted with others.
        return Trust(np.where(least > _CLOSE_CALL * np.median(leads), least, 0.0))
    if n_classes == 2:  # One class's win is the other's loss.
        return Trust(least)
    return Trust(least, losing=others(seen.scores, seen.code, -np.inf).max(axis=0))


def is_plain(classifier: Any) -> bool:
    """Tell whether all that predicts inside a classifier is known to take the top."""
    for part in parts_of(classifier):
        if isinstance(part, FixedThresholdClassifier | TunedThresholdClassifierCV):
            return False
        library = type(part).__module__.partition(".")[0]
        if library not in _PLAIN_LIBRARIES and hasattr(part, "predict"):
            return False
    return True


def _counts_votes(classifier: Any, scores: NDArray) -> bool:
    is_svc = hasattr(final_estimator(classifier), "decision_function_shape")
    return is_svc and scores.shape[1] > 2


def _fits_apart(classifier: Any) -> bool:
    """An SVC's probabilities come from another fit than its labels."""
    return getattr(final_estimator(classifier), "probability", None) is True
