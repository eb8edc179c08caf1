"""Loading the model that is to be served."""

from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from skreject._migrations.names import NEW_NAMES

_TRUSTED_PACKAGES = "skreject.", "sklearn.", "scipy.sparse."


def load_model(path: Path, also_trusted: list[str]) -> Any:
    """Read a skops file, which its suffix declares, or else a pickle or joblib file."""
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
        f"you expect all of these, allow them with: {flags}"
    )


def _is_trusted(name: str) -> bool:
    """Tell whether this is a class of a trusted package, or a function of ours."""
    name = NEW_NAMES.get(name, name)
    if not name.startswith(_TRUSTED_PACKAGES) or name.startswith(__package__):
        return False
    module, _, attribute = name.rpartition(".")
    found = getattr(import_module(module), attribute, None)
    # A module also holds whatever it has imported, such as `pathlib.Path`.
    is_defined_there = getattr(found, "__module__", None) == module
    is_ours = name.startswith("skreject.")
    return is_defined_there and (is_ours or isinstance(found, type))
