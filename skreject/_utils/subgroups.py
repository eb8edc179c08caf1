"""Sorting rows into subgroups, by the values of one column or of several."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._utils import tables
from skreject._utils.inputs import check_selection, find_columns, listing

# Beyond this, the column is an id or a measurement.
MAX_SUBGROUPS = 1000


class Subgroups(NamedTuple):
    """The distinct values in their order, and each row's position among them.

    Several columns give tuples. A missing value is None, and comes last.
    """

    names: list[Any]
    codes: NDArray

    @classmethod
    def of(cls, values: Any, n_rows: int, source: str) -> "Subgroups":
        """Read a column, a table, or a list or dict of columns."""
        first, *others = map(_in_order, _columns(values, n_rows, source))
        if not others:
            return cls(*first)
        codes = first[1]
        for names, more in others:
            _, rows, codes = np.unique(codes * len(names) + more, True, True)
        parts = [[names[k] for k in own[rows]] for names, own in (first, *others)]
        return cls(list(zip(*parts, strict=True)), codes)

    def take(self, rows: NDArray) -> "Subgroups":
        return Subgroups(self.names, self.codes[rows])

    def among(self, known: list[Any]) -> NDArray:
        """Return each row's position in another list of names, or else -1.

        A name may be spelled otherwise there, if only one of those can be meant.
        """
        position = {name: index for index, name in enumerate(known)}
        found = [position.get(name, -1) for name in self.names]
        if -1 in found:
            alike = defaultdict(list)
            for name in known:
                alike[_value_of(name)].append(name)
            for place in np.flatnonzero(np.equal(found, -1)):
                name = self.names[place]
                meant = alike[_value_of(name)]
                if len(meant) == 1 and not _are_other_texts(name, meant[0]):
                    found[place] = position[meant[0]]
        return np.array(found, dtype=np.intp)[self.codes]

    def unseen(self, positions: NDArray) -> list[Any]:
        """Return the names of the rows that `among` did not find."""
        return [self.names[code] for code in np.unique(self.codes[positions < 0])]


def _value_of(name: Any) -> Any:
    """Return what is left of a name after any file format, precision or time zone."""
    if isinstance(name, tuple):
        return tuple(map(_value_of, name))
    if isinstance(name, str):
        name = _read_text(name)
    if isinstance(name, float | Decimal) and not float(name).is_integer():
        # Single precision would round larger numbers onto whole ones.
        return float(np.float32(name) if abs(float(name)) < 2**23 else name)
    return tables.one_spelling(name)


def _read_text(text: str) -> Any:
    """Return what a reader of CSV files would make of some text."""
    for parse in int, float, datetime.fromisoformat:
        with suppress(ValueError):
            value = parse(text)
            return None if tables.is_missing(value) else value
    return {"": None, "true": True, "false": False}.get(text.lower(), text)


def _are_other_texts(first: Any, second: Any) -> bool:
    """Text that is still text was not changed on the way, so "01" is not "1"."""
    if isinstance(first, tuple):
        return any(map(_are_other_texts, first, second))
    return isinstance(first, str) and isinstance(second, str) and first != second


def _columns(values: Any, n_rows: int, source: str) -> list[NDArray]:
    if isinstance(values, dict):
        values = list(values.values())
    listed = isinstance(values, list | tuple) and len(values) > 0
    if listed and not isinstance(values[0], tuple) and np.shape(values[0]) == (n_rows,):
        columns = list(map(tables.as_array, values))
    else:
        columns = tables.list_columns(values)
    if not columns or any(column.shape != (n_rows,) for column in columns):
        raise ValueError(
            f"{source} must give one column or several, each with an entry for each of "
            f"the {n_rows} rows, got shapes {listing([c.shape for c in columns])}."
        )
    return columns


def _in_order(column: NDArray) -> tuple[list[Any], NDArray]:
    values, codes = tables.distinct(column)
    order = sorted(
        range(len(values)),
        key=lambda k: (values[k] is None, isinstance(values[k], str), values[k]),
    )
    return [values[k] for k in order], np.argsort(order)[codes]


def check_by(name: str, by: Any) -> None:
    """Require columns of X, a function of X, or None."""
    if by is not None and not callable(by):
        check_selection(name, by, "None, a function of X, ")


def settle_by(by: Any, X: Any) -> Any:
    """Return `by`, with any names of columns as their positions in this X."""
    return by if by is None or callable(by) else find_columns("by", by, X)


def read_subgroups(by: Any, X: Any) -> Subgroups:
    """Sort the rows of X, by what `settle_by` returned. With None they are all one."""
    n_rows = tables.count_rows(X)
    if by is None:
        return Subgroups([None], np.zeros(n_rows, dtype=np.intp))
    values = by(X) if callable(by) else tables.take_columns(tables.as_table(X), by)
    return Subgroups.of(values, n_rows, "by")


def find_subgroups(by: Any, X: Any) -> Subgroups:
    """As `read_subgroups`, for rows that will set a threshold for each."""
    subgroups = read_subgroups(by, X)
    if len(subgroups.names) > MAX_SUBGROUPS:
        raise ValueError(
            f"by gives {len(subgroups.names):,} subgroups, such as "
            f"{listing(subgroups.names, 3)}, and the limit is {MAX_SUBGROUPS:,}. Pass "
            "a function that sorts the values into bands. For clusters of dependent "
            "rows, pass groups to fit instead."
        )
    return subgroups


def require_stable(by: Any, X: Any, names: list[Any], codes: NDArray) -> None:
    """Refuse a `by` that sorts these rows otherwise than it did among all rows."""
    alone = read_subgroups(by, X).among(names)
    if n_moved := np.count_nonzero(alone != codes):
        raise ValueError(
            f"by puts {n_moved} rows in another subgroup when it sees them in "
            "another batch, so no bound would hold for new rows. It must judge "
            "each row by itself: compare with a fixed number, not a median of X."
        )
