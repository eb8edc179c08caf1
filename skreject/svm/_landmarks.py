"""Choosing the rows that Nystroem features are built on.

Each is drawn in proportion to how badly the earlier ones represent it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.threads import run_serially, slices
from skreject.svm._fused import exact_pairs
from skreject.svm._kernels import Kernel

# Landmarks are chosen among a sample of so many rows, which bounds the time.
_POOL_ROWS = 4000
# Choosing costs pool * count^2, and matters less the more landmarks there are.
_MAX_CHOSEN = 1000


def spread_landmarks(
    kernel: Kernel, X: Any, weights: NDArray, count: int, rng: np.random.Generator
) -> NDArray:
    """Draw each row in proportion to how badly the earlier ones represent it.

    This is randomly pivoted Cholesky, on a pool of rows. A plain draw spends most
    landmarks on near twins in the dense regions.
    """
    size = min(len(weights), max(_POOL_ROWS, count))
    pool = rng.choice(len(weights), size, replace=False, p=weights / weights.sum())
    precomputed = kernel.function == "precomputed"
    pairs = exact_pairs(kernel, X if precomputed else X[pool])
    rows = pool if precomputed else np.arange(size)

    def values(some: NDArray, others: NDArray) -> NDArray:
        return pairs.fill(
            np.empty((len(some), len(others))), some, others, run_serially
        )

    parts = (rows[part] for part in slices(size, 64))
    with np.errstate(all="ignore"):  # Overflow ends the loop, and is reported later.
        left = np.concatenate([values(part, part).diagonal() for part in parts])
        floor = 1e-9 * left.max()
        factor = np.empty((min(count, _MAX_CHOSEN), len(pool)))
        chosen = np.zeros(len(pool), dtype=bool)
        for step, row in enumerate(factor):
            odds = np.where(chosen | (left <= floor), 0.0, left)
            if not 0 < odds.sum() < np.inf:
                break
            pivot = rng.choice(len(pool), p=odds / odds.sum())
            row[:] = values(rows, rows[[pivot]])[:, 0]
            row -= factor[:step, pivot] @ factor[:step]
            row /= np.sqrt(left[pivot])
            left -= row**2
            chosen[pivot] = True
    return pool[np.argsort(~chosen, kind="stable")[:count]]
