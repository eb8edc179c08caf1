"""Chow's rule: reject when the best answer is expected to lose too much."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core import params as checks
from skreject._core.calibration import METHODS, Calibration, calibrate
from skreject._core.costs import (
    check_any_cost,
    check_any_matrix,
    check_cost_matrix,
    cost_matrix_of,
    cost_of,
    or_function,
)
from skreject._core.decision import final_estimator
from skreject._core.inputs import listing
from skreject._core.params import optional, refuse, rule
from skreject._core.precomputed import warn_of_two_orders
from skreject._core.rejector import atomic
from skreject._core.scores import are_probabilities, probabilities
from skreject._core.splits import check_folds
from skreject._core.tables import headers
from skreject._core.training import TrainingSet, fit_clone
from skreject._core.warn import warn
from skreject._gates.cost import by_cost, by_row_costs, chows_rule
from skreject._gates.gate import Verdict
from skreject._gates.rounding import rounding_error
from skreject.wrappers._base import Wrapper
from skreject.wrappers._learned import LearnedConfidence


class RejectOptionClassifier(Wrapper):
    """Answer with the class of least expected loss, unless that loss is too high.

    This is Chow's rule. With calibrated probabilities it has the lowest possible
    rejection risk, and its selective risk is at most `theta`. Neither holds for
    a classifier that is not calibrated: set ``calibration="auto"``.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted, or used as it is if it is a ``FrozenEstimator`` or a
        :class:`PrecomputedClassifier`. It needs `predict_proba`, unless
        `calibration` or `confidence` is set.
    cost : float or callable, default=0.2
        What a rejection really costs, an error costing 1. `score` uses it. To
        search over it, score with a fixed ``make_rejection_scorer(cost=...)``.
        A callable takes X and gives a cost for each row. The confidence is then
        that cost less the expected loss, and is accepted from 0.
    theta : float, default=None
        A row is accepted when its expected loss is at most this. None means `cost`.
    cost_matrix : array-like of shape (n_classes, n_classes) or callable, default=None
        ``cost_matrix[true, predicted]``, in the order of `classes_` and the units
        of `cost`. It replaces the 0/1 loss, also in `score`. A callable takes X and
        gives a matrix for each row, of shape (n_samples, n_classes, n_classes).
    calibration : {"auto", "sigmoid", "isotonic", "temperature"}, default=None
        "auto" picks the simplest correction that held-out rows call for, and fits
        the classifier on all rows. The others are the methods of
        ``CalibratedClassifierCV``, applied to log-odds or margins, and average the
        classifiers of the folds. A frozen model is calibrated on all rows, which
        must not be those that it was fitted on.
    confidence : "auto", callable or LearnedConfidence, default="auto"
        The probability that the answer is right. "auto" is one minus the expected
        loss, and the only choice with a `cost_matrix`. A callable takes
        ``(fitted_estimator, X)`` and rates the estimator's own predictions.
    cv : int, splitter or list of splits, default=5
        The folds for `calibration`. An integer is stratified, and keeps `groups`
        together.
    veto : outlier detector or callable, default=None
        Rows that it flags are rejected, and never reach the classifier. A detector,
        such as :class:`NoveltyDetector`, is cloned and fitted on the training rows
        unless it is frozen. A callable takes X, and gives True for each row to reject.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        The number of calibration folds fitted at once, through joblib.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier, inside a ``CalibratedClassifierCV`` if calibrated.
    calibration_ : str or None
        The method used. "auto" chooses None, "temperature", "offsets" (a
        temperature, and an offset for each class), "matrix" (each class's score
        counts for every class) or "monotone" (a monotone map of the top class's
        probability as well).
    confidence_ : str, callable or LearnedConfidence
        `confidence`, fitted if it is learned.
    veto_ : outlier detector, callable or None
        `veto`, fitted if it is a detector.
    theta_ : float or callable
        The level that the rule runs at.
    cost_matrix_ : ndarray of shape (n_classes, n_classes), callable or None
        `cost_matrix`, as an array unless it is a callable.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns, if the classifier records it.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier
    >>> iris = load_iris()
    >>> X, y = iris.data, iris.target_names[iris.target]
    >>> model = RejectOptionClassifier(GaussianNB(), cost=0.1).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    ['setosa', 'reject', 'virginica']
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    # Without a cost matrix, cost and theta are also held to at most 1.
    _parameter_rules = Wrapper._parameter_rules | {
        "cost": check_any_cost,
        "cost_matrix": check_any_matrix,
        "theta": optional(checks.check_real, 0),
        "calibration": rule(checks.check_option, (None, *METHODS)),
        "cv": check_folds,
        "n_jobs": checks.check_n_jobs,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        theta: float | None = None,
        cost_matrix: ArrayLike | Callable[[Any], ArrayLike] | None = None,
        calibration: str | None = None,
        confidence: Any = "auto",
        cv: Any = 5,
        veto: Any = None,
        reject_label: Any = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cost = cost
        self.theta = theta
        self.cost_matrix = cost_matrix
        self.calibration = calibration
        self.confidence = confidence
        self.cv = cv
        self.veto = veto
        self.reject_label = reject_label
        self.n_jobs = n_jobs

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier, and its calibration if there is one.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.
        y : array-like of shape (n_samples,)
            The labels. Optional if nothing is left to learn about a frozen model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the classifier and the calibration.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay on one side of every split.
        **params : dict
            Passed to the classifier's `fit`.

        Returns
        -------
        self : RejectOptionClassifier
            The fitted estimator.
        """
        self._check_parameters()
        unneeded = not self._learns_from_labels and self.calibration is None
        data = self._read(X, y, sample_weight, groups, params, labels_optional=unneeded)
        calibrations: list[Calibration] = []

        def fit(estimator: Any, data: TrainingSet) -> Any:
            if self.calibration is None:
                return self._fit_uncalibrated(estimator, data)
            calibrations.append(
                calibrate(estimator, data, self.calibration, self.cv, self.n_jobs)
            )
            return calibrations[-1].classifier

        self._set_costs(self._fit_classifier(data, fit=fit).X)
        # The first is of all rows. Any others were for the folds of the confidence.
        self.calibration_ = calibrations[0].method if calibrations else None
        if calibrations and self.confidence == "auto":
            self._warn_if_none_passes(calibrations[0].held_out)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "classes_" in state:
            state = {"calibration_": state["calibration"]} | state
        super().__setstate__(state)

    @property
    def _splits_rows(self) -> bool:
        calibrates = self.calibration is not None and not self._frozen
        return calibrates or isinstance(self.confidence, LearnedConfidence)

    def _check_parameters(self) -> None:
        """Apply the table, and the rules that depend on two parameters."""
        if self.cost_matrix is None:
            or_function(checks.check_cost)("cost", self.cost)
            optional(checks.check_real, 0, 1)("theta", self.theta)
        checks.check_parameters(self)
        if self.confidence in ("margin", "entropy"):
            hint = "Chow's rule needs a probability; CoverageThresholdWrapper does not."
            expected = "'auto', a callable or a LearnedConfidence()"
            raise refuse("confidence", expected, self.confidence, hint)
        if self.cost_matrix is not None and self.confidence != "auto":
            hint = "The expected loss needs the probability of every class."
            expected = "'auto' with a cost_matrix"
            raise refuse("confidence", expected, self.confidence, hint)

    def _set_costs(self, X: Any) -> None:
        """Set the level and the matrix, and try any function on these rows."""
        level: Any = self.cost if self.theta is None else self.theta
        self.theta_ = level if callable(level) else float(level)
        self.cost_matrix_: Any = self.cost_matrix
        cost_matrix_of(self.cost_matrix, X, self.classes_)
        cost = cost_of(self.cost, X)
        if self.cost_matrix is None:
            if np.min(cost) > 1:
                warn(
                    "cost is above 1 in every row, which is more than an error costs, "
                    "so nothing will be rejected. For costs in money, also give a "
                    "cost_matrix."
                )
        elif not callable(self.cost_matrix):
            self.cost_matrix_ = check_cost_matrix(self.cost_matrix, self.classes_)
            if not headers(self.cost_matrix):
                warn_of_two_orders(self.estimator, self.classes_)

    def _takes_stated_confidence(self) -> bool:
        return self.cost_matrix is None and super()._takes_stated_confidence()

    def _fit_uncalibrated(self, estimator: Any, data: TrainingSet) -> Any:
        classifier = fit_clone(estimator, data)
        if self.confidence == "auto" and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"Chow's rule needs predict_proba, which "
                f"{type(final_estimator(classifier)).__name__} lacks. Set "
                "calibration='auto'."
            )
        return classifier

    def _warn_if_none_passes(self, held_out: NDArray) -> None:
        if callable(self.theta_) or callable(self.cost_matrix_):
            return
        verdict = chows_rule(held_out, self.theta_, self.cost_matrix_)
        if not verdict.accepted.any():
            way_out = "" if self.calibration == "auto" else "Try calibration='auto'. "
            warn(
                f"With calibration={self.calibration!r}, none of the {len(held_out)} "
                "held-out rows is answered, so next to every row will be rejected. The "
                f"least expected loss is {1 - verdict.confidence.max():.3g}, and the "
                f"limit is {self.theta_:g}. {way_out}A better classifier, more rows, "
                "or a higher cost or theta would answer more."
            )

    def _offers(self, method: str) -> bool:
        if self.calibration is not None and not self.__sklearn_is_fitted__():
            return method == "predict_proba"
        return super()._offers(method)

    def _judge(self, X: Any, *, quick: bool = False) -> Verdict:
        self._check_fitted()
        if self.confidence_ == "auto":
            proba = probabilities(self.estimator_, self._inputs(X))
            matrix = cost_matrix_of(self.cost_matrix_, X, self.classes_)
            return chows_rule(proba, cost_of(self.theta_, X), matrix, quick=quick)
        rating = self._rate(X)
        if not are_probabilities(confidence := rating.confidence):
            outside = confidence[(confidence < 0) | (confidence > 1)]
            raise ValueError(
                "Chow's rule needs confidence to be a probability, got "
                f"{listing(outside)}. CoverageThresholdWrapper takes any score."
            )
        rounding = rounding_error(confidence)
        if callable(self.theta_):
            return by_row_costs(rating, cost_of(self.theta_, X), rounding)
        return by_cost(self.theta_, rounding).apply(rating)
