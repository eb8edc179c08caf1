"""Stages that each settle what they can, and pass on the rest."""

from skreject.cascade._classifier import CascadeClassifier

__all__ = ["CascadeClassifier"]
