"""Accelerated coordinate ascent on the dual, with shrinking.

A plain sweep, the exact step on each row's triangle, crawls along the many flat
directions of a kernel matrix. So a running mean of alpha's functions is kept,

    mean = (1 - damping) * mean + damping * functions(alpha),

and each sweep reads the pieces at the mean. A change of alpha then moves them by only
`damping` times as much, which makes every step 1 / damping times as long. This is a
proximal step on the primal, or momentum on the dual. The mean is also the better
primal point, so it is the answer, and alpha's dual value is its certificate.

The mean keeps a trace of every row that alpha ever used. It is reset whenever the gap
has fallen tenfold, which keeps it sparse and makes the convergence linear.

One outer step sweeps a few times over a working set: the rows that do not rest in a
corner, and those closest to leaving one. It then updates the values of all other rows,
and takes the gap on the full problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject.svm._problem import Problem, Solution, Space, relative_gap

_RESTART_GAIN = 10.0
# The damping is 3 / age, and the age grows by one a sweep. From a good start the mean
# has less far to go, so it begins older and steadier.
_COLD_AGE, _WARM_AGE = 20, 80
_MAX_SWEEPS = 16
# Resting rows in the working set, as a share of the others, and the least number.
_SPARE_SHARE, _SPARE_ROWS = 0.25, 64
# A row with this much slack and no coef has no loss, whatever the rounding.
_SAFE_SLACK = 0.02
# Below this gap, single precision's errors would pile up faster than it falls.
_ROUNDING_GAP = 1e-4
# The gap may stand still for this many outer steps before the solver gives up.
_PATIENCE = 200

_ALPHA, _MEAN = slice(0, 2), slice(2, 4)


class Start(NamedTuple):
    """A feasible alpha, and any functions near the optimum with their values."""

    alpha: NDArray
    coef: NDArray
    values: NDArray


def solve(
    problem: Problem,
    space: Space,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    start: Start | None = None,
    report: Callable[[float], None] = lambda gap: None,
) -> Solution:
    """Ascend until the relative gap is at most `tol`, or no longer falls."""
    state = _State(problem, space, start)
    # A warm mean is sparse already, and a reset would only disturb it.
    restart_gap = 1.0 if start is None else 1e-2
    spare, previous, record, record_step = _SPARE_SHARE, np.inf, np.inf, 0
    for step in range(1, max_iter + 1):
        active = state.working_set(spare)
        # Few sweeps at first, while the working set is large and soon outdated.
        ramp = 2 if start is None and len(active) > 1000 else 6
        state.advance(active, min(ramp * step, _MAX_SWEEPS), rng)
        objective, gap = state.measure()
        if gap < 0.95 * record:
            record, record_step = gap, step
        last = step in (max_iter, 2 * record_step + _PATIENCE) or np.isnan(gap)
        if gap <= tol or last or (gap < _ROUNDING_GAP and step % 4 == 0):
            state.refresh()
            objective, gap = state.measure()
        report(gap)
        if gap <= tol or last:
            break
        # A gap that rises means that resting rows were pushed out of their corners.
        spare = (
            min(2 * spare, 1e6) if gap > previous else max(spare / 1.5, _SPARE_SHARE)
        )
        previous = gap
        if 3 * tol < gap <= restart_gap / _RESTART_GAIN:
            state.restart()
            restart_gap, previous = gap, np.inf
    return Solution(state.alpha, state.mean, objective, gap, step)


class _State:
    """Alpha, the mean's coef, and the values of both at every row."""

    def __init__(self, problem: Problem, space: Space, start: Start | None) -> None:
        self.problem, self.space = problem, space
        self.rows = np.arange(len(problem.signs))
        self.values = np.zeros((len(self.rows), 4))
        if start is None:
            self.alpha, self.mean = np.zeros((2, len(self.rows), 2))
            self.age = _COLD_AGE
        else:
            self.alpha, self.mean = start.alpha.copy(), start.coef.copy()
            support = np.flatnonzero(self.alpha.any(axis=1))
            coef = problem.coef(self.alpha[support], support)
            self.values[:, _ALPHA] = space.apply(self.rows, support, coef)
            self.values[:, _MEAN] = start.values
            self.age = _WARM_AGE

    def restart(self) -> None:
        self.mean = self.problem.coef(self.alpha)
        self.values[:, _MEAN] = self.values[:, _ALPHA]
        self.age = _COLD_AGE

    def measure(self) -> tuple[float, float]:
        """Return the mean's objective, and the relative gap."""
        primal = self.problem.primal(self.mean, self.values[:, _MEAN])
        dual = self.problem.dual(self.alpha, self.values[:, _ALPHA])
        return primal, relative_gap(primal, dual)

    def working_set(self, spare: float) -> NDArray:
        slack = self.problem.slack(self.alpha, self.values[:, _MEAN])
        size = int((1 + spare) * ((slack <= 0).sum() + _SPARE_ROWS))
        if size >= len(slack):
            return self.rows
        return np.sort(np.argpartition(slack, size)[:size])

    def refresh(self) -> None:
        """Recompute, in double precision, every value that the gap depends on."""
        coef = np.hstack([self.problem.coef(self.alpha), self.mean])
        slack = self.problem.slack(self.alpha, self.values[:, _MEAN])
        matters = coef.any(axis=1) | (slack < _SAFE_SLACK)
        exact = self.space.apply_exactly(self.rows[matters], coef)
        error = np.abs(exact - self.values[matters]).max(initial=0)
        self.values[matters] = exact
        if error * np.abs(self.problem.loss.slopes).sum() > _SAFE_SLACK / 4:
            self.values[~matters] = self.space.apply_exactly(self.rows[~matters], coef)

    def advance(self, active: NDArray, n_sweeps: int, rng: np.random.Generator) -> None:
        """Sweep over the active rows, then update all rows."""
        problem = self.problem
        sweep = self.space.restrict(active, n_sweeps)
        signs, weights = problem.signs[active], problem.weights[active]
        alpha, before = self.alpha[active], self.alpha[active]
        at_alpha, at_mean = (self.values[active, h].copy() for h in (_ALPHA, _MEAN))
        drift, kept = np.zeros_like(alpha), 1.0
        for _ in range(n_sweeps):
            # Momentum diverges where the dual is not concave.
            damping = 3 / self.age if self.space.definite else 1.0
            self.age += 1
            at_mean += damping * (at_alpha - at_mean)
            table, order = problem.loss.table(damping), rng.permutation(len(active))
            moved = sweep(table, signs, weights, alpha, at_mean, order)
            moved = np.ascontiguousarray(moved, dtype=np.float64)
            at_mean += moved
            at_alpha += moved / damping
            drift += damping * (alpha - before - drift)
            kept *= 1 - damping
        # Had alpha stood still, the mean would have neared it. `drift` is the rest.
        self.mean = kept * self.mean + (1 - kept) * problem.coef(self.alpha)
        self.values[:, _MEAN] *= kept
        self.values[:, _MEAN] += (1 - kept) * self.values[:, _ALPHA]
        change = np.hstack([problem.coef(d, active) for d in (alpha - before, drift)])
        self.alpha[active] = alpha
        self.mean[active] += change[:, _MEAN]
        self.values[active] = np.hstack([at_alpha, at_mean])
        resting, changed = np.delete(self.rows, active), change.any(axis=1)
        if resting.size and changed.any():
            self.values[resting] += self.space.apply(
                resting, active[changed], change[changed]
            )
