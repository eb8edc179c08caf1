"""The server's speed beside a bare FastAPI route, and its memory under load.

Each server is one process on loopback, and eight clients share another. Linux only.
"""

import json
import multiprocessing
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import uvicorn
from _common import show, synthetic
from fastapi import Body, FastAPI, Response
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import RiskThresholdWrapper, decide
from skreject.serve import make_app

CLIENTS = 8
ROUNDS = 5


def bare_app(model: Any) -> FastAPI:
    """Return the quickest route that gives the same fields. It checks nothing."""
    app = FastAPI()
    columns = getattr(model, "feature_names_in_", None)

    # In the event loop there are no threads to switch, which is faster for one model.
    @app.post("/predict")
    async def predict(request: Annotated[dict, Body()]) -> Response:
        rows = request["rows"]
        X = np.array(rows) if columns is None else pd.DataFrame(rows, columns=columns)
        decision = decide(model, X)
        fields = "label", "accepted", "confidence", "reason"
        values = zip(*(getattr(decision, f).tolist() for f in fields), strict=True)
        answers = [dict(zip(fields, row, strict=True)) for row in values]
        return Response(json.dumps(answers), media_type="application/json")

    return app


def run(build: Any, model: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(build(model), log_level="error", timeout_keep_alive=60)
    uvicorn.Server(config).run([listener])


@contextmanager
def started(build: Any, model: Any) -> Iterator[tuple[int, int]]:
    """Run a server in a new process, and yield its port and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=run, args=(build, model, listener))
        process.start()
        try:
            yield listener.getsockname()[1], process.pid
        finally:
            process.terminate()
            process.join()


def send(port: int, bodies: list[bytes]) -> list[tuple[int, bytes]]:
    """Return the status and content of each reply, from all clients at once."""

    def client(number: int) -> list[tuple[int, bytes]]:
        replies = []
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as http:
            for body in bodies[number::CLIENTS]:
                headers = {"Content-Type": "application/json"}
                http.request("POST", "/predict", body, headers)
                reply = http.getresponse()
                replies.append((reply.status, reply.read()))
        return replies

    with ThreadPoolExecutor(CLIENTS) as pool:
        parts = list(pool.map(client, range(CLIENTS)))
    return [parts[k % CLIENTS][k // CLIENTS] for k in range(len(bodies))]


def task(n_columns: int, is_frame: bool) -> tuple[Any, Any, list[Any]]:
    """Return a fitted model, 10,000 new rows, and those as a request has them."""
    X, y = synthetic(15_000, n_columns)
    if is_frame:
        X = pd.DataFrame(X).add_prefix("x")
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    model = RiskThresholdWrapper(classifier, max_risk=0.2, random_state=0)
    new = X[5000:]
    rows = new.to_dict("records") if is_frame else new.tolist()
    return model.fit(X[:5000], y[:5000]), new, rows


def as_bodies(rows: list[Any], size: int, count: int) -> list[bytes]:
    batches = (rows[k * size : (k + 1) * size] for k in range(count))
    return [json.dumps({"rows": batch}).encode() for batch in batches]


def rate(port: int, bodies: list[bytes]) -> float:
    start = time.perf_counter()
    replies = send(port, bodies)
    elapsed = time.perf_counter() - start
    if any(status != 200 for status, _ in replies):
        raise RuntimeError("A request failed.")
    return len(bodies) / elapsed


def speed() -> None:
    show("X", "rows a request", "skreject", "bare FastAPI", "ratio", header=True)
    for name, n_columns, is_frame in ("frame", 20, True), ("array", 384, False):
        model, _, rows = task(n_columns, is_frame)
        with started(make_app, model) as ours, started(bare_app, model) as bare:
            for size, count in (1, 800), (100, 96):
                bodies = as_bodies(rows, size, count)
                turns = [
                    [rate(port, bodies) for port, _ in (ours, bare)]
                    for _ in range(1 + ROUNDS)
                ]
                own, peer = np.median(turns[1:], axis=0)  # The first warms up.
                cells = f"{own:.0f}", f"{peer:.0f}", f"{own / peer:.2f}"
                show(f"{name}, {n_columns} columns", size, *cells)


def resident_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def load() -> None:
    model, X, rows = task(20, is_frame=True)
    expected = decide(model, X).confidence
    bodies = as_bodies(rows, 1, len(rows))
    show("requests so far", "right replies to the last", "server's MB", header=True)
    with started(make_app, model) as (port, pid):
        sent = 0
        for count in 1000, 10_000, 10_000:
            replies = send(port, bodies[:count])
            found = [
                json.loads(content)[0]["confidence"] if status == 200 else np.nan
                for status, content in replies
            ]
            n_right = np.isclose(found, expected[:count], rtol=1e-12).sum()
            sent += count
            show(sent, f"{n_right} of {count}", f"{resident_megabytes(pid):.1f}")


if __name__ == "__main__":
    speed()
    load()
