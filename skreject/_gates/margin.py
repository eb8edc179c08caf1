"""The gate of least rejection risk on margins, which are at least 0."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skreject._gates.curve import build_curve
from skreject._gates.gate import Gate, Rating

# Penalties on the slope and the intercept, which keep them finite if no row is wrong.
_RIDGE = np.array([0.3, 0.01])
_LEAST_SLOPE = 0.05
# By so many standard errors the rows must contradict the logistic curve.
_CLEARLY = 3.0
# In log-odds, about how far a row's score moves when the model is fitted again.
_BLUR = 0.4


def by_margin(rating: Rating, cost: float) -> tuple[Gate, NDArray]:
    """Return the gate, and each row's chance of passing if its score were blurred.

    The threshold is where a logistic curve puts the chance of an error at `cost`. The
    one that is best on these very rows would follow their noise, so it is taken only if
    it is clearly better. The blurred chances give a risk that is steadier than a count.
    """
    weight = rating.weight / rating.weight.mean()
    # One wrong row with a huge margin would flatten the curve.
    cap = 1.5 * np.quantile(rating.confidence, 0.75) or np.inf
    capped = np.minimum(rating.confidence, cap)
    scale = capped.std() or 1.0
    scores = rating.confidence / scale
    slope, intercept = _fit_logistic(capped / scale, ~rating.wrong, weight)
    slope = max(slope, _LEAST_SLOPE)
    threshold = (logit(1 - cost) - intercept) / slope

    curve = build_curve(rating.wrong, scores, weight)
    cuts = np.hstack(
        [np.inf, (curve.thresholds[1:] + curve.thresholds[:-1]) / 2, -np.inf]
    )
    best = cuts[np.append(0, curve.errors - cost * curve.coverage).argmin()]
    added = weight * np.subtract(scores >= best, scores >= threshold, dtype=float)
    if added @ (cost - rating.wrong) > _CLEARLY * np.sqrt(
        cost * (1 - cost) * added @ added
    ):
        threshold = best
    return Gate(float(threshold * scale)), expit((scores - threshold) * slope / _BLUR)


def _fit_logistic(scores: NDArray, right: NDArray, weight: NDArray) -> NDArray:
    """Return the slope and the intercept, by Newton's method."""
    features, found = np.vstack([scores, np.ones(len(scores))]), np.zeros(2)
    for _ in range(50):
        proba = expit(found @ features)
        gradient = features @ (weight * (proba - right)) + _RIDGE * found
        curvature = features * (weight * proba * (1 - proba)) @ features.T
        step = np.linalg.solve(curvature + np.diag(_RIDGE), gradient)
        found -= step
        if np.abs(step).max() < 1e-8:
            break
    return found
