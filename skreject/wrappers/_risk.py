"""A gate with a guarantee on the error rate among its answers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core.inputs import check_weights
from skreject._core.loss import find_errors, positions_in
from skreject._core.marker import find_marker
from skreject._core.params import (
    check_bound,
    check_flag,
    check_parameters,
    check_real,
    optional,
    refuse,
    rule,
)
from skreject._core.placement import groups_of_the_search, refuse_oversampled
from skreject._core.precomputed import require_right_or_wrong, scores_answers
from skreject._core.rejector import all_or_nothing
from skreject._core.splits import check_training_rows, in_order_of_time, shuffle_units
from skreject._core.subgroups import (
    Subgroups,
    check_by,
    find_subgroups,
    read_subgroups,
    settle_by,
)
from skreject._core.tables import count_rows
from skreject._core.training import TrainingSet
from skreject._core.warn import warn
from skreject._gates.design import Counts, Policy
from skreject._gates.gate import Rating
from skreject._gates.planner import count_tuning_rows
from skreject._gates.policy import Certified, by_policy
from skreject._gates.rounding import find_ceiling
from skreject.wrappers._base import Wrapper
from skreject.wrappers._bounds import labels_of, read_policy
from skreject.wrappers._certificate import (
    confirm,
    describe_failures,
    describe_strays,
    measure_coverage,
    warn_if_false,
    write_certificate,
)
from skreject.wrappers._plan import LabelPlan, check_plan, describe_settings
from skreject.wrappers._rater import Rater
from skreject.wrappers._scale import (
    find_limits,
    find_off_scale,
    find_rounded_to_one,
    needs_double_precision,
)
from skreject.wrappers._tuning import (
    StoredTuning,
    design_on,
    rate_unlabelled,
    store_tuning,
)

_NO_FOLDS = "The guarantee needs one hold-out, so folds cannot be used."


def _check_max_miss(name: str, max_miss: Any) -> None:
    if not isinstance(max_miss, Mapping):
        raise refuse(name, "None or a dict, such as {'toxic': 0.05}", max_miss)
    check_bound(name, max_miss)


class _HeldOut(NamedTuple):
    """The parts of the rows, as positions in X. The proof needs them to be disjoint."""

    #: A few rows, which shape the tests. None are needed beside `unlabelled` or `plan`.
    tuning: NDArray
    #: The rows that test the candidates: Learn then Test's calibration set.
    certifying: NDArray
    #: The subgroup of every row of X.
    subgroups: Subgroups
    #: The rows that fit the classifier and the veto. None if neither learns anything,
    #: so that the rater may be shown all rows.
    train: NDArray | None
    unlabelled: Any = None
    plan: LabelPlan | None = None


class _Certifying(NamedTuple):
    """The rows that take the tests."""

    X: Any
    y: NDArray
    rating: Rating
    subgroups: Subgroups


class RiskThresholdWrapper(Wrapper):
    """Answer as many rows as a guarantee on the error rate allows.

    **This wrapper must be outermost**, as in
    ``RiskThresholdWrapper(GridSearchCV(Pipeline(...)))``. Any step fitted or
    chosen outside it has seen the certifying rows, which voids the guarantee.

    With probability `confidence_level` over the certifying rows, all the bounds
    hold together, in every subgroup. That is so at any sample size and for any
    classifier, if those rows are independent and drawn like the rows to come. If a
    bound cannot be certified, it warns and rejects the answers that could break it.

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
    veto : outlier detector or callable, default=None
        Rows that it flags are rejected, and never reach the classifier. A detector,
        such as :class:`NoveltyDetector`, is cloned and fitted on the training rows
        unless it is frozen. A callable takes X, and gives True for each row to reject.
        The bounds are certified with the veto in force.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    random_state : int, RandomState or None, default=None
        Seeds the hold-out. Trying several and keeping the best voids the guarantee.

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
    subgroups_ : list or None
        The subgroups, sorted. Several columns give tuples, and a gap is None.
    certificate_ : Bunch
        A dict of columns with an entry for each bound as it was certified, which
        prints as a table. "subgroup", "bound" (such as "max_risk"), "label",
        "level" and "confidence_level" say what was asked. "certified" and "threshold"
        say what came of it. "errors" among "rows" is the bounded rate on the
        certifying rows, and "coverage" the answered share of the class or subgroup.
        "rows_needed" is the least that could certify it. "date", "versions" and
        "digest" record what it was made from. None in a stored 0.1 model.
    coverage_ : float
        The share of the certifying rows that is accepted, or with a plan, of the pool.
    certified_ : bool
        Whether any bound was certified. ``all(certificate_.certified)`` is for all.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns, if the classifier records it.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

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
        "max_miss": optional(_check_max_miss),
        "max_wrong": optional(check_real, 0, 1, ends="()"),
        "by": check_by,
        "same_threshold": check_flag,
        "shuffle": check_flag,
        "confidence_level": rule(check_real, 0, 1, ends="()"),
        "cv": rule(check_real, 0, 1, ends="()", hint=_NO_FOLDS),
    }
    _promises = True
    _certifies = True
    _splits_rows = True
    _tuning: StoredTuning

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
        veto: Any = None,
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
        self.veto = veto
        self.reject_label = reject_label
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (certificate := state.get("certificate_")) is not None:
            warn_if_false(certificate)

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
        _refuse_weights(params.pop("sample_weight", None), count_rows(X))
        if groups is None:
            groups = groups_of_the_search(self, count_rows(X))
        check_plan(plan, X, groups, unlabelled)
        # `_fit` splits the rows, fits the classifier, and calls `_fit_gate`.
        split = partial(self._split, unlabelled=unlabelled, plan=plan)
        return self._fit(X, y, None, groups, params, split)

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
        """Reset the thresholds on fresh labelled rows, all of which certify.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows like those to come, which no part of the model has seen.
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
        data = TrainingSet.read(X, y, None, groups)
        refuse_oversampled(data)
        subgroups = find_subgroups(settle_by(self.by, own_X), own_X)
        policy = self._read_policy(data.y)
        tuning = self._tuning
        if plan is not None:
            tuning = plan._tuning
        elif unlabelled is not None:
            tuning = rate_unlabelled(self, X, unlabelled)
        rows = self._labelled(data, self._independent_rows(data), plan)
        rating = self._rater.rate_rows(data, rows, check=False)
        certifying = _take(data, rows, rating, subgroups)
        self._certify(policy, tuning, certifying, plan, names_strays=True)
        return self

    # Dealing out the rows.

    def _independent_rows(self, data: TrainingSet) -> NDArray:
        """Return the rows in a random order, or with groups one random row of each."""
        return shuffle_units(data, np.random.default_rng(self._seed))

    def _split(
        self, data: TrainingSet, unlabelled: Any = None, plan: LabelPlan | None = None
    ) -> tuple[NDArray | None, _HeldOut]:
        """Deal the rows into three parts that share none: see `_HeldOut`."""
        if plan is not None and not self._learns_nothing:
            raise ValueError(
                "fit would train the model again, and a plan is for the model that "
                "rated its pool. Call certify(X, y, plan=plan) on that model instead."
            )
        rows = self._independent_rows(data)
        if not self.shuffle:
            rows = in_order_of_time(data, rows)
        subgroups = find_subgroups(settle_by(self.by, data.X), data.X)
        # Each bound on risk in each subgroup is one sequence of tests.
        n_sequences = len(subgroups.names)
        if isinstance(self.max_risk, Mapping):
            n_sequences *= len(self.max_risk)
        if unlabelled is not None or plan is not None:
            n_sequences = 0  # None of them needs labelled rows to tune it.

        if self._learns_nothing:
            n_tuning = count_tuning_rows(len(rows), n_sequences)
            tuning, certifying = np.split(rows, [n_tuning])
            return None, _HeldOut(tuning, certifying, subgroups, None, unlabelled, plan)

        n_certifying = max(round(self.cv * len(rows)), 1)
        # Each tuning row is one fewer to train on, so neither part may be outweighed.
        smaller_part = min(n_certifying, len(rows) - n_certifying)
        n_tuning = count_tuning_rows(smaller_part, n_sequences)
        last_first = rows if self.shuffle else rows[::-1]
        ends = [n_certifying, n_certifying + n_tuning]
        certifying, tuning, rest = np.split(last_first, ends)
        train = self._training_rows(data, rest)
        return train, _HeldOut(tuning, certifying, subgroups, train, unlabelled)

    def _training_rows(self, data: TrainingSet, chosen: NDArray) -> NDArray:
        """Return the chosen rows, with all other rows of their groups."""
        if data.groups is None:
            rows = np.sort(chosen)
        else:
            rows = np.flatnonzero(np.isin(data.groups, data.groups[chosen]))
        if not self._frozen:
            check_training_rows(data.y, rows)
        return rows

    def _labelled(
        self, data: TrainingSet, rows: NDArray, plan: LabelPlan | None = None
    ) -> NDArray:
        """Leave out the rows that a semi-supervised classifier reads as unlabelled."""
        if not self._skips_unlabelled:
            return rows
        is_labelled = ~find_marker(data.y[rows], -1)
        if plan is not None and not is_labelled.all():
            raise ValueError("Some rows of the plan are unlabelled (-1). Label them.")
        if not is_labelled.any():
            raise ValueError(
                "Every certifying row is unlabelled (-1). Label more of the rows."
            )
        return rows[is_labelled]

    def _rate_tuning(
        self, data: TrainingSet, rows: NDArray, subgroups: Subgroups
    ) -> StoredTuning:
        """Rate labelled rows that were held out to tune."""
        rating = Rating(np.zeros(0, dtype=np.intp), np.zeros(0))
        if rows.size:
            rating = self._rater.rate_rows(data, rows, check=True)
        rating.truth = positions_in(self.classes_, data.y[rows])
        rating.subgroup = subgroups.codes[rows]
        if self._skips_unlabelled:
            rating = rating.take(~find_marker(data.y[rows], -1))
        return store_tuning(rating, subgroups.names, self.confidence_)

    # Certifying.

    def _fit_gate(self, data: TrainingSet, held_out: _HeldOut) -> None:
        """Design the tests on the tuning rows, and run them on the certifying rows."""
        is_unlabelled = data.unlabelled(self.estimator_, held_out.train)
        self._skips_unlabelled = bool(is_unlabelled.any())
        policy = self._read_policy(data.y)
        subgroups = held_out.subgroups
        # The tuning rows are kept for any later `certify`.
        if held_out.plan is not None:
            self._tuning = held_out.plan._tuning
        elif held_out.unlabelled is not None:
            self._tuning = rate_unlabelled(self, data.X, held_out.unlabelled)
        else:
            self._tuning = self._rate_tuning(data, held_out.tuning, subgroups)
        rows = self._labelled(data, held_out.certifying)
        certifying = _take(data, rows, self._rate_held_out(data, rows), subgroups)
        # A class that the split kept from the classifier has had its warning.
        self._certify(
            policy, self._tuning, certifying, held_out.plan, names_strays=self._frozen
        )

    def _read_policy(self, y: NDArray | None) -> Policy:
        if scores_answers(self.estimator) and y is not None:
            require_right_or_wrong(y)
        return read_policy(self, self.classes_, y)

    def _certify(
        self,
        policy: Policy,
        tuning: StoredTuning,
        certifying: _Certifying,
        plan: LabelPlan | None,
        *,
        names_strays: bool,
    ) -> None:
        """Set the gate and the certificate."""
        X, y, rating, subgroups = certifying
        own_X = self._rater.own_columns(X)
        self._by = settle_by(self.by, own_X)
        if plan is None:
            names = subgroups.names
            cut_off = -np.inf
            ceiling = tuning["ceiling"]
            self._output_limits = find_limits(self.estimator_, X, rating.is_rated)
        else:
            settings = describe_settings(policy, self._by, self.classes_)
            plan._match(settings, own_X, rating, subgroups)
            names = tuning["names"]
            cut_off, ceiling, self._output_limits = plan._scale()
        ceiling = max(ceiling, find_ceiling(rating.confidence))
        rating.wrong = find_errors(y, self.classes_[rating.code]) & rating.is_rated
        labels = labels_of(policy, self.classes_)
        rating.truth = positions_in(labels, y)
        rating.subgroup = subgroups.among(names)
        self.subgroups_ = None if self._by is None else names
        if callable(self._by):
            self._require_stable_subgroups(own_X, rating)

        # The design sees only counts of these rows. Then they take its tests.
        counts = Counts.of(rating, len(names), policy.n_classes)
        designs = design_on(tuning, policy, counts, names, cut_off, ceiling)
        tested = by_policy(rating, policy, designs, ceiling)
        gate = tested.gate
        if self._by is None:
            gate = gate.of_subgroup(0)
        if not policy.by_class:
            gate = gate.of_any_class()
        self._gate = gate
        self._needs_double = needs_double_precision(gate, rating)

        # Count what `predict` will do to these rows, and confirm that it was tested.
        accepted = self._apply_gate(rating, own_X).accepted
        self.coverage_, coverages = measure_coverage(tested, rating, accepted, plan)
        self.certificate_ = write_certificate(
            tested,
            rating,
            accepted,
            coverages,
            names,
            labels,
            self.confidence_level,
        )
        confirm(self.certificate_, accepted, tested.answered)
        self.certified_ = any(self.certificate_.certified)

        # Labels that the model lacks are often a coding mistake, and explain a failure.
        strays = describe_strays(y[rating.truth < 0], self.classes_)
        if not all(self.certificate_.certified):
            self._warn_of_failures(tested, rating.wrong, strays)
        elif not accepted.any():
            warn(
                "No threshold that answers any certifying row keeps the bounds, so "
                f"next to every row will be rejected. {strays}Even the surest answers "
                "are wrong too often, as a full tree's are. Improve the classifier or "
                "its confidence, or relax the bounds."
            )
        elif strays and names_strays:
            warn(strays.strip())

    def _require_stable_subgroups(self, X: Any, rating: Rating) -> None:
        """Refuse a `by` that sorts these rows otherwise than it did among all rows."""
        alone = read_subgroups(self._by, X).among(self.subgroups_ or [])
        if n_moved := np.count_nonzero(alone != rating.subgroup):
            raise ValueError(
                f"by puts {n_moved} rows in another subgroup when it sees them in "
                "another batch, so no bound would hold for new rows. It must judge "
                "each row by itself: compare with a fixed number, not a median of X."
            )

    def _warn_of_failures(self, tested: Certified, wrong: NDArray, cause: str) -> None:
        failures = describe_failures(
            self.certificate_, tested, wrong, self._by is not None
        )
        which = " for some bounds" if self.certified_ else ""
        more_rows = "Add rows," if self._learns_nothing else "Add rows, raise cv,"
        warn(
            "No threshold could be certified at confidence_level="
            f"{self.confidence_level}{which}. {cause}{failures}{more_rows} improve the "
            "classifier or its confidence, or relax the bounds."
        )

    def _rate(self, rater: Rater, X: Any, *, quick: bool) -> Rating:
        """Also veto outputs whose scale or precision the certificate does not cover."""
        rating = rater.rate(X)
        if not (self._output_limits or self._needs_double):
            return rating
        is_off = find_off_scale(
            self.estimator_, X, rating.is_rated, self._output_limits
        )
        if self._needs_double:
            is_off |= find_rounded_to_one(rating)
        confidence = np.where(is_off, -np.inf, rating.confidence)
        return replace(rating, confidence=confidence, vetoed=is_off | ~rating.is_rated)

    def _describe_unseen(self, names: str) -> str:
        return (
            f"Nothing was certified for the subgroups {names}, so their rows are "
            "rejected. Certify on rows that include them."
        )

    def _gate_parameters(self) -> dict[str, Any]:
        return super()._gate_parameters() | {"guarantee": True}


def _take(
    data: TrainingSet, rows: NDArray, rating: Rating, subgroups: Subgroups
) -> _Certifying:
    own = Subgroups(subgroups.names, subgroups.codes[rows])
    return _Certifying(data.inputs_of(rows), data.y[rows], rating, own)


def _refuse_weights(sample_weight: Any, n_rows: int) -> None:
    weights = check_weights(sample_weight, n_rows)
    if weights is not None and np.ptp(weights) > 0:
        raise ValueError(
            "RiskThresholdWrapper cannot take sample_weight: its guarantee counts "
            "independent, unweighted rows. Fit the classifier with weights yourself, "
            "freeze it, and certify on other rows."
        )
