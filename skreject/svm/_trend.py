"""The one direction that all rows have in common.

Most of a kernel value is often a part that hardly differs between rows: the offset,
and nearly all of a wide RBF kernel. A step on any row moves every function value along
it, so it keeps all steps short, though one number a function would describe it. The
solver therefore lets the mean follow alpha more slowly in this direction than in the
others. Its steps then see only a share of that part of the kernel.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject.svm._problem import Problem, Space

# These change the speed and not the solution. They are rules of thumb, whose effect
# `benchmarks/svm_speed.py` measures.

# The direction is the mean of about so many rows, which all enter the fitted model.
_ANCHORS = 32
_LEAST_SPACING = 16
# The steps still see this much of it, as a share of all other directions together.
_SHARE = 0.1


class Trend(NamedTuple):
    """A function of norm 1 or 0, with its coef on some rows and its values at all."""

    anchors: NDArray
    coef: NDArray
    values: NDArray
    #: The mean of K's diagonal, split into this direction's part and all others'.
    along: float
    across: float

    @classmethod
    def find(cls, space: Space, n_rows: int) -> Self:
        anchors = np.arange(0, n_rows, max(n_rows // _ANCHORS, _LEAST_SPACING))
        coef = np.ones((len(anchors), 1))
        values = space.apply_exactly(np.arange(n_rows), anchors, coef)[:, 0]
        squared_norm = values[anchors].sum()
        exists = space.definite and squared_norm > 1e-6 * space.typical_value
        scale = squared_norm**-0.5 if exists else 0.0
        along = float(np.mean((scale * values) ** 2))
        across = space.typical_value - along
        return cls(anchors, scale * coef[:, 0], scale * values, along, across)

    def share(self, problem: Problem) -> float:
        """Return the share of this direction that the steps should see at first.

        With less than 1 / C in it, they would cross their triangles unchecked.
        """
        C = problem.loss.C.max() * problem.weights.mean()
        seen = max(_SHARE * self.across, 1 / C)
        return seen / self.along if seen < self.along else 1.0
