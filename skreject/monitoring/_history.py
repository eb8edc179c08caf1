"""The course of an error budget, in a bounded number of periods."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skreject.monitoring._debt import Ledger

# Beyond so many periods, neighbours are merged in pairs.
_MOST_PERIODS = 128


@dataclass(frozen=True)
class History:
    """The totals at the end of each period, and the highest debt within it."""

    #: Audits, answers and errors since the start, with a row for each period.
    totals: NDArray = field(default_factory=lambda: np.zeros((0, 3), dtype=np.int64))
    debts: NDArray = field(default_factory=lambda: np.zeros(0))
    updates_a_period: int = 1
    n_updates: int = 0

    def followed_by(self, ledger: Ledger) -> Self:
        """Enter the ledger after one more update."""
        totals = self.totals
        debts = self.debts
        length = self.updates_a_period
        if self.n_updates == length * _MOST_PERIODS:
            totals = totals[1::2]
            debts = debts.reshape(-1, 2).max(axis=1)
            length *= 2

        period = self.n_updates // length
        latest = [ledger.n_audits, ledger.n_answers, ledger.n_errors]
        totals = np.vstack([totals[:period], latest])
        debts = np.append(debts[:period], debts[period:].max(initial=ledger.debt))
        return type(self)(totals, debts, length, self.n_updates + 1)

    def as_columns(self) -> Bunch:
        audits, answers, errors = np.diff(self.totals, axis=0, prepend=0).T
        return Bunch(audits=audits, answers=answers, errors=errors, debt=self.debts)
