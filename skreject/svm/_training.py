"""Choosing how to hold the kernel, and solving every class's problem on it."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from skreject._utils.tables import as_array
from skreject._utils.threads import Workers, threads
from skreject._utils.warn import warn
from skreject.svm import _ascent, _reference
from skreject.svm._expansion import Expansion
from skreject.svm._features import FeatureSpace, NystroemSpace
from skreject.svm._gram import GramSpace
from skreject.svm._kernels import SCALE_ADVICE, Kernel
from skreject.svm._landmarks import spread_landmarks
from skreject.svm._memory import room_for_values
from skreject.svm._problem import Problem, Solution
from skreject.svm._progress import gap_bar
from skreject.svm._trend import Trend

#: The most problems that are solved side by side. Each has its share of the memory,
#: whatever the number of threads.
AT_ONCE = 8
# Beyond this product of C, weight and kernel value, no solver here gets anywhere.
_HOPELESS_SCALE = 1e11
# The landmarks' eigendecomposition is cubic: at this size, minutes and 3 GB.
_MAX_COMPONENTS = 10_000
# A fit is slow if it is still above this gap after so many outer steps. X is unscaled
# if a column's range is this wide, since outliers in standardised ones seldom are.
_SLOW_GAP = 1e-3
_SLOW_STEPS = 20
_WIDE_RANGE = 100


class Options(NamedTuple):
    """The estimator's settings that are not part of the loss or the kernel."""

    offset: float
    reference: bool
    n_components: int | None
    tol: float
    max_iter: int
    cache_bytes: float
    n_jobs: int | None
    verbose: bool
    seed: int
    #: Whether the last gap is taken in double precision.
    certify: bool = True

    @classmethod
    def of(cls, machine: Any, seed: int) -> Self:
        return cls(
            offset=float(machine.fit_intercept),
            reference=machine.solver == "cvxopt",
            n_components=machine.n_components,
            tol=machine.tol,
            max_iter=machine.max_iter,
            cache_bytes=room_for_values(machine.cache_size * 2**20),
            n_jobs=machine.n_jobs,
            verbose=bool(machine.verbose),
            seed=seed,
        )


class Solver:
    """The kernel of some rows, prepared once for any problems on them, from any start.

    `at_once` is the most problems that will be solved side by side, and `is_shared`
    whether there are several in all. `if_slow` is told the gap of one that takes long.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        weights: NDArray,
        at_once: int,
        options: Options,
        workers: Workers,
        if_slow: Callable[[float], None],
        *,
        is_shared: bool,
    ) -> None:
        self._options = options
        self._workers = workers
        self._if_slow = if_slow
        self.space: GramSpace | FeatureSpace
        count = options.n_components
        offset = options.offset
        if count is not None and count < X.shape[0]:
            if count > _MAX_COMPONENTS:
                raise ValueError(
                    f"n_components must be at most {_MAX_COMPONENTS}, got {count}. "
                    "Beyond that, use None: the exact fit."
                )
            rng = np.random.default_rng(options.seed)
            landmarks = np.sort(spread_landmarks(kernel, X, weights, count, rng))
            self.space = NystroemSpace(kernel, X, landmarks, offset, workers)
        elif kernel.function == "linear":
            self.space = FeatureSpace(X, offset, workers)
        else:
            room = options.cache_bytes
            at_once = min(at_once, AT_ONCE)
            self.space = GramSpace(
                kernel,
                X,
                offset,
                room,
                at_once,
                workers,
                is_shared=is_shared,
                certify=options.certify,
            )
        with np.errstate(all="ignore"):  # `solve` names an overflow.
            self._trend = Trend.find(self.space, X.shape[0])

    def solve(
        self,
        problem: Problem,
        start: Solution | None = None,
        report: Callable[[float], None] = lambda gap: None,
    ) -> Solution:
        """Solve to the options' `tol`. Threads may call this side by side."""
        space = self.space
        options = self._options
        C = problem.loss.C.max() * problem.weights.mean()
        if not space.typical_value * C <= _HOPELESS_SCALE:
            raise ValueError(
                f"Kernel values of about {space.typical_value:.2g}, with C times the "
                f"weights at {C:.2g}, are too large a scale to converge. {SCALE_ADVICE}"
            )
        limits: dict[str, Any] = {"tol": options.tol, "max_iter": options.max_iter}
        if options.reference:
            solution = _reference.solve(problem, space, **limits)
            report(solution.gap)
            return solution

        def watch(step: int, gap: float) -> None:
            self._workers.check()
            report(gap)
            if step == _SLOW_STEPS and gap > max(options.tol, _SLOW_GAP):
                self._if_slow(gap)

        limits |= {
            "seed": options.seed,
            "start": start,
            "report": watch,
            "certify": options.certify,
        }
        return _ascent.solve(problem, space, self._trend, **limits)

    def solve_all(
        self,
        problems: Sequence[Problem],
        starts: Sequence[Solution] = (),
        report: Callable[[int, float], None] = lambda problem, gap: None,
    ) -> list[Solution]:
        """Solve the problems of all classes, side by side."""

        def solve(k: int) -> Solution:
            start = starts[k] if starts else None
            return self.solve(problems[k], start, partial(report, k))

        return self._workers.map(solve, range(len(problems)), AT_ONCE)


def scaling_advice(X: Any, kernel: Any) -> Callable[[float], None]:
    """Return what a `Solver` calls when it is slow. It warns once, if X is unscaled."""
    first_call = threading.Lock()

    def advise(gap: float) -> None:
        if kernel == "precomputed" or not first_call.acquire(blocking=False):
            return
        ranges = as_array(X.max(axis=0) - X.min(axis=0)).ravel()
        if ranges.max() > _WIDE_RANGE:
            warn(
                f"The solver is slow, or has stalled: after {_SLOW_STEPS} steps the "
                f"gap is still {gap:.2g}. It goes on, but column {ranges.argmax()} of "
                f"X spans {ranges.max():.3g}. Scaling X, for example with "
                "StandardScaler, can make a fit hundreds of times faster.",
                ConvergenceWarning,
            )

    return advise


def train(
    kernel: Kernel, X: Any, problems: list[Problem], n_functions: int, options: Options
) -> tuple[list[Solution], NDArray, Expansion, bool]:
    """Solve problems that differ only in their signs.

    Returns the solutions, the rows that they rest on, the functions (every h, then
    every g) and whether the kernel was definite.
    """
    count = len(problems)
    weights = problems[0].weights
    bar = gap_bar(count, options.tol, show=options.verbose)
    with threads(options.n_jobs) as workers, bar as report:
        advise = scaling_advice(X, kernel.function)
        solver = Solver(
            kernel, X, weights, count, options, workers, advise, is_shared=count > 1
        )
        solutions = solver.solve_all(problems, report=report)
    coef = [each.coef[:, f] for f in range(n_functions) for each in solutions]
    return solutions, *solver.space.expand(np.column_stack(coef)), solver.space.definite
