"""Ordering lab tests, from the first fit to the answer for a new patient.

The patients are simulated. Writes lab_tests_spend.png and lab_tests_search.png.
"""

import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skreject import (
    CachedOracle,
    ExploratoryLearner,
    PurchaseError,
    RejectOptionClassifier,
)
from skreject.plot import ExplorationDisplay, SpendRiskDisplay

rng, n = np.random.default_rng(0), 3000
sick = rng.random(n) < 0.25
y = np.where(sick, "sick", "well")
visits = pd.DataFrame(
    {
        "visit": np.arange(n),
        "age": rng.normal(50 + 8 * sick, 10).round(),
        "pulse": rng.normal(72 + 12 * sick, 9).round(),
    }
)
# What the laboratory would find. One enzyme assay in fifty fails.
results = pd.DataFrame(
    {
        "sodium": rng.normal(140, 3, n),
        "enzyme": np.where(rng.random(n) < 0.02, np.nan, rng.normal(30 + 14 * sick, 8)),
        "culture": np.where(rng.random(n) < 0.1 + 0.6 * sick, "growth", "clear"),
        "scan": rng.normal(3.0 * sick, 1),
    }
)
prices = {"sodium": 3, "enzyme": 8, "culture": 12, "scan": 90}

encode = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
model = ExploratoryLearner(
    # The plots refit it many times, so it is spared the calibration.
    RejectOptionClassifier(
        make_pipeline(encode, LogisticRegression()), calibration=None
    ),
    candidates=list(prices),
    prices=prices,
    fees={"blood draw": (4, ["sodium", "enzyme"])},
    error_cost=1000,  # A false alarm costs 1,000,
    cost_matrix=[[0, 3], [1, 0]],  # sending a sick patient home three times that,
    cost=0.2,  # and asking a doctor 200.
    on_missing="reject",
    budget_ratio=0.8,
    max_layers=4,
    random_state=0,
)

# Where all results are on file, see first what the cost of an error changes.
on_file = visits.drop(columns="visit").join(results)
SpendRiskDisplay.from_estimator(
    model, on_file[:1200], y[:1200], error_costs=[30, 300, 1000, 3000], cv=2
).figure_.savefig("lab_tests_spend.png", dpi=100)


def with_the_laboratory(call: Callable[..., Any], *arguments: Any) -> Any:
    """Repeat a call, and fill each order sheet that it raises."""
    while True:
        try:
            return call(*arguments)
        except PurchaseError as sheet:
            if not sheet.orders:
                raise
            print("  order:", {test: len(ids) for test, ids in sheet.orders.items()})
            for test, ids in sheet.orders.items():  # Days later, in real life.
                store.add(test, ids, results.loc[ids, test])


with tempfile.TemporaryDirectory() as folder:
    store = CachedOracle(None, Path(folder, "lab.db"), prices)
    model.set_params(oracle=store, id_column="visit")
    print("Fitting:")
    with_the_laboratory(model.fit, visits[:1500], y[:1500])
    print(
        f"It chose {model.selected_}, for {store.spent:,.0f} of {model.budget_:,.0f}."
    )
    display = ExplorationDisplay.from_estimator(model)
    display.figure_.savefig("lab_tests_search.png", dpi=100)

    served = pickle.loads(pickle.dumps(model))
    patient = visits[1500:].nlargest(1, "age")
    print("A new patient:", patient.to_dict("records")[0])
    print("  answer:", with_the_laboratory(served.predict, patient)[0])

    print("All new patients:")
    total = 1000 * (1 - with_the_laboratory(served.score, visits[1500:], y[1500:]))
    spend = served.trace(visits[1500:]).spend.mean()
    print(f"Each costs {total:.0f} in all, of which {spend:.0f} is for tests.")
