"""The stored outputs of a model that lives elsewhere."""

from skreject.outputs.precomputed import PrecomputedClassifier

__all__ = ["PrecomputedClassifier"]
