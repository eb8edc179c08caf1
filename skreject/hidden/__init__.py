"""A model of a class that nobody labelled."""

from skreject.hidden._classifier import HiddenClassClassifier

__all__ = ["HiddenClassClassifier"]
