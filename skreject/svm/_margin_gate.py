"""The gate of least rejection risk on margins, which are at least 0.

A logistic curve gives the chance that a label is right, and the threshold is where that
is 1 - cost. The threshold that does best on these very rows is noisier, and is used
only if it beats the curve's by three standard errors.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skreject._base.gate import Gate, Rating
from skreject._utils.logistic import fit_logistic
from skreject._utils.sample import Sample
from skreject.metrics.curve import build_curve

# These four are rules of thumb, whose effect `benchmarks/svm_quality.py` measures.

# Penalties on the slope and the intercept, which keep them finite if no row is wrong.
_RIDGE = np.diag([0.3, 0.01])
# A flatter curve would put the threshold at infinity, or reverse the ranking.
_LEAST_SLOPE = 0.05
# By so many standard errors the rows must contradict the logistic curve.
_CLEARLY = 3.0
# In log-odds, about how far a row's score moves when the model is fitted again.
_BLUR = 0.4


def by_margin(
    rating: Rating, cost: float, groups: NDArray | None = None
) -> tuple[Gate, NDArray]:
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

    design = np.column_stack([capped / scale, np.ones(len(scores))])
    slope, intercept = fit_logistic(design, weight * ~rating.wrong, weight, _RIDGE)
    slope = max(slope, _LEAST_SLOPE)
    threshold = (logit(1 - cost) - intercept) / slope

    best = _least_risk_cut(scores, rating.wrong, weight, cost)
    # 1 for a row that only the best cut answers, and -1 for one that only it rejects.
    change = np.subtract(scores >= best, scores >= threshold, dtype=float)
    gain = change * (cost - rating.wrong)
    variance = change**2 * cost * (1 - cost)
    if Sample.of(weight, groups).is_clear_gain(gain, _CLEARLY, variance):
        threshold = best
    return Gate(float(threshold * scale)), expit((scores - threshold) * slope / _BLUR)


def _least_risk_cut(
    scores: NDArray, wrong: NDArray, weight: NDArray, cost: float
) -> float:
    curve = build_curve(wrong, scores, weight)
    midpoints = (curve.thresholds[1:] + curve.thresholds[:-1]) / 2
    cuts = np.hstack([np.inf, midpoints, -np.inf])
    added_risk = np.append(0, curve.errors - cost * curve.coverage)
    return float(cuts[added_risk.argmin()])
