"""The server's speed beside a bare FastAPI route, and its memory under load.

Each server is one process on loopback, and all clients share another. Linux only.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice, repeat, takewhile
from typing import Annotated, Any

import numpy as np
import pandas as pd
from _common import few, show, sized, synthetic
from _http import as_request, megabytes, send, started
from fastapi import Body, FastAPI, Response
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import RiskThresholdWrapper, decide
from skreject.serve import make_app

ROUNDS = sized(5, 1)
#: Rows in a request, clients, and requests in a round.
LOADS = (1, 1, 1000), (1, 32, 3000), (100, 1, 100), (100, 32, 128)


def bare_app(model: Any) -> FastAPI:
    """Return the quickest route that gives the main fields. It checks nothing."""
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


def task(n_columns: int, is_frame: bool) -> tuple[Any, Any, list[Any]]:
    """Return a fitted model, 10,000 new rows, and those as a request has them."""
    X, y = synthetic(sized(15_000, 5200), n_columns)
    if is_frame:
        X = pd.DataFrame(X).add_prefix("x")
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    model = RiskThresholdWrapper(classifier, max_risk=0.2, random_state=0)
    new = X[5000:]
    rows = new.to_dict("records") if is_frame else new.tolist()
    return model.fit(X[:5000], y[:5000]), new, rows


def as_requests(rows: list[Any], size: int, count: int) -> list[bytes]:
    starts = islice(cycle(range(0, len(rows), size)), sized(count, 4))
    return [as_request("/predict", {"rows": rows[k : k + size]}) for k in starts]


def measure(port: int, requests: list[bytes], n_clients: int) -> list[float]:
    """Return the requests a second, and the median and 99th-percentile milliseconds."""
    start = time.perf_counter()
    replies = send(port, requests, n_clients)
    elapsed = time.perf_counter() - start
    if any(reply.status != 200 for reply in replies):
        raise RuntimeError("A request failed.")
    latencies = np.percentile([1000 * reply.seconds for reply in replies], [50, 99])
    return [len(requests) / elapsed, *latencies]


def speed() -> None:
    titles = "skreject", "Bare FastAPI", "Ratio", "Our latency", "Its latency"
    show("X", "Rows in a request", "Clients", *titles, header=True)
    for name, n_columns, is_frame in few(
        (("a frame", 20, True), ("an array", 384, False))
    ):
        model, _, rows = task(n_columns, is_frame)
        with started(make_app, model) as ours, started(bare_app, model) as bare:
            for size, n_clients, count in LOADS:
                requests = as_requests(rows, size, count)
                turns = [
                    [measure(port, requests, n_clients) for port, _ in (ours, bare)]
                    for _ in range(1 + ROUNDS)
                ]
                own, peer = np.median(turns[1:], axis=0)  # The first warms up.
                rates = f"{own[0]:,.0f}", f"{peer[0]:,.0f}", f"{own[0] / peer[0]:.2f}"
                times = (f"{each[1]:.1f} / {each[2]:.1f}" for each in (own, peer))
                show(f"{name} of {n_columns} columns", size, n_clients, *rates, *times)


def load() -> None:
    model, X, rows = task(20, is_frame=True)
    expected = decide(model, X).confidence
    requests = as_requests(rows, 1, 10_000)
    show("requests so far", "right replies to the last", "server's MB", header=True)
    with started(make_app, model) as (port, pid):
        sent = 0
        for count in sized((1000, 10_000, 10_000), (4,)):
            replies = send(port, requests[:count], 32)
            found = [json.loads(reply.body)[0]["confidence"] for reply in replies]
            n_right = np.isclose(found, expected[:count], rtol=1e-12).sum()
            sent += count
            show(sent, f"{n_right} of {count}", f"{megabytes(pid):.1f}")


def largest_bodies() -> None:
    model, _, rows = task(384, is_frame=False)
    n_fields = sized(2_400_000, 10)
    bodies = {
        "4,000 valid rows": {"rows": rows[:4000]},
        "10,000 valid rows, rounded": {"rows": np.round(rows, 3).tolist()},
        "one row of zeros": b'{"rows": [[' + b"0," * 16_000_000 + b"0]]}",
        "one row of texts": b'{"rows": [[' + b'"ab",' * 6_600_000 + b"0]]}",
        "one object of 2.4 million fields": {
            "rows": [dict.fromkeys(map(str, range(n_fields)), 0)]
        },
        "empty lists": b'{"rows": [' + b"[]," * 11_000_000 + b"[]]}",
    }
    titles = "Status", "Seconds", "Slowest `/health` meanwhile", "Added MB"
    show("Body", *titles, header=True)
    health = as_request("/health")
    for name, content in few(bodies).items():
        request = as_request("/predict", content)
        with started(make_app, model) as (port, pid), ThreadPoolExecutor() as pool:
            send(port, [health])
            before = megabytes(pid)
            large = pool.submit(send, port, [request])
            meanwhile = takewhile(lambda _, it=large: not it.done(), repeat(health))
            slowest = max(reply.seconds for reply in send(port, meanwhile))
            (reply,) = large.result()
            added = megabytes(pid, "VmHWM") - before
        times = f"{reply.seconds:.1f}", f"{slowest:.1f}"
        show(name, reply.status, *times, f"{added:.0f}")


if __name__ == "__main__":
    speed()
    load()
    largest_bodies()
