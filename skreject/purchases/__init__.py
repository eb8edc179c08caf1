"""Ordering results from an oracle, and paying for each once."""

from skreject.purchases._store import CachedOracle
from skreject.purchases.orders import PurchaseError

__all__ = ["CachedOracle", "PurchaseError"]
