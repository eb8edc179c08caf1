"""A coin for each row that depends on nothing but the row's values and a seed.

Each cell is reduced to 64 bits, the same for an array, a frame and a sparse
matrix. A row's hash is the sum of its cells' mixed bits, and a zero adds nothing.
Stored models rely on every constant here.
"""

import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._utils import tables
from skreject._utils.tables import count_rows, take_rows

# A value this small beside its row's largest is the rounding error of a zero.
_NOISE = 1e-12
# From IEEE 754, in single precision: a quiet NaN, and the bits of the mantissa.
_NAN_BITS = 0x7FC00000
_MANTISSA = 23
# A sample that shows to within a point what share of the rows are distinct.
_PRECISION_ROWS = 2000
# A value this near to a whole number is one, but for rounding.
_NEARLY_WHOLE = 1e-6


class Reading(NamedTuple):
    """How closely a number is read."""

    #: The bits of the mantissa that count.
    precision: int = _MANTISSA
    #: Whether a whole number that needs more is still read exactly, as an id must be.
    keeps_ids: bool = False


def row_coins(X: Any, seed: int, reading: Reading) -> NDArray:
    """Return a number in [0, 1) for each row."""
    rows = np.arange(count_rows(X))
    size = _batch_size(X)
    if len(rows) > size:
        batches = np.split(rows, rows[size::size])
        return np.concatenate(
            [row_coins(take_rows(X, b), seed, reading) for b in batches]
        )
    n_rows = len(rows)
    total = np.zeros(n_rows, dtype=np.uint64)
    if sparse.issparse(X):
        cells = sparse.coo_array(X, copy=True)
        cells.sum_duplicates()
        values = cells.data.astype(np.float64)
        largest = np.zeros(n_rows)
        np.maximum.at(largest, cells.row, _size(values))
        bits = _number_bits(values, largest[cells.row], reading)
        np.add.at(total, cells.row, _cell_hash(bits, cells.col))
    else:
        blocks = [_split_text(block) for block in _blocks(X)]
        largest = np.max([_size(v).max(axis=1, initial=0) for v, _ in blocks], axis=0)
        start = 0
        for values, text in blocks:
            bits = _number_bits(values, largest[:, None], reading) | text
            columns = start + np.arange(values.shape[1])
            total += _cell_hash(bits, columns).sum(axis=1, dtype=np.uint64)
            start += values.shape[1]
    mixed = _mix(total ^ _mix(np.array([seed + 1], dtype=np.uint64)))
    return (mixed >> np.uint64(11)) * 2.0**-53


def fingerprints(X: Any, without: list[int] | None = None) -> NDArray:
    """Return a number for each row, which only rows of the same values share."""
    return coins_without(X, without or [], 0, Reading())


def choose_precision(X: Any, rows: NDArray) -> int:
    """Return the fewest mantissa bits that still tell these rows apart.

    The fewer bits are read, the less often does a transformer's rounding, which
    differs between one row and a batch, reach the coin.
    """
    X = take_rows(X, rows[: min(_batch_size(X), _PRECISION_ROWS)])
    distinct = len(np.unique(fingerprints(X)))
    for precision in (7, 15):
        if len(np.unique(row_coins(X, 0, Reading(precision)))) >= 0.9 * distinct:
            return precision
    return _MANTISSA


def _batch_size(X: Any) -> int:
    """Return a number of rows whose cells take little memory, even for images."""
    width = 1 if sparse.issparse(X) else math.prod(getattr(X, "shape", ())[1:])
    return max(2**21 // max(width, 1), 64)


def _blocks(X: Any) -> list[NDArray]:
    """Return X as matrices of neighbouring columns, each of one dtype."""
    parts = tables.each_column(X) if tables.headers(X) else [tables.as_array(X)]
    return [part.reshape(len(part), -1) for part in parts]


def _split_text(block: NDArray) -> tuple[NDArray, NDArray]:
    """Return the numbers, and the bits of all else. Each is 0 where the other is."""
    if block.dtype.kind in "mM":
        block = block.astype(f"{block.dtype.kind}8[us]")
    values, is_text = tables.as_numbers(block)
    words = (
        _spell(tables.plain(cell)).encode(errors="replace") for cell in block[is_text]
    )
    digests = b"".join(blake2b(word, digest_size=8).digest() for word in words)
    text = np.zeros(block.shape, dtype=np.uint64)
    values[is_text] = 0
    text[is_text] = np.frombuffer(digests, dtype="<u8")
    return values, text


def _spell(cell: Any) -> str:
    if isinstance(cell, Mapping):
        return str(sorted((str(key), _spell(value)) for key, value in cell.items()))
    if isinstance(cell, set | frozenset):
        return str(sorted(map(_spell, cell)))
    if isinstance(cell, list | tuple | np.ndarray):
        return str([_spell(item) for item in cell])
    return str(cell)


def _size(values: NDArray) -> NDArray:
    return np.where(np.isfinite(values), np.abs(values), 0.0)


def _number_bits(values: NDArray, largest: NDArray, reading: Reading) -> NDArray:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    bits = single.view(np.uint32).astype(np.uint64)
    if dropped := _MANTISSA - reading.precision:
        # Round to nearest, which keeps whole numbers far from a boundary.
        bits = (bits + np.uint64(1 << dropped - 1)) >> np.uint64(dropped)
    bits[(single == 0) | (np.abs(values) <= _NOISE * largest)] = 0
    bits[np.isnan(single)] = _NAN_BITS
    if reading.keeps_ids:
        whole = np.rint(_size(values))
        is_id = whole > 2**reading.precision
        is_id &= np.abs(_size(values) - whole) <= _NEARLY_WHOLE
        bits[is_id] = np.rint(values[is_id]).view(np.uint64)
    return bits


def _cell_hash(bits: NDArray, columns: NDArray) -> NDArray:
    salt = _mix(columns.astype(np.uint64) + np.uint64(1))
    return np.where(bits == 0, np.uint64(0), _mix(bits ^ salt))


def _mix(bits: NDArray) -> NDArray:
    """Spread every input bit over the output, with SplitMix64's constants."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def coins_without(X: Any, columns: list[int], seed: int, reading: Reading) -> NDArray:
    """As `row_coins`, blind to these columns. With no others, all rows are alike."""
    if columns:
        X = tables.as_table(X)
        width = X.shape[1] if len(X.shape) == 2 else 1
        others = [position for position in range(width) if position not in columns]
        if not others:
            return np.zeros(count_rows(X))
        X = tables.take_columns(X, others)
    return row_coins(X, seed, reading)
