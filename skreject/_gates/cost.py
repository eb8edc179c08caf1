"""Chow's rule: give the answer of least expected loss, if that loss is low enough."""

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating, Verdict
from skreject._gates.rounding import NEAR, rounding_error

# A small probability that was computed as 1 - p has more than its share of rounding.
_LOSS_ROUNDING = 10


def by_cost(theta: float, tolerance: float) -> Gate:
    """Return the gate for a confidence that is one minus the expected loss."""
    return Gate(1.0 - theta, tolerance, ceiling=1.0, doubt=theta)


def chows_rule(
    proba: NDArray, theta: float, cost_matrix: NDArray | None, *, quick: bool = False
) -> Verdict:
    """Decide from class probabilities. Of classes that tie, the first is the answer.

    With `quick`, the doubt is left out unless the gate needs it.
    """
    slack = rounding_error(proba)
    if cost_matrix is not None:
        # No term of a loss is negative, so its rounding error is in proportion to it.
        loss, slack = proba @ cost_matrix, _LOSS_ROUNDING * slack
        least = loss.min(axis=1)
        code = (loss <= (least * (1 + slack))[:, None]).argmax(axis=1)
        gate = by_cost(theta, slack * max(theta, NEAR))
        return gate.apply(Rating(code, 1 - least, least, proba))
    if proba.shape[1] == 2:  # NumPy reduces along a short last axis slowly.
        best = np.maximum(*proba.T)
        code = (proba[:, 0] < best - slack).astype(np.intp)
    else:
        best = proba.max(axis=1)
        code = (proba >= (best - slack)[:, None]).argmax(axis=1)
    doubt = None if quick and theta >= 2 * NEAR else others(proba, code, 0).sum(axis=1)
    return by_cost(theta, slack).apply(Rating(code, best, doubt, proba))


def others(scores: NDArray, code: NDArray, filler: float) -> NDArray:
    """Return the scores of each row's other classes, and `filler` for its own."""
    return np.where(np.arange(scores.shape[1]) == code[:, None], filler, scores)
