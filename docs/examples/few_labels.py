"""From a pool of a model's answers to a certificate, with 300 labels.

The answers are simulated. Writes few_labels.png.
"""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide, plan_labels

# A model has read the total off 20,000 invoices, and says how sure it is of each.
rng = np.random.default_rng(0)
log_odds = rng.normal(2.5, 2.5, 20_000)
pool = pd.DataFrame({"invoice": np.arange(20_000), "confidence": expit(log_odds)})
# Nobody knows this until they check an invoice. The model is a little too sure.
is_right = rng.random(len(pool)) < expit(0.9 * log_odds)

outputs = PrecomputedClassifier("score", columns="confidence")
model = RiskThresholdWrapper(outputs, max_risk=0.05)

# How many labels are worth having? Plans cost nothing until their rows are labelled.
sizes = [50, 100, 150, 200, 300, 500, 700, 1000, 2000]
plans = [plan_labels(model, pool, n, random_state=0) for n in sizes]
plan = plans[sizes.index(300)]
print(plan)

# Send the rows to a person, and keep the plan until the labels are back.
to_check = pool.iloc[plan.rows]
stored = pickle.dumps(plan)
verdicts = is_right[plan.rows]

model.fit(to_check, verdicts, plan=pickle.loads(stored))
print(model.certificate_)
accepted = decide(model, pool).accepted
risk = 1 - is_right[accepted].mean()
print(f"Of the totals, {accepted.mean():.0%} are used, with a risk of {risk:.1%}.")

figure, ax = plt.subplots(figsize=(7, 4), layout="tight")
ax.plot(sizes, [each.chance for each in plans], ":", color="0.4", label="chance of any")
ax.plot(sizes, [each.coverage for each in plans], "o-", label="forecast coverage")
ax.plot(300, model.coverage_, "*", markersize=13, label="certified from 300 labels")
ax.set(xscale="log", xlabel="Labels", ylabel="Share", ylim=(0, 1))
ax.set_title("At most 5% of the answers wrong, with a probability of 90%")
ax.set_xticks(sizes, sizes)
ax.minorticks_off()
ax.legend(loc="lower right")
figure.savefig("few_labels.png", dpi=110)
