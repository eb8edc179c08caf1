"""The loss of answers and rejections, shared by `score` and the metrics."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import as_labels, listing, plain
from skreject._core.marker import find_missing
from skreject._core.params import refuse


def check_truth(y_true: Any, n_rows: int, name: str = "y_true") -> NDArray:
    """Return the true labels as a vector with one for each of `n_rows`."""
    y_true = as_labels(y_true, name)
    if len(y_true) != n_rows:
        raise ValueError(f"{name} has {len(y_true)} labels for {n_rows} predictions.")
    if n_rows == 0:
        raise ValueError(f"{name} is empty. A metric needs at least one row.")
    missing = np.flatnonzero(find_missing(y_true))
    if missing.size:
        raise ValueError(
            f"{name} has no label (NaN or None) in rows {listing(missing)}. "
            "Drop those rows."
        )
    return y_true


def find_errors(y_true: NDArray, answers: NDArray) -> NDArray:
    """Return a mask of the wrong answers, refusing to compare text with numbers."""
    if len(y_true):
        first = plain(y_true[0]), plain(answers[0])
        if isinstance(first[0], Real) != isinstance(first[1], Real):
            raise ValueError(
                f"True labels such as {first[0]!r} cannot be compared with predictions "
                f"such as {first[1]!r}. Give both the same type, or pass reject_label "
                "if the latter marks a rejection."
            )
    return np.asarray(y_true != answers, dtype=bool)


def encode(labels: NDArray, classes: NDArray, problem: str) -> NDArray:
    """Return each label's position in `classes`, or raise `problem` for others."""
    position = {value: index for index, value in enumerate(classes.tolist())}
    if labels.dtype.kind == "O":
        codes = np.array([position.get(value, -1) for value in labels], dtype=np.intp)
    else:
        values, inverse = np.unique(labels, return_inverse=True)
        known = [position.get(value, -1) for value in values.tolist()]
        codes = np.array(known, dtype=np.intp)[inverse]
    if (codes < 0).any():
        unknown = list(dict.fromkeys(labels[codes < 0].tolist()))
        raise ValueError(
            f"Found {listing(unknown)} outside the classes {listing(classes)}. "
            + problem
        )
    return codes


def check_cost_matrix(cost_matrix: Any, classes: NDArray | None = None) -> NDArray:
    """Return a copy of `cost_matrix[true, predicted]` that fits the classes.

    A pandas frame that is labelled with the classes is put in their order.
    """
    if classes is not None and hasattr(cost_matrix, "loc"):
        names = classes.tolist()
        if set(cost_matrix.index) == set(cost_matrix.columns) == set(names):
            cost_matrix = cost_matrix.reindex(index=names, columns=names)
    expected = "a square matrix of finite numbers that are not negative"
    try:
        matrix = np.array(cost_matrix, dtype=np.float64)
    except (TypeError, ValueError):
        raise refuse("cost_matrix", expected, cost_matrix) from None
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    if not (square and np.isfinite(matrix).all() and (matrix >= 0).all()):
        raise refuse("cost_matrix", expected, cost_matrix)
    if classes is not None and len(matrix) != len(classes):
        raise ValueError(
            f"cost_matrix has shape {matrix.shape}, but needs a row and a column for "
            f"each of the {len(classes)} classes {listing(classes)}. A metric takes "
            "them from y_true, unless you pass labels."
        )
    return matrix


def answer_loss(
    y_true: NDArray, answers: NDArray, classes: NDArray, cost_matrix: Any
) -> NDArray:
    """Return the loss of each answer: 0 or 1, or its entry in the matrix."""
    if cost_matrix is None:
        return find_errors(y_true, answers)
    problem = "cost_matrix has no entry for it."
    matrix = check_cost_matrix(cost_matrix, classes)
    return matrix[encode(y_true, classes, problem), encode(answers, classes, problem)]


def rejection_loss(loss: NDArray, accept_proba: NDArray, cost: float) -> NDArray:
    """Return each row's expected loss. Its mean is the rejection risk."""
    return accept_proba * loss + (1.0 - accept_proba) * cost
