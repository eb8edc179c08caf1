"""Where a layer's input comes from: observed columns, then bought ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core import tables
from skreject._core.inputs import listing
from skreject._core.tables import take_columns, take_rows
from skreject.explore._layout import Layout
from skreject.explore._store import CachedOracle
from skreject.explore._values import (
    PurchaseError,
    align_columns,
    ask,
    check_ids,
    finite_numbers,
    identity,
    require_numbers,
)


class Source:
    """The rows of one call. It reads or buys a candidate's cells only on request.

    Candidates are numbered as in the layout. `extra` is a frame of candidates' columns
    that came with X, for a model that was fitted with an oracle and has none now.
    """

    def __init__(
        self,
        X: Any,
        layout: Layout,
        oracle: Callable[..., Any] | None,
        extra: Any = None,
    ) -> None:
        self.layout, self._X, self._extra = layout, X, extra
        self._oracle = oracle if layout.positions is None else None
        self._observed = _without_objects(take_columns(X, layout.observed))
        self.n_rows = X.shape[0]
        #: Rows with the same key share their purchases.
        self.keys = np.arange(self.n_rows)
        if self._oracle is not None:
            self._ids = check_ids(
                tables.as_array(take_columns(X, [layout.id_position]))
            )
            first: dict[Any, int] = {}
            ids = map(identity, self._ids.tolist())
            keys = [first.setdefault(id_, row) for row, id_ in enumerate(ids)]
            self.keys = np.array(keys, dtype=np.intp)
        self._bought: list[dict[int, NDArray]] = [{} for _ in layout.names]

    def inputs(self, candidates: list[int], rows: NDArray) -> Any:
        """Return the input of a layer that sees these candidates."""
        table = take_rows(self._observed, rows)
        if not candidates:
            return table
        values = np.hstack([self._values(candidate, rows) for candidate in candidates])
        labels = [label for c in candidates for label in self.layout.labels[c]]
        return tables.append_columns(table, values, labels)

    def is_at_hand(self, candidate: int, rows: NDArray) -> NDArray:
        """Return a mask of the rows whose X already holds the candidate."""
        values, unusable = self._cells(candidate, rows)
        return (unusable | ~np.isnan(values)).all(axis=1)

    def _values(self, candidate: int, rows: NDArray) -> NDArray:
        name = self.layout.names[candidate]
        if self._oracle is not None:
            return self._buy(self._oracle, candidate, self.keys[rows].tolist())
        values, unusable = self._cells(candidate, rows)
        for bad, problem in (
            (unusable, "is text or infinite there. Encode it as finite numbers"),
            (
                np.isnan(values),
                "is missing there. Buy it and fill it in; at prediction, "
                "required_features lists what is needed",
            ),
        ):
            if bad.any():
                where = listing(np.sort(rows[bad.any(axis=1)]))
                raise PurchaseError(
                    f"Rows {where} need candidate {name!r}, which {problem}."
                )
        return values

    def _cells(self, candidate: int, rows: NDArray) -> tuple[NDArray, NDArray]:
        labels, extra = self.layout.labels[candidate], tables.headers(self._extra)
        if self.layout.positions is not None:
            columns = take_columns(self._X, self.layout.positions[candidate])
        elif set(labels) <= set(extra):
            columns = take_columns(self._extra, [*map(extra.index, labels)])
        else:
            columns = np.full((self.n_rows, len(labels)), np.nan)
        return finite_numbers(take_rows(columns, rows))

    def _buy(
        self, oracle: Callable[..., Any], candidate: int, keys: list[int]
    ) -> NDArray:
        bought, name = self._bought[candidate], self.layout.names[candidate]
        if wanted := [key for key in dict.fromkeys(keys) if key not in bought]:
            ids, labels = self._ids[wanted], self.layout.labels[candidate]
            columns = labels if self.layout.aligns_by_name else None
            if isinstance(oracle, CachedOracle):
                values = oracle._fetch(name, ids, len(labels), columns)
            else:
                values = align_columns(
                    *ask(oracle, name, ids, len(labels)), columns, name
                )
                require_numbers(values, name, ids)
            bought.update(zip(wanted, values, strict=True))
        return np.array([bought[key] for key in keys])


def _without_objects(observed: Any) -> Any:
    """Return floats if an array holds objects only because of other columns."""
    if isinstance(observed, np.ndarray) and observed.dtype.kind == "O":
        values, unusable = finite_numbers(observed)
        return observed if unusable.any() else values
    return observed
