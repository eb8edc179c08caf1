"""A purchase store of version 1 becomes one of version 2, or stays whole."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from skreject import CachedOracle, PurchaseError
from skreject.purchases import _database
from tests.helpers import ROOT, closed_lab, run_python

KILLED = """
import os, sys
from skreject import CachedOracle
from skreject.purchases._database import Database
run = Database.run
def run_then_die(self, statement, *arguments):
    run(self, "PRAGMA cache_size = 0")  # Spill half-made pages to the file.
    rows = run(self, statement, *arguments)
    if statement.startswith(sys.argv[2]):
        os._exit(9)
    return rows
Database.run = run_then_die
CachedOracle(None, sys.argv[1]).spent
"""


@pytest.fixture
def path(tmp_path):
    return shutil.copy(ROOT / "tests/stored/0.1/purchases.db", tmp_path)


def state(path):
    with closing(sqlite3.connect(path)) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        return db.execute("PRAGMA user_version").fetchone()[0], tables


def assert_whole(path):
    store = CachedOracle(closed_lab, path, {"panel": 2.5})
    assert store("panel", ["7", 7]).tolist() == [[0.1, 3.0], [1.5, -2.0]]
    assert store.spent == 5


def test_an_old_store_takes_what_is_new(path):
    assert state(path) == (1, {"purchases"})
    assert_whole(path)
    assert state(path) == (2, {"purchases", "fees", "facts"})
    store = CachedOracle(None, path)
    store.add("culture", [7, 8], ["growth", None])
    assert str(store("culture", [7, 8]).tolist()) == "[['growth'], [nan]]"


@pytest.mark.parametrize("moment", ["CREATE TABLE fees", "PRAGMA user_version"])
def test_a_killed_migration_loses_nothing(path, moment):
    assert run_python(KILLED, path, moment, check=False).returncode == 9
    assert state(path) == (1, {"purchases"})
    assert_whole(path)
    assert state(path)[0] == 2


def test_an_old_store_that_cannot_be_written_is_still_read(path, monkeypatch):
    connect = sqlite3.connect
    with monkeypatch.context() as patch:
        patch.setattr(
            _database.sqlite3,
            "connect",
            lambda path, **options: connect(
                f"file:{path}?mode=ro", uri=True, **options
            ),
        )
        assert_whole(path)
        with pytest.raises(PurchaseError, match="writable"):
            CachedOracle(closed_lab, path)("panel", [8])
    assert state(path) == (1, {"purchases"})
