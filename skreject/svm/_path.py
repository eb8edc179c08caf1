"""Out-of-fold answers of a whole grid of rejection SVMs.

For each gamma and fold, one `Solver` serves every theta, C and class, and each C starts
from the solution of the one below it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._utils.folds import each_out_of_fold
from skreject._utils.splits import Split
from skreject._utils.threads import slices, threads
from skreject._utils.training import TrainingSet
from skreject.svm._features import FeatureSpace
from skreject.svm._inputs import one_vs_rest, training_rows
from skreject.svm._kernels import Kernel
from skreject.svm._margins import rate_by_margin
from skreject.svm._problem import Loss, Problem, Solution
from skreject.svm._progress import count_bar
from skreject.svm._training import AT_ONCE, Options, Solver, scaling_advice

# A closer solution would change a risk by far less than its sampling error.
_FOLD_TOL = 0.08
_FOLD_STEPS = 50
# Functions that are evaluated together, to share their kernel values, and the most
# weights that linear ones may hold.
_FUNCTIONS = 256
_WEIGHTS = 2**20


def rate_grid(
    machine: Any,
    grid: dict[str, list[Any]],
    data: TrainingSet,
    folds: list[Split],
    seed: int,
) -> Iterator[Rating]:
    """Rate the test rows of all folds, once for each gamma, theta and C in turn.

    `machine` has the other parameters. Every row of a fold has a positive weight.
    """
    classes, codes = np.unique(data.y, return_inverse=True)
    options = Options.of(machine, seed)
    room = options.cache_bytes / AT_ONCE
    options = options._replace(
        tol=_FOLD_TOL, max_iter=_FOLD_STEPS, certify=False, cache_bytes=room
    )
    advise = scaling_advice(data.X, machine.kernel)
    bar = count_bar(
        len(folds) * math.prod(map(len, grid.values())), show=options.verbose
    )

    def fit(gamma: float | None, train: TrainingSet) -> tuple[Solver, list[NDArray]]:
        """Return the solver, and for each setting h's coef in each problem."""
        X = training_rows(train.X, np.arange(len(train.y)), machine.kernel)
        shape = gamma or 1.0, machine.degree, machine.coef0
        kernel = Kernel.for_rows(X, machine.kernel, *shape)
        weights = train.row_weights
        solver = Solver(kernel, X, weights, 1, options, workers, advise, is_shared=True)
        coefs = []
        problems = partial(
            one_vs_rest, codes=train.y, n_classes=len(classes), weights=weights
        )
        for theta in grid["theta"]:
            for solutions in _climb(solver, problems, theta, grid["C"]):
                coefs.append(np.column_stack([each.coef[:, 0] for each in solutions]))
                count()
        return solver, coefs

    with threads(machine.n_jobs) as workers, bar as count:
        fits = [partial(fit, gamma) for gamma in grid["gamma"]]
        side_by_side = partial(workers.map, at_once=AT_ONCE)
        coded = replace(data, y=codes)
        rows, answers = each_out_of_fold(fits, _rate, coded, folds, side_by_side)
    ratings = (
        Rating.join(parts) for each in answers for parts in zip(*each, strict=True)
    )
    weight = data.row_weights[rows]
    return (replace(r, wrong=r.code != codes[rows], weight=weight) for r in ratings)


def _climb(
    solver: Solver,
    problems: Callable[[Loss], list[Problem]],
    theta: float,
    Cs: list[float],
) -> Iterator[list[Solution]]:
    """Yield the solutions at each of these rising values of C."""
    solutions: list[Solution] = []
    for below, C in pairwise([Cs[0], *Cs]):
        # An alpha at its bound tends to stay there, and any other to fall as 1 / C.
        starts = [s._replace(alpha=s.alpha * math.sqrt(below / C)) for s in solutions]
        solutions = solver.solve_all(problems(Loss.rejection(theta, C, C)), starts)
        yield solutions


def _rate(fitted: tuple[Solver, list[NDArray]], X: Any) -> list[Rating]:
    """Rate the rows at each setting."""
    (solver, coefs) = fitted
    ratings = []
    together = _FUNCTIONS
    if isinstance(solver.space, FeatureSpace):  # Each function is as long as a row.
        together = min(together, _WEIGHTS // X.shape[1])
    for part in slices(len(coefs), together // coefs[0].shape[1] + 1):
        _, functions = solver.space.expand(np.hstack(coefs[part]))
        for h in np.hsplit(functions.finite_values(X, n_jobs=1), len(coefs[part])):
            ratings.append(replace(rate_by_margin(h), scores=None))
    return ratings
