"""Data sets, timing and tables for the benchmarks."""

import argparse
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import fetch_openml, make_classification
from sklearn.preprocessing import scale

#: `.ci/run` sets this, to see in a few seconds that a script still works.
IS_TINY = bool(os.environ.get("TINY_BENCHMARKS"))
Setting = TypeVar("Setting")

OPENML_IDS = {
    "adult": 1590,
    "australian": 40981,
    "banana": 1460,
    "banknote": 1462,
    "cod_rna": 351,
    "german": 31,
    "haberman": 43,
    "heart_cleveland": 194,
    "letter": 6,
    "magic": 1120,
    "pendigits": 32,
    "phoneme": 1489,
    "pima": 37,
    "skin": 1502,
    "spambase": 44,
    "thyroid_ann": 40497,
    "vehicle": 54,
}
# These columns say when a row came, and are no features.
DATES = {"bank_marketing": ["date", "day", "month"], "elec2": ["day"]}
MFEAT_VIEWS = {"fou": 14, "fac": 12, "kar": 16, "pix": 20, "zer": 22, "mor": 18}


def sized(published: Setting, tiny: Setting) -> Setting:
    """Return the setting of the published figures, unless this is a tiny run."""
    return tiny if IS_TINY else published


def few(items: Any) -> Any:
    """Return all the items of a sequence or a dict, or in a tiny run the first."""
    if isinstance(items, dict):
        return dict(few(list(items.items())))
    return items[: sized(None, 1)]


def parser(description: str | None) -> argparse.ArgumentParser:
    """Start a command line that takes `--data`."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "--data",
        type=Path,
        help="folder of NAME.csv.gz files with the label in a column 'target'; "
        "without it, data comes from OpenML",
    )
    return arguments


def load_frame(name: str, folder: Path | None) -> pd.DataFrame:
    """Return a data set with its label in the column "target"."""
    if folder is not None:
        frame = pd.read_csv(folder / f"{name}.csv.gz")
        return frame.drop(columns=DATES.get(name, []))
    if name == "mfeat":
        views = {view: fetch_openml(data_id=id_) for view, id_ in MFEAT_VIEWS.items()}
        parts = [
            bunch.data.astype(float).add_prefix(f"{view}_")
            for view, bunch in views.items()
        ]
        return pd.concat(parts, axis=1).assign(target=views["fou"].target.cat.codes)
    bunch = fetch_openml(data_id=OPENML_IDS[name], as_frame="auto")
    X = bunch.data.toarray() if hasattr(bunch.data, "toarray") else bunch.data
    return pd.DataFrame(X).assign(target=np.asarray(bunch.target))


def load(
    name: str, folder: Path | None, *, keep_duplicates: bool = False
) -> tuple[NDArray, NDArray]:
    """Return shuffled numeric rows and labels coded from 0.

    Duplicates are dropped by default, since they leak across a random split.
    """
    frame = load_frame(name, folder)
    if not keep_duplicates:
        frame = frame.drop_duplicates()
    frame = frame.sample(frac=1, random_state=0)
    y = np.unique(frame.pop("target"), return_inverse=True)[1]
    X = pd.get_dummies(frame).astype(float)
    return X.fillna(X.median()).to_numpy(), y


def synthetic(n_rows: int, n_columns: int) -> tuple[NDArray, NDArray]:
    """Return standardised rows of two classes, with some label noise."""
    X, y = make_classification(
        n_rows, n_columns, n_informative=12, flip_y=0.05, random_state=0
    )
    return np.ascontiguousarray(scale(X)), y


def whole(name: str, folder: Path | None) -> tuple[NDArray, NDArray]:
    """Return up to 60,000 standardised rows, duplicates included, for timing."""
    if name == "synthetic":
        return synthetic(sized(30_000, 600), 24)
    X, y = load(name, folder, keep_duplicates=True)
    return np.ascontiguousarray(scale(X[:60_000])), y[:60_000]


def seconds(work: Callable[..., Any], *args: Any, repeat: int = 1) -> float:
    """Return the median time of `work(*args)`."""
    times = []
    for _ in few(range(repeat)):
        start = time.perf_counter()
        work(*args)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def race(works: Sequence[Callable[[], Any]], rounds: int) -> NDArray:
    """Return the median time of each. They take turns, so a busy spell hits all."""
    times = [[seconds(work) for work in works] for _ in few(range(rounds))]
    return np.median(times, axis=0)


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """Return the result of a call in a process that has touched no memory yet."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def run_parts(description: str | None, *parts: Callable[[Path | None], None]) -> None:
    """Run those parts of a script that the command line names, or all."""
    named = {part.__name__: part for part in parts}
    arguments = parser(description)
    arguments.add_argument("--parts", nargs="+", choices=named, default=named)
    options = arguments.parse_args()
    for name in options.parts:
        named[name](options.data)


def peak_megabytes() -> float:
    """Return this process's peak resident memory. Linux only."""
    # getrusage would report the peak of the parent that started this process.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def show(*cells: Any, header: bool = False) -> None:
    """Print a row of a Markdown table, without the 0 before a decimal point."""
    if header:
        print()
    line = " | ".join(re.sub(r"(?<![\w.,=])0(?=\.\d)", "", str(cell)) for cell in cells)
    print(f"| {line} |", flush=True)
    if header:
        print("|" + "---|" * len(cells))
