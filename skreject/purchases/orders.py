"""Orders, and checks of their ids and prices, shared by the learner and the store."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._utils import tables
from skreject._utils.labels import as_labels
from skreject._utils.params import check_real, refuse
from skreject._utils.tables import is_missing, plain

ON_MISSING_HINT = "If results can fail, set on_missing to 'pass' or 'reject'."
_IF_FREE = (
    "A value that comes free with a test belongs among that candidate's columns, as in "
    "candidates={'lipids': ['hdl', 'ldl']}. One that every row has is no candidate."
)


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
    #: What the buyer's own table calls the ids, if it has names.
    id_column: str | None = None

    @property
    def keys(self) -> list[Any]:
        return list(map(tables.one_spelling, self.ids.tolist()))

    def only(self, places: Any) -> Self:
        """Return the order for some of its ids."""
        return self._replace(ids=self.ids[places])


def as_money(amount: float) -> Fraction:
    """Return the decimal that was meant, so that three times 0.1 fits into 0.3."""
    return Fraction(str(amount))


def check_prices(prices: Any) -> dict[Any, float]:
    """Return a price a row for each name given."""
    if prices is None:
        return {}
    if hasattr(prices, "loc") and prices.ndim == 1 and prices.index.is_unique:
        prices = prices.to_dict()
    if not isinstance(prices, Mapping):
        raise refuse("prices", "None or a dict from candidate to price", prices)
    return {
        plain(name): check_real(f"prices[{name!r}]", price, 0, ends="()", hint=_IF_FREE)
        for name, price in prices.items()
    }


def check_ids(ids: Any) -> NDArray:
    """Return ids as integers, text or dates. Whole floats are integers."""
    ids = as_labels(ids, "ids")
    if ids.dtype.kind in "iuU":
        return ids
    exact = 2 ** (np.finfo(ids.dtype).nmant + 1) if ids.dtype.kind == "f" else 2**53
    clean = []
    for row, value in enumerate(map(tables.exactly_plain, ids)):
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
