"""KernelRejectionSVM's speed and memory, against cvxopt and scikit-learn's SVC."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from _common import load, parser, peak_megabytes, seconds, show
from numpy.typing import NDArray
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skreject import KernelRejectionSVM

FIRST_FIT = """
import time, numpy as np, skreject
X = np.random.default_rng(0).normal(size=({rows}, 5))
times = []
for _ in range(2):
    start = time.perf_counter()
    skreject.KernelRejectionSVM().fit(X, X[:, 0] > X[:, 1] ** 2)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""
LONG_FIT = """
import numpy as np, skreject
X = np.random.default_rng(0).normal(size=(100_000, 20))
skreject.KernelRejectionSVM().fit(X[:3500], X[:3500, 0] > 0)
print(flush=True)
skreject.KernelRejectionSVM().fit(X, X[:, 0] > X[:, 1] * X[:, 2])
"""


def synthetic(n_rows: int, n_columns: int) -> tuple[NDArray, NDArray]:
    X, y = make_classification(
        n_rows, n_columns, n_informative=12, flip_y=0.05, random_state=0
    )
    return scale(X), y


def whole(name: str, folder: Path | None) -> tuple[NDArray, NDArray]:
    if name == "synthetic":
        return synthetic(30_000, 24)
    X, y = load(name, folder, keep_duplicates=True)
    return scale(X[:60_000]), y[:60_000]


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def against_cvxopt(folder: Path | None) -> None:
    show(
        "2,000 rows",
        "cvxopt s",
        "ours s",
        "speed-up",
        "objectives differ by",
        header=True,
    )
    for name in "magic", "phoneme":
        X, y = (part[:2000] for part in whole(name, folder))
        reference, ours = KernelRejectionSVM(solver="cvxopt"), KernelRejectionSVM()
        slow, fast = seconds(reference.fit, X, y), seconds(ours.fit, X, y, repeat=5)
        difference = abs(ours.objective_ / reference.objective_ - 1)
        show(
            name,
            f"{slow:.1f}",
            f"{fast:.2f}",
            f"{slow / fast:.0f}x",
            f"{difference:.1e}",
        )


def against_svc(folder: Path | None) -> None:
    columns = (
        "SVC fit s",
        "fit time",
        "one thread",
        "predict speed",
        "one thread",
        "decision_function speed",
    )
    show("set", "rows", *columns, header=True)
    for name in "magic", "cod_rna", "synthetic":
        X, y = whole(name, folder)
        peer, ours, single = (
            SVC(C=10),
            KernelRejectionSVM(),
            KernelRejectionSVM(n_jobs=1),
        )
        fit = seconds(peer.fit, X, y)
        fits = seconds(ours.fit, X, y, repeat=3), seconds(single.fit, X, y)
        predict = seconds(peer.predict, X[:5000], repeat=3)
        methods = ours.predict, single.predict, ours.decision_function
        speeds = [predict / seconds(method, X[:5000], repeat=3) for method in methods]
        show(
            name,
            len(y),
            f"{fit:.1f}",
            *(f"{t / fit:.2f}x" for t in fits),
            *(f"{s:.1f}x" for s in speeds),
        )


def exact_peak(folder: Path | None, cache_size: int) -> float:
    KernelRejectionSVM(cache_size=cache_size).fit(*whole("cod_rna", folder))
    return peak_megabytes()


def memory(folder: Path | None) -> None:
    show("cache_size MB", "peak of the process on cod_rna, MB", header=True)
    for cache_size in 1024, 100:
        show(cache_size, f"{in_new_process(exact_peak, folder, cache_size):.0f}")


def nystroem_fit(n_rows: int) -> tuple[float, float]:
    X, y = synthetic(1_000_000, 20)
    model = KernelRejectionSVM(n_components=300, random_state=0).fit(X[:2000], y[:2000])
    return seconds(model.fit, X[:n_rows], y[:n_rows]), peak_megabytes()


def nystroem(folder: Path | None) -> None:
    (small, _), (large, peak) = (
        in_new_process(nystroem_fit, n) for n in (10**5, 10**6)
    )
    X, y = load("cod_rna", folder)
    X, split = scale(X[:60_000]), 35_000
    models = [
        KernelRejectionSVM(n_components=300, random_state=seed) for seed in range(3)
    ]
    *rough, exact = (
        1 - model.fit(X[:split], y[:split]).score(X[split:], y[split : len(X)])
        for model in (*models, KernelRejectionSVM())
    )
    risks = sum(rough) / len(rough), exact
    show("n_components=300", "", header=True)
    show(
        "100,000 and 1,000,000 rows",
        f"{small:.1f} s and {large:.1f} s, {large / small:.1f}x",
    )
    show("peak of the process", f"{peak / 1024:.2f} GiB")
    show(
        "test R_c on cod_rna (3 seeds), against exact",
        f"{risks[0]:.4f} and {risks[1]:.4f}",
    )


def start_up(folder: Path | None) -> None:
    show("extra time of a first fit", "cold s", "cached s", header=True)
    for rows in 500, 5000:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FIT.format(rows=rows)]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            times = [float(subprocess.check_output(command, env=env)) for _ in range(4)]
        show(f"{rows} rows", f"{times[0]:.1f}", f"{sorted(times[1:])[1]:.2f}")
    show("Ctrl-C after s", "the process ends in s", header=True)
    for delay in 1, 8, 15:
        pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        prologue = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        )
        with subprocess.Popen(
            [sys.executable, "-c", prologue + LONG_FIT], **pipes
        ) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
            show(delay, f"{seconds(process.wait):.2f}")


def main() -> None:
    parts = {
        f.__name__: f for f in (against_cvxopt, against_svc, memory, nystroem, start_up)
    }
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    KernelRejectionSVM().fit(*synthetic(3500, 20))  # Compiles.
    for part in options.parts:
        parts[part](options.data)


if __name__ == "__main__":
    main()
