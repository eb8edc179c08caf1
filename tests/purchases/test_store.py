import os
import pickle
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from skreject import CachedOracle, PurchaseError
from tests.explore.helpers import WITH_IDS, Lab, buyer, y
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
            "from tests.explore.helpers import *\n"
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
def test_prices_that_differ_from_the_learners_are_refused(path, money):
    oracle = CachedOracle(Lab(), path, **money)
    with pytest.raises(ValueError, match="different prices"):
        buyer(oracle, prices={"angle_10": 5}, max_layers=1).fit(WITH_IDS[:600], y)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 3", "Upgrade skreject"),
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


@pytest.mark.skipif(os.name != "posix", reason="It sets POSIX permissions.")
@pytest.mark.parametrize("locked", ["file", "folder"])
def test_a_store_that_cannot_be_written_is_refused_before_buying(locked):
    lab, user = Lab(), os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        oracle = CachedOracle(lab, Path(folder, "db"))
        stored = oracle("angle_10", [1])
        os.chmod(oracle.path, 0o444 if locked == "file" else 0o666)
        os.chmod(folder, 0o555 if locked == "folder" else 0o777)
        os.seteuid(user or 65534)  # Permissions do not bind root.
        try:
            with pytest.raises(PurchaseError, match="writable"):
                oracle("angle_10", [2])
            assert oracle("angle_10", [1]) == stored
        finally:
            os.seteuid(user)
    assert lab.sold == [("angle_10", 1)]


def test_values_that_the_disk_has_no_room_for_are_not_lost(path, monkeypatch):
    def full_disk(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 4")
        return db

    lab, prices = Lab(), {"angle_10": 0.1}
    oracle = CachedOracle(lab, path, prices)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", full_disk)
        with pytest.raises(
            PurchaseError, match=r"Paid 30 for .* disk is full"
        ) as caught:
            oracle("angle_10", range(300))
    error = pickle.loads(pickle.dumps(caught.value))
    oracle.add(error.candidate, error.ids, error.values)
    assert (oracle("angle_10", range(300)) == Lab()("angle_10", np.arange(300))).all()
    assert (len(lab.sold), oracle.spent, error.paid) == (300, 30, 30)


@pytest.mark.parametrize(
    ("ids", "index", "expected"),
    [
        ([101, 102, 103], [103, 101, 102], [2, 3, 1]),
        ([101, 102, 103], pd.RangeIndex(3), [1, 2, 3]),
        ([2, 0, 1], pd.RangeIndex(3, name="id"), [3, 1, 2]),
        ([101, 102, 103], pd.RangeIndex(3, name="id"), None),
        ([101, 102, 103], [101, 101, 103], None),
        ([101, 102, 103], [101, 102, 104], None),
        ([101, 102, 103], ["103", "102", "101"], [3, 2, 1]),
        ([101, 102, 103], [0, 0, 0], [1, 2, 3]),
    ],
)
def test_an_answers_index_is_never_ignored(path, ids, index, expected):
    oracle = CachedOracle(lambda *_: pd.Series([1, 2, 3], index=index), path)
    if expected is None:
        with pytest.raises(PurchaseError, match="Index it by those ids, each once"):
            oracle("a", ids)
        assert oracle.spent == 0
    else:
        assert oracle("a", ids)[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "answer",
    [
        lambda ids: pd.Series(10.0 * ids),
        lambda ids: pd.Series(10.0 * ids, index=ids).sort_index(),
        lambda ids: pd.Series(10.0 * np.arange(4)),
    ],
    ids=["by position", "by id", "the whole table"],
)
def test_the_ids_from_zero_are_ordered_so_that_an_index_reads_one_way(path, answer):
    oracle = CachedOracle(lambda _, ids: answer(ids), path)
    assert oracle("a", [2, 0, 3, 1])[:, 0].tolist() == [20, 0, 30, 10]


@pytest.mark.parametrize("index", [pd.RangeIndex(3), np.arange(3)])
def test_a_nameless_index_that_could_be_either_is_not_added(path, index):
    store, results = CachedOracle(None, path), pd.Series([1, 2, 3], index=index)
    with pytest.raises(PurchaseError, match="give the index a name"):
        store.add("a", [2, 0, 1], results)
    store.add("a", [2, 0, 1], results.rename_axis("id"))
    assert store("a", [2, 0, 1])[:, 0].tolist() == [3, 1, 2]


def test_nor_is_one_with_gaps_taken_for_the_ids(path):
    oracle = CachedOracle(lambda *_: pd.Series([1, None, 3]).dropna(), path)
    with pytest.raises(PurchaseError, match="Index it by those ids"):
        oracle("a", [2, 0, 7])
    assert oracle.spent == 0


def test_a_table_of_the_ids_from_zero_gives_each_patient_their_own_result(path):
    table = pd.DataFrame({"id": range(300), "tsh": np.arange(300) / 8})
    ids = np.random.default_rng(0).permutation(300)
    oracle = CachedOracle(
        lambda _, ids: table[table.id.isin(ids)].set_index("id"), path
    )
    assert oracle("tsh", ids)[:, 0].tolist() == (ids / 8).tolist()
    later = CachedOracle(None, path)
    later.add("again", ids, table.set_index("id"))
    assert later("again", ids)[:, 0].tolist() == (ids / 8).tolist()


DAYS = pd.Series(pd.to_datetime(["2024-03-01", "2024-03-02"]))
SPELLINGS = [
    *(DAYS.to_numpy().astype(f"M8[{unit}]") for unit in ("ns", "us", "s", "D")),
    DAYS.dt.tz_localize("UTC"),
    DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    list(DAYS),
]


@pytest.mark.parametrize("first", range(len(SPELLINGS)))
def test_dates_arrive_as_dates_and_are_bought_once(path, first):
    def lab(name, ids):
        assert all(isinstance(id_, date) for id_ in ids)
        return pd.Series([id_.day for id_ in ids], index=ids)[::-1]

    oracle = CachedOracle(lab, path)
    for ids in SPELLINGS[first], *SPELLINGS:
        assert oracle("a", ids).tolist() == [[1], [2]]
    assert oracle.spent == 2


def test_times_a_nanosecond_apart_are_two_ids(path):
    oracle = CachedOracle(lambda name, ids: np.arange(len(ids)), path)
    ids = np.datetime64(datetime(2024, 3, 1), "ns") + np.arange(3)
    for spelling in ids, list(pd.Series(ids)):
        assert oracle("a", spelling).tolist() == [[0], [1], [2]]
    assert oracle.spent == 3


@pytest.mark.parametrize(
    ("key", "spelling"),
    [
        ("1709251200000000000", 0),
        ('"2024-03-01 00:00:00"', 1),
        ('"2024-03-01"', 3),
        ('"2024-03-01 00:00:00+00:00"', 4),
        ('"2024-03-01 09:00:00+09:00"', 5),
    ],
)
def test_dates_that_version_0_1_stored_are_not_bought_again(path, key, spelling):
    oracle = CachedOracle(lambda name, ids: [1] * len(ids), path)
    oracle("other", [1])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO purchases VALUES (?, ?, '[7.0]', 1)", ('"a"', key))
    assert oracle("a", SPELLINGS[spelling]).tolist() == [[7], [1]]


def test_an_oracle_may_read_its_own_store_but_not_buy_through_it(path):
    def lab(name, ids):
        return 2 * oracle("part", ids) if name == "double" else ids

    oracle = CachedOracle(lab, path)
    with pytest.raises(PurchaseError, match=r"'part' .* Buy it beforehand"):
        oracle("double", [4])
    oracle("part", [4])
    assert (oracle("double", [4]).tolist(), oracle.spent) == ([[8]], 2)


def test_a_long_wait_is_explained(path, monkeypatch):
    def lab(name, ids):
        if name == "part":
            return ids
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(oracle, "part", ids).result()

    monkeypatch.setattr("skreject.purchases._database._LONG_WAIT", 0)
    oracle = CachedOracle(lab, path)
    # Warnings are errors here, which ends the wait.
    with pytest.raises(PurchaseError, match="Still waiting"):
        oracle("whole", [4])
