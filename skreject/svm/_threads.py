"""Python threads that each run one single-threaded BLAS call at a time."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

#: ``run(task, n_items, size)`` calls `task` on each slice of `size` items. The slices
#: do not depend on the number of threads, so neither does the result.
Run = Callable[[Callable[[slice], None], int, int], None]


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


class _BlasLimit:
    """The limit is process-wide, so the first caller sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> int:
        with self._lock:
            if not self._callers:
                counts = [library["num_threads"] for library in _blas().info()]
                self._allowed = min(counts, default=cpu_count())
                self._limiter = _blas().limit(limits=1)
            self._callers += 1
            return self._allowed

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limiter.restore_original_limits()


_blas_limit = _BlasLimit()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Run]:
    """Provide threads. None means as many as BLAS may use, which joblib limits."""
    with _blas_limit as allowed:
        count = allowed if n_jobs is None else n_jobs
        if count < 0:
            count += cpu_count() + 1
        if count <= 1:
            yield run_serially
            return
        pool = ThreadPoolExecutor(count, thread_name_prefix="skreject")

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
