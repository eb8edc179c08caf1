"""A confidence that is learned from the classifier's own mistakes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from skreject._base.buyers import seed_for
from skreject._base.fitting import fit_clone
from skreject._base.gate import Rating
from skreject._base.loss import find_errors
from skreject._base.scores import class_scores, for_classes, probabilities
from skreject._utils import tables
from skreject._utils.folds import out_of_fold
from skreject._utils.params import Rule, optional, refuse
from skreject._utils.splits import check_folds, shuffled_folds
from skreject._utils.stored import Stored
from skreject._utils.training import TrainingSet
from skreject.wrappers._blend import GuardedBlend
from skreject.wrappers._confidence import rate
from skreject.wrappers._labels import (
    Labeller,
    ask_while_fitting,
    find_trust,
    is_plain,
    lead,
    trusting,
)

# Beyond this, X is text or pixels, and would drown the classifier's outputs.
_MAX_COLUMNS = 1000


def _check_model(name: str, model: Any) -> None:
    if isinstance(model, type) or not hasattr(model, "predict_proba"):
        raise refuse(name, "None or a classifier with predict_proba", model)


class LearnedConfidence(Stored, BaseEstimator):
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

    See Also
    --------
    RejectOptionClassifier : Reject where an answer is expected to cost more.
    CoverageThresholdWrapper : Answer a chosen share of the rows.
    NoveltyDetector : Veto the rows that are unlike those of training.

    References
    ----------
    - V. Franc, D. Prusa and V. Voracek, "Optimal strategies for reject option
      classifiers", Journal of Machine Learning Research, 24(11), 2023.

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

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "model": optional(_check_model),
        "cv": check_folds,
    }

    def __init__(
        self, model: Any = None, *, cv: Any = 5, random_state: Any = None
    ) -> None:
        self.model = model
        self.cv = cv
        self.random_state = random_state

    def _fit(
        self, classifier: Any, fit: Callable[[TrainingSet], Any], data: TrainingSet
    ) -> Self:
        """Learn when `classifier`, which is `fit(data)`, is right."""
        seed = seed_for(classifier, self.random_state)
        folds = shuffled_folds(self.cv, data, np.random.default_rng(seed))
        classes = np.asarray(classifier.classes_)
        labelled = ~data.unlabelled(classifier)
        folds = [(train, test[labelled[test]]) for train, test in folds]
        folds = [fold for fold in folds if fold[1].size]
        rows, parts = out_of_fold(fit, partial(_rate_fold, classes), data, folds)
        rating = Rating.join(parts)
        rows = rows[rating.is_rated]
        rating = rating.take(rating.is_rated)
        tested = replace(data, pairwise=False).subset(rows)
        seen = rating
        if not (isinstance(classifier, FrozenEstimator) or is_plain(classifier)):
            # Its rule may have been learned, and so be another than that of the folds.
            seen = _rate_plainly(classifier, data.X, ask_while_fitting)
        self._trust = find_trust(classifier, seen)
        self._classes = _by_appearance(classes, data.y)
        self._columns = [] if data.pairwise else _numeric_columns(data.X)
        features = self._describe(classifier, tested.X, rating)
        right = ~find_errors(tested.y, classes[rating.code])
        lessons = TrainingSet(features, right, tested.weights, tested.groups)
        if self.model is None:
            self.model_ = GuardedBlend(seed).fit(lessons)
        else:
            one_sided = right.all() or not right.any()
            model = DummyClassifier() if one_sided else self.model
            self.model_ = fit_clone(model, lessons)
        return self

    def _rate(self, classifier: Any, X: Any) -> Rating:
        rating = _rate_plainly(classifier, X, trusting(self._trust))
        proba = probabilities(self.model_, self._describe(classifier, X, rating))
        right = np.asarray(self.model_.classes_, dtype=bool)
        learned = Rating(
            rating.code,
            confidence=proba[:, right].sum(axis=1),
            doubt=proba[:, ~right].sum(axis=1),
            scores=rating.scores,
        )
        return learned.with_route_of(rating)

    def _describe(self, classifier: Any, X: Any, rating: Rating) -> NDArray:
        """Return the second model's features, the first being the plain confidence."""
        ordered = for_classes(rating, classifier.classes_, self._classes)
        columns = [ordered.confidence, ordered.code]
        if (scores := ordered.scores) is not None:
            columns.append(lead(scores, ordered.code))
            if len(self._classes) == 2 and not hasattr(classifier, "predict_proba"):
                scores = scores - scores[:, :1]  # One margin, of the second class.
            columns.append(scores)
        if self._columns:
            columns.append(_read_columns(X, self._columns))
        return np.column_stack(columns).astype(np.float64, copy=False)


def _rate_plainly(classifier: Any, X: Any, labeller: Labeller) -> Rating:
    """Return the classifier's own rating, with its class scores if it has any."""
    rating = rate(classifier, X, "auto", labeller)
    methods = "predict_proba", "decision_function"
    if rating.scores is None and any(hasattr(classifier, name) for name in methods):
        return replace(rating, scores=class_scores(classifier, X))
    return rating


def _rate_fold(classes: NDArray, classifier: Any, X: Any) -> Rating:
    rating = _rate_plainly(classifier, X, ask_while_fitting)
    return for_classes(rating, classifier.classes_, classes)


def _by_appearance(classes: NDArray, y: NDArray) -> NDArray:
    """Order the classes as y first shows them, so that names change no feature."""
    seen = {label: turn for turn, label in enumerate(dict.fromkeys(y.tolist()))}
    turns = [seen.get(label, len(seen)) for label in classes.tolist()]
    return classes[np.argsort(turns, kind="stable")]


def _numeric_columns(X: Any) -> list[int]:
    X = tables.as_table(X)
    if len(X.shape) != 2 or X.shape[1] > _MAX_COLUMNS:
        return []
    if sparse.issparse(X):
        return list(range(X.shape[1]))
    columns = enumerate(map(tables.as_numbers, tables.each_column(X)))
    return [k for k, (v, other) in columns if not (other.any() or np.isnan(v).all())]


def _read_columns(X: Any, columns: list[int]) -> NDArray:
    values, other = tables.as_numbers(tables.take_columns(tables.as_table(X), columns))
    if other.any():
        raise ValueError(
            "LearnedConfidence reads the columns that were numeric in fit, but now one "
            "is not: it holds text or dates. Give X the types that it had in fit."
        )
    # Trees work in single precision, and refuse what overflows it.
    return values.clip(-1e30, 1e30)
