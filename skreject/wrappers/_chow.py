"""Chow's rule: reject when the best answer is expected to lose too much."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.costs import (
    check_any_cost,
    check_any_matrix,
    check_cost_matrix,
    cost_matrix_of,
    cost_of,
    or_function,
)
from skreject._base.fitting import fit_clone
from skreject._base.gate import Gate, Rating, Verdict
from skreject._base.holder import read_fitted
from skreject._base.rejector import Rejector
from skreject._base.stand_in import scores_answers
from skreject._base.unwrapping import final_estimator
from skreject._utils import params as checks
from skreject._utils.params import optional, refuse, rule
from skreject._utils.rows import counted_as
from skreject._utils.splits import check_folds
from skreject._utils.tables import headers
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.calibration.classifier import without_map
from skreject.calibration.cut_offs import CutOffs, find_cut_offs
from skreject.calibration.fitting import METHODS, Calibration, calibrate
from skreject.outputs.precomputed import chance_of_right, refuse_two_orders
from skreject.wrappers._expected_loss import ExpectedLoss
from skreject.wrappers._learned import LearnedConfidence
from skreject.wrappers.base import Wrapper
from skreject.wrappers.chow_rule import by_cost, chows_rule
from skreject.wrappers.rater import Rater
from skreject.wrappers.veto import apply_veto, is_learned

# The default of `cost`: five referrals for one error.
_DEFAULT_COST = 0.2
# Fewer rows cannot show that probabilities are off, and may not fill the folds.
_LEAST_ROWS = 20
# So many rows show whether a detector keeps to scikit-learn's labels.
_TRIAL_ROWS = 100


class RejectOptionClassifier(Wrapper):
    """Answer with the class of least expected loss, unless that loss is too high.

    This is Chow's rule. With calibrated probabilities it has the lowest possible
    rejection risk, and its selective risk is at most `theta`. Few classifiers give
    those, so they are calibrated here.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted, or used as it is if it is a ``FrozenEstimator`` or a
        :class:`PrecomputedClassifier`. It needs `predict_proba` or
        `decision_function`, unless `confidence` is set.
    cost : float or callable, default=0.2
        What a rejection really costs, an error costing 1. `score` uses it. A search
        over it scores every candidate at the cost that was given here.
        A callable takes X and gives a cost for each row. The confidence is then
        that cost less the expected loss, and is accepted from 0.
    theta : float, default=None
        A row is accepted when its expected loss is at most this. None means `cost`.
    cost_matrix : array-like of shape (n_classes, n_classes) or callable, default=None
        ``cost_matrix[true, predicted]``, in the order of `classes_` and the units
        of `cost`. It replaces the 0/1 loss, also in `score`. A callable takes X and
        gives a matrix for each row, of shape (n_samples, n_classes, n_classes).
    calibration : {"auto", "sigmoid", "isotonic", "temperature", None}, default="auto"
        "auto" picks the simplest correction that held-out rows call for, and fits
        the classifier on all rows. It keeps the probabilities if there are no labels,
        if a frozen model makes no error, or if `confidence` replaces them. None always
        keeps them. The others are the methods of
        ``CalibratedClassifierCV``, applied to log-odds or margins, and average the
        classifiers of the folds. A frozen model is calibrated on all rows, which
        must not be those that it was fitted on. Calibration undoes a classifier's
        `class_weight`, so say with `cost_matrix` which errors are worse.
    confidence : "auto", callable or LearnedConfidence, default="auto"
        The probability that the answer is right. "auto" is one minus the expected
        loss, and the only choice with a `cost_matrix`. A callable takes
        ``(fitted_estimator, X)`` and rates the estimator's own predictions.
    cv : int, splitter or list of splits, default=5
        The folds for `calibration`. An integer is stratified, and keeps `groups`
        together. "auto" shuffles them, and from 50,000 rows may need only one.
    veto : "auto", outlier detector, callable or None, default="auto"
        "auto" rejects a row with a gap in a column that had none in `fit`. The
        classifier still gets that row, so one that raises on a gap raises. Rows that
        any other veto flags are rejected, and never reach the classifier. A detector,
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
        The fitted classifier itself, whose probabilities are not calibrated. A named
        `calibration` fits one for each fold, and this is then their calibrated mean,
        which lists them in `estimators_`.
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

    See Also
    --------
    CoverageThresholdWrapper : Answer a chosen share of the rows.
    RiskThresholdWrapper : Certify a bound on the errors.
    LearnedConfidence : Learn where a classifier is wrong.
    decide : Get each row's best guess, confidence and reason.

    Notes
    -----
    A named calibration needs `cv` rows of each class, and does not shuffle its folds.
    With many classes "sigmoid" is too timid for a small `cost`. A `predict_proba` that
    goes outside [0, 1] is refused.

    In any wrapper, a classifier that takes no weights is refused them. So is
    ``OneVsRestClassifier`` without metadata routing, and ``AdaBoostClassifier`` with
    it. With routing, each step of a Pipeline gets them if it asks. If it says nothing,
    a classifier gets them, and from scikit-learn 1.10 a transformer too.

    References
    ----------
    - C. K. Chow, "On optimum recognition error and reject tradeoff", IEEE Transactions
      on Information Theory, 16(1), 1970.
    - C. Guo, G. Pleiss, Y. Sun and K. Q. Weinberger, "On calibration of modern neural
      networks", ICML, 2017.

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
        cost: float | Callable[[Any], ArrayLike] = _DEFAULT_COST,
        theta: float | None = None,
        cost_matrix: ArrayLike | Callable[[Any], ArrayLike] | None = None,
        calibration: str | None = "auto",
        confidence: Any = "auto",
        cv: Any = 5,
        veto: Any = "auto",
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

    @property
    def estimator_(self) -> Any:
        return without_map(read_fitted(self, "_rater").classifier)

    @property
    def _needs_labels(self) -> bool:
        return self._learns_from_labels or self.calibration not in (None, "auto")

    @property
    def _method(self) -> str | None:
        """`calibration`, unless "auto" would have nothing to correct."""
        if self.calibration != "auto":
            return self.calibration
        final = final_estimator(self.estimator)
        is_calibrated = isinstance(final, Rejector) and final._is_calibrated
        return "auto" if self.confidence == "auto" and not is_calibrated else None

    @property
    def _is_calibrated(self) -> bool:
        return self._method is not None

    @property
    def _learns_a_gate(self) -> bool:
        calibrates = self._method is not None
        return calibrates or isinstance(self.confidence, LearnedConfidence)

    @property
    def _splits_rows(self) -> bool:
        calibrates = self._method is not None and not self._frozen
        return calibrates or isinstance(self.confidence, LearnedConfidence)

    def _check_combinations(self) -> None:
        if self.cost_matrix is None:
            or_function(checks.check_cost)("cost", self.cost)
            optional(checks.check_real, 0, 1)("theta", self.theta)
        if self.confidence in ("margin", "entropy"):
            hint = "Chow's rule needs a probability; CoverageThresholdWrapper does not."
            expected = "'auto', a callable or a LearnedConfidence()"
            raise refuse("confidence", expected, self.confidence, hint)
        if self.cost_matrix is not None and self.confidence != "auto":
            hint = "The expected loss needs the probability of every class."
            expected = "'auto' with a cost_matrix"
            raise refuse("confidence", expected, self.confidence, hint)
        if self.cost_matrix is not None and scores_answers(self.estimator):
            hint = "An answer is right or wrong, so give cost as a share of an error's."
            raise refuse("cost_matrix", "None with a score", self.cost_matrix, hint)

    def _split(self, data: TrainingSet) -> tuple[None, None]:
        """The threshold follows from the costs, so no row is held out for it."""
        return None, None

    def _fit_rater(self, data: TrainingSet, rows: NDArray | None) -> None:
        calibrations: list[Calibration] = []

        def fit_classifier(estimator: Any, data: TrainingSet) -> Any:
            if self._method is None or self._has_too_little(estimator, data):
                return self._fit_uncalibrated(estimator, data)
            found = calibrate(estimator, data, self._method, self.cv, self.n_jobs)
            calibrations.append(found)
            return found.classifier

        template = Rater(self.estimator, self.confidence, self._given_veto)
        self._adopt(template.fit(data, rows, fit_classifier), data)
        if self.cost_matrix is not None:
            self.confidence_ = "auto"  # A stated confidence knows nothing of the costs.
        with counted_as(np.flatnonzero(~data.is_vetoed)):
            self._set_costs(data.without_vetoed().X)
        # The first is of all rows. Any others were for the folds of the confidence.
        self.calibration_ = calibrations[0].method if calibrations else None
        if calibrations and self.confidence == "auto":
            if scores_answers(self.estimator) and self.calibration_ is not None:
                self.confidence_ = chance_of_right
            self._warn_if_none_passes(calibrations[0].held_out)
        # Whether there is a `decision_function` must not depend on the map chosen.
        is_mapped = self._method == "auto" and self.calibration_ is not None
        self._maps_margins = is_mapped and hasattr(self.estimator_, "decision_function")
        self._cut_offs = self._find_cut_offs()

    def _find_cut_offs(self) -> CutOffs | None:
        """Return the rule in terms of the classifier's own outputs, if it has such."""
        rater = self._rater
        is_plain = self.cost_matrix_ is None and not callable(self.theta_)
        if not (is_plain and rater.confidence == "auto" and rater.shares is None):
            return None
        return find_cut_offs(rater.classifier, self.theta_)

    def _has_too_little(self, estimator: Any, data: TrainingSet) -> bool:
        """Tell whether "auto" has too few labels to correct any probabilities."""
        if self._method != "auto":
            return False
        if not data.has_labels:
            return True
        if scores_answers(estimator) or not hasattr(estimator, "predict_proba"):
            return False
        # No fold can hold out the only row of a class.
        counts = np.unique(data.y, return_counts=True)[1]
        has_lone_rival = not self._frozen and int(np.sum(counts > 1)) < 2
        return len(data.y) < _LEAST_ROWS or has_lone_rival

    def _fit_uncalibrated(self, estimator: Any, data: TrainingSet) -> Any:
        classifier = fit_clone(estimator, data)
        if self.confidence == "auto" and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"Chow's rule needs predict_proba, which "
                f"{type(final_estimator(classifier)).__name__} lacks. Pass labels, "
                "and leave calibration at 'auto'."
            )
        return classifier

    def _fit_gate(self, data: TrainingSet, held_out: None) -> None:
        """There is no gate to fit, but a veto must be tried before it is served."""
        rows = np.arange(len(data.y))
        if self._rater.shares is not None and not data.has_labels:
            self._rate_held_out(data, rows)  # This counts the predicted classes.
        elif is_learned(self.veto):
            apply_veto(self.veto_, data.inputs_of(rows[:_TRIAL_ROWS]))

    def _set_costs(self, X: Any) -> None:
        """Set the level and the matrix, and try any function on these rows."""
        level: Any = self.cost if self.theta is None else self.theta
        self.theta_ = level if callable(level) else float(level)
        self.cost_matrix_: Any = self.cost_matrix
        cost_matrix_of(self.cost_matrix, X, self.classes_)
        cost = cost_of(self.cost, X)
        if self.cost_matrix is None:
            if np.min(cost) > 1:
                raise ValueError(
                    "cost is above 1 in every row, which is more than an error costs, "
                    "so nothing would be rejected. For costs in money, also give a "
                    "cost_matrix."
                )
        elif not callable(self.cost_matrix):
            self.cost_matrix_ = check_cost_matrix(self.cost_matrix, self.classes_)
            if not headers(self.cost_matrix):
                refuse_two_orders(self.estimator, self.classes_, self.cost_matrix_)

    def _warn_if_none_passes(self, held_out: NDArray) -> None:
        if callable(self.theta_) or callable(self.cost_matrix_):
            return
        if self.confidence_ is chance_of_right:
            right = Rating(np.ones(len(held_out), dtype=np.intp), held_out[:, 1])
            verdict = by_cost(self.theta_, held_out, has_matrix=False).apply(right)
        else:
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
        if self.__sklearn_is_fitted__():
            return self._maps_margins or super()._offers(method)
        if self._method is not None and method == "predict_proba":
            return True
        return self._method in (None, "auto") and super()._offers(method)

    def _margins(self, rater: Rater, X: Any) -> NDArray:
        if not self._maps_margins:
            return super()._margins(rater, X)
        proba = rater.forward("predict_proba", X, np.ones(len(self.classes_)))
        logits = np.log(proba.clip(min=np.finfo(float).tiny))
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def _gate_parameters(self) -> dict[str, Any]:
        if self.theta is not None:
            return super()._gate_parameters() | {"theta": self.theta}
        # A cost that is only the default is not something that the user asked for.
        return {} if self.cost == _DEFAULT_COST else {"cost": self.cost}

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        cut_offs = read_fitted(self, "_cut_offs")
        shows_answers_only = quick and self.reject_label_ is not None
        if not (shows_answers_only and cut_offs and cut_offs.theta == self.theta_):
            return super()._decide(X, quick=quick)
        rater, own_X = self._open_request(X)
        code, accepted = cut_offs.apply(rater.classifier, X)
        has_gap = rater.new_gaps(own_X)
        if has_gap is not None:
            accepted &= ~has_gap
        return Verdict(code, accepted, accepted=accepted, chance=accepted)

    def _rate(self, rater: Rater, X: Any, *, quick: bool) -> Rating:
        loss = ExpectedLoss(rater.confidence, self.theta_, self.cost_matrix_, quick)
        return rater.rate(X, loss)

    def _apply_gate(self, rating: Rating, X: Any) -> Verdict:
        if callable(self.theta_):
            return Gate(0.0).apply(rating)  # The confidence is what an answer saves.
        has_matrix = self.cost_matrix_ is not None
        source = rating.confidence
        if has_matrix and rating.scores is not None:
            source = rating.scores
        return by_cost(self.theta_, source, has_matrix=has_matrix).apply(rating)
