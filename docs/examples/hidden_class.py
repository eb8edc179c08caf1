"""Noticing a hidden class, then buying the feature that shows it.

Writes hidden_class_signs.png and hidden_class_search.png.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import learning_curve

from skreject import ExploratoryLearner, KernelRejectionSVM
from skreject.datasets import make_hidden_class
from skreject.metrics import make_rejection_scorer
from skreject.plot import ExplorationDisplay, RejectionRegionDisplay

data = make_hidden_class(4000, random_state=0)
observed, y = data.data[:, :2], data.target
svm = KernelRejectionSVM(cost=0.3)

# More rows cure a lack of data. They do not cure a hidden class.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, fraction in {"with a hidden class": 1 / 3, "without": 0}.items():
    sample = make_hidden_class(4000, hidden_fraction=fraction, random_state=0)
    sizes, _, coverage = learning_curve(
        svm,
        sample.data[:, :2],
        sample.target,
        train_sizes=[25, 50, 100, 300, 1000, 2500],
        cv=3,
        shuffle=True,
        random_state=0,
        scoring=make_rejection_scorer("coverage_score"),
    )
    left.semilogx(sizes, 1 - coverage.mean(axis=1), "o-", label=name)
left.set(
    xlabel="Training rows", ylabel="Rejected share", title="More data does not help"
)
left.legend()
svm.fit(observed[:1000], y[:1000])
RejectionRegionDisplay.from_estimator(svm, observed[:1000], y[:1000], ax=right)
right.set_title("The labels are mixed in the middle")
figure.savefig("hidden_class_signs.png", dpi=90)

learner = ExploratoryLearner(
    "latent", candidates=data.candidates, budget_ratio=0.2, random_state=0
)
learner.fit(data.data[:1000], y[:1000])
ExplorationDisplay.from_estimator(learner).figure_.savefig(
    "hidden_class_search.png", dpi=100
)

X_test, truth = data.data[1000:], data.true_target[1000:]
print(f"Bought {learner.selected_} for {learner.spent_:g} of {learner.budget_:g}.")
print(f"New rows that need it: {(learner.trace(X_test).layer > 0).mean():.0%}")
print(
    f"Three-way accuracy, one SVM: {(svm.predict(X_test[:, :2]) == truth).mean():.3f}"
)
print(f"Three-way accuracy, cascade: {(learner.predict(X_test) == truth).mean():.3f}")
