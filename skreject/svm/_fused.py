"""RBF values of narrow rows, used where they are computed and never stored."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skreject._compiled.jit import compiled
from skreject._compiled.lanes import MOST_LANES, aligned, count_lanes, exp2, load, store
from skreject._utils.threads import Run, run_serially
from skreject.svm._kernels import FUSED_COLUMNS, Kernel, Pairs, Rows, take
from skreject.svm._stored import StoredPairs

# Kernel values in one task of a thread: enough to pay for handing it over.
_TASK_SIZE = 2**20
# Sources whose sum is taken in the rows' own precision, before it joins the rest.
_RUN = 512
# A product, which stores no kernel value, is faster than BLAS up to about this width.
_PRODUCT_COLUMNS = 128


class FusedPairs(Pairs):
    """`Pairs` for a kernel that `is_dense_rbf`."""

    def fill(
        self, out: NDArray, rows: NDArray, columns: NDArray, run: Run, offset: float = 0
    ) -> NDArray:
        is_wide = self.left.shape[1] > FUSED_COLUMNS + 2
        if is_wide or len(columns) % MOST_LANES or out.dtype != self.left.dtype:
            return super().fill(out, rows, columns, run, offset)
        right = self.right.take(columns, axis=0)
        right = right.reshape(-1, MOST_LANES, right.shape[1]).transpose(0, 2, 1).copy()

        def task(band: slice) -> None:
            _fill(self.left, rows[band], right, float(offset), out[band])

        run(task, len(rows), _task_rows(len(columns)))
        return out

    def product(self, rows: Rows, columns: Rows, coef: NDArray, run: Run) -> NDArray:
        if isinstance(rows, range):  # New rows, which may be too large to square.
            if not np.isfinite(self.left).all():
                return super().product(rows, columns, coef, run)
            rows = np.arange(rows.start, rows.stop)
        dtype = self.left.dtype
        n_sources = len(columns) + -len(columns) % 4
        right = np.zeros((n_sources, self.left.shape[1]), dtype)
        weights = np.zeros((n_sources, coef.shape[1]), dtype)
        right[: len(columns)] = take(self.right, columns)
        weights[: len(columns)] = coef
        out = np.zeros((len(rows), coef.shape[1]))

        def task(band: slice) -> None:
            across = aligned((right.shape[1] + coef.shape[1], MOST_LANES), dtype)
            targets = across[: right.shape[1]]
            sums = across[right.shape[1] :]
            _product(self.left, rows[band], right, weights, targets, sums, out[band])

        run(task, len(rows), _task_rows(len(columns)))
        return out


def pairs_among(kernel: Kernel, X: Any, dtype: DTypeLike, run: Run) -> Pairs:
    """Pair the training rows with themselves, in the fastest way."""
    is_fused = kernel.is_dense_rbf and X.shape[1] <= _PRODUCT_COLUMNS
    return (FusedPairs if is_fused else Pairs).among(kernel, X, dtype, run)


def exact_pairs(kernel: Kernel, X: Any, run: Run = run_serially) -> Pairs | StoredPairs:
    """The same in double precision, for a precomputed kernel too."""
    if kernel.function == "precomputed":
        return StoredPairs(X.T if X.flags.f_contiguous else X)
    return pairs_among(kernel, X, np.float64, run)


def padded(rows: NDArray) -> NDArray:
    """Repeat the first row until they fill whole lanes."""
    return np.concatenate([rows, rows[:1].repeat(-len(rows) % MOST_LANES)])


def _task_rows(n_columns: int) -> int:
    return MOST_LANES * (_TASK_SIZE // (MOST_LANES * n_columns + 1) + 1)


@compiled(inline="always")
def _four_rows(
    X: NDArray, rows: tuple[int, ...], is_right: int, across: NDArray, lane: int
) -> tuple[Any, ...]:
    """Return the kernel values of four rows of one operand with lanes of the other.

    `across` is that other one, transposed. Their last two columns are a norm and a 1,
    in opposite orders, so those products are only sums.
    """
    (i, j, k, m) = rows
    n_features = X.shape[1] - 2
    norm = n_features + is_right
    z = load(across, n_features + 1 - is_right, lane)
    a = z + X[i, norm]
    b = z + X[j, norm]
    c = z + X[k, norm]
    d = z + X[m, norm]
    for f in range(n_features):
        z = load(across, f, lane)
        a += z * X[i, f]
        b += z * X[j, f]
        c += z * X[k, f]
        d += z * X[m, f]
    return exp2(a), exp2(b), exp2(c), exp2(d)


@compiled()
def _fill(
    left: NDArray, rows: NDArray, right: NDArray, offset: float, out: NDArray
) -> None:
    """Write the kernel values with `right`, which is transposed in chunks."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j = min(i + 1, last)
        k = min(i + 2, last)
        m = min(i + 3, last)
        four = rows[i], rows[j], rows[k], rows[m]
        for column in range(0, out.shape[1], count_lanes(out)):
            across = right[column // MOST_LANES]
            lane = column % MOST_LANES
            a, b, c, d = _four_rows(left, four, 0, across, lane)
            store(out, i, column, a + offset)
            store(out, j, column, b + offset)
            store(out, k, column, c + offset)
            store(out, m, column, d + offset)


@compiled()
def _product(
    left: NDArray,
    rows: NDArray,
    right: NDArray,
    coef: NDArray,
    targets: NDArray,
    sums: NDArray,
    out: NDArray,
) -> None:
    """Add ``K[rows, right] @ coef`` to `out`. `right` has a multiple of four rows.

    Each target has a lane to itself, so its sum does not depend on the others.
    """
    n_lanes = count_lanes(left)
    for top in range(0, len(rows), n_lanes):
        n_targets = min(n_lanes, len(rows) - top)
        for lane in range(n_lanes):
            row = rows[top + lane % n_targets]
            for f in range(len(targets)):
                targets[f, lane] = left[row, f]
        for start in range(0, len(right), _RUN):
            for j in range(len(sums)):
                for lane in range(n_lanes):
                    sums[j, lane] = 0
            for i in range(start, min(start + _RUN, len(right)), 4):
                a, b, c, d = _four_rows(right, (i, i + 1, i + 2, i + 3), 1, targets, 0)
                for j in range(len(sums)):
                    total = load(sums, j, 0) + a * coef[i, j] + b * coef[i + 1, j]
                    store(sums, j, 0, total + c * coef[i + 2, j] + d * coef[i + 3, j])
            for lane in range(n_targets):
                for j in range(len(sums)):
                    out[top + lane, j] += sums[j, lane]
