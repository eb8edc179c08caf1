"""A wrapper's veto, classifier and confidence, fitted and asked within one fold."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from skreject._core.folds import for_classes
from skreject._core.training import TrainingSet, fit_clone
from skreject._gates.gate import Rating
from skreject.wrappers import _veto
from skreject.wrappers._base import fit_pair
from skreject.wrappers._confidence import rate


def fit_fold(
    estimator: Any,
    confidence: Any,
    veto: Any,
    classes: NDArray,
    shares: NDArray | None,
    data: TrainingSet,
) -> Any:
    """Return a function that rates rows, and its rating of its own training rows."""
    usable, _ = _veto.usable_rows(veto, data, None)
    veto = _veto.fit_veto(veto, data, None)
    classifier, confidence = fit_pair(partial(fit_clone, estimator), confidence, usable)

    def rate_rest(X: Any) -> Rating:
        rating = rate(classifier, X, confidence)
        return for_classes(rating, classifier.classes_, classes)

    def rate_rows(X: Any) -> Rating:
        if shares is None:
            return rate_rest(X)
        vetoed = _veto.find_vetoed(veto, X, partial(_veto.inner_vetoes, classifier))
        return _veto.spare(Rating, rate_rest, X, vetoed, shares)

    return rate_rows, rate_rows(data.X)


def rate_fold(fitted: Any, X: Any) -> tuple[Rating, Rating]:
    """Return the ratings of a fold's training rows, and of these rows."""
    rate_rows, on_training_rows = fitted
    return on_training_rows, rate_rows(X)
