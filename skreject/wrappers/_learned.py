"""A confidence that is learned from the classifier's own mistakes."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing

from skreject._core.inputs import count_rows, is_frame, is_missing
from skreject._core.loss import encode, find_errors
from skreject._core.params import draw_seed, is_integer, refuse
from skreject._core.rejector import Rating
from skreject.wrappers._blend import GuardedBlend
from skreject.wrappers._confidence import (
    class_scores,
    lead,
    probabilities,
    rate,
)
from skreject.wrappers._splits import check_folds, deal_folds, make_folds
from skreject.wrappers._training import TrainingSet, fit_clone

# Beyond this, X is text or pixels, and would drown the classifier's outputs.
_MAX_COLUMNS = 1000


class LearnedConfidence(BaseEstimator):
    """The learned probability that the classifier is right about a row.

    Pass it as `confidence` to any wrapper. A second model reads X and the
    classifier's outputs, and is trained on rows that the classifier was not
    fitted on. It helps most where the classifier is too simple for the data.

    It reads the numeric columns of X, with any missing values. For text, for a
    precomputed kernel or for over 1,000 columns it reads only the outputs.

    Parameters
    ----------
    model : classifier, default=None
        The second model. It needs `predict_proba`. The default blends extra trees
        with the classifier's own confidence, and keeps that confidence's ranking
        unless the trees clearly improve on it out of fold.
    cv : int, splitter or list of splits, default=5
        The folds that give the classifier's outputs on unseen rows. They split the
        rows that the wrapper fits the classifier on.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the default model.

    Attributes
    ----------
    model_ : classifier
        The fitted second model, on the wrapper's `confidence_`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skreject import LearnedConfidence, RejectOptionClassifier
    >>> X, y = make_moons(1000, noise=0.1, random_state=0)
    >>> plain = RejectOptionClassifier(LogisticRegression())
    >>> learned = RejectOptionClassifier(
    ...     LogisticRegression(), confidence=LearnedConfidence(random_state=0)
    ... )
    >>> for model in plain, learned:
    ...     print(f"{model.fit(X[:600], y[:600]).score(X[600:], y[600:]):.2f}")
    0.92
    0.96
    """

    def __init__(
        self, model: Any = None, *, cv: Any = 5, random_state: Any = None
    ) -> None:
        self.model = model
        self.cv = cv
        self.random_state = random_state

    def _check_parameters(self) -> None:
        model = self.model
        if model is not None and (
            isinstance(model, type) or not hasattr(model, "predict_proba")
        ):
            raise refuse("model", "None or a classifier with predict_proba", model)
        check_folds(self.cv)

    def _fit(
        self, classifier: Any, fit: Callable[[TrainingSet], Any], data: TrainingSet
    ) -> Self:
        """Learn when `classifier`, which is `fit(data)`, is right."""
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng(seed)
        folds = (
            deal_folds(data, self.cv, rng)
            if is_integer(self.cv)
            else make_folds(self.cv, data)
        )
        labelled = ~data.unlabelled(classifier)
        folds = [(train, test[labelled[test]]) for train, test in folds]
        folds = [fold for fold in folds if fold[1].size]
        self._classes = _by_appearance(np.asarray(classifier.classes_), data.y)
        self._columns = [] if data.pairwise else _numeric_columns(data.X)
        parts = [
            self._describe(fit(data.subset(train)), data.inputs(test, train))
            for train, test in folds
        ]
        features = np.concatenate([features for _, features in parts])
        rows = np.concatenate([test for _, test in folds])
        answers = self._classes[features[:, 1].astype(np.intp)]
        right = ~find_errors(data.y[rows], answers)
        lessons = TrainingSet(
            features,
            right,
            None if data.weights is None else data.weights[rows],
            None if data.groups is None else data.groups[rows],
        )
        if self.model is None:
            self.model_ = GuardedBlend(seed).fit(lessons)
        else:
            one_sided = right.all() or not right.any()
            self.model_ = fit_clone(
                DummyClassifier() if one_sided else self.model, lessons
            )
        return self

    def _assess(self, classifier: Any, X: Any) -> Rating:
        code, features = self._describe(classifier, X)
        proba = probabilities(self.model_, features)
        right = np.asarray(self.model_.classes_, dtype=bool)
        return Rating(code, proba[:, right].sum(axis=1), proba[:, ~right].sum(axis=1))

    def _describe(self, classifier: Any, X: Any) -> tuple[NDArray, NDArray]:
        """Return the labels, and features that start with the confidence and label."""
        code, confidence, _ = rate(classifier, X)
        # A fold's classifier may have missed a rare class.
        recode = encode(np.asarray(classifier.classes_), self._classes, "")
        columns = [confidence, recode[code]]
        if hasattr(classifier, "predict_proba") or hasattr(
            classifier, "decision_function"
        ):
            scores = class_scores(classifier, X)
            by_class = np.repeat(
                scores.min(axis=1, keepdims=True), len(self._classes), 1
            )
            by_class[:, recode] = scores
            if len(self._classes) == 2 and not hasattr(classifier, "predict_proba"):
                by_class -= by_class[:, :1]  # One margin, of the second class.
            columns += [lead(scores, code), by_class]
        columns.append(_read_columns(X, self._columns))
        return code, np.column_stack(columns).astype(np.float64, copy=False)


def _by_appearance(classes: NDArray, y: NDArray) -> NDArray:
    """Order the classes as y first shows them, so that names change no feature."""
    seen = {label: turn for turn, label in enumerate(dict.fromkeys(y.tolist()))}
    turns = [seen.get(label, len(seen)) for label in classes.tolist()]
    return classes[np.argsort(turns, kind="stable")]


def _as_table(X: Any) -> Any:
    if is_frame(X) or sparse.issparse(X):
        return X
    return np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)


def _as_numbers(cells: Any) -> NDArray:
    """Return cells as floats, or raise TypeError if any is not a number."""
    cells = np.asarray(cells.toarray() if sparse.issparse(cells) else cells)
    if cells.dtype.kind == "O" and not any(isinstance(c, str) for c in cells.flat):
        numbers = [np.nan if is_missing(cell) else float(cell) for cell in cells.flat]
        return np.reshape(numbers, cells.shape)
    if cells.dtype.kind not in "biuf":
        raise TypeError("it holds text or dates")
    return cells.astype(np.float64)


def _numeric_columns(X: Any) -> list[int]:
    X = _as_table(X)
    if len(X.shape) != 2 or X.shape[1] > _MAX_COLUMNS:
        return []
    if sparse.issparse(X):
        return list(range(X.shape[1]))
    columns = []
    for column in range(X.shape[1]):
        try:
            if not np.isnan(_as_numbers(_safe_indexing(X, column, axis=1))).all():
                columns.append(column)
        except TypeError:
            continue
    return columns


def _read_columns(X: Any, columns: list[int]) -> NDArray:
    if not columns:
        return np.empty((count_rows(X), 0))
    X = X.tocsr() if sparse.issparse(X) else _as_table(X)
    try:
        values = _as_numbers(_safe_indexing(X, columns, axis=1))
    except TypeError as error:
        raise ValueError(
            f"LearnedConfidence reads the columns that were numeric in fit, but now "
            f"one is not: {error}. Give X the types that it had in fit."
        ) from None
    # Trees work in single precision, and refuse what overflows it.
    return values.clip(-1e30, 1e30)
