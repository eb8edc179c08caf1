"""Training rows with their metadata, and fitting a classifier on them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from skreject._utils.inputs import check_weights, listing
from skreject._utils.labels import as_labels, check_target, find_marker, find_missing
from skreject._utils.sample import Sample
from skreject._utils.tables import count_rows, take_columns, take_metadata, take_rows
from skreject._utils.warn import warn

# With fewer groups, a hold-out of whole groups says little about new rows.
_MIN_GROUPS = 8


@dataclass(frozen=True)
class TrainingSet:
    """X and all that is given with it, to be sliced together."""

    X: Any
    y: NDArray
    weights: NDArray | None = None
    #: Coded from 0.
    groups: NDArray | None = None
    #: Further arguments of the classifier's `fit`.
    params: dict[str, Any] = field(default_factory=dict)
    pairwise: bool = False
    #: For a subset, the labels of the whole.
    whole_y: NDArray | None = None
    #: Without labels, y is all zeros.
    has_labels: bool = True
    #: A mask of the rows that a wrapper's fixed veto turns away, if it has one.
    vetoed: NDArray | None = None
    #: Whether the rows crowd into a narrow range of confidence, as a plan's later
    #: rounds do. Their labels then cannot show that a model is useless or backwards.
    is_lopsided: bool = False

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, *, to_split: bool = True
    ) -> Self:
        """Check the arguments of a `fit`. X is only counted, and stays as it is."""
        n_rows = count_rows(X)
        y = check_target(y, n_rows)
        weights = check_weights(sample_weight, n_rows)
        codes = None
        if groups is not None:
            codes = np.unique(check_groups(groups, n_rows), return_inverse=True)[1]
        data = cls(X, y, weights, codes)
        if to_split:
            warn_of_few_groups(data.groups)
        return data

    @property
    def sample(self) -> Sample:
        return Sample.of(self.row_weights, self.groups)

    @property
    def is_vetoed(self) -> NDArray:
        return np.zeros(len(self.y), dtype=bool) if self.vetoed is None else self.vetoed

    def without_vetoed(self) -> Self:
        if not self.is_vetoed.any():
            return self
        return self.subset(np.flatnonzero(~self.is_vetoed))

    def inputs_of(self, rows: NDArray) -> Any:
        """Return some rows of X, or X itself if they are all of it, in order."""
        if np.array_equal(rows, np.arange(len(self.y))):
            return self.X
        return take_rows(self.X, rows)

    @property
    def row_weights(self) -> NDArray:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def unlabelled(self, classifier: Any, train: NDArray | None = None) -> NDArray:
        """Mark the rows that a classifier, fitted on `train`, takes to have no label.

        Semi-supervised classifiers read -1 so. Such rows can train, but test nothing.
        """
        marked = find_marker(self.y, -1)
        learned_from = marked.any() if train is None else marked[train].any()
        ignores = learned_from and -1 not in np.ravel(classifier.classes_).tolist()
        return marked & (ignores and not isinstance(classifier, FrozenEstimator))

    def inputs(self, rows: NDArray, train: NDArray) -> Any:
        """Return some rows as a classifier that was fitted on `train` takes them."""
        X = take_rows(self.X, rows)
        return take_columns(X, train) if self.pairwise else X

    def subset(self, rows: NDArray) -> Self:
        return self.subset_with(self.inputs(rows, rows), rows)

    def subset_with(self, X: Any, rows: NDArray) -> Self:
        """Return some rows, whose inputs are given."""
        return replace(
            self,
            X=X,
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            vetoed=None if self.vetoed is None else self.vetoed[rows],
            params=take_metadata(self.params, rows, len(self.y)),
            whole_y=self.y if self.whole_y is None else self.whole_y,
        )


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> NDArray:
    """Return the name of each row's group, of which none may be missing."""
    groups = as_labels(groups, name, n_rows)
    missing = np.flatnonzero(find_missing(groups))
    if missing.size:
        raise ValueError(f"{name} is missing in rows {listing(missing)}. Fill it in.")
    return groups


def effective_count(sizes: NDArray) -> float:
    """Return how many rows or groups of equal size would be as good as these."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def warn_of_few_groups(groups: NDArray | None) -> None:
    """Warn if groups look like subgroups, such as the sexes, and not like clusters."""
    if groups is None:
        return
    sizes = np.bincount(groups)
    if effective_count(sizes) < _MIN_GROUPS:
        warn(
            f"groups has too few clusters to split on: {len(sizes)}, the largest with "
            f"{sizes.max() / sizes.sum():.0%} of the rows. Whole groups are held out, "
            "so the threshold or calibration may not fit other rows. groups is for "
            "clusters of dependent rows, such as one patient's visits. To compare "
            "subgroups, leave it out here and pass it to rejection_report. For a "
            "threshold in each, use by."
        )
