"""Servers in processes of their own, and clients that take little time themselves."""

import asyncio
import gc
import json
import multiprocessing
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn


class Reply(NamedTuple):
    status: int
    body: bytes
    seconds: float


def _run(build: Any, model: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(build(model), log_level="error", timeout_keep_alive=60)
    gc.freeze()  # As our command does.
    uvicorn.Server(config).run([listener])


@contextmanager
def started(build: Any, model: Any) -> Iterator[tuple[int, int]]:
    """Run a server in a new process, and yield its port and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_run, args=(build, model, listener))
        process.start()
        try:
            yield listener.getsockname()[1], process.pid
        finally:
            process.terminate()
            process.join()


def as_request(path: str, content: Any = None) -> bytes:
    """Return a POST of some JSON or bytes, or without any a GET."""
    method = "GET" if content is None else "POST"
    body = content or b""
    if not isinstance(body, bytes):
        body = json.dumps(content).encode()
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


async def _client(
    port: int, requests: Iterator[tuple[int, bytes]], replies: dict[int, Reply]
) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number, request in requests:
        start = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(head.split(b"content-length:")[1].split()[0])
        body = await reader.readexactly(length)
        replies[number] = Reply(int(head.split()[1]), body, time.perf_counter() - start)
    writer.close()


def send(port: int, requests: Iterable[bytes], n_clients: int = 1) -> list[Reply]:
    """Return the reply to each request. Every client waits for its last one."""
    waiting = enumerate(requests)
    replies: dict[int, Reply] = {}

    async def all_clients() -> None:
        clients = (_client(port, waiting, replies) for _ in range(n_clients))
        await asyncio.gather(*clients)

    gc.freeze()
    asyncio.run(all_clients())
    return [replies[number] for number in range(len(replies))]


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Return a process's resident memory, or with "VmHWM" its peak. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024
