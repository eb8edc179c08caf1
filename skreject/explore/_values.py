"""Checks of ids, prices and bought values, shared by the learner and the store."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._core import tables
from skreject._core.inputs import as_labels, listing
from skreject._core.params import check_positive, is_integer, refuse
from skreject._core.tables import is_missing, plain
from skreject.explore._cells import read_cells

ON_MISSING_HINT = "If results can fail, set on_missing to 'pass' or 'reject'."


class PurchaseError(RuntimeError, ValueError):
    """A candidate's values could not be had.

    The oracle failed or gave unusable values, a needed cell of X is missing, the
    purchase would pass `max_spend`, or a lab has yet to answer. The message names the
    candidate and the rows.

    Attributes
    ----------
    orders : dict or None
        From a :class:`CachedOracle` without a function: each candidate that is needed
        now, and an array of the ids that it is needed for.
    candidate, ids, values, paid
        None, unless a :class:`CachedOracle` bought values and then could not store
        them: the candidate's name, the ids, a row of values for each, and their price.
    """

    orders: dict[Any, NDArray] | None = None
    candidate: Any = None
    ids: NDArray | None = None
    values: NDArray | None = None
    paid: float | None = None


class Order(NamedTuple):
    """A request for one candidate, with what the buyer knows of it."""

    name: Any
    ids: NDArray
    width: int | None = None
    columns: list[str] | None = None
    kinds: list[tables.Kind] | None = None
    #: A ``[name, price]`` for each fee that comes with it.
    fees: list[list[Any]] | None = None
    keeps_failures: bool = False

    @property
    def keys(self) -> list[Any]:
        return list(map(identity, self.ids.tolist()))


def as_money(amount: float) -> Fraction:
    """Return the decimal that was meant, so that three times 0.1 fits into 0.3."""
    return Fraction(str(amount))


def check_prices(prices: Any) -> dict[Any, float]:
    """Return a price a row for each name given."""
    if prices is None:
        return {}
    if not isinstance(prices, Mapping):
        raise refuse("prices", "None or a dict from candidate to price", prices)
    return {plain(k): check_positive(f"prices[{k!r}]", v) for k, v in prices.items()}


def check_ids(ids: Any) -> NDArray:
    """Return ids as integers, text or dates. Whole floats are integers."""
    ids = as_labels(ids, "ids")
    if ids.dtype.kind in "iuU":
        return ids
    exact = 2 ** (np.finfo(ids.dtype).nmant + 1) if ids.dtype.kind == "f" else 2**53
    clean = []
    for row, value in enumerate(map(_as_id, ids)):
        if isinstance(value, float) and value.is_integer() and abs(value) < exact:
            value = int(value)
        if isinstance(value, float) or is_missing(value):
            raise ValueError(
                f"The id in row {row} is {value!r}. Ids must be text, dates, or whole "
                "numbers that their dtype holds exactly, and none may be missing."
            )
        clean.append(value)
    if all(isinstance(value, int) and abs(value) < 2**63 for value in clean):
        return np.array(clean, dtype=np.int64)
    return np.array(clean, dtype=object)


def _as_id(value: Any) -> Any:
    """As `plain`, which would turn a time in nanoseconds into an integer."""
    if isinstance(value, np.datetime64 | np.timedelta64) and is_integer(value.item()):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        return coarse.item() if coarse == value else value
    return plain(value)


def identity(id_: Any) -> Any:
    """Return the same value for every spelling of a time. One without a zone is UTC."""
    if hasattr(id_, "to_numpy"):  # pandas' times, which may hold nanoseconds.
        id_ = _as_id(id_.to_numpy())
    if isinstance(id_, datetime):
        return id_.astimezone(UTC).replace(tzinfo=None) if id_.tzinfo else id_
    return datetime.combine(id_, time()) if isinstance(id_, date) else id_


def ask(oracle: Callable[..., Any], order: Order) -> tuple[NDArray, list[str] | None]:
    """Call the oracle, and read its answer."""
    try:
        answer = oracle(order.name, order.ids.copy())
    except PurchaseError:
        raise
    except Exception as error:
        raise PurchaseError(
            f"The oracle failed for candidate {order.name!r}, ids "
            f"{listing(order.ids)}: {error!r}. With a CachedOracle, a new run pays "
            "only for what is still missing."
        ) from error
    return read_answer(answer, order, "The oracle returned")


def read_answer(
    answer: Any, order: Order, origin: str
) -> tuple[NDArray, list[str] | None]:
    """Return a row of cells for each id, and the columns' names if there are any."""
    name, ids, width, *_ = order
    shape = (cells := read_cells(answer)).shape
    if cells.ndim == 1:
        cells = cells[:, None]
    if cells.ndim != 2 or cells.shape != (len(ids), width or cells.shape[1] or 1):
        raise PurchaseError(
            f"{origin} shape {shape} for candidate {name!r}, ids {listing(ids)}. "
            f"Expected a row for each id: ({len(ids)}, {width or 'n'})."
        )
    cells, names = cells[_row_order(answer, name, ids)], tables.headers(answer)
    return cells, None if tables.are_placeholders(names) else list(map(str, names))


def require_results(order: Order, failed: NDArray) -> None:
    """Refuse an oracle's answer in which these rows failed."""
    if failed.any():
        raise PurchaseError(
            "The oracle returned NaN, infinity or text among numbers for candidate "
            f"{order.name!r}, ids {listing(order.ids[failed])}. A column's results "
            f"must be all finite numbers or all text. {ON_MISSING_HINT}"
        )


def _row_order(answer: Any, name: Any, ids: NDArray) -> list[int] | slice:
    """Return the row of the oracle's answer that belongs to each id."""
    index, is_default = tables.row_labels(answer)
    if is_default:
        return slice(None)
    labels, wanted = list(map(identity, index)), list(map(identity, ids.tolist()))
    if set(labels) != set(wanted) and len(set(map(str, wanted))) == len(set(wanted)):
        labels, wanted = list(map(str, labels)), list(map(str, wanted))
    if set(labels) == set(wanted):
        place = {label: row for row, label in enumerate(labels)}
        return [place[id_] for id_ in wanted]
    # pandas numbers rows that have no labels from 0, also in each part of a concat.
    if index in (list(range(len(ids))), [0] * len(ids)):
        return slice(None)
    raise PurchaseError(
        f"The answer for candidate {name!r}, ids {listing(ids)}, is indexed "
        f"{listing(index)}. Index it by those ids, each once, or return an "
        "array in their order."
    )


def align_columns(
    values: NDArray, given: list[str] | None, wanted: list[str] | None, name: Any
) -> NDArray:
    """Put a candidate's columns in the wanted order, if both sides have names."""
    if given is None or wanted is None or len(wanted) == 1:
        return values
    # A column that `candidates` gave as the number 3 has the label "NAME_3".
    prefix = re.compile(rf"^{re.escape(str(name))}_(?=-?\d+$)")
    have, want = ([prefix.sub("", label) for label in side] for side in (given, wanted))
    if sorted(have) == sorted(want):
        return values if have == want else values[:, [have.index(c) for c in want]]
    numbered = any(all(c.lstrip("-").isdigit() for c in side) for side in (have, want))
    if numbered and not set(have) & set(want):
        return values
    raise PurchaseError(
        f"The values of candidate {name!r} have the columns {listing(given)}, but "
        f"{listing(wanted)} are expected. Name them alike, or return an array in that "
        "order."
    )
