"""Telling apart confidences that crowd against their ceiling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Within this distance of their ceiling, confidences are compared on a log scale.
NEAR = 1e-3


def find_ceiling(confidence: NDArray) -> float:
    """Return the bound that such scores crowd against: 0, 1 or infinity for none."""
    highest = confidence.max(initial=-np.inf)
    return 0.0 if highest <= 0 else 1.0 if highest <= 1 + 1e-5 else np.inf


def stretch(confidence: Any, doubt: Any, ceiling: float) -> NDArray:
    """Return the confidences, with those near the ceiling pulled apart.

    A sure model gives many rows 1 - 1e-20, which rounds to 1. Their `doubt`, the
    distance from the ceiling, still tells them apart.
    """
    confidence = np.asarray(confidence)
    if ceiling == np.inf:
        return confidence
    rounding = 4 * np.finfo(confidence.dtype).eps * ceiling
    distance = np.clip(ceiling - confidence.astype(np.float64), rounding, 1)
    if doubt is not None and ceiling == 1:
        # They disagree where probabilities do not sum to 1, or a threshold was edited.
        distance = np.where(np.abs(distance - doubt) < 1e-5, doubt, distance)
    doubt = distance.clip(np.finfo(float).tiny, NEAR)
    added = NEAR * (np.log(NEAR) - np.log(doubt) - 1) + doubt
    return (confidence + added).astype(confidence.dtype)


def unstretch(stretched: Any, ceiling: float) -> tuple[Any, Any]:
    """Return the confidence and the doubt that a stretched threshold stands for."""
    if ceiling == np.inf:
        return stretched, None
    doubt = NEAR * np.exp(np.minimum((ceiling - stretched) / NEAR - 1, 0))
    near = (doubt < NEAR) & np.isfinite(stretched)
    return np.where(near, ceiling - doubt, stretched)[()], doubt
