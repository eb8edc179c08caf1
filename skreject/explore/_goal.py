"""What a learner builds its layers for: accuracy, likelihood, or the least total."""

from fractions import Fraction
from typing import Any, NamedTuple

from numpy.typing import NDArray

from skreject._base.gate import Gate
from skreject.cascade.costs import agreed_cost_matrix, own_cost_matrix
from skreject.explore._search import Ranker, Search


class Cascade(NamedTuple):
    """Fitted layers, and the gates that lead a row through them."""

    layers: list[Any]
    history: dict[str, NDArray]
    #: The gate that replaces the first layer's own, if any does.
    first_gate: Gate | None = None
    #: The gate that stops rows at each layer. With None, the accepted rows stop.
    stops: list[Gate] | None = None


class Goal:
    """The part of a fit that depends on its goal. One is made for each fit."""

    #: Whether the layers must decide at the learner's costs, and not at their own.
    imposes_costs = False

    def cost_matrix(self, given: Any, layer: Any, classes: NDArray) -> NDArray | None:
        """Return the cost matrix that the learner counts by."""
        if given is not None or self.imposes_costs:
            return agreed_cost_matrix(given, [layer], classes)
        if own_cost_matrix(layer) is not None:
            raise ValueError(
                "The layers have a cost_matrix and the learner has none, so its "
                "first gate, its choice of candidates and its score would count all "
                "errors alike. Set cost_matrix or error_cost on the learner."
            )
        return None

    def worth_trying(self, search: Search) -> list[int]:
        """Return the candidates that could give the next layer."""
        everything = range(len(search.source.layout.names))
        return [
            candidate for candidate in everything if candidate not in search.selected
        ]

    def build(self, search: Search, n_more: int | None, budget: Fraction) -> Cascade:
        """Fit the first layer, and up to `n_more` others within the budget."""
        raise NotImplementedError

    def _buy_winner(
        self, search: Search, budget: Fraction, n_shares: int, ranker: Ranker | None
    ) -> int | None:
        """Return the next layer's candidate, or None if they or the money have run out.

        It may spend one of so many shares of what is left.
        """
        left = self.worth_trying(search)
        if not left:
            return None
        money = budget - search.ledger.spent
        is_enough = search.ledger.cost(left, search.limit) <= money
        if is_enough and search.selection == "cv":
            return search.choose(search.schedule(left, "uniform"), money, ranker)
        schedule = search.schedule(left)
        if money < schedule.least_budget:
            return None
        share = max(money / n_shares, schedule.least_budget)
        return search.choose(schedule, share, ranker)


def shares_in_turn(most: int | None, n_candidates: int) -> list[int]:
    """Return for each further layer among how many it shares the money that is left."""
    if most is None:
        return [1] * n_candidates
    return list(range(min(most, n_candidates), 0, -1))
