"""Chow's rule: give the answer of least expected loss, if that loss is low enough."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating, Verdict, others
from skreject._base.rounding import NEAR, rounding_error

# A small probability that was computed as 1 - p has more than its share of rounding.
# So a loss is allowed one more decimal digit of it.
_LOSS_ROUNDING = 10


def least_loss(
    proba: NDArray, cost_matrix: NDArray | None, *, with_doubt: bool = True
) -> Rating:
    """Rate each row's best answer, with one minus its expected loss as the confidence.

    Of classes that tie, the first is the answer. There may be a matrix for each row.
    """
    slack = rounding_error(proba)
    if cost_matrix is not None:
        if cost_matrix.ndim == 2:
            loss = proba @ cost_matrix
        else:
            loss = np.einsum("nt,ntp->np", proba, cost_matrix)
        least = loss.min(axis=1)
        # No term of a loss is negative, so its rounding error is in proportion to it.
        is_best = loss <= (least * (1 + _LOSS_ROUNDING * slack))[:, None]
        return Rating(is_best.argmax(axis=1), 1 - least, least, proba)
    if proba.shape[1] == 2:  # NumPy reduces along a short last axis slowly.
        first = proba[:, 0]
        best = np.maximum(first, proba[:, 1])
        code = (first < best - slack).astype(np.intp)
    else:
        best = np.maximum.reduce(proba, axis=1)
        code = (proba >= (best - slack)[:, None]).argmax(axis=1)
    doubt = others(proba, code, 0).sum(axis=1) if with_doubt else None
    return Rating(code, best, doubt, proba)


def by_cost(theta: float, source: NDArray, *, has_matrix: bool = False) -> Gate:
    """Return the gate that passes an expected loss of at most theta.

    `source` holds the probabilities behind the loss, whose precision sets the ties.
    """
    tolerance = rounding_error(source)
    if has_matrix:
        tolerance = _LOSS_ROUNDING * tolerance * max(theta, NEAR)
    return Gate(1.0 - theta, tolerance, ceiling=1.0, doubt=theta)


def as_saving(rating: Rating, theta: NDArray, source: NDArray) -> Rating:
    """Rate rows that each have their own theta by what an answer saves.

    A saving of 0 or more passes. `source` is as in `by_cost`.
    """
    loss = 1 - rating.confidence if rating.doubt is None else rating.doubt
    saving = theta - loss
    saving[np.abs(saving) <= _LOSS_ROUNDING * rounding_error(source) * theta] = 0
    return replace(rating, confidence=saving, doubt=None)


def chows_rule(proba: NDArray, theta: float, cost_matrix: NDArray | None) -> Verdict:
    """Decide from class probabilities."""
    gate = by_cost(theta, proba, has_matrix=cost_matrix is not None)
    return gate.apply(least_loss(proba, cost_matrix))
