import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

from skreject import CoverageThresholdWrapper, KernelRejectionSVM, decide
from skreject.metrics import make_rejection_scorer
from tests.explore.helpers import X_NEW, X, learner, y
from tests.helpers import assert_same_decision


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(
            KernelRejectionSVM(),
            {"theta": [0.1, 0.3]},
            cv=2,
            scoring=make_rejection_scorer(cost=0.2),
        ),
        CoverageThresholdWrapper(GaussianNB(), cv=3, random_state=0),
        learner(estimator=None, accept_accuracy=0.9),
    ],
    ids=["search", "folds", "exploration"],
)
def test_dask_gives_the_serial_result(client, model):
    serial = clone(model).fit(X, y)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        spread = clone(model).set_params(n_jobs=-1).fit(X, y)
    assert tasks.data
    assert_same_decision(decide(spread, X_NEW), decide(serial, X_NEW))
    if hasattr(serial, "history_"):
        assert_array_equal(spread.history_["risk"], serial.history_["risk"])
