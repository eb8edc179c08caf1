"""The loss of answers and rejections, shared by `score` and the metrics."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.costs import read_cost_matrix
from skreject._utils.inputs import listing
from skreject._utils.labels import as_labels, encode, find_unlabelled
from skreject._utils.tables import plain


def check_truth(y_true: Any, n_rows: int, name: str = "y_true") -> NDArray:
    """Return the true labels as a vector with one for each of `n_rows`."""
    y_true = as_labels(y_true, name)
    if len(y_true) != n_rows:
        raise ValueError(f"{name} has {len(y_true)} labels for {n_rows} predictions.")
    if n_rows == 0:
        raise ValueError(f"{name} is empty. A metric needs at least one row.")
    missing = np.flatnonzero(find_unlabelled(y_true))
    if missing.size:
        raise ValueError(
            f"{name} has no label (NaN, None or blank) in rows {listing(missing)}. "
            "Drop those rows."
        )
    return y_true


def find_errors(y_true: NDArray, answers: NDArray) -> NDArray:
    """Return a mask of the wrong answers, refusing to compare text with numbers."""
    true = _one_of_each_kind(y_true)
    said = _one_of_each_kind(answers)
    for name, found in ("true labels", true), ("predictions", said):
        if len(found) > 1:
            raise ValueError(
                f"The {name} mix types, such as {listing(list(found.values()))}, and "
                "'1' is not 1. Convert them to one type. One of them may mark a "
                "rejection: if so, pass it as reject_label."
            )
    if true.keys() != said.keys():
        raise ValueError(
            f"True labels such as {listing(list(true.values()))} cannot be compared "
            f"with predictions such as {listing(list(said.values()))}. Give both the "
            "same type, or pass reject_label if the latter marks a rejection."
        )
    return np.asarray(y_true != answers, dtype=bool)


def _one_of_each_kind(labels: NDArray) -> dict[type, Any]:
    """Return an example of each kind of label: numbers, bytes, and text or others."""
    distinct = dict.fromkeys(labels) if labels.dtype.kind == "O" else labels[:1]
    examples: dict[type, Any] = {}
    for label in map(plain, distinct):
        kind = next((k for k in (Number, bytes) if isinstance(label, k)), str)
        examples.setdefault(kind, label)
    return examples


def answer_loss(
    y_true: NDArray,
    answers: NDArray,
    classes: NDArray,
    cost_matrix: Any,
    rows: Any = slice(None),
) -> NDArray:
    """Return the loss of the answers in `rows`: 0 or 1, or an entry of the matrix."""
    if cost_matrix is None:
        return find_errors(y_true[rows], answers[rows])
    matrix = read_cost_matrix(cost_matrix, classes, len(y_true))
    problem = "cost_matrix has no entry for it."
    true, said = (encode(part[rows], classes, problem) for part in (y_true, answers))
    if matrix.ndim == 2:
        return matrix[true, said]
    return matrix[np.arange(len(y_true))[rows], true, said]


def rejection_loss(loss: NDArray, accept_proba: NDArray, cost: Any) -> NDArray:
    """Return each row's expected loss. Its mean is the rejection risk."""
    return accept_proba * loss + (1.0 - accept_proba) * cost
