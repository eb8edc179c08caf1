"""Fitting and evaluating a kernel machine, whatever its loss."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pickle import UnpicklingError
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, compute_class_weight

from skreject._core import params
from skreject._core.bandwidth import resolve_gamma
from skreject._core.inputs import (
    check_target,
    check_weights,
    listing,
    require_two_classes,
    validate_input,
)
from skreject._core.params import optional, rule
from skreject._core.rejector import Rejector, atomic
from skreject._core.tables import as_array, without_duplicates
from skreject._core.warn import warn
from skreject._gates.gate import Gate, Rating, Verdict
from skreject.svm import _reference
from skreject.svm._kernels import SCALE_ADVICE, Kernel
from skreject.svm._problem import Loss, Problem

_FLOATS = [np.float64, np.float32]
_KERNELS = ("rbf", "linear", "poly", "sigmoid", "precomputed")


def _check_kernel(name: str, kernel: Any) -> None:
    if not callable(kernel):
        params.check_option(name, kernel, _KERNELS)


def _check_gamma(name: str, gamma: Any) -> None:
    if isinstance(gamma, str):
        params.check_option(name, gamma, ("scale", "auto", "median"))
    else:
        params.check_positive(name, gamma)


def _check_class_weight(name: str, class_weight: Any) -> None:
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            params.check_real(f"{name}[{label!r}]", weight, 0)
    elif not (class_weight is None or str(class_weight) == "balanced"):
        raise params.refuse(name, "None, 'balanced' or a dict", class_weight)


class KernelMachine(Rejector):
    """The shared part of `KernelRejectionSVM` and `DoubleHingeSVM`."""

    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012
    _parameter_rules = Rejector._parameter_rules | {
        "C": params.check_positive,
        "kernel": _check_kernel,
        "gamma": _check_gamma,
        "degree": rule(params.check_integer, 0),
        "coef0": params.check_real,
        "fit_intercept": params.check_flag,
        "class_weight": _check_class_weight,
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

    theta: float | None
    C: float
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

    def _loss(self, theta: float) -> Loss:
        raise NotImplementedError

    def _label(self, *functions: NDArray) -> tuple[NDArray, NDArray]:
        """Return codes and confidences, from a column of each function a problem."""
        raise NotImplementedError

    @atomic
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
        self.theta_ = params.check_hinge_level(self.cost, self.theta)
        params.check_parameters(self)
        loss, seed = self._loss(self.theta_), params.draw_seed(self.random_state)
        X = self._read(X, np.float64, reset=True)
        y = check_target(y, X.shape[0])
        classes, codes = np.unique(y, return_inverse=True)
        given = check_weights(sample_weight, len(y))
        given = np.ones(len(y)) if given is None else given
        weights = given * self._class_weights(classes, y, given)[codes]
        rows = np.flatnonzero(weights)
        where = "y" if len(rows) == len(y) else "y, without the rows of zero weight,"
        require_two_classes(np.unique(y[rows]), where)
        if self.solver == "cvxopt":
            _reference.check_usable(len(rows))
        X, codes, weights = self._training_rows(X, rows), codes[rows], weights[rows]
        positives = [1] if len(classes) == 2 else range(len(classes))
        problems = {
            f"class {classes[k]}": Problem(
                loss, np.where(codes == k, 1.0, -1.0), weights
            )
            for k in positives
        }
        # Imported here, so that loading a model and predicting never import numba.
        from skreject.svm._compiled import discard_cache
        from skreject.svm._training import Options, train

        options = Options(
            offset=float(self.fit_intercept),
            reference=self.solver == "cvxopt",
            n_components=self.n_components,
            tol=self.tol,
            max_iter=self.max_iter,
            cache_bytes=self.cache_size * 2**20,
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
            # Users expect an exact SVM not to vary from fit to fit.
            seed=0 if self.random_state is None and self.n_components is None else seed,
        )
        kernel = self._fit_kernel(X, given[rows])
        solve = partial(train, kernel, X, problems, self._n_functions, options)
        try:
            result = solve()
        except (EOFError, UnpicklingError):  # A crash left numba's cache half written.
            discard_cache()
            result = solve()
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

    def _read(self, X: Any, dtype: Any, *, reset: bool) -> Any:
        accept_sparse = False if self.kernel == "precomputed" else "csr"
        options = {"accept_sparse": accept_sparse, "dtype": dtype}
        return without_duplicates(validate_input(self, X, reset=reset, **options))

    def _class_weights(self, classes: NDArray, y: NDArray, weights: NDArray) -> NDArray:
        class_weight = self.class_weight
        if isinstance(class_weight, Mapping):
            class_weight = dict(class_weight)
        with np.errstate(divide="ignore"):  # A class may have no weight at all.
            found = compute_class_weight(
                class_weight, classes=classes, y=y, sample_weight=weights
            )
        return np.where(np.isfinite(found), found, 0.0)

    def _training_rows(self, X: Any, rows: NDArray) -> Any:
        """Keep the weighted rows, in the form that is fastest to work on."""
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(
                    f"A precomputed kernel must be square, got shape {X.shape}."
                )
            return X if len(rows) == len(X) else X[np.ix_(rows, rows)]
        X = X if len(rows) == X.shape[0] else X[rows]
        if not sparse.issparse(X):
            return np.ascontiguousarray(X)
        cells = X.shape[0] * X.shape[1]
        small = cells <= 2**22 and X.shape[1] <= 256
        if not callable(self.kernel) and (small or X.nnz >= cells / 4):
            return np.ascontiguousarray(as_array(X))
        return sparse.csr_array(X)

    def _fit_kernel(self, X: Any, weights: NDArray) -> Kernel:
        uses_gamma = self.kernel in ("rbf", "poly", "sigmoid")
        self.gamma_ = resolve_gamma(self.gamma, X, weights) if uses_gamma else None
        gamma, degree = self.gamma_ or 1.0, int(self.degree)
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

    def _evaluate(self, X: Any, *, quick: bool = False) -> NDArray:
        """Return every h, then every g.

        With `quick`, most rows are settled in single precision, and only the close
        calls in double.
        """
        self._check_fitted()
        X = self._read(X, _FLOATS, reset=False)
        error = self._functions.single_precision_error(X.shape[0]) if quick else None
        if error is None:
            values = self._functions(X, self.n_jobs)
        else:
            values = self._functions(X, self.n_jobs, np.float32)
            close = np.flatnonzero(~self._is_clear(values, error))
            values[close] = self._functions(X[close], self.n_jobs)
        if (bad := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            advice = "Scale them as in training."
            raise ValueError(f"The kernel overflows on rows {listing(bad)}. {advice}")
        return values

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        return self._apply_gate(self._evaluate(X, quick=quick))

    def _apply_gate(self, values: NDArray) -> Verdict:
        h, *_ = functions = np.hsplit(values, self._n_functions)
        scores = np.hstack([np.zeros_like(h), h]) if h.shape[1] == 1 else h
        rating = Rating(*self._label(*functions), scores=scores)
        return Gate(self._level, tie_proba=0.0).apply(rating)

    def _is_clear(self, values: NDArray, error: float) -> NDArray:
        """Mark the rows whose prediction no error of this size could change."""
        verdict = self._apply_gate(values)
        h = np.hsplit(values, self._n_functions)[0]
        binary = h.shape[1] == 1
        second, first = np.sort(np.hstack([-h, h]) if binary else h)[:, -2:].T
        with np.errstate(invalid="ignore"):
            label_is_safe = first - second > 2 * error
        if self.reject_label_ is not None:
            # Rejected whichever class comes first, so that the label is never shown.
            label_is_safe |= ~verdict.accepted & (
                binary | (first < self._level - error)
            )
        gate_is_safe = np.abs(verdict.clearance) > error
        return label_is_safe & gate_is_safe & np.isfinite(values).all(axis=1)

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
