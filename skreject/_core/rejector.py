"""The base class of every rejector."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from skreject._core.inputs import check_columns, check_weights
from skreject._core.loss import answer_loss, check_truth, rejection_loss
from skreject._core.marker import append_marker, find_marker, resolve_marker

Params = ParamSpec("Params")
Model = TypeVar("Model")


class Rating(NamedTuple):
    """A classifier's labels, as positions in `classes_`, and the confidence in each."""

    code: NDArray
    confidence: NDArray
    #: One minus the confidence, if that is known better than subtraction would give.
    doubt: NDArray | None = None


class Verdict(NamedTuple):
    """A rejector's view of some rows, with labels as positions in `classes_`."""

    code: NDArray
    confidence: NDArray
    accepted: NDArray
    #: None when it equals `accepted`, which spares `predict` an array.
    chance: NDArray | None = None
    doubt: NDArray | None = None

    @property
    def rating(self) -> Rating:
        return Rating(self.code, self.confidence, self.doubt)

    @property
    def accept_proba(self) -> NDArray:
        return self.accepted.astype(np.float64) if self.chance is None else self.chance


def atomic(
    fit: Callable[Concatenate[Model, Params], Model],
) -> Callable[Concatenate[Model, Params], Model]:
    """Make `fit` start from nothing, and put the old model back if it fails."""

    @wraps(fit)
    def guarded(self: Model, /, *args: Params.args, **kwargs: Params.kwargs) -> Model:
        state = vars(self)
        before = state.copy()
        for name in before:
            if name.endswith("_") and not name.startswith("__"):
                del state[name]
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            state.clear()
            state.update(before)
            raise

    return guarded


class Rejector(ClassifierMixin, BaseEstimator):
    """A classifier that may decline to answer.

    A subclass calls `_set_classes` in `fit`, and provides `_judge` and `_gate`.
    """

    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    cost: float
    reject_label: Any

    def _judge(self, X: Any) -> Verdict:
        """Label the rows and decide on each."""
        raise NotImplementedError

    def _gate(self, code: NDArray) -> NDArray | float:
        """Return the confidence at which rows with these labels start to pass."""
        raise NotImplementedError

    def _loss_matrix(self) -> NDArray | None:
        """Return the loss of each answer, if it is not the 0/1 loss."""
        return None

    def _set_classes(self, classes: NDArray, also_avoid: NDArray | None = None) -> None:
        self.classes_ = classes
        taken = classes if also_avoid is None else np.union1d(classes, also_avoid)
        self.reject_label_ = marker = resolve_marker(self.reject_label, taken)
        # A clash cannot be an error yet: cross_val_predict recodes y before `fit`.
        usable = marker is not None and not find_marker(taken, marker).any()
        self._outputs = append_marker(classes, marker) if usable else None

    def _check_fitted(self) -> None:
        # check_is_fitted builds the estimator's tags, a tenth of a one-row request.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call 'fit' first."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def _check_input(self, X: Any) -> None:
        self._check_fitted()
        check_columns(self, X)

    def _verdict(self, X: Any) -> Verdict:
        self._check_input(X)
        return self._judge(X)

    def _outcome(self, X: Any) -> Verdict:
        """Return a verdict of which `predict` needs only `code` and `accepted`."""
        return self._verdict(X)

    def predict(self, X: Any) -> NDArray:
        """Predict a class for each row, or `reject_label_` for a rejected row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The labels, in a dtype wide enough for the classes and the marker.
            With ``reject_label=None`` every row gets a real class.
        """
        self._check_fitted()
        if self.reject_label_ is None:
            return self.classes_[self._outcome(X).code]
        if self._outputs is None:
            raise ValueError(
                f"reject_label={self.reject_label_!r} is also a class, so a rejection "
                "would read as an answer. Refit with another value, or with 'auto'."
            )
        verdict = self._outcome(X)
        # Arithmetic, since np.where is slow on a mask that it cannot predict.
        last = len(self.classes_)
        return self._outputs.take(last + (verdict.code - last) * verdict.accepted)

    def score_samples(self, X: Any) -> NDArray:
        """Return each row's confidence. Higher is more willing to answer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        confidence : ndarray of shape (n_samples,)
            The score that the gate compares with its threshold.
        """
        return self._verdict(X).confidence.astype(np.float64)

    def accept_proba(self, X: Any) -> NDArray:
        """Return the probability of answering each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        accept_proba : ndarray of shape (n_samples,)
            0 or 1, except on a tie that is broken at random.
        """
        return self._verdict(X).accept_proba

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return one minus the rejection risk at this estimator's `cost`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            Higher is better. It does not depend on `reject_label`.
        """
        verdict = self._verdict(X)
        y = check_truth(y, len(verdict.code), "y")
        answers = self.classes_[verdict.code]
        loss = answer_loss(y, answers, self.classes_, self._loss_matrix())
        loss = rejection_loss(loss, verdict.accept_proba, self.cost)
        return 1.0 - float(
            np.average(loss, weights=check_weights(sample_weight, len(y)))
        )
