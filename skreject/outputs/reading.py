"""Turning a model's stored outputs into probabilities, and naming the bad rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from skreject._base.scores import are_probabilities, is_probability
from skreject._utils import tables
from skreject._utils.rows import about_rows

# How far a probability that was written with two decimals may be off.
_TWO_DECIMALS = 0.005
# Rounding errors mostly cancel. Those of a row come to no more than this many at their
# worst, which is six standard deviations for a row of a hundred hundredths.
_UNCANCELLED = 40
# No rounding explains the loss of more than this.
_MOST_LOST = 0.5
# What is kept of a stated confidence that is too low to leave its answer on top.
_LEAST_LEAD = 1e-4
# So many rows of real logits do not all pass for probabilities by chance.
_MANY = 30
_FILL_IN = (
    "Fill them in, or give the wrapper a veto for such rows. A cascade passes over "
    "them with on_missing='skip'."
)


def as_floats(column: NDArray) -> NDArray:
    """Return numbers. Single precision stays single, for the gates' rounding."""
    if column.dtype == np.float32:
        return column
    if column.dtype.kind == "O":
        column = np.where(list(map(tables.is_missing, column)), np.nan, column)
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise about_rows(
            ValueError,
            "The outputs must be numbers, unlike those in rows ",
            np.flatnonzero([not _is_number(cell) for cell in column]),
            f" ({error}). Pick them with columns. For an answer followed by its "
            "confidence, set kind='label'.",
        ) from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def require(fine: Any, problem: str, way_out: str = "") -> None:
    """Raise unless all rows are fine."""
    if not fine.all():
        way_out = way_out or _FILL_IN
        rows = np.flatnonzero(~fine)
        raise about_rows(ValueError, f"{problem} in rows ", rows, f". {way_out}")


def _sums_to_one(proba: NDArray) -> NDArray:
    """Mark the rows whose sum is 1, but for having been written with few decimals."""
    hundredths = 100 * proba
    has_two_decimals = (np.abs(hundredths - hundredths.round()) < 1e-4).all(axis=1)
    cell_error = np.where(has_two_decimals, _TWO_DECIMALS, _TWO_DECIMALS / 10)
    over = np.maximum(_UNCANCELLED * cell_error, 10 * _TWO_DECIMALS)
    # Small probabilities are all rounded down, to 0, so their errors do not cancel.
    under = np.minimum(over + cell_error * (proba == 0).sum(axis=1), _MOST_LOST)
    excess = proba.sum(axis=1) - 1
    is_possible = np.abs(excess) <= _TWO_DECIMALS * proba.shape[1] + 1e-6
    return is_possible & (-under <= excess) & (excess <= over)


def look_like_probabilities(values: NDArray) -> bool:
    """Tell whether all of many rows would pass for probabilities, unlike logits."""
    width = values.shape[1]
    if len(values) < _MANY or not are_probabilities(values):
        return False
    return width == 1 or bool(_sums_to_one(values).all())


def from_probabilities(proba: NDArray) -> NDArray:
    """Check a column for each class, or one for the second of two."""
    way_out = "For logits or logs, set kind='logits'. Divide percentages by 100."
    require(is_probability(proba).all(axis=1), "An output is not in [0, 1]", way_out)
    if proba.shape[1] == 1:
        return np.hstack([1 - proba, proba]).clip(0, 1)
    way_out = "Divide them by their sum, or pass their logs with kind='logits'."
    require(_sums_to_one(proba), "The probabilities do not sum to 1", way_out)
    return proba.clip(0, 1)


def from_logits(logits: NDArray) -> NDArray:
    """Take a column for each class, or the log-odds of the second of two."""
    logits = logits.astype(np.float64)
    if logits.shape[1] == 1:
        return expit(np.hstack([-logits, logits]))
    # Minus infinity is the log of 0, and is fine for any class but the best.
    require(np.isfinite(logits.max(axis=1)), "The highest logit is infinite")
    return softmax(logits, axis=1)


def from_answers(code: NDArray, confidence: NDArray, n_classes: int) -> NDArray:
    """Give each answer its confidence, but keep it on top, and spread the rest."""
    way_out = "Scale it to that range. Any rising map will do if you then calibrate."
    require(is_probability(confidence), "The confidence is not in [0, 1]", way_out)
    own = np.maximum(confidence, 1 / n_classes + _LEAST_LEAD * (1 + confidence))
    own = own.clip(max=1)[:, None]
    return np.where(
        np.arange(n_classes) == code[:, None], own, (1 - own) / (n_classes - 1)
    )
