"""The methods that a wrapper offers only round a cascade or a learner."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from skreject._base.parts import find_method
from skreject._base.unwrapping import final_estimator
from skreject.wrappers.rater import Rater


class CascadeMethods:
    """Passes questions about money on to the cascade inside, and keeps the veto."""

    estimator: Any
    _rater: Rater

    def _open_request(self, X: Any) -> tuple[Rater, Any]:
        raise NotImplementedError

    def _wraps(self, method: str) -> bool:
        if hasattr(self, "_rater"):
            return find_method(self._rater.classifier, method) is not None
        return hasattr(final_estimator(self.estimator), method)

    def _required(self, method: str, X: Any) -> NDArray:
        rater, _ = self._open_request(X)
        is_asked, found = rater.ask_cascade(method, X)
        names = np.full(len(is_asked), None)
        names[is_asked] = found
        return names

    @available_if(lambda self: self._wraps("required_stage"))
    def required_stage(self, X: Any) -> NDArray:
        """Return the stage whose stored output each row needs next.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for :meth:`CascadeClassifier.required_stage`.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A stage's name, or None for a row that needs nothing more or is vetoed.
        """
        return self._required("required_stage", X)

    @available_if(lambda self: self._wraps("required_features"))
    def required_features(self, X: Any) -> NDArray:
        """Return the candidate to buy next for each row. This buys nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for :meth:`ExploratoryLearner.required_features`.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A candidate's name, or None for a row that needs nothing more or is vetoed.
        """
        return self._required("required_features", X)

    @available_if(lambda self: self._wraps("awaited_features"))
    def awaited_features(self, X: Any) -> NDArray:
        """Return the candidate that each row needs and `predict` could not get.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for :meth:`ExploratoryLearner.awaited_features`.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A candidate's name, or None for a row that can be decided now or is vetoed.
        """
        return self._required("awaited_features", X)

    @available_if(lambda self: self._wraps("trace"))
    def trace(self, X: Any) -> Bunch:
        """Return the stage or layer that decides each row, and what the row spends.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        trace : Bunch
            The columns of the cascade's own `trace`. A vetoed row has -1 as its
            "stage" or "layer", and spends nothing.
        """
        rater, _ = self._open_request(X)
        is_asked, found = rater.ask_cascade("trace", X)
        place = "stage" if self._wraps("required_stage") else "layer"
        trace = Bunch(**{place: np.full(len(is_asked), -1)})
        trace.spend = np.zeros(len(is_asked))
        for column, values in (found or {}).items():
            trace[column][is_asked] = values
        return trace
