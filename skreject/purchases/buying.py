"""Getting the results of some orders from an oracle, with or without a store."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from skreject.purchases._store import CachedOracle
from skreject.purchases.answers import (
    align_columns,
    ask,
    require_all_ids,
    require_results,
)
from skreject.purchases.cells import (
    find_failures,
)
from skreject.purchases.orders import Order


def obtain(oracle: Callable[..., Any], orders: list[Order]) -> list[NDArray]:
    """Return the cells of each order. A store gets them all on one sheet."""
    if isinstance(oracle, CachedOracle):
        return oracle._fetch(orders)
    return [_buy(oracle, order) for order in orders]


def _buy(oracle: Callable[..., Any], order: Order) -> NDArray:
    """Ask an oracle that has no store."""
    answer = ask(oracle, order)
    require_all_ids(order, answer, "A CachedOracle would keep the other results.")
    cells = align_columns(answer.cells, answer.columns, order.columns, order.name)
    if not order.keeps_failures:
        require_results(order, find_failures(cells, order.kinds, cells))
    return cells
