"""The value of ``C="auto"``, from how far apart the rows lie under the kernel.

A row can move its own value away from its neighbour's by about C times their squared
distance. Where that is large, the machine learns each noisy label by heart and rejects
too little. Where it is small, it cannot bend. So C is set to hold it constant.

With d the mean squared distance to the nearest row that is no copy, and D that to any
row, C is the machine's reach over max(D / 10, d / sqrt(classes - 1)). The root gives
room to a class that stands against many. Rows that share little, such as short texts,
would get a C that rejects them all. So d counts as at most 0.9 if less than a share
theta of the rows lie nearer to another class than to their own.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._utils.threads import slices
from skreject.svm._kernels import Kernel, Pairs, take
from skreject.svm.bandwidth import sample_rows

# Neighbours count as no nearer than this share of the mean distance between rows. A
# still larger C gains little, and slows the fit.
_LEAST_SHARE = 0.1
# A lower C rejects every row of a set whose rows share little, such as short texts.
# That is right only if its classes are hard to tell apart.
_MOST_SPACING = 0.9
# This keeps C within what the solver can take.
_LEAST_SPACING = 1e-6
# Distances set no scale for a kernel that is larger at some rows than at others.
_PLAIN_C = 10.0
# A diagonal in single precision lies this near to 1, and a row's copy in double.
_SINGLE_ROUNDING = 1e-6
_DOUBLE_ROUNDING = 1e-9
# The kernel values of so many rows stay in the processor's cache.
_BAND = 100


class Spread(NamedTuple):
    """How some rows lie under a kernel. The distances are squared, and are means."""

    to_nearest: float
    to_any: float
    #: The share of the rows that lie nearer to another class than to their own.
    strays: float


def choose_C(
    reach: float,
    theta: float,
    kernel: Kernel,
    X: Any,
    codes: NDArray,
    weights: NDArray,
) -> float:
    """Return the C at which a row moves by `reach` from its nearest neighbour."""
    rows = sample_rows(X.shape[0])
    # A kernel that overflows is refused by the solver, which names the cause.
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        spread = _survey(_kernel_bands(kernel, X, rows), codes[rows], weights[rows])
    if spread is None:
        return _PLAIN_C
    spacing = spread.to_nearest
    if spread.strays < theta:
        spacing = min(spacing, _MOST_SPACING)
    # One class against many has few rows, and needs more room to fit them.
    spacing /= math.sqrt(len(np.unique(codes)) - 1)
    spacing = max(spacing, _LEAST_SHARE * spread.to_any, _LEAST_SPACING)
    # To two digits, so that the form in which X came does not show in it.
    return float(f"{reach / spacing:.2g}")


def _survey(
    bands: Iterator[tuple[slice, NDArray]], codes: NDArray, weights: NDArray
) -> Spread | None:
    """Return the spread, or None if the kernel is not 1 on its diagonal."""
    shares = weights / weights.sum()
    classes, codes = np.unique(codes, return_inverse=True)
    within = np.zeros((len(codes), len(classes)))
    within[np.arange(len(codes)), codes] = shares / np.bincount(codes, shares)[codes]
    totals = np.zeros(3)
    for band, K in bands:
        if not (abs(K[:, band].diagonal() - 1) < _SINGLE_ROUNDING).all():
            return None
        # A row and its copies count as lying at the mean distance from each other.
        usual = K @ shares
        K = np.where(K < 1 - _DOUBLE_ROUNDING, K - usual[:, None], 0)
        is_stray = (K @ within).argmax(axis=1) != codes[band]
        nearest = usual + K.max(axis=1)
        totals += np.array([2 - 2 * nearest, 2 - 2 * usual, is_stray]) @ shares[band]
    return Spread(*totals)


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
