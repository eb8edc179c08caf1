"""Evidence that an error rate has risen above a bound, valid however often it is read.

It is the wealth of a gambler who starts with 1. She splits it among several higher
rates, and among all the answers at which the rise might begin. While the bound holds no
bet is favourable, so by Ville's inequality she ever reaches w with a chance of at most
1 / w. `docs/methods/time.md` has the formula.

A group carries more information than a row, so she bets more boldly on it, by the size
of the group before it.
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
# A group shows more than a row, so she stakes sooner and risks more. Its *tempo* is the
# number of rows that it stands for. The bets range from timid to bold, because she does
# not know how much the errors cluster.
_HIGHEST_TEMPO = 8
_BOLDNESS = np.linspace(0, 1, len(_RISES))


@dataclass
class Gambler:
    """The bets against one bound. She bets once on a group, which may be one row."""

    max_risk: float
    #: The answers that she has staked on. A group counts as its tempo.
    n_answers: int = 0
    #: The log of what is riding on each rate.
    staked: NDArray = field(default_factory=lambda: np.full(len(_RISES), -np.inf))
    #: The answers in the last group.
    last_size: int = 1

    def watch(self, errors: NDArray, sizes: NDArray) -> NDArray:
        """Take groups in turn. Return the log of the wealth first, and after each."""
        # A bet must not depend on its own group, so it goes by the size of the last.
        known_sizes = np.append(self.last_size, sizes)
        tempo = np.minimum(known_sizes[:-1], _HIGHEST_TEMPO)
        clock = self.n_answers + np.append(0, tempo.cumsum())
        unstaked = (1 + clock / _PATIENCE) ** -0.5
        # The difference of two neighbours, in a form that does not cancel.
        before = unstaked[:-1]
        after = unstaked[1:]
        stakes = np.log(tempo * (before * after) ** 2 / (_PATIENCE * (before + after)))

        gains = np.zeros((len(clock), len(_RISES)))
        gains[1:] = np.log(self._factors(errors / sizes, tempo)).cumsum(axis=0)
        entries = np.vstack([self.staked, stakes[:, None] - gains[:-1]])
        staked = gains + np.logaddexp.accumulate(entries)
        self.n_answers = int(clock[-1])
        self.staked = staked[-1].copy()
        self.last_size = int(known_sizes[-1])
        riding = np.logaddexp.reduce(staked, axis=1) - np.log(len(_RISES))
        return np.logaddexp(riding, np.log(unstaked))

    def _factors(self, rates: NDArray, tempo: NDArray) -> NDArray:
        """Return what each group multiplies each bet by, which is 1 at the bound."""
        # For single rows this is the likelihood ratio of a right answer.
        kept = (1 + self.max_risk * (_RISES - 1)) ** -(tempo[:, None] ** _BOLDNESS)
        return np.asarray(kept + (1 - kept) * rates[:, None] / self.max_risk)
