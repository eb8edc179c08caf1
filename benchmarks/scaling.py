"""Time and memory of each estimator at one and ten times the rows, and the limits.

Every measurement runs in a new process whose address space is capped. Linux only.
"""

import resource
import time
import warnings
from typing import Any

import numpy as np
from _common import few, in_new_process, peak_megabytes, show, sized
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import skreject as sk
from skreject.datasets import make_hidden_class

CAP_GB = 4
CANDIDATES = list(range(2, 11))


def side(X: np.ndarray) -> np.ndarray:
    return X[:, 5] > 0


GROWTH: dict[str, tuple[Any, int]] = {
    "`LogisticRegression` (peer)": (LogisticRegression(), 100_000),
    "`RejectOptionClassifier`": (
        sk.RejectOptionClassifier(LogisticRegression()),
        100_000,
    ),
    "`DecisionTreeClassifier` (peer)": (DecisionTreeClassifier(max_depth=3), 50_000),
    "`CoverageThresholdWrapper`, tied tree": (
        sk.CoverageThresholdWrapper(DecisionTreeClassifier(max_depth=3)),
        50_000,
    ),
    "`RiskThresholdWrapper`": (sk.RiskThresholdWrapper(LogisticRegression()), 100_000),
    "`RiskThresholdWrapper`, by class and subgroup": (
        sk.RiskThresholdWrapper(
            LogisticRegression(), max_risk={0: 0.3, 1: 0.3}, max_miss={1: 0.2}, by=side
        ),
        100_000,
    ),
    "`RiskThresholdWrapper`, from a plan for 300 labels": (
        sk.RiskThresholdWrapper(
            sk.PrecomputedClassifier("score", columns=0), max_risk=0.3
        ),
        100_000,
    ),
    "`AdaptiveThresholdWrapper`, with an update": (
        sk.AdaptiveThresholdWrapper(LogisticRegression(), max_risk=0.3),
        100_000,
    ),
    "`PrecomputedClassifier`, calibrated": (
        sk.RejectOptionClassifier(sk.PrecomputedClassifier("logits", columns=0)),
        100_000,
    ),
    "`NoveltyDetector`": (sk.NoveltyDetector(), 100_000),
    "`NoveltyDetector`, cosine": (sk.NoveltyDetector(metric="cosine"), 10_000),
    "`RiskMonitor`": (sk.RiskMonitor(), 100_000),
    "`CascadeClassifier`": (
        sk.CascadeClassifier([("a", GaussianNB()), ("b", LogisticRegression())]),
        20_000,
    ),
    "`CascadeClassifier`, on a budget": (
        sk.CascadeClassifier(
            [("a", GaussianNB()), ("b", LogisticRegression())],
            prices={"b": 1},
            budget=0.35,
        ),
        20_000,
    ),
    "`LearnedConfidence`": (
        sk.RejectOptionClassifier(
            LogisticRegression(), confidence=sk.LearnedConfidence()
        ),
        3000,
    ),
    "`SVC` (peer)": (SVC(C=10), 1500),
    "`KernelRejectionSVM`": (sk.KernelRejectionSVM(), 1500),
    "`DoubleHingeSVM`": (sk.DoubleHingeSVM(), 1500),
    "`KernelRejectionSVMCV`": (sk.KernelRejectionSVMCV(), 500),
    "`KernelRejectionSVM`, n_components=100": (
        sk.KernelRejectionSVM(n_components=100),
        20_000,
    ),
    "`KernelRejectionSVM`, linear": (sk.KernelRejectionSVM(kernel="linear"), 10_000),
    "`ExploratoryLearner`, naive Bayes layers": (
        sk.ExploratoryLearner(
            sk.RejectOptionClassifier(GaussianNB()), candidates=CANDIDATES
        ),
        20_000,
    ),
    "`ExploratoryLearner`, default": (
        sk.ExploratoryLearner(candidates=CANDIDATES),
        500,
    ),
    "`HiddenClassClassifier`": (sk.HiddenClassClassifier(), 3000),
}
LIMITS: dict[str, tuple[Any, int]] = {
    "`solver='cvxopt'`": (sk.KernelRejectionSVM(solver="cvxopt"), 1_000_000),
    "`n_components=50_000`": (sk.KernelRejectionSVM(n_components=50_000), 1_000_000),
    "`gamma='median', n_components=20`": (
        sk.KernelRejectionSVM(gamma="median", n_components=20),
        300_000,
    ),
    "`kernel='precomputed'`, a 763 MB matrix": (
        sk.KernelRejectionSVM(kernel="precomputed", cache_size=100),
        10_000,
    ),
}


def use(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """Do what a user would do with these rows."""
    if isinstance(model, sk.RiskMonitor):
        model.update(y, X[:, 0] > 0)
    elif isinstance(model, sk.AdaptiveThresholdWrapper):
        model.fit(X, y).update(X, y, sk.decide(model, X).accepted)
    elif getattr(getattr(model, "estimator", None), "kind", None) == "score":
        plan = sk.plan_labels(model, X, 300, random_state=0)
        model.fit(X[plan.rows], y[plan.rows], plan=plan).predict(X)
    else:
        model.fit(X, y).predict(X)


def measure(model: Any, n_rows: int) -> tuple[float, float, str]:
    """Return the seconds to fit and predict, the added peak memory, and the outcome."""
    resource.setrlimit(resource.RLIMIT_AS, (CAP_GB * 2**30,) * 2)
    warnings.simplefilter("ignore", UserWarning)
    X, y = make_hidden_class(n_rows, return_X_y=True, random_state=0)
    X /= X.std(axis=0)
    if "SVM" in repr(model) or "Exploratory" in repr(model):  # Loads the compiled code.
        sk.KernelRejectionSVM().fit(np.resize(X, (3000, 11)), np.resize(y, 3000))
    if getattr(model, "kernel", None) == "precomputed":
        X = X @ (X.T / X.shape[1])
    with open("/proc/self/clear_refs", "w") as reset:
        reset.write("5")
    before, start, outcome = peak_megabytes(), time.perf_counter(), "fits"
    try:
        use(model, X, y)
    except ValueError:
        outcome = "refused"
    return time.perf_counter() - start, peak_megabytes() - before, outcome


def main() -> None:
    show("Estimator", "Rows", "Seconds", "Added MB", header=True)
    for name, (model, n_rows) in few(GROWTH).items():
        sizes = sized((n_rows, 10 * n_rows), (300, 600))
        runs = (in_new_process(measure, model, size) for size in sizes)
        times, memory, outcomes = zip(*runs, strict=True)
        if "refused" in outcomes:
            raise RuntimeError(f"{name} was refused")
        cells = "{:.2f} → {:.2f}".format(*times), "{:.0f} → {:.0f}".format(*memory)
        show(name, f"{n_rows:,}", *cells)
    show("Setting", "Rows", "Outcome", "Added MB", header=True)
    for name, (model, n_rows) in few(LIMITS).items():
        elapsed, added, outcome = in_new_process(measure, model, sized(n_rows, 5000))
        show(name, f"{n_rows:,}", f"{outcome} in {elapsed:.1f} s", f"{added:.0f}")


if __name__ == "__main__":
    main()
