"""Dividing a budget among candidates and rounds.

All candidates are bought along one random order of the rows, so what a candidate has
is a number of rows, and any two are compared on the same ones.
"""

import math
from bisect import bisect_right
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import codes_by_appearance
from skreject.explore._values import as_money

# So many rows of each class come first, which gives every fold two of them.
_ROWS_A_CLASS = 3
# With out-of-fold ranking, this share is kept back to train the winner.
_WINNER_SHARE = Fraction(2, 3)


def purchase_order(y: NDArray, rng: np.random.Generator) -> tuple[NDArray, int]:
    """Return the rows in a stratified random order, and the fewest worth buying."""
    turn, codes = np.empty(len(y)), codes_by_appearance(y)
    for code in range(codes.max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        turn[rows] = (np.arange(len(rows)) + rng.random()) / len(rows)
        turn[rows[:_ROWS_A_CLASS]] -= 1
    return np.argsort(turn, kind="stable"), int((turn < 0).sum())


class Ledger:
    """How many rows each candidate has, and what they cost. The sums are exact."""

    def __init__(self, prices: list[float], keys: NDArray) -> None:
        self.prices = [as_money(price) for price in prices]
        self.rows = [0] * len(prices)
        self.spent = Fraction(0)
        is_new = np.zeros(len(keys), dtype=bool)
        is_new[np.unique(keys, return_index=True)[1]] = True
        # An id that stands in several rows is paid for once.
        self._ids_among = [0, *is_new.cumsum().tolist()]

    def cost(self, candidates: list[int], n_rows: int) -> Fraction:
        """Return the price of bringing these candidates up to so many rows."""
        ids = self._ids_among
        bills = (
            self.prices[c] * max(ids[n_rows] - ids[self.rows[c]], 0) for c in candidates
        )
        return sum(bills, Fraction(0))

    def affordable(
        self,
        candidates: list[int],
        money: Fraction,
        limit: int,
        *,
        finish: bool = False,
    ) -> int:
        """Return the most rows, up to `limit`, that the money brings them all to.

        With `finish`, enough must be left to bring any one of them on to `limit`.
        """

        def bill(n_rows: int) -> Fraction:
            rest = [
                self.cost([c], limit) - self.cost([c], n_rows)
                for c in candidates
                if finish
            ]
            return self.cost(candidates, n_rows) + max(rest, default=0)

        return bisect_right(range(limit + 1), money, key=bill) - 1

    def record(self, candidate: int, n_rows: int) -> Fraction:
        """Bring a candidate up to so many rows, and return the price."""
        bill = self.cost([candidate], n_rows)
        self.spent += bill
        self.rows[candidate] = max(self.rows[candidate], n_rows)
        return bill


class Schedule:
    """The rounds in which one layer's candidate is chosen."""

    def __init__(
        self,
        strategy: str,
        selection: str,
        ledger: Ledger,
        candidates: list[int],
        fewest: int,
    ) -> None:
        self._ledger, self._candidates, self._fewest = ledger, candidates, fewest
        self.halves = strategy == "median_elimination"
        self.n_rounds = (
            max(1, math.ceil(math.log2(len(candidates)))) if self.halves else 1
        )
        #: Whether the winner gets what the rounds leave.
        self.tops_up = self.halves and selection == "cv"

    @property
    def least_budget(self) -> Fraction:
        """The smallest budget that pays for a first round."""
        first_round = self._ledger.cost(self._candidates, self._fewest)
        return first_round if self.tops_up else first_round * self.n_rounds

    def round_budget(self, budget: Fraction, limit: int) -> Fraction:
        """Return what each round may spend."""
        if self.tops_up and len(self._candidates) > 1:
            to_finish = max(self._ledger.cost([c], limit) for c in self._candidates)
            budget -= min(_WINNER_SHARE * budget, to_finish)
        return budget / self.n_rounds
