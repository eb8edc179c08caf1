"""The rows that a certificate does not cover, however sure the model is of them."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from skreject._base.gate import Cause, Gate, Rating
from skreject._base.parts import cascades_that_pass_over
from skreject.guarantee._scale import (
    Limits,
    explain_off_scale,
    find_off_scale,
    find_rounded_to_one,
    needs_double_precision,
)
from skreject.guarantee._waiting import find_waiting

_WORDS = {
    Cause.PRECISION: "the confidence rounds to 1 in single precision",
    Cause.WAITING: "an output or a result that it needs is not filled in",
    Cause.FAILED: "a call or a test failed, and none did among the certifying rows",
}


class Scope(NamedTuple):
    """What the certifying rows had in common, and an answered row must share."""

    output_limits: Limits
    #: Whether the threshold lies among probabilities that float32 rounds to 1.
    needs_double: bool
    #: Whether a cascade inside would pass over an output that is yet to be fetched.
    rejects_waiting: bool
    #: Whether calls or tests may fail, and none did among the certifying rows.
    rejects_failed: bool

    def restrict(self, classifier: Any, X: Any, rating: Rating) -> Rating:
        """Return the rating, with the rows that are outside the scope as vetoed."""
        outside = {}
        if self.output_limits:
            outside[Cause.SCALE] = find_off_scale(
                classifier, X, rating, self.output_limits
            )
        if self.needs_double:
            outside[Cause.PRECISION] = find_rounded_to_one(rating)
        if self.rejects_waiting:
            outside[Cause.WAITING] = find_waiting(classifier, X, rating)
        if self.rejects_failed and rating.failed is not None:
            outside[Cause.FAILED] = rating.failed
        for cause, rows in outside.items():
            rating = rating.with_vetoed(rows, cause)
        return rating

    def explain(
        self, classifier: Any, X: Any, rating: Rating, names: list[Any]
    ) -> NDArray:
        """Say why `restrict` has vetoed these rows. Any other gets ""."""
        details = explain_off_scale(classifier, X, rating, self.output_limits, names)
        for cause, words in _WORDS.items():
            details[rating.is_vetoed_for(cause)] = words
        return details


def find_scope(classifier: Any, rating: Rating, gate: Gate, limits: Limits) -> Scope:
    """Return the scope of a gate that was certified on these rows."""
    return Scope(
        output_limits=limits,
        needs_double=needs_double_precision(gate, rating),
        rejects_waiting=bool(cascades_that_pass_over(classifier)),
        rejects_failed=rating.failed is not None and not rating.failed.any(),
    )
