"""A month in production, with a drift that no input shows. Writes drift.png."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from skreject import NoveltyDetector, RiskMonitor, RiskThresholdWrapper, decide

rng = np.random.default_rng(0)
DRIFT_DAY, CASES_A_DAY, AUDITED = 12, 1000, 0.1


def cases(n: int, day: int) -> tuple[pd.DataFrame, NDArray]:
    """From one day on, fraud depends on something that the model cannot see."""
    X = pd.DataFrame({"amount": rng.normal(80, 20, n), "speed": rng.normal(5, 2, n)})
    signs = (X.amount - 80) / 10 + (X.speed - 5) + rng.logistic(size=n)
    unseen = rng.normal(0, 2.2, n) * (day >= DRIFT_DAY)
    return X, np.where(signs + unseen > 0, "fraud", "fine")


model = RiskThresholdWrapper(
    LogisticRegression(), max_risk=0.05, veto=NoveltyDetector(), random_state=0
).fit(*cases(10_000, day=0))
monitor, days, alarms = RiskMonitor(0.05), [], []

for day in range(1, 31):
    X, truth = cases(CASES_A_DAY, day)
    if day == 6:  # One source sends cents for dollars. That is a job for the veto.
        X.loc[:299, "amount"] *= 100
    decision = decide(model, X)
    audit = decision.accepted & (rng.random(len(X)) < AUDITED)
    monitor.update(truth[audit], decision.label[audit])
    days.append(
        {
            "day": day,
            "evidence": monitor.evidence_,
            "answered": decision.accepted.mean(),
            "vetoed": np.mean(decision.reason == "veto"),
            # Only a simulation knows this.
            "wrong among answers": np.mean(
                (truth != decision.label)[decision.accepted]
            ),
        }
    )
    if monitor.alarm_:
        print(f"Alarm on day {day}, after {monitor.n_answers_} audits.")
        # A random sample of all cases, and not only of the answered ones.
        model.certify(*cases(5000, day))
        print(model.certificate_)
        monitor = RiskMonitor(0.05)
        alarms.append(day)

log = pd.DataFrame(days).set_index("day")
figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 5.5), layout="tight")
for _, stretch in log.evidence.groupby(np.searchsorted(alarms, log.index)):
    top.semilogy(stretch, "o-", color="black", markersize=3)
top.axhline(20, color="tab:red", linewidth=1, label="alarm, then certify afresh")
top.axvline(DRIFT_DAY, color="0.6", linestyle=":", label="the drift begins")
top.set(ylabel="Evidence against the 5% bound")
top.legend()
log.drop(columns="evidence").plot(
    ax=bottom, ylabel="Share", xlabel="Day", ylim=(0, 0.9)
)
bottom.axvline(DRIFT_DAY, color="0.6", linestyle=":")
figure.savefig("drift.png", dpi=110)
