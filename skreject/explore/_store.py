"""An oracle that pays for each cell once."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core.inputs import listing
from skreject._core.params import check_real, refuse
from skreject._core.warn import warn
from skreject.explore._database import Database, connect
from skreject.explore._values import (
    PurchaseError,
    align_columns,
    as_money,
    ask,
    check_ids,
    check_prices,
    identity,
    require_numbers,
)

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
        with connect(self.path) as db:
            return float(db.total())

    def __call__(self, name: Any, ids: ArrayLike) -> NDArray:
        """Return a row of values for each id, buying those not yet in the file."""
        return self._fetch(name, check_ids(ids), None, None)

    def _fetch(
        self, name: Any, ids: NDArray, width: int | None, columns: list[str] | None
    ) -> NDArray:
        """Fetch values. A known shape keeps a malformed answer out of the file."""
        keys = [identity(id_) for id_ in ids.tolist()]
        with connect(self.path) as db:
            rows = db.look_up(name, ids)
            if not rows.keys() >= set(keys):
                with self._lock(db, name):
                    rows = db.look_up(name, ids)
                    wanted = {key: i for i, key in enumerate(keys) if key not in rows}
                    if wanted:
                        missing = ids[list(wanted.values())]
                        rows |= self._buy(db, name, missing, width, columns)
            stored = db.column_names(name)
        widths = {len(row) for row in rows.values()} | ({width} if width else set())
        if len(widths) > 1:
            raise PurchaseError(
                f"{self.path} holds candidate {name!r} with another number of columns "
                f"({listing(sorted(widths))}). Give the candidate a new name."
            )
        values = np.array([rows[key] for key in keys])
        values = values.reshape(len(keys), max(widths, default=1))
        return align_columns(values, stored, columns, name)

    @contextmanager
    def _lock(self, db: Database, name: Any) -> Iterator[None]:
        """Take the write lock, unless this thread holds it and would wait for ever."""
        buyer = threading.get_ident(), os.path.realpath(self.path)
        if buyer in _buying:
            raise PurchaseError(
                f"An oracle tried to buy candidate {name!r} through {self.path}, which "
                "is locked for that oracle's own purchase. Buy it beforehand, or give "
                "it a store of its own."
            )
        db.lock()
        _buying.add(buyer)
        try:
            yield
        finally:
            _buying.remove(buyer)

    def _buy(
        self,
        db: Database,
        name: Any,
        ids: NDArray,
        width: int | None,
        columns: list[str] | None,
    ) -> dict[Any, list[float]]:
        price = self.prices.get(name, 1.0)
        if self.max_spend is not None:
            spent, bill = db.total(), len(ids) * as_money(price)
            if spent + bill > as_money(self.max_spend):
                raise PurchaseError(
                    f"Candidate {name!r} for ids {listing(ids)} costs {float(bill):g}, "
                    f"and {float(spent):g} of max_spend={self.max_spend:g} is spent. "
                    "Nothing was bought. Raise max_spend, or lower the budget."
                )
        # Only a write shows that the file and its folder take one, so try that first.
        db.write_version()
        values, names = ask(self.oracle, name, ids, width)
        # A candidate's columns keep the order of its first purchase.
        is_first, stored = not db.holds(name), db.column_names(name)
        aligned, names = align_columns(values, names, columns, name), columns or names
        misread = not (is_first or stored or aligned is values)
        if is_first or stored:
            values = align_columns(aligned, names, stored, name)
        # The good rows of a partly bad answer have been paid for, so they are kept.
        good = ~np.isnan(values).any(axis=1)
        keys = map(identity, ids[good].tolist())
        bought = dict(zip(keys, values[good].tolist(), strict=True))
        try:
            db.add(name, bought, price, names if is_first else None)
        except sqlite3.Error as error:
            paid = float(len(bought) * as_money(price))
            lost = PurchaseError(
                f"Paid {paid:g} for candidate {name!r}, ids {listing(ids[good])}, but "
                f"could not store the values in {self.path}: {error}. This error holds "
                "them. Once the file is writable, store them with CachedOracle(lambda "
                "*_: error.values, path, prices)(error.candidate, error.ids)."
            )
            lost.candidate, lost.ids, lost.values = name, ids[good], values[good]
            lost.paid = paid
            raise lost from error
        if misread:
            warn(
                f"{self.path} holds candidate {name!r} without its column names, so "
                "they are read in the oracle's order, which is not that of candidates. "
                "List them in the oracle's order, or give the candidate a new name."
            )
        require_numbers(values, name, ids)
        return bought
