"""The optimisation problem of both kernel machines.

Two functions h and g are learned in one RKHS. With labels y = -1 or +1 and weights
s, each row has two linear pieces

    piece[p] = offsets[p] - slopes[p, 0] * y * h - slopes[p, 1] * g

and the primal is

    minimise  sum s * max(piece[0], piece[1], 0) + |h|^2 / 2C[0] + |g|^2 / 2C[1].

The dual has a variable alpha[p] for each piece, and each row's pair lies in the
triangle alpha >= 0, alpha[0] + alpha[1] <= s. The functions are h = K u and g = K w,
where (y * u, w) = C * (alpha @ slopes), and the dual is

    maximise  sum alpha @ offsets - |h|^2 / 2C[0] - |g|^2 / 2C[1].

Its gradient is the pieces. The optimum lies between any primal value and any dual
value, so their gap is a certificate.

Below, `values` holds h and g at the rows, and `coef` holds u and w.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Loss:
    """The pieces of a loss, and the C of each function."""

    offsets: NDArray
    slopes: NDArray
    C: NDArray

    @classmethod
    def rejection(cls, theta: float, C: float, C_gate: float) -> Self:
        """Cortes, DeSalvo and Mohri: max(1 + (g - yh) / 2, theta (1 - beta g), 0)."""
        beta = 1 / (1 - 2 * theta)
        slopes = np.array([[0.5, -0.5], [0.0, theta * beta]])
        return cls(np.array([1.0, theta]), slopes, np.array([C, C_gate]))

    @classmethod
    def double_hinge(cls, theta: float, C: float) -> Self:
        """Bartlett and Wegkamp: max(1 - yh, 1 - yh (1 - theta) / theta, 0). g is 0."""
        slopes = np.array([[1.0, 0.0], [(1 - theta) / theta, 0.0]])
        return cls(np.ones(2), slopes, np.array([C, C]))

    def table(self, damping: float) -> NDArray:
        """Return the loss, with C damped, as one array for the compiled code.

        The last two rows are the dual's curvature in one row's pair, if K[i, i] is 1.
        """
        table = np.empty((6, 2))
        table[0], table[1:3], table[3] = self.offsets, self.slopes, damping * self.C
        table[4:] = (self.slopes * table[3]) @ self.slopes.T
        return table


@dataclass(frozen=True)
class Problem:
    """A loss on rows with signs y and positive weights s."""

    loss: Loss
    signs: NDArray
    weights: NDArray

    def coef(self, alpha: NDArray, rows: NDArray | slice = slice(None)) -> NDArray:
        """Return u and w of the given rows, from their alpha."""
        coef = alpha @ (self.loss.slopes * self.loss.C)
        coef[:, 0] *= self.signs[rows]
        return coef

    def pieces(self, values: NDArray) -> NDArray:
        """Return both pieces of every row."""
        margins = values.copy()
        margins[:, 0] *= self.signs
        return self.loss.offsets - margins @ self.loss.slopes.T

    def primal(self, coef: NDArray, values: NDArray) -> float:
        """Return the primal objective of any functions, given with their values."""
        loss = self.weights @ np.maximum(np.maximum(*self.pieces(values).T), 0)
        return float(loss) + self._penalty(coef, values)

    def dual(self, alpha: NDArray, values: NDArray) -> float:
        """Return the dual objective, given the values of alpha's own functions."""
        reward = (alpha @ self.loss.offsets).sum()
        return float(reward) - self._penalty(self.coef(alpha), values)

    def _penalty(self, coef: NDArray, values: NDArray) -> float:
        return float(((coef * values) @ (0.5 / self.loss.C)).sum())

    def slack(self, alpha: NDArray, values: NDArray) -> NDArray:
        """Return how far each row's pieces must move before its alpha should.

        It is positive only for a row that rests in a corner of its triangle.
        """
        (a, b), (pa, pb) = alpha.T, self.pieces(values).T
        corners = [(a == 0) & (b == 0), a == self.weights, b == self.weights]
        leads = [-np.maximum(pa, pb), pa - np.maximum(pb, 0), pb - np.maximum(pa, 0)]
        return np.select(corners, leads, default=0.0)


def relative_gap(primal: float, dual: float) -> float:
    """Return the duality gap as a share of the objective."""
    return max(primal - dual, 0.0) / max(abs(primal), np.finfo(float).tiny)


class Solution(NamedTuple):
    """What every solver returns: a dual point, a primal one, and the gap between."""

    alpha: NDArray
    coef: NDArray
    objective: float
    gap: float
    n_iter: int


#: ``sweep(table, signs, weights, alpha, values, order)`` steps once on each of a set
#: of rows, changes `alpha` in place, and returns the change of their `values`.
Sweep = Callable[[NDArray, NDArray, NDArray, NDArray, NDArray, NDArray], NDArray]


class Space(Protocol):
    """All that a solver knows of the kernel matrix K."""

    #: Whether K is positive semi-definite, without which no gap is a certificate.
    definite: bool

    def restrict(self, rows: NDArray, n_sweeps: int) -> Sweep:
        """Prepare for so many sweeps over these rows."""

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        """Return ``K[targets, sources] @ coef``, in single precision."""

    def apply_exactly(self, targets: NDArray, coef: NDArray) -> NDArray:
        """Return ``K[targets] @ coef`` in double precision."""

    def matrix(self) -> NDArray:
        """Return all of K in double precision."""
