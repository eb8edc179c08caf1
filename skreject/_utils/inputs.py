"""Checks of weights, of the order of rows, and of the columns that a user names."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.params import is_integer, refuse
from skreject._utils.tables import (
    are_reordered,
    as_table,
    headers,
    plain,
)


def listing(values: Any, limit: int = 8) -> str:
    """Write the first few values for a message."""
    shown = [plain(value) for value in values[:limit]]
    rest = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(map(repr, shown)) + rest


def check_weights(sample_weight: Any, n_rows: int) -> NDArray | None:
    """Return finite, non-negative weights that are not all zero, or None."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), got {weights.shape}."
        )
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise ValueError(
            f"sample_weight must be finite and not negative, but rows {listing(bad)} "
            f"have {listing(weights[bad])}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return weights


def check_selection(name: str, columns: Any, others: str = "") -> list[Any]:
    """Return one column's name or position, or several, as a list."""
    is_many = isinstance(columns, list | tuple | range) or np.ndim(columns) == 1
    chosen = [plain(each) for each in columns] if is_many else [plain(columns)]
    if not chosen or not all(isinstance(c, str) or is_integer(c) for c in chosen):
        expected = f"{others}a column's name or position, or a list of them"
        raise refuse(name, expected, columns)
    if len(set(chosen)) < len(chosen):
        raise ValueError(
            f"{name} lists a column twice: {listing(chosen)}. It takes the names of "
            "columns, not their values. Anything per row travels in X."
        )
    return chosen


def find_columns(name: str, columns: Any, X: Any) -> list[int]:
    """Return the positions in X of the columns that a parameter names."""
    labels = headers(X)
    shape = as_table(X).shape
    found = []
    width = shape[1] if len(shape) == 2 else 0
    for column in check_selection(name, columns):
        if isinstance(column, str) and labels.count(column) == 1:
            found.append(labels.index(column))
        elif isinstance(column, str) or not -width <= column < width:
            has = f"the columns {listing(labels)}" if labels else f"shape {shape}"
            way_out = "" if labels else " Give it a data frame, or give positions."
            if isinstance(column, str):
                way_out += (
                    " If steps before it in a Pipeline change the columns, move those "
                    "inside it, in a Pipeline with the classifier."
                )
            raise ValueError(
                f"{name} asks for the column {column!r}, but X has {has}.{way_out}"
            )
        elif column in labels and labels[column] != column:
            raise ValueError(
                f"{name} has {column}, which is one column's position and another's "
                "label. Give the columns text names."
            )
        else:
            found.append(column % width)
    return found


def refuse_weights(estimator: Any, sample_weight: Any, n_rows: int) -> None:
    """Refuse rows that would not all count alike, in a promise that counts rows."""
    weights = check_weights(sample_weight, n_rows)
    if weights is not None and np.ptp(weights) > 0:
        raise ValueError(
            f"{type(estimator).__name__} cannot take sample_weight: its guarantee "
            "counts independent, unweighted rows. Fit the classifier with weights "
            "yourself, freeze it, and fit the wrapper on other rows."
        )


def require_one_order(**arguments: Any) -> None:
    """Refuse pandas objects that have the same index, but in another order."""
    indexed = {name: each for name, each in arguments.items() if hasattr(each, "loc")}
    for first, second in combinations(indexed, 2):
        if are_reordered(indexed[first], indexed[second]):
            raise ValueError(
                f"{first} and {second} have the same index in another order, and rows "
                f"are paired by position. To pair them by index, pass {second}.loc["
                f"{first}.index]. If the positions are right, pass {second}.to_numpy()."
            )
