"""Chow's rule: give the answer of least expected loss, if that loss is low enough."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating, Verdict
from skreject._gates.rounding import NEAR, rounding_error

# A small probability that was computed as 1 - p has more than its share of rounding.
_LOSS_ROUNDING = 10


def by_cost(theta: float, tolerance: float) -> Gate:
    """Return the gate for a confidence that is one minus the expected loss."""
    return Gate(1.0 - theta, tolerance, ceiling=1.0, doubt=theta)


def by_row_costs(rating: Rating, theta: NDArray, rounding: float) -> Verdict:
    """Decide where each row has its own level, from one minus its expected loss.

    The verdict's confidence is what answering saves. `rounding` is the relative error
    of the probabilities behind the loss.
    """
    loss = 1 - rating.confidence if rating.doubt is None else rating.doubt
    saving = theta - loss
    saving[np.abs(saving) <= _LOSS_ROUNDING * rounding * theta] = 0
    return Gate(0.0).apply(replace(rating, confidence=saving, doubt=None))


def chows_rule(
    proba: NDArray, theta: Any, cost_matrix: NDArray | None, *, quick: bool = False
) -> Verdict:
    """Decide from class probabilities. Of classes that tie, the first is the answer.

    `theta` and `cost_matrix` may have an entry for each row. With `quick`, the doubt is
    left out unless the gate needs it.
    """
    slack, by_row = rounding_error(proba), isinstance(theta, np.ndarray)
    if cost_matrix is not None:
        # No term of a loss is negative, so its rounding error is in proportion to it.
        if cost_matrix.ndim == 2:
            loss = proba @ cost_matrix
        else:
            loss = np.einsum("nt,ntp->np", proba, cost_matrix)
        least, slack = loss.min(axis=1), _LOSS_ROUNDING * slack
        code = (loss <= (least * (1 + slack))[:, None]).argmax(axis=1)
        rating = Rating(code, 1 - least, least, proba)
        if by_row:
            return by_row_costs(rating, theta, rounding_error(proba))
        return by_cost(theta, slack * max(theta, NEAR)).apply(rating)
    if proba.shape[1] == 2:  # NumPy reduces along a short last axis slowly.
        best = np.maximum(*proba.T)
        code = (proba[:, 0] < best - slack).astype(np.intp)
    else:
        best = proba.max(axis=1)
        code = (proba >= (best - slack)[:, None]).argmax(axis=1)
    skips_doubt = quick and not by_row and theta >= 2 * NEAR
    doubt = None if skips_doubt else others(proba, code, 0).sum(axis=1)
    rating = Rating(code, best, doubt, proba)
    if by_row:
        return by_row_costs(rating, theta, slack)
    return by_cost(theta, slack).apply(rating)


def others(scores: NDArray, code: NDArray, filler: float) -> NDArray:
    """Return the scores of each row's other classes, and `filler` for its own."""
    return np.where(np.arange(scores.shape[1]) == code[:, None], filler, scores)
