"""A year with a bad month, under an error budget. Writes error_budget.png."""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from skreject import AdaptiveThresholdWrapper, decide
from skreject.plot import ErrorBudgetDisplay

rng = np.random.default_rng(0)
BAD_DAYS, CASES_A_DAY, AUDITED, DAYS_LATE = range(120, 150), 300, 0.2, 2


def cases(n: int, day: int) -> tuple[NDArray, NDArray]:
    """For a month, fraud depends mostly on something that the model cannot see."""
    X = rng.normal(0, 2, (n, 2))
    unseen = rng.normal(0, 12, n) * (day in BAD_DAYS)
    signs = X.sum(axis=1) + rng.logistic(size=n) + unseen
    return X, np.where(signs > 0, "fraud", "fine")


model = AdaptiveThresholdWrapper(LogisticRegression(), max_risk=0.05)
model.fit(*cases(5000, day=0))
waiting: deque = deque()
answers, errors = [], []

for day in range(365):
    X, truth = cases(CASES_A_DAY, day)
    decision = decide(model, X)
    audit = rng.random(len(X)) < AUDITED  # Of all cases, answered or not.
    waiting.append((X[audit], truth[audit], decision.accepted[audit]))
    if len(waiting) > DAYS_LATE:
        model.update(*waiting.popleft())
    # Only a simulation knows these for all cases.
    answers.append(decision.accepted.sum())
    errors.append((decision.label != truth)[decision.accepted].sum())

print(f"Answered {sum(answers) / (365 * CASES_A_DAY):.0%} of the cases.")
print(f"Of those, {sum(errors) / sum(answers):.1%} were wrong.")
ErrorBudgetDisplay.from_estimator(model).figure_.savefig("error_budget.png", dpi=110)
