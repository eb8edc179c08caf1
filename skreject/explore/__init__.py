"""Buying features on a budget, to expose a class that nobody labelled."""

from skreject.explore._learner import ExploratoryLearner

__all__ = ["ExploratoryLearner"]
