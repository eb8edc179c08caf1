"""An oracle that pays for each cell once."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from skreject._utils.inputs import listing
from skreject._utils.params import check_real, refuse
from skreject._utils.stored import Stored
from skreject._utils.tables import Kind
from skreject.purchases._database import Database, Rows, connect
from skreject.purchases.answers import (
    OracleAnswer,
    align_columns,
    ask,
    read_answer,
    require_all_ids,
    require_results,
)
from skreject.purchases.cells import (
    find_failures,
    find_kinds,
    keep_numbers,
    retest,
    stack_cells,
)
from skreject.purchases.orders import (
    Order,
    PurchaseError,
    as_money,
    check_ids,
    check_prices,
)

# The threads that are inside an oracle, each with the store whose lock it holds.
_buying: set[tuple[int, str]] = set()


class _Delivery(NamedTuple):
    """The part of an oracle's answer that is paid for."""

    order: Order
    #: A row for each of its ids, with the columns in the order of the store.
    cells: NDArray
    columns: list[str] | None
    #: A mask of the answer's other rows, which failed.
    is_refused: NDArray
    #: Whether the store's columns have no names, and the buyer wants another order.
    is_misread: bool

    @property
    def rows(self) -> Rows:
        return dict(zip(self.order.keys, self.cells.tolist(), strict=True))


class CachedOracle(Stored):
    """An oracle that remembers its purchases in a file, and can cap their total.

    ``clone`` and worker processes copy an oracle, so only a file can tell them all
    what has been paid for. Every answer is committed before it is returned, and
    survives a crash. One process buys at a time, so no cell is paid for twice.

    Parameters
    ----------
    oracle : callable or None
        ``oracle(name, ids)`` returns one row of results for each id. None is for a
        lab that answers later: a call that lacks values raises
        :class:`PurchaseError` with `orders`, and :meth:`add` takes the answers.
    path : str or path-like
        The SQLite file, made on first use. It needs working file locks, which many
        network drives lack.
    prices : dict, default=None
        Each candidate's price for one row, 1 if it is not listed. Give the learner
        the same prices. The store then counts the learner's `fees` too.
    max_spend : float, default=None
        The most that the file's purchases may cost in total. A purchase that would
        pass it raises :class:`PurchaseError` before anything is bought.

    See Also
    --------
    ExploratoryLearner : Buy features for the rows that need them.

    Notes
    -----
    Ids may be whole numbers, text or dates, and must keep their type, since 7 and "7"
    differ. A time is the same id in any unit or zone, and one without a zone is UTC.

    An oracle's answer is matched by id if it is a pandas table whose index has a name,
    or holds the ids. An array, a list, or a table whose index counts from 0 or is all
    zeros, is matched by position. Any other index is refused. Ids that count from 0 are
    ordered in that order, so that both readings agree. A frame's column names must
    match those in `candidates`, unless there is one column or they are given by
    position.

    If the file cannot be written, :class:`PurchaseError` is raised before the oracle is
    called. If the disk fills up during a purchase, the error holds the results. An
    answer is ordered again if the process dies before it is saved. An oracle must not
    call the store that wraps it.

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
        oracle: Callable[[Any, NDArray], ArrayLike] | None,
        path: str | os.PathLike[str],
        prices: Mapping[Any, float] | None = None,
        max_spend: float | None = None,
    ) -> None:
        if not (oracle is None or callable(oracle)):
            raise refuse("oracle", "None or a function oracle(name, ids)", oracle)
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
        (cells,) = self._fetch([Order(name, check_ids(ids))])
        with connect(self.path) as db:
            return keep_numbers(cells, find_kinds(_with_stored(db, name, cells)))

    def add(self, candidate: Any, ids: ArrayLike, values: ArrayLike) -> None:
        """Store results that came by another way, such as the answer to `orders`.

        They count as bought, even beyond `max_spend`. Adding the same results again
        changes nothing. A result may replace one that failed, but no other.

        Parameters
        ----------
        candidate : str or int
            The candidate's name.
        ids : array-like of shape (n_ids,)
            Any of the ids that were ordered, in any order.
        values : array-like of shape (n_ids,) or (n_ids, n_columns)
            Read as an oracle's answer is. NaN or None records a failed result, and
            a number replaces a word such as "haemolysed".
        """
        with connect(self.path) as db, self._lock(db, candidate):
            stored = db.fact(candidate, "columns")
            some = db.some_rows(candidate)
            width = len(some[0]) if some else len(stored) if stored else None
            order = Order(candidate, check_ids(ids), width)
            answer = read_answer(values, order, "add was given")
            require_all_ids(order, answer, "Nothing was added.")
            names = answer.columns
            cells = align_columns(answer.cells, names, stored, candidate)
            kinds = find_kinds(_with_stored(db, candidate, cells))
            new = _merge(order, cells, db.look_up(candidate, order.ids), kinds)
            if not (stored or some):
                db.set_fact(candidate, "columns", names)
            db.keep_tally()
            db.add(candidate, new, self.prices.get(candidate, 1.0))

    def _fetch(self, orders: list[Order]) -> list[NDArray]:
        """Return the cells of each order, buying what the file lacks."""
        if not orders:
            return []
        with connect(self.path) as db:
            # Read first, or a cell that another buyer adds meanwhile would count twice.
            spent = self._spent_of_limit(db)
            found = [db.look_up(order.name, order.ids) for order in orders]
            open_orders = [o for o in map(_without, orders, found) if len(o.ids)]
            self._check_limit(db, open_orders, spent)
            if open_orders and self.oracle is None:
                raise self._order_sheet(db, open_orders)
            for order, rows in zip(orders, found, strict=True):
                if self.oracle is not None and len(_without(order, rows).ids):
                    with self._lock(db, order.name):
                        rows |= db.look_up(order.name, order.ids)
                        if len((rest := _without(order, rows)).ids):
                            rows |= self._buy(db, self.oracle, rest)
            return list(map(partial(self._arrange, db), orders, found))

    def _arrange(self, db: Database, order: Order, rows: Rows) -> NDArray:
        """Return stored rows, with the ids and columns in the order asked for."""
        widths = {len(row) for row in rows.values()} | {order.width or 0} - {0}
        if len(widths) > 1:
            raise PurchaseError(
                f"{self.path} holds candidate {order.name!r} with another number of "
                f"columns ({listing(sorted(widths))}). Give the candidate a "
                "new name."
            )
        cells = stack_cells([rows[key] for key in order.keys], max(widths, default=1))
        stored = db.fact(order.name, "columns")
        return align_columns(cells, stored, order.columns, order.name)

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
        with db.transaction():
            _buying.add(buyer)
            try:
                yield
            finally:
                _buying.remove(buyer)

    def _spent_of_limit(self, db: Database) -> Fraction:
        """Return the total, which only a store with a limit needs to read."""
        return Fraction(0) if self.max_spend is None else db.total()

    def _check_limit(self, db: Database, orders: list[Order], spent: Fraction) -> None:
        if self.max_spend is None or not orders:
            return
        bill = self._bill(db, orders)
        if spent + bill > as_money(self.max_spend):
            names = listing([order.name for order in orders])
            raise PurchaseError(
                f"Candidate {names} for ids {listing(orders[0].ids)} costs "
                f"{float(bill):g}, and {float(spent):g} of "
                f"max_spend={self.max_spend:g} is spent. Nothing was bought. Raise "
                "max_spend, or lower the budget."
            )

    def _bill(self, db: Database, orders: list[Order]) -> Fraction:
        """Return the price of the orders, with each fee that is still due once."""
        bill = Fraction(0)
        due: dict[tuple[Any, str], float] = {}
        for order in orders:
            bill += len(order.ids) * as_money(self.prices.get(order.name, 1.0))
            stored = db.fact(order.name, "fees") or []
            for fee, price in stored if order.fees is None else order.fees:
                due |= {(fee, key): price for key in db.unpaid(fee, order.keys)}
        return bill + sum(map(as_money, due.values()))

    def _order_sheet(self, db: Database, orders: list[Order]) -> PurchaseError:
        """Note what `add` must know of the orders, and return the error with them."""
        for order in orders:
            facts: dict[str, Any] = {"fees": order.fees}
            if not db.some_rows(order.name):
                facts["columns"] = order.columns
            for fact, value in facts.items():
                if value is not None and value != (db.fact(order.name, fact) or []):
                    db.set_fact(order.name, fact, value)
        sheet = PurchaseError(
            f"Results are needed of candidate {listing([o.name for o in orders])}, for "
            f"{listing([len(o.ids) for o in orders])} ids. This error's orders lists "
            "them. Give each answer to the store's add(candidate, ids, values), and "
            "then repeat this call."
        )
        sheet.orders = {order.name: order.ids for order in orders}
        return sheet

    def _buy(self, db: Database, oracle: Callable[..., Any], order: Order) -> Rows:
        self._check_limit(db, [order], self._spent_of_limit(db))
        # Only a write shows that the file and its folder take one, so try that first.
        db.write_version()
        db.keep_tally()
        if order.fees is not None:
            db.set_fact(order.name, "fees", order.fees)

        answer = ask(oracle, order)
        delivery = _sort_answer(db, order, answer)
        self._store(db, delivery)
        if delivery.is_misread:
            raise PurchaseError(
                f"{self.path} holds candidate {order.name!r} without its column names, "
                f"in the oracle's order {listing(answer.columns)}, which is not that "
                "of candidates. The results are stored. List the columns in the "
                "oracle's order and fit again, or give the candidate a new name."
            )
        require_all_ids(order, answer, "The other results are stored.")
        require_results(order.only(answer.answered), delivery.is_refused)
        return delivery.rows

    def _store(self, db: Database, delivery: _Delivery) -> None:
        """Commit a purchase, or raise an error that holds it."""
        name = delivery.order.name
        paid = float(self._bill(db, [delivery.order]))
        try:
            db.set_fact(name, "columns", delivery.columns)
            db.add(name, delivery.rows, self.prices.get(name, 1.0))
        except sqlite3.Error as error:
            lost = PurchaseError(
                f"Paid {paid:g} for candidate {name!r}, ids "
                f"{listing(delivery.order.ids)}, but could not store the values in "
                f"{self.path}: {error}. This error holds them. Once the file is "
                "writable, give the store "
                "add(error.candidate, error.ids, error.values)."
            )
            lost.candidate = name
            lost.ids = delivery.order.ids
            lost.values = delivery.cells
            lost.paid = paid
            raise lost from error


def _sort_answer(db: Database, order: Order, answer: OracleAnswer) -> _Delivery:
    """Find the part of an answer that is to be stored. This writes nothing."""
    name = order.name
    as_ordered = align_columns(answer.cells, answer.columns, order.columns, name)
    failed = find_failures(as_ordered, order.kinds, _with_stored(db, name, as_ordered))
    # The good rows of a partly bad answer have been paid for, so they are kept.
    is_kept = ~failed | order.keeps_failures

    # A candidate's columns keep the order of its first purchase.
    given = order.columns or answer.columns
    is_first = not db.some_rows(name)
    columns = given if is_first else db.fact(name, "columns")
    if is_first or columns:
        cells = align_columns(as_ordered, given, columns, name)
        is_misread = False
    else:
        cells = answer.cells
        is_misread = as_ordered is not answer.cells
    paid_for = order.only(answer.answered).only(is_kept)
    return _Delivery(paid_for, cells[is_kept], columns, ~is_kept, is_misread)


def _with_stored(db: Database, name: Any, cells: NDArray) -> NDArray:
    """Return these cells after some stored ones, to show what a candidate holds."""
    alike = [row for row in db.some_rows(name) if len(row) == cells.shape[1]]
    return stack_cells([*alike, *cells.tolist()], cells.shape[1])


def _without(order: Order, rows: Rows) -> Order:
    """Return the order for those ids that are not among the rows, each once."""
    wanted = {key: place for place, key in enumerate(order.keys) if key not in rows}
    return order.only(list(wanted.values()))


def _merge(order: Order, cells: NDArray, known: Rows, kinds: list[Kind]) -> Rows:
    """Return the rows to store, in which known results fill the gaps of new ones."""
    merged = {}
    clashes = []
    for id_, key, new in zip(order.ids, order.keys, cells.tolist(), strict=True):
        if key in known:
            new = list(map(retest, known[key], new, kinds))
            if None in new:
                clashes.append(id_)
                continue
        merged[key] = known[key] = new
    if clashes:
        raise PurchaseError(
            f"Candidate {order.name!r}, ids {listing(clashes)}, already has other "
            "results, so nothing was added. Leave those ids out. A repeated test needs "
            "an id of its own."
        )
    return merged
