"""The one order of the rows in which every test and the gate compare them.

It is that of the stretched confidences. To split ties, the line is cut into narrow
cells, and a row's coin gives its place within its cell. That is just another fixed way
to score a row, so no proof has to know of it.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating
from skreject._base.rounding import usual_size
from skreject._utils.repeats import count_earlier
from skreject.guarantee._theorem import find_least_tested

# A cell is about this share of a usual score wide, which is far more than rounding.
_CELL = 1e-5
# The cells are off centre by this share, so that no round number lies on an edge.
_OFFSET = 0.1 / np.pi
_COIN_ROUNDING = 1e-6


class Ranking(NamedTuple):
    """How a rating becomes one score for each row, and a score becomes a gate."""

    ceiling: float
    #: The width of the cells, or 0 if tied rows stay together.
    cell: float = 0.0

    @classmethod
    def that_splits(cls, ceiling: float, tuning_scores: NDArray) -> Self:
        """Return the ranking with cells that suit the size of these scores."""
        return cls(ceiling, _CELL * 10.0 ** round(np.log10(usual_size(tuning_scores))))

    def scores(self, rating: Rating) -> NDArray:
        """Return a score for each row. Of tied rows, a lower coin ranks higher."""
        scores = rating.stretched(self.ceiling)
        if not self.cell:
            return scores
        return self._middles(scores) + self.cell * (0.5 - rating.coin)

    def spread(self, scores: NDArray) -> NDArray:
        """Spread tied scores evenly over their cell, as coins do on average."""
        if not self.cell:
            return scores
        middles = self._middles(scores)
        _, cell, sizes = np.unique(middles, return_inverse=True, return_counts=True)
        coins = (count_earlier(cell) + 1) / (sizes[cell] + 1)
        return np.asarray(middles + self.cell * (0.5 - coins))

    def least_tested(self, tested: NDArray, scores: NDArray) -> float:
        """Return the strictest threshold that passes all of `tested`."""
        if not self.cell:
            return find_least_tested(tested, scores)
        # The cells have taken up the rounding of a confidence, which leaves a coin's.
        return float(tested.min(initial=np.inf)) - _COIN_ROUNDING * self.cell

    def gate(self, threshold: float) -> Gate:
        """Return the gate that passes the rows whose scores reach the threshold."""
        if not (self.cell and np.isfinite(threshold)):
            return Gate.at(threshold, self.ceiling)
        middle = float(self._middles(np.asarray(threshold)))
        tie_proba = float(np.clip(0.5 - (threshold - middle) / self.cell, 0, 1))
        half = self.cell / 2
        return Gate.at(middle, self.ceiling, tolerance=half, tie_proba=tie_proba)

    def _middles(self, scores: NDArray) -> NDArray:
        numbers = np.rint(scores.astype(np.float64) / self.cell - _OFFSET)
        return np.asarray((numbers + _OFFSET) * self.cell)
