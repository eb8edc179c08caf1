"""Four estimators on the breast cancer data: tune, pickle, reload, predict."""

import pickle

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skreject import (
    CoverageThresholdWrapper,
    ExploratoryLearner,
    KernelRejectionSVMCV,
    RejectOptionClassifier,
)
from skreject.metrics import (
    coverage_score,
    rejection_risk,
    selective_risk,
)

COST = 0.1  # Passing a case to a person costs a tenth of a wrong diagnosis.

data = load_breast_cancer()
X_train, X_test, y_train, y_test = train_test_split(
    data.data, data.target_names[data.target], test_size=0.4, random_state=0
)


def scaled(rejector: object) -> Pipeline:
    return Pipeline([("scale", StandardScaler()), ("model", rejector)])


# Pretend that only the first two measurements are free, and the rest are for sale.
panels = {"shape": range(2, 10), "spread": range(10, 20), "worst": range(20, 30)}
learner = ExploratoryLearner(
    # The scaler goes inside the learner, which then reads only what it pays for.
    scaled(RejectOptionClassifier(LogisticRegression())),
    candidates=panels,
    budget_ratio=0.5,
    accept_accuracy=0.98,
    cost=COST,
    random_state=0,
)

searches = {
    # theta is the level that a rule runs at. The default score stays at the real cost.
    "Chow's rule": GridSearchCV(
        scaled(RejectOptionClassifier(LogisticRegression(), cost=COST)),
        {"model__theta": [0.05, 0.1, 0.2, 0.3]},
    ),
    "coverage target": GridSearchCV(
        scaled(
            CoverageThresholdWrapper(LogisticRegression(), cost=COST, random_state=0)
        ),
        {"model__coverage": [0.8, 0.9, 0.95]},
    ),
    "exploratory learner": GridSearchCV(
        Pipeline([("model", learner)]), {"model__theta": [0.1, 0.2]}, cv=3
    ),
}

always = scaled(LogisticRegression()).fit(X_train, y_train).predict(X_test)
results = {"never rejecting": (always, "")}
for name, search in searches.items():
    model = pickle.loads(pickle.dumps(search.fit(X_train, y_train)))
    chosen = [
        f"{key.removeprefix('model__')}={v}" for key, v in model.best_params_.items()
    ]
    results[name] = model.predict(X_test), ", ".join(chosen)

# This SVM needs no search round it.
model = scaled(KernelRejectionSVMCV(cost=COST)).fit(X_train, y_train)
svm = model["model"]
settings = f"C={svm.C_:g}, gamma={svm.gamma_:.2g}, theta={svm.theta_}"
results["rejection SVM"] = pickle.loads(pickle.dumps(model)).predict(X_test), settings

print(f"{'':20}  coverage  selective risk    R_c  chosen")
for name, (y_pred, settings) in results.items():
    print(
        f"{name:20}  {coverage_score(y_test, y_pred):8.3f}"
        f"  {selective_risk(y_test, y_pred):14.3f}"
        f"  {rejection_risk(y_test, y_pred, cost=COST):5.3f}  {settings}"
    )
print(
    "The coverage is the share of rows that are answered, and the selective risk is the"
    f"\nshare of answers that are wrong. R_c is the mean loss of a row, at a cost of 1"
    f"\nfor an error and {COST} for a rejection."
)
