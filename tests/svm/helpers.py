from importlib.util import find_spec

import pytest

needs_cvxopt = pytest.mark.skipif(
    not find_spec("cvxopt"), reason="cvxopt has no wheel for this platform."
)
