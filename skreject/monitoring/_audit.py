"""Reading an audit: which rows were answered, and which of those wrongly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.loss import find_errors
from skreject._utils.inputs import listing
from skreject._utils.labels import as_labels, find_marker, find_unlabelled


def read_answered(answered: Any, n_rows: int) -> NDArray:
    """Return a mask. Numbers are refused, since they could as well be predictions."""
    flags = as_labels(answered, "answered", n_rows)
    is_mask = flags.dtype.kind == "b"
    if not (is_mask or all(isinstance(flag, bool | np.bool_) for flag in flags)):
        raise ValueError(
            "answered must be True or False for each row, but it holds "
            f"{listing(flags, 3)}. Pass what decide(model, X).accepted was at the "
            "time, or compare the predictions with model.reject_label_. Convert 0 and "
            "1 with astype(bool)."
        )
    return flags.astype(bool)


def read_truth(y: Any, n_rows: int, marker: Any) -> NDArray:
    """Return the true labels, which rejected rows need too."""
    y = as_labels(y, "y", n_rows)
    if (is_open := find_unlabelled(y) | find_marker(y, marker)).any():
        raise ValueError(
            f"y has no true label in rows {listing(np.flatnonzero(is_open))}. An audit "
            "needs one for every row, answered or not. Pass those rows later."
        )
    return y


def find_errors_given(
    y: NDArray, y_pred: Any, answered: NDArray, marker: Any
) -> NDArray:
    """Mark the rows whose answer was wrong at the time."""
    y_pred = as_labels(y_pred, "y_pred", len(y))
    if (
        lacks := answered & (find_unlabelled(y_pred) | find_marker(y_pred, marker))
    ).any():
        raise ValueError(
            f"y_pred has no answer in rows {listing(np.flatnonzero(lacks))}, where "
            "answered is True. Check that the rows of both are in the same order."
        )
    wrong = np.zeros(len(y), dtype=bool)
    if answered.any():
        wrong[answered] = find_errors(y[answered], y_pred[answered])
    return wrong
