"""Chow's rule: reject when the best answer is expected to lose too much."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from skreject._core.decision import final_estimator
from skreject._core.inputs import listing
from skreject._core.loss import check_cost_matrix
from skreject._core.params import (
    check_cost,
    check_n_jobs,
    check_option,
    check_real,
    refuse,
)
from skreject._core.rejector import Verdict, atomic
from skreject.wrappers._base import Wrapper
from skreject.wrappers._confidence import probabilities, rounding_error
from skreject.wrappers._splits import check_folds, make_folds, require_classes
from skreject.wrappers._training import (
    TrainingSet,
    fit_arguments,
    fit_clone,
    routing_enabled,
)


class RejectOptionClassifier(Wrapper):
    """Answer with the class of least expected loss, unless that loss is too high.

    This is Chow's rule. With calibrated probabilities it has the lowest possible
    rejection risk, and its selective risk is at most `theta`. Neither holds for
    a classifier that is not calibrated: set `calibration`, or tune `theta`.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted, or used as it is if it is a ``FrozenEstimator``.
        It needs `predict_proba`, unless `calibration` or `confidence` is set.
    cost : float, default=0.2
        What a rejection really costs, an error costing 1. `score` uses it. To
        search over it, score with a fixed ``make_rejection_scorer(cost=...)``.
    theta : float, default=None
        A row is accepted when its expected loss is at most this. None means `cost`.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[true, predicted]``, in the order of `classes_` and the units
        of `cost`. It replaces the 0/1 loss, also in `score`.
    calibration : {"sigmoid", "isotonic", "temperature"}, default=None
        Calibrate with this method of ``CalibratedClassifierCV``. A frozen model is
        calibrated on all rows, which must not be those that it was fitted on.
    confidence : "auto", callable or LearnedConfidence, default="auto"
        The probability that the answer is right. "auto" is one minus the expected
        loss, and the only choice with a `cost_matrix`. A callable takes
        ``(fitted_estimator, X)`` and rates the estimator's own predictions.
    cv : int, splitter or list of splits, default=5
        The folds for `calibration`. An integer is stratified, and keeps `groups`
        together.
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
    confidence_ : str, callable or LearnedConfidence
        `confidence`, fitted if it is learned.
    theta_ : float
        The level that the rule runs at.
    cost_matrix_ : ndarray of shape (n_classes, n_classes) or None
        `cost_matrix` as an array.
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

    def __init__(
        self,
        estimator: Any,
        *,
        cost: float = 0.2,
        theta: float | None = None,
        cost_matrix: ArrayLike | None = None,
        calibration: str | None = None,
        confidence: Any = "auto",
        cv: Any = 5,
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
        optional = self._learns_nothing and self.calibration is None
        data = self._read(X, y, sample_weight, groups, params, labels_optional=optional)
        self._fit_classifier(data, fit=self._fit_probabilities)
        self.theta_ = float(self.cost if self.theta is None else self.theta)
        self.cost_matrix_ = None
        if self.cost_matrix is not None:
            self.cost_matrix_ = check_cost_matrix(self.cost_matrix, self.classes_)
        return self

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        if self.cost_matrix is None:
            check_cost(self.cost)
        else:
            check_cost_matrix(self.cost_matrix)
            check_real("cost", self.cost, 0)
        if self.theta is not None:
            check_real(
                "theta", self.theta, 0, 1 if self.cost_matrix is None else np.inf
            )
        methods = (None, "sigmoid", "isotonic", "temperature")
        check_option("calibration", self.calibration, methods)
        check_folds(self.cv)
        check_n_jobs(self.n_jobs)
        if self.confidence in ("margin", "entropy"):
            hint = "Chow's rule needs a probability; CoverageThresholdWrapper does not."
            expected = "'auto', a callable or a LearnedConfidence()"
            raise refuse("confidence", expected, self.confidence, hint)
        if self.cost_matrix is not None and self.confidence != "auto":
            hint = "The expected loss needs the probability of every class."
            raise refuse(
                "confidence", "'auto' with a cost_matrix", self.confidence, hint
            )

    def _fit_probabilities(self, data: TrainingSet) -> Any:
        if self.calibration is not None:
            return self._calibrate(data)
        classifier = fit_clone(self.estimator, data)
        if self.confidence == "auto" and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"Chow's rule needs predict_proba, which "
                f"{type(final_estimator(classifier)).__name__} lacks. Set "
                "calibration='sigmoid'."
            )
        return classifier

    def _calibrate(self, data: TrainingSet) -> Any:
        if data.pairwise:
            raise ValueError(
                "calibration cannot split a precomputed (pairwise) X. Fit the "
                "classifier first, freeze it, and calibrate on other rows."
            )
        estimator, arguments = clone(self.estimator), {}
        if self._frozen:
            if set(data.y.tolist()) != set(np.asarray(estimator.classes_).tolist()):
                raise ValueError(
                    f"Calibration needs rows of exactly the model's classes, "
                    f"{listing(estimator.classes_)}, got {listing(np.unique(data.y))}."
                )
            folds = [(np.arange(len(data.y)),) * 2]
        else:
            folds = _calibration_folds(self.cv, data)
            arguments = fit_arguments(estimator, data)
            # Calibration routes strictly, and an unset request means yes to us.
            simple = isinstance(get_routing_for_object(estimator), MetadataRequest)
            if routing_enabled() and simple and "sample_weight" in arguments:
                estimator.set_fit_request(sample_weight=True)
        calibrated = CalibratedClassifierCV(
            estimator,
            method=self.calibration,
            cv=folds,
            n_jobs=self.n_jobs,
            ensemble=True,
        )
        with warnings.catch_warnings():
            # It cannot see weights that go to a Pipeline under a step's name.
            warnings.filterwarnings("ignore", "Since .* accept sample_weight")
            calibrated.fit(
                data.X, data.y, **{"sample_weight": data.weights} | arguments
            )
        # The folds are as long as the training set, and of no further use.
        calibrated.cv = None if self._frozen else len(folds)
        return calibrated

    def _offers(self, method: str) -> bool:
        if self.calibration is not None and not self.__sklearn_is_fitted__():
            return method == "predict_proba"
        return super()._offers(method)

    def _loss_matrix(self) -> NDArray | None:
        return self.cost_matrix_

    def _gate(self, code: NDArray) -> float:
        return 1.0 - self.theta_

    def _judge(self, X: Any) -> Verdict:
        if self.confidence_ == "auto":
            gain = probabilities(self.estimator_, X)
            slack = rounding_error(gain)
            if self.cost_matrix_ is not None:
                gain = 1.0 - gain @ self.cost_matrix_
                slack *= self.cost_matrix_.max()
            code, confidence = _best_column(gain, slack)
        else:
            code, confidence = self._assess(X)
            slack = rounding_error(confidence)
            outside = (confidence < -slack) | (confidence > 1 + slack)
            if outside.any():
                raise ValueError(
                    "Chow's rule needs confidence to be a probability, got "
                    f"{listing(confidence[outside])}. CoverageThresholdWrapper takes "
                    "any score."
                )
        return Verdict(code, confidence, confidence >= self._gate(code) - slack)


def _calibration_folds(cv: Any, data: TrainingSet) -> list[Any]:
    classes, counts = np.unique(data.y, return_counts=True)
    if isinstance(cv, int | np.integer) and counts.min() < cv:
        raise ValueError(
            f"Calibration with cv={cv} needs {cv} rows of each class, but class "
            f"{listing(classes[counts < cv])} has {listing(counts[counts < cv])}. "
            "Lower cv, add rows of that class, or merge it with another."
        )
    folds = make_folds(cv, data)
    for train, test in folds:
        require_classes(data.y, train, "a training fold")
        require_classes(data.y, test, "a calibration fold", at_least=2)
    return folds


def _best_column(gain: NDArray, slack: float) -> tuple[NDArray, NDArray]:
    """Return the first column within rounding of each row's best, and that best."""
    if gain.shape[1] == 2:  # NumPy reduces along a short last axis slowly.
        first, second = gain.T
        best = np.maximum(first, second)
        return (first < best - slack).astype(np.intp), best
    best = gain.max(axis=1)
    return (gain >= (best - slack)[:, None]).argmax(axis=1), best
