"""All that the gates know about rounding.

Two scores that differ only by rounding must count as tied, or a row's answer would
depend on its batch. But a sure model gives many rows a probability such as 1 - 1e-20,
which rounds to 1, and those must stay apart. So close to their ceiling, scores are
stretched: ranked by the log of their distance from it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The distance from the ceiling at which stretching begins.
NEAR = 1e-3
#: How far rounding may carry a probability, or a sum of them, from its true value.
PROBABILITY_SLACK = 1e-5


def rounding_error(values: NDArray) -> float:
    """Return how far apart, relatively, two computations of one score may fall."""
    return 1e-6 if values.dtype == np.float32 else 1e-11


def tie_tolerance(confidence: NDArray) -> float:
    """Return the distance within which two of these scores count as equal."""
    sizes = np.abs(confidence[np.isfinite(confidence) & (confidence != 0)])
    # A quantile, so that a few huge scores do not make ties of all the others.
    scale = np.quantile(sizes, 0.75, method="higher") if sizes.size else 1.0
    return rounding_error(confidence) * float(scale)


def find_ceiling(confidence: NDArray) -> float:
    """Return the bound that such scores crowd against: 0, 1 or infinity for none."""
    highest = confidence.max(initial=-np.inf)
    return 0.0 if highest <= 0 else 1.0 if highest <= 1 + PROBABILITY_SLACK else np.inf


def stretch(confidence: Any, doubt: Any, ceiling: Any) -> NDArray:
    """Return the confidences, with those near the ceiling pulled apart.

    `doubt` is their distance from 1, where that is known better than by subtraction.
    """
    confidence, is_one = np.asarray(confidence), np.equal(ceiling, 1)
    with np.errstate(invalid="ignore"):  # An infinite threshold, and no ceiling.
        distance = np.fmin(ceiling - confidence.astype(np.float64), 1)
    distance = np.maximum(distance, 4 * np.finfo(confidence.dtype).eps * is_one)
    if doubt is not None:
        # They disagree where probabilities do not sum to 1, or a threshold was edited.
        agree = is_one & (np.abs(distance - doubt) < PROBABILITY_SLACK)
        distance = np.where(agree, doubt, distance)
    distance = distance.clip(np.finfo(float).tiny, NEAR)
    added = NEAR * (np.log(NEAR) - np.log(distance) - 1) + distance
    return (confidence + added).astype(confidence.dtype)


def unstretch(stretched: float, ceiling: float) -> tuple[float, float]:
    """Return the confidence and the doubt that a stretched threshold stands for."""
    if not ceiling - NEAR < stretched < np.inf:
        return float(stretched), NEAR
    doubt = float(NEAR * np.exp((ceiling - float(stretched)) / NEAR - 1))
    return ceiling - doubt, doubt
