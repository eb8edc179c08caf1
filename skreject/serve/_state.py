"""What `GET /model` says of a model."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from skreject.serve._model import ServedModel
from skreject.serve._replies import Label

# The name of a smaller subgroup may be that of a person.
_LEAST_SHOWN = 10


@dataclass
class Threshold:
    """Null answers no row, and "-Infinity" every row."""

    subgroup: Any
    label: Label | None
    stage: str | None
    threshold: float | Literal["-Infinity"] | None


@dataclass(kw_only=True)
class ModelState:
    """The model that answers now."""

    model: str
    estimator: str
    classes: list[Label]
    columns: list[str] | None
    types: dict[str, str] | str
    optional_columns: list[str]
    row_shape: list[int] | None
    theta: float | None
    thresholds: list[Threshold]
    stopped: bool
    debt: float | None
    allowance: float | None
    certificate: list[dict[str, Any]] | None


def describe(served: ServedModel) -> ModelState:
    """Return the state of a model, without its small subgroups."""
    rejector = served.rejector
    theta = getattr(rejector, "theta_", None)
    return ModelState(
        model=served.fingerprint,
        estimator=type(rejector).__name__,
        classes=rejector.classes_.tolist(),
        **served.form.describe(),
        theta=float(theta) if isinstance(theta, Real) else None,
        thresholds=_thresholds(rejector),
        stopped=is_stopped(rejector),
        debt=getattr(rejector, "debt_", None),
        allowance=getattr(rejector, "allowance", None),
        certificate=_bounds(rejector),
    )


def is_stopped(rejector: Any) -> bool:
    """Tell whether a guarantee or an error budget rejects every row."""
    return rejector._promises and bool(np.all(rejector.threshold_ == np.inf))


def _written(threshold: float) -> Any:
    return "-Infinity" if threshold == -np.inf else float(threshold)


def _shown_subgroups(rejector: Any) -> dict[int, Any]:
    """Return the large subgroups by their positions. No `by` is one named None."""
    if getattr(rejector, "subgroups_", None) is None:
        return {0: None}
    sizes = rejector._subgroup_sizes
    large = [] if sizes is None else np.flatnonzero(sizes >= _LEAST_SHOWN).tolist()
    return {position: rejector.subgroups_[position] for position in large}


def _thresholds(rejector: Any) -> list[Threshold]:
    if hasattr(rejector, "thresholds_"):
        stages = zip(rejector.selected_, rejector.thresholds_, strict=True)
        return [Threshold(None, None, name, _written(level)) for name, level in stages]
    if getattr(rejector, "threshold_", None) is None:
        return []
    table = np.asarray(rejector.threshold_)
    if getattr(rejector, "subgroups_", None) is None:
        table = table[None]
    labels = rejector.classes_.tolist() if table.ndim == 2 else [None]
    return [
        Threshold(subgroup, label, None, _written(level))
        for position, subgroup in _shown_subgroups(rejector).items()
        for label, level in zip(labels, np.ravel(table[position]), strict=True)
    ]


def _bounds(rejector: Any) -> list[dict[str, Any]] | None:
    certificate = getattr(rejector, "certificate_", None)
    if certificate is None:
        return None
    shown = set(_shown_subgroups(rejector).values())
    lines = zip(*certificate.values(), strict=True)
    bounds = [dict(zip(certificate, line, strict=True)) for line in lines]
    return [
        bound | {"threshold": _written(bound["threshold"])}
        for bound in bounds
        if bound["subgroup"] in shown
    ]
