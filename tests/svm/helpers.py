from importlib.util import find_spec

import numpy as np
import pytest

from tests.helpers import overlapping

needs_cvxopt = pytest.mark.skipif(
    not find_spec("cvxopt"), reason="cvxopt has no wheel for this platform."
)


def wide(n_rows, n_classes=2, seed=0, n_columns=100):
    X, y = overlapping(n_rows, n_classes, seed)
    noise = np.random.default_rng(seed).normal(size=(n_rows, n_columns - X.shape[1]))
    return np.hstack([X, 0.2 * noise]), y
