"""Compiling with numba, which importing this module imports."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from inspect import getfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

from skreject._compiled import can_compile

# Enough to vectorise, without assuming that NaN and infinity never occur.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


@cache
def _digest(package: Path) -> str:
    """Name the source of a package and of this one, for the files of numba's cache.

    Machine code holds the functions that it calls, but numba watches only the caller's
    own file.
    """
    sources = sorted([*package.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return blake2b(b"".join(map(Path.read_bytes, sources)), digest_size=6).hexdigest()


def compiled(**extra: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile on first use, and keep the code for later processes."""
    if not can_compile():
        raise RuntimeError(
            "The SVMs' solver is compiled by numba, and cannot run as plain Python. "
            "Unset NUMBA_DISABLE_JIT to fit one. A fitted model predicts without it."
        )
    # Nothing here is passed as a C callback, and its wrapper takes time to compile.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options |= {"fastmath": _FAST} | extra

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += "_" + _digest(Path(getfile(function)).parent)
        dispatcher = njit(**options)(function)
        # numba raises this if no folder is writable. Each process then compiles anew.
        with suppress(RuntimeError):
            dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    return decorate


class _ForgivingCache(FunctionCache):
    """What ``cache=True`` sets up, except that trouble on the disk only costs time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, UnpicklingError):
            # A crash has left a file half written, so begin its index again.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(signature, code)
