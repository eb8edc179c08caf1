"""What one column was like in training, and where its cells put a row."""

from dataclasses import dataclass, field
from datetime import date, time, timedelta
from hashlib import blake2b
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._core.tables import distinct

# The commonest categories of a column get an axis each. The others share its origin.
_MAX_AXES = 16
# A column with a larger share of one-off values holds ids or free text.
_FREE_TEXT = 0.5
# The share at each end that is left out of a column's spread, in case it is garbage.
_TAIL = 0.002
# No cell is more standard deviations away than this, so that its square stays exact.
_FARTHEST = 1e6


class Cells(NamedTuple):
    """A column as numbers, and as keys that are the same in any process."""

    #: NaN for a gap, and for what is no number.
    numbers: NDArray
    is_gap: NDArray
    #: Hashes of the cells, or None if the dtype is numeric. That of a date is 0.
    keys: NDArray | None

    @classmethod
    def read(cls, column: NDArray, as_categories: bool) -> "Cells":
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
        floats = [v if isinstance(v, Number) else np.nan for v in values]
        return cls(
            np.array(floats, dtype=np.float64)[codes],
            np.array([value is None for value in values])[codes],
            np.array(list(map(_key, values)), dtype=np.int64)[codes],
        )


def _key(value: Any) -> int:
    if isinstance(value, date | time | timedelta):
        return 0
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    digest = blake2b(repr(value).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass
class Column:
    """A column whose values say nothing, such as dates. Only its gaps count."""

    has_gaps: bool
    #: The chance that an ordinary new row is odd here for an unseen category.
    unseen_rate: float = field(default=0.0, kw_only=True)

    def place(self, cells: Cells) -> list[NDArray]:
        """Return the rows' coordinates on this column's axes."""
        return [cells.is_gap] * self.has_gaps

    def is_odd(self, cells: Cells) -> NDArray:
        """Mark the cells of a kind that training never had."""
        return cells.is_gap & (not self.has_gaps)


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
                distance = np.nan_to_num((cells.numbers - self.mean) / self.spread)
            axes.append(distance.clip(-_FARTHEST, _FARTHEST))
        return axes

    def is_odd(self, cells: Cells) -> NDArray:
        fine = np.isfinite(cells.numbers)
        if not self.spread:
            fine &= np.isclose(cells.numbers, self.mean, rtol=1e-6, atol=1e-12)
        fine |= np.isnan(cells.numbers) if self.has_text else cells.is_gap
        return super().is_odd(cells) | ~fine


@dataclass
class Categories(Column):
    """Two rows of different common categories are a distance of about 1 apart."""

    common: NDArray
    #: A rarer category lies a little further out, so that few distances tie.
    lengths: NDArray
    #: Every category, or None if an unseen one is nothing unusual.
    known: Any

    def place(self, cells: Cells) -> list[NDArray]:
        axes = zip(self.common, self.lengths, strict=True)
        return [length * (cells.keys == key) for key, length in axes]

    def is_odd(self, cells: Cells) -> NDArray:
        odd = super().is_odd(cells)
        if self.known is not None and cells.keys is not None:
            odd |= ~np.isin(cells.keys, self.known)
        return odd


def describe(cells: Cells, is_categorical: bool) -> Column:
    """Learn what a column of the training rows is like."""
    has_gaps, present = bool(cells.is_gap.any()), ~cells.is_gap
    if not present.any():
        return Column(has_gaps)
    text_share = np.isnan(cells.numbers[present]).mean()
    if cells.keys is None or (text_share < 0.5 and not is_categorical):
        values = cells.numbers[np.isfinite(cells.numbers)]
        return _describe_numbers(values, has_gaps, bool(text_share))
    keys, first, counts = np.unique(cells.keys, return_index=True, return_counts=True)
    # Good and Turing: a new row is unseen about as often as an old one is the only one.
    unseen_rate = float((counts[present[first]] == 1).sum() / len(present))
    if unseen_rate > _FREE_TEXT * present.mean() or not cells.keys[present].any():
        return Column(has_gaps)
    common = np.lexsort((first, -counts))[:_MAX_AXES]
    lengths = np.sqrt(0.5) * (counts[common] / counts.max()) ** -0.05
    return Categories(has_gaps, keys[common], lengths, keys, unseen_rate=unseen_rate)


def _describe_numbers(values: NDArray, has_gaps: bool, has_text: bool) -> Column:
    if not values.size:
        return Column(has_gaps)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if low < high:
        values = values.clip(low, high)
    spread = float(values.std()) if np.ptp(values) else 0.0
    return Numbers(has_gaps, float(values.mean()), spread, has_text)
