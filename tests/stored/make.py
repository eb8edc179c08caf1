"""Store a small model of each kind: python -m tests.stored.make NAME"""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skreject as sk
from tests.helpers import closed_lab, is_noisy, noise_costs, overlapping

X_NEW = overlapping(40, seed=1)[0].round(3)
RECORDS = [[k, "ab"[k % 2], None if k % 3 else 1.0] for k in range(30)]
NEW_RECORDS = [[3.5, "a", None], [90, "b", 1.0], [3, "c", 1.0]]


def fit_models():
    X, y = overlapping(120)
    labels, bayes = np.array(["home", "icu"])[y], GaussianNB()
    svm = make_pipeline(StandardScaler(), sk.KernelRejectionSVM())
    learned = sk.LearnedConfidence(random_state=0)
    models = {
        "chow": sk.RejectOptionClassifier(bayes, cost_matrix=[[0, 1], [3, 0]]),
        "learned": sk.RejectOptionClassifier(bayes, cost=0.05, confidence=learned),
        "ties": sk.CoverageThresholdWrapper(DummyClassifier(), random_state=0),
        "per class": sk.CoverageThresholdWrapper(bayes, per_class=True, random_state=0),
        "risk": sk.RiskThresholdWrapper(bayes, max_risk=0.3, random_state=0),
        "svm in a search": GridSearchCV(
            svm, {"kernelrejectionsvm__theta": [0.1]}, cv=2
        ),
        "tuned svm": sk.KernelRejectionSVMCV(Cs=[1, 10], gammas=[0.1]),
        "nystroem": sk.KernelRejectionSVM(n_components=10, random_state=0),
        "linear double hinge": sk.DoubleHingeSVM(kernel="linear"),
        "learner": sk.ExploratoryLearner(
            candidates=[2, 3],
            budget=100,
            selection="train",
            accept_accuracy=0.8,
            random_state=0,
        ),
        "learner for money": sk.ExploratoryLearner(
            candidates=[2, 3],
            fees={"draw": (0.5, [2, 3])},
            budget_ratio=1,
            error_cost=100,
            random_state=0,
        ),
        "hidden class": sk.HiddenClassClassifier(),
        "latent learner": sk.ExploratoryLearner(
            "latent", candidates=[2, 3], budget=100, selection="train", random_state=0
        ),
        "cascade": sk.CascadeClassifier(
            [("blurred", GaussianNB(var_smoothing=9)), ("svm", svm)],
            prices={"svm": 0.01},
            random_state=0,
        ),
        "policy": sk.RiskThresholdWrapper(
            sk.PrecomputedClassifier("logits", columns=3),
            max_risk={"home": 0.7, "icu": 0.6},
            max_miss={"icu": 0.3},
            by=is_noisy,
            confidence_level=0.7,
            random_state=0,
        ),
        "subgroups and a veto": sk.CoverageThresholdWrapper(
            bayes,
            by=is_noisy,
            cv=0.7,
            veto=sk.NoveltyDetector(contamination=0.05),
            random_state=0,
        ),
        "costs by row": sk.RejectOptionClassifier(
            bayes, cost=noise_costs, calibration="auto"
        ),
        "one threshold": sk.RiskThresholdWrapper(
            bayes,
            max_risk=None,
            max_wrong=0.3,
            by=is_noisy,
            same_threshold=True,
            shuffle=False,
            cv=0.6,
            random_state=0,
        ),
        "error budget": sk.AdaptiveThresholdWrapper(bayes, max_risk=0.02),
        "blend on a budget": sk.CascadeClassifier(
            [
                ("cheap", sk.PrecomputedClassifier("logits", columns=0)),
                ("api", sk.PrecomputedClassifier("logits", columns=3)),
            ],
            prices={"api": 1},
            budget=0.5,
            blend=True,
            on_missing="skip",
        ),
        "cosine veto": sk.RejectOptionClassifier(
            bayes, veto=sk.NoveltyDetector(metric="cosine", contamination=0.1)
        ),
        "scaled hidden class": sk.HiddenClassClassifier(scaling="auto"),
    }
    for model in models.values():
        model.fit(X, labels)
    audit_budget(models["error budget"])
    return models


def audit_budget(model):
    """Leave an error budget with a debt and a history."""
    X, y = overlapping(200, seed=2)
    return model.update(X, model.classes_[y], sk.decide(model, X).accepted)


def make_plan():
    """Return a model, a pool, whether each answer is right, and a plan for them."""
    pool = np.linspace(0.5, 1, 400)
    model = sk.RiskThresholdWrapper(sk.PrecomputedClassifier("score"), max_risk=0.2)
    return model, pool, pool > 0.7, sk.plan_labels(model, pool, 60, random_state=0)


def make_rounds():
    """Return a model that splits ties, a plan half-way, and what came of the plan."""
    rng = np.random.default_rng(0)
    pool = np.column_stack([np.arange(900), rng.choice([0.6, 0.95], 900)])
    is_right = rng.random(900) < pool[:, 1]
    outputs = sk.PrecomputedClassifier("score", columns=1)
    model = sk.RiskThresholdWrapper(outputs, max_risk=0.2, tie_break="hash")
    first = sk.plan_labels(model, pool, 60, max_labels=500, random_state=0)
    model.fit(pool[first.rows], is_right[first.rows], plan=first)
    plan = first.extend(model, 200)
    model.fit(pool[plan.rows], is_right[plan.rows], plan=plan)
    return model, pool, is_right, plan, answers(model, pool)


def answers(model, X):
    return vars(sk.decide(model, X)) | {"predicted": model.predict(X)}


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir()
    sk.CachedOracle(
        lambda name, ids: [[1.5, -2.0], [0.1, 3.0]],
        folder / "purchases.db",
        {"panel": 2.5},
    )("panel", [7, "7"])
    stored = {
        name: (model, answers(model, X_NEW)) for name, model in fit_models().items()
    }
    oracle = sk.CachedOracle(closed_lab, "purchases.db", {"panel": 2.5}, max_spend=9)
    oracle.path = "purchases.db"  # Found from the working folder, wherever that is.
    monitor = sk.RiskMonitor({"home": 0.05, "icu": 0.1})
    monitor.update(["icu"] * 3, ["home", "icu", "reject"])
    detector = sk.NoveltyDetector().fit(RECORDS)
    others = monitor, detector, detector.score_samples(NEW_RECORDS)
    (folder / "others.pkl").write_bytes(pickle.dumps(others, protocol=5))
    (folder / "plan.pkl").write_bytes(pickle.dumps(make_plan(), protocol=5))
    (folder / "models.pkl").write_bytes(
        pickle.dumps((X_NEW, stored, oracle), protocol=5)
    )
