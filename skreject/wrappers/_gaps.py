"""The default veto: a gap in a column that had none in `fit`.

The classifier has never seen such a row, yet an imputer or a tree answers it, often
with full confidence.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from skreject._base.parts import optional_columns
from skreject._utils.gaps import find_gaps
from skreject.calibration.classifier import without_map


def columns_with_gaps(classifier: Any, X: Any) -> list[int] | None:
    """Return the columns that may have gaps, or None if no check is needed."""
    if _refuses_gaps(classifier):
        return None
    columns = set(optional_columns(classifier, X))
    gaps = find_gaps(X)
    if gaps is not None:
        columns |= set(np.flatnonzero(gaps.sum(axis=0)).tolist())
    return sorted(columns)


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
