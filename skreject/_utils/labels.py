"""Reading labels, and finding them among the classes."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skreject._utils.inputs import listing
from skreject._utils.tables import (
    as_array,
    is_missing,
    plain,
)


def find_marker(labels: NDArray, marker: Any) -> NDArray:
    """Return a mask of the labels that are the marker, which may be NaN."""
    if marker is None:
        return np.zeros(len(labels), dtype=bool)
    if is_missing(marker):
        return find_missing(labels)
    if labels.dtype.kind != "O" and isinstance(marker, str) != (
        labels.dtype.kind in "UT"
    ):
        return np.zeros(len(labels), dtype=bool)
    return np.asarray(labels == marker, dtype=bool)


def find_missing(labels: NDArray) -> NDArray:
    """Return a mask of the labels that are NaN, None or NA."""
    if labels.dtype.kind == "f":
        return np.isnan(labels)
    if labels.dtype.kind == "O" and any(map(is_missing, set(labels))):
        return np.fromiter(map(is_missing, labels), dtype=bool, count=len(labels))
    return np.zeros(len(labels), dtype=bool)


def positions_in(classes: NDArray, labels: NDArray) -> NDArray:
    """Return each label's position in `classes`, or -1 if it is none of them."""
    position = {value: index for index, value in enumerate(classes.tolist())}
    if labels.dtype.kind == "O":
        return np.array([position.get(value, -1) for value in labels], dtype=np.intp)
    values, inverse = np.unique(labels, return_inverse=True)
    known = [position.get(value, -1) for value in values.tolist()]
    return np.array(known, dtype=np.intp)[inverse]


def encode(labels: NDArray, classes: NDArray, problem: str) -> NDArray:
    """Return each label's position in `classes`, or raise `problem` for others."""
    codes = positions_in(classes, labels)
    if (codes < 0).any():
        unknown = list(dict.fromkeys(labels[codes < 0].tolist()))
        raise ValueError(
            f"Found {listing(unknown)} outside the classes {listing(classes)}. "
            + problem
        )
    return codes


def find_unlabelled(labels: NDArray) -> NDArray:
    """Mark the labels that are missing, or blank as an empty cell of a file is."""
    is_blank = np.zeros(len(labels), dtype=bool)
    if labels.dtype.kind in "UT":
        is_blank = np.asarray(labels == "") | np.char.isspace(labels)
    elif labels.dtype.kind == "O" and any(map(_is_blank, set(labels))):
        is_blank = np.fromiter(map(_is_blank, labels), dtype=bool, count=len(labels))
    return is_blank | find_missing(labels)


def _is_blank(label: Any) -> bool:
    return isinstance(label, str) and not label.strip()


_ONE_LABEL = (
    "Binary and multiclass targets are supported, and multilabel or multi-output ones "
    "are not: take one column at a time."
)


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
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(f"y should be a 1d array, got shape {y.shape}. {_ONE_LABEL}")
    if y.dtype.kind in "OUT" and (is_open := find_unlabelled(y.ravel())).any():
        raise ValueError(
            "y has no label (NaN, None or blank) in rows "
            f"{listing(np.flatnonzero(is_open))}. Label them, or drop them. For a "
            "guarantee, dropping the hard rows would void it, so count those as errors."
        )
    if _are_plain_labels(y, n_rows):
        return np.ascontiguousarray(y)
    if y.dtype.kind == "O":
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
