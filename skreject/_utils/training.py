"""Training rows with their metadata, and fitting a classifier on them."""

import re
from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skreject._base.decision import final_estimator, is_search
from skreject._base.marker import find_marker, find_missing
from skreject._base.rejector import Rejector
from skreject._utils.inputs import as_labels, check_target, check_weights, listing
from skreject._utils.params import refuse
from skreject._utils.sample import Sample
from skreject._utils.tables import count_rows, take_columns, take_metadata, take_rows
from skreject._utils.warn import warn
from skreject.outputs.precomputed import PrecomputedClassifier

# With fewer groups, a hold-out of whole groups says little about new rows.
_MIN_GROUPS = 8
_AUTO_REQUESTS = "enable_metadata_auto_requests"


@dataclass(frozen=True)
class TrainingSet:
    """X and all that is given with it, to be sliced together."""

    X: Any
    y: NDArray
    weights: NDArray | None = None
    #: Coded from 0.
    groups: NDArray | None = None
    #: Further arguments of the classifier's `fit`.
    params: dict[str, Any] = field(default_factory=dict)
    pairwise: bool = False
    #: For a subset, the labels of the whole.
    whole_y: NDArray | None = None
    #: Without labels, y is all zeros.
    has_labels: bool = True
    #: A mask of the rows that a wrapper's fixed veto turns away, if it has one.
    vetoed: NDArray | None = None

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, *, to_split: bool = True
    ) -> Self:
        """Check the arguments of a `fit`. X is only counted, and stays as it is."""
        n_rows = count_rows(X)
        y = check_target(y, n_rows)
        weights = check_weights(sample_weight, n_rows)
        codes = None
        if groups is not None:
            codes = np.unique(check_groups(groups, n_rows), return_inverse=True)[1]
        data = cls(X, y, weights, codes)
        if to_split:
            warn_of_few_groups(data.groups)
        return data

    @property
    def sample(self) -> Sample:
        return Sample.of(self.row_weights, self.groups)

    @property
    def is_vetoed(self) -> NDArray:
        return np.zeros(len(self.y), dtype=bool) if self.vetoed is None else self.vetoed

    def without_vetoed(self) -> Self:
        if not self.is_vetoed.any():
            return self
        return self.subset(np.flatnonzero(~self.is_vetoed))

    def inputs_of(self, rows: NDArray) -> Any:
        """Return some rows of X, or X itself if they are all of it, in order."""
        if np.array_equal(rows, np.arange(len(self.y))):
            return self.X
        return take_rows(self.X, rows)

    @property
    def row_weights(self) -> NDArray:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def unlabelled(self, classifier: Any, train: NDArray | None = None) -> NDArray:
        """Mark the rows that a classifier, fitted on `train`, takes to have no label.

        Semi-supervised classifiers read -1 so. Such rows can train, but test nothing.
        """
        marked = find_marker(self.y, -1)
        learned_from = marked.any() if train is None else marked[train].any()
        ignores = learned_from and -1 not in np.ravel(classifier.classes_).tolist()
        return marked & (ignores and not isinstance(classifier, FrozenEstimator))

    def inputs(self, rows: NDArray, train: NDArray) -> Any:
        """Return some rows as a classifier that was fitted on `train` takes them."""
        X = take_rows(self.X, rows)
        return take_columns(X, train) if self.pairwise else X

    def subset(self, rows: NDArray) -> Self:
        return self.subset_with(self.inputs(rows, rows), rows)

    def subset_with(self, X: Any, rows: NDArray) -> Self:
        """Return some rows, whose inputs are given."""
        return replace(
            self,
            X=X,
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            vetoed=None if self.vetoed is None else self.vetoed[rows],
            params=take_metadata(self.params, rows, len(self.y)),
            whole_y=self.y if self.whole_y is None else self.whole_y,
        )


def check_classifier(name: str, estimator: Any) -> None:
    """Require a classifier, which must be fitted if it is frozen."""
    usable = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    if not usable or isinstance(estimator, type) or is_regressor(estimator):
        raise refuse(name, "an instance of a classifier", estimator)
    if isinstance(estimator, FrozenEstimator):
        check_is_fitted(estimator.estimator)


def is_frozen(estimator: Any) -> bool:
    """Tell whether a classifier has nothing to learn from the rows of a fit."""
    return isinstance(estimator, FrozenEstimator | PrecomputedClassifier)


def freeze_outputs(estimator: Any, data: TrainingSet) -> Any:
    """Freeze a `PrecomputedClassifier` before a split can hide a class from it."""
    if not isinstance(estimator, PrecomputedClassifier):
        return estimator
    y = data.y if data.has_labels else None
    return FrozenEstimator(clone(estimator).fit(data.X, y))


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> NDArray:
    """Return the name of each row's group, of which none may be missing."""
    groups = as_labels(groups, name, n_rows)
    missing = np.flatnonzero(find_missing(groups))
    if missing.size:
        raise ValueError(f"{name} is missing in rows {listing(missing)}. Fill it in.")
    return groups


def effective_count(sizes: NDArray) -> float:
    """Return how many rows or groups of equal size would be as good as these."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def warn_of_few_groups(groups: NDArray | None) -> None:
    """Warn if groups look like subgroups, such as the sexes, and not like clusters."""
    if groups is None:
        return
    sizes = np.bincount(groups)
    if effective_count(sizes) < _MIN_GROUPS:
        warn(
            f"groups has too few clusters to split on: {len(sizes)}, the largest with "
            f"{sizes.max() / sizes.sum():.0%} of the rows. Whole groups are held out, "
            "so the threshold or calibration may not fit other rows. groups is for "
            "clusters of dependent rows, such as one patient's visits. To compare "
            "subgroups, leave it out here and pass it to rejection_report. For a "
            "threshold in each, use by."
        )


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


def warn_of_a_dropped_gate(what: str, model: Any, cost: float) -> None:
    """Warn of the settings of a stage that a cascade cannot keep."""
    rejector = final_estimator(model)
    if not isinstance(rejector, Rejector):
        return
    settings = rejector._gate_parameters()
    agreeing = {name for name in ("cost", "theta") if settings.get(name) == cost}
    if dropped := [name for name in settings if name not in agreeing]:
        warn(
            f"{what} is a {type(rejector).__name__}, whose {' and '.join(dropped)} "
            "will not hold for the cascade, which sets the gates and the costs itself. "
            "Put that wrapper round the whole cascade."
        )
