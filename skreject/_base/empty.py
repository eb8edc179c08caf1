"""The result for a batch without rows, which most classifiers would refuse."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skreject._utils.tables import has_no_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def if_empty(result: Callable[[Any], Any]) -> Callable[[Method], Method]:
    """Have a fitted model's method return ``result(model)`` if X has no rows."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def guarded(self: Any, X: Any) -> Any:
            if has_no_rows(X):
                check_is_fitted(self)
                return result(self)
            return method(self, X)

        return cast(Method, guarded)

    return decorate


def no_labels(model: Any) -> NDArray:
    """They have the dtype of any other batch's, which may be wide for the marker."""
    outputs = model._predictions
    return np.array((model.classes_ if outputs is None else outputs)[:0])


def no_numbers(model: Any) -> NDArray:
    return np.zeros(0)


def no_probabilities(model: Any) -> NDArray:
    return np.zeros((0, len(model.classes_)))


def no_margins(model: Any) -> NDArray:
    return no_probabilities(model) if len(model.classes_) > 2 else np.zeros(0)


def no_names(model: Any) -> NDArray:
    return np.zeros(0, dtype=object)
