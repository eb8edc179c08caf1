"""Triage on a frame with text columns and missing values. Writes triage.png."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skreject import LearnedConfidence, RiskThresholdWrapper
from skreject.metrics import rejection_report
from skreject.plot import RiskCoverageDisplay

# Simulated patients. Both a fast and a slow pulse are dangerous, which a linear model
# cannot express, and some temperatures were never taken.
rng, n = np.random.default_rng(0), 12_000
complaints = {
    "chest pain": 1.5,
    "short of breath": 1,
    "sore throat": -3,
    "ankle pain": -4,
}
patients = pd.DataFrame(
    {
        "age": rng.uniform(18, 90, n).round(),
        "pulse": rng.normal(85, 18, n).round(),
        "temperature": rng.normal(37.4, 0.8, n).round(1),
        "arrival": rng.choice(["ambulance", "walk-in"], n, p=[0.3, 0.7]),
        "complaint": rng.choice(list(complaints), n),
    }
)
danger = (
    patients.complaint.map(complaints)
    + (patients.age - 60) / 15
    + ((patients.pulse - 80) / 17) ** 2
    + (patients.temperature - 37.4)
    + 2 * (patients.arrival == "ambulance")
)
y = np.where(danger + rng.logistic(0, 0.7, n) > 1.5, "admit", "home")
patients.loc[rng.random(n) < 0.15, "temperature"] = np.nan
X_train, X_test, y_train, y_test = train_test_split(patients, y, random_state=0)

classifier = make_pipeline(
    make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            ["age", "pulse", "temperature"],
        ),
        (OneHotEncoder(), ["arrival"]),
        (TfidfVectorizer(), "complaint"),
    ),
    LogisticRegression(),
)

ax = None
for name, confidence in {
    "Top probability": "auto",
    "Learned confidence": LearnedConfidence(random_state=0),
}.items():
    # The wrapper is outermost, so the certifying rows are new to every step inside it.
    model = RiskThresholdWrapper(
        classifier,
        max_risk=0.05,
        confidence=confidence,
        reject_label="doctor",
        random_state=0,
    ).fit(X_train, y_train)
    ax = RiskCoverageDisplay.from_estimator(model, X_test, y_test, name=name, ax=ax).ax_

y_pred = model.predict(X_test)
print(rejection_report(y_test, y_pred, groups=X_test.arrival, reject_label="doctor"))

ax.axhline(0.05, color="0.6", linewidth=0.8)
ax.set_title("At most 5% wrong answers, with 90% confidence")
ax.figure.savefig("triage.png", dpi=110)
