"""An outlier detector that takes frames as they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skreject._base.details import SelfExplaining, name_columns, no_details
from skreject._base.empty import if_empty, no_names, no_numbers
from skreject._base.rejector import fit_method
from skreject._base.schema import is_plain_request, validate_input
from skreject._utils import params, tables
from skreject._utils.stored import Stored
from skreject.novelty._columns import Categories, Cells, Column, describe
from skreject.novelty._copies import without_copies
from skreject.novelty._directions import Directions, count_kept, to_unit_length
from skreject.novelty._explanation import explain_rows
from skreject.novelty._neighbours import SAME, Neighbours

# These keep a pickle under 10 MB, and the time for a row bounded.
_MAX_ROWS = 10_000
_MAX_CELLS = 800_000
_MAX_CATEGORIES = 250_000
_MAX_AXES = 4000
# The threshold is set on enough rows to have so many beyond it, within these limits.
_TAIL_ROWS = 300
_SCORED_ROWS = (10_000, 100_000)
# The distance of a row that is odd in kind. It is finite, for scikit-learn's metrics.
_ODD = 1e12
# The cells that are worked on at a time.
_BATCH = 2**21
_NO_DIRECTION = "the embedding is all zeros, or has a gap or an infinity"
_FAR_DIRECTION = "the embedding is far from every training row"
_REDUCE = (
    "Reshape your data, or put the detector at the end of a Pipeline that reduces it "
    "to columns, as TruncatedSVD does."
)


class NoveltyDetector(SelfExplaining, Stored, OutlierMixin, BaseEstimator):
    """Flag rows that are unlike the training rows. It needs no tuning.

    Pass it to a wrapper as `veto`. It flags a row that is far from the three nearest
    training rows, with numbers standardised, and allows more where those are far
    apart themselves. It also flags a category that training never had, a gap in a
    column that had none, more gaps than any training row had, text or infinity among
    numbers, and a change in a constant.

    Of dates, ids and free text it reads only the gaps. So many rare categories that an
    unseen one is ordinary are not flagged either. It keeps up to 10,000 of the training
    rows, standardised, and takes up to 4,000 columns, a categorical one counting as
    up to 16. Copies of a training row count as that one row.

    For embeddings, set ``metric="cosine"``.

    Parameters
    ----------
    contamination : float, default=0.01
        The share of ordinary new rows that is flagged, at most 0.5. It takes
        about ``10 / contamination`` training rows to meet that within a third.
    metric : {"standardised", "cosine"}, default="standardised"
        "cosine" flags a row by its cosine distance from the nearest training row, and
        any row that is all zeros or has a gap. It takes up to 16,384 columns of
        numbers. It keeps up to 50,000 rows in at most 128 MiB, which is 21,845 rows of
        1,536 columns.
    random_state : int, RandomState or None, default=None
        Seeds the choice of the rows to keep, if there are too many.

    Attributes
    ----------
    offset_ : float
        A row is flagged if its `score_samples` is below this.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RejectOptionClassifier : Reject where an answer is expected to cost more.
    HiddenClassClassifier : Reject the rows of a class that nobody labelled.

    Notes
    -----
    Two different categories are about one standard deviation apart. Numbers count as
    codes if they have a categorical dtype, or are text of digits that recurs. A row
    that makes up over 2% of the table, and occurs more than ten times, keeps its
    copies. On a few columns that each take a few values, the flagged share can be far
    from `contamination`. With the default metric, a pickle has under 10 MB.

    References
    ----------
    - F. Angiulli and C. Pizzuti, "Fast outlier detection in high dimensional spaces",
      PKDD, 2002.
    - M. M. Breunig, H.-P. Kriegel, R. T. Ng and J. Sander, "LOF: identifying
      density-based local outliers", SIGMOD, 2000.
    - Y. Sun, Y. Ming, X. Zhu and Y. Li, "Out-of-distribution detection with deep
      nearest neighbors", ICML, 2022.

    Examples
    --------
    >>> import pandas as pd
    >>> from skreject import NoveltyDetector
    >>> X = pd.DataFrame({"age": range(20, 80), "ward": ["a", "b"] * 30})
    >>> new = pd.DataFrame({"age": [41, 4100, None, 41], "ward": ["a", "a", "a", "z"]})
    >>> detector = NoveltyDetector().fit(X)
    >>> detector.predict(new).tolist()
    [1, -1, -1, -1]
    >>> detector.explain(new).tolist()
    ['', 'age: unusually high', 'age: missing', "ward: new category 'z'"]
    """

    _parameter_rules: ClassVar[dict[str, params.Rule]] = {
        "contamination": params.rule(params.check_real, 0, 0.5, ends="(]"),
        "metric": params.rule(params.check_option, ("standardised", "cosine")),
    }

    def __init__(
        self,
        *,
        contamination: float = 0.01,
        metric: str = "standardised",
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.metric = metric
        self.random_state = random_state

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what ordinary rows are like.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Ordinary rows. They may hold text, categories and missing values.
        y : None
            Ignored.

        Returns
        -------
        self : NoveltyDetector
            The fitted estimator.
        """
        rng = np.random.default_rng(params.draw_seed(self.random_state))
        X = self._check(X, reset=True)
        if (n_rows := X.shape[0]) < 2:
            raise ValueError(f"X has {n_rows} sample, and a fit needs at least 2.")
        self._directions: Directions | None = None
        if self.metric == "cosine":
            self._fit_cosine(X, rng.permutation(n_rows))
        else:
            self._fit_standardised(X, rng.permutation(n_rows))
        return self

    def _fit_cosine(self, X: Any, order: NDArray) -> None:
        n_kept = count_kept(X.shape[1])
        self._directions = Directions.of(tables.take_rows(X, np.sort(order[:n_kept])))
        scored = order[: _count_scored(self.contamination)]
        distances = self._distances(X, scored)
        self.offset_ = -_cut(distances[distances < _ODD], self.contamination)

    def _fit_standardised(self, X: Any, order: NDArray) -> None:
        n_rows, n_columns = X.shape
        self._check_width(n_columns)
        declared = (
            tables.are_categories(X) if tables.headers(X) else [False] * n_columns
        )
        columns = list(map(Cells.read, tables.list_columns(X), declared))
        rows = np.arange(n_rows)
        if n_columns > 1:  # In one column alone, equal cells are no sign of a copy.
            rows = without_copies(cells.identities for cells in columns)
        self._columns = [
            describe(cells.take(rows), is_categorical)
            for cells, is_categorical in zip(columns, declared, strict=True)
        ]
        if all(type(column) is Column for column in self._columns):
            raise ValueError(
                "NoveltyDetector reads numbers and categories, and X has only free "
                f"text, ids, dates or gaps. {_REDUCE}"
            )
        gaps = sum((cells.is_gap for cells in columns), np.zeros(n_rows, dtype=np.intp))
        self._most_gaps = min(int(gaps.max()), max(n_columns - 1, 1))
        left = self.contamination - self._admit_categories(len(rows))
        self._set_threshold(X, order, left)

    def _check(self, X: Any, *, reset: bool) -> Any:
        X = tables.as_table(X)
        if sparse.issparse(X) or len(X.shape) != 2:
            raise ValueError(
                "NoveltyDetector needs a dense 2D table, and not sparse data, "
                f"documents or images. {_REDUCE}"
            )
        if not tables.headers(X):
            check_array(X, dtype=None, ensure_all_finite=False)
        validate_input(self, X, reset=reset)
        return X

    @staticmethod
    def _check_width(n_axes: int) -> None:
        if n_axes > _MAX_AXES:
            raise ValueError(
                f"X makes {n_axes:,} columns, and the limit is {_MAX_AXES:,}. Put the "
                "detector at the end of a Pipeline that reduces them, as PCA does."
            )

    def _admit_categories(self, n_rows: int) -> float:
        """Choose the columns whose unseen categories are flagged. Return how often."""
        columns = [each for each in self._columns if isinstance(each, Categories)]
        # In a small sample, a rare category or two say little about the rate.
        rate = 0.0
        size = 0
        most = self.contamination + 2 / n_rows
        for column in sorted(columns, key=lambda column: column.unseen_rate):
            more = rate + column.unseen_rate, size + np.size(column.known)
            if more[0] <= most and more[1] <= _MAX_CATEGORIES:
                rate, size = more
            else:
                column.known = None
        return rate

    def _set_threshold(self, X: Any, order: NDArray, share: float) -> None:
        """Keep the first rows, and flag about `share` of new ones as too far."""
        self._check_width(
            width := self._place(tables.take_rows(X, order[:1]))[0].shape[1]
        )
        n_kept = min(_MAX_ROWS, _MAX_CELLS // width)
        kept = tables.take_rows(X, np.sort(order[:n_kept]))
        points, _ = self._place(kept)
        points = points[without_copies(np.round(points.T / SAME))]
        self._neighbours = Neighbours.of(points)
        # Some is always left for distance, even where rare categories take it all.
        share = max(share, self.contamination / 4)
        distances = self._distances(X, order[: max(n_kept, _count_scored(share))])
        self.offset_ = -_cut(distances[distances < _ODD], share)

    def _place(self, X: Any) -> tuple[NDArray, NDArray]:
        """Return the rows' coordinates, and a mask of those that are odd in kind."""
        axes = []
        odd = np.zeros(X.shape[0], dtype=bool)
        gaps = np.zeros(X.shape[0], dtype=np.intp)
        for column, values in zip(self._columns, tables.list_columns(X), strict=True):
            cells = column.read(values)
            axes += column.place(cells)
            odd |= column.is_odd(cells)
            gaps += cells.is_gap
        points = np.array(axes or [np.zeros(len(odd))], dtype=np.float64).T
        return np.ascontiguousarray(points), odd | (gaps > self._most_gaps)

    def _distances(self, X: Any, rows: NDArray) -> NDArray:
        return self._in_batches(self._measure, X, rows)

    def _in_batches(
        self, work: Callable[[Any], NDArray], X: Any, rows: NDArray
    ) -> NDArray:
        kept = self._directions or self._neighbours
        size = _BATCH // kept.rows.shape[1]
        found = [np.zeros(0)]
        for start in range(0, len(rows), size):
            found.append(work(tables.take_rows(X, rows[start : start + size])))
        return np.concatenate(found)

    def _measure(self, X: Any) -> NDArray:
        if self._directions is None:
            points, odd = self._place(X)
            return np.where(odd, _ODD, self._neighbours.distances(points))
        points, odd = to_unit_length(X)
        return np.where(odd, _ODD, self._directions.distances(points))

    @if_empty(no_numbers)
    def score_samples(self, X: Any) -> NDArray:
        """Return minus each row's distance from the training rows.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, with the columns of `fit`.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Lower is stranger. It is -1e12 for a row that is flagged for the kind of a
            cell, such as an unseen category. With "cosine" it is otherwise the cosine
            less 1. One copy of the row itself is left out, with either metric.
        """
        if hasattr(self, "offset_") and is_plain_request(self, X):
            return -self._measure(X)
        check_is_fitted(self)
        X = self._check(X, reset=False)
        return -self._distances(X, np.arange(X.shape[0]))

    def decision_function(self, X: Any) -> NDArray:
        """Return `score_samples` less `offset_`.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, with the columns of `fit`.

        Returns
        -------
        values : ndarray of shape (n_samples,)
            Negative for a flagged row.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray:
        """Return -1 for a flagged row, and 1 for an ordinary one.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, with the columns of `fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            As from scikit-learn's outlier detectors.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @if_empty(no_names)
    def explain(self, X: Any) -> NDArray:
        """Say why each flagged row is flagged, as in "income: missing".

        It names the cells of a kind that training never had. For a row that is only
        far, it names up to three columns that add most to the distance, the farthest
        first. "High" and "low" compare a number with those of the nearest rows.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The rows, with the columns of `fit`.

        Returns
        -------
        details : ndarray of object of shape (n_samples,)
            A text for each row, which is "" for an ordinary one.
        """
        flagged = np.flatnonzero(self.predict(X) == -1)
        details = no_details(tables.count_rows(X))
        details[flagged] = self._explain_flagged(tables.take_rows(X, flagged), [])
        return details

    def _explain_flagged(self, X: Any, names: list[Any]) -> NDArray:
        X = tables.as_table(X)
        names = list(getattr(self, "feature_names_in_", names))
        explain = partial(self._explain_batch, name_columns(X, names, X.shape[-1]))
        return self._in_batches(explain, X, np.arange(X.shape[0]))

    def _explain_batch(self, names: NDArray, X: Any) -> NDArray:
        if self._directions is not None:
            _, is_odd = to_unit_length(X)
            return np.where(is_odd, _NO_DIRECTION, _FAR_DIRECTION).astype(object)
        values = tables.list_columns(X)
        return explain_rows(
            self._columns, self._neighbours, self._most_gaps, values, names
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = self.metric != "cosine"
        return tags


def _count_scored(share: float) -> int:
    return int(np.clip(_TAIL_ROWS / share, *_SCORED_ROWS))


def _cut(distances: NDArray, share: float) -> float:
    """Return a distance that about this share exceeds, clear of any that rows have."""
    ranked = np.sort(np.append(distances, 0.0))[::-1]
    ranked = np.append(1.1 * ranked[0] + 4 * SAME, ranked)
    cuts = np.flatnonzero(-np.diff(ranked) > 2 * SAME)
    above = cuts[np.abs(cuts - share * len(distances)).argmin()]
    return float(ranked[above : above + 2].mean())
