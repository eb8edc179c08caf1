"""Dual coordinate ascent, with momentum and shrinking. `_problem` has the letters.

Coordinate ascent changes one row's alpha at a time, to the best point of its triangle.
A *sweep* does that once for each row of a working set. One outer step of `solve` is:

1. Choose the working set, which is shrinking. A row *rests* if its alpha is in a corner
   of the triangle and would stay there. Most resting rows are left out.
2. Sweep over the working set a few times.
3. Bring the function values of the other rows up to date.
4. Take the duality gap on all rows, and stop if it is small enough.

Plain sweeps crawl along the many flat directions of a kernel matrix. So beside the
functions h and g that alpha gives, their running mean is kept. Once a sweep,

    mean = (1 - rate) * mean + rate * functions(alpha),

and each row's gradient is read at the mean. A change of alpha then moves the gradients
by only `rate` times as much, which makes every step 1 / rate times as long. This
is a proximal step on the primal, or momentum on the dual. The mean is also the better
primal point. So the mean is the answer, and alpha's dual value is its certificate.

The gap is the sum of two parts. The *misfit* says how far each row's alpha is from the
best for its gradient, and the *distance* how far the mean is from alpha's functions.
A lower rate shrinks the first faster, and a higher one the second, so the first steps
adjust it to keep the two in balance.

The mean keeps a trace of every row that alpha ever used. It is reset to alpha's
functions whenever the gap has fallen far, which keeps it sparse and makes the
convergence linear. In one direction the mean follows more slowly: `_trend` says why.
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

# The constants below change the speed, and not the solution. They are rules of thumb,
# whose effect `benchmarks/svm_speed.py` measures.

# The rate is 3 / age, as in Nesterov's method, and the age grows by one a sweep. It
# begins at these: from nothing, from an earlier solution, and after a reset.
_COLD_AGE = 25
_WARM_AGE = 12
_RESET_AGE = 8
# The least age at which the rate is below 1.
_LEAST_AGE = 4
# Later, the misfit always leads, being of first order, and balancing would overshoot.
_BALANCING_STEPS = 8
# The mean is reset at the first of these gaps, and then at each tenfold fall below the
# second.
_FIRST_RESET = 2e-2
_LATER_RESETS = 1e-3
# After more sweeps than this, any working set is out of date.
_MAX_SWEEPS = 32
# From nothing, a first step on so many rows spares most others from ever moving.
_SAMPLE_ROWS = 1024
# A class with under this share of the rows is in that sample whole.
_RARE_SHARE = 1 / 16
# For so many steps, a working set takes in only as many rows as are in use, and so many
# more. That is if under this share of those have an alpha at its upper bound.
_EARLY_STEPS = 3
_EARLY_ROWS = 256
_OVERLAPPING = 0.7
# The resting rows in the working set: this share of the others, and this many more.
_RESERVE_SHARE = 0.05
_RESERVE_ROWS = 64
# A row without coef has no loss, whatever the rounding, if its slack is so many times
# the largest error that the other rows show, and at least this much.
_SAFETY = 10
_LEAST_SAFE_SLACK = 1e-3
# Single precision's errors pile up. Below this gap they are removed more often.
_FINE_GAP = 1e-4
# The solver gives up once the gap has stood still for as many outer steps as it took to
# get there, and this many more.
_PATIENCE = 100

# Where the fields of `ROW` are among the columns of the table.
_ALPHA = slice(2, 4)
_COEF = slice(4, 8)
_VALUES = slice(8, 12)
# The coef and the values each have two columns of alpha's own, and two of the mean.
_OWN = slice(0, 2)
_MEAN = slice(2, 4)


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
    space.begin()
    state = _State(problem, space, trend, np.random.default_rng(seed))
    if start is not None:
        state.begin_at(start)
    elif (sample := state.sample()) is not None:
        state.advance(sample, n_sweeps=8)
    gap = state.measure_gap()
    reset_gap = _FIRST_RESET
    reserve = _RESERVE_SHARE
    best_gap = np.inf
    best_step = 0

    for step in range(1, max_iter + 1):
        previous_gap = gap
        is_active = state.working_set(reserve, is_early=step <= _EARLY_STEPS)
        # The misfit falls much as the gap does, which tells when to stop sweeping.
        enough = 0.8 * tol / max(gap, tol)
        state.advance(is_active, _count_sweeps(step, is_active.sum()), enough)
        gap = state.measure_gap()

        if gap < 0.95 * best_gap:
            best_gap = gap
            best_step = step
        has_stalled = step == 2 * best_step + _PATIENCE
        is_last = step == max_iter or has_stalled or np.isnan(gap)

        # The sweeps work in single precision. Remove their errors now and then, and
        # before any gap that will be reported.
        interval = 4 if gap < _FINE_GAP else 12
        if step % interval == 0 or (certify and (gap <= tol or is_last)):
            state.recompute_exactly()
            gap = state.measure_gap()
        report(step, gap)
        if gap <= tol or is_last:
            break

        # A gap that rises means that resting rows were pushed out of their corners, so
        # the next working set takes in more of them.
        if gap > previous_gap:
            reserve = min(2 * reserve, 1e6)
        else:
            reserve = max(reserve / 1.5, _RESERVE_SHARE)

        if 3 * tol < gap <= reset_gap:
            state.reset_mean()
            reset_gap = min(gap / 10, _LATER_RESETS)
        elif step <= _BALANCING_STEPS:
            state.balance_the_gap()
        else:
            state.raise_trend_share(gap)

    return Solution(
        alpha=state.alpha.copy(),
        coef=state.coef[:, _MEAN].copy(),
        values=state.values[:, _MEAN].copy(),
        objective=state.objective,
        gap=gap,
        n_iter=step,
    )


def _count_sweeps(step: int, n_active: int) -> int:
    """Sweep little at first, while a working set is soon outdated."""
    per_step = 2 if n_active > 1000 else 5
    return min(per_step * step, _MAX_SWEEPS)


class _State:
    """Alpha, and the coef and values of its functions and of the mean, at every row.

    They are one table, which compiled code reads as `rows`.
    """

    def __init__(
        self, problem: Problem, space: Space, trend: Trend, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self.space = space
        self.trend = trend
        self.rng = rng
        n_rows = len(problem.signs)
        self.all = np.arange(n_rows)
        #: How far each row's gradient must move before its alpha would. It rests if
        #: that is positive.
        self.slack = np.empty(n_rows)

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

    def sample(self) -> NDArray | None:
        """Return a mask of the rows to begin with, or None if that would not pay."""
        signs = self.problem.signs
        is_rare = signs == (1 if signs.sum() < 0 else -1)
        order = self.rng.permutation(len(signs))
        most_rare = min(_RARE_SHARE * len(signs), _SAMPLE_ROWS / 2)
        if self.space.is_dear and is_rare.sum() < most_rare:
            return is_rare | (order < min(_SAMPLE_ROWS / 2, len(signs) / 6))
        return order < _SAMPLE_ROWS if len(signs) > 2 * _SAMPLE_ROWS else None

    def working_set(self, reserve: float, *, is_early: bool) -> NDArray:
        """Return a mask of the rows that do not rest, and of the next in line.

        Unless the classes overlap much, most rows that seem restless would rest once
        the worst have moved. So an early working set then no more than about doubles.
        """
        n_restless = np.count_nonzero(self.slack <= 0)
        if is_early and self.space.is_dear:
            total = self.rows["a"] + self.rows["b"]
            n_used = np.count_nonzero(total)
            n_losing = np.count_nonzero(total > 0.99 * self.rows["s"])
            most = int(n_used) + _EARLY_ROWS
            if n_losing < _OVERLAPPING * n_used and n_restless > most:
                return (total > 0) | self._least_slack(most)
        return self._least_slack(int((1 + reserve) * (n_restless + _RESERVE_ROWS)))

    def _least_slack(self, size: int) -> NDArray:
        if size >= len(self.all):
            return np.ones(len(self.all), dtype=bool)
        return ~(self.slack > np.partition(self.slack, size)[size])

    def recompute_exactly(self) -> None:
        """Recompute, in double precision, every value that the gap depends on."""
        used = np.abs(self.coef) @ np.ones(4) != 0
        support = np.flatnonzero(used)
        coef = self.coef[support]
        exact = self.space.apply_exactly(support, support, coef)
        error = np.abs(exact - self.values[support]).max(initial=0)
        self.values[support] = exact
        # Errors of that size could hide a loss only in the rows of little slack.
        doubt = _SAFETY * error * np.abs(self.problem.loss.slopes).sum()
        rows = np.flatnonzero(~used & ~(self.slack > max(doubt, _LEAST_SAFE_SLACK)))
        if rows.size:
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
