"""What a calibrator reads: a classifier's log-odds or margins.

A sigmoid of a raw probability could never reach the tails.
"""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import others
from skreject._base.scores import (
    as_scores,
    margins,
    probabilities,
)
from skreject._base.stand_in import score_as_margins, scores_answers
from skreject._base.unwrapping import (
    descend,
    final_estimator,
    is_rejector,
)


def reads_probabilities(classifier: Any) -> bool:
    """Two classes' margin says all that their probabilities do, and saturates less."""
    if scores_answers(classifier):
        return False
    binary = len(classifier.classes_) == 2 and hasattr(classifier, "decision_function")
    return hasattr(classifier, "predict_proba") and not binary


def raw_outputs(classifier: Any, X: Any, *, allow_gaps: bool = False) -> NDArray:
    """Return a column for each class: probabilities, or else margins."""
    if reads_probabilities(classifier):
        proba = probabilities(classifier, X, allow_gaps=allow_gaps)
        return proba.astype(np.float64, copy=False)
    if scores_answers(classifier):
        return score_as_margins(classifier, X)
    final = final_estimator(classifier)
    if not hasattr(classifier, "decision_function"):
        raise ValueError(
            f"Calibration needs predict_proba or decision_function, which "
            f"{type(final).__name__} lacks. Pass a callable as confidence instead."
        )
    votes = getattr(final, "decision_function_shape", None) == "ovr"
    if votes and len(classifier.classes_) > 2 and not is_rejector(classifier):
        return _worst_duels(*descend(classifier, X))
    return margins(classifier, X, allow_gaps=allow_gaps).astype(np.float64, copy=False)


def _worst_duels(svc: Any, X: Any) -> NDArray:
    """Return each class's least margin against another, for a one-vs-one `SVC`.

    Its own decision values count votes, which hardly say how close the contest was.
    """
    svc = copy(svc)
    n_classes = len(svc.classes_)
    svc.decision_function_shape = "ovo"
    duels = np.asarray(svc.decision_function(X))
    first, second = np.triu_indices(n_classes, k=1)
    duels = as_scores(duels, (len(duels), len(first)), "The decision_function")
    worst = [
        np.hstack([duels[:, first == k], -duels[:, second == k]]).min(axis=1)
        for k in range(n_classes)
    ]
    return np.column_stack(worst)


def stand_in_for_zero(proba: NDArray) -> float:
    """Return half of the least probability above zero."""
    return max(float(proba.min(where=proba > 0, initial=1.0)) / 2, 1e-300)


def as_logits(outputs: NDArray, floor: float | None, method: str) -> NDArray:
    """Return margins as they are, and probabilities on the scale that `method` maps."""
    if floor is None:
        return outputs
    logits = outputs + floor  # `probabilities` has clipped them at 0.
    np.log(logits, out=logits)
    if method in ("sigmoid", "isotonic") and outputs.shape[1] > 2:
        # These take each class against the rest. One minus it would round to zero.
        top = outputs.argmax(axis=1)
        rest = 1 - outputs
        rest[np.arange(len(top)), top] = others(outputs, top, 0).sum(axis=1)
        logits -= np.log(rest.clip(min=0) + floor)
    return logits
