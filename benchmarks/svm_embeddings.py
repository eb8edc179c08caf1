"""The rejection SVM on wide rows. Each fit is the first large one of a new process."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _common import (
    few,
    in_new_process,
    peak_megabytes,
    run_parts,
    seconds,
    show,
    sized,
    synthetic,
)
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skreject import KernelRejectionSVM, KernelRejectionSVMCV, RejectOptionClassifier

ROUNDS = sized(5, 1)
WARM_UP_ROWS = 600


def embeddings(folder: Path | None, width: int) -> tuple[NDArray, dict[str, NDArray]]:
    """Return shuffled clinc150 rows of unit variance, and its columns of labels.

    They have 128 columns. Wider ones are random mixtures of those, plus some noise.
    """
    rng = np.random.default_rng(0)
    with np.load(Path(folder or ".", "clinc150_embeddings.npz")) as file:
        order = rng.permutation(len(file["X"]))
        X = scale(file["X"].astype(float))[order]
        labels = {name: file[name][order] for name in ("intent", "domain", "split")}
    if width > X.shape[1]:
        mixed = scale(X @ rng.normal(size=(X.shape[1], width)))
        X = scale(mixed + 0.3 * rng.normal(size=mixed.shape))
    return X, labels


def first_fit(model: Any, X: NDArray, y: NDArray) -> tuple[float, float, float]:
    """Return the seconds of a fit, the peak MB, and the seconds of a prediction."""
    some = np.isin(y, np.unique(y)[:10])
    model.fit(X[some][:WARM_UP_ROWS], y[some][:WARM_UP_ROWS])
    fit = seconds(model.fit, X, y)
    peak = peak_megabytes()
    rows = X[: 5000 if len(model.classes_) == 2 else 1]
    return fit, peak, seconds(model.predict, rows)


def first_fits(*entries: tuple[Any, NDArray, NDArray], rounds: int = ROUNDS) -> NDArray:
    """Return the medians of `first_fit` for each entry. They take turns."""
    runs = [[in_new_process(first_fit, *e) for e in entries] for _ in range(rounds)]
    return np.median(runs, axis=0)


def intelex(cache_size: int) -> Any:
    from sklearnex.svm import SVC as IntelSVC

    return IntelSVC(C=10, cache_size=cache_size)


def two_classes(folder: Path | None) -> None:
    peer = "intelex's best cache", "its fit s", "its peak MB"
    show("16,200 rows", *peer, "`fit`", "Peak", "`predict`", header=True)
    caches = few((1024, 4096))  # With its default of 200 MB it is slower.
    for width in few((128, 384, 768)):
        X, labels = embeddings(folder, width)
        y = np.unique(labels["domain"], return_inverse=True)[1] % 2
        models = KernelRejectionSVM(C=10), *map(intelex, caches)
        ours, *peers = first_fits(*((model, X, y) for model in models))
        best = np.argmin([fit for fit, _, _ in peers])
        fit, peak, _ = peers[best]
        ratios = (f"{ratio:.2f}" for ratio in ours / peers[best])
        show(f"{width} columns", caches[best], f"{fit:.2f}", f"{peak:.0f}", *ratios)


def many_classes(folder: Path | None) -> None:
    show("7,500 rows, 128 columns", "`SVC` fit s", "`fit`", "Peak", header=True)
    X, labels = embeddings(folder, 128)
    train = labels["split"] == "train"
    for name in few(("domain", "intent")):
        y = labels[name][train]
        models = KernelRejectionSVM(C=10), SVC(C=10, cache_size=1024)
        ours, theirs = first_fits(*((model, X[train], y) for model in models))
        ratios = (f"{ratio:.2f}" for ratio in (ours / theirs)[:2])
        show(f"{len(np.unique(y))} classes", f"{theirs[0]:.2f}", *ratios)


def more_rows(folder: Path | None) -> None:
    show("Simulated, 128 columns", "`cache_size`", "Seconds", "Peak MB", header=True)
    X, y = synthetic(sized(25_000, 700), 128)
    settings = few(((16_200, 2048), (25_000, 2048), (25_000, 100)))
    machine = partial(KernelRejectionSVM, C=10)
    entries = ((machine(cache_size=size), X[:n], y[:n]) for n, size in settings)
    found = first_fits(*entries, rounds=1)
    for (n, size), (fit, peak, _) in zip(settings, found, strict=True):
        show(f"{n:,} rows", size, f"{fit:.1f}", f"{peak:.0f}")


def tuned(folder: Path | None) -> None:
    X, labels = embeddings(folder, 384)
    y = labels["intent"]
    train = np.flatnonzero(labels["split"] == "train")
    train = np.sort(np.hstack([train[y[train] == k][:10] for k in np.unique(y[train])]))
    test = labels["split"] == "test"
    line = RejectOptionClassifier(LogisticRegression(), calibration="auto")
    show("150 classes, 1,500 rows", "CPU s", "test R_c", header=True)
    for model in KernelRejectionSVMCV(), line:
        start = time.process_time()
        model.fit(X[train], y[train])
        used = time.process_time() - start
        risk = 1 - model.score(X[test], y[test])
        show(f"`{type(model).__name__}`", f"{used:.1f}", f"{risk:.4f}")


if __name__ == "__main__":
    KernelRejectionSVM(C=10).fit(*synthetic(3500, 128))  # Compiles.
    run_parts(__doc__, two_classes, many_classes, more_rows, tuned)
