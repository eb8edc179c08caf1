"""Scoring the settings of a grid, and sparing those that are not worth a fit.

Rows near a setting's threshold count as partly answered, since another fit would move
them. That keeps a few lucky rows from choosing the setting.
"""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._base.loss import rejection_loss
from skreject.svm._margin_gate import by_margin

#: The rising values of gamma, theta and C, in that order.
Grid = dict[str, list[Any]]


class Trial(NamedTuple):
    """How one setting did out of fold."""

    setting: dict[str, Any]
    threshold: float
    coverage: float
    score: float


def judge(
    grid: Grid, ratings: Iterable[Rating], cost: float, groups: NDArray
) -> list[Trial]:
    """Give each setting its threshold and its score."""
    trials = []
    for values, rating in zip(product(*grid.values()), ratings, strict=True):
        gate, chance = by_margin(rating, cost, groups)
        loss = rejection_loss(rating.wrong, chance, cost)
        outcomes = gate.apply(rating).accepted, 1 - loss
        setting = dict(zip(grid, values, strict=True))
        coverage, score = np.average(outcomes, 1, rating.weight)
        trials.append(Trial(setting, gate.threshold, coverage, score))
    return trials


def climb_gammas(grid: Grid, try_out: Callable[[Grid], list[Trial]]) -> list[Trial]:
    """Step through the gammas while the score rises, then try all else at the best.

    It steps down first, since a large gamma makes every row a support vector. The steps
    have the largest C, without which a small gamma cannot show what it is worth.
    """
    gammas = grid["gamma"]
    if len(gammas) == 1:
        return try_out(grid)
    probes: dict[int, Trial] = {}

    def score(place: int) -> float:
        if place not in probes:
            last = {name: values[-1:] for name, values in grid.items()}
            (probes[place],) = try_out(last | {"gamma": [gammas[place]]})
        return probes[place].score

    best = len(gammas) // 2
    for step in -1, 1:
        while 0 <= best + step < len(gammas) and score(best + step) > score(best):
            best += step
    others = [probes[place] for place in sorted(probes) if place != best]
    return others + try_out(grid | {"gamma": [gammas[best]]})
