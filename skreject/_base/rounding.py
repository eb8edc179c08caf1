"""All that the gates know about rounding.

Two scores that differ only by rounding must count as tied, or a row's answer would
depend on its batch. But a sure model gives many rows a probability such as 1 - 1e-20,
which rounds to 1, and those must stay apart. So close to their ceiling, scores are
stretched: ranked by the log of their distance from it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The distance from the ceiling at which stretching begins. Single precision has four
#: digits of a doubt left there. Stored gates depend on this value.
NEAR = 1e-3
#: How far rounding may carry a probability, or a sum of them, from its true value.
PROBABILITY_SLACK = 1e-5
# Relative errors of a computed score. Each leaves room for a model's sums to pile up
# the precision's own, which is 6e-8 or 1e-16.
_SINGLE_ROUNDING = 1e-6
_DOUBLE_ROUNDING = 1e-11
# A doubt of 0 is stretched as this, so that its log is finite.
_LEAST_DOUBT = float(np.finfo(float).tiny)


def rounding_error(values: NDArray) -> float:
    """Return how far apart, relatively, two computations of one score may fall."""
    return _SINGLE_ROUNDING if values.dtype.char == "f" else _DOUBLE_ROUNDING


def tie_tolerance(confidence: NDArray) -> float:
    """Return the distance within which two of these scores count as equal."""
    return rounding_error(confidence) * usual_size(confidence)


def usual_size(scores: NDArray) -> float:
    """Return a positive size that few of these scores exceed."""
    sizes = np.abs(scores[np.isfinite(scores) & (scores != 0)])
    if not sizes.size:
        return 1.0
    # A quantile, so that a few huge scores do not make ties of all the others.
    return float(np.quantile(sizes, 0.75, method="higher"))


def just_above(levels: Any, scores: NDArray) -> NDArray:
    """Return a threshold for each finite level, which the rows tied at it fail.

    They still fail after a change between single and double precision, unless that
    would take the threshold more than halfway to the next of the scores.
    """
    levels = np.asarray(levels, dtype=np.float64)
    size = np.maximum(np.abs(levels), usual_size(scores))
    ranked = np.append(np.sort(scores).astype(np.float64), np.inf)
    end_of_ties = levels + 2 * rounding_error(scores) * size
    next_score = ranked[np.searchsorted(ranked, end_of_ties, side="right")]
    return levels + np.minimum(_SINGLE_ROUNDING * size, (next_score - levels) / 2)


def just_below(levels: NDArray, scores: NDArray) -> NDArray:
    """As `just_above`, for thresholds that the rows tied at each level pass."""
    return -just_above(-levels, -scores)


def find_ceiling(confidence: NDArray) -> float:
    """Return the bound that such scores crowd against: 0, 1 or infinity for none.

    It only sharpens the ranking. No guarantee depends on its being right, since the
    tests and the gate read the same stretched scores.
    """
    highest = confidence.max(initial=-np.inf)
    if highest <= 0:
        return 0.0
    return 1.0 if highest <= 1 + PROBABILITY_SLACK else np.inf


def stretch(confidence: Any, doubt: Any, ceiling: Any) -> NDArray:
    """Return the confidences, with those near the ceiling pulled apart.

    `doubt` is their distance from 1, where that is known better than by subtraction.
    """
    confidence = np.asarray(confidence)
    is_one = np.equal(ceiling, 1)
    with np.errstate(invalid="ignore"):  # An infinite threshold, and no ceiling.
        distance = np.fmin(ceiling - confidence.astype(np.float64), 1)
    distance = np.maximum(distance, 4 * np.finfo(confidence.dtype).eps * is_one)
    if doubt is not None:
        # They disagree where probabilities do not sum to 1, or a threshold was edited.
        agree = is_one & (np.abs(distance - doubt) < PROBABILITY_SLACK)
        distance = np.where(agree, doubt, distance)
    distance = distance.clip(_LEAST_DOUBT, NEAR)
    added = NEAR * (np.log(NEAR) - np.log(distance) - 1) + distance
    return (confidence + added).astype(confidence.dtype)


def stretched_ceiling(ceiling: float) -> float:
    """Return the stretched score of a row that has no doubt at all."""
    return ceiling + NEAR * float(np.log(NEAR) - np.log(_LEAST_DOUBT) - 1)


def unstretch(stretched: float, ceiling: float) -> tuple[float, float]:
    """Return the confidence and the doubt that a stretched threshold stands for."""
    if not ceiling - NEAR < stretched < np.inf:
        return float(stretched), NEAR
    if (beyond := stretched - stretched_ceiling(ceiling)) > 0:
        return ceiling + float(beyond), 0.0
    doubt = float(NEAR * np.exp((ceiling - float(stretched)) / NEAR - 1))
    return ceiling - doubt, doubt


def restretch(thresholds: NDArray, old_ceiling: float, ceiling: float) -> NDArray:
    """Return the same thresholds, for scores that are stretched at a higher ceiling."""
    if ceiling == old_ceiling:
        return thresholds
    confidence = np.array([unstretch(each, old_ceiling)[0] for each in thresholds])
    return stretch(confidence, None, ceiling)
