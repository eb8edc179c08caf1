"""Compiling with numba, which importing this module imports."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba import config, njit
from numba.core.caching import FunctionCache

# Enough to vectorise, without assuming that NaN and infinity never occur.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
# Machine code holds the functions that it calls, but numba watches only the caller's
# own file. So the cache's files are named after the source of this whole package.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = blake2b(b"".join(map(Path.read_bytes, _SOURCES)), digest_size=6).hexdigest()


def can_compile() -> bool:
    """Tell whether numba's compiler is switched on."""
    return not config.DISABLE_JIT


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
        function.__qualname__ += f"_{_DIGEST}"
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
