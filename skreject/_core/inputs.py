"""Checks of X, y and weights, and row access that leaves X as it is."""

from collections.abc import Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data


def listing(values: Any, limit: int = 8) -> str:
    """Write the first few values for a message."""
    shown = [plain(value) for value in values[:limit]]
    rest = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(map(repr, shown)) + rest


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into a Python one."""
    return value.item() if isinstance(value, np.generic) else value


def is_missing(value: Any) -> bool:
    """Tell whether a cell is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA has no truth value.
        return True
    except ValueError:  # The cell holds an array.
        return False


def is_frame(X: Any) -> bool:
    """Tell whether X is a data frame, of any library."""
    # An Arrow table has `columns` too, but they are the data and not the names.
    return hasattr(X, "columns") and not hasattr(X, "column_names")


def count_rows(X: Any) -> int:
    """Count the rows of anything that a classifier may take."""
    if len(getattr(X, "shape", ())) > 0:
        return int(X.shape[0])
    if hasattr(X, "__array__"):
        return len(np.asarray(X))
    if not isinstance(X, Sequence) or isinstance(X, str):
        raise TypeError(
            f"X must hold one entry a row, such as an array, a data frame or a "
            f"list, got {type(X).__name__}."
        )
    return len(X)


def take_rows(X: Any, rows: NDArray) -> Any:
    """Select rows by position, keeping the kind of container."""
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if not hasattr(X, "__getitem__"):
        X = np.asarray(X)
    return _safe_indexing(X, rows)


def take_metadata(values: dict[str, Any], rows: NDArray, n_rows: int) -> dict[str, Any]:
    """Select rows of those values that have an entry for each of `n_rows`."""

    def cut(value: Any) -> Any:
        sized = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        return (
            take_rows(value, rows) if sized and count_rows(value) == n_rows else value
        )

    return {name: cut(value) for name, value in values.items()}


def _as_array(values: Any) -> NDArray:
    """As np.asarray, but numbers that stand among text stay numbers."""
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        mixed = np.asarray(values, dtype=object)
        if not all(isinstance(value, str) for value in mixed.flat):
            return mixed
    return array


def as_labels(values: Any, name: str) -> NDArray:
    """Return labels as a vector."""
    labels = _as_array(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} must hold one label a row, got shape {labels.shape}.")
    return labels


def check_target(y: Any, n_rows: int) -> NDArray:
    """Return the class labels given to `fit` as a vector."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    y = _as_array(y)
    if y.dtype.kind == "O":
        missing = [row for row, label in enumerate(y.flat) if is_missing(label)]
        if missing:
            raise ValueError(
                f"y has no label (NaN or None) in rows {listing(missing)}. "
                "Drop those rows or label them."
            )
        others = list(dict.fromkeys(v for v in y.flat if not isinstance(v, str)))
        if others and any(isinstance(label, str) for label in y.flat):
            raise ValueError(
                f"Unknown label type: y mixes text and numbers ({listing(others)}). "
                "Use one kind."
            )
        if all(isinstance(plain(label), Real) for label in others):
            # pandas before 2.2 hands over its nullable numbers as objects.
            y = np.array(y.tolist()) if others else y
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


def without_duplicates(X: Any) -> Any:
    """Return X with one entry a cell, if it is a CSR matrix. Row norms need that."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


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


def column_names(X: Any) -> list[str] | None:
    """Return a frame's column names, if all are text.

    scikit-learn 1.8 does not recognise newer polars frames, so we read names ourselves.
    """
    if is_frame(X) and all(isinstance(name, str) for name in X.columns):
        return list(X.columns)
    return None


def record_columns(estimator: Any, X: Any) -> None:
    """Set `feature_names_in_`, if X has names."""
    if names := column_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def check_columns(estimator: Any, X: Any) -> bool:
    """Refuse columns that are not those of `fit`. Return whether both have names."""
    given = column_names(X)
    if given is None or not hasattr(estimator, "feature_names_in_"):
        return False
    expected = estimator.feature_names_in_.tolist()
    # LightGBM reports the spaces in its names as underscores.
    if given == expected or [name.replace(" ", "_") for name in given] == expected:
        return True
    # scikit-learn's checks require this wording.
    message = "The feature names should match those that were passed during fit.\n"
    for title, names in (
        ("unseen at fit time", set(given) - set(expected)),
        ("seen at fit time, yet now missing", set(expected) - set(given)),
    ):
        if names:
            message += f"Feature names {title}:\n"
            message += "".join(f"- {name}\n" for name in sorted(names)[:10])
    if set(given) == set(expected):
        moved = [a for a, b in zip_longest(given, expected) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Out of place: {listing(moved)}. "
    raise ValueError(message + "Pass X[list(model.feature_names_in_)].")


def validate_input(estimator: Any, X: Any, *, reset: bool, **options: Any) -> Any:
    """As `validate_data`, with our reading of the column names.

    X is converted only if there are `options` for `check_array`.
    """
    if not reset and check_columns(estimator, X):
        return (
            check_array(X, estimator=estimator, input_name="X", **options)
            if options
            else X
        )
    checked = validate_data(
        estimator, X, reset=reset, skip_check_array=not options, **options
    )
    if reset:
        record_columns(estimator, X)
    return checked
