"""What one column was like in training, and where its cells put a row."""

from dataclasses import dataclass, field
from datetime import date, time, timedelta
from hashlib import blake2b
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.details import quote
from skreject._utils.tables import distinct, spelled_number

# The commonest categories of a column get an axis each. The others share its origin.
_MAX_AXES = 16
# A column with a larger share of one-off values holds ids or free text.
_FREE_TEXT = 0.5
# The share at each end that is left out of a column's spread, in case it is garbage.
_TAIL = 0.002
# No cell is more standard deviations away than this, so that its square stays exact.
_FARTHEST = 1e6
# Numbers that differ by less than this share are one constant, but for rounding.
_ROUNDING = 1e-9
_TRUTH_VALUES = {"False": 0.0, "True": 1.0}


class Cells(NamedTuple):
    """A column as numbers, and as keys that are the same in any process."""

    #: NaN for a gap, and for what neither is nor spells a number.
    numbers: NDArray
    is_gap: NDArray
    #: Hashes of the cells, or None if the dtype is numeric. That of a date is 0.
    keys: NDArray | None
    #: The length of each cell that is text of digits only, as codes are, or else 0.
    digits: NDArray | None = None

    @classmethod
    def read(
        cls, column: NDArray, as_categories: bool, known: NDArray | None = None
    ) -> "Cells":
        """Of the ways to spell a cell, prefer one whose key is `known`."""
        if column.dtype.kind in "biuf" and not as_categories:
            numbers = column.astype(np.float64)
            return cls(numbers, np.isnan(numbers), None)
        if column.dtype.kind in "mM":
            dates = np.zeros(len(column), dtype=np.int64)
            return cls(np.full(len(column), np.nan), np.isnat(column), dates)
        try:
            values, codes = distinct(column)
        except TypeError as error:
            raise TypeError(
                "Each cell of the argument must be a string or a number, or missing: "
                f"{error}. Leave such columns out with a ColumnTransformer."
            ) from None
        keys = np.array(list(map(_key, values)), dtype=np.int64)
        if known is not None:
            for place in np.flatnonzero(~np.isin(keys, known)):
                keys[place] = _known_key(values[place], known)
        digits = [len(v) if isinstance(v, str) and v.isdigit() else 0 for v in values]
        cells = cls(
            np.array(list(map(_number, values)), dtype=np.float64),
            np.array([value is None for value in values]),
            keys,
            np.array(digits),
        )
        return cells.take(codes)

    def take(self, rows: NDArray) -> "Cells":
        parts: Any = (None if part is None else part[rows] for part in self)
        return Cells(*parts)

    @property
    def identities(self) -> NDArray:
        """Numbers of eight bytes, which are equal for equal cells."""
        return self.numbers if self.keys is None else self.keys


def _number(value: Any) -> Any:
    """One odd cell in a CSV file turns its whole column into text, so read text too."""
    if isinstance(value, str):
        return _TRUTH_VALUES.get(value, spelled_number(value))
    return value if isinstance(value, Number) else np.nan


def _key(value: Any) -> int:
    is_period = hasattr(value, "to_timestamp")
    if is_period or isinstance(value, date | time | timedelta):
        return 0
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    return _digest(value)


def _digest(value: Any) -> int:
    digest = blake2b(repr(value).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _known_key(value: Any, known: NDArray) -> int:
    """Return the key of a value as it is, as a number or as text, if any is known."""
    number = _number(value)
    keys = [_digest(value)]
    if not np.isnan(float(number)):
        keys += [_key(number), _key(str(value)), _key(str(value).removesuffix(".0"))]
    return next((key for key in keys if key in known), _key(value))


@dataclass
class Column:
    """A column whose values say nothing, such as dates. Only its gaps count."""

    has_gaps: bool
    #: The chance that an ordinary new row is odd here for an unseen category.
    unseen_rate: float = field(default=0.0, kw_only=True)

    def read(self, values: NDArray) -> Cells:
        return Cells.read(values, as_categories=False)

    def place(self, cells: Cells) -> list[NDArray]:
        """Return the rows' coordinates on this column's axes."""
        return [cells.is_gap] * self.has_gaps

    def is_odd(self, cells: Cells) -> NDArray:
        """Mark the cells of a kind that training never had."""
        return cells.is_gap & (not self.has_gaps)

    def in_words(self, values: NDArray, cells: Cells, is_high: NDArray) -> NDArray:
        """Say what is strange about cells that are odd or far, unless they are gaps."""
        return np.full(len(values), "filled in, unlike in similar rows", dtype=object)


@dataclass
class Numbers(Column):
    """An axis in standard deviations, with a gap at the mean."""

    mean: float
    #: 0 for a constant.
    spread: float
    #: Whether training had text among the numbers, such as "?" for a gap.
    has_text: bool

    def place(self, cells: Cells) -> list[NDArray]:
        axes = [np.isnan(cells.numbers)] * (self.has_gaps or self.has_text)
        if self.spread:
            with np.errstate(over="ignore"):
                distance = (cells.numbers - self.mean) / self.spread
            distance[np.isnan(distance)] = 0
            axes.append(np.maximum(np.minimum(distance, _FARTHEST), -_FARTHEST))
        return axes

    def is_odd(self, cells: Cells) -> NDArray:
        fine = np.isfinite(cells.numbers)
        if not self.spread:
            fine &= np.isclose(cells.numbers, self.mean, rtol=1e-6, atol=1e-12)
        fine |= np.isnan(cells.numbers) if self.has_text else cells.is_gap
        return super().is_odd(cells) | ~fine

    def in_words(self, values: NDArray, cells: Cells, is_high: NDArray) -> NDArray:
        words = super().in_words(values, cells, is_high)
        if self.spread:
            words = np.array(["unusually low", "unusually high"], object)[1 * is_high]
        words[self.is_odd(cells)] = "changed from a constant"
        words[np.isinf(cells.numbers)] = "infinite"
        is_text = np.isnan(cells.numbers)
        words[is_text] = _quote_each(values[is_text]) + " is not a number"
        return words


@dataclass
class Categories(Column):
    """Two rows of different common categories are a distance of about 1 apart."""

    common: NDArray
    #: A rarer category lies a little further out, so that few distances tie.
    lengths: NDArray
    #: Every category, or None if an unseen one is nothing unusual.
    known: Any

    def read(self, values: NDArray) -> Cells:
        known = self.common if self.known is None else self.known
        return Cells.read(values, as_categories=True, known=known)

    def place(self, cells: Cells) -> list[NDArray]:
        axes = zip(self.common, self.lengths, strict=True)
        return [length * (cells.keys == key) for key, length in axes]

    def is_odd(self, cells: Cells) -> NDArray:
        odd = super().is_odd(cells)
        if self.known is not None and cells.keys is not None:
            odd |= ~np.isin(cells.keys, self.known)
        return odd

    def in_words(self, values: NDArray, cells: Cells, is_high: NDArray) -> NDArray:
        words = _quote_each(values)
        is_new = self.is_odd(cells)
        words[is_new] = "new category " + words[is_new]
        words[~is_new] += " is unusual for such a row"
        return words


def _quote_each(values: NDArray) -> NDArray:
    found, codes = distinct(values)
    return np.array(list(map(quote, found)), dtype=object)[codes]


def describe(cells: Cells, is_categorical: bool) -> Column:
    """Learn what a column of the training rows is like."""
    has_gaps = bool(cells.is_gap.any())
    present = cells.take(np.flatnonzero(~cells.is_gap))
    if not present.numbers.size:
        return Column(has_gaps)
    word_share = np.isnan(present.numbers).mean()
    is_coded = is_categorical or word_share >= 0.5 or _are_codes(present)
    if cells.keys is None or not is_coded:
        values = present.numbers[np.isfinite(present.numbers)]
        return _describe_numbers(values, has_gaps, bool(word_share))
    n_one_offs = _count_one_offs(present.identities)
    if n_one_offs > _FREE_TEXT * len(present.numbers) or not present.identities.any():
        return Column(has_gaps)
    keys, first, counts = np.unique(cells.keys, return_index=True, return_counts=True)
    common = np.lexsort((first, -counts))[:_MAX_AXES]
    lengths = np.sqrt(0.5) * (counts[common] / counts.max()) ** -0.05
    # Good and Turing: a new row is unseen about as often as an old one is the only one.
    unseen_rate = n_one_offs / len(cells.keys)
    return Categories(has_gaps, keys[common], lengths, keys, unseen_rate=unseen_rate)


def _count_one_offs(keys: NDArray) -> int:
    return int((np.unique(keys, return_counts=True)[1] == 1).sum())


def _are_codes(cells: Cells) -> bool:
    """Tell whether all cells are digits kept as text, which recur or have one width."""
    if cells.digits is None or not cells.digits.all():
        return False
    recur = _count_one_offs(cells.identities) <= _FREE_TEXT * len(cells.digits)
    return recur or not np.ptp(cells.digits)


def _describe_numbers(values: NDArray, has_gaps: bool, has_text: bool) -> Column:
    if not values.size:
        return Column(has_gaps)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if low < high:
        values = values.clip(low, high)
    is_constant = np.ptp(values) <= _ROUNDING * np.abs(values).max()
    spread = 0.0 if is_constant else float(values.std())
    return Numbers(has_gaps, float(values.mean()), spread, has_text)
