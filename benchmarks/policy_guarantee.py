"""Do several bounds hold together? A simulation whose true rates are known.

The population is a finite list of rows with their probabilities, so a fitted model's
true risks and misses are exact sums over it. Each cell gives the share of runs that
broke any bound in the worst world, which may be 10%, and the mean true coverage in the
first.
"""

import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from _common import few, parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide

SIZES = 300, 1000, 3000, 10_000
SMALL_SUBGROUP = 0.1
U = (np.arange(500) + 0.5) / 500
# A row has a subgroup, an answer, and a place u in the order of falling confidence.
GROUP, ANSWER, PLACE = np.array(list(product([0, 1], [0, 1], U))).T
# The share of answers that are class 1, the error rate of an answer, and tied levels.
WORLDS: dict[str, tuple[float, Callable[[NDArray], NDArray], int]] = {
    "smooth": (0.4, lambda u: (0.25 + 0.2 * GROUP) * u**2, 500),
    "five tied levels": (0.4, lambda u: 0.02 + 0.4 * u**3, 5),
    "3% in class 1": (
        0.02,
        lambda u: np.where(ANSWER, 0.1 + 0.4 * u, 0.05 * u**2),
        500,
    ),
    # Every strict threshold passes, and then the risk stays just above the bound.
    "hardest": (
        0.5,
        lambda u: np.select([u < 0.9, u < 0.948], [0, 1], 0.045),
        500,
    ),
    "just above": (0.5, lambda u: np.full(len(u), 0.0505), 500),
}
BY_CLASS = {0: 0.05, 1: 0.05}


def far_out(X: NDArray) -> NDArray:
    """A veto that takes away the best rows, which would void a bound set without it."""
    return X[:, 3] < 0.2


POLICIES: dict[str, dict[str, Any]] = {
    "`max_risk` for each class": {"max_risk": BY_CLASS},
    "`max_miss` for each class": {"max_risk": None, "max_miss": BY_CLASS},
    "one `max_risk`, in each subgroup": {"by": 2},
    "one `max_risk`, and a `max_miss`": {"max_miss": {1: 0.05}},
    "`max_risk` for each class and a `max_miss`, in each subgroup": {
        "max_risk": BY_CLASS,
        "max_miss": {1: 0.1},
        "by": 2,
    },
    "one `max_risk`, with a veto": {"veto": far_out},
    "all of those, with a veto": {
        "max_risk": BY_CLASS,
        "max_miss": {1: 0.1},
        "by": 2,
        "veto": far_out,
    },
}


def is_broken(model: Any, accepted: NDArray, share: NDArray, error: NDArray) -> bool:
    lines = model.certificate_
    for group, bound, label, level in zip(
        lines.subgroup, lines.bound, lines.label, lines.level, strict=True
    ):
        weight = share * (group is None or group == GROUP)
        if bound == "max_miss":
            rows = weight @ np.where(label == ANSWER, 1 - error, error)
            errors = weight @ (accepted * (label != ANSWER) * error)
        else:
            weight = weight * accepted * (label is None or label == ANSWER)
            rows, errors = weight.sum(), weight @ error
        if errors > level * rows:
            return True
    return False


def simulate(world: str, policy: str, n_rows: int, runs: int) -> tuple[float, float]:
    warnings.simplefilter("ignore", UserWarning)
    ones, error_rate, levels = WORLDS[world]
    share = np.where(GROUP, SMALL_SUBGROUP, 1 - SMALL_SUBGROUP) / len(U)
    share, error = share * np.where(ANSWER, ones, 1 - ones), error_rate(PLACE)
    # In most worlds this is close enough to the truth to aim the budget.
    confidence = 1 - 0.2 * (np.floor(levels * PLACE) / levels) ** 2
    X = np.column_stack([ANSWER, confidence, GROUP, PLACE])
    outputs = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
    results = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        rows = rng.choice(len(X), n_rows, p=share)
        y = (ANSWER[rows] != (rng.random(n_rows) < error[rows])).astype(int)
        model = RiskThresholdWrapper(outputs, random_state=seed, **POLICIES[policy])
        accepted = decide(model.fit(X[rows], y), X).accepted
        results.append((is_broken(model, accepted, share, error), share @ accepted))
    return tuple(np.mean(results, axis=0))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(100, 1))
    runs = arguments.parse_args().runs
    show("Bounds", *(f"{n:,} rows" for n in SIZES), header=True)
    for policy in POLICIES:
        jobs = product(SIZES, few(WORLDS))
        found = Parallel(-1)(delayed(simulate)(w, policy, n, runs) for n, w in jobs)
        cells = np.reshape(found, (len(SIZES), -1, 2))
        show(policy, *(f"{own[:, 0].max():.0%}, {own[0, 1]:.2f}" for own in cells))


if __name__ == "__main__":
    main()
