"""The least loss that any threshold reaches, at each cost of a rejection.

A threshold's loss is a straight line in c, and the cost curve is the lowest of those
lines (Drummond and Holte, "Cost curves", Machine Learning 65, 2006). Only the corners
of the convex hull of errors against coverage ever lie on it.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import isotonic_regression

from skreject.metrics.curve import build_curve


class CostCurve(NamedTuple):
    """The thresholds that are best at some cost, from the strictest on.

    Each array is in shares of all rows, and its first entry answers no row.
    """

    errors: NDArray
    rejected: NDArray
    #: The same, with each row counted at its own share of c.
    charged: NDArray
    #: The rising costs from which each threshold after the first is the best.
    corners: NDArray

    @classmethod
    def of(
        cls, loss: NDArray, confidence: NDArray, weights: NDArray, prices: NDArray
    ) -> Self:
        """A rejection costs c times the row's price. No threshold passes -inf."""
        by_loss = build_curve(loss.astype(np.float64), confidence, weights)
        by_price = build_curve(prices, confidence, weights)
        can_pass = by_loss.thresholds > -np.inf
        errors = np.append(0, by_loss.errors[can_pass])
        coverage = np.append(0, by_loss.coverage[can_pass])
        saved = np.append(0, by_price.errors[can_pass])
        charged = by_price.errors[-1] - saved
        if not can_pass.any():
            return cls(errors, 1 - coverage, charged, np.zeros(0))

        # Pooling the steps until their slopes rise leaves those of the hull.
        steps = np.maximum(np.diff(saved), np.finfo(float).eps)
        slopes = isotonic_regression(np.diff(errors) / steps, sample_weight=steps)
        is_corner = np.append(np.diff(slopes) > 0, True)
        kept = np.append(True, is_corner)
        return cls(errors[kept], 1 - coverage[kept], charged[kept], slopes[is_corner])

    def at(self, costs: NDArray) -> tuple[NDArray, NDArray]:
        """Return the least loss at each cost, and the share that is then rejected."""
        best = np.searchsorted(self.corners, costs, side="right")
        return self.errors[best] + costs * self.charged[best], self.rejected[best]
