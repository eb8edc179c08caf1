"""Holding BLAS to one thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_LIMIT_VARIABLES = "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"
_lock = threading.Lock()


@cache
def blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _blas_counts() -> list[int]:
    return [library["num_threads"] for library in blas().info()]


def allowed_threads() -> int:
    """Return how many threads BLAS may use, which joblib limits in its workers.

    BLAS counts the host's cores, so a container's quota is applied here.
    """
    counts = _blas_counts()
    if not counts:  # Apple's Accelerate cannot be asked, so read what joblib set.
        given = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
        counts = [int(count) for count in given if count.isdigit()]
    return int(min([cpu_count(), *counts]))


@contextmanager
def one_blas_thread() -> Iterator[tuple[int, bool]]:
    """Hold BLAS to one thread. Provide how many it had, and whether we took any away.

    The limit is often process-wide, and then only the thread that set it can lift it.
    So a caller that finds it set leaves it alone, and has nothing to restore.
    """
    limit = ExitStack()
    with _lock:
        allowed = allowed_threads()
        if lowers := max(_blas_counts(), default=1) > 1:
            limit.enter_context(blas().limit(limits=1))
    try:
        yield allowed, lowers
    finally:
        with _lock:
            limit.close()
