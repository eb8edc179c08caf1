"""The latest audited rows, and the threshold that they suggest.

That is the most lenient one whose recent error rate is within the debt's aim. A
threshold that is chosen on noisy audits errs above its aim, which is why the budget
steers towards a credit. So that a model can earn one, it always answers the surest
quarter of the rows that steering towards no debt would answer. After a large batch it
changes more gently, so that it does not swing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skreject._base.rounding import just_below, tie_tolerance

# A row is dropped after so many half-lives, when it has a thousandth of its weight.
_HALF_LIVES = 10
# A large batch is kept up to this size, however short the half-life.
_MOST_OF_A_BATCH = 5000


@dataclass(frozen=True)
class Recent:
    """Audited rows, from the oldest to the newest, with weights that fade."""

    #: The stretched confidence, which is -inf for a vetoed row.
    score: NDArray
    wrong: NDArray
    weight: NDArray

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.float32), np.zeros(0, bool), np.zeros(0))

    def followed_by(self, score: NDArray, wrong: NDArray, half_life: float) -> Self:
        """Add a batch of one or more rows, and let the older ones fade."""
        age = np.arange(len(score))[::-1]
        # A batch longer than the half-life is weighted more evenly, or most of it would
        # be wasted. Its total weight stays the same.
        weight = 0.5 ** (age / max(half_life, len(age)))
        weight *= np.sum(0.5 ** (age / half_life)) / weight.sum()
        older = self.weight * 0.5 ** (len(age) / half_life)
        weight = np.append(older, weight)

        most = max(int(_HALF_LIVES * half_life), _MOST_OF_A_BATCH)
        kept = np.flatnonzero(weight > weight[-1] * 0.5**_HALF_LIVES)[-most:]
        score = np.append(self.score, score)
        wrong = np.append(self.wrong, wrong)
        return type(self)(score[kept], wrong[kept], weight[kept])

    def threshold_for(self, aim: float) -> float:
        """Return the most lenient threshold whose error rate is at most `aim`."""
        rows = np.flatnonzero(self.score > -np.inf)
        rows = rows[np.argsort(-self.score[rows], kind="stable")]
        score = self.score[rows]
        excess = np.cumsum(self.weight[rows] * (self.wrong[rows] - aim))
        gap_below = -np.diff(score, append=-np.inf)
        is_last_of_tie = gap_below > 2 * tie_tolerance(score)
        good = np.flatnonzero(is_last_of_tie & (excess <= 0))
        if aim <= 0 or not good.size:
            return np.inf
        if good[-1] == len(score) - 1:
            return -np.inf
        return float(just_below(score[good[-1:]], score)[0])

    def threshold_to_answer(self, weight: float) -> float:
        """Return the strictest threshold that answers so much weight."""
        rows = np.argsort(-self.score, kind="stable")
        last = np.searchsorted(self.weight[rows].cumsum(), weight)
        return float(just_below(self.score[rows[last : last + 1]], self.score)[0])

    def weight_from(self, threshold: float) -> float:
        """Return the weight of the rows that a threshold answers."""
        return float(self.weight @ passes(self.score, threshold))


def passes(score: NDArray, threshold: float) -> NDArray:
    """Mark the rows that reach a threshold, and are not vetoed."""
    return (score.astype(np.float64) >= threshold) & (score > -np.inf)
