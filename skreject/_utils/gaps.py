"""Finding the missing cells of X, whatever holds it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._utils.tables import as_array, each_column, headers, is_missing


def find_gaps(X: Any) -> Any:
    """Return a mask of X's missing cells, which may be sparse, or None for no gap."""
    if sparse.issparse(X):
        X = X.tocsr()
        if not np.isnan(X.data).any():
            return None
        return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), X.shape)
    if type(X) is np.ndarray and X.dtype.kind == "f":
        # A maximum is NaN if any cell is, and needs no mask.
        if not math.isnan(np.maximum.reduce(X, axis=None, initial=0)):
            return None
        gaps = np.isnan(X).reshape(len(X), -1)
    elif headers(X) and hasattr(X, "isna"):
        gaps = X.isna().to_numpy()
    elif headers(X):
        gaps = np.column_stack([_gaps_in(column) for column in each_column(X)])
    else:
        gaps = _gaps_in(_as_cells(X))
        gaps = gaps.reshape(len(gaps), gaps[:1].size)
    return gaps if gaps.any() else None


def _as_cells(X: Any) -> NDArray:
    """Rows that are no lists of one length, such as documents, are one cell each."""
    if hasattr(X, "__array__"):
        return as_array(X)
    rows = list(X) if isinstance(X, list | tuple) else []
    are_lists = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    if are_lists and len(set(map(_outline, rows))) == 1:
        return as_array(rows)
    return np.fromiter(rows, dtype=object)


def _outline(row: Any) -> tuple[int, ...]:
    return row.shape if isinstance(row, np.ndarray) else (len(row),)


def _gaps_in(cells: NDArray) -> NDArray:
    if cells.dtype.kind in "fcmM":
        return np.isnan(cells)
    if cells.dtype.kind != "O":
        return np.zeros(cells.shape, dtype=bool)
    return np.fromiter(map(is_missing, cells.flat), dtype=bool).reshape(cells.shape)
