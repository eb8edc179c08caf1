"""A gate that follows the audits, and keeps an error budget whatever the data does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.gate import Gate, Rating
from skreject._base.holder import FieldOf
from skreject._base.loss import find_errors
from skreject._base.rejector import all_or_nothing
from skreject._base.rounding import find_ceiling, restretch
from skreject._utils.inputs import listing, refuse_weights, require_one_order
from skreject._utils.labels import positions_in
from skreject._utils.params import check_parameters, check_real, rule
from skreject._utils.prints import row_prints
from skreject._utils.rows import on_rows
from skreject._utils.splits import check_training_rows, hold_out_last
from skreject._utils.tables import count_rows, distinct
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.monitoring._audit import find_errors_given, read_answered, read_truth
from skreject.monitoring._debt import STEERING, Budget, Ledger
from skreject.monitoring._history import History
from skreject.monitoring._once import (
    NONE_COUNTED,
    find_new_ids,
    find_new_rows,
    read_ids,
)
from skreject.monitoring._recent import Recent
from skreject.wrappers.base import Wrapper

_LONGEST_HALF_LIFE = 10_000


class AdaptiveThresholdWrapper(Wrapper):
    """Keep the errors within a budget as time passes, by following random audits.

    The *debt* is the audited errors less `max_risk` times the audited answers. The
    wrapper steers towards a credit. It aims lower as the debt grows, and at `allowance`
    it stops answering at the latest. So whatever the data does, over all audited rows::

        errors - max_risk * answers < allowance + under_way + forgiven_

    `under_way` is the most audited answers that were ever given but not yet passed to
    `update`. `forgiven_` is what lets it start again, and is at most ``max_risk / 5``
    for each audited row that was rejected.

    **This bounds a number of errors, and not their rate.** If the classifier is nowhere
    good enough, it answers little, and those few answers are wrong too often.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted on the earlier rows. For a ``FrozenEstimator`` or a
        :class:`PrecomputedClassifier` all rows set the first threshold, and they must
        not be those that the model was fitted on.
    max_risk : float, default=0.05
        The errors that each answer adds to the budget.
    allowance : float, default=30
        The debt, in audited errors, at which it stops answering. Credit from good times
        is kept up to the same amount.
    half_life : float, default=100
        The number of audits after which an audit counts half in setting the threshold,
        up to 10,000. A longer one answers more without drift, and reacts later.
    cost : float or callable, default=0.2
        What a rejection costs, an error costing 1. Only `score` uses it. A callable
        takes X and gives a cost for each row.
    confidence : str, callable or LearnedConfidence, default="auto"
        As in :class:`CoverageThresholdWrapper`. The budget holds for any.
    cv : float, default=0.3
        The share of rows, or of groups, at the end of X that sets the first threshold.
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

    Attributes
    ----------
    threshold_ : float
        Rows at or above it are accepted. It is infinite while nothing is answered.
    debt_ : float
        The debt, less what was forgiven. It is never below ``-allowance``.
    forgiven_ : float
        The debt that has been forgiven in all.
    history_ : Bunch
        A dict of columns, with an entry for each `update`: the numbers of "audits",
        of "answers" among them and of "errors" among those, and the "debt" after it.
        Beyond 128 entries, neighbours are merged, and keep their highest debt.
    estimator_ : classifier
        The fitted classifier.
    confidence_ : str, callable or LearnedConfidence
        `confidence`, fitted if it is learned.
    veto_ : outlier detector, callable or None
        `veto`, fitted if it is a detector.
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
    RiskThresholdWrapper : Certify a bound on the errors.
    RiskMonitor : Raise an alarm when audits show a broken bound.

    References
    ----------
    - I. Gibbs and E. Candès, "Adaptive conformal inference under distribution shift",
      NeurIPS, 2021.
    - S. Feldman, L. Ringel, S. Bates and Y. Romano, "Achieving risk control in online
      learning settings", Transactions on Machine Learning Research, 2023.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skreject import AdaptiveThresholdWrapper, decide
    >>> X, y = make_classification(2100, random_state=1)
    >>> model = AdaptiveThresholdWrapper(LogisticRegression()).fit(X[:2000], y[:2000])
    >>> answered = decide(model, X[2000:]).accepted
    >>> model.update(X[2000:], 1 - y[2000:], answered).threshold_  # All has changed.
    inf
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _parameter_rules = Wrapper._parameter_rules | {
        "max_risk": rule(check_real, 0, 1, ends="()"),
        "allowance": rule(check_real, 0, np.inf, ends="()"),
        "half_life": rule(check_real, 1, _LONGEST_HALF_LIFE, ends="[]"),
        "cv": rule(check_real, 0, 1, ends="()", hint="The last rows are held out."),
    }
    _promises = True
    threshold_ = FieldOf("_gate", "threshold")
    # The state before the first audit. `fit` leaves all of it as it is.
    _ledger = Ledger()
    _history = History()
    _counted = NONE_COUNTED
    _rows_had = np.zeros(0)

    def __init__(
        self,
        estimator: Any,
        *,
        max_risk: float = 0.05,
        allowance: float = 30,
        half_life: float = 100,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        confidence: Any = "auto",
        cv: float = 0.3,
        veto: Any = "auto",
        reject_label: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.max_risk = max_risk
        self.allowance = allowance
        self.half_life = half_life
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.veto = veto
        self.reject_label = reject_label

    def fit(  # type: ignore[override]
        self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Fit the classifier on the earlier rows, and set a threshold on the last.

        **The debt and the history are kept**, so that a newer classifier does not
        escape the budget. To begin without them, fit a ``sklearn.base.clone``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in the order of time.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The groups that end last are held out whole.
        **params : dict
            Passed to the classifier's `fit`. Unequal `sample_weight` is refused,
            because the budget counts rows.

        Returns
        -------
        self : AdaptiveThresholdWrapper
            The fitted estimator.
        """
        refuse_weights(self, params.pop("sample_weight", None), count_rows(X))
        return self._fit(X, y, None, groups, params, self._split)

    def _split(self, data: TrainingSet) -> tuple[NDArray | None, NDArray]:
        if self._learns_nothing:
            return None, np.arange(len(data.y))
        train, held_out = hold_out_last(data, self.cv)
        if not self._frozen:
            check_training_rows(data.y, train)
        return train, held_out

    def _fit_gate(self, data: TrainingSet, held_out: NDArray) -> None:
        held_out = held_out[~data.unlabelled(self.estimator_)[held_out]]
        if not held_out.size:
            raise ValueError(
                "The last rows set the threshold, but all are unlabelled (-1). Raise "
                "cv, or leave them out."
            )
        rating = self._rate_held_out(data, held_out)
        wrong = self._find_errors(data.y[held_out], rating, names_strays=self._frozen)
        self._steering = STEERING
        self._ceiling = find_ceiling(rating.confidence)
        score = rating.stretched(self._ceiling)
        self._recent = Recent.none().followed_by(score, wrong, self.half_life)
        self._follow_the_debt(n_rows=0)
        if self.threshold_ == np.inf:
            self._warn_of_no_answers()

    @all_or_nothing
    def update(
        self,
        X: Any,
        y: ArrayLike,
        answered: ArrayLike,
        *,
        y_pred: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """Take the next audit, and move the threshold. A failed call changes nothing.

        An audit that is among the last 100,000 is skipped, so a batch or a whole log
        may be sent again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A random share of *all* recent rows, answered or not, in the order of time.
        y : array-like of shape (n_samples,)
            Their true labels.
        answered : array-like of bool of shape (n_samples,)
            Whether each row was answered at the time.
        y_pred : array-like of shape (n_samples,), default=None
            What `predict` said at the time. **Pass it if the classifier has been
            replaced since**, or the debt gets the new classifier's errors.
        ids : array-like of shape (n_samples,), default=None
            The name of each case. By default, the pandas index of X or y if that has a
            name. Without ids, audits are recognised by their rows and labels, where so
            many come again that they cannot be natural copies.

        Returns
        -------
        self : AdaptiveThresholdWrapper
            This estimator. The classifier is unchanged.
        """
        check_parameters(self)
        self._check_fitted()
        require_one_order(X=X, y=y, answered=answered, y_pred=y_pred, ids=ids)
        answered = read_answered(answered, count_rows(X))
        ids = read_ids(ids, len(answered), X, y)
        y = read_truth(y, len(answered), self.reject_label_)
        if not y.size:
            return self
        rater, own_X = self._open_request(X)
        is_new = self._count_once(own_X, y, ids)
        if not is_new.any():
            return self
        rating = on_rows(rater.rate, X, is_new)
        wrong = self._find_errors(y[is_new], rating, names_strays=True)
        charged = wrong
        if y_pred is not None:
            charged = find_errors_given(y, y_pred, answered, self.reject_label_)[is_new]
        answered = answered[is_new]

        ceiling = max(self._ceiling, find_ceiling(rating.confidence))
        earlier = restretch(self._recent.score, self._ceiling, ceiling)
        score = rating.stretched(ceiling)
        recent = replace(self._recent, score=earlier)
        self._recent = recent.followed_by(score, wrong, self.half_life)
        self._ceiling = ceiling
        ledger = self._ledger.charge(charged, answered, self._budget)
        self._ledger = ledger.forgive(score, answered, self._recent, self._budget)
        self._history = self._history.followed_by(self._ledger)
        self._follow_the_debt(len(answered))
        return self

    def _count_once(self, X: Any, y: NDArray, ids: NDArray | None) -> NDArray:
        """Mark the audits that are new, and remember them."""
        prints = row_prints(X)
        with_labels = (prints + np.pi * row_prints(y)) % 1
        is_new_row, rows_had = find_new_rows(self._rows_had, with_labels)
        if ids is None:
            self._rows_had = rows_had
            return is_new_row
        is_new_id, self._counted = find_new_ids(self._counted, ids, (prints, y))
        return is_new_id & is_new_row  # The log may have come without ids before.

    @property
    def _budget(self) -> Budget:
        return Budget(float(self.max_risk), float(self.allowance), self._steering)

    def _follow_the_debt(self, n_rows: int) -> None:
        """Set the gate, and the attributes that show the ledger."""
        threshold = self._budget.threshold(self._recent, self._ledger.debt, n_rows)
        self._gate = Gate.at(threshold, self._ceiling)
        self.debt_ = self._ledger.debt
        self.forgiven_ = self._ledger.forgiven
        self.history_ = self._history.as_columns()

    def _find_errors(
        self, y: NDArray, rating: Rating, *, names_strays: bool
    ) -> NDArray:
        """A vetoed row has no label to compare, so it is taken for wrong."""
        wrong = find_errors(y, self.classes_[rating.code]) | ~rating.is_rated
        if names_strays and (is_stray := positions_in(self.classes_, y) < 0).any():
            warn(
                f"y holds {listing(distinct(y[is_stray])[0])}, so any answer to those "
                f"rows is an error, since the classes are {listing(self.classes_)}. "
                "Check that the labels are coded alike."
            )
        return wrong

    def _warn_of_no_answers(self) -> None:
        cause = f"No threshold meets max_risk={self.max_risk} on the last rows"
        if self.debt_ > 0:
            cause = f"A debt of {self.debt_:.1f} is left from before this fit"
        warn(
            f"{cause}, so every row is rejected for now. Go on passing audits to "
            "update, and it will answer when they allow."
        )

    def _gate_parameters(self) -> dict[str, Any]:
        return super()._gate_parameters() | {"error budget": True}
