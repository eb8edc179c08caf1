"""Can a user who labels in rounds get a false certificate more often than allowed?

This user knows the truth, adds labels in rounds of random sizes, and stops at the first
certificate that is false. In every other run the planner's cut-off is overruled, and a
round takes any other. The promise allows 10% of the runs to end so.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from _common import parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import binom

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide, plan_labels
from skreject.guarantee._queue import Queue
from skreject.guarantee.planning.next_round import Outlook

N_POOL, FIRST, MAX_LABELS, N_ROUNDS = 3000, 150, 2000, 8
LEVEL = 0.05
JUST_ABOVE = 1.002 * LEVEL
OUTPUTS = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
#: A row's place runs from 0, for the surest, to 1.
PLACES = (np.arange(20_000) + 0.5) / 20_000


class World(NamedTuple):
    #: The true error rate at each place.
    error: Callable[[NDArray], NDArray] = lambda place: np.full_like(place, JUST_ABOVE)
    #: How many confidences the model can state, or 0 for any number.
    n_levels: int = 0
    settings: dict[str, Any] = {}  # noqa: RUF012


WORLDS = {
    "a flat risk, just above the bound": World(),
    "the same, with five levels": World(n_levels=5),
    "the same, split by hash": World(n_levels=5, settings={"tie_break": "hash"}),
    "the same, in two subgroups with a veto": World(
        settings={"by": 2, "veto": lambda X: X[:, 3] % 10 == 0}
    ),
    "a backwards forecast": World(lambda place: JUST_ABOVE * (1.2 - 0.4 * place)),
    "a risk that rises through the bound": World(lambda place: 0.03 + 0.08 * place),
    "`max_wrong`": World(
        lambda place: 0.3 * place, settings={"max_risk": None, "max_wrong": LEVEL}
    ),
    "`max_miss`": World(
        lambda place: 0.3 * place, settings={"max_risk": None, "max_miss": {0: LEVEL}}
    ),
}


def rows_at(place: NDArray, n_levels: int, first_id: int) -> NDArray:
    """Return an answer, a confidence, a subgroup and an id for each place."""
    stated = np.floor(place * n_levels) / n_levels if n_levels else place
    ids = first_id + np.arange(len(place))
    return np.column_stack([ids % 2, 0.999 - 0.1 * stated, ids // 2 % 2, ids])


def is_false(model: RiskThresholdWrapper, world: World) -> bool:
    X = rows_at(PLACES, world.n_levels, 10**6)
    accepted = decide(model, X).accepted
    errors = accepted * world.error(PLACES)
    if model.max_wrong:
        return bool(errors.mean() > LEVEL)
    if model.max_miss:  # Half of the rows are of that class.
        return bool(errors[X[:, 0] == 1].sum() > LEVEL * len(X) / 2)
    parts = [X[:, 2] == 0, X[:, 2] == 1] if model.by else [slice(None)]
    return any(errors[part].sum() > LEVEL * accepted[part].sum() for part in parts)


def run(world: World, seed: int) -> bool:
    """Tell whether any round's certificate was false."""
    warnings.simplefilter("ignore", UserWarning)
    rng = np.random.default_rng(seed)
    place = rng.random(N_POOL)
    X = rows_at(place, world.n_levels, 0)
    y = (X[:, 0] != (rng.random(N_POOL) < world.error(place))).astype(int)

    def any_cut_off(_: Outlook, queue: Queue, n: int) -> int:
        last = len(queue.cut_offs) - 1
        return rng.choice(
            [k for k in range(last) if len(queue.waiting(k)) >= n] + [last]
        )

    model = RiskThresholdWrapper(OUTPUTS, **world.settings)
    plan = plan_labels(model, X, FIRST, max_labels=MAX_LABELS, random_state=seed)
    looks = rng.choice(np.arange(FIRST + 1, MAX_LABELS), N_ROUNDS - 2, replace=False)
    overruled = patch.object(Outlook, "choose_cut_off", any_cut_off)
    with overruled if seed % 2 else nullcontext():
        for size in FIRST, *np.sort(looks), MAX_LABELS:
            if size > FIRST:
                plan = plan.extend(model, size - len(plan.rows))
            if is_false(model.fit(X[plan.rows], y[plan.rows], plan=plan), world):
                return True
    return False


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(400, 1))
    runs = arguments.parse_args().runs
    show("World", "Ever falsely certified", header=True)
    for name, world in WORLDS.items():
        fooled = Parallel(-1)(delayed(run)(world, seed) for seed in range(runs))
        show(name, f"{np.mean(fooled):.1%}")
    allowed = binom.ppf(0.95 ** (1 / len(WORLDS)), runs, 0.1) / runs
    print(f"\nAt a true 10%, sampling lets the worst world reach {allowed:.1%}.")


if __name__ == "__main__":
    main()
