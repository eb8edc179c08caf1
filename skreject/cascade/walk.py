"""The way of some rows down the stages of a cascade."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Verdict

#: Takes the positions of the rows that reach it, and decides on those.
Stage = Callable[[NDArray], Verdict]


def walk(stages: Sequence[Stage], n_rows: int) -> Iterator[tuple[NDArray, Verdict]]:
    """Yield the rows that reach each stage, with its verdict on them.

    A stage never sees a row that an earlier one accepted, and is not called for none.
    """
    rows = np.arange(n_rows)
    for stage in stages:
        verdict = stage(rows)
        yield rows, verdict
        if not (rows := rows[~verdict.accepted]).size:
            return


def count_passed(stages: Sequence[Stage], n_rows: int) -> NDArray:
    """Return how many of the stages pass each row on."""
    passed_on = [rows[~verdict.accepted] for rows, verdict in walk(stages, n_rows)]
    return np.bincount(np.concatenate([np.arange(0), *passed_on]), minlength=n_rows)


def decide_in_turn(stages: Sequence[Stage], n_rows: int) -> Verdict:
    """Return each row's verdict from the stage where it stops.

    Its confidence is measured from that stage's threshold, so that stages compare.
    """
    parts = []
    for depth, (rows, verdict) in enumerate(walk(stages, n_rows), start=1):
        # A coin tossed before the last stage has decided where the row went.
        chance = verdict.chance if depth == len(stages) else verdict.accepted
        code, accepted = verdict.code, verdict.accepted
        own = Verdict(code, verdict.clearance, accepted=accepted, chance=chance)
        parts.append((rows, own))
    return Verdict.gather(parts, n_rows)
