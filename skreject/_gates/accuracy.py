"""The widest gate that looks accurate enough. It promises nothing."""

import numpy as np

from skreject._gates.curve import build_curve
from skreject._gates.gate import Gate, Rating
from skreject._gates.rounding import find_ceiling, tie_tolerance


def by_accuracy(rating: Rating, accuracy: float) -> Gate:
    """Return the gate of the widest coverage that is this accurate, or else a shut one.

    The widest threshold that merely looks accurate on these rows is a lucky one, so it
    has to be so by one standard error.
    """
    ceiling = find_ceiling(rating.confidence)
    scores = rating.stretched(ceiling)
    curve, margin = build_curve(rating.wrong, scores), tie_tolerance(scores)
    error = np.sqrt(accuracy * (1 - accuracy) / (curve.coverage * len(scores)))
    if (accurate := curve.thresholds[curve.risk + error <= 1 - accuracy]).size:
        return Gate.at(accurate[-1] - margin, ceiling)
    highest = Gate.at(curve.thresholds[0], ceiling)
    return highest._replace(threshold=highest.threshold + margin)
