"""Layers that are copies of the user's estimator."""

import warnings
from dataclasses import dataclass
from inspect import signature
from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags

from skreject._base.fitting import unfitted_copy
from skreject._base.gate import Verdict
from skreject._base.marker import is_auto
from skreject._base.parts import refuse_veto
from skreject._base.rejector import Rejector
from skreject._base.stand_in import is_frozen
from skreject._base.unwrapping import final_estimator, is_rejector
from skreject._utils.params import refuse
from skreject._utils.training import TrainingSet
from skreject.explore._trial import Evaluator

#: The default of the learner's `cost`.
DEFAULT_COST = 0.3


@dataclass(frozen=True)
class GivenLayer:
    """Makes each layer from a template."""

    estimator: Any
    evaluator: Evaluator

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Verdict]:
        """Return the estimator to fit on these rows, and how it does out of fold."""
        tried = _without_calibration(self.estimator) if quick else self.estimator
        # What matters is said again by the fit that is kept.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.estimator, self.evaluator.try_out(tried, data)

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        """Return the estimator to fit where no out-of-fold figure is needed."""
        return self.estimator


def _without_calibration(estimator: Any) -> Any:
    """Ranking candidates does not need it, and it would take six fits for each one."""
    copy = clone(estimator)
    layer = final_estimator(copy)
    is_auto_calibrated = is_auto(getattr(layer, "calibration", None))
    if is_auto_calibrated and hasattr(layer.estimator, "predict_proba"):
        layer.set_params(calibration=None)
    return copy


def prepare_template(
    estimator: Any, evaluator: Evaluator, theta: float | None, takes_costs: bool
) -> Any:
    """Return a copy of the user's layer, seeded, and with the learner's costs."""
    if isinstance(estimator, type) or not is_rejector(estimator):
        hint = "Wrap a plain classifier in RejectOptionClassifier."
        expected = "a rejector, alone or ending a Pipeline, or 'latent'"
        raise refuse("estimator", expected, estimator, hint)
    refuse_veto("estimator", estimator)
    template = unfitted_copy(estimator)
    params = template.get_params()
    parts = [template, *params.values()]
    if any(is_frozen(part) for part in parts):
        hint = "Each layer is fitted anew, on its own columns."
        raise refuse("estimator", "free of frozen models", estimator, hint)
    if get_tags(template).input_tags.pairwise:
        expected = "one that reads columns, not a precomputed kernel"
        raise refuse("estimator", expected, estimator)
    seeds = [name for name in params if name.split("__")[-1] == "random_state"]
    template.set_params(
        **{name: evaluator.seed for name in seeds if params[name] is None}
    )
    # `on_missing` says what becomes of a gap among the results.
    template.set_params(**{n: None for n in params if n.split("__")[-1] == "veto"})
    layer = final_estimator(template)
    _refuse_dropped_settings(layer)
    if takes_costs:
        _share_costs(layer, evaluator.cost, evaluator.cost_matrix)
    if theta is not None:
        tunable = [p for p in parts if isinstance(p, Rejector) and hasattr(p, "theta")]
        if not tunable:
            expected = f"None, since {type(layer).__name__} has none"
            raise refuse("theta", expected, theta)
        for rejector in tunable:
            rejector.set_params(theta=theta)
    elif evaluator.cost != DEFAULT_COST and _has_no_level(layer):
        layer.set_params(cost=evaluator.cost)
    return template


def _refuse_dropped_settings(layer: Rejector) -> None:
    name = type(layer).__name__
    if callable(layer.cost):
        raise ValueError(
            f"The {name} layers have a function for cost, but the learner chooses, "
            "routes and scores by its own cost, which is one number. Give that alone, "
            "or put the wrapper with the function round the whole learner."
        )
    if layer._promises:
        raise ValueError(
            f"The {name} layers' guarantee would not hold for the learner, which sets "
            "the first gate itself, and sends later layers other rows than they were "
            "certified on. Put that wrapper round the whole learner."
        )


def _share_costs(layer: Any, cost: float, matrix: NDArray | None) -> None:
    """Have a layer answer and reject at the costs that the learner counts."""
    own = layer.get_params(deep=False)
    name = type(layer).__name__
    if matrix is not None and "cost_matrix" not in own:
        raise ValueError(
            f"{name} takes no cost_matrix, so its labels would ignore it. Use "
            "RejectOptionClassifier as the layer, or the default."
        )
    has_own_costs = own.get("cost_matrix") is not None
    if has_own_costs and layer.cost not in (cost, _default_cost(layer)):
        raise ValueError(
            f"Beside their cost_matrix, the {name} layers have cost={layer.cost}, and "
            f"the learner has cost={cost}. Set the same on both."
        )
    layer.set_params(cost=cost)
    if matrix is not None:
        layer.set_params(cost_matrix=matrix)


def _has_no_level(layer: Any) -> bool:
    """Tell whether a layer would run at a cost that is only its default."""
    own = layer.get_params(deep=False)
    runs_at_cost = own.get("theta", 0) is None and own.get("cost_matrix") is None
    return runs_at_cost and layer.cost == _default_cost(layer)


def _default_cost(layer: Any) -> float:
    return signature(type(layer)).parameters["cost"].default
