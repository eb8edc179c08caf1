"""The two ways to look at the certifying rows: once, or after each round of labels.

Both give a bound on risk its p-values, and any other bound its floor. In their methods
`rows` are all certifying rows with their scores, and `own` are those of one bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject.guarantee._boundary import boundary_for
from skreject.guarantee._design import Design, Looks
from skreject.guarantee._theorem import errors_allowed, find_floor, find_p_values


class OneLook:
    """All rows are counted together, once."""

    def candidates(self, design: Design, least_tested: float) -> NDArray:
        """The rows may come from above a cut-off that nobody has told us of."""
        return np.maximum(design.candidates, least_tested)

    def counted(self, own: NDArray, threshold: float) -> NDArray:
        """Return the rows that are a random sample, as far as they reach this."""
        return own

    def p_values(
        self, design: Design, shares: NDArray, rows: Rating, own: NDArray
    ) -> NDArray:
        scores = rows.confidence[own]
        return find_p_values(scores, rows.wrong[own], design.candidates, design.level)

    def floor(
        self, design: Design, rows: Rating, own: NDArray, ceiling: float
    ) -> float:
        allowed = errors_allowed(len(own), design.level, design.budget)
        return _floor_for(allowed, rows, own, ceiling)


class Streams(NamedTuple):
    """A threshold's *stream* is the rows that it accepts, in the order of the plan.

    A test reads a stream only as far as it has no row without a label.
    """

    looks: Looks
    #: The cut-off of the first round.
    first_cut_off: float
    #: Each certifying row's place in that order.
    turn: NDArray
    #: The lowest cut-off above which all rows up to this one have labels.
    complete_from: NDArray
    #: A mask of the rows of the first round.
    is_first: NDArray

    def candidates(self, design: Design, least_tested: float) -> NDArray:
        """They must not follow the rows, and already end at the least tuning row."""
        return design.candidates

    def counted(self, own: NDArray, threshold: float) -> NDArray:
        """Return the rows that are a random sample, as far as they reach this."""
        return own[self.complete_from[own] <= threshold]

    def p_values(
        self, design: Design, shares: NDArray, rows: Rating, own: NDArray
    ) -> NDArray:
        own = own[np.argsort(self.turn[own])]
        streams = []
        weights = []
        for candidate in design.candidates.tolist():
            stream = self.counted(own[rows.confidence[own] >= candidate], candidate)
            streams.append(rows.wrong[stream])
            if candidate >= self.first_cut_off:
                weights.append(self.looks.weights_from(self.is_first[stream].sum()))
            else:
                weights.append(self.looks.weights_around(design.sizes.min()))
        boundary = boundary_for(design.level, self.looks.sizes)
        least = shares.min(where=shares > 0, initial=1.0)
        p_values = boundary.p_values(streams, np.array(weights), least, shares.sum())
        # An early crossing is taken back if all labels together speak against it.
        is_belied = [wrong.sum() > design.level * len(wrong) for wrong in streams]
        return np.where(is_belied, 1.0, p_values)

    def floor(
        self, design: Design, rows: Rating, own: NDArray, ceiling: float
    ) -> float:
        boundary = boundary_for(design.level, self.looks.sizes)
        own = own[np.argsort(self.turn[own])]
        weights = self.looks.weights_from(self.is_first[own].sum())
        allowed = boundary.allowed_on(design.budget, weights)
        # Of the looks that allow equally many errors, the earliest has the fewest.
        most_before = np.maximum.accumulate(np.append(-1, allowed[:-1]))
        is_useful = (allowed > most_before) & (boundary.sizes <= len(own))
        floor = np.inf
        for size, errors in np.column_stack([boundary.sizes, allowed])[is_useful]:
            floor = min(floor, _floor_for(errors, rows, own[:size], ceiling))
        # As with a risk, all labels together must not speak against it.
        return max(floor, _floor_for(int(design.level * len(own)), rows, own, ceiling))


def _floor_for(allowed: int, rows: Rating, own: NDArray, ceiling: float) -> float:
    errors = rows.confidence[own[rows.wrong[own]]]
    return find_floor(errors, allowed, rows.confidence, ceiling)
