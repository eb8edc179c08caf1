"""scikit-learn's scorers, such as "f1", as metrics of answers that are at hand."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from skreject._utils.params import refuse


class _Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its answers."""

    def __init__(self, classes: NDArray) -> None:
        self.classes_ = classes

    def predict(self, X: NDArray) -> NDArray:
        return X


@dataclass(frozen=True)
class NamedMetric:
    """Higher is better, as for the scorer."""

    name: str

    @classmethod
    def checked(cls, name: str, arguments: dict[str, Any]) -> Self:
        if arguments:
            hint = "To give arguments, pass the function, such as metrics.f1_score."
            raise refuse("metric", "a function if it has arguments", name, hint)
        try:
            cls(name)(np.arange(2), np.arange(2))
        except AttributeError:
            hint = "It needs scores. To judge the ranking, use 'aurc'."
            raise refuse("metric", "a metric of labels", name, hint) from None
        return cls(name)

    def __call__(
        self, y_true: NDArray, y_pred: NDArray, sample_weight: NDArray | None = None
    ) -> float:
        echo = _Echo(np.union1d(y_true, y_pred))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(get_scorer(self.name)(echo, y_pred, y_true, **weights))

    def __repr__(self) -> str:
        return repr(self.name)
