"""What one pass over all that a model holds shows: its name, and whose code it runs."""

import pickle
import secrets
from hashlib import sha256
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from skreject.purchases import CachedOracle

_DIGITS = 12
# The code of these waits for no network, database or lock, unless it is an oracle's.
_COMPUTING = {"skreject", "sklearn", "lightgbm", "xgboost", "numpy", "scipy", "pandas"}
_CONTAINERS = {"builtins", "collections", "copyreg", "functools"}


class Contents(NamedTuple):
    #: A short hash, which is the same for any copy of the model.
    fingerprint: str
    #: Whether it has no oracle and no code of the user's, which might wait for ever.
    only_computes: bool


class _ValuePickler(pickle.Pickler):
    """Leaves out what storing a model may change, such as the layout of arrays."""

    only_computes = True

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            package = str(value.__module__).partition(".")[0]
            is_known = package in _COMPUTING or package in _CONTAINERS
            self.only_computes &= is_known and value is not CachedOracle
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, Bunch):
            return dict(value)
        if not isinstance(value, np.ndarray):
            return None
        if value.dtype.names:  # The bytes between its fields are arbitrary.
            return [value[name] for name in value.dtype.names]
        if value.dtype.hasobject:
            return [value.tolist()]
        cells = sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return value.dtype.str, value.shape, cells.digest()


def read_contents(model: Any) -> Contents:
    """Go through all that a pickle of the model would hold."""
    digest = sha256()
    pickler = _ValuePickler(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # Whether two equal values are one object must not count.
    try:
        pickler.dump(model)
    except Exception:  # No file holds it, so it needs only to differ from others.
        return Contents(secrets.token_hex(_DIGITS // 2), only_computes=False)
    return Contents(digest.hexdigest()[:_DIGITS], pickler.only_computes)
