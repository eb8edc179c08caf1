"""From the arguments of `fit` to the rows, kernel and problems that a solver takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import compute_class_weight

from skreject._base.schema import validate_input
from skreject._utils import params
from skreject._utils.labels import require_two_classes
from skreject._utils.tables import as_array, as_numbers, without_duplicates
from skreject._utils.training import TrainingSet
from skreject.svm._problem import Loss, Problem

KERNELS_WITH_GAMMA = ("rbf", "poly", "sigmoid")
_KERNELS = ("rbf", "linear", "poly", "sigmoid", "precomputed")


def check_kernel(name: str, kernel: Any) -> None:
    """Require a kernel's name, or a function."""
    if not callable(kernel):
        params.check_option(name, kernel, _KERNELS)


def check_gamma(name: str, gamma: Any) -> None:
    """Require a positive number, or the name of a rule."""
    if isinstance(gamma, str):
        params.check_option(name, gamma, ("scale", "auto", "median"))
    else:
        params.check_positive(name, gamma)


def check_C(name: str, C: Any) -> None:
    """Require a positive number, or "auto"."""
    if isinstance(C, str):
        params.check_option(name, C, ("auto",))
    else:
        params.check_positive(name, C)


def check_class_weight(name: str, class_weight: Any) -> None:
    """Require what `SVC` takes."""
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            params.check_real(f"{name}[{label!r}]", weight, 0)
    elif not (class_weight is None or str(class_weight) == "balanced"):
        raise params.refuse(name, "None, 'balanced' or a dict", class_weight)


def draw_seed(estimator: Any) -> int:
    """Draw the seed of a fit. Users expect an exact SVM not to vary from fit to fit."""
    seed = params.draw_seed(estimator.random_state)
    is_exact = estimator.n_components is None
    return 0 if estimator.random_state is None and is_exact else seed


def read_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return X as an array or a CSR matrix of floats. For `fit` they are doubles."""
    precomputed = estimator.kernel == "precomputed"
    if reset and callable(estimator.kernel):
        _require_numbers(X)
    options = {
        "accept_sparse": False if precomputed else "csr",
        "dtype": np.float64 if reset else [np.float64, np.float32],
    }
    X = without_duplicates(validate_input(estimator, X, reset=reset, **options))
    if reset and precomputed and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be square, got shape {X.shape}.")
    return X


def _require_numbers(X: Any) -> None:
    if not sparse.issparse(X) and as_numbers(X)[1].any():
        raise ValueError(
            "A function as kernel gets rows of numbers, but X holds text or other "
            "objects. Compute the kernel's matrix yourself, and pass that as X, with "
            "kernel='precomputed'."
        )


def with_class_weights(data: TrainingSet, class_weight: Any) -> NDArray:
    """Return each row's own weight times its class's."""
    y = data.y
    given = data.row_weights
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, Mapping):
        class_weight = dict(class_weight)
    with np.errstate(divide="ignore"):  # A class may have no weight at all.
        by_class = compute_class_weight(
            class_weight, classes=classes, y=y, sample_weight=given
        )
    weights = given * np.where(np.isfinite(by_class), by_class, 0.0)[codes]
    where = "y" if weights.all() else "y, without the rows of zero weight,"
    require_two_classes(np.unique(y[weights > 0]), where)
    return weights


def training_rows(X: Any, rows: NDArray, kernel: Any) -> Any:
    """Keep some rows, in the form that is fastest to work on."""
    if kernel == "precomputed":
        return X if len(rows) == len(X) else X[np.ix_(rows, rows)]
    X = X if len(rows) == X.shape[0] else X[rows]
    if not sparse.issparse(X):
        return np.ascontiguousarray(X)
    cells = X.shape[0] * X.shape[1]
    small = cells <= 2**22 and X.shape[1] <= 256
    if not callable(kernel) and (small or X.nnz >= cells / 4):
        return np.ascontiguousarray(as_array(X))
    return sparse.csr_array(X)


def one_vs_rest(
    loss: Loss, codes: NDArray, n_classes: int, weights: NDArray
) -> list[Problem]:
    """Return one problem for two classes, else one for each class."""
    positives = [1] if n_classes == 2 else range(n_classes)
    return [Problem(loss, np.where(codes == k, 1.0, -1.0), weights) for k in positives]
