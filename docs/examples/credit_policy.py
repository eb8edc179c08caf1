"""A credit policy with amounts, two bounds for each sex, and a cap on referrals."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    CoverageThresholdWrapper,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from skreject.metrics import rejection_report, rejection_risk

CAP = 0.35  # The share of applications that the staff can review.

# Simulated applicants. The model may read their income and debt, but not their sex.
rng, n = np.random.default_rng(0), 60_000
loans = pd.DataFrame(
    {
        "income": rng.normal(50, 12, n),
        "debt": rng.normal(20, 8, n),
        "amount": rng.lognormal(8.5, 0.9, n).round(-1),
        "sex": rng.choice(["female", "male"], n),
    }
)
strain = (loans.debt - 20) / 3 - (loans.income - 50) / 4 - 3
y = np.where(strain + rng.logistic(0, 1, n) > 0, "bad", "good")
old, unlabelled = slice(15_000), slice(15_000, 20_000)
recent, new = slice(20_000, 40_000), slice(40_000, None)
scorecard = make_pipeline(
    make_column_transformer((StandardScaler(), ["income", "debt"])),
    LogisticRegression(),
).fit(loans[old], y[old])


def review(X: pd.DataFrame) -> NDArray:
    """A reviewer's fee, and what reviewers themselves lose."""
    return 40 + 0.02 * X["amount"].to_numpy()


def losses(X: pd.DataFrame) -> NDArray:
    """A matrix for each loan. The classes are sorted: bad, then good."""
    a_dollar = [[0, 0.6], [0.1, 0]]  # Approving a bad loan, and declining a good one.
    return np.multiply.outer(X["amount"].to_numpy(), a_dollar)


# The least money, whatever that takes.
cheapest = RejectOptionClassifier(
    FrozenEstimator(scorecard), cost=review, cost_matrix=losses
).fit(loans[unlabelled])

# With fewer reviews than would pay, refer the loans where a review saves most.
short_staffed = CoverageThresholdWrapper(FrozenEstimator(cheapest), coverage=0.95)
short_staffed.fit(loans[unlabelled])


def is_referred_by(model: CoverageThresholdWrapper, X: pd.DataFrame) -> NDArray:
    return ~decide(model, X).accepted


# The promise. Those costly loans are always referred, and the bounds allow for that.
promised = RiskThresholdWrapper(
    FrozenEstimator(scorecard),
    max_risk={"good": 0.02, "bad": 0.10},
    by="sex",
    veto=partial(is_referred_by, short_staffed),  # So one pickle holds both models.
    random_state=0,
).fit(loans[recent], y[recent])
print(promised.certificate_, end="\n\n")

# It refers as few as the bounds allow, so over the cap one of the two must give way.
if 1 - promised.coverage_ > CAP:
    raise SystemExit("The bounds need more reviews than the staff can do.")

results = {}
policies = {"cheapest": cheapest, "5% referred": short_staffed, "promised": promised}
for name, policy in policies.items():
    said = policy.predict(loans[new])
    costs = {"cost": review(loans[new]), "cost_matrix": losses(loans[new])}
    results[name] = {
        "referred": np.mean(said == "reject"),
        "approvals that are bad": np.mean(y[new][said == "good"] == "bad"),
        "declines that are good": np.mean(y[new][said == "bad"] == "good"),
        "dollars a loan": rejection_risk(y[new], said, **costs),
    }
print(pd.DataFrame(results).round(3), end="\n\n")
print(rejection_report(y[new], said, groups=[loans.sex[new], said]))
