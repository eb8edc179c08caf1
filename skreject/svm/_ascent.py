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

The sweeps read rounded kernel values, whose error in h and g is proportional to how far
the coef has moved since those were last recomputed. The moves shrink with the gap, so
recomputing now and then removes the error. That is iterative refinement, and it lets a
fit begin on *coarse* values of only 16 bits.
"""

from collections.abc import Callable

import numpy as np

from skreject.svm._iterate import Iterate
from skreject.svm._problem import Problem, Solution, Space
from skreject.svm._trend import Trend
from skreject.svm._working_set import first_sample, working_set

# The constants below change the speed, and not the solution. They are rules of thumb,
# whose effect `benchmarks/svm_speed.py` measures.

# Later, the misfit always leads, being of first order, and balancing would overshoot.
_BALANCING_STEPS = 8
# The mean is reset at the first of these gaps, and then at each tenfold fall below the
# second.
_FIRST_RESET = 2e-2
_LATER_RESETS = 1e-3
# After more sweeps than this, any working set is out of date.
_MAX_SWEEPS = 32
# The resting rows in the working set, as a share of the others.
_RESERVE_SHARE = 0.05
# Single precision's errors pile up. Below this gap they are removed more often.
_FINE_GAP = 1e-4
# Those of coarse values are removed once they may hide both of these shares.
_BLUR_OF_GAP = 0.05
_BLUR_OF_TOL = 0.5
# The solver gives up once the gap has stood still for as many outer steps as it took to
# get there, and this many more.
_PATIENCE = 100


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
    rng = np.random.default_rng(seed)
    state = Iterate(problem, space, trend, rng)
    if start is not None:
        state.begin_at(start)
    elif (
        sample := first_sample(problem.signs, rng, is_dear=space.is_dear)
    ) is not None:
        state.advance(sample, n_sweeps=8)
    gap = state.measure_gap()
    reset_gap = _FIRST_RESET
    reserve = _RESERVE_SHARE
    best_gap = np.inf
    best_step = 0
    largest = 0

    for step in range(1, max_iter + 1):
        previous_gap = gap
        is_active = working_set(
            state.alpha, state.slack, reserve, is_dear=space.is_dear
        )
        largest = max(largest, is_active.sum())
        if largest >= space.all_from:
            is_active[:] = True
        # The misfit falls much as the gap does, which tells when to stop sweeping.
        enough = 0.8 * tol / max(gap, tol)
        n_sweeps = _count_sweeps(step, is_active.sum(), is_dear=space.is_dear)
        state.advance(is_active, n_sweeps, enough)
        gap = state.measure_gap()

        if gap < 0.95 * best_gap:
            best_gap = gap
            best_step = step
        has_stalled = step == 2 * best_step + _PATIENCE
        is_last = step == max_iter or has_stalled or np.isnan(gap)

        # The sweeps work in single precision. Remove their errors now and then, and
        # before any gap that will be reported.
        interval = 4 if gap < _FINE_GAP else 12
        if step % interval == 0:
            space.refine()  # Coarse values may be what has kept the fit so long.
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
        if state.blur() > max(_BLUR_OF_GAP * gap, _BLUR_OF_TOL * tol):
            state.recompute_support(space.apply)

    return state.solution(gap, n_iter=step)


def _count_sweeps(step: int, n_active: int, *, is_dear: bool) -> int:
    """Sweep little at first, while a working set is soon outdated.

    Dear values make a further step dear, so there the sweeps grow faster.
    """
    count = step * (2 if n_active > 1000 else 5)
    if is_dear:
        count = max(count, step + step**2 // 2 + 1)
    return min(count, _MAX_SWEEPS)
