"""What a fit keeps of the kernel matrix. It is planned once, before any is computed.

Kernel values are held in two ways, and computed whenever neither has them.

- Each thread that solves a problem has the `Block` of its working set, since every
  sweep reads that. If the working set is too large, the block holds a part of it.
- The whole matrix is kept only if it will be read many times over, or is very dear.

The constants change the speed and the memory, and not the optimum. They are rules of
thumb, whose effect `benchmarks/svm_embeddings.py` measures.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skreject._compiled.lanes import COARSE, MOST_LANES
from skreject.svm._kernels import Kernel

# With so few columns, fused values come as fast as those of a block beyond this size.
_FEW_COLUMNS = 14
_LARGE_BLOCK = 4096
# With more columns, and this share of the rows in the working set, it is quicker to
# hold the resting rows in a coarse block than to compute their values at every step.
_WIDE = 256
_MOST_ACTIVE = 0.35
# With more columns, computing a value twice takes longer than storing it.
_MANY_COLUMNS = 1024
# Up to so many rows, a matrix in double precision also serves to confirm the gaps. A
# callable's values, and those of sparse rows, are dearer to compute again.
_SMALL_MATRIX = 2560
_SMALL_OPAQUE_MATRIX = 4096
# The matrix leaves the rest of the room to the blocks.
_MATRIX_SHARE = 7 / 8
# Beyond this share of new rows, a block of stored values is quicker to copy afresh.
_MOST_NEW = 0.6


class Storage(NamedTuple):
    """A plan for the kernel values of some rows."""

    #: The type of the whole matrix, or None if it is not kept.
    matrix: np.dtype | None
    #: The type of a block's cells at first, and the most that one may take.
    cells: np.dtype
    block_bytes: float
    block_rows: int
    #: A block is filled afresh if a larger share of its rows is new.
    most_new: float
    #: A working set of so many rows takes in all the others too.
    all_from: float = math.inf

    def capacity(self) -> int:
        """Return the number of rows that a block can hold, which is whole lanes."""
        fitting = math.isqrt(int(self.block_bytes / self.cells.itemsize))
        wanted = self.block_rows + MOST_LANES - 1
        return MOST_LANES * (min(fitting, wanted) // MOST_LANES)


def plan_storage(
    kernel: Kernel,
    X: Any,
    offset: float,
    dtype: np.dtype,
    room: float,
    at_once: int,
    *,
    is_shared: bool,
    certify: bool,
) -> Storage:
    """Divide `room` bytes, for so many threads whose steps need values of `dtype`.

    `is_shared` says that there are several problems, and `certify` that their gaps will
    be confirmed in double precision.
    """
    n_rows, n_columns = X.shape
    if kernel.function == "precomputed":
        return Storage(None, dtype, room / at_once, n_rows, _MOST_NEW)
    if kernel.can_fuse(X):
        # These values are computed faster than they could be moved.
        largest = min(n_rows, _LARGE_BLOCK) if n_columns <= _FEW_COLUMNS else n_rows
        return Storage(None, dtype, room / at_once, largest, most_new=0)

    is_opaque = callable(kernel.function) or sparse.issparse(X)
    if is_shared or is_opaque or n_columns > _MANY_COLUMNS:
        small = _SMALL_OPAQUE_MATRIX if is_opaque else _SMALL_MATRIX
        is_small = certify and n_rows <= small
        for matrix in np.dtype(np.float64) if is_small else dtype, dtype:
            size = matrix.itemsize * n_rows**2
            if size <= _MATRIX_SHARE * room:
                return Storage(
                    matrix, dtype, (room - size) / at_once, n_rows, _MOST_NEW
                )

    lies_from_1_to_2 = kernel.function == "rbf" and offset == 1
    is_coarse = lies_from_1_to_2 and dtype == np.float32 and not is_shared
    cells = COARSE if is_coarse else dtype
    plan = Storage(None, cells, room / at_once, n_rows, most_new=1)
    if is_coarse and n_columns > _WIDE and plan.capacity() >= n_rows:
        return plan._replace(all_from=_MOST_ACTIVE * n_rows)
    return plan
