"""The SQLite file of a purchase store: its format, its locks and its queries."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.tables import plain
from skreject._core.warn import warn
from skreject.explore._values import PurchaseError, as_money, identity

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"skrj")
# Names, ids and values are JSON, which keeps the id 7 apart from the id "7".
_SCHEMA = """
    CREATE TABLE purchases (
        candidate TEXT NOT NULL,
        id TEXT NOT NULL,
        value TEXT NOT NULL,
        price REAL NOT NULL,
        PRIMARY KEY (candidate, id)
    ) WITHOUT ROWID
"""
# Made when it is first needed. A file without it has the same format version.
_NAMES_SCHEMA = """
    CREATE TABLE IF NOT EXISTS column_names (
        candidate TEXT PRIMARY KEY,
        names TEXT NOT NULL
    )
"""
# Seconds of waiting for another purchase, after which we say why nothing happens.
_LONG_WAIT = 60.0


@contextmanager
def connect(path: str) -> Iterator["Database"]:
    """Open the file, or make it. Closing it rolls back whatever was not committed."""
    try:
        # Without an isolation level, sqlite3 leaves transactions to us.
        with closing(sqlite3.connect(path, timeout=0.5, isolation_level=None)) as db:
            yield Database(db, path)
    except sqlite3.Error as error:
        raise PurchaseError(
            f"Cannot use {path} as a purchase store: {error}. Give a new file or an "
            "existing store, in a folder that exists and is writable."
        ) from error


class Database:
    """An open store. Ids are looked up and returned as `identity` gives them."""

    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self._connection = connection
        if self._header() == (0, 0, 0):
            self.lock()
            if self._header() == (0, 0, 0):
                self._run(_SCHEMA)
                self._run(f"PRAGMA application_id = {_APPLICATION_ID}")
                self.write_version()
            self._run("COMMIT")
        application, version, _ = self._header()
        if application != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if version > FORMAT_VERSION:
            raise PurchaseError(
                f"{path} has format version {version}, and this skreject reads up to "
                f"{FORMAT_VERSION}. Upgrade skreject."
            )

    def lock(self) -> None:
        """Take the write lock, until `add` commits. The system frees it on a crash."""
        self._run("BEGIN IMMEDIATE")

    def write_version(self) -> None:
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def total(self) -> Fraction:
        counts = self._run("SELECT price, count(*) FROM purchases GROUP BY price")
        return sum((count * as_money(price) for price, count in counts), Fraction(0))

    def holds(self, name: Any) -> bool:
        query = "SELECT 1 FROM purchases WHERE candidate = ? LIMIT 1"
        return bool(self._run(query, _key(name)))

    def column_names(self, name: Any) -> list[str] | None:
        """Return the names of a candidate's columns, if its first purchase had any."""
        query = "SELECT names FROM column_names WHERE candidate = ?"
        has_table = self._run("PRAGMA table_info(column_names)")
        rows = has_table and self._run(query, _key(name))
        return json.loads(rows[0][0]) if rows else None

    def look_up(self, name: Any, ids: NDArray) -> dict[Any, list[float]]:
        """Return the stored rows of these ids."""
        owner = {
            _key(s): identity(id_) for id_ in ids.tolist() for s in _spellings(id_)
        }
        query = (
            "SELECT id, value FROM purchases "
            "WHERE candidate = ? AND id IN (SELECT value FROM json_each(?))"
        )
        rows = self._run(query, _key(name), json.dumps(list(owner)))
        return {owner[key]: json.loads(value) for key, value in rows}

    def add(
        self,
        name: Any,
        rows: dict[Any, list[float]],
        price: float,
        names: list[str] | None,
    ) -> None:
        """Commit a purchase, with the columns' names if these are to be kept."""
        if rows and names and len(names) > 1:
            self._run(_NAMES_SCHEMA)
            query = "INSERT INTO column_names VALUES (?, ?)"
            self._run(query, _key(name), json.dumps(names))
        self._connection.executemany(
            "INSERT INTO purchases VALUES (?, ?, ?, ?)",
            [(_key(name), _key(k), json.dumps(row), price) for k, row in rows.items()],
        )
        self._run("COMMIT")

    def _header(self) -> tuple[int, int, int]:
        query = (
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        return self._run(query)[0]

    def _run(self, statement: str, *arguments: Any) -> list[Any]:
        """Run a statement, waiting for locks in short spells, which Ctrl-C can end."""
        deadline = time.monotonic() + _LONG_WAIT
        while True:
            try:
                return self._connection.execute(statement, arguments).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() > deadline:
                deadline = np.inf
                warn(
                    "Still waiting for another purchase in the same store. If an "
                    "oracle buys through its own store, from another thread or "
                    "process, this never ends: give the inner purchase its own store."
                )


def _key(value: Any) -> str:
    is_time = isinstance(value, np.datetime64 | np.timedelta64)
    return json.dumps(value if is_time else plain(value), default=str)


def _spellings(id_: Any) -> list[Any]:
    """Return an id as it is stored, and then as version 0.1 may have stored a time."""
    same = identity(id_)
    if not isinstance(id_, date | timedelta | np.datetime64 | np.timedelta64):
        return [same]
    kind = "m8[ns]" if isinstance(same, timedelta | np.timedelta64) else "M8[ns]"
    midnight = isinstance(same, datetime) and same.time() == datetime.min.time()
    day = [same.date()] if midnight else []
    return [same, id_, int(np.array(same, kind).astype(np.int64)), *day]
