"""Answering a large batch of wide rows in single precision, with the same answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from skreject.svm._expansion import Expansion

#: Says how far each row's values may all move before its answer changes.
Clearance = Callable[[NDArray], NDArray]

# Below so many rows or kernel values, converting the basis costs more than it saves.
_LEAST_ROWS = 256
_LEAST_VALUES = 2**22
# The relative error of a kernel value, over one plus its rows' gamma * |x|^2. This is
# 32 roundings. The terms' errors mostly cancel, so their sum is hundreds of times less.
_ERROR = 2e-6


def values_for_answers(
    functions: Expansion,
    X: Any,
    n_jobs: int | None,
    clearance: Clearance,
) -> NDArray:
    """Return values that give the same answers as the exact ones."""
    kernel = functions.kernel
    if kernel is None or not _pays(functions, X):
        return functions.finite_values(X, n_jobs)

    # One more function adds up the sizes of all terms, which bounds their errors.
    sizes = np.abs(functions.coef).max(axis=1)
    coef = np.column_stack([functions.coef, sizes]).astype(np.float32)
    rough = replace(functions, coef=coef, intercept=np.append(functions.intercept, 0))
    found = rough(X, n_jobs)
    values = found[:, :-1]
    with np.errstate(all="ignore"):
        reach = kernel.gamma * cdist(X, [kernel.centre], "sqeuclidean")[:, 0]
        error = _ERROR * (1 + reach + kernel.reach) * found[:, -1]
        is_close = ~(clearance(values) > error) | ~np.isfinite(found).all(axis=1)
    if is_close.any():
        values[is_close] = functions(X[is_close], n_jobs)
    return values if np.isfinite(values).all() else functions.finite_values(X, n_jobs)


def _pays(functions: Expansion, X: Any) -> bool:
    kernel = functions.kernel
    assert kernel is not None
    is_wide_rbf = kernel.centre is not None and not kernel.can_fuse(X)
    is_large = X.shape[0] >= max(
        _LEAST_ROWS, _LEAST_VALUES / max(len(functions.coef), 1)
    )
    is_dense = isinstance(X, np.ndarray)
    return is_wide_rbf and is_large and is_dense and kernel.working_dtype is np.float32
