"""Finding labels: among the classes, equal to a marker, or missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.inputs import listing
from skreject._utils.tables import is_missing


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
