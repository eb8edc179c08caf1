"""The classes and functions of ours that pickles refer to by name."""

import io
import pickle
from functools import cache
from pathlib import Path
from types import FunctionType

from sklearn.base import BaseEstimator

from tests.helpers import opening_old_pickles


class _NameCollector(pickle.Pickler):
    def __init__(self):
        super().__init__(io.BytesIO())
        self.names = set()

    def persistent_id(self, value):
        if not isinstance(value, type | FunctionType):
            return None
        self.names.add((value.__module__, value.__qualname__))
        return "named"


def _is_kept(value):
    """Users keep estimators and our records, but no display or gate of their own."""
    module = type(value).__module__
    if module.startswith(("skreject.plot", "skreject._base.gate")):
        return False
    return module.startswith("skreject.") or isinstance(value, BaseEstimator)


def names_pickled_by(values):
    collector = _NameCollector()
    collector.dump([value for value in values if _is_kept(value)])
    return {name for name in collector.names if name[0].startswith("skreject.")}


@cache
def names_stored():
    """Return the names in all stored files, once those are loaded and up to date."""
    collector = _NameCollector()
    for file in Path(__file__).parent.glob("**/*.pkl"):
        with opening_old_pickles():
            collector.dump(pickle.loads(file.read_bytes()))
    return collector.names
