import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from skreject import CachedOracle, PurchaseError
from tests.explore.lab import WITH_IDS, Lab, buyer, y
from tests.helpers import run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "purchases.db"


def test_it_never_pays_twice(path):
    lab = Lab()
    oracle = CachedOracle(lab, path, {"angle_10": 0.1}, max_spend=0.3)
    assert (oracle.spent, path.exists()) == (0, False)
    first = oracle("angle_10", [5, 7, 5])
    assert (
        oracle("angle_10", np.array([7.0, 9.0]))[0]
        == first[1]
        == Lab()("angle_10", np.array([7]))
    )
    with pytest.raises(
        PurchaseError, match=r"max_spend=0\.3 is spent. Nothing was bought"
    ):
        oracle("angle_10", [5, 11])
    assert lab.sold == [("angle_10", 5), ("angle_10", 7), ("angle_10", 9)]
    assert pickle.loads(pickle.dumps(oracle)).spent == 0.3


def test_names_and_ids_stay_text(path):
    oracle = CachedOracle(
        lambda name, ids: [len(repr(id_)) for id_ in ids.tolist()], path
    )
    name, ids = "x'); DROP TABLE purchases; --", ["7", 7, '"', "ü\0", "007"]
    expected = [[len(repr(id_))] for id_ in ids]
    assert oracle(name, ids).tolist() == oracle(name, ids).tolist() == expected
    assert oracle.spent == 5


def test_the_good_part_of_an_answer_is_kept(path):
    with pytest.raises(PurchaseError, match=r"ids 2\."):
        CachedOracle(lambda name, ids: [1.5, "error", 3.5], path)("a", [1, 2, 3])
    assert CachedOracle(lambda name, ids: 0 * ids, path)("a", [1, 2, 3]).tolist() == [
        [1.5],
        [0],
        [3.5],
    ]


def test_an_answer_of_the_wrong_width_is_not_stored(path):
    oracle = CachedOracle(lambda name, ids: np.ones((len(ids), 2)), path)
    with pytest.raises(PurchaseError, match="returned shape"):
        buyer(oracle).fit(WITH_IDS[:600], y)
    assert oracle.spent == 0


def test_threads_racing_to_a_new_file_pay_once(path):
    lab = Lab()
    oracle = CachedOracle(lab, path)
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda start: oracle("angle_10", range(start, start + 30)), range(12)
            )
        )
    assert sorted(id_ for _, id_ in lab.sold) == list(range(41))


@pytest.mark.parametrize("ending", ["raises", "is killed"])
def test_a_second_run_pays_only_for_the_rest(path, tmp_path, ending):
    log = tmp_path / "log"
    if ending == "is killed":
        code = (
            "import sys; from skreject import CachedOracle\n"
            "from tests.explore.lab import *\n"
            "oracle = CachedOracle(Lab(sys.argv[1], dies_at=150), sys.argv[2])\n"
            "buyer(oracle, selection='train').fit(WITH_IDS[:600], y)"
        )
        assert run_python(code, log, path, check=False).returncode == 9
    else:
        lab = Lab(log)
        flaky = CachedOracle(
            lambda *order: lab(*order) if len(lab.sold) < 150 else 1 / 0, path
        )
        with pytest.raises(PurchaseError):
            buyer(flaky, selection="train").fit(WITH_IDS[:600], y)
    assert len(log.read_text().split()) >= 150
    model = buyer(CachedOracle(Lab(log), path), selection="train").fit(
        WITH_IDS[:600], y
    )
    sold = log.read_text().split()
    assert len(sold) == len(set(sold)) == model.spent_


@pytest.mark.parametrize("max_spend", [None, 500])
def test_a_parallel_search_shares_one_store(path, tmp_path, max_spend):
    log = tmp_path / "log"
    oracle = CachedOracle(Lab(log), path, max_spend=max_spend)
    search = GridSearchCV(
        buyer(oracle, selection="train"),
        {"theta": [0.2, 0.3]},
        cv=2,
        n_jobs=2,
        error_score="raise",
    )
    if max_spend is None:
        search.fit(WITH_IDS[:600], y)
        sold = log.read_text().split()
        assert len(sold) == oracle.spent > search.best_estimator_.spent_
    else:
        with pytest.raises(PurchaseError, match="max_spend"):
            search.fit(WITH_IDS[:600], y)
        sold = log.read_text().split()
        assert 0 < oracle.spent <= len(sold) <= max_spend
    assert len(sold) == len(set(sold))


@pytest.mark.parametrize("money", [{"max_spend": 100}, {"prices": {"angle_10": 2}}])
def test_prices_that_differ_from_the_learners_are_reported(path, money):
    oracle = CachedOracle(Lab(), path, **money)
    with pytest.warns(UserWarning, match="different prices"):
        buyer(oracle, prices={"angle_10": 5}, max_layers=1).fit(WITH_IDS[:600], y)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade skreject"),
        ("PRAGMA application_id = 1", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_file_that_it_cannot_read_is_left_alone(path, statement, message):
    oracle = CachedOracle(Lab(), path)
    oracle("angle_10", [1])
    if statement is None:
        path.write_text("id,value\n" * 50)
    else:
        with closing(sqlite3.connect(path)) as db:
            db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(PurchaseError, match=message):
        oracle("angle_10", [2])
    assert path.read_bytes() == before


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(PurchaseError, match="folder that exists"):
        CachedOracle(Lab(), tmp_path / "no" / "store.db")("angle_10", [1])
