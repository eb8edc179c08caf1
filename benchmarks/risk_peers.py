"""Certified coverage at 5% risk and 90% confidence, beside MAPIE and zugzwang.

All get the same fitted model and the same rows to certify on: 40% of a set to fit, 30%
(at most 2,000) to certify, the rest to test. A failure to certify counts as coverage 0.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from _common import load, parser, show
from joblib import Parallel, delayed
from mapie.risk_control import (
    BinaryRisk,
    MultiClassificationLTTController,
    abstention_rate,
)
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zugzwang.core import UncertifiableRiskError, certify_threshold

from skreject import RiskThresholdWrapper

SETS = "spambase phoneme magic adult banana pendigits letter"
RISK, LEVEL = 0.05, 0.9
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(max_iter=40, random_state=0),
}


def mapie_threshold(model: Any, X: NDArray, y: NDArray) -> float:
    """Return the valid threshold that abstains least."""
    error_among_answers = BinaryRisk(
        risk_occurrence=lambda true, said: said != true,
        risk_condition=lambda true, said: said == said,
        higher_is_better=False,
    )
    controller = MultiClassificationLTTController(
        model.predict_proba,
        risks=[error_among_answers],
        target_level=[RISK],
        confidence_level=LEVEL,
        best_predict_param_choice=abstention_rate,
        classes=model.classes_,
    ).calibrate(X, y)
    return float(np.min(controller.valid_predict_params, initial=np.inf))


def zugzwang_threshold(model: Any, X: NDArray, y: NDArray) -> float:
    scores, errors = model.predict_proba(X).max(axis=1), model.predict(X) != y
    try:
        return certify_threshold(scores, errors, risk=RISK, delta=1 - LEVEL).threshold
    except UncertifiableRiskError:
        return np.inf


def coverages(name: str, folder: Path | None, kind: str, seeds: int) -> NDArray:
    warnings.simplefilter("ignore", UserWarning)
    X, y = load(name, folder)
    n_fit, n_certify = min(int(0.4 * len(y)), 5000), min(int(0.3 * len(y)), 2000)
    model, X, y = MODELS[kind].fit(X[:n_fit], y[:n_fit]), X[n_fit:], y[n_fit:]
    scores, results = model.predict_proba(X).max(axis=1), []
    for seed in range(seeds):
        rows, test = np.split(
            np.random.default_rng(seed).permutation(len(y)), [n_certify]
        )
        ours = RiskThresholdWrapper(
            FrozenEstimator(model),
            max_risk=RISK,
            confidence_level=LEVEL,
            random_state=seed,
        )
        thresholds = [ours.fit(X[rows], y[rows]).threshold_]
        thresholds += [
            peer(model, X[rows], y[rows])
            for peer in (mapie_threshold, zugzwang_threshold)
        ]
        results.append([(scores[test] >= threshold).mean() for threshold in thresholds])
    return np.mean(results, axis=0)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=20)
    options = arguments.parse_args()
    show("logistic / boosting", "skreject", "MAPIE", "zugzwang", header=True)
    tables = []
    for name in SETS.split():
        tables.append(
            Parallel(-1)(
                delayed(coverages)(name, options.data, kind, options.seeds)
                for kind in MODELS
            )
        )
        show(
            name,
            *(" / ".join(f"{c:.3f}" for c in who) for who in np.transpose(tables[-1])),
        )
    show("mean", *(f"{mean:.3f}" for mean in np.mean(tables, axis=(0, 1))))


if __name__ == "__main__":
    main()
