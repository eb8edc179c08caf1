"""Evidence that an error rate has risen above a bound, valid however often it is read.

It is the wealth of a gambler who starts with 1. She splits it among several higher
rates, and among all the answers at which the rise might begin. While the bound holds no
bet is favourable, so by Ville's inequality she ever reaches w with a chance of at most
1 / w. `docs/production.md` has the formula.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# Any values keep the guarantee. These are rules of thumb for a quick alarm, whose
# effect `benchmarks/monitor.py` measures. Stored monitors depend on them.

# The rates that she bets on have these multiples of the bound's odds.
_RISES = np.array([1.3, 1.7, 2.3, 3.2, 6.0])
# After k answers, she has not yet staked (1 + k / _PATIENCE) ** -0.5 of her wealth.
_PATIENCE = 150


@dataclass
class Gambler:
    """The bets against one bound."""

    max_risk: float
    n_answers: int = 0
    #: The log of what is riding on each rate.
    staked: NDArray = field(default_factory=lambda: np.full(len(_RISES), -np.inf))

    def watch(self, wrong: NDArray) -> NDArray:
        """Take answers in turn. Return the log of the wealth first, and after each."""
        unstaked = (
            1 + (self.n_answers + np.arange(len(wrong) + 1)) / _PATIENCE
        ) ** -0.5
        # The difference of two neighbours, in a form that does not cancel.
        before = unstaked[:-1]
        after = unstaked[1:]
        stakes = np.log((before * after) ** 2 / (_PATIENCE * (before + after)))
        # The likelihood ratio of an error is the rise times that of a right answer.
        right = -np.log1p(self.max_risk * (_RISES - 1))
        errors = np.append(0, np.cumsum(wrong))
        gains = np.outer(np.arange(len(errors)), right) + np.outer(
            errors, np.log(_RISES)
        )
        entries = np.vstack([self.staked, stakes[:, None] - gains[:-1]])
        staked = gains + np.logaddexp.accumulate(entries)
        self.n_answers = self.n_answers + len(wrong)
        self.staked = staked[-1].copy()
        riding = np.logaddexp.reduce(staked, axis=1) - np.log(len(_RISES))
        return np.logaddexp(riding, np.log(unstaked))
