"""Certified coverage at 5% risk and 90% confidence, beside MAPIE and zugzwang.

All get the same fitted model and the same rows to certify on: 40% of a set to fit, 30%
(at most 2,000) to certify, the rest to test. A failure to certify counts as coverage 0.
MAPIE runs at several settings, and the best is picked with the test rows in view.
"""

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, parser, show, sized
from joblib import Parallel, delayed
from mapie.risk_control import (
    BinaryRisk,
    FWERFixedSequenceTesting,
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

SETS = few(("spambase", "phoneme", "magic", "adult", "banana", "pendigits", "letter"))
RISK, LEVEL = 0.05, 0.9
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(max_iter=40, random_state=0),
}
# The first two are its default, and its one option that needs no further choice.
MAPIE_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "fixed_sequence": {"fwer_method": "fixed_sequence"},
    **{
        f"fixed_sequence, {starts} starts from {top}": {
            "fwer_method": FWERFixedSequenceTesting(n_starts=starts),
            "list_predict_params": np.linspace(0, top, 200),
        }
        for starts, top in product([1, 3, 10], [0.9, 0.95, 0.99, 0.999])
    },
}


def mapie_threshold(
    model: Any, X: NDArray, y: NDArray, risk: float = RISK, **settings: Any
) -> float:
    """Return the valid threshold that abstains least."""
    error_among_answers = BinaryRisk(
        risk_occurrence=lambda true, said: said != true,
        risk_condition=lambda true, said: said == said,
        higher_is_better=False,
    )
    controller = MultiClassificationLTTController(
        lambda proba: proba,
        risks=[error_among_answers],
        target_level=[risk],
        confidence_level=LEVEL,
        best_predict_param_choice=abstention_rate,
        classes=model.classes_,
        **settings,
    ).calibrate(model.predict_proba(X), y)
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
        thresholds = [
            ours.fit(X[rows], y[rows]).threshold_,
            zugzwang_threshold(model, X[rows], y[rows]),
        ]
        thresholds += [
            mapie_threshold(model, X[rows], y[rows], **settings)
            for settings in MAPIE_SETTINGS.values()
        ]
        results.append([(scores[test] >= threshold).mean() for threshold in thresholds])
    return np.mean(results, axis=0)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=sized(20, 1))
    options = arguments.parse_args()
    table = Parallel(-1)(
        delayed(coverages)(name, options.data, kind, options.seeds)
        for name, kind in product(SETS, MODELS)
    )
    table = np.reshape(table, (len(SETS), len(MODELS), -1))
    mapie = table[..., 2:]
    best = mapie.mean(axis=(0, 1)).argmax()
    table = np.dstack([table[..., :4], mapie[..., best]])
    peers = "zugzwang", "MAPIE, default", '`"fixed_sequence"`', "its best setting"
    show("Set", "skreject", *peers, header=True)
    for name, rows in zip(SETS, table, strict=True):
        show(name, *(" / ".join(f"{c:.3f}" for c in who) for who in rows.T))
    show("mean", *(f"{mean:.3f}" for mean in table.mean(axis=(0, 1))))
    level = (table.round(3) >= table[..., :1].round(3)).sum(axis=(0, 1))
    print(f"\nMAPIE's best setting is {list(MAPIE_SETTINGS)[best]}.")
    print(f"That matches or beats us in {level[-1]} cells.")
    print(f"A setting for each cell gives it {mapie.max(axis=2).mean():.3f}.")


if __name__ == "__main__":
    main()
