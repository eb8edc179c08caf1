"""Reading what rejections and errors cost, for all rows alike or for each."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.headers import find_classes
from skreject._utils.inputs import listing
from skreject._utils.params import (
    ParameterError,
    Rule,
    check_cost,
    check_real,
    optional,
    refuse,
    rule,
)
from skreject._utils.rows import about_rows, on_rows
from skreject._utils.tables import are_placeholders, count_rows, headers, row_labels


def check_cost_matrix(cost_matrix: Any, classes: NDArray | None = None) -> NDArray:
    """Return a copy of `cost_matrix[true, predicted]` that fits the classes.

    A frame that is labelled with the classes is put in their order.
    """
    expected = "a square matrix of finite numbers that are not negative"
    if callable(cost_matrix):
        hint = "A function is for RejectOptionClassifier, outside any cascade."
        raise refuse("cost_matrix", expected, cost_matrix, hint)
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
    index = row_labels(cost_matrix)
    rows = _positions(index.labels, classes)
    columns = _positions(names, classes)
    # An axis without labels counts from 0, even where those numbers are the classes.
    is_bare = index.is_range or row_labels(cost_matrix.T).is_range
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
    if (places := find_classes(names, classes)) or are_placeholders(names):
        return places
    raise ValueError(
        f"cost_matrix is labelled {listing(names)}, but the classes are "
        f"{listing(classes)}. Label it with those, or pass an array in their order."
    )


def _by_row(name: str, values: Any, shape: tuple[int, ...], what: str) -> NDArray:
    """Return costs that have an entry a row."""
    try:
        costs = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must give numbers: {error}") from None
    if costs.shape != shape:
        raise ValueError(f"{name} must give {what}: shape {shape}, not {costs.shape}.")
    fine = (np.isfinite(costs) & (costs >= 0)).reshape(len(costs), -1).all(axis=1)
    if not fine.all():
        way_out = ". Fill in what it is computed from."
        if name == "cost":
            way_out += " A vetoed row needs one too, since it is rejected at that cost."
        problem = f"{name} is negative, missing or infinite in rows "
        raise about_rows(ValueError, problem, np.flatnonzero(~fine), way_out)
    return costs


def _dimensions(values: Any) -> int:
    """As `np.ndim`, which refuses lists of uneven lengths."""
    if isinstance(values, list | tuple):
        return 1 + (_dimensions(values[0]) if values else 0)
    return int(np.ndim(values))


def read_cost(cost: Any, n_rows: int) -> Any:
    """Return the cost of a rejection: a number, or an array with one for each row."""
    if _dimensions(cost) == 0:
        return check_real("cost", cost, 0)
    return _by_row("cost", cost, (n_rows,), "a number for each row")


def read_cost_matrix(cost_matrix: Any, classes: NDArray, n_rows: int) -> NDArray:
    """Return one matrix for all rows, or an array with one for each."""
    if _dimensions(cost_matrix) < 3:
        return check_cost_matrix(cost_matrix, classes)
    what = f"each row a matrix for the classes {listing(classes)}"
    return _by_row("cost_matrix", cost_matrix, (n_rows, *[len(classes)] * 2), what)


def cost_of(cost: Any, X: Any) -> Any:
    """Return a parameter `cost`, or if it is a function, what it makes of X."""
    if not callable(cost):
        return cost
    return _by_row("cost", cost(X), (count_rows(X),), "a number for each row")


def cost_matrix_of(
    cost_matrix: Any, X: Any, classes: NDArray, vetoed: NDArray | None = None
) -> Any:
    """Return a parameter `cost_matrix`, or if it is a function, what it makes of X.

    A vetoed row cannot be answered wrongly, so it just gets zeros.
    """
    if not callable(cost_matrix):
        return cost_matrix
    shape = count_rows(X), len(classes), len(classes)
    if vetoed is not None and vetoed.any():
        matrices = np.zeros(shape)
        if not vetoed.all():
            of_rows = partial(cost_matrix_of, cost_matrix, classes=classes)
            matrices[~vetoed] = on_rows(of_rows, X, ~vetoed)
        return matrices
    what = "each row a matrix, indexed [row, true, predicted]"
    return _by_row("cost_matrix", cost_matrix(X), shape, what)


def check_costs(cost: Any, cost_matrix: Any) -> None:
    """Check a rejection's cost, which is at most 1 unless a matrix sets the scale."""
    if cost_matrix is None:
        check_cost("cost", cost)
    else:
        check_real("cost", cost, 0)
        check_cost_matrix(cost_matrix)


def or_function(check: Rule) -> Rule:
    """Let a cost also be a function of X, and say so to whoever passes an array."""

    def checked(name: str, value: Any) -> None:
        if _dimensions(value) == (1 if name == "cost" else 3):
            raise ParameterError(
                f"{name} cannot be an array of rows, since it would not follow them "
                "through splits or to new data. Pass a function of X."
            )
        if isinstance(value, type) or not callable(value):
            check(name, value)

    return checked


#: The rules for parameters that may also be functions of X.
check_any_cost = or_function(rule(check_real, 0))
check_any_matrix = or_function(optional(lambda _, matrix: check_cost_matrix(matrix)))
