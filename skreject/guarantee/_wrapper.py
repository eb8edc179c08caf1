"""A gate with a guarantee on the error rate among its answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.gate import Rating, Verdict
from skreject._base.holder import FieldOf
from skreject._base.placement.checks import groups_of_the_search, refuse_oversampled
from skreject._base.rejector import all_or_nothing
from skreject._base.stand_in import scores_answers
from skreject._utils.inputs import refuse_weights, require_one_order
from skreject._utils.params import (
    check_bound,
    check_flag,
    check_option,
    check_parameters,
    check_real,
    optional,
    rule,
)
from skreject._utils.rows import counted_as
from skreject._utils.splits import check_training_rows, in_order_of_time, shuffle_units
from skreject._utils.subgroups import (
    Subgroups,
    check_by,
    find_subgroups,
    settle_by,
)
from skreject._utils.tables import count_rows
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.guarantee._advice import Attempt, describe_strays, warn_of_the_outcome
from skreject.guarantee._bounds import check_max_miss, read_policy
from skreject.guarantee._certificate import confirm, withdrawn
from skreject.guarantee._certify import Certifying, run_tests
from skreject.guarantee._coins import refuse_identical_ties, toss_coins, with_coins
from skreject.guarantee._dealing import (
    Deal,
    count_sequences,
    deal_in_three,
    deal_in_two,
    only_labelled,
)
from skreject.guarantee._design import Policy
from skreject.guarantee._plan import LabelPlan, check_plan
from skreject.guarantee._seen import (
    Learned,
    Planned,
    describe_layout,
    note_learned,
    note_planned,
    refuse_learned,
    refuse_pooled,
    refuse_relabelled,
    refuse_uneven_audit,
)
from skreject.guarantee._tuning import (
    StoredTuning,
    rate_labelled,
    rate_unlabelled,
    tune_apart,
)
from skreject.guarantee._waiting import find_waiting, refuse_waiting
from skreject.outputs.precomputed import require_right_or_wrong
from skreject.wrappers.base import Wrapper
from skreject.wrappers.rater import Rater

_NO_FOLDS = "The guarantee needs one hold-out, so folds cannot be used."
_CERTIFIED_PARTS = "threshold_", "tie_proba_", "estimator_", "confidence_", "veto_"


class _HeldOut(NamedTuple):
    """What `_split` hands on to `_fit_gate`."""

    deal: Deal
    #: The subgroup of every row of X.
    subgroups: Subgroups
    unlabelled: Any = None
    plan: LabelPlan | None = None


class RiskThresholdWrapper(Wrapper):
    """Answer as many rows as a guarantee on the error rate allows.

    With probability `confidence_level` over the certifying rows, all the bounds
    hold together, in every subgroup. That is so at any sample size and for any
    classifier, if those rows are independent and drawn like the rows to come. If a
    bound cannot be certified, it warns and rejects the answers that could break it.
    It never answers a row that is less sure than all those that it tested.

    Scalers, imputers and encoders may come before it in a Pipeline. After a sampler or
    a step that may read y, `fit` refuses, and shows how to move those inside.

    The method is Learn then Test, with exact binomial p-values and fixed-sequence
    testing from several starts. A bound on misses or on wrong answers is an order
    statistic. With few labels, pass `unlabelled` rows too, or see :func:`plan_labels`.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted once, and never refitted. For a
        ``FrozenEstimator`` or a :class:`PrecomputedClassifier` at least 90% of the
        rows certify, and they must not be those that the model was fitted on.
    max_risk : float, dict or None, default=0.05
        The bound on the error rate among answered rows. A dict bounds it among the
        answers of each *predicted* class, and lists every class. None is no bound.
    max_miss : dict, default=None
        For some *true* classes, the bound on the share of their rows that get another
        class as the answer. A rejected row is not missed. For a label in y that a
        frozen model lacks, such as "out_of_scope", any answer is a miss.
    max_wrong : float, default=None
        The bound on the wrong answers as a share of *all* rows, answered or not. Set
        ``max_risk=None`` if it is to be the only bound.
    by : str, int, list of them or callable, default=None
        Each subgroup gets its own thresholds and bounds. It is named by a column of X,
        by several, or by a function of X. An unseen one is rejected, with a warning.
    same_threshold : bool, default=False
        With `by`, the bounds still hold in each subgroup, but all share the thresholds.
    confidence_level : float, default=0.9
        The probability that all bounds hold.
    cost : float or callable, default=0.2
        What a rejection costs, an error costing 1. Only `score` uses it. A callable
        takes X and gives a cost for each row.
    confidence : str, callable or LearnedConfidence, default="auto"
        As in :class:`CoverageThresholdWrapper`. A better ranking gives more
        coverage; the guarantee holds for any.
    cv : float, default=0.3
        The share of rows, or of groups, that is held out to certify. With a frozen
        model it applies only if the other rows are needed to learn the confidence or
        the veto.
    shuffle : bool, default=True
        With False, the last rows certify, or the groups that end last. For rows in the
        order of time that is more honest, but no certificate covers later drift.
    tie_break : {"accept", "hash"}, default="accept"
        A threshold accepts all rows of one confidence or none, which costs coverage if
        there are few levels. "hash" can accept a share of them, chosen by a hash of
        each row's values. Stored outputs then need a column of ids beside them in X.
    veto : "auto", outlier detector, callable or None, default="auto"
        "auto" rejects a row with a gap in a column that had none in `fit`. The
        classifier still gets that row, so one that raises on a gap raises. Rows that
        any other veto flags are rejected, and never reach the classifier. A detector,
        such as :class:`NoveltyDetector`, is cloned and fitted on the training rows
        unless it is frozen. A callable takes X, and gives True for each row to reject.
        The bounds are certified with the veto in force.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    random_state : int, RandomState or None, default=None
        Seeds the hold-out. None acts as 0, so that fitting again gives the same test.
        Trying several and keeping the best voids the guarantee.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    confidence_ : str, callable or LearnedConfidence
        `confidence`, fitted if it is learned.
    veto_ : outlier detector, callable or None
        `veto`, fitted if it is a detector.
    threshold_ : float or ndarray
        Rows at or above it are accepted, though probabilities that round to 1 are still
        told apart. Infinite if nothing was certified. It has an axis for the subgroups
        with `by`, and then one for the predicted classes if any bound is by class.
    tie_proba_ : float or ndarray
        The share of the rows at `threshold_` that is accepted, in the same shape. It is
        below 1 only with ``tie_break="hash"``, for which confidences that agree to
        about five digits are tied.
    subgroups_ : list or None
        The subgroups, sorted. Several columns give tuples, and a gap is None.
    certificate_ : Bunch
        A dict of columns with an entry for each bound as it was certified, which
        prints as a table. "subgroup", "bound" (such as "max_risk"), "label",
        "level" and "confidence_level" say what was asked. "certified", "threshold" and
        "tie_proba" say what came of it. "rule" is the subgroup's gate in words, such as
        "toxic if p >= 0.66, fine if p <= 0.34, otherwise reject". "errors" among "rows"
        is the bounded rate on the certifying rows, and "coverage" the answered share of
        the class or subgroup. "rows_needed" is the least that could certify it.
        "max_labels", "date", "versions" and "digest" record what it was made from. None
        without a record.
    coverage_ : float
        The share of the certifying rows that is accepted, or with a plan, of the pool.
        After an audit of the answered rows, it is a share of those, and not of all.
    certified_ : bool
        Whether any bound was certified. ``all(certificate_.certified)`` is for all.
        Setting `threshold_` by hand withdraws the certificate.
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
    plan_labels : Choose the rows whose labels certify most.
    RiskMonitor : Raise an alarm when audits show a broken bound.
    AdaptiveThresholdWrapper : Keep an error budget as the data drifts.
    CoverageThresholdWrapper : Answer a chosen share of the rows.

    Notes
    -----
    Of the rows that are held out, a twentieth as many as certify place the thresholds,
    up to 1,000. In a small sample it is a tenth as many, up to 15. A `groups` argument
    leaves one random row of each group to certify.

    Rows that were trained on are recognised by a sample of 4,096 hashes. After 100,000
    training rows that can miss an overlap of a few hundred, and it is blind where every
    row has many copies. To train with weights, fit the classifier yourself and freeze
    it.

    If a threshold lies so close to 1 that float32 cannot show it, a probability that
    arrives as a float32 1 is rejected, with a warning. Each stage of a cascade has its
    own certified range of outputs.

    References
    ----------
    - A. N. Angelopoulos, S. Bates, E. J. Candès, M. I. Jordan and L. Lei, "Learn then
      Test: calibrating predictive algorithms to achieve risk control",
      arXiv:2110.01052, 2021.
    - F. Bretz, W. Maurer, W. Brannath and M. Posch, "A graphical approach to
      sequentially rejective multiple test procedures", Statistics in Medicine, 28(4),
      2009.
    - X. Tong, Y. Feng and J. J. Li, "Neyman-Pearson classification algorithms and NP
      receiver operating characteristics", Science Advances, 4(2), 2018.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skreject import RiskThresholdWrapper
    >>> X, y = make_classification(5000, random_state=1)
    >>> model = RiskThresholdWrapper(LogisticRegression(), max_risk=0.1, random_state=0)
    >>> model.fit(X, y).certified_
    True
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    _parameter_rules = Wrapper._parameter_rules | {
        "max_risk": optional(check_bound),
        "max_miss": optional(check_max_miss),
        "max_wrong": optional(check_real, 0, 1, ends="()"),
        "by": check_by,
        "same_threshold": check_flag,
        "shuffle": check_flag,
        "tie_break": rule(check_option, ("accept", "hash")),
        "confidence_level": rule(check_real, 0, 1, ends="()"),
        "cv": rule(check_real, 0, 1, ends="()", hint=_NO_FOLDS),
    }
    _promises = True
    _certifies = True
    _splits_rows = True
    _tuning: StoredTuning
    # The state before the first certificate.
    _learned: Learned | None = None
    _layout: list[str] | None = None
    _planned: Planned | None = None
    threshold_ = FieldOf("_gate", "threshold")
    tie_proba_ = FieldOf("_gate", "tie_proba")
    certificate_: Any

    def __init__(
        self,
        estimator: Any,
        *,
        max_risk: float | Mapping[Any, float | None] | None = 0.05,
        max_miss: Mapping[Any, float | None] | None = None,
        max_wrong: float | None = None,
        by: Any = None,
        same_threshold: bool = False,
        confidence_level: float = 0.9,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        confidence: Any = "auto",
        cv: float = 0.3,
        shuffle: bool = True,
        tie_break: str = "accept",
        veto: Any = "auto",
        reject_label: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_risk = max_risk
        self.max_miss = max_miss
        self.max_wrong = max_wrong
        self.by = by
        self.same_threshold = same_threshold
        self.confidence_level = confidence_level
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.shuffle = shuffle
        self.tie_break = tie_break
        self.veto = veto
        self.reject_label = reject_label
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        # Even a stricter threshold can have a higher risk.
        if name in _CERTIFIED_PARTS and "certified_" in vars(self):
            self.certified_ = False
            self.certificate_ = self.certificate_ and withdrawn(self.certificate_)
        super().__setattr__(name, value)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        unlabelled: Any = None,
        plan: LabelPlan | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier on some rows, and certify a threshold on the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            Whole groups are held out, and one random row of each certifies. The
            guarantee is then for a random row of a new group.
        unlabelled : array-like of shape (n_other_samples, n_features), default=None
            Other rows like X. Their confidences shape the tests, so that few labels
            certify more. Up to 10,000 are rated, as `predict` would rate them.
        plan : LabelPlan, default=None
            From :func:`plan_labels`. X must then be the plan's rows, in any order. The
            classifier must be frozen: for one that this wrapper fitted, use `certify`.
        **params : dict
            Passed to the classifier's `fit`. Unequal `sample_weight` is refused,
            because the test counts rows.

        Returns
        -------
        self : RiskThresholdWrapper
            The fitted estimator.
        """
        refuse_weights(self, params.pop("sample_weight", None), count_rows(X))
        if groups is None:
            groups = groups_of_the_search(self, count_rows(X))
        check_plan(plan, X, groups, unlabelled)
        if plan is None:
            refuse_pooled(self._planned, X)
        # `_fit` splits the rows, fits the classifier, and calls `_fit_gate`.
        split = partial(self._split, unlabelled=unlabelled, plan=plan)
        is_later_round = plan is not None and len(plan.new_rows) < len(plan.rows)
        return self._fit(X, y, None, groups, params, split, is_lopsided=is_later_round)

    @all_or_nothing
    def certify(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        unlabelled: Any = None,
        plan: LabelPlan | None = None,
    ) -> Self:
        """Reset the thresholds on fresh labelled rows, and leave the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A random sample of the rows to come, or of those that this model answers.
            Rows that `fit` trained on are refused.
        y : array-like of shape (n_samples,)
            Their labels.
        groups : array-like of shape (n_samples,), default=None
            One random row of each group is used.
        unlabelled : array-like of shape (n_other_samples, n_features), default=None
            Other rows like X. They shape these tests, in place of the rows from `fit`.
        plan : LabelPlan, default=None
            From :func:`plan_labels`. X must then be the plan's rows, in any order.

        Returns
        -------
        self : RiskThresholdWrapper
            The estimator, at its current bounds, `by` and `confidence_level`, and with
            a new `certificate_`. The classifier and the veto are unchanged.
        """
        check_parameters(self)
        check_plan(plan, X, groups, unlabelled)
        _, own_X = self._open_request(X)
        require_one_order(X=X, y=y, groups=groups)
        data = TrainingSet.read(X, y, None, groups)
        refuse_oversampled(data)
        refuse_learned(self._learned, own_X, "X")
        if plan is None:
            refuse_pooled(self._planned, own_X)
        subgroups = find_subgroups(settle_by(self.by, own_X), own_X)
        policy = self._read_policy(data.y)
        rows = self._independent_rows(data)
        if self._skips_unlabelled:
            rows = only_labelled(data, rows, has_plan=plan is not None)
        if plan is not None:
            tuning = plan._tuning
        elif unlabelled is not None:
            tuning = rate_unlabelled(self, X, unlabelled)
        rating = self._rater.rate_rows(data, rows, check=False)
        if plan is None and unlabelled is None:
            tuning, kept = tune_apart(self, rating, data.y[rows], subgroups.take(rows))
            rows = rows[kept]
            rating = rating.take(kept)
        certifying = self._certifying(data, rows, rating, subgroups)
        layout = describe_layout(policy, settle_by(self.by, own_X))
        is_uneven = np.unique(self.threshold_).size > 1 or np.any(self.tie_proba_ < 1)
        if self._layout not in (None, layout) and is_uneven:
            tested_X = self._rater.own_columns(certifying.X)
            answered = self._apply_gate(certifying.rating, tested_X)
            refuse_uneven_audit(answered.accepted, self.coverage_)
        self._certify(policy, tuning, certifying, plan, names_strays=True)
        return self

    # Dealing out the rows.

    def _independent_rows(self, data: TrainingSet) -> NDArray:
        """Return the rows in a random order, or with groups one random row of each."""
        return shuffle_units(data, np.random.default_rng(self._seed))

    def _split(
        self, data: TrainingSet, unlabelled: Any = None, plan: LabelPlan | None = None
    ) -> tuple[NDArray | None, _HeldOut]:
        """Deal the rows into three parts that share none: see `Deal`."""
        if plan is not None and not self._learns_nothing:
            raise ValueError(
                "fit would train the model again, and a plan is for the model that "
                "rated its pool. Call certify(X, y, plan=plan) on that model instead."
            )
        rows = self._independent_rows(data)
        if not self.shuffle:
            rows = in_order_of_time(data, rows)
        subgroups = find_subgroups(settle_by(self.by, data.X), data.X)
        n_sequences = count_sequences(self.max_risk, subgroups)
        if unlabelled is not None or plan is not None:
            n_sequences = 0  # None of them needs labelled rows to tune it.

        if self._learns_nothing:
            deal = deal_in_two(rows, n_sequences)
        else:
            last_first = rows if self.shuffle else rows[::-1]
            deal = deal_in_three(data, last_first, n_sequences, self.cv)
        if deal.train is not None and not self._frozen:
            check_training_rows(data.y, deal.train)
        return deal.train, _HeldOut(deal, subgroups, unlabelled, plan)

    def _certifying(
        self, data: TrainingSet, rows: NDArray, rating: Rating, subgroups: Subgroups
    ) -> Certifying:
        """Return these rows in the order of X, by which a plan tells equals apart."""
        rating = rating.take(np.argsort(rows))
        rows = np.sort(rows)
        X = data.inputs_of(rows)
        with counted_as(rows):
            refuse_waiting(find_waiting(self.estimator_, X, rating))
        if self.tie_break == "hash":
            rating = with_coins(self._rater, X, rating)
        return Certifying(X, data.y[rows], rating, subgroups.take(rows))

    # Certifying.

    def _fit_gate(self, data: TrainingSet, held_out: _HeldOut) -> None:
        """Design the tests on the tuning rows, and run them on the certifying rows."""
        deal, subgroups, unlabelled, plan = held_out
        is_unlabelled = data.unlabelled(self.estimator_, deal.train)
        self._skips_unlabelled = bool(is_unlabelled.any())
        policy = self._read_policy(data.y)
        # The tuning rows are kept for any later `certify`.
        if plan is not None:
            self._tuning = plan._tuning
        elif unlabelled is not None:
            self._tuning = rate_unlabelled(self, data.X, unlabelled)
        else:
            self._tuning = rate_labelled(self, data, deal.tuning, subgroups)
        rows = deal.certifying
        if self._skips_unlabelled:
            rows = only_labelled(data, rows, has_plan=False)
        rating = self._rate_held_out(data, rows)
        certifying = self._certifying(data, rows, rating, subgroups)
        self._learned = note_learned(data.X, deal.train)
        # A class that the split kept from the classifier has had its warning.
        self._certify(policy, self._tuning, certifying, plan, names_strays=self._frozen)

    def _read_policy(self, y: NDArray | None) -> Policy:
        if scores_answers(self.estimator) and y is not None:
            require_right_or_wrong(y)
        return read_policy(self, self.classes_, y)

    def _certify(
        self,
        policy: Policy,
        tuning: StoredTuning,
        certifying: Certifying,
        plan: LabelPlan | None,
        *,
        names_strays: bool,
    ) -> None:
        """Run the tests, keep their outcome, and check it against `predict`."""
        own_X = self._rater.own_columns(certifying.X)
        by = settle_by(self.by, own_X)
        found = run_tests(
            self._rater, policy, by, self.confidence_level, tuning, certifying, plan
        )
        refuse_relabelled(self._planned, found.counted)
        if policy.splits_ties and plan is None:
            refuse_identical_ties(found.rating)
        self._by = by
        self._gate = found.gate
        self._scope = found.scope
        self._layout = describe_layout(policy, by)
        self._planned = note_planned(plan, found.counted)
        self.subgroups_ = found.subgroups
        n_subgroups = len(found.subgroups or ())
        self._subgroup_sizes = np.bincount(found.rating.subgroup, minlength=n_subgroups)
        self.certificate_ = found.certificate
        self.certified_ = any(found.certificate.certified)
        self.coverage_ = found.coverage

        accepted = self._apply_gate(found.rating, own_X).accepted
        confirm(found.certificate, accepted, found.tested.answered)

        # Labels that the model lacks are often a coding mistake, and explain a failure.
        strays = describe_strays(certifying.y[found.rating.truth < 0], self.classes_)
        attempt = Attempt(found, plan, self.confidence_, self._learns_nothing)
        has_warned = warn_of_the_outcome(attempt, strays)
        if strays and names_strays and not has_warned:
            warn(strays.strip())

    def _rate(self, rater: Rater, X: Any, *, quick: bool) -> Rating:
        return self._scope.restrict(rater.classifier, X, rater.rate(X))

    def _explain(self, X: Any, verdict: Verdict, names: list[Any]) -> NDArray:
        outside = self._scope.explain(self._rater.classifier, X, verdict, names)
        return np.asarray(super()._explain(X, verdict, names) + outside)

    def _coins(self, X: Any, rating: Rating, rows: NDArray) -> NDArray:
        return toss_coins(self._rater, X, rating, rows)

    def _describe_unseen(self, names: str) -> str:
        return (
            f"Nothing was certified for the subgroups {names}, so their rows are "
            "rejected. Certify on rows that include them."
        )

    def _gate_parameters(self) -> dict[str, Any]:
        return super()._gate_parameters() | {"guarantee": True}
