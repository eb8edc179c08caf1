"""Finding the rows that must not reach the classifier."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector
from sklearn.frozen import FrozenEstimator

from skreject._core.decision import descend, final_estimator, has_veto
from skreject._core.inputs import listing
from skreject._core.params import refuse
from skreject._core.rows import about_rows
from skreject._core.tables import as_array, count_rows, is_missing, take_rows
from skreject._core.training import TrainingSet, unfitted_copy
from skreject._gates.gate import Rating

Rated = TypeVar("Rated", bound=Rating)


def check_veto(name: str, veto: Any) -> None:
    """Require an outlier detector that can judge new rows, a function, or None."""
    expected = "None, an outlier detector such as NoveltyDetector(), or a function of X"
    if veto is None or (callable(veto) and not hasattr(veto, "fit")):
        return
    final = final_estimator(veto)
    has_tags = hasattr(final, "__sklearn_tags__") and not isinstance(final, type)
    if not (has_tags and is_outlier_detector(final)):
        raise refuse(name, expected, veto)
    if not hasattr(veto, "predict"):
        raise refuse(name, "able to predict on new rows", veto, "Set novelty=True.")


def is_learned(veto: Any) -> bool:
    """Tell whether a veto needs training rows of its own."""
    return hasattr(veto, "fit") and not isinstance(veto, FrozenEstimator)


def fit_veto(veto: Any, data: TrainingSet, rows: NDArray | None) -> Any:
    """Return the veto, fitted on those of the rows that have weight if it learns."""
    if not is_learned(veto):
        return veto
    rows = np.arange(len(data.y)) if rows is None else rows
    rows = rows[data.row_weights[rows] > 0]
    return unfitted_copy(veto).fit(take_rows(data.X, rows))


def usable_rows(
    veto: Any, data: TrainingSet, rows: NDArray | None
) -> tuple[TrainingSet, NDArray | None]:
    """Return the data, and those of `rows`, that a veto lets a classifier learn from.

    A detector that is fitted here takes its training rows for ordinary, and keeps all.
    """
    if is_learned(veto) or not (vetoed := apply_veto(veto, data.X)).any():
        return data, rows
    kept = np.flatnonzero(~vetoed)
    rows = kept if rows is None else rows[~vetoed[rows]]
    if not rows.size:
        raise ValueError(
            "veto rejects every training row. It must give True for the rows to "
            "reject, and False for ordinary ones."
        )
    return data.subset_with(take_rows(data.X, kept), kept), rows


def apply_veto(veto: Any, X: Any) -> NDArray:
    """Return a mask of the rows that a fitted veto turns away."""
    n_rows = count_rows(X)
    if veto is None:
        return np.zeros(n_rows, dtype=bool)
    if hasattr(veto, "fit"):
        return _read_detector(np.asarray(veto.predict(X)))
    return _read_mask(as_array(veto(X)), n_rows)


def _read_detector(labels: NDArray) -> NDArray:
    if not np.isin(labels, (-1, 1)).all():
        raise ValueError(
            "A detector as veto must predict -1 for an outlier and 1 otherwise, as "
            f"scikit-learn's do, but it gave {listing(np.unique(labels))}. If 1 means "
            "an outlier, as in PyOD, fit it yourself and pass a function: "
            "veto=lambda X: detector.predict(X) == 1. To pickle it, write it with def."
        )
    return labels == -1


def _read_mask(mask: NDArray, n_rows: int) -> NDArray:
    if mask.shape == (n_rows,) and mask.dtype.kind == "b":
        return mask.copy()
    if mask.shape == (n_rows,) and mask.dtype.kind == "O":
        is_flag = np.array([isinstance(cell, bool | np.bool_) for cell in mask])
        if is_flag.all():
            return mask.astype(bool)
        if all(map(is_missing, mask[~is_flag])):
            raise about_rows(
                ValueError,
                "veto gave neither True nor False for rows ",
                np.flatnonzero(~is_flag),
                ", as a comparison with a missing value does. Say what such a row "
                "gets, with fillna(True) in pandas or fill_null(True) in polars.",
            )
    raise ValueError(
        f"veto must give True or False for each of the {n_rows} rows, True to "
        f"reject. It gave shape {mask.shape}, with {listing(mask.ravel(), 3)}. "
        "Pass an outlier detector itself, and not its predict."
    )


def inner_vetoes(classifier: Any, X: Any) -> NDArray:
    """Return a mask of the rows that wrappers inside a fitted classifier turn away."""
    vetoed = np.zeros(count_rows(X), dtype=bool)
    if has_veto(classifier):
        final, X = descend(classifier, X)
        if hasattr(final, "_vetoed"):
            return np.asarray(final._vetoed(X))
        for pair in getattr(final, "calibrated_classifiers_", ()):
            vetoed |= inner_vetoes(pair.estimator, X)
    return vetoed


def find_vetoed(veto: Any, X: Any, inner: Callable[[Any], NDArray]) -> NDArray:
    """Apply a veto, and then the inner ones to the rows that it lets through."""
    vetoed = apply_veto(veto, X)
    if not vetoed.all():
        vetoed[~vetoed] = inner(rest_of(X, vetoed))
    return vetoed


def rest_of(X: Any, vetoed: NDArray) -> Any:
    """Return the rows that are not vetoed."""
    return take_rows(X, np.flatnonzero(~vetoed)) if vetoed.any() else X


def spare(
    kind: type[Rated],
    rate: Callable[[Any], Rated],
    X: Any,
    vetoed: NDArray,
    shares: NDArray,
) -> Rated:
    """Rate the rows that are not vetoed, and give the others the commonest class."""
    rest = None if vetoed.all() else rate(rest_of(X, vetoed))
    return kind.with_vetoed(rest, vetoed, int(shares.argmax()))


def class_shares(codes: NDArray, weights: NDArray, n_classes: int) -> NDArray:
    """Return each class's share of the rows. Of equals, the first to appear leads."""
    known = codes >= 0
    shares = np.bincount(codes[known], weights[known], n_classes)
    if known.any():
        shares[codes[known][shares[codes[known]].argmax()]] *= 1 + 1e-12
    return shares / shares.sum() if shares.any() else np.full(n_classes, 1 / n_classes)
