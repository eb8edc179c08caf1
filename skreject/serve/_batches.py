"""Answering all the requests that wait in one go."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import Response

from skreject.serve._service import Service

Waiting = list[tuple[bytes, asyncio.Future[Response]]]

# The longest that the event loop may be expected to go without answering /health.
_QUICK_SECONDS = 0.05
# In a frame, each row may take a call of its own, if its dtypes are its own.
_MOST_QUICK_ROWS = 10


class Lane:
    """Starts on a request at once, and gathers those that come meanwhile.

    A thread does the work, so that the event loop stays free. But handing over takes as
    long as a small model does, so work that is sure to be quick is done in the loop.
    """

    def __init__(self, service: Service, most: int) -> None:
        self._service = service
        self._most = most
        self._thread = ThreadPoolExecutor(1, "predict")
        #: A loop has an entry until all its requests are answered.
        self._waiting: dict[asyncio.AbstractEventLoop, Waiting] = {}
        #: The seconds that the last batch took, and its bytes.
        self._last = math.inf, 1

    def reply_to(self, body: bytes) -> asyncio.Future[Response]:
        loop = asyncio.get_running_loop()
        if loop not in self._waiting:
            self._waiting[loop] = []
            loop.call_soon(self._start, loop)
        reply = loop.create_future()
        self._waiting[loop].append((body, reply))
        return reply

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        batch = self._waiting[loop][: self._most]
        del self._waiting[loop][: self._most]
        bodies = [body for body, _ in batch]
        if self._is_quick(bodies):
            self._deliver(loop, batch, self._answer(bodies))
            return
        work = loop.run_in_executor(self._thread, self._answer, bodies)
        work.add_done_callback(lambda _: self._deliver(loop, batch, work.result()))

    def _is_quick(self, bodies: list[bytes]) -> bool:
        if any(body.count(b"{") > _MOST_QUICK_ROWS for body in bodies):
            return False
        seconds, n_bytes = self._last
        expected = seconds * max(sum(map(len, bodies)) / n_bytes, 1)
        return self._service.latest.only_computes and expected < _QUICK_SECONDS

    def _answer(self, bodies: list[bytes]) -> list[Response]:
        start = time.perf_counter()
        replies = self._service.reply_to_all(bodies)
        if all(reply.status_code == 200 for reply in replies):
            self._last = time.perf_counter() - start, sum(map(len, bodies))
        return replies

    def _deliver(
        self, loop: asyncio.AbstractEventLoop, batch: Waiting, replies: list[Response]
    ) -> None:
        for (_, future), reply in zip(batch, replies, strict=True):
            if not future.cancelled():
                future.set_result(reply)
        if self._waiting[loop]:
            loop.call_soon(self._start, loop)
        else:
            del self._waiting[loop]
