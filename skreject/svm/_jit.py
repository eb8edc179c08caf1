"""Compiling with numba, which importing this module imports."""

from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any, TypeVar

from numba import njit

Result = TypeVar("Result")

# Enough to vectorise, without assuming that NaN and infinity never occur.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_cached: list[Any] = []


def compiled(**extra: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile on first use, and keep the code for later processes."""
    # Nothing here is passed as a C callback, and its wrapper takes time to compile.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options |= {"fastmath": _FAST} | extra

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            _cached.append(njit(cache=True, **options)(function))
        except RuntimeError:  # No folder is writable, so compile in each process.
            return njit(**options)(function)
        return _cached[-1]

    return decorate


def with_sound_cache(work: Callable[[], Result]) -> Result:
    """Do the work, and if a crash has left numba's cache half written, renew that."""
    try:
        return work()
    except (EOFError, UnpicklingError):
        for function in _cached:
            function.recompile()
        return work()
