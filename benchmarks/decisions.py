"""Whether a vetoed row's detail names the broken column, and what a Decision costs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from _common import load_frame, race, run_parts, show, sized
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from skreject import NoveltyDetector, RejectOptionClassifier, decide

N_BROKEN = sized(3000, 100)
N_ROWS = sized(1_000_000, 5000)


def break_cells(
    rows: pd.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    """Yield each fault, the rows with a random cell of each changed, and its column."""
    numbers = rows.select_dtypes("number").columns
    faults = {
        "missing": (rows.notna(), lambda cells: np.nan),
        "ten times too large": (rows[numbers].abs() > 0, lambda cells: 10 * cells),
        "unseen category": (rows.drop(columns=numbers).notna(), lambda cells: "other"),
    }
    for fault, (can_change, change) in faults.items():
        if not can_change.shape[1]:
            continue
        columns = (can_change * rng.random(can_change.shape)).idxmax(axis=1)
        changed = {
            name: rows[name].mask(columns == name, change(rows[name]))
            for name in can_change
        }
        yield fault, rows.assign(**changed), columns


def details(folder: Path | None) -> None:
    show(
        "Set",
        "One cell",
        "Vetoed",
        "Its column is named",
        "It is named first",
        header=True,
    )
    for name in "adult", "letter", "thyroid_ann":
        frame = load_frame(name, folder).sample(frac=1, random_state=0)
        X, y = frame.drop(columns="target"), frame["target"]
        model = RejectOptionClassifier(
            DummyClassifier(), calibration=None, veto=NoveltyDetector(random_state=0)
        ).fit(X[N_BROKEN:], y[N_BROKEN:])
        for fault, rows, columns in break_cells(X[:N_BROKEN], np.random.default_rng(0)):
            decision = decide(model, rows)
            is_vetoed = decision.reason == "veto"
            places = [
                f"; {detail}".find(f"; {column}: ")
                for detail, column in zip(decision.detail, columns, strict=True)
            ]
            found = np.array(places)[is_vetoed]
            shares = is_vetoed.mean(), np.mean(found >= 0), np.mean(found == 0)
            show(name, fault, *(f"{share:.1%}" for share in shares))


def frames(folder: Path | None) -> None:
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=N_ROWS) for name in "abcdefghij"}
    is_ill = columns["a"] + rng.normal(size=N_ROWS) > 0
    show("to_frame over decide", "labels are numbers", "labels are text", header=True)
    for library in pd, pl:
        X = library.DataFrame(columns)
        ratios = []
        for y in 1 * is_ill, np.where(is_ill, "admit", "home"):
            model = RejectOptionClassifier(LogisticRegression()).fit(X[:5000], y[:5000])
            works = decide(model, X).to_frame, lambda m=model, X=X: decide(m, X)
            converting, deciding = race(works, 7)
            ratios.append(f"{converting / deciding:.2f}")
        show(library.__name__, *ratios)


if __name__ == "__main__":
    run_parts(__doc__, details, frames)
