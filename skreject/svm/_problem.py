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
        """Return both pieces of each row's loss."""
        margins = values * np.column_stack([self.signs, np.ones(len(values))])
        return np.asarray(self.loss.offsets - margins @ self.loss.slopes.T)

    def objectives(self, alpha: NDArray, values: NDArray) -> tuple[float, float]:
        """Return the primal and the dual objective, given alpha's own values."""
        loss = self.weights @ self.pieces(values).max(axis=1, initial=0)
        penalty = ((self.coef(alpha) * values) @ (0.5 / self.loss.C)).sum()
        return loss + penalty, (alpha @ self.loss.offsets).sum() - penalty


def relative_gap(primal: float, dual: float) -> float:
    """Return the duality gap as a share of the objective."""
    return max(primal - dual, 0.0) / max(abs(primal), np.finfo(float).tiny)


class Solution(NamedTuple):
    """What every solver returns: a dual point, a primal one, and the gap between.

    Any solution on the same rows and weights is a start for another problem.
    """

    alpha: NDArray
    coef: NDArray
    values: NDArray
    objective: float
    gap: float
    n_iter: int


class Space(Protocol):
    """All that a solver knows of the kernel matrix K."""

    #: Whether K is positive semi-definite, without which no gap is a certificate.
    definite: bool
    #: The mean of K's diagonal, or infinity if K would overflow.
    typical_value: float
    #: Whether fetching a row of K is slow enough for small working sets to pay.
    is_dear: bool

    @property
    def coarseness(self) -> float:
        """The typical error of the values that sweeps read, or 0 if it is slight."""

    @property
    def all_from(self) -> float:
        """The size of a working set from which it is quicker to take all rows."""

    def refine(self) -> None:
        """Give up coarse values, for good."""

    def begin(self) -> None:
        """Note that this thread begins another problem."""

    def sweep(self, rows: NDArray, pace: NDArray, records: NDArray) -> None:
        """Do the sweeps that `pace` asks for, on these rows' `_records`."""

    def apply(self, targets: NDArray, sources: NDArray, coef: NDArray) -> NDArray:
        """Return ``K[targets, sources] @ coef``, in single precision."""

    def apply_exactly(
        self, targets: NDArray, sources: NDArray, coef: NDArray
    ) -> NDArray:
        """The same in double precision."""

    def matrix(self) -> NDArray:
        """Return all of K in double precision."""
