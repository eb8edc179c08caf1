"""From the suspicion of a hidden class to a model that knows it by name.

The handwritten digits are real (E. Alpaydin and C. Kaynak). We pretend that only 3 and
6 were known, so that each 4 was filed as one of those at random, and that only the top
of each picture was scanned. Writes name_the_class_evidence.png and _suspects.png.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from skreject import (
    CachedOracle,
    ExploratoryLearner,
    HiddenClassClassifier,
    RejectOptionClassifier,
)

pixels, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
train, test = train_test_split(
    np.flatnonzero(np.isin(truth, [3, 4, 6])), test_size=0.25, random_state=0
)
y = np.where(truth[train] == 4, rng.choice([3, 6], len(train)), truth[train])
X = np.column_stack([np.arange(len(truth)), pixels[:, :8]])  # An id, and the top line.
scans = {"middle": np.s_[8:48], "bottom": np.s_[48:]}


def scanner(name: str, ids: NDArray) -> NDArray:
    return pixels[ids.astype(int), scans[name]]


folder = tempfile.TemporaryDirectory()
store = CachedOracle(scanner, Path(folder.name, "scans.db"))
learner = ExploratoryLearner(
    "latent",
    candidates={"middle": range(40), "bottom": range(40, 56)},
    budget_ratio=0.7,
    oracle=store,
    id_column=0,
).fit(X[train], y)
print(f"It bought {learner.selected_}. Is there a hidden class? {learner.found_}")

# For comparison: the true threes and sixes, as often mislabelled as the rows above.
known = train[truth[train] != 4]
sloppy = np.where(rng.random(len(known)) < 1 / 6, 9 - truth[known], truth[known])
control = HiddenClassClassifier().fit(pixels[known], sloppy)
figure, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
titles = "A hidden class", "Label noise"
for ax, model, title in zip(axes, (learner, control), titles, strict=True):
    ax.hist(model.hidden_proba_, bins=20, range=(0, 1))
    ax.set(title=f"{title}: evidence_ = {model.evidence_:.1f}", xlabel="hidden_proba_")
axes[0].set_ylabel("Training rows")
figure.savefig("name_the_class_evidence.png", dpi=90)

# Twenty varied suspects: the one nearest to the centre of each of twenty clusters.
(winner,), paid = learner.selected_, store.spent
suspects = train[learner.hidden_proba_ > 0.9]
distances = KMeans(20, random_state=0).fit_transform(store(winner, suspects))
shown = suspects[distances.argmin(axis=0)]
figure, axes = plt.subplots(2, 10, figsize=(9, 2.4), layout="constrained")
for ax, row in zip(axes.flat, shown, strict=True):
    ax.imshow(pixels[row].reshape(8, 8), cmap="gray_r")
    ax.set(xticks=[], yticks=[], title=f"filed as {y[train == row][0]}")
    ax.title.set_fontsize(9)
figure.savefig("name_the_class_suspects.png", dpi=90)

# Whoever sees them can name the class. Relabel, and refit from the store.
relabelled = np.where(learner.hidden_proba_ > 0.5, 4, y)
final = ExploratoryLearner(
    RejectOptionClassifier(SVC(), cost=0.3),
    candidates={winner: learner.candidates[winner]},
    budget_ratio=1,
    error_cost=50,
    oracle=store,
    id_column=0,
).fit(X[train], relabelled)
again = store.spent - paid
print(f"The search cost {paid:g}, and the refit {again:g}.")
answers = final.predict(X[test])
print(classification_report(truth[test], answers, labels=[3, 4, 6]))
folder.cleanup()
