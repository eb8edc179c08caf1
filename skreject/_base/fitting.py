"""Fitting a user's classifier, with the weights and groups that it declares."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skreject._base.unwrapping import final_estimator, is_search
from skreject._utils.inputs import listing
from skreject._utils.params import refuse
from skreject._utils.training import TrainingSet


def check_classifier(name: str, estimator: Any) -> None:
    """Require a classifier, which must be fitted if it is frozen."""
    is_frozen = isinstance(estimator, FrozenEstimator)
    model = estimator.estimator if is_frozen else estimator
    expected = "an instance of a classifier"
    if not (hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")):
        hint = (
            "For a model without scikit-learn's interface, such as a Booster, pass its "
            "outputs as X, with PrecomputedClassifier() in its place."
        )
        raise refuse(name, expected, estimator, hint)
    if isinstance(model, type) or is_regressor(estimator):
        raise refuse(name, expected, estimator)
    if is_frozen:
        check_is_fitted(model)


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
    model = unfitted_copy(estimator)
    if data.weights is not None:
        _refuse_weightless_class(model, data)
        if routing_enabled():
            _settle_requests(model)
    arguments = _fit_arguments(model, data)
    try:
        model.fit(data.X, data.y, **arguments)
    except ValueError as error:
        if data.whole_y is not None and len(lost := np.setdiff1d(data.whole_y, data.y)):
            raise ValueError(
                f"{type(final_estimator(estimator)).__name__} failed on a split that "
                f"left it no row of class {listing(lost)}. Add rows of that class, or "
                f"merge it with another. It said: {error}"
            ) from error
        raise
    return model


def _refuse_weightless_class(model: Any, data: TrainingSet) -> None:
    """LIBSVM drops such a class but keeps it in `classes_`, and fails later."""
    final = final_estimator(model)
    if not isinstance(final, SVC | NuSVC):
        return
    weightless = np.setdiff1d(data.y, data.y[data.row_weights > 0])
    if weightless.size:
        raise ValueError(
            f"{type(final).__name__} cannot be fitted when every training row of class "
            f"{listing(weightless)} has a sample_weight of 0. Drop the rows of that "
            "class, or give them some weight."
        )


def _settle_requests(model: Any) -> None:
    """Where nothing has been said, let classifiers have the weights and no others."""
    for part in model, *model.get_params().values():
        if isinstance(part, BaseEstimator) and not isinstance(part, FrozenEstimator):
            request = _own_request(_routing_of(part))
            if request and request.fit.requests.get("sample_weight", False) is None:
                part.set_fit_request(sample_weight=is_classifier(part))


def _routing_of(estimator: Any) -> Any:
    """Return what an estimator says of metadata, or None if it declines routing."""
    try:
        return get_routing_for_object(estimator)
    except NotImplementedError:  # AdaBoost, and whatever holds one.
        return None


def _own_request(routing: Any) -> Any:
    """Return what an estimator asks for, or None if it routes metadata to others."""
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
        name = name_for(estimator, "sample_weight")
        if name:
            arguments[name] = data.weights
        elif name is None and np.ptp(data.weights) > 0:
            raise _takes_no_weights(estimator)
    if data.groups is not None and (name := name_for(estimator, "groups")):
        arguments[name] = data.groups
    return arguments | data.params


def _takes_no_weights(estimator: Any) -> ValueError:
    name = type(final_estimator(estimator)).__name__
    if routing_enabled() and _plain_name(estimator, "sample_weight"):
        return ValueError(
            f"{name} cannot be given sample_weight while metadata routing is on. Turn "
            "that off, with sklearn.set_config(enable_metadata_routing=False)."
        )
    return ValueError(
        f"{name} takes no sample_weight. Leave the weights out, or choose a classifier "
        "that takes them. To weigh only the threshold or the calibration, fit it "
        "yourself, and wrap it in a FrozenEstimator."
    )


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
    routing = _routing_of(estimator)
    if routing is None:
        return None
    request = _own_request(routing)
    if request is None:
        try:
            routing.validate_metadata(method="fit", params={metadata: None})
        except TypeError:
            return None
        return metadata
    if metadata not in request.fit.requests:
        # CatBoost, for one, makes no requests, and declares it in its signature.
        return _plain_name(estimator, metadata)
    return metadata if request.fit.requests[metadata] in (True, None) else ""
