"""The widest gate that looks accurate enough. It promises nothing."""

import numpy as np

from skreject._base.gate import Gate, Rating
from skreject._base.rounding import find_ceiling, tie_tolerance
from skreject.metrics.curve import build_curve


def by_accuracy(rating: Rating, accuracy: float, n_rows: float) -> Gate:
    """Return the gate of the widest coverage that is this accurate, or else a shut one.

    The widest threshold that merely looks accurate on these rows is a lucky one, so it
    has to be so by one standard error. They are worth `n_rows` independent ones. An
    error counts as its loss, if `wrong` holds losses.
    """
    ceiling = find_ceiling(rating.confidence)
    scores = rating.stretched(ceiling)
    loss = rating.wrong
    weight = rating.weight
    curve = build_curve(loss, scores, weight)
    margin = tie_tolerance(scores)
    # The loss of a typical error, as the variance sees it.
    size = weight @ (loss * loss) / (weight @ loss) if loss.any() else 1.0
    variance = max(size - 1 + accuracy, 0) * (1 - accuracy)
    error = np.sqrt(variance / (curve.coverage * n_rows))
    if (accurate := curve.thresholds[curve.risk + error <= 1 - accuracy]).size:
        return Gate.at(accurate[-1] - margin, ceiling)
    highest = Gate.at(curve.thresholds[0], ceiling)
    return highest._replace(threshold=highest.threshold + margin)
