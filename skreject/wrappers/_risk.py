"""A gate with a guarantee on the error rate among its answers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core.inputs import check_target, check_weights, listing
from skreject._core.loss import find_errors, positions_in
from skreject._core.marker import find_marker
from skreject._core.params import (
    check_bound,
    check_parameters,
    check_real,
    draw_seed,
    optional,
    refuse,
    rule,
)
from skreject._core.rejector import all_or_nothing, atomic
from skreject._core.splits import require_classes, shuffle_units
from skreject._core.subgroups import (
    Subgroups,
    check_by,
    find_subgroups,
    read_subgroups,
    settle_by,
)
from skreject._core.tables import count_rows, take_rows
from skreject._core.training import TrainingSet, check_groups, warn_of_few_groups
from skreject._core.warn import warn
from skreject._gates import guarantee
from skreject._gates.gate import Gate, Rating, Verdict
from skreject._gates.policy import by_policy
from skreject._gates.rounding import find_ceiling
from skreject.wrappers._base import Wrapper
from skreject.wrappers._bounds import look_up, place_in_parts, read_policy
from skreject.wrappers._certificate import (
    confirm,
    describe_failures,
    warn_if_false,
    write_certificate,
)
from skreject.wrappers._confidence import find_safe_leads

_NO_FOLDS = "The guarantee needs one hold-out, so folds cannot be used."


def _check_max_miss(name: str, max_miss: Any) -> None:
    if not isinstance(max_miss, Mapping):
        raise refuse(name, "None or a dict, such as {'toxic': 0.05}", max_miss)
    check_bound(name, max_miss)


class RiskThresholdWrapper(Wrapper):
    """Answer as many rows as a guarantee on the error rate allows.

    **This wrapper must be outermost**, as in
    ``RiskThresholdWrapper(GridSearchCV(Pipeline(...)))``. Any step fitted or
    chosen outside it has seen the certifying rows, which voids the guarantee.

    With probability `confidence_level` over the certifying rows, all the bounds
    hold together, in every subgroup. That is so at any sample size and for any
    classifier, if those rows are independent and drawn like the rows to come. If a
    bound cannot be certified, it warns and rejects the answers that could break it.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted once, and never refitted. For a
        ``FrozenEstimator`` or a :class:`PrecomputedClassifier` all rows but about 5%
        certify, and they must not be those that the model was fitted on.
    max_risk : float, dict or None, default=0.05
        The bound on the error rate among answered rows. A dict bounds it among the
        answers of each *predicted* class, and lists every class. None is no bound.
    max_miss : dict, default=None
        For some *true* classes, the bound on the share of their rows that get another
        class as the answer. A rejected row is not missed.
    by : str, int, list of them or callable, default=None
        Each subgroup gets its own thresholds and bounds. It is named by a column of X,
        by several, or by a function of X. An unseen one is rejected, with a warning.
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
        Rows at or above it are accepted. Infinite if nothing was certified. It has an
        axis for the subgroups with `by`, and then one for the predicted classes if
        any bound is by class.
    subgroups_ : list or None
        The subgroups, sorted. Several columns give tuples, and a gap is None.
    certificate_ : Bunch
        A dict of columns with an entry for each bound as it was certified, which
        prints as a table. "subgroup", "bound" ("max_risk" or "max_miss"), "label",
        "level" and "confidence_level" say what was asked. "certified" and "threshold"
        say what came of it. "errors" among "rows" is the bounded rate on the
        certifying rows, and "coverage" the answered share of the class or subgroup.
        "rows_needed" is the least that could certify it. None in a stored 0.1 model.
    coverage_ : float
        The share of the certifying rows that is accepted.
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
        "by": check_by,
        "confidence_level": rule(check_real, 0, 1, ends="()"),
        "cv": rule(check_real, 0, 1, ends="()", hint=_NO_FOLDS),
    }
    _added_parameters: ClassVar = Wrapper._added_parameters | {
        "max_miss": None,
        "by": None,
    }
    _added_attributes: ClassVar = Wrapper._added_attributes | {
        "_by": None,
        "_part_candidates": (),
        "subgroups_": None,
        "certificate_": None,
    }
    # The defaults are for stored 0.1 models, whose candidates are not stretched.
    _ceiling, _skips_unlabelled = np.inf, False
    _splits_rows = True

    def __init__(
        self,
        estimator: Any,
        *,
        max_risk: float | Mapping[Any, float | None] | None = 0.05,
        max_miss: Mapping[Any, float | None] | None = None,
        by: Any = None,
        confidence_level: float = 0.9,
        cost: float | Callable[[Any], ArrayLike] = 0.2,
        confidence: Any = "auto",
        cv: float = 0.3,
        veto: Any = None,
        reject_label: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_risk = max_risk
        self.max_miss = max_miss
        self.by = by
        self.confidence_level = confidence_level
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.veto = veto
        self.reject_label = reject_label
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (certificate := state.get("certificate_")) is not None:
            warn_if_false(certificate)

    @atomic
    def fit(
        self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None, **params: Any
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
        **params : dict
            Passed to the classifier's `fit`. Unequal `sample_weight` is refused,
            because the test counts rows.

        Returns
        -------
        self : RiskThresholdWrapper
            The fitted estimator.
        """
        check_parameters(self)
        self._seed = draw_seed(self.random_state)
        _refuse_weights(params.pop("sample_weight", None), count_rows(X))
        data = self._read(X, y, None, groups, params)
        units = shuffle_units(data, np.random.default_rng(self._seed))
        subgroups = find_subgroups(by := settle_by(self.by, X), X)
        n_chains = len(subgroups.names)
        n_chains *= len(self.max_risk) if isinstance(self.max_risk, Mapping) else 1
        if self._learns_nothing:
            n_placing = guarantee.placing_rows(len(units), n_chains)
            placing, certifying = np.split(units, [n_placing])
            self._fit_classifier(data)
        else:
            n_held = max(round(self.cv * len(units)), 1)
            n_either = min(n_held, len(units) - n_held)
            n_placing = guarantee.placing_rows(n_either, n_chains)
            certifying, placing, rest = np.split(units, [n_held, n_held + n_placing])
            train = self._training_rows(data, rest)
            self._fit_classifier(data, train)
            self._skips_unlabelled = bool(data.unlabelled(self.estimator_, train).any())
        self._place(data, placing, None if by is None else subgroups)
        # A class that the split kept from the classifier has had its warning.
        rating = self._certify(
            data, certifying, by, subgroups, names_strays=self._frozen
        )
        self._safe_leads = find_safe_leads(self.estimator_, rating)
        return self

    @all_or_nothing
    def certify(self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Reset the thresholds on fresh labelled rows, all of which certify.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows like those to come, which no part of the model has seen.
        y : array-like of shape (n_samples,)
            Their labels.
        groups : array-like of shape (n_samples,), default=None
            One random row of each group is used.

        Returns
        -------
        self : RiskThresholdWrapper
            The estimator, at its current bounds, `by` and `confidence_level`, and with
            a new `certificate_`. The classifier and the veto are unchanged.
        """
        self._inputs(X)
        check_parameters(self)
        n_rows = count_rows(X)
        data = TrainingSet(
            X, check_target(y, n_rows), groups=check_groups(groups, n_rows)
        )
        rows = shuffle_units(data, np.random.default_rng(self._seed))
        warn_of_few_groups(data.groups)
        subgroups = find_subgroups(by := settle_by(self.by, X), X)
        self._certify(data, rows, by, subgroups, names_strays=True)
        return self

    def _training_rows(self, data: TrainingSet, units: NDArray) -> NDArray:
        rows = np.sort(units)
        if data.groups is not None:
            rows = np.flatnonzero(np.isin(data.groups, data.groups[units]))
        if not self._frozen:
            require_classes(data.y, rows, "the rows left for training", at_least=2)
            if len(unseen := np.setdiff1d(data.y, data.y[rows])):
                warn(
                    f"Every row of class {listing(unseen)} was held out, so it will "
                    "never be predicted. Add rows of it, or lower cv."
                )
        return rows

    def _place(
        self, data: TrainingSet, rows: NDArray, subgroups: Subgroups | None
    ) -> None:
        """Place the candidates, for these bounds and for any of a later `certify`."""
        rating = Rating(rows, np.zeros(0))
        if rows.size:
            rating = self._rate_with_veto(take_rows(data.X, rows))
            rating, rows = rating.take(rating.is_rated), rows[rating.is_rated]
        rating.wrong = rating.code != positions_in(self.classes_, data.y[rows])
        self._ceiling = find_ceiling(rating.confidence) if rows.size else np.inf
        self._candidates = guarantee.place_candidates(rating.stretched(self._ceiling))
        subgroups = subgroups and subgroups._replace(codes=subgroups.codes[rows])
        self._part_candidates = place_in_parts(
            rating, self._ceiling, len(self.classes_), subgroups
        )

    def _certify(
        self,
        data: TrainingSet,
        rows: NDArray,
        by: Any,
        subgroups: Subgroups,
        *,
        names_strays: bool,
    ) -> Rating:
        """Set the gate and the certificate on these rows."""
        level, classes = self.confidence_level, self.classes_
        policy = read_policy(self.max_risk, self.max_miss, level, classes, data.y)
        if self._skips_unlabelled:
            rows = rows[~find_marker(data.y[rows], -1)]
            if not rows.size:
                raise ValueError(
                    "Every certifying row is unlabelled (-1). Label more of the rows."
                )
        rating, y = self._rate_with_veto(take_rows(data.X, rows)), data.y[rows]
        wrong = find_errors(y, classes[rating.code]) & rating.is_rated
        truth, subgroup = positions_in(classes, y), subgroups.codes[rows]
        rating = replace(rating, wrong=wrong, truth=truth, subgroup=subgroup)
        names = None if by is None else subgroups.names
        ceiling = max(self._ceiling, find_ceiling(rating.confidence))
        candidates = look_up(
            self._part_candidates, self._candidates, names, self._ceiling, ceiling
        )
        gate, bounds, tested = by_policy(
            rating, policy, len(subgroups.names), candidates, ceiling
        )
        axes = 0 if by is None else slice(None), slice(None) if policy.by_class else 0
        self._gate, self._by, self.subgroups_ = gate.part(axes), by, names
        verdict = self._apply_gate(rating, take_rows(data.X, rows))
        verdict.subgroup = subgroup
        self.certificate_ = certificate = write_certificate(
            bounds, verdict, gate.threshold, subgroups.names, classes.tolist(), level
        )
        confirm(certificate, verdict.accepted, tested)
        self.certified_ = any(certificate.certified)
        self.coverage_ = float(verdict.accepted.mean())
        cause = self._describe_strays(y)
        if failures := describe_failures(certificate, bounds, wrong, by is not None):
            warn(
                f"No threshold could be certified at confidence_level={level}"
                f"{' for some bounds' * self.certified_}. {cause}{failures}Add rows, "
                f"{'raise cv, ' * (not self._learns_nothing)}"
                "improve the classifier or its confidence, or relax the bounds."
            )
        elif cause and names_strays:
            warn(cause.strip())
        return rating

    def _describe_strays(self, y: NDArray) -> str:
        """Name the labels that are no class of the model, if there are any."""
        known = set(self.classes_.tolist())
        strays = [label for label in y.tolist() if label not in known]
        if not strays:
            return ""
        return (
            f"{len(strays)} certifying rows have the labels "
            f"{listing(list(dict.fromkeys(strays)))}, which the model has never had, "
            f"so they count as errors. Its classes are {listing(self.classes_)}: "
            "check that the labels are coded alike. "
        )

    def _judge(self, X: Any, *, quick: bool = False) -> Verdict:
        return self._apply_gate(self._rate(X), X)

    def _apply_gate(self, rating: Rating, X: Any) -> Verdict:
        if self._by is None:
            return self._gate.apply(replace(rating, subgroup=rating.code))
        found = read_subgroups(self._by, X)
        subgroup = found.among(self.subgroups_ or [])
        if unseen := found.unseen(subgroup):
            warn(
                f"Nothing was certified for the subgroups {listing(unseen)}, so their "
                "rows are rejected. Certify on rows that include them."
            )
        gate = self._gate.followed_by(Gate(np.inf))
        return gate.apply(replace(rating, subgroup=subgroup))


def _refuse_weights(sample_weight: Any, n_rows: int) -> None:
    weights = check_weights(sample_weight, n_rows)
    if weights is not None and np.ptp(weights) > 0:
        raise ValueError(
            "RiskThresholdWrapper cannot take sample_weight: its guarantee counts "
            "independent, unweighted rows. Fit the classifier with weights yourself, "
            "freeze it, and certify on other rows."
        )
