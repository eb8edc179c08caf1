"""A gate that answers a chosen share of the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from skreject._core import params as checks
from skreject._core.folds import out_of_fold
from skreject._core.inputs import check_weights, listing
from skreject._core.rejector import atomic
from skreject._core.splits import check_folds, hold_out, make_folds, require_classes
from skreject._core.subgroups import check_by, find_subgroups, read_subgroups, settle_by
from skreject._core.tables import count_rows, take_rows
from skreject._core.training import TrainingSet
from skreject._core.warn import warn
from skreject._gates.coverage import expected_miss, in_subgroups, pooled_gate
from skreject._gates.gate import Gate, Rating, Verdict
from skreject.wrappers._base import Wrapper
from skreject.wrappers._confidence import find_safe_leads
from skreject.wrappers._folds import fit_fold, rate_fold
from skreject.wrappers._row_hash import choose_precision, row_coins

# A miss of the target that is worth a warning, beyond what chance explains.
_NOTABLE_MISS = 0.02
_TIE_BREAKS = "hash", "random", "accept", "reject"


def _is_share(cv: Any) -> bool:
    return checks.is_real(cv) and not checks.is_integer(cv)


def _check_cv(name: str, cv: Any) -> None:
    if _is_share(cv):
        checks.check_real(name, cv, 0, 1, ends="()", hint="Folds need an integer.")
    else:
        check_folds(name, cv, "a share, an integer, a splitter or a list of splits")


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
    cv : float, int, splitter or list of splits, default=0.25
        A float holds out that share, and keeps the very model that was
        thresholded. Anything else uses out-of-fold scores and refits on all rows,
        with a warning if the refitted model's scores miss the target. An integer
        means shuffled, stratified folds.
    per_class : bool, default=False
        Whether to meet the target within each predicted class. With `by`, those of a
        subgroup's classes that have under 30 rows meet it together.
    tie_break : {"hash", "random", "accept", "reject"}, default="hash"
        "hash" takes a tied row's coin from its values, so a row always gets the
        same answer. "random" draws a fresh coin for each row and call, which is
        the only way to split identical rows.
    veto : outlier detector or callable, default=None
        Rows that it flags are rejected, and never reach the classifier. A detector,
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
        "per_class": checks.check_flag,
        "tie_break": checks.rule(checks.check_option, _TIE_BREAKS),
        "n_jobs": checks.check_n_jobs,
    }
    _added_parameters: ClassVar = Wrapper._added_parameters | {"by": None}
    _added_attributes: ClassVar = Wrapper._added_attributes | {
        "_by": None,
        "subgroups_": None,
    }

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float = 0.8,
        by: Any = None,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        confidence: Any = "auto",
        cv: Any = 0.25,
        per_class: bool = False,
        tie_break: str = "hash",
        veto: Any = None,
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
        self.per_class = per_class
        self.tie_break = tie_break
        self.veto = veto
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
        checks.check_parameters(self)
        self._seed = checks.draw_seed(self.random_state)
        data = self._read(
            X,
            y,
            sample_weight,
            groups,
            params,
            labels_optional=not self._learns_from_labels,
        )
        weights = data.row_weights
        find_subgroups(settle_by(self.by, X), X)  # To fail before a long fit.
        if not (self._learns_nothing or _is_share(self.cv)):
            return self._fit_out_of_fold(data)
        train = None
        if not self._learns_nothing:
            train, held = hold_out(data, self.cv, np.random.default_rng(self._seed))
            require_classes(data.y, train, "the rows left for training")
            X, weights = take_rows(X, held), weights[held]
        self._fit_classifier(data, train)
        self._set_gate(X, rating := self._rate_with_veto(X), weights)
        self._safe_leads = find_safe_leads(self.estimator_, rating)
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
            The estimator, at its current `coverage` and `by`. The classifier is
            unchanged.
        """
        checks.check_parameters(self)
        weights = 1 if sample_weight is None else sample_weight
        self._set_gate(
            X, self._rate_with_veto(X), check_weights(weights, count_rows(X))
        )
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_tolerance" in state:  # Version 0.1 kept these under other names.
            gate = {"tolerance": state["_tolerance"]}
            fresh = state["_hash_precision"] is None
            state = {"_gate_fields": gate, "_tosses_fresh_coins": fresh} | state
        super().__setstate__(state)

    def _fit_out_of_fold(self, data: TrainingSet) -> Self:
        seed = 0 if self.random_state is None else self._seed
        folds, weights = make_folds(self.cv, data, seed), data.row_weights
        self._fit_classifier(data)
        estimator = self.estimator_ if self._frozen else self.estimator
        confidence = self.confidence_ if callable(self.confidence_) else self.confidence
        recipe = estimator, confidence, self.veto, self.classes_, self._shares
        fit = partial(fit_fold, *recipe)
        rows, parts = out_of_fold(fit, rate_fold, data, folds, self.n_jobs)
        on_training_rows, on_test_rows = map(Rating.join, zip(*parts, strict=True))
        self._set_gate(take_rows(data.X, rows), on_test_rows, weights[rows])
        self._safe_leads = find_safe_leads(self.estimator_, on_test_rows)
        # Training rows flatter a model, but they flatter the folds' models alike.
        # What is left of the difference is the refit's change of scale.
        rows = np.concatenate([train for train, _ in folds])
        subgroup = self._subgroup_of(data.X)
        before = self._apply(on_training_rows, subgroup[rows]).chance
        before = np.average(before, weights=weights[rows])
        after = self._apply(self._rate_with_veto(data.X), subgroup).chance
        after = np.average(after, weights=weights)
        if abs(after - before) > _NOTABLE_MISS + 0.5 / np.sqrt(len(weights)):
            expected = np.clip(self.coverage + after - before, 0, 1)
            warn(
                "The refitted classifier has other score levels than those of the "
                f"folds, and will cover about {expected:.2f} of the rows, not "
                f"coverage={self.coverage}. Use a float cv, or recalibrate on new rows."
            )
        return self

    def _set_gate(self, X: Any, rating: Rating, weights: Any) -> None:
        if not (used := np.flatnonzero(weights)).size:
            raise ValueError("The rows that set the threshold all have zero weight.")
        subgroups = find_subgroups(by := settle_by(self.by, X), X)
        subgroup = rating.code if self.per_class else np.zeros_like(rating.code)
        rows = replace(rating, weight=weights, subgroup=subgroup).take(used)
        n_classes = len(self.classes_) if self.per_class else None
        gate = pooled_gate(rows, self.coverage, n_classes)
        miss = expected_miss(gate, rows, self.coverage)
        self._pooled_fields = self._settle_ties(gate)._asdict()
        self._by, self.subgroups_ = by, None if by is None else subgroups.names
        is_small = np.zeros(0, dtype=bool)
        if by is not None:
            rows.subgroup, n_subgroups = subgroups.codes[used], len(subgroups.names)
            gate, is_small = in_subgroups(rows, self.coverage, n_subgroups, gate)
        self._hash_precision = choose_precision(X, used)
        self._gate = gate = self._settle_ties(gate)
        self.tie_proba_ = gate.tie_proba
        self._tosses_fresh_coins = self.tie_break == "random"
        if small := [subgroups.names[k] for k in np.flatnonzero(is_small)]:
            warn(
                f"Too few rows set the threshold in the subgroups {listing(small)}, so "
                "they get that of all rows and may miss the coverage. Merge them with "
                "others, or recalibrate on more rows, which need no labels."
            )
        if abs(miss) > _NOTABLE_MISS:
            warn(
                f"Too few rows set the threshold: {len(used)}. On average it will "
                f"cover {self.coverage + miss:.2f} of new rows, not "
                f"coverage={self.coverage}. Add rows, or recalibrate on more, which "
                "need no labels."
            )
        verdict = self._apply(rating, subgroups.codes, X)
        self._warn_if_out_of_reach(verdict, weights / weights.sum())

    def _settle_ties(self, gate: Gate) -> Gate:
        whole = {"accept": np.ceil, "reject": np.floor}.get(self.tie_break)
        return gate._replace(tie_proba=whole(gate.tie_proba)) if whole else gate

    def _warn_if_out_of_reach(self, verdict: Verdict, shares: NDArray) -> None:
        reached = shares @ verdict.accepted
        # One row cannot be split, and fair coins on distinct rows also stray.
        stray = 4 * np.sqrt(shares**2 @ (verdict.chance * (1.0 - verdict.chance)))
        one_row = shares.max() * np.size(self.threshold_)
        vetoed, expected = shares @ ~verdict.is_rated, shares @ verdict.chance
        is_open = np.any(self.threshold_ == -np.inf)
        if vetoed and is_open and expected < self.coverage - _NOTABLE_MISS:
            warn(
                f"The veto takes {vetoed:.0%} of the rows, which leaves a coverage of "
                f"{expected:.2f}, not {self.coverage}. Lower it, or veto fewer rows."
            )
        elif self._tosses_fresh_coins:
            return
        elif abs(reached - self.coverage) > _NOTABLE_MISS + max(stray, one_row):
            cause, way_out = "many rows tie at the threshold", "hash"
            if self.tie_break == "hash":
                cause, way_out = "many rows at the threshold are identical", "random"
            warn(
                f"tie_break={self.tie_break!r} gives a coverage of {reached:.2f}, not "
                f"{self.coverage}, because {cause}. tie_break={way_out!r} splits them."
            )

    def _subgroup_of(self, X: Any) -> NDArray:
        found = read_subgroups(self._by, X)
        subgroup = found.among(self.subgroups_ or [None])
        if unseen := found.unseen(subgroup):
            warn(
                f"The subgroups {listing(unseen)} have no threshold of their own, so "
                "they get that of all rows and may miss the coverage. Check how they "
                "are spelled, or recalibrate on rows that include them."
            )
        return subgroup

    def _apply(self, rating: Rating, subgroup: Any, X: Any = None) -> Verdict:
        """Put the rows to the gate. Without their X, no coins are tossed."""
        coins = None if X is None else partial(self._coins, X)
        gate = self._gate._replace(tie_proba=self.tie_proba_)
        if self._by is None:
            return gate.apply(replace(rating, subgroup=rating.code), coins)
        gate = gate.followed_by(Gate(**self._pooled_fields))
        return gate.apply(replace(rating, subgroup=subgroup), coins)

    def _coins(self, X: Any, rows: NDArray) -> NDArray:
        if self._tosses_fresh_coins:
            return np.random.default_rng().random(len(rows))
        return row_coins(take_rows(X, rows), self._seed, self._hash_precision)

    def _judge(self, X: Any, *, quick: bool = False) -> Verdict:
        rating = self._rate(X)
        return self._apply(rating, self._by and self._subgroup_of(X), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._learns_from_labels
        tags.non_deterministic = self.tie_break == "random"
        return tags
