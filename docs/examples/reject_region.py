"""Where the SVM rejects, at three costs. Writes reject_region.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from skreject import KernelRejectionSVM
from skreject.metrics import coverage_score, selective_risk
from skreject.plot import RejectionRegionDisplay

X, y = make_moons(5600, noise=0.3, random_state=0)
X_train, y_train, X_test, y_test = X[:600], y[:600], X[600:], y[600:]

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for cost, ax in zip([0.1, 0.2, 0.35], axes, strict=True):
    model = KernelRejectionSVM(cost=cost).fit(X_train, y_train)
    RejectionRegionDisplay.from_estimator(model, X_train, y_train, ax=ax)
    y_pred = model.predict(X_test)
    answered, wrong = coverage_score(y_test, y_pred), selective_risk(y_test, y_pred)
    ax.set_title(f"cost {cost}: coverage {answered:.0%}, risk {wrong:.1%}")
figure.savefig("reject_region.png", dpi=90)
