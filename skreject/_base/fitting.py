"""Fitting a user's classifier, with the weights and groups that it declares."""

import re
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skreject._base.decision import final_estimator, is_search
from skreject._utils.inputs import listing
from skreject._utils.params import refuse
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn

_AUTO_REQUESTS = "enable_metadata_auto_requests"


def check_classifier(name: str, estimator: Any) -> None:
    """Require a classifier, which must be fitted if it is frozen."""
    usable = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    if not usable or isinstance(estimator, type) or is_regressor(estimator):
        raise refuse(name, "an instance of a classifier", estimator)
    if isinstance(estimator, FrozenEstimator):
        check_is_fitted(estimator.estimator)


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def unfitted_copy(estimator: Any) -> Any:
    """As `clone`, with a way out for the estimators that it refuses."""
    try:
        return clone(estimator)
    except RuntimeError as error:
        raise RuntimeError(
            f"{error}. Fit it yourself, put it in sklearn.frozen.FrozenEstimator, and "
            "fit the wrapper on other rows. Or pass that parameter to fit instead."
        ) from error


def fit_clone(estimator: Any, data: TrainingSet) -> Any:
    """Fit a copy of the estimator. A frozen one is returned as it is."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if data.weights is not None or data.groups is not None:
        # One-vs-rest takes weights only with routing, and AdaBoost only without.
        for routing in routing_enabled(), not routing_enabled():
            try:
                with config_context(enable_metadata_routing=routing):
                    return _fit_copy(estimator, data)
            except (ValueError, NotImplementedError) as error:
                if not re.search("metadata.routing|set_.+_request", str(error), re.I):
                    raise
        if data.weights is not None:
            _warn_unweighted(estimator)
    return _fit_copy(estimator, replace(data, weights=None))


def _fit_copy(estimator: Any, data: TrainingSet) -> Any:
    model = unfitted_copy(estimator)
    if data.weights is not None and routing_enabled():
        _settle_requests(model)
    try:
        model.fit(data.X, data.y, **_fit_arguments(model, data))
    except ValueError as error:
        if data.whole_y is not None and len(lost := np.setdiff1d(data.whole_y, data.y)):
            raise ValueError(
                f"{type(final_estimator(estimator)).__name__} failed on a split that "
                f"left it no row of class {listing(lost)}. Add rows of that class, or "
                f"merge it with another. It said: {error}"
            ) from error
        raise
    return model


def _warn_unweighted(estimator: Any) -> None:
    warn(
        f"{type(estimator).__name__} takes no sample_weight, so it is fitted "
        "unweighted. The weights still reach any calibration or threshold."
    )


def _settle_requests(model: Any) -> None:
    """Where the user has not said, let classifiers have the weights and no others."""
    # From version 1.10, scikit-learn answers for a user who has not said.
    only_said = dict.fromkeys(get_config().keys() & {_AUTO_REQUESTS}, False)
    for part in model, *model.get_params().values():
        if isinstance(part, BaseEstimator) and not isinstance(part, FrozenEstimator):
            with config_context(**only_said):
                request = _own_request(part)
            if request and request.fit.requests.get("sample_weight", False) is None:
                part.set_fit_request(sample_weight=is_classifier(part))


def _own_request(estimator: Any) -> Any:
    """Return what an estimator asks for, or None if it routes metadata to others."""
    routing = get_routing_for_object(estimator)
    if not isinstance(routing, MetadataRouter):
        return routing
    # From version 1.10, an estimator that takes callbacks is a router even without any.
    routes = dict(iter(routing))
    if routes.keys() - {"callback"} == {"$self_request"}:
        return routes["$self_request"].router
    return None


def _fit_arguments(estimator: Any, data: TrainingSet) -> dict[str, Any]:
    """Return the weights, groups and parameters, named as the estimator takes them."""
    arguments = {}
    name_for = _routed_name if routing_enabled() else _plain_name
    if data.weights is not None:
        if name := name_for(estimator, "sample_weight"):
            arguments[name] = data.weights
        elif name is None:
            _warn_unweighted(estimator)
    if data.groups is not None and (name := name_for(estimator, "groups")):
        arguments[name] = data.groups
    return arguments | data.params


def _plain_name(estimator: Any, metadata: str) -> str | None:
    """Return the argument that carries metadata with routing off, if there is one."""
    if isinstance(estimator, FrozenEstimator):
        return ""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = _plain_name(last, metadata)
        return name and f"{step}__{name}"
    if is_search(estimator):
        if metadata == "sample_weight":
            return _plain_name(estimator.estimator, metadata)
        grouped = get_routing_for_object(estimator.cv).consumes("split", ["groups"])
        return "groups" if grouped else None
    kinds = {each.kind for each in signature(estimator.fit).parameters.values()}
    open_ended = metadata == "sample_weight" and Parameter.VAR_KEYWORD in kinds
    return metadata if open_ended or has_fit_parameter(estimator, metadata) else None


def _routed_name(estimator: Any, metadata: str) -> str | None:
    """As `_plain_name`, with routing on. "" means that the user declined it."""
    routing = _own_request(estimator) or get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        try:
            routing.validate_metadata(method="fit", params={metadata: None})
        except TypeError:
            return None
        return metadata
    if metadata not in routing.fit.requests:
        return None
    return metadata if routing.fit.requests[metadata] in (True, None) else ""
