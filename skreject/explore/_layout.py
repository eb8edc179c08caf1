"""Which columns of X are observed, which are for sale, and which holds the ids."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject._utils.params import check_real, is_integer, refuse
from skreject._utils.stored import Stored
from skreject._utils.tables import plain
from skreject.purchases.orders import check_prices


@dataclass(frozen=True)
class Layout(Stored):
    """Positions in X, and what is known of each candidate by its name."""

    observed: list[int]
    id_position: int | None
    #: In the order given. The values below follow it.
    names: list[Any]
    prices: list[float]
    #: What each candidate's columns are called in a frame.
    labels: list[list[str]]
    #: Where each candidate's columns are in X, or None if an oracle has them.
    positions: list[list[int]] | None
    #: Whether an oracle's columns are read by name, and not by position.
    aligns_by_name: bool
    #: The name and price of each fee, and the candidates that share it.
    fees: Sequence[tuple[Any, float, list[int]]]
    #: Whether "failed" is a failure in a column of text too, and no result.
    reserves_failed: bool = True

    def bills(self, candidates: list[int], buys: NDArray) -> NDArray:
        """Return each row's bill. `buys` marks the rows that buy each candidate."""
        bills = np.take(self.prices, np.array(candidates, dtype=int)) @ buys
        for _, price, members in self.fees:
            bills += price * buys[np.isin(candidates, members)].any(axis=0)
        return bills

    def added_price(self, candidate: int, earlier: list[int]) -> float:
        """Return what a candidate costs a row that has bought the earlier ones."""
        due = [
            p for _, p, m in self.fees if candidate in m and not set(m) & set(earlier)
        ]
        return self.prices[candidate] + sum(due)

    def fees_of(self, candidate: int) -> list[list[Any]]:
        return [[name, price] for name, price, m in self.fees if candidate in m]

    def has_prices(self, prices: Mapping[Any, float]) -> bool:
        return [prices.get(name, 1.0) for name in self.names] == self.prices

    def split_request(self, X: Any, fitted: list[str]) -> tuple[Any, Self, list[str]]:
        """Take from a frame the columns that an oracle sells, of which it may have any.

        Return the rest, the layout for that, and the names that it must have.
        """
        for_sale = {label for labels in self.labels for label in labels}
        given = tables.headers(X)
        X = tables.take_columns(
            X, [k for k, n in enumerate(given) if n not in for_sale]
        )
        if not fitted:
            return X, self, []
        names = [name for name in fitted if name not in for_sale]
        place = {fitted.index(name): k for k, name in enumerate(names)}
        observed = [place[position] for position in self.observed]
        ids = None if self.id_position is None else place[self.id_position]
        return X, replace(self, observed=observed, id_position=ids), names


def check_table(X: Any) -> Any:
    """Return X as a named frame, a CSR matrix or an array, without reading a cell."""
    if tables.column_names(X):
        return X
    X = tables.as_array(X) if tables.headers(X) else tables.as_table(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Split it into two real columns.")
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or a frame, got shape {X.shape}. Reshape your data."
        )
    return X


def read_layout(
    X: Any, candidates: Any, prices: Any, fees: Any, id_column: Any, *, in_X: bool
) -> Layout:
    """Check the learner's description of its columns against X."""
    named = tables.column_names(X)
    headers = tables.headers(X)
    n_columns = (X := check_table(X)).shape[1]
    if n_columns == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={X.shape}) while a minimum of "
            "1 is required."
        )

    def locate(column: Any, parameter: str) -> int:
        if isinstance(column, str) and column in named:
            return named.index(column)
        if is_integer(column) and -n_columns <= column < n_columns:
            return int(column) % n_columns
        known = f"the columns {listing(named)}"
        known = known if named else f"{n_columns} feature(s), without names"
        raise ValueError(f"{parameter} names the column {column!r}, but X has {known}.")

    columns = _parse(candidates)
    id_position = None if id_column is None else locate(id_column, "id_column")
    for column in [id_column, *chain(*columns.values() if in_X else ())]:
        if is_integer(column) and column in headers and headers.index(column) != column:
            raise ValueError(
                f"The column {column} is ambiguous. It is a position, counted from 0, "
                f"but X also has a column named {column}, at position "
                f"{headers.index(column)}. To select by name, use "
                f"X.rename(columns=str) and '{column}'. For positions, use an array."
            )
    positions = None
    if in_X:
        positions = [
            [locate(c, "candidates") for c in group] for group in columns.values()
        ]
        labels = [[named[p] if named else str(p) for p in group] for group in positions]
        withheld = {p for group in positions for p in group}
    else:
        labels = [
            [c if isinstance(c, str) else f"{name}_{c}" for c in group]
            for name, group in columns.items()
        ]
        for_sale = {label for group in labels for label in group}
        withheld = {p for p, header in enumerate(named) if header in for_sale}
    names, counts = np.unique(
        [label for group in labels for label in group], return_counts=True
    )
    if (counts > 1).any():
        raise ValueError(
            f"candidates lists the column {listing(names[counts > 1])} more than once. "
            "Each column belongs to one candidate."
        )
    if id_position in withheld:
        raise ValueError(
            f"id_column={id_column!r} is also in candidates. Remove it there."
        )
    observed = [p for p in range(n_columns) if p not in withheld and p != id_position]
    if not observed:
        raise ValueError(
            f"X has {n_columns} feature(s), and all are in candidates or id_column. "
            "The first layer needs at least one observed column."
        )
    price_of = check_prices(prices)
    if unknown := [name for name in price_of if name not in columns]:
        raise ValueError(
            f"prices lists {listing(unknown)}, but the candidates are "
            f"{listing(list(columns))}."
        )
    each_price = [price_of.get(name, 1.0) for name in columns]
    shared = _read_fees(fees, list(columns))
    return Layout(
        observed, id_position, [*columns], each_price, labels, positions, True, shared
    )


def _read_fees(fees: Any, names: list[Any]) -> list[tuple[Any, float, list[int]]]:
    expected = "None or a dict such as {'draw': (2.1, ['chol', 'fbs'])}"
    if not isinstance(fees := {} if fees is None else fees, Mapping):
        raise refuse("fees", expected, fees)
    found = []
    for name, terms in fees.items():
        is_pair = isinstance(terms, tuple | list) and len(terms) == 2
        is_named = isinstance(name, str) or is_integer(name)
        if not (is_pair and is_named and _is_list(terms[1])):
            raise refuse("fees", expected, fees)
        if unknown := [member for member in terms[1] if member not in names]:
            raise ValueError(
                f"fees[{name!r}] lists {listing(unknown)}, but the candidates are "
                f"{listing(names)}."
            )
        price = check_real(f"fees[{name!r}]", terms[0], 0)
        found.append((plain(name), price, sorted(set(map(names.index, terms[1])))))
    return found


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | set | frozenset)


def _parse(candidates: Any) -> dict[Any, list[Any]]:
    expected = "a dict from each name to its columns, or a list of columns"
    if isinstance(candidates, Mapping):
        pairs = [(n, list(c) if _is_list(c) else [c]) for n, c in candidates.items()]
    elif _is_list(candidates):
        pairs = [(column, [column]) for column in candidates]
    else:
        raise refuse("candidates", expected, candidates)
    entries = [entry for name, group in pairs for entry in (name, *group)]
    usable = all(isinstance(entry, str) or is_integer(entry) for entry in entries)
    if not (pairs and usable and all(group for _, group in pairs)):
        hint = "Names and columns are strings or integers, and none may be empty."
        raise refuse("candidates", expected, candidates, hint)
    parsed = {plain(name): [plain(column) for column in group] for name, group in pairs}
    if len(parsed) < len(pairs):
        raise refuse("candidates", "a list without repeats", candidates)
    return parsed
