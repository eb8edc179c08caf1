"""Choosing how to hold the kernel, and solving every class's problem on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject.svm import _ascent, _reference
from skreject.svm._expansion import Expansion
from skreject.svm._features import FeatureSpace, NystroemSpace
from skreject.svm._gram import GramSpace
from skreject.svm._kernels import SCALE_ADVICE, Kernel
from skreject.svm._landmarks import random_landmarks, spread_landmarks
from skreject.svm._problem import Problem, Solution
from skreject.svm._progress import gap_bar
from skreject.svm._threads import Run, threads

# Beyond this product of C, weight and kernel value, no solver here gets anywhere.
_HOPELESS_SCALE = 1e11
# The landmarks' eigendecomposition is cubic: at this size, minutes and 3 GB.
_MAX_COMPONENTS = 10_000
# From so many rows on, an exact fit starts from a rough one on Nystroem features.
_SKETCH_FROM = 3000
_SKETCH_TOL, _SKETCH_STEPS = 1e-2, 20


@dataclass(frozen=True)
class Options:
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


def train(
    kernel: Kernel,
    X: Any,
    problems: dict[str, Problem],
    n_functions: int,
    options: Options,
) -> tuple[list[Solution], NDArray, Expansion, bool]:
    """Solve problems that differ only in their signs.

    Returns the solutions, the rows that they rest on, the functions (every h, then
    every g) and whether the kernel was definite.
    """
    first = next(iter(problems.values()))
    rng = np.random.default_rng(options.seed)
    limits: dict[str, Any] = {"tol": options.tol, "max_iter": options.max_iter}
    solved = {}
    with threads(options.n_jobs) as run:
        space, sketch = _spaces(kernel, X, first, len(problems), options, rng, run)
        # They share `rng` and a cache, so their order must not depend on their names.
        for title, problem in sorted(
            problems.items(), key=lambda p: p[1].signs.argmax()
        ):
            with gap_bar(title, options.tol, show=options.verbose) as report:
                if options.reference:
                    solution = _reference.solve(problem, space, **limits)
                    report(solution.gap)
                else:
                    start = _rough_start(problem, sketch, rng) if sketch else None
                    solution = _ascent.solve(
                        problem, space, rng=rng, start=start, report=report, **limits
                    )
            solved[title] = solution
        solutions = [solved[title] for title in problems]
        coef = [
            solution.coef[:, f] for f in range(n_functions) for solution in solutions
        ]
        return solutions, *space.expand(np.column_stack(coef)), space.definite


def _spaces(
    kernel: Kernel,
    X: Any,
    problem: Problem,
    n_problems: int,
    options: Options,
    rng: np.random.Generator,
    run: Run,
) -> tuple[GramSpace | FeatureSpace, NystroemSpace | None]:
    """Return the space to solve in, and a cheap one to start from if that pays."""
    n_rows, weights = X.shape[0], problem.weights

    def nystroem(landmarks: NDArray) -> NystroemSpace:
        return NystroemSpace(kernel, X, np.sort(landmarks), options.offset, run)

    space: GramSpace | FeatureSpace
    rank = 0
    if options.n_components is not None and options.n_components < n_rows:
        if options.n_components > _MAX_COMPONENTS:
            raise ValueError(
                f"n_components must be at most {_MAX_COMPONENTS}, got "
                f"{options.n_components}. Beyond that, use None: the exact fit."
            )
        space = nystroem(
            spread_landmarks(kernel, X, weights, options.n_components, rng)
        )
    elif kernel.function == "linear":
        space = FeatureSpace(X, options.offset, run)
    else:
        if n_rows >= _SKETCH_FROM and not options.reference:
            # The features count against the cache.
            rank = int(
                min(np.clip(n_rows // 64, 128, 600), options.cache_bytes / 8 / n_rows)
            )
        room = options.cache_bytes - 4 * rank * n_rows
        space = GramSpace(kernel, X, options.offset, room, n_problems, run)
    C = problem.loss.C.max() * weights.mean()
    if not space.typical_value * C <= _HOPELESS_SCALE:
        raise ValueError(
            f"Kernel values of about {space.typical_value:.2g}, with C times the "
            f"weights at {C:.2g}, are too large a scale to converge. {SCALE_ADVICE}"
        )
    if rank < 32 or not space.definite:
        return space, None
    return space, nystroem(random_landmarks(weights, rank, rng))


def _rough_start(
    problem: Problem, sketch: NystroemSpace, rng: np.random.Generator
) -> _ascent.Start:
    rough = _ascent.solve(
        problem, sketch, tol=_SKETCH_TOL, max_iter=_SKETCH_STEPS, rng=rng
    )
    landmarks, functions = sketch.expand(rough.coef)
    coef = np.zeros_like(rough.coef)
    coef[landmarks] = functions.coef
    values = sketch.apply_exactly(np.arange(len(coef)), rough.coef)
    return _ascent.Start(rough.alpha, coef, values)
