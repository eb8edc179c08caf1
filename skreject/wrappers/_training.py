"""Training rows with their metadata, and fitting a classifier on them."""

from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skreject._core.decision import is_search
from skreject._core.inputs import as_labels, count_rows, listing, take_rows
from skreject._core.marker import find_missing
from skreject._core.warn import warn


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

    def inputs(self, rows: NDArray, train: NDArray) -> Any:
        """Return some rows as a classifier that was fitted on `train` takes them."""
        X = take_rows(self.X, rows)
        if self.pairwise:
            X = _safe_indexing(
                np.asarray(X) if isinstance(X, list) else X, train, axis=1
            )
        return X

    def subset(self, rows: NDArray) -> Self:
        def cut(value: Any) -> Any:
            sized = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
            per_row = sized and count_rows(value) == len(self.y)
            return take_rows(value, rows) if per_row else value

        return replace(
            self,
            X=self.inputs(rows, rows),
            y=self.y[rows],
            weights=cut(self.weights),
            groups=cut(self.groups),
            params={name: cut(value) for name, value in self.params.items()},
        )


def check_groups(groups: Any, n_rows: int) -> NDArray | None:
    """Return group labels as codes from 0, in their sorted order."""
    if groups is None:
        return None
    groups = as_labels(groups, "groups")
    if len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} entries for {n_rows} rows.")
    missing = np.flatnonzero(find_missing(groups))
    if missing.size:
        raise ValueError(f"groups is missing in rows {listing(missing)}. Fill it in.")
    return np.unique(groups, return_inverse=True)[1]


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def fit_clone(estimator: Any, data: TrainingSet) -> Any:
    """Fit a copy of the estimator. A frozen one is returned as it is."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    model = clone(estimator)
    model.fit(data.X, data.y, **fit_arguments(model, data))
    return model


def fit_arguments(estimator: Any, data: TrainingSet) -> dict[str, Any]:
    """Return the weights, groups and parameters, named as the estimator takes them."""
    arguments = {}
    name_for = _routed_name if routing_enabled() else _plain_name
    if data.weights is not None:
        if name := name_for(estimator, "sample_weight"):
            arguments[name] = data.weights
        elif name is None:
            warn(
                f"{type(estimator).__name__} takes no sample_weight, so it is fitted "
                "unweighted. The weights still reach any calibration or threshold."
            )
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
    kinds = {
        parameter.kind for parameter in signature(estimator.fit).parameters.values()
    }
    open_ended = metadata == "sample_weight" and Parameter.VAR_KEYWORD in kinds
    return metadata if open_ended or has_fit_parameter(estimator, metadata) else None


def _routed_name(estimator: Any, metadata: str) -> str | None:
    """As `_plain_name`, with routing on. "" means that the user declined it."""
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        try:
            routing.validate_metadata(method="fit", params={metadata: None})
        except TypeError:
            return None
        return metadata
    if metadata not in routing.fit.requests:
        return None
    return metadata if routing.fit.requests[metadata] in (True, None) else ""
