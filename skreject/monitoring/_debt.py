"""An error budget: the debt, the aim that follows from it, and what is forgiven.

The promise rests on three facts alone. The aim is 0 at the allowance, the credit is at
most one allowance, and a row is forgiven `TRICKLE` times the bound at most. All else
only decides how many rows are answered. `docs/methods/time.md` has the proof, and
`benchmarks/streams.py` the simulated streams on which the constants were chosen.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject.monitoring._recent import Recent, passes

#: The most that is forgiven for an audited row that was rejected, over the bound.
TRICKLE = 0.2
# The same for a row that only the debt held back. There are none while a model is bad.
_RELIEF = 0.5
# With credit, the aim rises up to this multiple of the bound.
_HIGHEST_AIM = 1.3
# The debt holds a model back if that answers under this share of what it else would.
_HELD_BACK = 0.5
# A debt below this share of the allowance leaves room to repay, and is not forgiven.
_BEARABLE = 0.25
# A batch like the last repays no more than about one part in so many of the debt.
# Without that, the threshold swings from one large batch to the next.
_DAMPING = 4


class Budget(NamedTuple):
    """The terms of an error budget."""

    max_risk: float
    allowance: float

    def aim(self, debt: float, n_rows: int) -> float:
        """Return the error rate to aim at, after a batch of so many audits."""
        if debt >= self.allowance:
            return 0.0
        scale = max(self.allowance, _DAMPING * self.max_risk * n_rows)
        return self.max_risk * min(1 - debt / scale, _HIGHEST_AIM)


@dataclass(frozen=True)
class Ledger:
    """What the audits add up to. It does not depend on the classifier."""

    debt: float = 0.0
    forgiven: float = 0.0
    n_audits: int = 0
    n_answers: int = 0
    n_errors: int = 0

    def charge(self, wrong: NDArray, answered: NDArray, budget: Budget) -> Self:
        """Enter a batch of audits. Credit beyond one allowance lapses."""
        n_answers = int(np.count_nonzero(answered))
        n_errors = int(np.count_nonzero(wrong & answered))
        debt = self.debt + n_errors - budget.max_risk * n_answers
        return replace(
            self,
            debt=max(debt, -budget.allowance),
            n_audits=self.n_audits + len(answered),
            n_answers=self.n_answers + n_answers,
            n_errors=self.n_errors + n_errors,
        )

    def forgive(
        self, score: NDArray, answered: NDArray, recent: Recent, budget: Budget
    ) -> Self:
        """Forgive a little for each row of a batch that only the debt kept unanswered.

        A model that answers nothing could never repay.
        """
        unbearable = self.debt - _BEARABLE * budget.allowance
        if unbearable <= 0:
            return self
        free = recent.threshold_for(budget.max_risk)
        in_debt = recent.threshold_for(budget.aim(self.debt, len(score)))
        if recent.weight_from(in_debt) >= _HELD_BACK * recent.weight_from(free):
            return self
        n_held_back = int(np.count_nonzero(passes(score, free) & ~answered))
        n_rejected = int(np.count_nonzero(~answered))
        earned = min(_RELIEF * n_held_back, TRICKLE * n_rejected)
        amount = min(budget.max_risk * earned, unbearable)
        return replace(self, debt=self.debt - amount, forgiven=self.forgiven + amount)
