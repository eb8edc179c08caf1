"""A gate that answers a chosen share of the rows."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.parallel import Parallel, delayed

from skreject._core.ceiling import find_ceiling, stretch, unstretch
from skreject._core.inputs import check_weights, count_rows, take_rows
from skreject._core.loss import encode
from skreject._core.params import (
    check_cost,
    check_flag,
    check_n_jobs,
    check_option,
    check_real,
    draw_seed,
    is_integer,
    is_real,
)
from skreject._core.rejector import Rating, Verdict, atomic
from skreject._core.warn import warn
from skreject.wrappers._base import Wrapper, fit_pair
from skreject.wrappers._confidence import rate
from skreject.wrappers._row_hash import choose_precision, row_coins
from skreject.wrappers._splits import (
    Split,
    check_folds,
    hold_out,
    make_folds,
    require_classes,
)
from skreject.wrappers._ties import coverage_threshold, split_at, tie_tolerance
from skreject.wrappers._training import TrainingSet, fit_clone

# A miss of the target that is worth a warning, beyond what chance explains.
_NOTABLE_MISS = 0.02


class CoverageThresholdWrapper(Wrapper):
    """Answer the most confident share of the rows.

    The threshold is set on rows that the classifier was not fitted on. Rows tied
    at it are accepted with the probability that fills the target, so that trees
    and neighbours, which have few score levels, meet it too.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted. For a ``FrozenEstimator`` all rows set the
        threshold, and they must not be those that it was fitted on.
    coverage : float, default=0.8
        The share of rows to answer, above 0 and at most 1.
    cost : float, default=0.2
        What a rejection costs, an error costing 1. Only `score` uses it.
    confidence : str, callable or LearnedConfidence, default="auto"
        "auto" is a wrapped rejector's own confidence, else the probability of
        the predicted class, else the decision margin. "margin" is that
        probability less the best other one. "entropy" is negated. A callable
        takes ``(fitted_estimator, X)`` and rates the estimator's own predictions.
    cv : float, int, splitter or list of splits, default=0.25
        A float holds out that share, and keeps the very model that was
        thresholded. Anything else uses out-of-fold scores and refits on all rows,
        with a warning if the refitted model's scores miss the target.
    per_class : bool, default=False
        Whether to meet the target within each predicted class.
    tie_break : {"hash", "random", "accept", "reject"}, default="hash"
        "hash" takes a tied row's coin from its values, so a row always gets the
        same answer. "random" draws a fresh coin for each row and call, which is
        the only way to split identical rows.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        The number of folds fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the hold-out and the hash.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    confidence_ : str, callable or LearnedConfidence
        `confidence`, fitted if it is learned.
    threshold_ : float or ndarray of shape (n_classes,)
        Rows above it are accepted. An array if `per_class`; a class that was
        never predicted gets the overall threshold.
    tie_proba_ : float or ndarray of shape (n_classes,)
        The probability of accepting a row at the threshold.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns, if the classifier records it.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skreject import CoverageThresholdWrapper
    >>> X, y = make_classification(4000, random_state=0)
    >>> tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    >>> model = CoverageThresholdWrapper(tree, coverage=0.8, random_state=0)
    >>> model = model.fit(X[:3000], y[:3000])
    >>> print(f"{(model.predict(X[3000:]) != -1).mean():.1f}")
    0.8
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012

    # The defaults are for stored models, which compare confidences as they are.
    _ceiling, _doubt = np.inf, None

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float = 0.8,
        cost: float = 0.2,
        confidence: Any = "auto",
        cv: Any = 0.25,
        per_class: bool = False,
        tie_break: str = "hash",
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.per_class = per_class
        self.tie_break = tie_break
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.
        y : array-like of shape (n_samples,)
            The labels. Optional for a frozen model, unless the confidence is learned.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the classifier. The coverage is then a share of the weight.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay on one side of every split.
        **params : dict
            Passed to the classifier's `fit`.

        Returns
        -------
        self : CoverageThresholdWrapper
            The fitted estimator.
        """
        self._check_parameters()
        self._seed = draw_seed(self.random_state)
        data = self._read(
            X, y, sample_weight, groups, params, labels_optional=self._learns_nothing
        )
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        if self._learns_nothing:
            self._fit_classifier(data)
            self._set_threshold(X, self._assess(X), weights)
        elif self._holds_out:
            rng = np.random.default_rng(self._seed)
            train, held = hold_out(data, self.cv, rng)
            require_classes(data.y, train, "the rows left for training")
            self._fit_classifier(data, train)
            X = take_rows(X, held)
            self._set_threshold(X, self._assess(X), weights[held])
        else:
            self._fit_out_of_fold(data, weights)
        return self

    def recalibrate(self, X: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Reset the threshold on new rows, which need no labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows like those to come, which the classifier was not fitted on.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self : CoverageThresholdWrapper
            The estimator, at its current `coverage`. The classifier is unchanged.
        """
        self._check_input(X)
        self._check_parameters()
        weights = check_weights(
            1 if sample_weight is None else sample_weight, count_rows(X)
        )
        self._set_threshold(X, self._assess(X), np.asarray(weights))
        return self

    @property
    def _holds_out(self) -> bool:
        return is_real(self.cv) and not is_integer(self.cv)

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_real("coverage", self.coverage, 0, 1, ends="(]")
        check_cost(self.cost)
        if self._holds_out:
            check_real("cv", self.cv, 0, 1, ends="()", hint="Folds need an integer.")
        else:
            check_folds(self.cv, "a share, an integer, a splitter or a list of splits")
        check_flag("per_class", self.per_class)
        check_option(
            "tie_break", self.tie_break, ("hash", "random", "accept", "reject")
        )
        check_n_jobs(self.n_jobs)

    def _fit_out_of_fold(self, data: TrainingSet, weights: NDArray) -> None:
        folds = make_folds(self.cv, data)
        self._fit_classifier(data)
        results = Parallel(n_jobs=self.n_jobs)(
            delayed(_score_fold)(
                self.estimator, self.confidence, data, fold, self.classes_
            )
            for fold in folds
        )

        def pool(side: int) -> tuple[NDArray, Rating]:
            rows = np.concatenate([fold[side] for fold in folds])
            fields = zip(*(ratings[side] for ratings in results), strict=True)
            joined: Any = [None if f[0] is None else np.concatenate(f) for f in fields]
            return rows, Rating(*joined)

        rows, rating = pool(1)
        self._set_threshold(take_rows(data.X, rows), rating, weights[rows])
        # Training rows flatter a model, but they flatter the folds' models alike.
        # What is left of the difference is the refit's change of scale.
        rows, rating = pool(0)
        before = np.average(self._chance(rating), weights=weights[rows])
        after = np.average(self._chance(self._assess(data.X)), weights=weights)
        if abs(after - before) > _NOTABLE_MISS + 0.5 / np.sqrt(len(weights)):
            expected = np.clip(self.coverage + after - before, 0, 1)
            warn(
                "The refitted classifier has other score levels than those of the "
                f"folds, and will cover about {expected:.2f} "
                f"of the rows, not coverage={self.coverage}. Use a float cv, or "
                "recalibrate on new rows."
            )

    def _set_threshold(self, X: Any, rating: Rating, weights: NDArray) -> None:
        if not (used := weights > 0).any():
            raise ValueError("The rows that set the threshold all have zero weight.")
        ceiling = find_ceiling(rating.confidence[used])
        confidence = stretch(rating.confidence, rating.doubt, ceiling)
        tolerance = tie_tolerance(confidence[used])

        def solve(rows: NDArray) -> tuple[float, float, float]:
            share, rows = weights[rows].sum() / weights.sum(), rows & used
            rows = rows if rows.any() else used
            threshold, chance, miss = coverage_threshold(
                confidence[rows], weights[rows], self.coverage, tolerance
            )
            if chance < 1:
                chance = {"accept": 1.0, "reject": 0.0}.get(self.tie_break, chance)
            return threshold, chance, share * miss

        precision = choose_precision(X, np.flatnonzero(weights))
        gates: Any = solve(used)
        if self.per_class:
            codes = range(len(self.classes_))
            gates = np.array([solve(rating.code == k) for k in codes]).T
        threshold, self.tie_proba_, miss = gates
        self.threshold_, self._doubt = unstretch(threshold, ceiling)
        self._ceiling, self._tolerance = ceiling, tolerance
        self._hash_precision = None if self.tie_break == "random" else precision
        if abs(miss := np.sum(miss)) > _NOTABLE_MISS:
            warn(
                f"Too few rows set the threshold: {used.sum()}. On average it will "
                f"cover {self.coverage + miss:.2f} of new rows, not "
                f"coverage={self.coverage}. Add rows, or recalibrate on more, which "
                "need no labels."
            )
        if self.tie_break != "random":
            self._warn_if_out_of_reach(X, rating, weights / weights.sum())

    def _warn_if_out_of_reach(self, X: Any, rating: Rating, shares: NDArray) -> None:
        chance = self._chance(rating)
        reached = shares @ self._toss(X, chance)
        # One row cannot be split, and fair coins on distinct rows also stray.
        stray = 4 * np.sqrt(shares**2 @ (chance * (1 - chance)))
        one_row = shares.max() * np.size(self.threshold_)
        if abs(reached - self.coverage) > _NOTABLE_MISS + max(stray, one_row):
            cause, way_out = "many rows tie at the threshold", "hash"
            if self.tie_break == "hash":
                cause, way_out = "many rows at the threshold are identical", "random"
            warn(
                f"tie_break={self.tie_break!r} gives a coverage of {reached:.2f}, not "
                f"{self.coverage}, because {cause}. tie_break={way_out!r} splits them."
            )

    def _gate(self, code: NDArray) -> NDArray | float:
        return _by_class(self.threshold_, code)

    def _chance(self, rating: Rating) -> NDArray:
        code, confidence = rating.code, stretch(*rating[1:], self._ceiling)
        gate = _by_class(stretch(self.threshold_, self._doubt, self._ceiling), code)
        above, tied = split_at(confidence, gate, self._tolerance)
        return np.where(tied, _by_class(self.tie_proba_, code), above.astype(float))

    def _toss(self, X: Any, chance: NDArray) -> NDArray:
        accepted = chance == 1
        rows = np.flatnonzero((chance > 0) & ~accepted)
        if rows.size:
            if self._hash_precision is None:
                coins = np.random.default_rng().random(len(rows))
            else:
                coins = row_coins(take_rows(X, rows), self._seed, self._hash_precision)
            accepted[rows] = coins < chance[rows]
        return accepted

    def _judge(self, X: Any) -> Verdict:
        rating = self._assess(X)
        chance = self._chance(rating)
        return Verdict(*rating[:2], self._toss(X, chance), chance, rating.doubt)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not self._learns_nothing
        tags.non_deterministic = self.tie_break == "random"
        return tags


def _by_class(value: Any, code: NDArray) -> Any:
    return value[code] if np.ndim(value) else value


def _score_fold(
    estimator: Any, confidence: Any, data: TrainingSet, fold: Split, classes: NDArray
) -> list[Rating]:
    """Fit on a fold, and return codes and confidences for each of its two sides."""
    train = fold[0]
    classifier, confidence = fit_pair(
        partial(fit_clone, estimator), confidence, data.subset(train)
    )
    recode = encode(np.asarray(classifier.classes_), classes, "")
    sides = (rate(classifier, data.inputs(rows, train), confidence) for rows in fold)
    return [side._replace(code=recode[side.code]) for side in sides]
