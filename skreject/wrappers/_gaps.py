"""The default veto: a gap in a column that had none in `fit`.

The classifier has never seen such a row, yet an imputer or a tree answers it, often
with full confidence.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator

from skreject._base.details import join_by_row, name_columns, no_details
from skreject._base.parts import optional_columns
from skreject._base.unwrapping import final_estimator, transformers_of
from skreject._utils.gaps import find_gaps
from skreject._utils.tables import count_rows
from skreject.calibration.classifier import without_map
from skreject.outputs.precomputed import PrecomputedClassifier, output_columns


def columns_with_gaps(classifier: Any, X: Any) -> list[int] | None:
    """Return the columns that may have gaps, or None if no check is needed."""
    if _refuses_gaps(classifier):
        return None
    columns = set(optional_columns(classifier, X)) | _unread_columns(classifier)
    gaps = find_gaps(X)
    if gaps is not None:
        columns |= set(np.flatnonzero(gaps.sum(axis=0)).tolist())
    return sorted(columns)


def _unread_columns(classifier: Any) -> set[int]:
    """Return the columns that the classifier is declared to pass over."""
    model = without_map(classifier)
    first, *_ = *transformers_of(model), final_estimator(model)
    if isinstance(first, PrecomputedClassifier):
        read = set(output_columns(first))
    elif isinstance(first, ColumnTransformer):
        read = _transformed_columns(first)
    else:
        return set()
    return set(range(getattr(first, "n_features_in_", 0))) - read


def _transformed_columns(transformer: ColumnTransformer) -> set[int]:
    every = np.arange(transformer.n_features_in_)
    names = list(getattr(transformer, "feature_names_in_", ()))
    return {
        position
        for _, step, columns in transformer.transformers_
        if step != "drop"
        for position in every[_by_position(columns, names)].tolist()
    }


def _by_position(columns: Any, names: list[str]) -> Any:
    """Restate the names in a `ColumnTransformer`'s choice of columns."""

    def place(column: Any) -> Any:
        return names.index(column) if isinstance(column, str) else column

    if isinstance(columns, slice):  # One that ends at a name includes it.
        stop = (
            place(columns.stop) + 1 if isinstance(columns.stop, str) else columns.stop
        )
        return slice(place(columns.start), stop, columns.step)
    return [place(column) for column in np.ravel(columns).tolist()]


def _refuses_gaps(classifier: Any) -> bool:
    """A linear model raises on a gap, and is so quick that a check would show."""
    model = without_map(classifier)
    if isinstance(model, FrozenEstimator):
        model = model.estimator
    return type(model).__module__.startswith("sklearn.linear_model.")


def find_new_gaps(X: Any, allowed: list[int]) -> NDArray | None:
    """Mark the rows with a gap in any other column, or return None for no row."""
    gaps = find_gaps(X)
    if gaps is None:
        return None
    is_checked = ~np.isin(np.arange(gaps.shape[1]), allowed)
    has_gap = np.asarray(gaps @ is_checked, dtype=bool)
    return has_gap if has_gap.any() else None


def explain_gaps(allowed: list[int], names: list[Any], X: Any) -> NDArray:
    """Name the gaps that `find_new_gaps` finds in each row."""
    gaps = find_gaps(X)
    if gaps is None:
        return no_details(count_rows(X))
    rows, columns = gaps.nonzero()
    is_new = ~np.isin(columns, allowed)
    phrases = name_columns(X, names, gaps.shape[1]) + ": missing"
    return join_by_row(gaps.shape[0], rows[is_new], phrases[columns[is_new]])
