"""The value of ``C="auto"``, from how far apart the rows lie under the kernel.

A row can move its own value away from its neighbour's by about C times their squared
distance. Where that is large, the machine learns each noisy label by heart and rejects
too little. Where it is small, it cannot bend. So C is set to hold it constant.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject.svm._kernels import Kernel, Pairs, take
from skreject.svm._threads import slices
from skreject.svm.bandwidth import sample_rows

# Rows that lie closer gain nothing by a still larger C, which slows the fit.
_LEAST_SPACING = 0.14
# Distances set no scale for a kernel that is larger at some rows than at others.
_PLAIN_C = 10.0
# A kernel value this near to 1 is that of a row with itself or its copy.
_ROUNDING = 1e-6
# The kernel values of so many rows stay in the processor's cache.
_BAND = 100


def choose_C(
    reach: float, kernel: Kernel, X: Any, weights: NDArray, n_classes: int
) -> float:
    """Return the C at which a row moves by `reach` from its nearest neighbour."""
    rows = sample_rows(X.shape[0])
    nearest = np.empty(len(rows))
    # A kernel that overflows is refused by the solver, which names the cause.
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for band, K in _kernel_bands(kernel, X, rows):
            if not (abs(K[:, band].diagonal() - 1) < _ROUNDING).all():
                return _PLAIN_C
            nearest[band] = np.where(K < 1 - _ROUNDING, K, 0).max(axis=1)
    spacing = np.average(2 - 2 * nearest, weights=weights[rows])
    # One class against many has few rows, and needs more room to fit them.
    spacing /= math.sqrt(n_classes - 1)
    # To two digits, so that the form in which X came does not show in it.
    return float(f"{reach / max(spacing, _LEAST_SPACING):.2g}")


def _kernel_bands(
    kernel: Kernel, X: Any, rows: NDArray
) -> Iterator[tuple[slice, NDArray]]:
    """Yield the kernel matrix of some rows, a band at a time."""
    bands = slices(len(rows), _BAND)
    if kernel.function == "precomputed":
        yield from ((band, X[np.ix_(rows[band], rows)]) for band in bands)
        return
    pairs = Pairs.among(kernel, take(X, rows), np.float64)
    every = range(len(rows))
    yield from ((band, pairs.tile(every[band], every)) for band in bands)
