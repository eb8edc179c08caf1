"""Loading the model that is to be served."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from skreject._migrations.names import NEW_NAMES

_TRUSTED_PACKAGES = "skreject.", "sklearn.", "scipy.sparse."
# Imputers and searches hold these.
_TRUSTED_TYPES = "numpy.dtype", "numpy.ma.MaskedArray", "numpy.ma.core.MaskedArray"
# The functions of these only compute. Others of scikit-learn's fetch or delete files.
_TRUSTED_FUNCTIONS = "skreject.", "sklearn.feature_selection.", "sklearn.metrics."


def load(path: str | os.PathLike[str], trust: Iterable[str] = ()) -> Any:
    """Open a stored model, as the server does.

    **Loading a pickle or a joblib file runs code.** A skops file builds only the types
    of skreject and scikit-learn, and those that you name.

    Parameters
    ----------
    path : str or path-like
        A skops file if its suffix is ``.skops``, and else a pickle or joblib file.
    trust : list of str, default=()
        The full names of further types and functions that a skops file may hold. If
        it holds others, the error lists them.

    Returns
    -------
    model : estimator
        What was stored.

    Raises
    ------
    ValueError
        If the file cannot be loaded, or holds a type that is not trusted.

    See Also
    --------
    make_app : Serve a fitted model.
    """
    path = Path(path)
    also_trusted = [trust] if isinstance(trust, str) else list(trust)
    if not path.is_file():
        raise ValueError(f"No such file: {path}")
    if path.suffix == ".skops":
        return _load_skops(path, also_trusted)
    if also_trusted:
        raise ValueError(
            f"--trust is for a .skops file. {path} would be read as a pickle, which "
            "runs whatever code it holds."
        )
    try:
        return joblib.load(path)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{path} cannot be loaded as a pickle: {error}. Install the libraries that "
            "the model uses. Define your own functions in a module, and start the "
            "server in that module's folder."
        ) from error
    except Exception as error:
        raise ValueError(
            f"{path} cannot be loaded as a pickle: {error!r}. A file from skops needs "
            "the suffix .skops."
        ) from error


def _load_skops(path: Path, also_trusted: list[str]) -> Any:
    import skops.io  # It imports all of scikit-learn, which a pickle does not need.

    try:
        # Read once, so that the types that are checked are those that are built.
        data = path.read_bytes()
        named = skops.io.get_untrusted_types(data=data)
        unknown = [n for n in named if not (n in also_trusted or _is_trusted(n))]
        if not unknown:
            return skops.io.loads(data, trusted=named)
    except Exception as error:
        raise ValueError(
            f"{path} cannot be loaded as a skops file: {error!r}"
        ) from error
    flags = " ".join(f"--trust {name!r}" for name in unknown)
    raise ValueError(
        f"{path} holds types or functions from outside skreject and scikit-learn. If "
        f"you expect all of these, pass them to load as trust, or to the server as: "
        f"{flags}"
    )


def _is_trusted(name: str) -> bool:
    """Tell whether this is a class of a trusted package, or a harmless function."""
    if name in _TRUSTED_TYPES:
        return True
    name = NEW_NAMES.get(name, name)
    if not name.startswith(_TRUSTED_PACKAGES) or name.startswith(__package__):
        return False
    module, _, attribute = name.rpartition(".")
    found = getattr(import_module(module), attribute, None)
    # A module also holds whatever it has imported, such as `pathlib.Path`.
    is_defined_there = getattr(found, "__module__", None) == module
    is_harmless = isinstance(found, type) or name.startswith(_TRUSTED_FUNCTIONS)
    return is_defined_there and is_harmless
