"""Settings for the tests and for the examples in docstrings."""

import gc
import os
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn import config_context

os.environ["MPLBACKEND"] = "Agg"
# The test processes inherit this. They fill the cores already.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the garbage collector from scanning the libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture(autouse=True)
def _seed():
    """Make `random_state=None` repeatable, since it draws from NumPy's global state."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
