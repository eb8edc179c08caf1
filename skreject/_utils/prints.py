"""A number for each row, by which it is recognised when it comes back.

It is the same for an array, a frame and a sparse matrix, and in either precision.
Unlike a row's coin, it ignores no column for being small beside another. Stored models
rely on every step here.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._utils import tables

# Pieces of so many cells stay in the processor's cache.
_PIECE = 2**16
# Cells of these types can be keys of a dict, so each distinct one is read once.
_SIMPLE = str, bytes, Real, date, timedelta, type(None)
# Another object may get the address of one that is gone.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def row_prints(X: Any) -> NDArray:
    """Return a number in [0, 1) for each row, which only equal rows share."""
    if sparse.issparse(X):
        X = tables.as_table(X)
        cells = sparse.csr_array((_number_bits(X.data), X.indices, X.indptr), X.shape)
        total = cells @ _weights(X.shape[1])
    else:
        blocks = _blocks(X)
        widths = np.cumsum([block.shape[1] for block in blocks])
        weights = np.split(_weights(widths[-1]), widths[:-1])
        total = sum(map(_weigh, blocks, weights))
    return np.asarray((total >> np.uint64(11)) * 2.0**-53)


def hash_words(words: Iterable[str]) -> NDArray:
    """Return 64 bits for each text, which are the same in any process."""
    encoded = (word.encode(errors="surrogatepass") for word in words)
    digests = b"".join(blake2b(word, digest_size=8).digest() for word in encoded)
    return np.frombuffer(digests, dtype="<u8")


def _weights(width: int) -> NDArray:
    """A row's print is the sum of its cells' bits times these, modulo 2**64."""
    # NumPy promises that this generator's raw stream stays as it is.
    return np.random.PCG64(0).random_raw(width) | np.uint64(1)


def _blocks(X: Any) -> list[NDArray]:
    """Return X as matrices of neighbouring columns, each of one dtype."""
    if tables.headers(X):
        return [column.reshape(len(column), -1) for column in tables.each_column(X)]
    if isinstance(X, list | tuple) and X and hasattr(X[0], "__array_interface__"):
        is_even = len({np.shape(row) for row in X}) == 1
        X = np.asarray(X) if is_even else np.fromiter(X, dtype=object)
    cells = tables.as_array(X)
    cells = cells.reshape(len(cells), int(np.prod(cells.shape[1:])))
    return [cells] if cells.dtype.kind in "biuf" else list(cells.T[:, :, None])


def _weigh(block: NDArray, weights: NDArray) -> NDArray:
    if block.dtype.kind not in "biuf":
        return np.column_stack([_cell_bits(column) for column in block.T]) @ weights
    pieces = np.array_split(block, block.size // _PIECE + 1)
    return np.concatenate([_number_bits(piece) @ weights for piece in pieces])


def _number_bits(values: NDArray) -> NDArray:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    single += 0  # Minus zero becomes zero, which adds nothing, as in a sparse matrix.
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32).astype(np.uint64)


def _cell_bits(column: NDArray) -> NDArray:
    kinds = set(map(type, column)) if column.dtype.kind == "O" else {str}
    if kinds <= {float, bool}:
        return _number_bits(column)
    if column.dtype.kind == "c" or not all(issubclass(k, _SIMPLE) for k in kinds):
        return _bits_of_each(column.tolist())
    values, codes = tables.distinct(column)
    return _bits_of_each(values)[codes]


def _bits_of_each(cells: list[Any]) -> NDArray:
    numbers = [np.nan if tables.is_missing(cell) else cell for cell in cells]
    is_number = np.array([_fits_a_float(cell) for cell in numbers], dtype=bool)
    every = np.fromiter(numbers, dtype=object)
    bits = np.empty(len(cells), dtype=np.uint64)
    bits[is_number] = _number_bits(every[is_number])
    bits[~is_number] = hash_words(map(_spell, every[~is_number]))
    return bits


def _fits_a_float(cell: Any) -> bool:
    return isinstance(cell, Real) and not (
        type(cell) is int and cell.bit_length() > 999
    )


def _spell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Mapping):
        return str(sorted((str(key), _spell(value)) for key, value in cell.items()))
    if isinstance(cell, set | frozenset):
        return str(sorted(map(_spell, cell)))
    if hasattr(cell, "__array_interface__") and np.asarray(cell).dtype.kind != "O":
        return blake2b(np.asarray(cell).tobytes()).hexdigest()
    return _ADDRESS.sub("", str(cell))
