"""Dividing a budget among candidates and rounds.

All candidates are bought along one stratified random order of the rows, so what a
candidate has is a number of rows, and any two are compared on the same ones.
"""

import math
from bisect import bisect_right
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from skreject._utils.labels import codes_by_appearance
from skreject._utils.training import TrainingSet
from skreject.explore._layout import Layout
from skreject.purchases.orders import as_money

# So many rows of each class come first, which gives every fold two of them.
_ROWS_A_CLASS = 3
# With out-of-fold ranking, this share is kept back to train the winner. It was
# chosen on Mfeat and pendigits.
_WINNER_SHARE = Fraction(2, 3)


class Spending:
    """The order of purchase, how many rows each candidate has, and what they cost.

    `free` marks, for each candidate, the rows that need not buy it. Rows with the same
    key are paid for once. The sums are exact.
    """

    def __init__(
        self,
        layout: Layout,
        data: TrainingSet,
        keys: NDArray,
        free: NDArray,
        rng: np.random.Generator,
    ) -> None:
        self._prices = [as_money(price) for price in layout.prices]
        self._fees = [(as_money(price), members) for _, price, members in layout.fees]
        self._codes = codes_by_appearance(data.y)
        self._keys = keys
        self._free = free
        self.rows = [0] * len(self._prices)
        self.spent = Fraction(0)
        turn = np.empty(len(keys))
        worth = layout.prices @ free
        for code in range(self._codes.max() + 1):
            rows = rng.permutation(np.flatnonzero(self._codes == code))
            rows = rows[np.argsort(-worth[rows], kind="stable")]
            if data.groups is not None:
                apart = np.sort(np.unique(data.groups[rows], return_index=True)[1])
                apart = apart[:_ROWS_A_CLASS]
                rows = np.append(rows[apart], np.delete(rows, apart))
            turn[rows] = (np.arange(len(rows)) + rng.random()) / len(rows)
            turn[rows[:_ROWS_A_CLASS]] -= 1
        #: How many rows a first round needs.
        self.fewest = int((turn < 0).sum())
        self._follow(np.argsort(turn, kind="stable"))

    def _follow(self, order: NDArray) -> None:
        is_new = np.zeros(len(order), dtype=bool)
        is_new[np.unique(self._keys[order], return_index=True)[1]] = True
        self.order = order
        self._due = is_new & ~self._free[:, order]

    def bring_forward(self, candidate: int) -> None:
        """Of each class's unbought rows, put those first that hold this candidate."""
        order = self.order.copy()
        start = max(self.rows)
        for code in range(self._codes.max() + 1):
            places = start + np.flatnonzero(self._codes[order[start:]] == code)
            lacks = ~self._free[candidate, order[places]]
            order[places] = order[places][np.argsort(lacks, kind="stable")]
        self._follow(order)

    @property
    def full_price(self) -> Fraction:
        """The price of everything for one row."""
        return sum([*self._prices, *(price for price, _ in self._fees)], Fraction(0))

    def cost(self, candidates: list[int], n_rows: int) -> Fraction:
        """Return the price of bringing these candidates up to so many rows."""
        bill = Fraction(0)
        for c in candidates:
            bill += self._prices[c] * int(self._due[c, self.rows[c] : n_rows].sum())
        for price, members in self._fees:
            owes = self._due[[c for c in members if c in candidates], :n_rows].any(0)
            for c in members:
                owes[: self.rows[c]] &= ~self._due[c, : min(self.rows[c], n_rows)]
            bill += price * int(owes.sum())
        return bill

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
        ledger: Spending,
        candidates: list[int],
    ) -> None:
        self._ledger = ledger
        self.candidates = list(candidates)
        self.halves = strategy == "median_elimination"
        self.n_rounds = (
            max(1, math.ceil(math.log2(len(candidates)))) if self.halves else 1
        )
        #: Whether the winner gets what the rounds leave.
        self.tops_up = self.halves and selection == "cv"

    @property
    def least_budget(self) -> Fraction:
        """The smallest budget that pays for a first round."""
        first_round = self._ledger.cost(self.candidates, self._ledger.fewest)
        return first_round if self.tops_up else first_round * self.n_rounds

    def round_budget(self, budget: Fraction, limit: int) -> Fraction:
        """Return what each round may spend."""
        if self.tops_up and len(self.candidates) > 1:
            to_finish = max(self._ledger.cost([c], limit) for c in self.candidates)
            budget -= min(_WINNER_SHARE * budget, to_finish)
        return budget / self.n_rounds
