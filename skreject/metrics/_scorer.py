"""Scorers that measure a rejector inside any Pipeline or search."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import get_scorer_names
from sklearn.utils.metadata_routing import MetadataRequest

from skreject._base.costs import (
    check_any_cost,
    check_any_matrix,
    cost_matrix_of,
    cost_of,
)
from skreject._base.loss import answer_loss, check_truth
from skreject._base.unwrapping import unwrap, verdict_of
from skreject._utils.inputs import check_weights, require_one_order
from skreject._utils.params import ParameterError, check_flag, refuse
from skreject._utils.stored import Stored
from skreject.metrics._named import NamedMetric
from skreject.metrics.curve import Curve, build_curve
from skreject.metrics.outcomes import Outcomes
from skreject.metrics.ranking import check_coverage, check_risk

# Name: (sign that makes higher better, the method that measures it).
_AT_THE_GATE: dict[str, tuple[int, Callable[..., float]]] = {
    "rejection_risk": (-1, Outcomes.rejection_risk),
    "selective_risk": (-1, Outcomes.selective_risk),
    "generalized_risk": (-1, Outcomes.generalized_risk),
    "coverage_score": (1, Outcomes.coverage),
}
_OVER_THRESHOLDS: dict[str, tuple[int, Callable[..., float]]] = {
    "aurc": (-1, Curve.aurc),
    "excess_aurc": (-1, Curve.excess_aurc),
    "augrc": (-1, Curve.augrc),
    "risk_at_coverage": (-1, Curve.risk_at_coverage),
    "coverage_at_risk": (1, Curve.coverage_at_risk),
}
_METRICS = _AT_THE_GATE | _OVER_THRESHOLDS


class _RejectionScorer(Stored):
    #: Further metadata, by the metric's name for it.
    _requests: dict[str, bool | str | None]

    def __init__(self, metric: Any, sign: int, kwargs: dict[str, Any]) -> None:
        self._metric = metric
        self._sign = sign
        self._kwargs = kwargs
        self._weight_request: bool | str | None = self._accept_sample_weight() or None
        # What a metric cannot do without, it asks for.
        self._requests = {
            name: True
            for name, parameter in _further_parameters(metric).items()
            if parameter.default is Parameter.empty
            and parameter.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
            and name not in ("sample_weight", *kwargs)
        }

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> float:
        require_one_order(X=X, y_true=y_true, sample_weight=sample_weight)
        rejector, inner_X = unwrap(estimator, X)
        verdict = verdict_of(rejector, inner_X)
        y_true = check_truth(y_true, len(verdict.code))
        weights = check_weights(sample_weight, len(y_true))
        classes = rejector.classes_
        # A metric without weights cannot count a tied row in part.
        answered = verdict.chance if self._accept_sample_weight() else verdict.accepted
        outcomes = Outcomes(
            y_true, classes[verdict.code], 1.0 * answered, weights, classes
        )
        if callable(self._metric):
            fixed = {k: v for k, v in self._kwargs.items() if k not in metadata}
            value = outcomes.selective_score(self._metric, metadata, **fixed)
        elif self._metric in _OVER_THRESHOLDS:
            kwargs = _with_costs(self._kwargs | metadata, X, classes)
            matrix = kwargs.pop("cost_matrix", None)
            loss = answer_loss(y_true, outcomes.answers, classes, matrix)
            curve = build_curve(loss, verdict.ranking, weights)
            value = _OVER_THRESHOLDS[self._metric][1](curve, **kwargs)
        else:
            kwargs = _with_costs(self._kwargs | metadata, X, classes, verdict.vetoed)
            if self._metric == "rejection_risk":
                own = rejector._costs_of_the_job()
                own = {name: own[name] for name in own.keys() - kwargs.keys()}
                kwargs = _with_costs(own, inner_X, classes, verdict.vetoed) | kwargs
            value = _AT_THE_GATE[self._metric][1](outcomes, **kwargs)
        # NaN would win an argmax, and -inf loses every comparison.
        return -np.inf if np.isnan(value) else self._sign * float(value)

    def __repr__(self) -> str:
        name = getattr(self._metric, "__name__", repr(self._metric))
        options = "".join(f", {key}={value!r}" for key, value in self._kwargs.items())
        return f"make_rejection_scorer({name}{options})"

    def _accept_sample_weight(self) -> bool:
        # With routing off, a search asks this of every scorer in a dict.
        parameters = _further_parameters(self._metric)
        kinds = [parameter.kind for parameter in parameters.values()]
        takes = "sample_weight" in parameters or Parameter.VAR_KEYWORD in kinds
        return takes or not callable(self._metric)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say whether, or under which name, routed metadata reaches the metric."""
        self._weight_request = requests.pop("sample_weight", self._weight_request)
        self._requests = self._requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that this scorer asks for."""
        request = MetadataRequest(owner=repr(self))
        requests = {"sample_weight": self._weight_request} | self._requests
        for name, alias in requests.items():
            request.score.add_request(param=name, alias=alias)
        return request


def _with_costs(
    kwargs: dict[str, Any], X: Any, classes: NDArray, vetoed: NDArray | None = None
) -> dict[str, Any]:
    """Return the arguments, with any function for a cost applied to X."""
    if "cost" in kwargs:
        kwargs["cost"] = cost_of(kwargs["cost"], X)
    if "cost_matrix" in kwargs:
        kwargs["cost_matrix"] = cost_matrix_of(
            kwargs["cost_matrix"], X, classes, vetoed
        )
    return kwargs


def _further_parameters(metric: Any) -> dict[str, Parameter]:
    """Return the parameters of a user's metric, after y_true and y_pred."""
    if not callable(metric):
        return {}
    found = list(signature(metric).parameters.items())
    positional = [name for name, p in found if p.kind < Parameter.VAR_POSITIONAL]
    return {name: p for name, p in found if name not in positional[:2]}


def make_rejection_scorer(
    metric: str | Callable[..., Any] = "rejection_risk", **kwargs: Any
) -> Callable[..., float]:
    """Make a scorer for `GridSearchCV`, `cross_validate` and their kin.

    The scorer reads :func:`~skreject.decide`, so it needs no marker, and a tied
    row counts with its probability of being answered.

    Parameters
    ----------
    metric : str or callable, default="rejection_risk"
        A function of this module or its name: "rejection_risk", "selective_risk",
        "generalized_risk", "coverage_score", "aurc",
        "excess_aurc", "augrc", "risk_at_coverage" or "coverage_at_risk". Any
        other ``metric(y_true, y_pred)`` is applied to the accepted rows, as by
        :func:`selective_score`; pass ``greater_is_better=False`` for a loss. So is the
        scorer of scikit-learn that has this name, such as "f1_macro".
        With metadata routing on, it also gets those rows' part of any further
        argument that it requires, or that ``set_score_request`` asks for.
    **kwargs : dict
        The metric's own arguments. "rejection_risk" takes the `cost` and the
        `cost_matrix` that are not given here from the estimator, as it was before any
        search. For costs by row, they are functions of the X that the scorer gets.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, sample_weight=None)``. Higher is better, so
        risks are negated. An undefined value is ``-inf``, and never wins.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier
    >>> from skreject.metrics import make_rejection_scorer
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RejectOptionClassifier(GaussianNB()).fit(X, y)
    >>> round(make_rejection_scorer(cost=0.2)(model, X, y), 3)
    -0.031
    """
    if callable(metric):
        if not str(getattr(metric, "__module__", "")).startswith("skreject."):
            greater_is_better = kwargs.pop("greater_is_better", True)
            check_flag("greater_is_better", greater_is_better)
            return _RejectionScorer(metric, 1 if greater_is_better else -1, kwargs)
        metric = metric.__name__
    if isinstance(metric, str) and metric in get_scorer_names():
        return _RejectionScorer(NamedMetric.checked(metric, kwargs), 1, {})
    if not isinstance(metric, str) or metric not in _METRICS:
        expected = "a function, the name of a scorer of scikit-learn, or one of "
        expected += ", ".join(map(repr, _METRICS))
        raise refuse("metric", expected, metric)
    sign, method = _METRICS[metric]
    # A search turns an error in a scorer into NaN, so mistakes are caught here.
    given = {"cost": 0.0} | kwargs if metric == "rejection_risk" else kwargs.copy()
    if metric in _OVER_THRESHOLDS:
        given.pop("cost_matrix", None)
    try:
        signature(method).bind(None, **given)
    except TypeError as error:
        raise ParameterError(f"Cannot score with {metric!r}: {error}.") from None
    rules = {
        "coverage": check_coverage,
        "risk": lambda _, risk: check_risk(risk, kwargs.get("cost_matrix")),
        "cost": check_any_cost,
        "cost_matrix": check_any_matrix,
    }
    for name, value in kwargs.items():
        rules[name](name, value)
    return _RejectionScorer(metric, sign, kwargs)
