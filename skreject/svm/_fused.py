"""Kernel values for fitting, where compiled code may help."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject.svm._compiled import exp2_in_place, rbf_product
from skreject.svm._kernels import Pairs
from skreject.svm._threads import Run

# With wider rows the dot products dominate, and BLAS does them better.
_MAX_WIDTH = 48
_CHUNK = 384
_TASK_SIZE = 2**20


class CompiledPairs(Pairs):
    """`Pairs` with a faster exponential, and a fused product for narrow RBF rows."""

    def _exp2(self, block: NDArray) -> None:
        # Double-precision tiles are too rare to be worth compiling for.
        if block.dtype == np.float32:
            exp2_in_place(block.reshape(-1))
        else:
            super()._exp2(block)

    def product(
        self, rows: NDArray, columns: NDArray, coef: NDArray, run: Run
    ) -> NDArray:
        expanded = self.kernel.function == "rbf" and not self.kernel.is_direct
        narrow = not sparse.issparse(self.left) and self.left.shape[1] <= _MAX_WIDTH
        if not (expanded and narrow and coef.shape[1] <= 4 and len(columns)):
            return super().product(rows, columns, coef, run)
        dtype, depth = self.left.dtype, _round_up(self.left.shape[1], 4)
        n_chunks = -(-len(columns) // _CHUNK)
        width = _round_up(-(-len(columns) // n_chunks), 32)

        def chunked(values: NDArray, height: int) -> NDArray:
            padded = _pad(values, n_chunks * width, height, dtype)
            return padded.reshape(n_chunks, width, height).transpose(0, 2, 1).copy()

        right, weights = chunked(self.right[columns], depth), chunked(coef, 4)
        left = _pad(self.left.take(rows, axis=0), _round_up(len(rows), 2), depth, dtype)
        out = np.zeros((len(left), 4))

        def task(band: slice) -> None:
            rbf_product(
                left[band], right, weights, np.empty((2, width), dtype), out[band]
            )

        run(task, len(left), _round_up(max(_TASK_SIZE // len(columns), 64), 2))
        return out[: len(rows), : coef.shape[1]]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _pad(values: NDArray, n_rows: int, n_columns: int, dtype: np.dtype) -> NDArray:
    padded = np.zeros((n_rows, n_columns), dtype)
    padded[: len(values), : values.shape[1]] = values
    return padded
