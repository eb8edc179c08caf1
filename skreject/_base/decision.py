"""What a rejector makes of some rows, in the form that people read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.unwrapping import final_estimator, verdict_of
from skreject._utils.stored import Stored


@dataclass(frozen=True, eq=False)
class Decision(Stored):
    """What a rejector makes of some rows. :func:`decide` returns it.

    Attributes
    ----------
    label : ndarray of shape (n_samples,)
        The best guess. Always a real class, also for a rejected row.
    accepted : ndarray of bool of shape (n_samples,)
        Whether `predict` answers the row.
    accept_proba : ndarray of shape (n_samples,)
        The probability of answering: 0 or 1, except on a randomised tie.
    confidence : ndarray of shape (n_samples,)
        Higher is more willing to answer. It is -inf for a vetoed row.
    reason : ndarray of str of shape (n_samples,)
        "" for an accepted row, "veto" for one that is vetoed or whose bought result
        failed, and else "uncertain".
    """

    label: NDArray
    accepted: NDArray
    accept_proba: NDArray
    confidence: NDArray
    reason: NDArray


def decide(model: Any, X: Any) -> Decision:
    """Return the label, the decision and the confidence of each row, in one pass.

    Parameters
    ----------
    model : estimator
        A fitted rejector, inside any nesting of ``Pipeline``, search object and
        ``FrozenEstimator``.
    X : array-like of shape (n_samples, n_features)
        Rows as `model` takes them.

    Returns
    -------
    decision : Decision
        Arrays with one entry a row. They do not depend on `reject_label`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier, decide
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RejectOptionClassifier(GaussianNB(), cost=0.1).fit(X, y)
    >>> decision = decide(model, X[[0, 50]])
    >>> decision.label, decision.accepted
    (array([0, 1]), array([ True, False]))
    """
    verdict = verdict_of(model, X)
    reason = np.where(verdict.accepted, "", "uncertain")
    reason[~verdict.is_rated] = "veto"
    return Decision(
        label=final_estimator(model).classes_[verdict.code],
        accepted=verdict.accepted,
        accept_proba=verdict.chance.astype(np.float64),
        confidence=verdict.confidence.astype(np.float64),
        reason=reason,
    )
