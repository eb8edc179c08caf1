"""Generators of data with a known truth."""

from skreject.datasets._hidden_class import make_hidden_class

__all__ = ["make_hidden_class"]
