"""Kernel values, a tile at a time. Nothing here needs numba."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms

from skreject._utils.tables import as_array
from skreject._utils.threads import Run, run_serially, slices

#: Positions of rows. Those of a range need not be copied.
Rows = NDArray | range

SCALE_ADVICE = "Scaling X, for example with StandardScaler, or a lower C usually helps."

# A square tile of this side stays in a core's own cache between the passes over it.
_TILE_SIDE = 256
# The side of a tile where symmetry saves half of them, and the tasks that share those.
_SQUARE = 512
_MOST_SHARES = 16
_WIDE_COLUMNS = 300
# Kernel values in one task of a thread: enough to pay for handing it over.
_TASK_SIZE = 2**19
# Cells of X that are converted at a time, so that no copy of it is made on the way.
_BAND_CELLS = 2**16
# Expanding |x - z|^2 loses about eps * gamma * |x|^2 in the exponent.
_SINGLE_REACH = 2e3
_DOUBLE_REACH = 1e6
#: Up to about this width, our compiled loop is faster than a matrix product.
FUSED_COLUMNS = 64


@dataclass(frozen=True)
class Kernel:
    """One of `SVC`'s kernels, with what it takes to evaluate it accurately."""

    function: str | Callable[..., Any]
    gamma: float
    degree: int
    coef0: float
    #: For "rbf" on dense rows, a point among them that distances are taken from.
    centre: NDArray | None = None
    #: For "rbf", the largest gamma * |x - centre|^2 in training.
    reach: float = 0.0

    @classmethod
    def for_rows(
        cls, X: Any, function: Any, gamma: float, degree: int, coef0: float
    ) -> Self:
        if function != "rbf":
            return cls(function, gamma, degree, coef0)
        centre = None
        if not sparse.issparse(X):
            centre = np.median(X[:: len(X) // 1000 + 1], axis=0)
        if centre is None:
            norms = row_norms(X, squared=True)
        else:
            bands = slices(len(X), _band_rows(X))
            norms = [row_norms(X[b] - centre, squared=True).max() for b in bands]
        reach = gamma * float(np.max(norms))
        if not np.isfinite(reach) or (centre is None and reach > 1e3 * _DOUBLE_REACH):
            raise ValueError(
                f"gamma * |x|^2 reaches {reach:.3g}, too large for accurate distances. "
                "Scale X, for example with StandardScaler, or lower gamma."
            )
        return cls(function, gamma, degree, coef0, centre, reach)

    @property
    def working_dtype(self) -> DTypeLike:
        """The cheapest precision that is good enough for the solver's steps."""
        return np.float32 if self.reach <= _SINGLE_REACH else np.float64

    @property
    def is_direct(self) -> bool:
        """Whether distances must be taken by subtraction, which is slower."""
        return self.centre is not None and self.reach > _DOUBLE_REACH

    @property
    def is_dense_rbf(self) -> bool:
        """Whether this is "rbf" on dense rows, whose distances come from products."""
        return self.centre is not None and not self.is_direct

    def can_fuse(self, X: Any) -> bool:
        """Whether compiled code computes this kernel on such rows faster than BLAS."""
        return self.is_dense_rbf and X.shape[1] <= FUSED_COLUMNS

    def operand(self, X: Any, dtype: DTypeLike, *, left: bool) -> Any:
        """Extend rows so that left @ right.T is the kernel's argument."""
        if callable(self.function) or self.function == "precomputed" or self.is_direct:
            return X
        ones = np.ones((X.shape[0], 1))
        if self.function == "rbf":
            X = X if self.centre is None else X - self.centre
            X = X * np.sqrt(2 * self.gamma / np.log(2))
            half = row_norms(X, squared=True)[:, None] / -2
            parts = [X, half, ones] if left else [X, ones, half]
        elif self.function == "linear":
            parts = [X]
        else:
            parts = [X * np.sqrt(self.gamma), ones * self.coef0 if left else ones]
        if sparse.issparse(X):
            return sparse.hstack(parts, format="csr", dtype=dtype)
        return np.ascontiguousarray(np.hstack(parts, dtype=dtype))


@dataclass(frozen=True)
class Mirrored:
    """The right operand of "rbf" on dense rows, which is read from the left one."""

    left: NDArray

    def take(self, rows: Rows, axis: int) -> NDArray:
        right = self.left.take(rows, axis)
        right[:, -1] = right[:, -2]
        right[:, -2] = 1
        return right


@dataclass(frozen=True)
class Pairs:
    """The kernel between two sets of rows, given as operands.

    For a precomputed kernel `left` is the matrix, and `right` lists its columns.
    """

    kernel: Kernel
    left: Any
    right: Any

    @classmethod
    def among(
        cls, kernel: Kernel, X: Any, dtype: DTypeLike, run: Run = run_serially
    ) -> Self:
        """Pair the training rows with themselves."""
        if not kernel.is_dense_rbf:
            right = kernel.operand(X, dtype, left=False)
            return cls(kernel, kernel.operand(X, dtype, left=True), right)
        left = np.empty((len(X), X.shape[1] + 2), dtype)

        def extend(band: slice) -> None:
            left[band] = kernel.operand(X[band], dtype, left=True)

        run(extend, len(X), _band_rows(X))
        return cls(kernel, left, Mirrored(left))

    def tile(self, rows: Rows, columns: Rows) -> NDArray:
        """Return the kernel values of a few rows and columns."""
        return self._between(take(self.left, rows), take(self.right, columns))

    def _between(self, left: Any, right: Any) -> NDArray:
        kernel = self.kernel
        if kernel.function == "precomputed":
            return left.take(right, axis=1)
        if callable(kernel.function):
            return _call(kernel.function, left, right)
        if kernel.is_direct:
            return np.exp(-kernel.gamma * cdist(left, right, "sqeuclidean"))
        block = np.ascontiguousarray(as_array(left @ right.T))
        if kernel.function == "rbf":
            np.exp2(block, out=block)
        elif kernel.function == "sigmoid":
            np.tanh(block, out=block)
        elif kernel.function == "poly":
            return _power(block, kernel.degree)
        return block

    def fill(
        self, out: NDArray, rows: NDArray, columns: NDArray, run: Run, offset: float = 0
    ) -> NDArray:
        """Write the kernel values of any rows and columns, plus `offset`, to `out`."""

        def store(band: slice, part: slice, tile: NDArray) -> None:
            np.add(tile, offset, out=out[band, part])

        self._visit(store, rows, columns, run)
        return out

    def matrix(self, run: Run, dtype: DTypeLike) -> NDArray:
        """Return the whole kernel matrix of rows that are paired with themselves."""
        K = np.empty((self.left.shape[0],) * 2, dtype)

        def store(band: slice, part: slice, tile: NDArray) -> None:
            K[part, band] = tile.T
            K[band, part] = tile

        self._visit_half(store, range(len(K)), run)
        return K

    def own_product(self, rows: NDArray, coef: NDArray, run: Run) -> NDArray:
        """Return ``K[rows, rows] @ coef``, from half of those kernel values."""
        size = self._side
        # Each band has its own sums, so that their order does not depend on threads.
        n_shares = min(len(slices(len(rows), size)), _MOST_SHARES)
        sums = np.zeros((n_shares, *coef.shape), coef.dtype)

        def add(band: slice, part: slice, tile: NDArray) -> None:
            out = sums[band.start // size % _MOST_SHARES]
            out[band] += tile @ coef[part]
            if part != band:
                out[part] += tile.T @ coef[band]

        self._visit_half(add, rows, run)
        return np.asarray(sums.sum(axis=0, dtype=np.float64))

    @property
    def _side(self) -> int:
        """Wide rows take long to pack for a product, and sparse ones to slice."""
        is_slow = sparse.issparse(self.left) or self.left.shape[1] > _WIDE_COLUMNS
        return 2 * _SQUARE if is_slow else _SQUARE

    def _visit_half(
        self, use: Callable[[slice, slice, NDArray], None], rows: Rows, run: Run
    ) -> None:
        """Hand `use` the square tiles on and above the diagonal.

        One thread gets all the bands whose numbers are equal modulo `_MOST_SHARES`.
        """
        bands = slices(len(rows), self._side)

        def task(share: slice) -> None:
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                for k in range(share.start, len(bands), _MOST_SHARES):
                    left = take(self.left, rows[bands[k]])
                    for part in bands[k:]:
                        right = take(self.right, rows[part])
                        use(bands[k], part, self._between(left, right))

        run(task, min(len(bands), _MOST_SHARES), 1)

    def product(self, rows: Rows, columns: Rows, coef: NDArray, run: Run) -> NDArray:
        """Return ``K[rows, columns] @ coef`` without holding that block."""
        out = np.zeros((len(rows), coef.shape[1]))

        def add(band: slice, part: slice, tile: NDArray) -> None:
            out[band] += tile @ coef[part]

        self._visit(add, rows, columns, run)
        return out

    def _visit(
        self,
        use: Callable[[slice, slice, NDArray], None],
        rows: Rows,
        columns: Rows,
        run: Run,
    ) -> None:
        """Hand each tile to `use`. No two threads share a band of rows."""
        # Wide rows take long to pack for a product, and sparse ones to slice.
        side = _TILE_SIDE if self.left.shape[1] <= FUSED_COLUMNS + 2 else _SQUARE
        area = side**2 * (4 if sparse.issparse(self.left) else 1)
        width = max(min(len(columns), area // min(max(len(rows), 1), side)), 1)
        height = min(area // width, max(area // self.left.shape[1], side))
        bands = max(_TASK_SIZE // (height * max(len(columns), 1)), 1)

        def task(share: slice) -> None:
            # Callers check their results for overflow, and name the cause.
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                for top in range(share.start, share.stop, height):
                    band = slice(top, min(top + height, share.stop))
                    left = take(self.left, rows[band])
                    for part in slices(len(columns), width):
                        right = take(self.right, columns[part])
                        use(band, part, self._between(left, right))

        run(task, len(rows), height * bands)


def take(X: Any, rows: Rows) -> Any:
    """Select rows of an operand."""
    if isinstance(rows, range) and not isinstance(X, Mirrored):
        return X if len(rows) == X.shape[0] else X[rows.start : rows.stop]
    return X[rows] if sparse.issparse(X) else X.take(rows, axis=0)


def _band_rows(X: Any) -> int:
    return int(_BAND_CELLS // X.shape[1] + 1)


def _power(block: NDArray, degree: int) -> NDArray:
    """Raise by squaring, since ** calls the far slower pow on each value."""
    if degree == 0:
        return np.ones_like(block)
    result = block
    for bit in bin(degree)[3:]:
        result = result * result
        if bit == "1":
            result *= block
    return result


def _call(function: Callable[..., Any], left: Any, right: Any) -> NDArray:
    block = as_array(function(left, right)).astype(np.float64, copy=False)
    expected = left.shape[0], right.shape[0]
    if block.shape != expected:
        raise ValueError(
            f"kernel(A, B) must return a value for each pair of rows, shape "
            f"{expected}, got {block.shape}."
        )
    if not np.isfinite(block).all():
        raise ValueError("kernel(A, B) returned NaN or infinity. Check it, or scale X.")
    return block
