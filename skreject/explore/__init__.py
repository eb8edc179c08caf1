"""Buying features on a budget, to expose a class that nobody labelled."""

from skreject.explore._learner import ExploratoryLearner
from skreject.explore._store import CachedOracle
from skreject.explore._values import PurchaseError

__all__ = ["CachedOracle", "ExploratoryLearner", "PurchaseError"]
