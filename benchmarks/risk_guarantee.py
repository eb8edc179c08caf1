"""Does RiskThresholdWrapper keep its promise? A simulation with known true risk.

u is uniform, the confidence falls in u, and a row is wrong with a probability that
depends on u. The promise is a risk of at most 5% in at least 90% of the runs. A run
that is refused as backwards answers nothing.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from _common import parser, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from skreject import RiskThresholdWrapper

SIZES = 100, 500, 2000, 5000
ERROR_RATES: dict[str, Callable[[NDArray], NDArray]] = {
    ".45u²": lambda u: 0.45 * u**2,
    ".02 + .4u³": lambda u: 0.02 + 0.4 * u**3,
    ".0505 + .001u": lambda u: 0.0505 + 0.001 * u,
    ".05 + .05 sin 12u": lambda u: 0.05 + 0.05 * np.sin(12 * u),
}
GRID = (np.arange(20_000) + 0.5) / 20_000


def simulate(shape: str, levels: int | None, n_rows: int, runs: int) -> str:
    """Return the share of broken promises, and the mean true coverage."""
    warnings.simplefilter("ignore", UserWarning)
    always_zero = FrozenEstimator(DummyClassifier().fit([[0]] * 3, [0, 0, 1]))

    def confidence(_: Any, X: NDArray) -> NDArray:
        return -X[:, 0] if levels is None else -np.floor(levels * X[:, 0])

    scores, true_rate = confidence(None, GRID[:, None]), ERROR_RATES[shape](GRID)
    broken = coverage = 0.0
    for seed in range(runs):
        rng = np.random.default_rng(10_000 + seed)
        u = rng.random(n_rows)
        y = (rng.random(n_rows) < ERROR_RATES[shape](u)).astype(int)
        model = RiskThresholdWrapper(
            always_zero, confidence=confidence, random_state=seed
        )
        try:
            model.fit(u[:, None], y)
        except ValueError as error:
            if "is backwards" not in str(error):
                raise
            continue
        accepted = scores >= model.threshold_
        broken += accepted.any() and true_rate[accepted].mean() > 0.05
        coverage += accepted.mean()
    return f"{broken / runs:.1%}, {coverage / runs:.3f}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(400, 1))
    runs = arguments.parse_args().runs
    show("Error rate", "Scores", *(f"{n:,} rows" for n in SIZES), header=True)
    for shape in ERROR_RATES:
        for levels in None, 5:
            cells = Parallel(-1)(
                delayed(simulate)(shape, levels, n, runs) for n in SIZES
            )
            show(*(("", "tied") if levels else (shape, "smooth")), *cells)


if __name__ == "__main__":
    main()
