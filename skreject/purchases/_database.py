"""The SQLite file of a purchase store: its format, its locks and its queries."""

import json
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.tables import one_spelling, plain
from skreject._utils.warn import warn
from skreject.purchases.cells import Category
from skreject.purchases.orders import PurchaseError, as_money

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"skrj")
#: Names, ids and values are JSON, which keeps the id 7 apart from the id "7".
TABLES = {
    "purchases": """(
        candidate TEXT NOT NULL,
        id TEXT NOT NULL,
        value TEXT NOT NULL,
        price REAL NOT NULL,
        PRIMARY KEY (candidate, id)
    )""",
    "fees": """(
        fee TEXT NOT NULL,
        id TEXT NOT NULL,
        price REAL NOT NULL,
        PRIMARY KEY (fee, id)
    )""",
    "facts": """(
        candidate TEXT NOT NULL,
        fact TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (candidate, fact)
    )""",
}
# The tally is kept among the facts, of the candidate '', which no name can be in JSON.
# Each is a price, and how many rows have it. `quote` writes all of a float's digits.
_COUNT_BY_PRICE = (
    "SELECT quote(price), count(*) FROM "
    "(SELECT price FROM purchases UNION ALL SELECT price FROM fees) GROUP BY price"
)
_COUNT_IN = (
    "INSERT INTO facts VALUES ('', quote(NEW.price), 1) "
    "ON CONFLICT (candidate, fact) DO UPDATE SET value = value + 1;"
)
_COUNT_OUT = (
    "UPDATE facts SET value = value - 1 "
    "WHERE candidate = '' AND fact = quote(OLD.price);"
)
_TALLY = {
    "INSERT": _COUNT_IN,
    "DELETE": _COUNT_OUT,
    "UPDATE OF price": _COUNT_OUT + _COUNT_IN,
}
_LIST = "(SELECT value FROM json_each(?))"
# So many stored rows are enough to tell a column of text from one of numbers.
_SOME_ROWS = 100
# Seconds of waiting for another purchase, after which we say why nothing happens.
_LONG_WAIT = 60.0

#: A row of cells for each id.
Rows = dict[Any, list[Any]]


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
    """An open store. Ids are looked up and returned as `one_spelling` gives them."""

    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self._connection = connection
        self._path = path
        version = self.read_version()
        if version == 0:
            with self.transaction():
                # Another process may have been quicker.
                self.create([] if self.read_version() else list(TABLES))
        elif version < FORMAT_VERSION:
            _migrations().upgrade(self)

    def read_version(self) -> int:
        """Return the format version, which is 0 for an empty file."""
        application, version, _ = header = self._header()
        if application != _APPLICATION_ID and any(header):
            raise sqlite3.DatabaseError("it is another program's database")
        if version > FORMAT_VERSION:
            raise PurchaseError(
                f"{self._path} has format version {version}, and this skreject reads "
                f"up to {FORMAT_VERSION}. Upgrade skreject."
            )
        return version

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock until `add` commits. The system frees it on a crash."""
        self.run("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._connection.rollback()

    def create(self, tables: list[str]) -> None:
        """Add the tables that the file lacks, and commit it as one of this format."""
        for table in tables:
            self.run(f"CREATE TABLE {table} {TABLES[table]} WITHOUT ROWID")
        self.write_version()
        self.run("COMMIT")

    def write_version(self) -> None:
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def total(self) -> Fraction:
        """Return the price of all purchases and fees."""
        query = _COUNT_BY_PRICE
        if self._has_tally():
            query = "SELECT fact, value FROM facts WHERE candidate = ''"
        bills = (
            int(count) * as_money(float(price)) for price, count in self.run(query)
        )
        return sum(bills, Fraction(0))

    def _has_tally(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'tally_purchases_INSERT'"
        return bool(self.run(query))

    def keep_tally(self) -> None:
        """Have the file count its rows at each price, so that `total` need not.

        Triggers do that, so the count also follows what other programs write.
        """
        if self._has_tally():
            return
        self.run(f"INSERT OR REPLACE INTO facts SELECT '', * FROM ({_COUNT_BY_PRICE})")
        for table, (event, steps) in product(("purchases", "fees"), _TALLY.items()):
            name = f"tally_{table}_{event.split()[0]}"
            self.run(
                f"CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {steps} END"
            )

    def fact(self, name: Any, fact: str) -> Any:
        """Return a candidate's "columns" or "fees", if they are known."""
        query = "SELECT value FROM facts WHERE candidate = ? AND fact = ?"
        rows = self.run(query, _key(name), fact)
        return json.loads(rows[0][0]) if rows else None

    def set_fact(self, name: Any, fact: str, value: Any) -> None:
        query = "INSERT OR REPLACE INTO facts VALUES (?, ?, ?)"
        self.run(query, _key(name), fact, json.dumps(value))

    def some_rows(self, name: Any) -> list[list[Any]]:
        query = "SELECT value FROM purchases WHERE candidate = ? LIMIT ?"
        return [_load(value) for (value,) in self.run(query, _key(name), _SOME_ROWS)]

    def look_up(self, name: Any, ids: NDArray) -> Rows:
        """Return the stored rows of these ids."""
        other_spellings = _migrations().other_spellings
        owner = {}
        for id_ in ids.tolist():
            same = one_spelling(id_)
            for spelling in same, *other_spellings(id_):
                owner[_key(spelling)] = same
        query = f"SELECT id, value FROM purchases WHERE candidate = ? AND id IN {_LIST}"
        rows = self.run(query, _key(name), json.dumps(list(owner)))
        return {owner[key]: _load(value) for key, value in rows}

    def unpaid(self, fee: Any, ids: list[Any]) -> set[str]:
        """Return the keys of those ids that have not paid a fee."""
        query = f"SELECT id FROM fees WHERE fee = ? AND id IN {_LIST}"
        keys = [*map(_key, ids)]
        paid = self.run(query, _key(fee), json.dumps(keys))
        return set(keys) - {key for (key,) in paid}

    def add(self, name: Any, rows: Rows, price: float) -> None:
        """Commit a purchase and its fees. A row that is there keeps its price."""
        self._connection.executemany(
            "INSERT INTO purchases VALUES (?, ?, ?, ?) "
            "ON CONFLICT (candidate, id) DO UPDATE SET value = excluded.value",
            [(_key(name), _key(id_), _dump(row), price) for id_, row in rows.items()],
        )
        fees = self.fact(name, "fees") or []
        self._connection.executemany(
            "INSERT OR IGNORE INTO fees VALUES (?, ?, ?)",
            [(_key(fee), _key(id_), amount) for fee, amount in fees for id_ in rows],
        )
        self.run("COMMIT")

    def _header(self) -> tuple[int, int, int]:
        query = (
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        return self.run(query)[0]

    def run(self, statement: str, *arguments: Any) -> list[Any]:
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


def _migrations() -> Any:
    from skreject._migrations import stores  # That imports this module.

    return stores


def _dump(row: list[Any]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return {"category": value} if isinstance(value, Category) else value
        return value if math.isfinite(value) else None

    return json.dumps(list(map(cell, row)))


def _load(text: str) -> list[Any]:
    row = json.loads(text, object_hook=lambda cell: Category(cell["category"]))
    return [math.nan if cell is None else cell for cell in row]


def _key(value: Any) -> str:
    is_time = isinstance(value, np.datetime64 | np.timedelta64)
    return json.dumps(value if is_time else plain(value), default=str)
