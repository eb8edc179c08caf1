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
# What is forgiven for a row that only the debt held back. A bad model has none.
_RELIEF = 0.5
# With more credit than it wants, the aim rises up to this multiple of the bound.
_HIGHEST_AIM = 1.3
# The debt holds a model back if that answers under this share of what it else would.
_HELD_BACK = 0.5
# A debt below this share of the allowance leaves room to repay, and is not forgiven.
_BEARABLE = 0.25
# While it saves, a model still answers this share of what its debt alone would allow.
_LEAST_KEPT = 0.25
# A batch like the last repays no more than about one part in so many of the debt.
# Without that, the threshold swings from one large batch to the next.
_DAMPING = 4


#: The debts, in allowances, at which the aim is the bound and at which it is 0. The
#: first is a credit, since a threshold chosen on noisy audits errs above its aim.
STEERING = -0.8, 0.7


class Budget(NamedTuple):
    """The terms of an error budget."""

    max_risk: float
    allowance: float
    steering: tuple[float, float]

    def aim(self, debt: float, n_rows: int) -> float:
        """Return the error rate to aim at, after a batch of so many audits."""
        if debt >= self.allowance:
            return 0.0
        wanted, shut = (share * self.allowance for share in self.steering)
        scale = max(shut - wanted, _DAMPING * self.max_risk * n_rows)
        return self.max_risk * min(1 - (debt - wanted) / scale, _HIGHEST_AIM)

    def threshold(self, recent: Recent, debt: float, n_rows: int) -> float:
        """Return the threshold for that aim, unless it could never earn its credit.

        A model that can meet the bound, but not much less, answers its surest rows.
        """
        steered = recent.threshold_for(self.aim(debt, n_rows))
        no_credit = self._replace(steering=(0.0, 1.0)).aim(debt, n_rows)
        affordable = recent.weight_from(recent.threshold_for(no_credit))
        if recent.weight_from(steered) >= _LEAST_KEPT * affordable:
            return steered
        return recent.threshold_to_answer(_LEAST_KEPT * affordable)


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
        in_debt = budget.threshold(recent, self.debt, len(score))
        if recent.weight_from(in_debt) >= _HELD_BACK * recent.weight_from(free):
            return self
        n_held_back = int(np.count_nonzero(passes(score, free) & ~answered))
        n_rejected = int(np.count_nonzero(~answered))
        earned = min(_RELIEF * n_held_back, TRICKLE * n_rejected)
        amount = min(budget.max_risk * earned, unbearable)
        return replace(self, debt=self.debt - amount, forgiven=self.forgiven + amount)
