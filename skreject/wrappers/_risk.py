"""A gate with a guarantee on the error rate among its answers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._core.inputs import check_target, check_weights, listing
from skreject._core.loss import find_errors
from skreject._core.marker import find_marker
from skreject._core.params import check_parameters, check_real, draw_seed, rule
from skreject._core.rejector import atomic
from skreject._core.splits import require_classes, shuffle_units
from skreject._core.tables import count_rows, take_rows
from skreject._core.training import TrainingSet, check_groups, warn_of_few_groups
from skreject._core.warn import warn
from skreject._gates import guarantee
from skreject._gates.gate import Rating, Verdict
from skreject.wrappers._base import Wrapper
from skreject.wrappers._confidence import find_safe_leads

_NO_FOLDS = "The guarantee needs one hold-out, so folds cannot be used."


class RiskThresholdWrapper(Wrapper):
    """Answer as many rows as a guarantee on the error rate allows.

    **This wrapper must be outermost**, as in
    ``RiskThresholdWrapper(GridSearchCV(Pipeline(...)))``. Any step fitted or
    chosen outside it has seen the certifying rows, which voids the guarantee.

    With probability `confidence_level` over the certifying rows, the true
    selective risk is at most `max_risk`. That holds at any sample size and for
    any classifier, if those rows are independent and drawn like the rows to come.
    If nothing can be certified, it warns and rejects everything.

    Parameters
    ----------
    estimator : classifier
        It is cloned and fitted once, and never refitted. For a
        ``FrozenEstimator`` all rows but about 5% certify, and they must not be
        those that it was fitted on.
    max_risk : float, default=0.05
        The bound on the error rate among answered rows.
    confidence_level : float, default=0.9
        The probability that the bound holds.
    cost : float, default=0.2
        What a rejection costs, an error costing 1. Only `score` uses it.
    confidence : str, callable or LearnedConfidence, default="auto"
        As in :class:`CoverageThresholdWrapper`. A better ranking gives more
        coverage; the guarantee holds for any.
    cv : float, default=0.3
        The share of rows, or of groups, that is held out to certify. With a frozen
        model it applies only if the other rows are needed to learn the confidence.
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
    threshold_ : float
        Rows at or above it are accepted. Infinite if nothing was certified.
    coverage_ : float
        The share of the certifying rows that is accepted.
    certified_ : bool
        Whether any threshold was certified.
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
        "max_risk": rule(check_real, 0, 1, ends="()"),
        "confidence_level": rule(check_real, 0, 1, ends="()"),
        "cv": rule(check_real, 0, 1, ends="()", hint=_NO_FOLDS),
    }
    # The defaults are for stored 0.1 models, whose candidates are not stretched.
    _ceiling, _skips_unlabelled = np.inf, False
    _splits_rows = True

    def __init__(
        self,
        estimator: Any,
        *,
        max_risk: float = 0.05,
        confidence_level: float = 0.9,
        cost: float = 0.2,
        confidence: Any = "auto",
        cv: float = 0.3,
        reject_label: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_risk = max_risk
        self.confidence_level = confidence_level
        self.cost = cost
        self.confidence = confidence
        self.cv = cv
        self.reject_label = reject_label
        self.random_state = random_state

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
        if self._learns_nothing:
            placing, certifying = np.split(units, [guarantee.placing_rows(len(units))])
            self._fit_classifier(data)
        else:
            n_held = max(round(self.cv * len(units)), 1)
            n_placing = guarantee.placing_rows(min(n_held, len(units) - n_held))
            certifying, placing, rest = np.split(units, [n_held, n_held + n_placing])
            train = self._training_rows(data, rest)
            self._fit_classifier(data, train)
            self._skips_unlabelled = bool(data.unlabelled(self.estimator_, train).any())
        rating = self._rate(take_rows(X, placing)) if len(placing) else None
        self._candidates, self._ceiling = guarantee.place_candidates(rating)
        # A class that the split kept from the classifier has had its warning.
        rating = self._certify(data, certifying, names_strays=self._frozen)
        self._safe_leads = find_safe_leads(self.estimator_, rating)
        return self

    def certify(self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Reset the threshold on fresh labelled rows, all of which certify.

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
            The estimator, at its current `max_risk` and `confidence_level`. The
            classifier is unchanged.
        """
        self._inputs(X)
        check_parameters(self)
        n_rows = count_rows(X)
        data = TrainingSet(
            X, check_target(y, n_rows), groups=check_groups(groups, n_rows)
        )
        rows = shuffle_units(data, np.random.default_rng(self._seed))
        warn_of_few_groups(data.groups)
        self._certify(data, rows, names_strays=True)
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

    def _certify(
        self, data: TrainingSet, rows: NDArray, *, names_strays: bool
    ) -> Rating:
        if self._skips_unlabelled:
            rows = rows[~find_marker(data.y[rows], -1)]
            if not rows.size:
                raise ValueError(
                    "Every certifying row is unlabelled (-1). Label more of the rows."
                )
        rating, y = self._rate(take_rows(data.X, rows)), data.y[rows]
        wrong = find_errors(y, self.classes_[rating.code])
        delta, rating = 1.0 - self.confidence_level, replace(rating, wrong=wrong)
        self._gate = guarantee.by_guarantee(
            rating, self._candidates, self._ceiling, self.max_risk, delta
        )
        self.certified_ = bool(self.threshold_ < np.inf)
        self.coverage_ = float(self._gate.apply(rating).accepted.mean())
        cause = self._describe_strays(y)
        if not self.certified_:
            needed = guarantee.rows_needed(self.max_risk, delta)
            warn(
                f"No threshold could be certified at max_risk={self.max_risk} and "
                f"confidence_level={self.confidence_level}, so every row will be "
                f"rejected. {cause}It takes at least {needed} accepted certifying rows "
                f"without an error, and more for each error. There were {len(y)} "
                f"certifying rows, {wrong.sum()} of them wrong. Add rows, improve the "
                "classifier or its confidence, or relax either bound."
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

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        rating = self._rate(X)
        return self._gate.apply(rating)


def _refuse_weights(sample_weight: Any, n_rows: int) -> None:
    weights = check_weights(sample_weight, n_rows)
    if weights is not None and np.ptp(weights) > 0:
        raise ValueError(
            "RiskThresholdWrapper cannot take sample_weight: its guarantee counts "
            "independent, unweighted rows. Fit the classifier with weights yourself, "
            "freeze it, and certify on other rows."
        )
