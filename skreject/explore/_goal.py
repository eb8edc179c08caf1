"""What a learner builds its layers for: accuracy, likelihood, or the least total."""

from fractions import Fraction
from typing import Any, NamedTuple

from numpy.typing import NDArray

from skreject._base.gate import Gate
from skreject.cascade.costs import agreed_cost_matrix, own_cost_matrix
from skreject.explore._search import Search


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

    def build(self, search: Search, n_more: int, budget: Fraction) -> Cascade:
        """Fit the first layer, and up to `n_more` others within the budget."""
        raise NotImplementedError
