"""The confidence that Chow's rule puts to its gate."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from skreject._base.costs import cost_matrix_of, cost_of
from skreject._base.gate import Rating
from skreject._base.parts import passes_over_directly, spends_directly
from skreject._base.rounding import NEAR
from skreject._base.scores import are_probabilities, probabilities
from skreject._base.unwrapping import verdict_of
from skreject._utils.inputs import listing
from skreject.wrappers._confidence import rate
from skreject.wrappers._labels import trusting
from skreject.wrappers.chow_rule import as_saving, least_loss


class ExpectedLoss(NamedTuple):
    """One minus an answer's expected loss, or with costs by row, what it saves."""

    #: The wrapper's fitted confidence. "auto" takes the loss from the probabilities.
    confidence: Any
    theta: Any
    cost_matrix: Any
    #: Whether only the decision is wanted, and not the finest ranking.
    quick: bool

    def _rate(self, classifier: Any, X: Any) -> Rating:
        if self.confidence == "auto":
            rating = self._from_probabilities(classifier, X)
            source = rating.scores
        else:
            rating = rate(classifier, X, self.confidence, trusting(None))
            source = rating.confidence
            _require_probabilities(rating.confidence)
            rating.confidence = rating.confidence.clip(0, 1)
        if callable(self.theta):
            assert source is not None
            return as_saving(rating, cost_of(self.theta, X), source)
        return rating

    def _from_probabilities(self, classifier: Any, X: Any) -> Rating:
        inner = None
        counts_spend = not self.quick and spends_directly(classifier)
        if counts_spend or passes_over_directly(classifier):
            inner = verdict_of(classifier, X)  # One walk down a cascade gives it all.
        proba = None if inner is None else inner.scores
        if proba is None:
            proba = probabilities(classifier, X)
        matrix = cost_matrix_of(self.cost_matrix, X, classifier.classes_)
        # The gate reads the doubt only if its threshold is next to 1.
        with_doubt = not self.quick or callable(self.theta) or self.theta < 2 * NEAR
        rating = least_loss(proba, matrix, with_doubt=with_doubt)
        return rating if inner is None else rating.with_route_of(inner)


def _require_probabilities(confidence: NDArray) -> None:
    if not are_probabilities(confidence):
        outside = confidence[(confidence < 0) | (confidence > 1)]
        raise ValueError(
            "Chow's rule needs confidence to be a probability, got "
            f"{listing(outside)}. CoverageThresholdWrapper takes any score."
        )
