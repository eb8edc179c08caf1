"""Python threads that each run one single-threaded BLAS call at a time."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from joblib import cpu_count

from skreject._utils.blas import blas, one_blas_thread

#: ``run(task, n_items, size)`` calls `task` on each slice of `size` items. The slices
#: do not depend on the number of threads, so neither does the result.
Run = Callable[[Callable[[slice], None], int, int], None]
Item = TypeVar("Item")
Result = TypeVar("Result")


def slices(n_items: int, size: int) -> list[slice]:
    """Cut so many items into runs of `size`."""
    return [slice(i, min(i + size, n_items)) for i in range(0, n_items, size)]


def run_serially(task: Callable[[slice], None], n_items: int, size: int) -> None:
    """Run in the calling thread."""
    for part in slices(n_items, size):
        task(part)


class Workers:
    """A `Run` that shares its tasks between the calling thread and a pool's.

    A task that calls it again does that work in its own thread.
    """

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool = pool
        self._count = count
        self._idle = threading.Lock()
        self._failures: list[BaseException] = []

    def __call__(self, task: Callable[[slice], None], n_items: int, size: int) -> None:
        self.map(task, slices(n_items, size))

    def check(self) -> None:
        """Raise if another task has failed or was interrupted. Long tasks ask often."""
        if self._failures:
            raise CancelledError

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        at_once: int = sys.maxsize,
    ) -> list[Result]:
        """Return the function of each item, with at most `at_once` under way."""
        results: list[Any] = [None] * len(items)
        waiting = iter(list(enumerate(items)))

        def work() -> None:
            for place, item in waiting:
                self.check()
                results[place] = function(item)

        n_helpers = min(self._count, len(items), at_once) - 1
        if n_helpers < 1 or not self._idle.acquire(blocking=False):
            work()
            return results
        helpers = [self._pool.submit(self._attempt, work) for _ in range(n_helpers)]
        self._attempt(work)
        self._attempt(lambda: [job.cancel() or job.result() for job in helpers])
        self._idle.release()
        if self._failures:
            raise self._failures[0]
        return results

    def _attempt(self, work: Callable[[], Any]) -> None:
        try:
            work()
        except BaseException as error:
            self._failures.append(error)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[Workers]:
    """Provide threads. None means as many as BLAS may use, which joblib limits."""
    with one_blas_thread() as (allowed, lowered):
        count = allowed if n_jobs is None else n_jobs
        if count < 0:
            count += cpu_count() + 1
        # MKL has a limit for each thread, which a new one does not inherit.
        limit = partial(blas().limit, limits=1) if lowered else None
        with ThreadPoolExecutor(max(count - 1, 1), "skreject", limit) as pool:
            yield Workers(pool, count)
