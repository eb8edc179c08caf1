"""The stopping rule: which rows are worth the price of the next stage.

Losses and prices are both in errors here, so that they add up to one total.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating
from skreject._utils.sample import Sample
from skreject.cascade._saving import by_saving


class Offer(NamedTuple):
    """What a stage makes of some rows that it was not fitted on."""

    #: The more confident, the less the expected loss. At -inf, the stage could not
    #: rate the row.
    rating: Rating
    #: What each row did lose if it stopped here: its error, or a rejection's cost.
    loss: NDArray
    #: What a row pays to get here from the stage before.
    price: float
    #: Whether a row that it could not rate goes on. If not, that row goes no further.
    passes_over: bool = False


class Plan(NamedTuple):
    """The gate that stops rows at each stage, and what each row then costs in all."""

    gates: list[Gate]
    totals: NDArray


#: Takes the positions of some stages, and plans a cascade of those.
Planner = Callable[[list[int]], Plan]


class _Option(NamedTuple):
    """Some of the stages. The least is the cheapest, and of equals the shortest."""

    total: float
    n_stages: int
    kept: list[int]


def plan_stops(offers: Sequence[Offer], weight: NDArray) -> Plan:
    """Set the gates from the last stage backwards. All rows stop at the last."""
    gates = [Gate(-np.inf)]
    totals = offers[-1].price + offers[-1].loss
    for rating, loss, price, passes_over in reversed(offers[:-1]):
        rated = np.isfinite(rating.confidence)
        gate = by_saving(rating.take(rated), (totals - loss)[rated], weight[rated])
        stops = gate.apply(rating).accepted
        stops = np.where(rated, stops, not passes_over)
        gates = [gate, *gates]
        totals = price + np.where(stops, loss, totals)
    return Plan(gates, totals)


def cheapest_stages(plan_for: Planner, n_stages: int, sample: Sample) -> list[int]:
    """Return the stages of least total. Any stage may be left out."""

    def option(kept: list[int]) -> _Option:
        return _Option(round(sample.mean(plan_for(kept).totals), 12), len(kept), kept)

    # The best cascade that begins at a stage goes on with one that begins later.
    best = [option([n_stages - 1])]
    for stage in reversed(range(n_stages - 1)):
        tails = [[], *(later.kept for later in best)]
        best.append(min(option([stage, *tail]) for tail in tails))
    return min(best).kept


def stages_that_pay(
    plan_for: Planner, kept: list[int], sample: Sample
) -> tuple[list[int], Plan]:
    """Return those of the stages that clearly pay, and their plan.

    A threshold can always be placed to gain a little on the rows that set it. So a
    stage stays only if the cascade beats the best one without it by a standard error.
    """
    plan = plan_for(kept)
    while len(kept) > 1:
        shorter = [[stage for stage in kept if stage != out] for out in kept]
        plans = list(map(plan_for, shorter))
        best = int(np.argmin([sample.mean(rival.totals) for rival in plans]))
        if sample.is_clear_gain(plans[best].totals - plan.totals):
            break
        kept = shorter[best]
        plan = plans[best]
    return kept, plan
