"""Handing the requests that wait to one thread, all at once."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from fastapi import Response


class Lane:
    """Takes no longer over one request, and gathers those that come meanwhile."""

    def __init__(
        self, work: Callable[[list[bytes]], list[Response]], most: int
    ) -> None:
        self._work = work
        self._most = most
        self._waiting: deque[tuple[bytes, Future[Response]]] = deque()
        self._thread = ThreadPoolExecutor(1, "skreject")

    async def reply_to(self, body: bytes) -> Response:
        reply: Future[Response] = Future()
        self._waiting.append((body, reply))
        self._thread.submit(self._take_a_batch)
        return await asyncio.wrap_future(reply)

    def _take_a_batch(self) -> None:
        size = min(len(self._waiting), self._most)
        taken = [self._waiting.popleft() for _ in range(size)]
        wanted = [each for each in taken if each[1].set_running_or_notify_cancel()]
        if wanted:
            replies = self._work([body for body, _ in wanted])
            for (_, future), reply in zip(wanted, replies, strict=True):
                future.set_result(reply)
