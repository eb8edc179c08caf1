"""Checks of y, weights and the names of X's columns."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skreject._utils.params import is_integer, refuse
from skreject._utils.tables import (
    as_array,
    as_table,
    headers,
    is_missing,
    plain,
)

_ONE_LABEL = (
    "Binary and multiclass targets are supported, and multilabel or multi-output ones "
    "are not: take one column at a time."
)


def listing(values: Any, limit: int = 8) -> str:
    """Write the first few values for a message."""
    shown = [plain(value) for value in values[:limit]]
    rest = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(map(repr, shown)) + rest


def _label_array(values: Any) -> NDArray:
    """As `as_array`, but a list of one kind of label gets that kind's dtype."""
    labels = as_array(values)
    is_list = isinstance(values, list | tuple)
    if is_list and len({isinstance(label, str) for label in labels.flat}) < 2:
        return np.asarray(values)
    return labels


def as_labels(values: Any, name: str, n_rows: int | None = None) -> NDArray:
    """Return labels as a vector, of `n_rows` if that is given."""
    labels = _label_array(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        hint = f" {_ONE_LABEL}" if labels.ndim == 2 and name.startswith("y") else ""
        raise ValueError(
            f"{name} must hold one label a row, got shape {labels.shape}.{hint}"
        )
    if n_rows not in (None, len(labels)):
        raise ValueError(f"{name} has {len(labels)} entries for {n_rows} rows.")
    return labels


def _are_plain_labels(y: NDArray, n_rows: int) -> bool:
    """Tell whether scikit-learn's checks would pass, which every fold would repeat."""
    is_vector = y.shape == (n_rows,) and y.dtype.kind in "biuU"
    # With more classes, they warn that y may be the target of a regression.
    return is_vector and 0 < len(np.unique(y)) <= n_rows // 2


def check_target(y: Any, n_rows: int) -> NDArray:
    """Return the class labels given to `fit` as a vector."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    y = _label_array(y)
    if _are_plain_labels(y, n_rows):
        return np.ascontiguousarray(y)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(f"y should be a 1d array, got shape {y.shape}. {_ONE_LABEL}")
    if y.dtype.kind == "O":
        missing = [row for row, label in enumerate(y.flat) if is_missing(label)]
        if missing:
            raise ValueError(
                f"y has no label (NaN or None) in rows {listing(missing)}. "
                "Label them, or drop them. For a guarantee, dropping the hard rows "
                "would void it, so count those as errors."
            )
        others = list(dict.fromkeys(v for v in y.flat if not isinstance(v, str)))
        if others and any(isinstance(label, str) for label in y.flat):
            raise ValueError(
                f"Unknown label type: y mixes text and numbers ({listing(others)}). "
                "Use one kind."
            )
        if others and all(isinstance(plain(label), Real) for label in others):
            y = np.array(y.tolist())  # pandas before 2.2 gives Int64 as objects.
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)} labels.")
    if n_rows == 0:
        raise ValueError("X has 0 samples. A fit needs rows of at least two classes.")
    check_classification_targets(y)
    return y


def codes_by_appearance(y: NDArray) -> NDArray:
    """Number the classes as they first appear, which no renaming can change."""
    _, first, codes = np.unique(y, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def require_two_classes(classes: NDArray, where: str = "y") -> None:
    """Refuse a training set that has nothing to tell apart."""
    if len(classes) < 2:
        raise ValueError(
            f"{where} has only one class, {listing(classes)}. A fit needs at least two."
        )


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
