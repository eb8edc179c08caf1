"""Reading a laboratory's answer: which row is whose, and which column is which."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject._utils.tables import one_spelling
from skreject.purchases.cells import read_cells
from skreject.purchases.orders import ON_MISSING_HINT, Order, PurchaseError


class OracleAnswer(NamedTuple):
    """What came back for an order."""

    #: A mask of the order's ids that have a row in it.
    answered: NDArray
    #: Those rows, in the order of the ids.
    cells: NDArray
    columns: list[str] | None


def ask(oracle: Callable[..., Any], order: Order) -> OracleAnswer:
    """Call the oracle, and read its answer."""
    if order.ids.dtype.kind not in "iu" or order.ids.max() != len(order.ids) - 1:
        return _ask_as_ordered(oracle, order)
    # An index of 0, 1, 2, ... may count the rows or be these ids. If they are asked for
    # in that order, both readings agree.
    sorter = np.argsort(order.ids)
    answer = _ask_as_ordered(oracle, order.only(sorter))
    places = sorter[answer.answered]
    answered = np.isin(np.arange(len(sorter)), places)
    return OracleAnswer(answered, answer.cells[np.argsort(places)], answer.columns)


def _ask_as_ordered(oracle: Callable[..., Any], order: Order) -> OracleAnswer:
    try:
        table = oracle(order.name, order.ids.copy())
    except PurchaseError:
        raise
    except Exception as error:
        raise PurchaseError(
            f"The oracle failed for candidate {order.name!r}, ids "
            f"{listing(order.ids)}: {error!r}. With a CachedOracle, a new run pays "
            "only for what is still missing."
        ) from error
    return read_answer(table, order, "The oracle returned")


def read_answer(table: Any, order: Order, origin: str) -> OracleAnswer:
    """Give each id its row of a table. `origin` begins the message of an error."""
    cells = read_cells(table)
    shape = cells.shape
    if cells.ndim == 1:
        cells = cells[:, None]
    rows = _rows_by_id(tables.row_labels(table), order)
    has_width = cells.ndim == 2 and cells.shape[1] == (
        order.width or cells.shape[1] or 1
    )
    if not has_width or (rows is None and len(cells) != len(order.ids)):
        raise PurchaseError(
            f"{origin} shape {shape} for candidate {order.name!r}, ids "
            f"{listing(order.ids)}. Expected a row for each id: "
            f"({len(order.ids)}, {order.width or 'n'})."
        )
    if rows is None:
        rows = np.arange(len(cells))
    answered = rows >= 0
    headers = tables.headers(table)
    columns = None if tables.are_placeholders(headers) else list(map(str, headers))
    return OracleAnswer(answered, cells[rows[answered]], columns)


def _rows_by_id(index: tables.RowLabels, order: Order) -> NDArray | None:
    """Return each id's row, or -1 if it has none or several. None means by position."""
    labels, ids = _spelled_alike(index.labels, order)
    if labels == ids:
        return None
    are_the_ids = set(labels) == set(ids)
    is_nameless = index.name is None
    is_declared = not is_nameless and order.id_column in (None, index.name)
    if are_the_ids and _only_counts(index.labels) and not is_declared:
        raise _two_readings(order)
    if is_nameless and _only_counts(index.labels):
        return None

    counts = Counter(labels)
    if is_nameless:
        is_clear = set(labels) <= set(ids) and len(counts) == len(labels)
        is_clear = is_clear and (are_the_ids or not _may_be_positions(index, ids))
    else:
        is_clear = set(labels) <= set(ids) or set(labels) >= set(ids)
    if not is_clear:
        raise PurchaseError(
            f"The answer for candidate {order.name!r}, ids {listing(order.ids)}, is "
            f"indexed {listing(index.labels)}. Index it by those ids, each once, and "
            "give the index a name, or return an array in their order."
        )
    row_of = {label: row for row, label in enumerate(labels) if counts[label] == 1}
    return np.array([row_of.get(id_, -1) for id_ in ids], dtype=np.intp)


def _may_be_positions(index: tables.RowLabels, ids: list[Any]) -> bool:
    """0, 1, 2, ... with gaps is also what dropna leaves of rows without labels."""
    labels = index.labels
    positions = list(range(len(ids)))
    if ids == positions:  # Both readings agree.
        return False
    return set(labels) <= set(positions) and labels == sorted(labels)


def _spelled_alike(labels: list[Any], order: Order) -> tuple[list[Any], list[Any]]:
    """Return the labels and the ids, as text if only so they can be the same."""
    labels = list(map(one_spelling, labels))
    ids = order.keys
    if set(labels) <= set(ids) or len(set(map(str, ids))) < len(set(ids)):
        return labels, ids
    return list(map(str, labels)), list(map(str, ids))


def _only_counts(labels: list[Any]) -> bool:
    """pandas numbers rows that have no labels from 0, also in each part of a concat."""
    return labels in (list(range(len(labels))), [0] * len(labels))


def _two_readings(order: Order) -> PurchaseError:
    return PurchaseError(
        f"The answer for candidate {order.name!r} is indexed 0, 1, 2, ..., which may "
        f"only count its rows, or may be the ids {listing(order.ids, 3)} in another "
        "order. To declare ids, give the index a name, as "
        f"set_index({order.id_column or 'id'!r}) does. For positions, return an array."
    )


def require_all_ids(order: Order, answer: OracleAnswer, outcome: str) -> None:
    """Refuse an answer that leaves out some ids. `outcome` is for the other ids."""
    if not answer.answered.all():
        raise PurchaseError(
            f"The answer for candidate {order.name!r} has no row, or more than one, "
            f"for ids {listing(order.ids[~answer.answered])}. {outcome} Give each id "
            "one row, with NaN for a result that failed."
        )


def require_results(order: Order, failed: NDArray) -> None:
    """Refuse an oracle's answer in which these rows failed."""
    if failed.any():
        raise PurchaseError(
            "The oracle returned NaN, infinity or text among numbers for candidate "
            f"{order.name!r}, ids {listing(order.ids[failed])}. A column's results "
            f"must be all finite numbers or all text. {ON_MISSING_HINT} For grades "
            "such as '1', '2' and '3+', return a categorical column."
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
