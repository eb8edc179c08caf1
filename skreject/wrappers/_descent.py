"""A forest's votes on a large batch, by compiled code. They are scikit-learn's."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled
from skreject._utils.threads import threads

# Rows that descend together. They stay in the processor's cache, beside one tree.
_ROWS = 2048
_LARGEST = np.finfo(np.float32).max


class FlatTree(NamedTuple):
    """A tree's nodes. A child that is a leaf has the complement of its number."""

    columns: NDArray
    thresholds: NDArray
    children: NDArray
    shares: NDArray

    @classmethod
    def of(cls, tree: Any, shift: int) -> Self:
        """A node that sends gaps to the right reads the column `shift` further on."""
        children = np.column_stack([tree.children_left, tree.children_right]).ravel()
        children = children.clip(min=0)  # A root that is a leaf leads to itself.
        is_leaf = tree.children_left < 0
        columns = tree.feature + shift * (tree.missing_go_to_left == 0)
        # A single exceeds a double just if it exceeds the next single below that.
        exact = tree.threshold.clip(max=_LARGEST)
        near = exact.astype(np.float32)
        return cls(
            columns.clip(min=0).astype(np.uint32),
            np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near),
            np.where(is_leaf[children], ~children, children).astype(np.int32),
            np.ascontiguousarray(tree.value[:, 0, 1]),
        )


def sum_votes(trees: list[Any], X: NDArray) -> NDArray:
    """Return the sum of the second class's shares in each row's leaves."""
    has_gaps = np.isnan(X).any()
    sums = np.zeros(len(X))

    def descend(part: slice) -> None:
        rows = np.ascontiguousarray(X[part])
        if has_gaps:
            rows = np.hstack([np.fmax(rows, -np.inf), np.fmin(rows, np.inf)])
        waiting = np.empty((len(rows), 2), np.uint32)
        leaves = np.empty(len(rows), np.int32)
        for tree in flat:
            _descend(*tree, rows, waiting, leaves, sums[part])

    with threads(None) as run:
        flat = run.map(lambda tree: FlatTree.of(tree, has_gaps * X.shape[1]), trees)
        run(descend, len(X), _ROWS)
    return sums


@compiled()
def _descend(
    columns: NDArray,
    thresholds: NDArray,
    children: NDArray,
    shares: NDArray,
    X: NDArray,
    waiting: NDArray,
    leaves: NDArray,
    sums: NDArray,
) -> None:
    """All rows go down one level at a time, so no step waits on the one before it."""
    n_waiting = len(X)
    for row in range(len(X)):
        waiting[row, 0] = row
        waiting[row, 1] = 0
    while n_waiting:
        n_inner = 0
        for i in range(n_waiting):
            row, node = waiting[i, 0], waiting[i, 1]
            goes_right = X[row, columns[node]] > thresholds[node]
            child = children[np.uintp(2 * node + goes_right)]
            leaves[row] = ~child
            waiting[np.uintp(n_inner), 0] = row
            waiting[np.uintp(n_inner), 1] = child
            n_inner += child >= 0
        n_waiting = n_inner
    for row in range(len(X)):
        sums[row] += shares[np.uint32(leaves[row])]
