"""The loss of answers and rejections, shared by `score` and the metrics."""

import re
from decimal import Decimal, InvalidOperation
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import as_labels, listing
from skreject._core.marker import find_missing
from skreject._core.params import check_cost, check_real, refuse
from skreject._core.tables import are_placeholders, headers, plain, row_labels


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
    true, said = _one_of_each_kind(y_true), _one_of_each_kind(answers)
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

    A frame that is labelled with the classes is put in their order.
    """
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
    if classes is None or not (names := headers(cost_matrix)):
        return matrix
    index, is_bare = row_labels(cost_matrix)
    rows, columns = _positions(index, classes), _positions(names, classes)
    # An axis without labels counts from 0, even where those numbers are the classes.
    is_bare = is_bare or row_labels(cost_matrix.T)[1]
    if rows and columns and (rows == columns or not is_bare):
        return matrix[np.ix_(rows, columns)]
    if any(order != sorted(order) for order in (rows, columns) if order):
        raise ValueError(
            "cost_matrix labels one axis in another order than that of the classes "
            f"{listing(classes)}, and leaves the other unlabelled. Label both, or pass "
            "an array in the order of the classes."
        )
    return matrix


def _positions(names: list[Any], classes: NDArray) -> list[int] | None:
    """Return where each class stands along an axis, or None if that has no labels."""

    def value(label: Any) -> Any:
        """A CSV file's header is text even where its first column is numbers."""
        try:
            return Decimal(str(label))
        except InvalidOperation:
            return str(label).strip()

    values = [value(label) for label in classes]
    # Without a heading, such as "true " or "pred_".
    short = [re.sub(r"^(?!column_)[A-Za-z]+[ _:=]+", "", str(name)) for name in names]
    for given, wanted in (
        (names, classes.tolist()),
        (list(map(value, names)), values),
        (list(map(value, short)), values),
    ):
        if len(set(given)) == len(classes) and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
    if are_placeholders(names):
        return None
    raise ValueError(
        f"cost_matrix is labelled {listing(names)}, but the classes are "
        f"{listing(classes)}. Label it with those, or pass an array in their order."
    )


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


def check_costs(cost: Any, cost_matrix: Any) -> None:
    """Check a rejection's cost, which is at most 1 unless a matrix sets the scale."""
    if cost_matrix is None:
        check_cost("cost", cost)
    else:
        check_real("cost", cost, 0)
        check_cost_matrix(cost_matrix)
