"""A gate that answers a chosen share of the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from skreject._base.buyers import buyers_in
from skreject._base.gate import Gate, Rating, Verdict
from skreject._base.holder import FieldOf
from skreject._base.marker import is_auto
from skreject._base.parts import optional_columns
from skreject._base.rejector import all_or_nothing
from skreject._base.scores import for_classes
from skreject._utils import params as checks
from skreject._utils.folds import out_of_fold
from skreject._utils.inputs import check_weights, listing
from skreject._utils.row_hash import Reading, choose_precision
from skreject._utils.splits import (
    Split,
    check_folds,
    check_training_rows,
    deal_folds,
    hold_out,
    hold_out_last,
    make_folds,
    require_classes,
)
from skreject._utils.subgroups import check_by, find_subgroups, settle_by
from skreject._utils.tables import count_rows, take_rows
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.wrappers._coverage_gate import expected_miss, in_subgroups, pooled_gate
from skreject.wrappers._learned import LearnedConfidence
from skreject.wrappers.base import Wrapper
from skreject.wrappers.coins import hash_coins
from skreject.wrappers.rater import Rater

# A miss of the target that is worth a warning: one standard error of 400 rows at 0.8.
_NOTABLE_MISS = 0.02
# The same where untied scores flatter the training rows, and so blur its estimate.
_GROSS_MISS = 0.06
_FOLDS = 5
_SHARE = 0.25
# From so many rows, a small share sets the threshold well, and is hardly missed.
_ROWS_TO_SPARE = 100_000
_SMALL_SHARE = 0.1
_TIE_BREAKS = "hash", "random", "accept", "reject"


def _is_share(cv: Any) -> bool:
    return checks.is_real(cv) and not checks.is_integer(cv)


def _check_cv(name: str, cv: Any) -> None:
    if _is_share(cv):
        checks.check_real(name, cv, 0, 1, ends="()", hint="Folds need an integer.")
    elif not is_auto(cv):
        check_folds(
            name, cv, "'auto', a share, an integer, a splitter or a list of splits"
        )


class CoverageThresholdWrapper(Wrapper):
    """Answer the most confident share of the rows.

    The threshold is set on rows that the classifier was not fitted on. Rows tied
    at it are accepted with the probability that fills the target, so that trees
    and neighbours, which have few score levels, meet it too.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted. For a ``FrozenEstimator`` or a
        :class:`PrecomputedClassifier` all rows set the threshold, and they must not be
        those that the model was fitted on.
    coverage : float, default=0.8
        The share of rows to answer, above 0 and at most 1.
    by : str, int, list of them or callable, default=None
        The target is met in each subgroup, named by a column of X, by several, or by
        a function of X. One that is unseen, or has under 30 rows to set its
        threshold, gets the threshold of all rows, with a warning.
    cost : float or callable, default=0.2
        What a rejection costs, an error costing 1. Only `score` uses it. A callable
        takes X and gives a cost for each row.
    confidence : str, callable or LearnedConfidence, default="auto"
        "auto" is a wrapped rejector's own confidence, else the probability of
        the predicted class, else the decision margin. "margin" is that
        probability less the best other one. "entropy" is negated. A callable
        takes ``(fitted_estimator, X)`` and rates the estimator's own predictions.
    cv : "auto", float, int, splitter or list of splits, default="auto"
        A float holds out that share, and keeps the very model that was thresholded.
        Folds give out-of-fold scores, and the classifier is fitted on all rows. If its
        scores would then miss the target, as a small tree's do, one hold-out is used
        after all. "auto" is five folds. It is a hold-out of a quarter for a frozen
        model, a learner, a learned confidence, or ``shuffle=False``. From 100,000
        rows it is one of a tenth, unless there is `by`, `per_class` or `groups`.
    shuffle : bool, default=True
        With False, a float `cv` holds out the last rows, or the groups that end last,
        and the folds of an integer keep the rows of each class in their order.
    per_class : bool, default=False
        Whether to meet the target within each predicted class. With `by`, those of a
        subgroup's classes that have under 30 rows meet it together.
    tie_break : {"hash", "random", "accept", "reject"}, default="hash"
        "hash" takes a tied row's coin from its values, so a row always gets the
        same answer. "random" draws a fresh coin for each row and call, which is
        the only way to split identical rows.
    veto : "auto", outlier detector, callable or None, default="auto"
        "auto" rejects a row with a gap in a column that had none in `fit`. The
        classifier still gets that row, so one that raises on a gap raises. Rows that
        any other veto flags are rejected, and never reach the classifier. A detector,
        such as :class:`NoveltyDetector`, is cloned and fitted on the training rows
        unless it is frozen. A callable takes X, and gives True for each row to reject.
        Vetoed rows count among the rejected share.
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
    veto_ : outlier detector, callable or None
        `veto`, fitted if it is a detector.
    threshold_ : float or ndarray
        Rows above it are accepted. It has an axis for the subgroups with `by`, and
        then one for the classes with `per_class`. A class that was never predicted
        gets the overall threshold.
    tie_proba_ : float or ndarray
        The probability of accepting a row at the threshold, in the same shape.
    subgroups_ : list or None
        The subgroups, sorted. Several columns give tuples, and a gap is None.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns, if the classifier records it.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RejectOptionClassifier : Reject where an answer is expected to cost more.
    RiskThresholdWrapper : Certify a bound on the errors.
    LearnedConfidence : Learn where a classifier is wrong.
    decide : Get each row's best guess, confidence and reason.

    References
    ----------
    - V. Franc, D. Prusa and V. Voracek, "Optimal strategies for reject option
      classifiers", Journal of Machine Learning Research, 24(11), 2023.
    - R. El-Yaniv and Y. Wiener, "On the foundations of noise-free selective
      classification", Journal of Machine Learning Research, 11, 2010.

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
    _parameter_rules = Wrapper._parameter_rules | {
        "coverage": checks.rule(checks.check_real, 0, 1, ends="(]"),
        "by": check_by,
        "cv": _check_cv,
        "shuffle": checks.check_flag,
        "per_class": checks.check_flag,
        "tie_break": checks.rule(checks.check_option, _TIE_BREAKS),
        "n_jobs": checks.check_n_jobs,
    }
    threshold_ = FieldOf("_gate", "threshold")
    tie_proba_ = FieldOf("_gate", "tie_proba")

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float = 0.8,
        by: Any = None,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        confidence: Any = "auto",
        cv: Any = "auto",
        shuffle: bool = True,
        per_class: bool = False,
        tie_break: str = "hash",
        veto: Any = "auto",
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.by = by
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.shuffle = shuffle
        self.per_class = per_class
        self.tie_break = tie_break
        self.veto = veto
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def _needs_labels(self) -> bool:
        return self._learns_from_labels

    @property
    def _uses_folds(self) -> bool:
        if self._learns_nothing or _is_share(self.cv):
            return False
        if not is_auto(self.cv):
            return True
        # These have folds of their own, and each fit of a learner has a whole budget.
        is_costly = isinstance(self.confidence, LearnedConfidence) or buyers_in(
            self.estimator
        )
        return self.shuffle and not (self._frozen or is_costly)

    def _split(self, data: TrainingSet) -> tuple[NDArray | None, Any]:
        find_subgroups(settle_by(self.by, data.X), data.X)  # To fail before a long fit.
        if self._learns_nothing:
            return None, np.arange(len(data.y))
        if self._uses_folds and self._has_rows_to_spare(data):
            return self._hold_out(data, _SMALL_SHARE)
        if self._uses_folds:
            # Without a seed, the folds are the same in every fit.
            seed = 0 if self.random_state is None else self._seed
            if is_auto(self.cv):
                return None, deal_folds(data, _FOLDS, np.random.default_rng(seed))
            return None, make_folds(self.cv, data, seed if self.shuffle else None)
        return self._hold_out(data, self.cv if _is_share(self.cv) else _SHARE)

    def _has_rows_to_spare(self, data: TrainingSet) -> bool:
        """Subgroups and classes may be small, and groups few, in any number of rows."""
        is_whole = self.by is None and not self.per_class and data.groups is None
        is_large = np.count_nonzero(data.row_weights) >= _ROWS_TO_SPARE
        return is_auto(self.cv) and is_whole and bool(is_large)

    def _hold_out(self, data: TrainingSet, share: float) -> Split:
        if not self.shuffle:
            train, held_out = hold_out_last(data, share)
            if not self._frozen:
                check_training_rows(data.y, train)
            return train, held_out
        train, held_out = hold_out(data, share, np.random.default_rng(self._seed))
        require_classes(data.y, train, "the rows left for training")
        return train, held_out

    def _fit_gate(self, data: TrainingSet, held_out: Any) -> None:
        if isinstance(held_out, list):
            if self._fit_gate_out_of_fold(data, folds=held_out):
                return
            # The user's own splitter knows best which rows may be held out.
            is_ours = is_auto(self.cv) or checks.is_integer(self.cv)
            train, held_out = self._hold_out(data, _SHARE) if is_ours else held_out[-1]
            self._fit_rater(data, train)
        self._set_gate(data.inputs_of(held_out), self._rate_held_out(data, held_out))

    @all_or_nothing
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
            The estimator, at its current `coverage` and `by`. The classifier is
            unchanged.
        """
        checks.check_parameters(self)
        rater, own_X = self._open_request(X)
        given = 1 if sample_weight is None else sample_weight
        weights = check_weights(given, count_rows(X))
        self._set_gate(own_X, replace(rater.rate(X), weight=weights))
        return self

    def _fit_gate_out_of_fold(self, data: TrainingSet, folds: list[Split]) -> bool:
        """Set the gate, and tell whether it fits the classifier of all rows."""
        estimator = self.estimator_ if self._frozen else self.estimator
        template = Rater(estimator, self.confidence, self._given_veto)
        fit = partial(_fit_fold, template, self.classes_)
        rows, parts = out_of_fold(fit, _rate_fold, data, folds, self.n_jobs)
        on_training_rows, on_test_rows = map(Rating.join, zip(*parts, strict=True))
        on_test_rows.weight = data.row_weights[rows]
        self._set_gate(take_rows(data.X, rows), on_test_rows)
        self._rater = self._rater.after_folds(on_test_rows, data)
        training_rows = np.concatenate([train for train, _ in folds])
        return not self._refit_misses(data, training_rows, on_training_rows)

    def _refit_misses(
        self, data: TrainingSet, training_rows: NDArray, by_the_folds: Rating
    ) -> bool:
        """Compare the coverage of the folds' models and of the refitted one.

        Training rows flatter a model, but they flatter all these models alike. What is
        left of the difference is the refit's change of scale.
        """
        weights = data.row_weights
        chance = self._apply_gate(by_the_folds, take_rows(data.X, training_rows)).chance
        before = np.average(chance, weights=weights[training_rows])
        refit = self._decide(data.X)
        after = np.average(refit.chance, weights=weights)
        is_tied = len(np.unique(refit.confidence)) < len(weights) / 2
        is_flattered = before > self.coverage + _NOTABLE_MISS
        allowed = _GROSS_MISS if is_flattered and not is_tied else _NOTABLE_MISS
        return bool(abs(after - before) > allowed + 0.5 / np.sqrt(len(weights)))

    def _set_gate(self, X: Any, rating: Rating) -> None:
        """Set the gate from the rating of these rows, which has their weights."""
        used = np.flatnonzero(rating.weight)
        if not used.size:
            raise ValueError("The rows that set the threshold all have zero weight.")
        self._by = settle_by(self.by, X)
        subgroups = find_subgroups(self._by, X)
        self.subgroups_ = None if self._by is None else subgroups.names
        self._subgroup_sizes = np.bincount(subgroups.codes)

        rows = rating.take(used)
        rows.subgroup = rows.code if self.per_class else np.zeros_like(rows.code)
        n_classes = len(self.classes_) if self.per_class else None
        pooled = pooled_gate(rows, self.coverage, n_classes)
        miss = expected_miss(pooled, rows, self.coverage)
        gate = pooled
        if self._by is not None:
            rows.subgroup = subgroups.codes[used]
            gate = self._gate_in_subgroups(rows, subgroups.names, pooled)

        self._gate = self._settle_ties(gate)
        self._pooled_gate = self._settle_ties(pooled)
        self._optional = optional_columns(self._rater.classifier, X)
        self._hash_precision = choose_precision(X, used)
        self._hash_keeps_ids = True
        self._tosses_fresh_coins = self.tie_break == "random"
        if abs(miss) > _NOTABLE_MISS:
            warn(
                f"Too few rows set the threshold: {len(used)}. On average it will "
                f"cover {self.coverage + miss:.2f} of new rows, not "
                f"coverage={self.coverage}. Add rows, or recalibrate on more, which "
                "need no labels."
            )
        shares = rating.weight / rating.weight.sum()
        self._check_the_coverage(self._apply_gate(rating, X), shares)

    def _gate_in_subgroups(self, rows: Rating, names: list[Any], pooled: Gate) -> Gate:
        gate, is_small = in_subgroups(rows, self.coverage, len(names), pooled)
        if small := [names[k] for k in np.flatnonzero(is_small)]:
            warn(
                f"Too few rows set the threshold in the subgroups {listing(small)}, so "
                "they get that of all rows and may miss the coverage. Merge them with "
                "others, or recalibrate on more rows, which need no labels."
            )
        return gate

    def _settle_ties(self, gate: Gate) -> Gate:
        whole = {"accept": np.ceil, "reject": np.floor}.get(self.tie_break)
        return gate._replace(tie_proba=whole(gate.tie_proba)) if whole else gate

    def _check_the_coverage(self, verdict: Verdict, shares: NDArray) -> None:
        reached = shares @ verdict.accepted
        # One row cannot be split, and fair coins on distinct rows also stray.
        stray = 4 * np.sqrt(shares**2 @ (verdict.chance * (1.0 - verdict.chance)))
        one_row = shares.max() * np.size(self.threshold_)
        allowed = _NOTABLE_MISS + max(stray, one_row)
        vetoed = shares @ ~verdict.is_rated
        expected = shares @ verdict.chance
        is_open = np.any(self.threshold_ == -np.inf)
        if vetoed and is_open and expected < self.coverage - _NOTABLE_MISS:
            warn(
                f"The veto takes {vetoed:.0%} of the rows, which leaves a coverage of "
                f"{expected:.2f}, not {self.coverage}. Lower it, or veto fewer rows."
            )
        # With the other ways to break a tie, the user has said what it gets.
        elif self.tie_break == "hash" and abs(reached - self.coverage) > allowed:
            raise ValueError(
                f"The coverage would be {reached:.2f}, and not {self.coverage}, since "
                "many rows at the threshold are identical, and so get one answer. "
                "Give X a column that tells them apart, such as an id. Or set "
                "tie_break to 'random', or to 'accept' or 'reject' for all of them."
            )

    def _gate_for_unseen(self) -> Gate:
        return self._pooled_gate

    def _describe_unseen(self, names: str) -> str:
        return (
            f"The subgroups {names} have no threshold of their own, so they get that "
            "of all rows and may miss the coverage. Check how they are spelled, or "
            "recalibrate on rows that include them."
        )

    def _coins(self, X: Any, rating: Rating, rows: NDArray) -> NDArray:
        if self._tosses_fresh_coins:
            return np.random.default_rng().random(len(rows))
        reading = Reading(self._hash_precision, self._hash_keeps_ids)
        return hash_coins(X, rating, rows, self._optional, self._seed, reading)

    def _gate_parameters(self) -> dict[str, Any]:
        return super()._gate_parameters() | {"coverage": self.coverage}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._learns_from_labels
        tags.non_deterministic = self.tie_break == "random"
        return tags


class _Fold(NamedTuple):
    """The rater of one fold, which may lack some classes, and its own training rows."""

    rater: Rater
    classes: NDArray
    training_rows: Any


def _fit_fold(template: Rater, classes: NDArray, data: TrainingSet) -> _Fold:
    return _Fold(template.fit(data), classes, data.X)


def _rate_fold(fold: _Fold, X: Any) -> list[Rating]:
    """Return the ratings of a fold's training rows, and of its test rows, X."""
    ratings = fold.rater.rate(fold.training_rows), fold.rater.rate(X)
    own_classes = fold.rater.classifier.classes_
    return [for_classes(rating, own_classes, fold.classes) for rating in ratings]
