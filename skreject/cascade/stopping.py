"""The stopping rule: which rows are worth the price of the next stage.

Losses and prices are both in errors here, so that they add up to one total.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Rating
from skreject._gates.sample import Sample
from skreject._gates.saving import by_saving


class Offer(NamedTuple):
    """What a stage makes of some rows that it was not fitted on."""

    #: The more confident, the less the expected loss. At -inf, the stage could not
    #: rate the row, which can go no further.
    rating: Rating
    #: What each row did lose if it stopped here: its error, or a rejection's cost.
    loss: NDArray
    #: What a row pays to get here from the stage before.
    price: float


class Plan(NamedTuple):
    """The gate that stops rows at each stage, and what each row then costs in all."""

    gates: list[Gate]
    totals: NDArray


class _Option(NamedTuple):
    """Some of the stages. The least is the cheapest, and of equals the shortest."""

    total: float
    n_stages: int
    kept: list[int]
    plan: Plan


def plan_stops(offers: Sequence[Offer], weight: NDArray) -> Plan:
    """Set the gates from the last stage backwards. All rows stop at the last."""
    gates = [Gate(-np.inf)]
    totals = offers[-1].price + offers[-1].loss
    for rating, loss, price in reversed(offers[:-1]):
        rated = np.isfinite(rating.confidence)
        gate = by_saving(rating.take(rated), (totals - loss)[rated], weight[rated])
        stops = gate.apply(rating).accepted | ~rated
        gates = [gate, *gates]
        totals = price + np.where(stops, loss, totals)
    return Plan(gates, totals)


def cheapest_stages(offers: Sequence[Offer], weight: NDArray) -> tuple[list[int], Plan]:
    """Return the stages of least total, and their plan. Any stage may be left out."""

    def option(kept: list[int]) -> _Option:
        plan = plan_stops([offers[stage] for stage in kept], weight)
        total = round(np.average(plan.totals, weights=weight), 12)
        return _Option(total, len(kept), kept, plan)

    # The best cascade that begins at a stage goes on with one that begins later.
    best = [option([len(offers) - 1])]
    for stage in reversed(range(len(offers) - 1)):
        tails = [[], *(later.kept for later in best)]
        best.append(min(option([stage, *tail]) for tail in tails))
    cheapest = min(best)
    return cheapest.kept, cheapest.plan


def choose_stages(offers: Sequence[Offer], sample: Sample) -> tuple[list[int], Plan]:
    """Return the stages that clearly pay, and their plan.

    A threshold can always be placed to gain a little on the rows that set it. So a
    stage stays only if the cascade beats the best one without it by a standard error.
    """
    kept, plan = cheapest_stages(offers, sample.weight)
    while len(kept) > 1:
        shorter = [[stage for stage in kept if stage != out] for out in kept]
        plans = [plan_stops([offers[k] for k in s], sample.weight) for s in shorter]
        best = int(np.argmin([sample.mean(rival.totals) for rival in plans]))
        if sample.is_clear_gain(plans[best].totals - plan.totals):
            break
        kept = shorter[best]
        plan = plans[best]
    return kept, plan
