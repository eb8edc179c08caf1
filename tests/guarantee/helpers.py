"""A population whose true error rates are known."""

from itertools import product

import numpy as np

from skreject import PrecomputedClassifier, RiskThresholdWrapper

U = (np.arange(500) + 0.5) / 500
# Equally likely rows: an answer, a confidence that falls in u, and a subgroup.
ANSWER, PLACE, GROUP = np.array(list(product([0, 1], U, [0, 1]))).T
POPULATION = np.column_stack([ANSWER, 1 - PLACE / 2, GROUP])
OUTPUTS = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])
SMOOTH = 0.3 * PLACE**2


def sample(n_rows, error=SMOOTH, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(POPULATION), size=n_rows)
    y = ANSWER[rows] != (rng.random(n_rows) < error[rows])
    return POPULATION[rows], y.astype(int)


def certified(X, y, **params):
    return RiskThresholdWrapper(OUTPUTS, **{"random_state": 0} | params).fit(X, y)
