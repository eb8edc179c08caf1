import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skreject.datasets import make_hidden_class


def test_the_geometry():
    data = make_hidden_class(30_000, random_state=0)
    X, hidden = data.data, data.hidden
    assert_array_equal(data.target[~hidden], data.true_target[~hidden])
    assert data.target[hidden].mean() == pytest.approx(0.5, abs=0.02)
    centres = [X[data.true_target == k, :2].mean(axis=0) for k in (0, -1, 1)]
    assert_allclose(centres, [[-2, 0], [0, 0], [2, 0]], atol=0.05)
    rise = X[hidden, 2:].mean(axis=0) - X[~hidden, 2:].mean(axis=0)
    assert_allclose(rise, 6 * np.sin(np.radians(np.arange(10, 91, 10))), atol=0.06)


def test_other_forms_hold_the_same_rows():
    X, _ = make_hidden_class(return_X_y=True, random_state=0)
    framed = make_hidden_class(as_frame=True, random_state=0)
    assert_array_equal(framed.data[framed.candidates["angle_90"]], X[:, [10]])
