"""The stopping rule under a budget: the least sure rows go on, as far as it reaches.

A stage is kept if it clearly lowers the loss by 2% on the rows that it sees. That loss
is averaged over all costs of a rejection.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate
from skreject._utils.sample import Sample
from skreject.cascade._saving import cut_to_save
from skreject.cascade.stopping import Offer, Plan

# Confidences are one minus an expected loss.
_CEILING = 1.0
# So many standard errors of the spend are kept back, since new rows differ from those
# of the fit. Two fits in three then stay within the budget. A whole one cost up to a
# point of coverage in `benchmarks/text.py`.
_RESERVE = 0.5
# A call must cut the loss of its rows by this share. Money is no part of the totals, so
# a stage of pure noise would otherwise stay, for what the blend's calibration gains.
_LEAST_GAIN = 0.02


def plan_on_budget(offers: Sequence[Offer], sample: Sample, budget: float) -> Plan:
    """Give all stages one threshold, the highest that the budget pays for.

    Prices are in money here, and are no part of the totals. The first stage must be
    affordable.
    """
    if len(offers) == 1:
        return Plan([Gate(-np.inf)], offers[0].loss)
    # A row pays for the next stage if it has reached the threshold at none so far.
    scores = [offer.rating.stretched(_CEILING) for offer in offers[:-1]]
    surest = np.maximum.accumulate(scores)
    prices = np.array([offer.price for offer in offers[1:]])
    left = budget - offers[0].price

    cut = _highest_cut(surest, prices, sample, left)
    reserve = _RESERVE * sample.standard_error(prices @ (surest < cut))
    cut = _highest_cut(surest, prices, sample, left - reserve)

    n_passed = (surest < cut).sum(axis=0)
    losses = np.array([offer.loss for offer in offers])
    totals = losses[n_passed, np.arange(len(n_passed))]
    totals *= (1 + _LEAST_GAIN) ** n_passed
    return Plan([Gate.at(cut, _CEILING)] * len(scores) + [Gate(-np.inf)], totals)


def _highest_cut(
    surest: NDArray, prices: NDArray, sample: Sample, money: float
) -> float:
    """`surest` has a line for each price. An entry that reaches the cut saves it."""
    n_lines, n_rows = surest.shape
    saving = np.repeat(prices, n_rows)
    weight = np.tile(sample.weight, n_lines)
    # A row without any output goes on, whatever the cut.
    is_rated = np.isfinite(surest.ravel())
    to_save = (prices.sum() - money) * sample.weight.sum()
    mean = to_save / weight[is_rated].sum()
    return cut_to_save(
        surest.ravel()[is_rated], saving[is_rated], weight[is_rated], mean
    )


def loss_at_any_cost(loss: NDArray, expected: NDArray, worst: float) -> NDArray:
    """Return each row's rejection risk, averaged over all costs from 0 to `worst`.

    A row is rejected at the costs below its `expected` loss, and answered at the rest.
    For two classes this is the Brier score, up to a factor.
    """
    expected = expected.clip(0, worst)
    return np.asarray((expected**2 / 2 + loss * (worst - expected)) / worst)
