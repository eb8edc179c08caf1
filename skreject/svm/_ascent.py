"""Accelerated coordinate ascent on the dual, with shrinking.

A plain sweep, the exact step on each row's triangle, crawls along the many flat
directions of a kernel matrix. So a running mean of alpha's functions is kept,

    mean = (1 - damping) * mean + damping * functions(alpha),

and each sweep reads the pieces at the mean. A change of alpha then moves them by only
`damping` times as much, which makes every step 1 / damping times as long. This is a
proximal step on the primal, or momentum on the dual. The mean is also the better
primal point, so it is the answer, and alpha's dual value is its certificate.

The gap has two parts: the *misfit* of each row's alpha to its pieces at the mean, and
the *distance* between the mean and alpha's functions. Less damping shrinks the first
faster, and more the second, so at first it is steered to level them.

The mean keeps a trace of every row that alpha ever used. It is reset whenever the gap
has fallen far, which keeps it sparse and makes the convergence linear.

One direction is damped more than the others: `_trend` says why.

One outer step sweeps a few times over a working set: the rows that do not rest in a
corner, and those closest to leaving one. It then updates the values of all other rows,
and takes the gap on the full problem.
"""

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

# The damping is 3 / age, and the age grows by one a sweep.
_COLD_AGE, _WARM_AGE, _RESET_AGE, _LEAST_AGE = 25, 12, 8, 4
# Later, the misfit always leads, being of first order, and steering would overshoot.
_STEERED_STEPS = 8
# The mean is reset at the first of these gaps, and then at each tenfold fall below the
# second.
_FIRST_RESET, _LATER_RESETS = 2e-2, 1e-3
_MAX_SWEEPS = 32
# From nothing, a first step on so many rows spares most others from ever moving.
_SAMPLE_ROWS = 1024
# Resting rows in the working set, as a share of the others, and the least number.
_SPARE_SHARE, _SPARE_ROWS = 0.05, 64
# A row with this much slack and no coef has no loss, whatever the rounding.
_SAFE_SLACK = 0.02
# Single precision's errors pile up. Below this gap they are removed more often.
_FINE_GAP = 1e-4
# The gap may stand still for this many outer steps before the solver gives up.
_PATIENCE = 100

# The fields of `ROW` as columns, and the halves of the coef and of the values.
_ALPHA, _COEF, _VALUES = slice(2, 4), slice(4, 8), slice(8, 12)
_OWN, _MEAN = slice(0, 2), slice(2, 4)


def solve(
    problem: Problem,
    space: Space,
    trend: Trend,
    *,
    tol: float,
    max_iter: int,
    seed: int,
    certify: bool = True,
    start: Solution | None = None,
    report: Callable[[int, float], None] = lambda step, gap: None,
) -> Solution:
    """Ascend until the relative gap is at most `tol`, or no longer falls.

    Without `certify`, the last gap may be one of single precision.
    """
    state = _State(problem, space, trend, np.random.default_rng(seed))
    if start is not None:
        state.begin_at(start)
    elif len(problem.signs) > 2 * _SAMPLE_ROWS:
        state.advance(state.sample(), n_sweeps=8)
    gap, reset_gap, spare = state.measure(), _FIRST_RESET, _SPARE_SHARE
    record, record_step = np.inf, 0
    for step in range(1, max_iter + 1):
        active, previous = state.working_set(spare), gap
        # Few sweeps at first, while a large working set is soon outdated.
        n_sweeps = min((2 if active.sum() > 1000 else 5) * step, _MAX_SWEEPS)
        # The misfit falls much as the gap does, which tells when to look again.
        state.advance(active, n_sweeps, enough=0.8 * tol / max(gap, tol))
        gap = state.measure()
        if gap < 0.95 * record:
            record, record_step = gap, step
        last = step in (max_iter, 2 * record_step + _PATIENCE) or np.isnan(gap)
        is_due = step % (4 if gap < _FINE_GAP else 12) == 0
        if is_due or (certify and (gap <= tol or last)):
            state.refresh()
            gap = state.measure()
        report(step, gap)
        if gap <= tol or last:
            break
        # A gap that rises means that resting rows were pushed out of their corners.
        rose = gap > previous
        spare = min(2 * spare, 1e6) if rose else max(spare / 1.5, _SPARE_SHARE)
        if 3 * tol < gap <= reset_gap:
            state.reset_mean()
            reset_gap = min(gap / 10, _LATER_RESETS)
        elif step <= _STEERED_STEPS:
            state.steer()
        else:
            state.loosen(gap)
    mean = state.coef[:, _MEAN].copy(), state.values[:, _MEAN].copy()
    return Solution(state.alpha.copy(), *mean, state.objective, gap, step)


class _State:
    """Alpha, and the coef and values of its functions and of the mean, at every row.

    They are one table, which compiled code reads as `rows`.
    """

    def __init__(
        self, problem: Problem, space: Space, trend: Trend, rng: np.random.Generator
    ) -> None:
        self.problem, self.space, self.trend, self.rng = problem, space, trend, rng
        self.all = np.arange(len(problem.signs))
        self.table = np.zeros((len(self.all), ROW.itemsize // 8))
        self.alpha, self.coef = self.table[:, _ALPHA], self.table[:, _COEF]
        self.values, self.rows = self.table[:, _VALUES], self.table.view(ROW)[:, 0]
        self.rows["y"], self.rows["s"] = problem.signs, problem.weights
        self.slack, self.record = np.empty(len(self.all)), np.zeros(1, PACE)
        loss, self.pace = problem.loss, self.record[0]
        self.record.view(np.float64)[:8] = *loss.offsets, *loss.slopes.flat, *loss.C
        self.pace["draw"] = rng.integers(1, 2**30)
        self.pace["ageing"] = space.definite
        self.pace["age"] = _COLD_AGE
        self.restrain(trend.share(problem))

    def begin_at(self, start: Solution) -> None:
        coef = self.problem.coef(start.alpha)
        support = np.flatnonzero(start.alpha @ np.ones(2))
        self.alpha[:] = start.alpha
        self.coef[:, _OWN], self.coef[:, _MEAN] = coef, start.coef
        self.values[:, _OWN] = self.space.apply(self.all, support, coef[support])
        self.values[:, _MEAN], self.pace["age"] = start.values, _WARM_AGE

    def measure(self) -> float:
        """Return the relative gap. Note the objective, the distance and the slack."""
        self.objective, dual, self.distance = survey(self.record, self.rows, self.slack)
        return relative_gap(self.objective, dual)

    def steer(self) -> None:
        """Change the damping towards that which levels the two parts of the gap."""
        if self.pace["misfit"] > 0 and self.distance > 0:
            factor = (self.pace["misfit"] / (2 * self.distance)) ** 0.25
            self.pace["age"] = max(
                self.pace["age"] * min(max(factor, 0.5), 2), _LEAST_AGE
            )

    def restrain(self, share: float) -> None:
        """Let the steps see this share of the trend."""
        self.pace["share"], hidden = share, math.sqrt(1 - share)
        self.rows["anchor"][self.trend.anchors] = hidden * self.trend.coef
        self.rows["trend"] = hidden * self.trend.values

    def loosen(self, gap: float) -> None:
        """Show the steps more of the trend, if it is most of the gap."""
        along = self.trend.values @ self.coef
        distance = (along[_OWN] - along[_MEAN]) ** 2 @ (0.5 / self.problem.loss.C)
        if distance > 0.7 * gap * self.objective:
            self.restrain(min(3 * self.pace["share"], 1.0))

    def reset_mean(self) -> None:
        # The slack stays the old mean's, which knew better which rows will rest.
        coast(self.rows, 0.0)
        self.pace["age"] = _RESET_AGE

    def sample(self) -> NDArray:
        """Return a mask of random rows."""
        return self.rng.permutation(len(self.all)) < _SAMPLE_ROWS

    def working_set(self, spare: float) -> NDArray:
        """Return a mask of the rows that do not rest, and of the next in line."""
        size = int((1 + spare) * (np.count_nonzero(self.slack <= 0) + _SPARE_ROWS))
        if size >= len(self.all):
            return np.ones(len(self.all), dtype=bool)
        return ~(self.slack > np.partition(self.slack, size)[size])

    def refresh(self) -> None:
        """Recompute, in double precision, every value that the gap depends on."""
        used = np.abs(self.coef) @ np.ones(4) != 0
        support, matters = np.flatnonzero(used), used | (self.slack < _SAFE_SLACK)
        rows, coef = np.flatnonzero(matters), self.coef[support]
        exact = self.space.apply_exactly(rows, support, coef)
        error = np.abs(exact - self.values[rows]).max(initial=0)
        self.values[rows] = exact
        if error * np.abs(self.problem.loss.slopes).sum() > _SAFE_SLACK / 4:
            rows = np.flatnonzero(~matters)
            self.values[rows] = self.space.apply_exactly(rows, support, coef)

    def advance(self, is_active: NDArray, n_sweeps: int, enough: float = 0.0) -> None:
        """Sweep over the active rows, then update all rows.

        The sweeps end early if the misfit falls to `enough` times what it was.
        """
        active, resting, pace = self.all[is_active], self.all[~is_active], self.pace
        pace["n_sweeps"], pace["goal"] = n_sweeps, enough * pace["misfit"]
        if not self.space.definite:  # Momentum diverges where the dual is not concave.
            pace["age"] = 3
        copies = np.empty(len(active), ROW)
        check_out(self.record, self.rows, active, copies)
        self.space.sweep(active, self.record, copies)
        sources, change = np.empty_like(active), np.empty((len(active), 4))
        count = check_in(self.record, self.rows, active, copies, sources, change)
        if count and len(resting):
            values = self.space.apply(resting, sources[:count], change[:count])
            add_values(self.rows, resting, np.ascontiguousarray(values, np.float64))
