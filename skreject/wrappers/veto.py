"""Finding the rows that must not reach the classifier."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector
from sklearn.frozen import FrozenEstimator

from skreject._base.details import SelfExplaining, names_after
from skreject._base.fitting import unfitted_copy
from skreject._base.marker import is_auto
from skreject._base.unwrapping import final_estimator, transform, transformers_of
from skreject._utils.inputs import listing
from skreject._utils.labels import positions_in
from skreject._utils.params import refuse
from skreject._utils.rows import about_rows
from skreject._utils.tables import as_array, count_rows, is_missing, take_rows
from skreject._utils.training import TrainingSet


def check_veto(name: str, veto: Any) -> None:
    """Require an outlier detector that can judge new rows, a function, or None."""
    expected = "'auto', None, a detector such as NoveltyDetector(), or a function of X"
    if veto is None or is_auto(veto) or (callable(veto) and not hasattr(veto, "fit")):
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


def fit_veto(
    veto: Any, data: TrainingSet, rows: NDArray | None, classifier: Any
) -> Any:
    """Return the veto, fitted on the ordinary ones among the rows if it learns.

    Those have weight, and are not out of scope for a frozen classifier.
    """
    if not is_learned(veto):
        return veto
    rows = np.arange(len(data.y)) if rows is None else rows
    rows = rows[data.row_weights[rows] > 0]
    if data.has_labels and isinstance(classifier, FrozenEstimator):
        is_in_scope = positions_in(np.asarray(classifier.classes_), data.y[rows]) >= 0
        # If none is, the labels are miscoded, which the wrapper goes on to say.
        rows = rows[is_in_scope] if is_in_scope.any() else rows
    return unfitted_copy(veto).fit(take_rows(data.X, rows))


def apply_if_fixed(veto: Any, X: Any) -> NDArray | None:
    """Return a mask of the rows that a veto turns away, unless it has yet to learn."""
    return None if veto is None or is_learned(veto) else apply_veto(veto, X)


def apply_veto(veto: Any, X: Any) -> NDArray:
    """Return a mask of the rows that a fitted veto turns away."""
    if hasattr(veto, "fit"):
        return _read_detector(np.asarray(veto.predict(X)))
    return _read_mask(as_array(veto(X)), count_rows(X))


def explain_veto(veto: Any, names: list[Any], X: Any) -> NDArray:
    """Say why a fitted veto has turned each of these rows away."""
    final = final_estimator(veto)
    if isinstance(final, SelfExplaining):
        steps = transformers_of(veto)
        return final._explain_flagged(transform(steps, X), names_after(steps, names))
    while isinstance(final, partial):
        final = final.func
    name = getattr(final, "__name__", type(final).__name__)
    if name == "<lambda>":
        name = "the veto function"
    return np.full(count_rows(X), f"flagged by {name}", dtype=object)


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


def class_shares(codes: NDArray, weights: NDArray, n_classes: int) -> NDArray:
    """Return each class's share of the rows. Of equals, the first to appear leads."""
    is_known = codes >= 0
    codes = codes[is_known]
    shares = np.bincount(codes, weights[is_known], n_classes)
    if not shares.any():
        return np.full(n_classes, 1 / n_classes)
    commonest = codes[shares[codes].argmax()]
    shares[commonest] *= 1 + 1e-12
    return shares / shares.sum()
