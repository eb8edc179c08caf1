"""The SVMs on awkward problems, and their memory and start-up."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _common import (
    few,
    in_new_process,
    load,
    peak_megabytes,
    race,
    run_parts,
    seconds,
    show,
    sized,
    synthetic,
    whole,
)
from numpy.typing import NDArray
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC, LinearSVC

from skreject import DoubleHingeSVM, KernelRejectionSVM

FIRST_FIT = """
import time, numpy as np, skreject
X = np.random.default_rng(0).normal(size=({rows}, 5))
times = []
for _ in range(2):
    start = time.perf_counter()
    skreject.KernelRejectionSVM(C=10).fit(X, X[:, 0] > X[:, 1] ** 2)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""
LONG_FIT = """
import numpy as np, skreject
X = np.random.default_rng(0).normal(size=(100_000, 20))
skreject.KernelRejectionSVM(C=10).fit(X[:3500], X[:3500, 0] > 0)
print(flush=True)
skreject.KernelRejectionSVM(C=10).fit(X, X[:, 0] > X[:, 1] * X[:, 2])
"""


def documents(n_rows: int, n_words: int, n_topics: int) -> tuple[Any, NDArray]:
    """Return rows of 80 words that follow Zipf's law, and 10 of their own topic's."""
    rng = np.random.default_rng(0)
    y, topics = (
        rng.integers(n_topics, size=n_rows),
        rng.integers(n_words, size=(n_topics, 200)),
    )
    own = topics[y[:, None], rng.integers(200, size=(n_rows, 10))]
    words = np.hstack([rng.zipf(1.2, (n_rows, 80)) % n_words, own]).ravel()
    places = np.arange(n_rows, dtype=np.int32).repeat(90), words.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(words)), places), (n_rows, n_words))
    return normalize(counts.log1p()), y


def corners(folder: Path | None) -> None:
    show(
        "Work", "Peer", "its s", "`KernelRejectionSVM`", "`DoubleHingeSVM`", header=True
    )

    def compare(
        title: str, peer: Any, settings: dict[str, Any], *data: Any, rounds: int = 3
    ) -> None:
        models = (
            peer,
            KernelRejectionSVM(**{"C": 10} | settings),
            DoubleHingeSVM(**{"C": 10} | settings),
        )
        theirs, *ours = race([partial(model.fit, *data) for model in models], rounds)
        show(
            title,
            f"`{type(peer).__name__}`",
            f"{theirs:.2f}",
            *(f"{t / theirs:.2f}" for t in ours),
        )

    for C, gamma in few(((1e4, 1e-4), (1e4, 1))):
        settings: dict[str, Any] = {"C": C, "gamma": gamma}
        peer = SVC(**settings, cache_size=1024)
        compare(
            f"phoneme, C = {C:,.0f}, gamma = {gamma}",
            peer,
            settings,
            *whole("phoneme", folder),
        )
    for name, n_rows in ("magic", 10_000), ("mfeat", 2000):
        X, y = (part[:n_rows] for part in whole(name, folder))
        settings = {"kernel": "precomputed"}
        peer = SVC(C=10, cache_size=1024, **settings)
        compare(
            f"precomputed, {n_rows:,} rows of {name}",
            peer,
            settings,
            rbf_kernel(X),
            y,
            rounds=9,
        )
    title = "linear, 10,000 sparse rows of 100,000 columns, 100 classes"
    data = documents(*sized((10_000, 100_000, 100), (200, 1000, 3)))
    compare(title, LinearSVC(C=10), {"kernel": "linear"}, *data)


def easy_nystroem(folder: Path | None) -> None:
    show("n_components=100", "s for 20,000 rows", "times that for 200,000", header=True)
    blobs, labels = make_blobs(sized(200_000, 500), 10, centers=2, random_state=0)
    skin, colours = load("skin", folder, keep_duplicates=True)
    model = KernelRejectionSVM(n_components=100, random_state=0, C=10)
    for name, X, y in ("blobs", scale(blobs), labels), ("skin", scale(skin), colours):
        fits = [partial(model.fit, X[:n], y[:n]) for n in (20_000, 200_000)]
        small, large = race(fits, 3)
        show(name, f"{small:.2f}", f"{large / small:.1f}")


def exact_peak(folder: Path | None, cache_size: int) -> float:
    KernelRejectionSVM(cache_size=cache_size, C=10).fit(*whole("cod_rna", folder))
    return peak_megabytes()


def memory(folder: Path | None) -> None:
    show("cache_size MB", "peak of the process on cod_rna, MB", header=True)
    for cache_size in few((2048, 100)):
        show(cache_size, f"{in_new_process(exact_peak, folder, cache_size):.0f}")


def nystroem_fit(n_rows: int) -> tuple[float, float]:
    X, y = synthetic(sized(1_000_000, 500), 20)
    model = KernelRejectionSVM(n_components=300, random_state=0, C=10).fit(
        X[:2000], y[:2000]
    )
    return seconds(model.fit, X[:n_rows], y[:n_rows]), peak_megabytes()


def nystroem(folder: Path | None) -> None:
    (small, _), (large, peak) = (
        in_new_process(nystroem_fit, n) for n in (10**5, 10**6)
    )
    X, y = load("cod_rna", folder)
    X, split = scale(X[:60_000]), sized(35_000, 500)
    models = [
        KernelRejectionSVM(n_components=300, random_state=seed, C=10)
        for seed in range(3)
    ]
    *rough, exact = (
        1 - model.fit(X[:split], y[:split]).score(X[split:], y[split : len(X)])
        for model in (*models, KernelRejectionSVM(C=10))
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
    for rows in few((500, 5000)):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FIT.format(rows=rows)]
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            times = [
                float(subprocess.check_output(command, env=env))
                for _ in range(sized(4, 2))
            ]
        show(f"{rows} rows", f"{times[0]:.1f}", f"{np.median(times[1:]):.2f}")
    show("Ctrl-C after s", "the process ends in s", header=True)
    for delay in few((1, 4, 8)):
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


if __name__ == "__main__":
    KernelRejectionSVM(C=10).fit(*synthetic(3500, 20))  # Compiles.
    run_parts(__doc__, corners, easy_nystroem, memory, nystroem, start_up)
