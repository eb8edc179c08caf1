"""Fitting and evaluating a kernel machine, whatever its loss."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skreject._base.empty import if_empty, no_margins
from skreject._base.gate import Gate, Rating, Verdict
from skreject._base.rejector import Rejector, fit_method
from skreject._base.schema import is_plain_request
from skreject._utils import params
from skreject._utils.params import optional, rule
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.svm import _inputs, _reference
from skreject.svm._kernels import SCALE_ADVICE, Kernel
from skreject.svm._margins import class_scores, rate_by_margin
from skreject.svm._penalty import choose_C
from skreject.svm._problem import Loss
from skreject.svm._rough import Clearance, values_for_answers
from skreject.svm.bandwidth import resolve_gamma


class KernelMachine(Rejector):
    """The shared part of `KernelRejectionSVM` and `DoubleHingeSVM`."""

    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012
    _parameter_rules = Rejector._parameter_rules | {
        "C": _inputs.check_C,
        "kernel": _inputs.check_kernel,
        "gamma": _inputs.check_gamma,
        "degree": rule(params.check_integer, 0),
        "coef0": params.check_real,
        "fit_intercept": params.check_flag,
        "class_weight": _inputs.check_class_weight,
        "solver": rule(params.check_option, ("auto", "cd", "cvxopt")),
        "n_components": optional(params.check_integer, 1),
        "tol": params.check_positive,
        "max_iter": rule(params.check_integer, 1),
        "cache_size": params.check_positive,
        "n_jobs": params.check_n_jobs,
        "verbose": params.check_verbose,
    }

    #: How many of h and g the loss uses, and the confidence that a row must exceed.
    _n_functions: int
    _level: float
    #: How far a row may move from its neighbour, for ``C="auto"``.
    _reach: float

    theta: float | None
    C: float | str
    kernel: Any
    gamma: float | str
    degree: int
    coef0: float
    fit_intercept: bool
    class_weight: Any
    solver: str
    n_components: int | None
    tol: float
    max_iter: int
    cache_size: float
    n_jobs: int | None
    verbose: int
    random_state: Any

    def _check_combinations(self) -> None:
        params.check_hinge_level(self.cost, self.theta)

    def _loss(self, theta: float, C: float) -> Loss:
        raise NotImplementedError

    def _label(self, *functions: NDArray) -> tuple[NDArray, NDArray]:
        """Return codes and confidences, from a column of each function a problem."""
        raise NotImplementedError

    @fit_method
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine: one problem for two classes, else one for each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, best scaled. For ``kernel="precomputed"``, their kernel matrix.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss, as if the row were repeated.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.theta_ = float(self.cost if self.theta is None else self.theta)
        seed = _inputs.draw_seed(self)
        X = _inputs.read_rows(self, X, reset=True)
        data = TrainingSet.read(X, y, sample_weight, None)
        classes, codes = np.unique(data.y, return_inverse=True)
        given = data.row_weights
        weights = _inputs.with_class_weights(data, self.class_weight)
        rows = np.flatnonzero(weights)
        if self.solver == "cvxopt":
            _reference.check_usable(len(rows))
        X = _inputs.training_rows(X, rows, self.kernel)
        kernel = self._fit_kernel(X, given[rows])
        if isinstance(self.C, str):
            labelled = X, codes[rows], weights[rows]
            self.C_ = choose_C(self._reach, self.theta_, kernel, *labelled)
        else:
            self.C_ = float(self.C)
        loss = self._loss(self.theta_, self.C_)
        problems = _inputs.one_vs_rest(loss, codes[rows], len(classes), weights[rows])
        # Imported here, so that loading a model and answering it never import numba.
        from skreject.svm._training import Options, train

        options = Options.of(self, seed)
        result = train(kernel, X, problems, self._n_functions, options)
        solutions, support, self._functions, definite = result
        self.support_ = rows[support]
        if self.kernel == "precomputed":
            self._functions = replace(self._functions, basis=self.support_)
        self.objective_ = sum(solution.objective for solution in solutions)
        self.dual_gap_ = float(np.max([solution.gap for solution in solutions]))
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self._set_classes(classes)
        self._warn_unless_optimal(definite)
        return self

    def _fit_kernel(self, X: Any, weights: NDArray) -> Kernel:
        uses_gamma = self.kernel in _inputs.KERNELS_WITH_GAMMA
        self.gamma_ = resolve_gamma(self.gamma, X, weights) if uses_gamma else None
        gamma = self.gamma_ or 1.0
        degree = int(self.degree)
        return Kernel.for_rows(X, self.kernel, gamma, degree, float(self.coef0))

    def _warn_unless_optimal(self, definite: bool) -> None:
        if not np.isfinite([self.objective_, self.dual_gap_]).all():
            raise ValueError(f"The kernel overflowed during the fit. {SCALE_ADVICE}")
        if not definite:
            message = (
                "The kernel is indefinite, so the problem is not convex: the fit is at "
                "best a local solution, and dual_gap_ certifies nothing. Prefer a "
                "positive definite kernel, such as 'rbf'."
            )
        elif self.dual_gap_ > self.tol:
            cause = "reached max_iter" if self.n_iter_ >= self.max_iter else "stalled"
            message = (
                f"The solver {cause} after {self.n_iter_} steps, at a relative gap of "
                f"{self.dual_gap_:.2g} (tol={self.tol}). The model is usable but not "
                f"optimal. {SCALE_ADVICE}"
            )
        else:
            return
        warn(message, ConvergenceWarning)

    def _read_request(self, X: Any) -> Any:
        self._check_fitted()
        if is_plain_request(self, X):
            return X
        return _inputs.read_rows(self, X, reset=False)

    def _evaluate(self, X: Any, clearance: Clearance | None = None) -> NDArray:
        """Return every h, then every g. With `clearance`, only answers are exact."""
        X = self._read_request(X)
        if clearance is None:
            return self._functions.finite_values(X, self.n_jobs)
        return values_for_answers(self._functions, X, self.n_jobs, clearance)

    def _clearance(self, values: NDArray) -> NDArray:
        h, *_ = functions = np.hsplit(values, self._n_functions)
        from_level = np.abs(self._label(*functions)[1] - self._level)
        return np.asarray(np.minimum(from_level, rate_by_margin(h).confidence))

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        values = self._evaluate(X, self._clearance if quick else None)
        h, *_ = functions = np.hsplit(values, self._n_functions)
        rating = Rating(*self._label(*functions), scores=class_scores(h))
        return Gate(self._level, tie_proba=0.0).apply(rating)

    @if_empty(no_margins)
    def decision_function(self, X: Any) -> NDArray:
        """Return the classifying function, also for rejected rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. For ``kernel="precomputed"``, their kernel with all
            training rows.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for ``classes_[1]``. With more, a column
            for each class.
        """
        h = np.hsplit(self._evaluate(X), self._n_functions)[0]
        return h[:, 0] if len(self.classes_) == 2 else h

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
