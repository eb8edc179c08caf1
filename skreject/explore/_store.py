"""Purchases kept in SQLite."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core.inputs import listing, plain
from skreject._core.params import check_real, refuse
from skreject._core.warn import warn
from skreject.explore._values import (
    PurchaseError,
    as_money,
    ask,
    check_ids,
    check_prices,
    identity,
    require_numbers,
)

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
# Seconds of waiting for another purchase, after which we say why nothing happens.
_LONG_WAIT = 60.0
# The threads that are inside an oracle, each with the store whose lock it holds.
_buying: set[tuple[int, str]] = set()


class CachedOracle:
    """An oracle that remembers its purchases in a file, and can cap their total.

    ``clone`` and worker processes copy an oracle, so only a file can tell them all
    what has been paid for. Every answer is committed before it is returned, and
    survives a crash. One process buys at a time, so no cell is paid for twice.

    Parameters
    ----------
    oracle : callable
        ``oracle(name, ids)`` returns one row of numbers for each id.
    path : str or path-like
        The SQLite file, made on first use. It needs working file locks, which many
        network drives lack.
    prices : dict, default=None
        Each candidate's price for one row, 1 if it is not listed. Give the learner
        the same prices.
    max_spend : float, default=None
        The most that the file's purchases may cost in total. A purchase that would
        pass it raises :class:`PurchaseError` before anything is bought.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skreject import CachedOracle
    >>> def lab(name, ids):
    ...     print("buying", name, "for", ids.tolist())
    ...     return ids / 10
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     oracle = CachedOracle(lab, pathlib.Path(folder, "lab.db"), {"tsh": 20})
    ...     first, second = oracle("tsh", [1, 2]), oracle("tsh", [2, 3])
    ...     print(second.tolist(), oracle.spent)
    buying tsh for [1, 2]
    buying tsh for [3]
    [[0.2], [0.3]] 60.0
    """

    def __init__(
        self,
        oracle: Callable[[Any, NDArray], ArrayLike],
        path: str | os.PathLike[str],
        prices: Mapping[Any, float] | None = None,
        max_spend: float | None = None,
    ) -> None:
        if not callable(oracle):
            raise refuse("oracle", "a function oracle(name, ids)", oracle)
        if not isinstance(path, str | os.PathLike):
            raise refuse("path", "the path of a file", path)
        self.oracle = oracle
        # Absolute, since a worker may start in another folder.
        self.path = os.path.abspath(os.path.expanduser(path))
        self.prices = check_prices(prices)
        self.max_spend = (
            None if max_spend is None else check_real("max_spend", max_spend, 0)
        )

    def __repr__(self) -> str:
        return (
            f"CachedOracle({self.oracle!r}, {self.path!r}, max_spend={self.max_spend})"
        )

    @property
    def spent(self) -> float:
        """The total price of all purchases in the file, by every process."""
        if not os.path.exists(self.path):
            return 0.0
        with self._connect() as db:
            return float(_total(db))

    def __call__(self, name: Any, ids: ArrayLike) -> NDArray:
        """Return a row of values for each id, buying those not yet in the file."""
        return self._fetch(name, check_ids(ids), None)

    def _fetch(self, name: Any, ids: NDArray, columns: list[str] | None) -> NDArray:
        """Fetch values. Known `columns` keep a malformed answer out of the file."""
        keys, width = [_key(identity(id_)) for id_ in ids.tolist()], len(columns or ())
        with self._connect() as db:
            rows = _look_up(db, name, ids)
            if not rows.keys() >= set(keys):
                with self._lock(db, name):
                    rows = _look_up(db, name, ids)
                    wanted = {key: i for i, key in enumerate(keys) if key not in rows}
                    if wanted:
                        rows |= self._buy(db, name, ids[list(wanted.values())], columns)
        widths = {len(row) for row in rows.values()} | ({width} if width else set())
        if len(widths) > 1:
            raise PurchaseError(
                f"{self.path} holds candidate {name!r} with another number of columns "
                f"({listing(sorted(widths))}). Give the candidate a new name."
            )
        return np.array([rows[key] for key in keys]).reshape(
            len(keys), max(widths, default=1)
        )

    @contextmanager
    def _lock(self, db: sqlite3.Connection, name: Any) -> Iterator[None]:
        """Take the write lock for a purchase. The system frees it on a crash."""
        buyer = threading.get_ident(), os.path.realpath(self.path)
        if buyer in _buying:
            raise PurchaseError(
                f"An oracle tried to buy candidate {name!r} through {self.path}, which "
                "is locked for that oracle's own purchase. Buy it beforehand, or give "
                "it a store of its own."
            )
        _execute(db, "BEGIN IMMEDIATE")
        _buying.add(buyer)
        try:
            yield
        finally:
            _buying.remove(buyer)

    def _buy(
        self, db: sqlite3.Connection, name: Any, ids: NDArray, columns: list[str] | None
    ) -> dict[str, list[float]]:
        price = self.prices.get(name, 1.0)
        if self.max_spend is not None:
            spent, bill = _total(db), len(ids) * as_money(price)
            if spent + bill > as_money(self.max_spend):
                raise PurchaseError(
                    f"Candidate {name!r} for ids {listing(ids)} costs {float(bill):g}, "
                    f"and {float(spent):g} of max_spend={self.max_spend:g} is spent. "
                    "Nothing was bought. Raise max_spend, or lower the budget."
                )
        # Only a write shows that the file and its folder take one, so try that first.
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        values = ask(self.oracle, name, ids, columns)
        # The good rows of a partly bad answer have been paid for, so they are kept.
        good = ~np.isnan(values).any(axis=1)
        keys = [_key(identity(id_)) for id_ in ids[good].tolist()]
        bought = dict(zip(keys, values[good].tolist(), strict=True))
        try:
            db.executemany(
                "INSERT INTO purchases VALUES (?, ?, ?, ?)",
                [(_key(name), k, json.dumps(row), price) for k, row in bought.items()],
            )
            _execute(db, "COMMIT")
        except sqlite3.Error as error:
            paid = float(len(keys) * as_money(price))
            lost = PurchaseError(
                f"Paid {paid:g} for candidate {name!r}, ids {listing(ids[good])}, but "
                f"could not store the values in {self.path}: {error}. This error holds "
                "them. Once the file is writable, store them with CachedOracle(lambda "
                "*_: error.values, path, prices)(error.candidate, error.ids)."
            )
            lost.candidate, lost.ids, lost.values = name, ids[good], values[good]
            lost.paid = paid
            raise lost from error
        require_numbers(values, name, ids)
        return bought

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open the file. Closing it rolls back whatever was not committed."""
        try:
            # Without an isolation level, sqlite3 leaves transactions to us.
            with closing(
                sqlite3.connect(self.path, timeout=0.5, isolation_level=None)
            ) as db:
                self._prepare(db)
                yield db
        except sqlite3.Error as error:
            raise PurchaseError(
                f"Cannot use {self.path} as a purchase store: {error}. Give a new file "
                "or an existing store, in a folder that exists and is writable."
            ) from error

    def _prepare(self, db: sqlite3.Connection) -> None:
        if _header(db) == (0, 0, 0):
            _execute(db, "BEGIN IMMEDIATE")
            if _header(db) == (0, 0, 0):
                db.execute(_SCHEMA)
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            _execute(db, "COMMIT")
        application, version, _ = _header(db)
        if application != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if version > FORMAT_VERSION:
            raise PurchaseError(
                f"{self.path} has format version {version}, and this skreject reads up "
                f"to {FORMAT_VERSION}. Upgrade skreject."
            )


def _execute(db: sqlite3.Connection, statement: str, *arguments: Any) -> list[Any]:
    """Run a statement, waiting for locks in short spells, which Ctrl-C can end."""
    deadline = time.monotonic() + _LONG_WAIT
    while True:
        try:
            return db.execute(statement, arguments).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        if time.monotonic() > deadline:
            deadline = np.inf
            warn(
                "Still waiting for another purchase in the same store. If an oracle "
                "buys through its own store, from another thread or process, this "
                "never ends: give the inner purchase a store of its own."
            )


def _header(db: sqlite3.Connection) -> tuple[int, int, int]:
    query = (
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    )
    return _execute(db, query)[0]


def _key(value: Any) -> str:
    return json.dumps(
        value if isinstance(value, np.datetime64) else plain(value), default=str
    )


def _spellings(id_: Any) -> list[Any]:
    """Return an id as it is stored, and then as version 0.1 may have stored a time."""
    same = identity(id_)
    if not isinstance(id_, date | timedelta | np.datetime64 | np.timedelta64):
        return [same]
    kind = "m8[ns]" if isinstance(same, timedelta | np.timedelta64) else "M8[ns]"
    midnight = isinstance(same, datetime) and same.time() == datetime.min.time()
    day = [same.date()] if midnight else []
    return [same, id_, int(np.array(same, kind).astype(np.int64)), *day]


def _look_up(db: sqlite3.Connection, name: Any, ids: NDArray) -> dict[str, list[float]]:
    """Return the stored rows of these ids, under the keys that they have today."""
    today: dict[str, str] = {}
    for id_ in ids.tolist():
        keys = [_key(spelling) for spelling in _spellings(id_)]
        today |= dict.fromkeys(keys, keys[0])
    query = (
        "SELECT id, value FROM purchases "
        "WHERE candidate = ? AND id IN (SELECT value FROM json_each(?))"
    )
    rows = _execute(db, query, _key(name), json.dumps(list(today)))
    return {today[key]: json.loads(value) for key, value in rows}


def _total(db: sqlite3.Connection) -> Fraction:
    counts = _execute(db, "SELECT price, count(*) FROM purchases GROUP BY price")
    return sum((count * as_money(price) for price, count in counts), Fraction(0))
