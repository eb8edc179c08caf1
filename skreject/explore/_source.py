"""Where a layer's input comes from: observed columns, then bought ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._base.marker import FAILED
from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject._utils.rows import about_rows
from skreject._utils.tables import Kind, one_spelling, take_columns, take_rows
from skreject.explore._doubts import refuse_mixed_column
from skreject.explore._layout import Layout
from skreject.purchases import CachedOracle
from skreject.purchases.buying import obtain
from skreject.purchases.cells import (
    blank_failures,
    find_kinds,
    has_gaps,
    is_empty,
    mark_failed,
    read_cells,
    stack_cells,
)
from skreject.purchases.orders import ON_MISSING_HINT, Order, PurchaseError, check_ids

_MISSING = (
    "is missing there. Buy it and fill it in; at prediction, required_features lists "
    "what is needed."
)
_IF_FAILED = f'If the test was ordered and failed, write "{FAILED}".'
_NEVER_ORDERED = "For old records in which it was never ordered, use an oracle."
_UNUSABLE = (
    f'has failed there: the result is "{FAILED}" or infinite, or is text in a column '
    "of numbers, or a number in a column of text. If those are results, give the "
    f'column a categorical dtype, and "{FAILED}" another name. {ON_MISSING_HINT}'
)


class Source:
    """The rows of one call. It reads or buys a candidate's cells only on request.

    Candidates are numbered as in the layout. For a model that is fitted with an oracle,
    `extra` is a frame that may hold some of their columns.
    """

    def __init__(
        self,
        X: Any,
        layout: Layout,
        oracle: Callable[..., Any] | None,
        on_missing: str,
        extra: Any = None,
    ) -> None:
        self.layout = layout
        self.on_missing = on_missing
        self._X = X
        self._extra = extra
        self._oracle = oracle if layout.positions is None else None
        self._observed = _without_objects(take_columns(X, layout.observed))
        self.n_rows = X.shape[0]
        #: What the user calls each row.
        self.row_numbers = np.arange(self.n_rows)
        #: What each candidate's columns hold, once `fit` has seen some.
        self.kinds: dict[int, list[Kind]] = {}
        #: Whether a fitted model has settled those, so that no result can change them.
        self.is_fitted = False
        #: Rows with the same key share their purchases.
        self.keys = np.arange(self.n_rows)
        if self._oracle is not None:
            self._ids = check_ids(
                tables.as_array(take_columns(X, [layout.id_position]))
            )
            first: dict[Any, int] = {}
            ids = map(one_spelling, self._ids.tolist())
            keys = [first.setdefault(id_, row) for row, id_ in enumerate(ids)]
            self.keys = np.array(keys, dtype=np.intp)
        self._known: dict[int, dict[int, list[Any]]] = {}

    def inputs(self, candidates: list[int], rows: NDArray) -> tuple[Any, NDArray]:
        """Return the input of a layer that sees these candidates.

        The mask beside it marks the rows in it. Others are rejected for a failure.
        """
        usable = np.ones(len(rows), dtype=bool)
        if not candidates:
            return take_rows(self._observed, rows), usable
        self.order(candidates, rows)
        values = np.hstack([self._results(candidate, rows) for candidate in candidates])
        if self.on_missing == "reject":
            usable = ~has_gaps(values)
        if not usable.any():
            return None, usable
        labels = [label for c in candidates for label in self.layout.labels[c]]
        kinds = [kind for c in candidates for kind in self.kinds[c]]
        table = take_rows(self._observed, rows[usable])
        return tables.append_columns(table, values[usable], labels, kinds), usable

    def order(self, candidates: list[int], rows: NDArray) -> None:
        """Buy what these rows lack of the candidates, on one sheet."""
        if (oracle := self._oracle) is None:
            return
        keys = dict.fromkeys(self.keys[rows].tolist())
        known = {candidate: self._known_of(candidate) for candidate in candidates}
        wanted = {c: [key for key in keys if key not in known[c]] for c in candidates}
        orders = {c: self._write_order(c, wanted[c]) for c in candidates if wanted[c]}
        answers = obtain(oracle, list(orders.values()))
        for candidate, cells in zip(orders, answers, strict=True):
            known[candidate].update(zip(wanted[candidate], cells.tolist(), strict=True))

    def learn_kinds(self, candidate: int, rows: NDArray) -> None:
        """Settle from these rows which of a candidate's columns are text."""
        cells = self.cells(candidate, rows)
        kinds = find_kinds(cells)
        self.kinds[candidate] = kinds
        for column, kind in zip(cells.T, kinds, strict=True):
            refuse_mixed_column(self.layout.names[candidate], column, kind)
        if sparse.issparse(self._observed) and set(kinds) != {"number"}:
            raise PurchaseError(
                f"The results of {self.describe(candidate, rows)} are text, which a "
                "sparse X cannot hold. Give numbers, or pass X as a frame."
            )

    def is_at_hand(self, candidate: int, rows: NDArray) -> NDArray:
        """Mark the rows whose X already holds the candidate."""
        if (cells := self._read(candidate, rows)) is None:
            return np.zeros(len(rows), dtype=bool)
        return ~has_gaps(cells)

    def is_awaited(self, candidate: int, rows: NDArray) -> NDArray:
        """Mark the rows whose result neither X nor a store without a function holds."""
        lacks = ~self.is_at_hand(candidate, rows)
        if not (isinstance(self._oracle, CachedOracle) and lacks.any()):
            return lacks
        keys = list(dict.fromkeys(self.keys[rows[lacks]].tolist()))
        try:
            obtain(self._oracle, [self._write_order(candidate, keys)])
        except PurchaseError as sheet:
            if not sheet.orders:
                raise
            (ordered,) = sheet.orders.values()
            ids = set(map(one_spelling, ordered.tolist()))
            is_ordered = [one_spelling(id_) in ids for id_ in self._ids[rows].tolist()]
            return lacks & is_ordered
        return np.zeros_like(lacks)

    def is_free(self, candidate: int) -> NDArray:
        """Mark the rows that need not order a candidate from the oracle."""
        if self._oracle is None or self._extra is None:
            return np.zeros(self.n_rows, dtype=bool)
        held = self.is_at_hand(candidate, np.arange(self.n_rows))
        return np.isin(self.keys, self.keys[held])

    def bills(self, candidates: list[int], counts: NDArray) -> NDArray:
        """Return what each row pays for so many of these candidates, in turn."""
        buys = np.arange(len(candidates))[:, None] < counts
        for place, candidate in enumerate(candidates):
            buys[place] &= ~self.is_free(candidate)
        return self.layout.bills(candidates, buys)

    def describe(self, candidate: int, rows: NDArray) -> str:
        """Name a candidate and some rows, for a message."""
        name = f"candidate {self.layout.names[candidate]!r}"
        if self._oracle is None:
            return f"{name}, rows {listing(np.sort(self.row_numbers[rows]))},"
        return f"{name}, ids {listing(self._ids[rows])},"

    def _write_order(self, candidate: int, keys: list[int]) -> Order:
        layout = self.layout
        oracle = self._oracle
        names = tables.column_names(self._X)
        same_money = isinstance(oracle, CachedOracle) and layout.has_prices(
            oracle.prices
        )
        return Order(
            name=layout.names[candidate],
            ids=self._ids[keys],
            width=len(layout.labels[candidate]),
            columns=layout.labels[candidate] if layout.aligns_by_name else None,
            kinds=self.kinds.get(candidate) if self.is_fitted else None,
            fees=layout.fees_of(candidate) if same_money else None,
            keeps_failures=self.on_missing != "raise",
            id_column=names[layout.id_position or 0] if names else None,
        )

    def _known_of(self, candidate: int) -> dict[int, list[Any]]:
        """Return a candidate's cells by key: those that X holds, and those bought."""
        if candidate not in self._known:
            self._known[candidate] = {}
            held = np.flatnonzero(self.is_at_hand(candidate, np.arange(self.n_rows)))
            if held.size and (cells := self._read(candidate, held)) is not None:
                keys = self.keys[held].tolist()
                self._known[candidate].update(zip(keys, cells.tolist(), strict=True))
        return self._known[candidate]

    def _read(self, candidate: int, rows: NDArray) -> NDArray | None:
        """Return the cells that came with the rows, or None if no column did."""
        cells = self._read_columns(candidate, rows)
        if cells is None or cells.dtype.kind != "O" or not self.is_fitted:
            return cells
        # One "failed" can turn a column of numbers into text, and its gaps into "nan".
        is_gap = (cells == "nan") & np.equal(self.kinds[candidate], "number")
        return np.where(is_gap, np.nan, cells)

    def _read_columns(self, candidate: int, rows: NDArray) -> NDArray | None:
        if self.layout.positions is not None:
            columns = take_columns(self._X, self.layout.positions[candidate])
            return read_cells(take_rows(columns, rows))
        labels = self.layout.labels[candidate]
        extra = tables.headers(self._extra)
        if not (given := [label for label in labels if label in extra]):
            return None
        columns = take_columns(self._extra, [*map(extra.index, given)])
        found = read_cells(take_rows(columns, rows))
        cells = np.full((len(rows), len(labels)), np.nan, dtype=found.dtype)
        cells[:, [*map(labels.index, given)]] = found
        return cells

    def cells(self, candidate: int, rows: NDArray) -> NDArray:
        """Return the cells that were given or bought, with "failed" as infinity."""
        cells = self._gather(candidate, rows)
        return mark_failed(cells) if self.layout.reserves_failed else cells

    def _gather(self, candidate: int, rows: NDArray) -> NDArray:
        given = self._read(candidate, rows)
        labels = self.layout.labels[candidate]
        if self._oracle is not None:
            known = self._known[candidate]
            bought = [known[key] for key in self.keys[rows].tolist()]
            cells = stack_cells(bought, len(labels))
            return cells if given is None else np.where(is_empty(given), cells, given)
        in_frame = set(labels) <= set(tables.headers(self._extra))
        if given is None or not (in_frame or self.layout.positions):
            raise self._lacking(candidate, rows, _MISSING)
        return given

    def _results(self, candidate: int, rows: NDArray) -> NDArray:
        """Return the cells as a layer takes them, with NaN where a result failed."""
        cells = self.cells(candidate, rows)
        results = blank_failures(cells, self.kinds[candidate])
        failed = is_empty(results)
        if self.on_missing == "pass" and (is_open := self._is_unordered(cells)).any():
            raise self._lacking(candidate, rows[is_open], f"{_MISSING} {_IF_FAILED}")
        if self.on_missing != "raise" or not failed.any():
            return results
        if self._oracle is not None:
            raise PurchaseError(
                f"X or the store holds {self.describe(candidate, rows[failed.any(1)])} "
                f'as "{FAILED}", NaN, infinity or text among numbers. Put the right '
                f"results there, or give grades a categorical dtype. {ON_MISSING_HINT}"
            )
        if (unusable := failed & ~is_empty(cells)).any():
            raise self._lacking(candidate, rows[unusable.any(axis=1)], _UNUSABLE)
        raise self._lacking(
            candidate,
            rows[failed.any(axis=1)],
            f"{_MISSING} {_NEVER_ORDERED} {ON_MISSING_HINT}",
        )

    def find_gaps(self, candidate: int, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Mark the rows whose result was never ordered, and those whose failed."""
        cells = self.cells(candidate, rows)
        is_unordered = self._is_unordered(cells)
        has_none = has_gaps(blank_failures(cells, self.kinds[candidate]))
        return is_unordered, has_none & ~is_unordered

    def _is_unordered(self, cells: NDArray) -> NDArray:
        """An oracle fills every gap, and in `fit` one stands for a failure."""
        return has_gaps(cells) & (self.is_fitted and self._oracle is None)

    def _lacking(self, candidate: int, rows: NDArray, problem: str) -> PurchaseError:
        need = f" need candidate {self.layout.names[candidate]!r}, which {problem}"
        return about_rows(PurchaseError, "Rows ", self.row_numbers[rows], need)


def _without_objects(observed: Any) -> Any:
    """Return floats if an array holds objects only because of other columns."""
    if isinstance(observed, np.ndarray) and observed.dtype.kind == "O":
        values, is_other = tables.as_numbers(observed)
        return observed if (is_other | np.isinf(values)).any() else values
    return observed
