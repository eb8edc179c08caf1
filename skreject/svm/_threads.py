"""Python threads that each run one single-threaded BLAS call at a time."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

#: ``run(task, n_items, size)`` calls `task` on each slice of `size` items. The slices
#: do not depend on the number of threads, so neither does the result.
Run = Callable[[Callable[[slice], None], int, int], None]

_LIMIT_VARIABLES = "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"
_lock = threading.Lock()


def slices(n_items: int, size: int) -> list[slice]:
    """Cut so many items into runs of `size`."""
    return [slice(i, min(i + size, n_items)) for i in range(0, n_items, size)]


def run_serially(task: Callable[[slice], None], n_items: int, size: int) -> None:
    """Run in the calling thread."""
    for part in slices(n_items, size):
        task(part)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[tuple[int, bool]]:
    """Hold BLAS to one thread. Provide how many it had, and whether we took any away.

    The limit is often process-wide, and then only the thread that set it can lift it.
    So a caller that finds it set leaves it alone, and has nothing to restore.
    """
    limit = ExitStack()
    with _lock:
        counts = [library["num_threads"] for library in _blas().info()]
        if lowers := max(counts, default=1) > 1:
            limit.enter_context(_blas().limit(limits=1))
    if not counts:  # Apple's Accelerate cannot be asked, so read what joblib set.
        given = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
        counts = [int(count) for count in given if count.isdigit()]
    try:
        yield min(counts, default=cpu_count()), lowers
    finally:
        with _lock:
            limit.close()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Run]:
    """Provide threads. None means as many as BLAS may use, which joblib limits."""
    with _one_blas_thread() as (allowed, lowered):
        count = allowed if n_jobs is None else n_jobs
        if count < 0:
            count += cpu_count() + 1
        if count <= 1:
            yield run_serially
            return
        # MKL has a limit for each thread, which a new one does not inherit.
        limit = partial(_blas().limit, limits=1) if lowered else None
        pool = ThreadPoolExecutor(count, "skreject", initializer=limit)

        def run(task: Callable[[slice], None], n_items: int, size: int) -> None:
            if n_items <= size:
                run_serially(task, n_items, size)
            else:
                list(pool.map(task, slices(n_items, size)))

        try:
            yield run
        finally:
            # After a Ctrl-C, wait only for the short tasks that are under way.
            pool.shutdown(cancel_futures=True)
