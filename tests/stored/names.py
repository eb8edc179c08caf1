"""The classes and functions of ours that pickles refer to by name."""

import io
import pickle
import pickletools
from functools import cache
from pathlib import Path
from types import FunctionType

from sklearn.base import BaseEstimator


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
    if module.startswith(("skreject.plot", "skreject._gates")):
        return False
    return module.startswith("skreject.") or isinstance(value, BaseEstimator)


def names_pickled_by(values):
    collector = _NameCollector()
    collector.dump([value for value in values if _is_kept(value)])
    return {name for name in collector.names if name[0].startswith("skreject.")}


def _names_in(file):
    """Read the names without loading anything, so that no old model has to open."""
    memo = []
    last_two = (None, None)
    for code, argument, _ in pickletools.genops(file.read_bytes()):
        if code.name == "STACK_GLOBAL":
            yield last_two
        if code.name == "MEMOIZE":
            memo.append(last_two[1])
        elif code.name.endswith("BINGET"):
            last_two = (last_two[1], memo[argument])
        elif code.name != "FRAME":
            last_two = (last_two[1], argument)


@cache
def names_stored():
    files = Path(__file__).parent.glob("**/*.pkl")
    return {name for file in files for name in _names_in(file)}
