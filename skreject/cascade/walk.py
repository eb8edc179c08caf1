"""The way of some rows down the stages of a cascade."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Verdict

#: Takes the positions of the rows that reach it. Returns its verdict on them, and a
#: mask of those that stop there, whether answered or rejected.
Stage = Callable[[NDArray], tuple[Verdict, NDArray]]


def walk(
    stages: Sequence[Stage], n_rows: int
) -> Iterator[tuple[NDArray, Verdict, NDArray]]:
    """Yield the rows that reach each stage, with what that stage returns.

    A stage never sees a row that has stopped, and is not called for none.
    """
    rows = np.arange(n_rows)
    for stage in stages:
        verdict, stops = stage(rows)
        yield rows, verdict, stops
        if not (rows := rows[~stops]).size:
            return


def count_passed(stages: Sequence[Stage], n_rows: int) -> NDArray:
    """Return how many of the stages pass each row on."""
    passed_on = [rows[~stops] for rows, _, stops in walk(stages, n_rows)]
    return np.bincount(np.concatenate([np.arange(0), *passed_on]), minlength=n_rows)


def decide_in_turn(stages: Sequence[Stage], n_rows: int) -> tuple[Verdict, NDArray]:
    """Return each row's verdict from the last stage that it reaches, and that stage."""
    depth, source = np.zeros((2, n_rows), dtype=np.intp)
    verdicts = []
    start = 0
    for number, (rows, verdict, _) in enumerate(walk(stages, n_rows)):
        depth[rows] = number
        source[rows] = start + np.arange(len(rows))
        verdicts.append(verdict)
        start += len(rows)
    return Verdict.join(verdicts).take(source), depth
