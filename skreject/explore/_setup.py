"""From a learner's parameters to the goal, the layers and the budget of one fit."""

from fractions import Fraction
from typing import Any

import numpy as np

from skreject._base.marker import is_auto
from skreject._utils import params
from skreject._utils.labels import codes_by_appearance
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.explore._by_accuracy import ByAccuracy
from skreject.explore._by_likelihood import ByLikelihood, LatentSearch
from skreject.explore._by_total import ByTotal
from skreject.explore._default import DefaultLayer
from skreject.explore._goal import Goal
from skreject.explore._latent import latent_layer
from skreject.explore._layers import GivenLayer, prepare_template
from skreject.explore._search import LayerMaker, Search
from skreject.explore._trial import Evaluator
from skreject.purchases.orders import as_money

# "auto" allows the first layer this share of the errors of guessing the commonest
# class, but never asks for less than the usual accuracy.
_SHARE_OF_GUESSING = 1 / 8
_USUAL_ACCURACY = 0.95


def settle_accuracy(given: Any, data: TrainingSet) -> float | None:
    """Return `accept_accuracy`. Where few are sick, 95% is reached by missing them."""
    if not is_auto(given):
        return given
    shares = np.bincount(codes_by_appearance(data.y), data.row_weights)
    guessing = 1 - shares.max() / shares.sum()
    return max(_USUAL_ACCURACY, round(1 - _SHARE_OF_GUESSING * guessing, 6))


def choose_goal(
    estimator: Any, accuracy: float | None, error_cost: float | None
) -> Goal:
    """Return the goal that these parameters ask for."""
    if error_cost is not None:
        return ByTotal(error_cost)
    if isinstance(estimator, str):
        return ByLikelihood(accuracy)
    return ByAccuracy(accuracy)


def choose_layers(
    estimator: Any, theta: float | None, goal: Goal, evaluator: Evaluator
) -> tuple[LayerMaker, type[Search]]:
    """Return what makes each layer, and the kind of search that such layers need."""
    if isinstance(estimator, str):
        params.check_option("estimator", estimator, ("latent",))
        return latent_layer(evaluator, theta, goal.imposes_costs), LatentSearch
    takes_costs = goal.imposes_costs or evaluator.cost_matrix is not None
    if estimator is not None:
        template = prepare_template(estimator, evaluator, theta, takes_costs)
        return GivenLayer(template, evaluator), Search
    if takes_costs:
        level = evaluator.cost if theta is None else theta
    else:
        level = params.check_hinge_level(evaluator.cost, theta)
    return DefaultLayer(evaluator, level, calibrates=takes_costs), Search


def plan_budget(
    search: Search,
    goal: Goal,
    given: float | None,
    ratio: float,
    max_layers: int | None,
) -> tuple[Fraction, int | None]:
    """Return the budget, and how many layers it may add, or None for any."""
    ledger = search.ledger
    if given is None:
        budget = as_money(ratio) * ledger.full_price * len(ledger.order)
    else:
        budget = as_money(given)
    candidates = goal.worth_trying(search)
    if max_layers == 1 or not candidates:
        return budget, 0
    least = search.schedule(candidates).least_budget
    if budget >= least:
        return budget, max_layers and max_layers - 1
    problem = (
        f"too small for one round, which tries each candidate on {ledger.fewest} "
        f"rows. The least budget is {float(least):.15g}."
    )
    if given is not None:
        raise ValueError(f"budget={given} is {problem}")
    warn(
        f"budget_ratio={ratio} gives a budget of {float(budget):g}, {problem} Nothing "
        "is bought, and there is one layer."
    )
    return budget, 0
