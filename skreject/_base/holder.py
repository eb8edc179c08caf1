"""Fitted objects of ours that hold classifiers, and attributes that look into them."""

from dataclasses import is_dataclass, replace
from typing import Any

from sklearn.exceptions import NotFittedError


class Holder:
    """An object that may hand X, as it is, to fitted classifiers inside it."""

    def _members(self) -> list[Any]:
        """Return those classifiers, if every row that is rated reaches them."""
        return []


class FieldOf:
    """A fitted attribute, such as `threshold_`, that is a field of a stored record."""

    def __init__(self, record: str, field: str) -> None:
        self.record = record
        self.field = field

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        return getattr(read_fitted(model, self.record), self.field)

    def __set__(self, model: Any, value: Any) -> None:
        record: Any = read_fitted(model, self.record)
        change = replace if is_dataclass(record) else type(record)._replace
        setattr(model, self.record, change(record, **{self.field: value}))


def read_fitted(model: Any, name: str) -> Any:
    """Return an attribute that `fit` sets. The error is also an `AttributeError`."""
    if name not in vars(model):
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted yet. Call 'fit' first."
        )
    return vars(model)[name]
