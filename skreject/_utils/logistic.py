"""Penalised logistic regression whose coefficients can be kept positive.

scikit-learn's cannot bound them, and a negative slope would reverse a ranking.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

#: The least value of a positive coefficient. It is enough to keep rows from tying.
LEAST_POSITIVE = 1e-3
# Newton's method takes about ten steps, so this only ends a run that has gone wrong.
_MAX_STEPS = 100

#: Gives the value, the gradient and the Hessian at a point.
Objective = Callable[[NDArray], tuple[float, NDArray, NDArray]]


def fit_logistic(
    design: NDArray,
    hits: NDArray,
    weights: NDArray,
    penalty: NDArray,
    *,
    prior: NDArray | None = None,
    start: NDArray | None = None,
    positive: slice = slice(0),
) -> NDArray:
    """Return the coefficients c of ``P(hit) = expit(design @ c)``.

    A row has a weight, of which `hits` is the part that hit. The log loss is penalised
    by half of ``(c - prior) @ penalty @ (c - prior)``.
    """
    centre = np.zeros(design.shape[1]) if prior is None else prior

    def objective(coef: NDArray) -> tuple[float, NDArray, NDArray]:
        log_odds = design @ coef
        proba = expit(log_odds)
        pull = penalty @ (coef - centre)
        # This is logaddexp(0, log_odds), in a fraction of its time.
        softplus = log_odds.clip(min=0) + np.log1p(np.exp(-np.abs(log_odds)))
        value = weights @ softplus - hits @ log_odds
        value += (coef - centre) @ pull / 2
        gradient = (weights * proba - hits) @ design + pull
        hessian = (design.T * (weights * proba * (1 - proba))) @ design + penalty
        return value, gradient, hessian

    return minimise(objective, centre if start is None else start, positive)


def minimise(objective: Objective, x: NDArray, positive: slice) -> NDArray:
    """Newton's method on a convex function, keeping some coordinates above zero.

    SciPy's solvers with bounds either ignore the Hessian or stop too early for the
    result to be the same under any order of the classes.
    """
    lowest = np.full(len(x), -np.inf)
    lowest[positive] = LEAST_POSITIVE
    value, gradient, hessian = objective(x)
    for _ in range(_MAX_STEPS):
        step = _newton_step(gradient, hessian, lowest - x)
        if -gradient @ step < 1e-9 * (1 + abs(value)):
            return x + step
        trial = objective(x + step)
        while trial[0] > value and np.abs(step).max() > 1e-12:
            step /= 2
            trial = objective(x + step)
        x = x + step
        value, gradient, hessian = trial
    return x


def _newton_step(gradient: NDArray, hessian: NDArray, least: NDArray) -> NDArray:
    """Minimise the quadratic model within the bounds, as a least-squares problem."""
    ridge = 1e-10 * (1 + hessian.trace()) * np.eye(len(gradient))
    free_step = np.linalg.solve(hessian + ridge, -gradient)
    if (free_step >= least).all():
        return free_step
    root = np.linalg.cholesky(hessian + ridge)
    target = -solve_triangular(root, gradient, lower=True)
    return np.asarray(lsq_linear(root.T, target, (least, np.inf), method="bvls").x)
