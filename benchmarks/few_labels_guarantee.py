"""Do the promises hold with few labels, whether the forecast is right or not?

The populations are those of `hostile_outputs.py`, and a simulated one whose confidences
are true. Each has three sets of labels. With its own, the forecast is as right as the
model. With the errors shuffled among the rows it is useless, and with their order
reversed it is backwards. The bound then lies just under the error rate of all rows,
where it is hardest to keep. The promise allows 10% of the runs to break it. A run that
is refused as backwards answers nothing.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, parser, show, sized
from hostile_outputs import populations, side
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom

from skreject import (
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)

N_LABELS, N_POOL = 300, 1500
MODES = "unlabelled", "plan", "max_wrong", "same_threshold", "score"
FORECASTS = "right", "useless", "backwards"


def every_population(
    folder: Path | None,
) -> Iterator[tuple[str, Any, NDArray, NDArray]]:
    rng = np.random.default_rng(0)
    error = 0.45 * rng.random(5000) ** 2
    X = np.column_stack([np.ones(5000), 1 - error, rng.normal(size=5000)])
    outputs = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
    yield "simulated", outputs, X, (rng.random(5000) > error).astype(int)
    yield from populations(folder)


def move_errors(is_wrong: NDArray, confidence: NDArray, forecast: str) -> NDArray:
    if forecast == "useless":
        return np.random.default_rng(0).permutation(is_wrong)
    order = np.argsort(confidence, kind="stable")
    moved = is_wrong.copy()
    if forecast == "backwards":
        moved[order] = is_wrong[order[::-1]]
    return moved


def certify(model: Any, X: NDArray, y: NDArray, mode: str, seed: int) -> None:
    """Fit on the labels of some rows of this pool."""
    if mode == "plan":
        plan = plan_labels(model, X, N_LABELS, random_state=seed)
        model.fit(X[plan.rows], y[plan.rows], plan=plan)
    elif mode == "score":
        model.fit(X[:N_LABELS], y[:N_LABELS])
    else:
        model.fit(X[:N_LABELS], y[:N_LABELS], unlabelled=X[N_LABELS:][:400])


def simulate(
    estimator: Any, X: NDArray, y: NDArray, mode: str, forecast: str, runs: int
) -> NDArray:
    """Return the share of runs that broke the bound, and the mean true coverage."""
    warnings.simplefilter("ignore", UserWarning)
    rated = decide(CoverageThresholdWrapper(estimator, tie_break="accept").fit(X), X)
    is_wrong = move_errors(rated.label != y, rated.confidence, forecast)
    y = rated.label ^ is_wrong
    level = (0.7 if forecast == "right" else 0.98) * is_wrong.mean()

    bounds: dict[str, Any] = {"max_risk": level}
    parts = [np.ones(len(y), dtype=bool)]
    if mode == "max_wrong":
        bounds = {"max_risk": None, "max_wrong": level / 2}
    elif mode == "same_threshold":
        bounds |= {"by": side, "same_threshold": True}
        parts = [side(X), ~side(X)]
    elif mode == "score":
        estimator, X, y = PrecomputedClassifier("score"), rated.confidence, ~is_wrong

    results = []
    for seed in range(runs):
        pool = np.random.default_rng(seed).integers(len(y), size=N_POOL)
        model = RiskThresholdWrapper(estimator, random_state=seed, **bounds)
        try:
            certify(model, X[pool], y[pool], mode, seed)
        except ValueError as error:
            if "is backwards" not in str(error):
                raise
            results.append((False, 0.0))
            continue
        accepted = model.accept_proba(X) == 1
        is_broken = False
        for part in parts:
            n_counted = part.sum() / 2 if mode == "max_wrong" else accepted[part].sum()
            is_broken |= (accepted & is_wrong)[part].sum() > level * n_counted
        results.append((is_broken, accepted.mean()))
    return np.mean(results, axis=0)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(100, 1))
    options = arguments.parse_args()
    cases = list(product(few(list(every_population(options.data))), MODES, FORECASTS))
    table = Parallel(-1)(
        delayed(simulate)(*population[1:], mode, forecast, options.runs)
        for population, mode, forecast in cases
    )
    broken, _ = np.reshape(table, (-1, len(MODES), len(FORECASTS), 2)).T
    show("Test", "A right forecast", "A useless one", "A backwards one", header=True)
    for place, mode in enumerate(MODES):
        texts = [f"{own.mean():.1%}, {own.max():.0%}" for own in broken[:, place]]
        show(f"`{mode}`", *texts)
    allowed = binom.ppf(0.95 ** (1 / len(cases)), options.runs, 0.1) / options.runs
    print(f"\nAt a true 10%, sampling lets the worst cell reach {allowed:.0%}.")


if __name__ == "__main__":
    main()
