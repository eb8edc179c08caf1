"""A short name for the state of a model, which is the same for any copy of it."""

import pickle
import secrets
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

_DIGITS = 12


class _ValuePickler(pickle.Pickler):
    """Leaves out what storing a model may change, such as the layout of arrays."""

    def persistent_id(self, value: Any) -> Any:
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
        cells = sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        return value.dtype.str, value.shape, cells.digest()


def fingerprint(model: Any) -> str:
    """Return a hash of all that a pickle of the model would hold."""
    digest = sha256()
    pickler = _ValuePickler(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # Whether two equal values are one object must not count.
    try:
        pickler.dump(model)
    except Exception:  # No file holds it, so it needs only to differ from others.
        return secrets.token_hex(_DIGITS // 2)
    return digest.hexdigest()[:_DIGITS]
