"""Noticing, on labelled rows, scores that say nothing or say the opposite."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from skreject._utils.warn import warn

# In standard errors, for a false alarm in about one fit of 30,000, and of 700.
_SURELY = 4.0
_CLEARLY = 3.0
# Scores are useless if they are within two standard errors of a coin's AUC of 0.5, and
# clearly short of this one, which is about the least that anybody would deploy.
_NEAR_CHANCE = 2.0
_USEFUL_AUC = 0.6
# Ranking more cells takes over a second, and cannot show more.
_MOST_CELLS = 2_000_000


class Separation(NamedTuple):
    """The AUC, which is the chance that a positive row outscores a negative one."""

    auc: float
    #: Its standard error if the scores say nothing. Infinite if the rows cannot tell.
    error: float

    @classmethod
    def of(cls, scores: NDArray, is_positive: NDArray) -> Self:
        """Take a column for each class, and give the larger classes more say."""
        if not scores.size:
            return cls(0.5, np.inf)
        step = math.ceil(scores.size / _MOST_CELLS)
        ranks = rankdata(scores[::step], axis=0)
        is_positive = is_positive[::step]
        n_positive = is_positive.sum(axis=0)
        n_pairs = n_positive * (len(ranks) - n_positive)
        # Mann and Whitney's statistic, less its mean, and its variance with ties.
        excess = ((ranks - ranks.mean(axis=0)) * is_positive).sum()
        variance = n_pairs @ ranks.var(axis=0) / len(ranks)
        if not variance:
            return cls(0.5, np.inf)
        # A row's scores add up, so of k columns only k - 1 are free.
        n_columns = ranks.shape[1]
        variance *= n_columns / max(n_columns - 1, 1)
        return cls(0.5 + excess / n_pairs.sum(), np.sqrt(variance) / n_pairs.sum())

    @property
    def is_backwards(self) -> bool:
        """Whether the opposite of the scores would be useful."""
        return self.auc < min(0.5 - _SURELY * self.error, 1 - _USEFUL_AUC)

    @property
    def is_useless(self) -> bool:
        near_chance = 0.5 + _NEAR_CHANCE * self.error
        if near_chance > _USEFUL_AUC:  # So few rows could not show a useful score.
            return False
        return self.auc < min(near_chance, _USEFUL_AUC - _CLEARLY * self.error)


def check_ranking(confidence: NDArray, wrong: NDArray) -> None:
    """Refuse a confidence that is backwards, and warn of one that says nothing."""
    found = Separation.of(confidence[:, None], ~wrong[:, None])
    evidence = (
        f"On the {len(wrong)} labelled rows, a right answer has a higher one than a "
        f"wrong answer in {found.auc:.0%} of pairs"
    )
    if found.is_backwards:
        raise ValueError(
            f"The confidence is backwards. {evidence}, so the worst rows would be "
            "answered first. Higher must mean surer: negate an entropy, a loss or a "
            "distance."
        )
    if found.is_useless:
        warn(
            f"The confidence looks useless. {evidence}, as with a coin, so rejecting "
            "will not lower the error rate. Check that it belongs to these rows."
        )
