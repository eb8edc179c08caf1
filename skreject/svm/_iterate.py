"""The point that the solver has reached, and what `_ascent` can do to it."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skreject.svm._problem import Problem, Solution, Space, relative_gap
from skreject.svm._records import (
    PACE,
    ROW,
    add_values,
    check_in,
    check_out,
    coast,
    survey,
)
from skreject.svm._trend import Trend

# The rate is 3 / age, as in Nesterov's method, and the age grows by one a sweep. It
# begins at these: from nothing, from an earlier solution, and after a reset.
_COLD_AGE = 25
_WARM_AGE = 12
_RESET_AGE = 8
# The least age at which the rate is below 1.
_LEAST_AGE = 4
# A row without coef has no loss, whatever the rounding, if its pieces are below 0 by so
# many times the largest error that the other rows show, and by at least this much.
_SAFETY = 10
_LEAST_SAFE_SLACK = 1e-3
# The mean misfit of a row between corners, whose pieces have a normal error of size 1.
_MISFIT_OF_ERROR = 0.4

# Where the fields of `ROW` are among the columns of the table.
_ALPHA = slice(2, 4)
_COEF = slice(4, 8)
_VALUES = slice(8, 12)
# The coef and the values each have two columns of alpha's own, and two of the mean.
_OWN = slice(0, 2)
_MEAN = slice(2, 4)


class Iterate:
    """Alpha, and the coef and values of its functions and of the mean, at every row.

    They are one table, which compiled code reads as `rows`.
    """

    def __init__(
        self, problem: Problem, space: Space, trend: Trend, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self.space = space
        self.trend = trend
        n_rows = len(problem.signs)
        self.all = np.arange(n_rows)
        #: How far each row's gradient must move before its alpha would. It rests if
        #: that is positive.
        self.slack = np.empty(n_rows)
        #: The mean's coef when its values were last recomputed.
        self.recomputed_at = np.zeros((1, 2))
        #: The largest error that was ever found in its h and g. Rows that were not
        #: recomputed then still have errors of that size.
        self.largest_error = np.zeros(2)

        # These are all views of one table.
        table = np.zeros((n_rows, ROW.itemsize // 8))
        self.alpha = table[:, _ALPHA]
        self.coef = table[:, _COEF]
        self.values = table[:, _VALUES]
        self.rows = table.view(ROW)[:, 0]
        self.rows["y"] = problem.signs
        self.rows["s"] = problem.weights

        # What the sweeps share. Compiled code takes it as an array of one record.
        self.record = np.zeros(1, PACE)
        self.pace = self.record[0]
        loss = problem.loss
        self.pace["a0"], self.pace["b0"] = loss.offsets
        self.pace["ah"], self.pace["ag"] = loss.slopes[0]
        self.pace["bh"], self.pace["bg"] = loss.slopes[1]
        self.pace["Ch"], self.pace["Cg"] = loss.C
        self.pace["draw"] = rng.integers(1, 2**30)
        self.pace["ageing"] = 1 if space.definite else 0
        self.pace["age"] = _COLD_AGE
        self.set_trend_share(trend.share(problem))

    def begin_at(self, start: Solution) -> None:
        coef = self.problem.coef(start.alpha)
        support = np.flatnonzero(start.alpha.any(axis=1))
        self.alpha[:] = start.alpha
        self.coef[:, _OWN] = coef
        self.coef[:, _MEAN] = start.coef
        self.values[:, _OWN] = self.space.apply(self.all, support, coef[support])
        self.values[:, _MEAN] = start.values
        self.pace["age"] = _WARM_AGE

    def solution(self, gap: float, n_iter: int) -> Solution:
        return Solution(
            alpha=self.alpha.copy(),
            coef=self.coef[:, _MEAN].copy(),
            values=self.values[:, _MEAN].copy(),
            objective=self.objective,
            gap=gap,
            n_iter=n_iter,
        )

    def measure_gap(self) -> float:
        """Return the relative gap. Note the objective, the distance and the slack."""
        self.objective, dual, self.distance = survey(self.record, self.rows, self.slack)
        return relative_gap(self.objective, dual)

    def balance_the_gap(self) -> None:
        """Steer the rate until the working set's misfit is twice the distance."""
        if self.pace["misfit"] > 0 and self.distance > 0:
            factor = (self.pace["misfit"] / (2 * self.distance)) ** 0.25
            factor = min(max(factor, 0.5), 2)
            self.pace["age"] = max(self.pace["age"] * factor, _LEAST_AGE)

    def set_trend_share(self, share: float) -> None:
        """Let the steps see this share of the trend."""
        self.pace["share"] = share
        hidden = math.sqrt(1 - share)
        self.rows["anchor"][self.trend.anchors] = hidden * self.trend.coef
        self.rows["trend"] = hidden * self.trend.values

    def raise_trend_share(self, gap: float) -> None:
        """Show the steps more of the trend, if it is most of the gap."""
        along = self.trend.values @ self.coef
        distance = (along[_OWN] - along[_MEAN]) ** 2 @ (0.5 / self.problem.loss.C)
        if distance > 0.7 * gap * self.objective:
            self.set_trend_share(min(3 * self.pace["share"], 1.0))

    def reset_mean(self) -> None:
        # The slack stays the old mean's, which knew better which rows will rest.
        coast(self.rows, 0.0)  # With nothing of it kept, the mean is alpha's own.
        self.pace["age"] = _RESET_AGE

    def blur(self) -> float:
        """Estimate the relative gap that coarse kernel values are hiding.

        Their errors are independent, so each row's pieces are off by their size times
        the norm of the coef's change since the values were last recomputed.
        """
        if not self.space.coarseness:
            return 0.0
        drift = np.linalg.norm(self.coef[:, _MEAN] - self.recomputed_at, axis=0)
        error = self.space.coarseness * np.hypot(*(drift * self.problem.loss.slopes).T)
        weight = self.rows["s"] @ (self.slack == 0)
        return float(_MISFIT_OF_ERROR * error.max() * weight / self.objective)

    def recompute_support(self, apply: Callable[..., NDArray]) -> NDArray:
        """Recompute the values of the rows that have coef, and return those rows."""
        support = np.flatnonzero(np.abs(self.coef) @ np.ones(4))
        values = apply(support, support, self.coef[support])
        errors = np.abs(values - self.values[support])[:, _MEAN]
        self.largest_error = np.fmax(self.largest_error, errors.max(axis=0, initial=0))
        self.values[support] = values
        self.recomputed_at = self.coef[:, _MEAN].copy()
        return support

    def recompute_exactly(self) -> None:
        """Recompute, in double precision, every value that the gap depends on."""
        support = self.recompute_support(self.space.apply_exactly)
        # Errors of that size could hide a loss only where a piece is nearly positive.
        doubt = _SAFETY * np.abs(self.problem.loss.slopes) @ self.largest_error
        pieces = self.problem.pieces(self.values[:, _MEAN])
        is_safe = (pieces < -doubt.clip(min=_LEAST_SAFE_SLACK)).all(axis=1)
        is_safe[support] = True
        if not is_safe.all():
            rows = np.flatnonzero(~is_safe)
            coef = self.coef[support]
            self.values[rows] = self.space.apply_exactly(rows, support, coef)

    def advance(self, is_active: NDArray, n_sweeps: int, enough: float = 0.0) -> None:
        """Sweep over the active rows, then update all rows.

        The sweeps end early if the misfit falls to `enough` times what it was.
        """
        active = self.all[is_active]
        inactive = self.all[~is_active]
        pace = self.pace
        pace["n_sweeps"] = n_sweeps
        pace["goal"] = enough * pace["misfit"]
        if not self.space.definite:  # Momentum diverges where the dual is not concave.
            pace["age"] = 3

        # The sweeps work on copies of the active rows, which lie together in memory.
        copies = np.empty(len(active), ROW)
        check_out(self.record, self.rows, active, copies)
        self.space.sweep(active, self.record, copies)

        # The `sources` are the rows that moved. The others have yet to feel that.
        sources = np.empty_like(active)
        change = np.empty((len(active), 4))
        count = check_in(self.record, self.rows, active, copies, sources, change)
        if count and len(inactive):
            values = self.space.apply(inactive, sources[:count], change[:count])
            add_values(self.rows, inactive, np.ascontiguousarray(values, np.float64))
