"""A test that may look at a growing stream of rows again and again.

At a look of n rows with e errors, the stream *crosses* if BinomCDF(e; n, level) is at
most c times that look's weight. Its p-value is the exact chance that a stream whose
risk is `level` ever crosses, for the least c at which this one has done so.

The weights affect only the coverage. If the first round gives a stream m rows, the last
look up to m weighs 1, earlier ones 0, and later ones about m / 2n. So the first round
is nearly as strong as a single plan. Below the first cut-off, m is the number of rows
that the test expected, and the looks up to m weigh (n / m)**2 / 2.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.stats import binom

# A search for c halves the range of its logarithm so many times.
_HALVINGS = 16
_ROUNDING = 1e-20


class Boundary:
    """The exact chances of the errors at each look, if the risk is at the level."""

    def __init__(self, level: float, sizes: tuple[int, ...]) -> None:
        #: The rising numbers of rows at which a stream is looked at.
        self.sizes = np.array(sizes)
        # A stream with more errors than these never crosses.
        errors = np.arange(int(level * sizes[-1]) + 1)
        self._exactly = binom.pmf(errors, self.sizes[:, None], level)
        self._at_most = self._exactly.cumsum(axis=1)
        added = binom.pmf(errors, np.diff(sizes)[:, None], level)
        # The far tail would be lost to rounding anyway.
        ends = (added >= _ROUNDING * added.max(axis=1)[:, None])[:, ::-1].argmax(axis=1)
        self._added = [
            row[: len(row) - end] for row, end in zip(added, ends, strict=True)
        ]

    def allowed(self, c: float, weights: NDArray) -> NDArray:
        """Return the most errors that cross at each look, or -1 if none do."""
        is_used = weights > 0
        allowed = np.full(len(weights), -1)
        ratios = self._at_most[is_used] / weights[is_used, None]
        allowed[is_used] = (ratios <= c).sum(axis=1) - 1
        return allowed

    def chances_of_crossing(self, allowed: NDArray) -> NDArray:
        """Return, for each row of `allowed`, the chance of crossing at some look."""
        crossed = np.zeros(len(allowed))
        (looks,) = np.nonzero((allowed >= 0).any(axis=0))
        if not looks.size:
            return crossed
        errors = np.arange(allowed.max() + 1)
        # The chance of each number of errors, in the streams that have not crossed.
        waiting = np.tile(self._exactly[looks[0], errors], (len(allowed), 1))
        for look in range(looks[0], looks[-1] + 1):
            if look > looks[0]:
                waiting = _add_errors(waiting, self._added[look - 1])
            crosses = errors <= allowed[:, look, None]
            crossed += waiting.sum(axis=1, where=crosses)
            waiting[crosses] = 0
        return crossed

    def p_values(
        self, streams: list[NDArray], weights: NDArray, enough: float, hopeless: float
    ) -> NDArray:
        """Return the p-value of each stream, which is a mask of its errors so far.

        Below `enough` and above `hopeless`, a quicker and larger value may stand in.
        """
        chances = np.array([self._chances(wrong) for wrong in streams])
        chances[weights == 0] = np.inf
        with np.errstate(divide="ignore"):
            c = (chances / weights).min(axis=1)
        is_hopeful = chances.min(axis=1) <= hopeless
        union_bounds = c[is_hopeful] * weights[is_hopeful].sum(axis=1)
        p_values = np.ones(len(streams))
        p_values[is_hopeful] = union_bounds
        (in_doubt,) = np.nonzero(is_hopeful & (p_values > enough))
        if in_doubt.size:
            allowed = [self.allowed(c[each], weights[each]) for each in in_doubt]
            p_values[in_doubt] = self.chances_of_crossing(np.array(allowed))
        return p_values

    def _chances(self, wrong: NDArray) -> NDArray:
        """Return the BinomCDF at each look, or infinity where it cannot cross."""
        errors = wrong.cumsum()[self.sizes[self.sizes <= len(wrong)] - 1]
        (looks,) = np.nonzero(errors < self._at_most.shape[1])
        chances = np.full(len(self.sizes), np.inf)
        chances[looks] = self._at_most[looks, errors[looks]]
        return chances

    def allowed_on(self, budget: float, weights: NDArray) -> NDArray:
        """Return `allowed` at the largest c whose chance of crossing fits a budget."""
        fits = budget / max(weights.sum(), 1)  # By the union bound.
        too_large = 1 / weights.min(where=weights > 0, initial=1)
        for _ in range(_HALVINGS):
            c = np.sqrt(fits) * np.sqrt(too_large)
            (chance,) = self.chances_of_crossing(self.allowed(c, weights)[None])
            if chance <= budget:
                fits = c
            else:
                too_large = c
        return self.allowed(fits, weights)


def _add_errors(chances: NDArray, added: NDArray) -> NDArray:
    """Return the chances of each number of errors, after some more rows."""
    origin = -(len(added) // 2)
    return np.asarray(convolve1d(chances, added, mode="constant", origin=origin))


@lru_cache(maxsize=4)
def boundary_for(level: float, sizes: tuple[int, ...]) -> Boundary:
    """Return the boundary, whose tables all candidates and subgroups share."""
    return Boundary(level, sizes)
