"""Layers that are copies of the user's estimator."""

import warnings
from dataclasses import dataclass
from inspect import signature
from typing import Any

from numpy.typing import NDArray
from sklearn.utils import get_tags

from skreject._base.decision import final_estimator, is_rejector
from skreject._base.fitting import unfitted_copy
from skreject._base.gate import Verdict
from skreject._base.parts import refuse_veto
from skreject._base.rejector import Rejector
from skreject._base.stand_in import is_frozen
from skreject._utils.params import refuse
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.explore._trial import Evaluator


@dataclass(frozen=True)
class GivenLayer:
    """Makes each layer from a template."""

    estimator: Any
    evaluator: Evaluator

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Verdict]:
        """Return the estimator to fit on these rows, and how it does out of fold."""
        # What matters is said again by the fit that is kept.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.estimator, self.evaluator.try_out(self.estimator, data)

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        """Return the estimator to fit where no out-of-fold figure is needed."""
        return self.estimator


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
    layer = final_estimator(template)
    _warn_of_dropped_settings(layer)
    if takes_costs:
        _share_costs(layer, evaluator.cost, evaluator.cost_matrix)
    if theta is not None:
        tunable = [p for p in parts if isinstance(p, Rejector) and hasattr(p, "theta")]
        for rejector in tunable:
            rejector.set_params(theta=theta)
        if not tunable:
            warn(f"theta has no effect, since {type(layer).__name__} has none.")
    elif not takes_costs:
        _warn_of_a_forgotten_level(layer, evaluator.cost)
    return template


def _warn_of_dropped_settings(layer: Any) -> None:
    own = layer.get_params(deep=False)
    name = type(layer).__name__
    if callable(own["cost"]):
        warn(
            f"The {name} layers have a function for cost, but the learner chooses, "
            "routes and scores by its own cost, which is one number. With error_cost, "
            "cost_matrix or theta, not even the layers use the function."
        )
    if "max_risk" in own:
        warn(
            f"The {name} layers' guarantee does not hold for the learner, which sets "
            "the first gate itself, and sends later layers other rows than they were "
            "certified on. Put that wrapper round the whole learner."
        )


def _share_costs(layer: Any, cost: float, matrix: NDArray | None) -> None:
    """Have a layer answer and reject at the costs that the learner counts."""
    own = layer.get_params(deep=False)
    name = type(layer).__name__
    if matrix is not None and "cost_matrix" not in own:
        warn(
            f"{name} takes no cost_matrix, so its labels ignore it, though the gates "
            "do not. Use RejectOptionClassifier as the layer, or the default."
        )
        return
    if own.get("cost_matrix") is not None and layer.cost != cost:
        warn(
            f"The {name} layers keep their cost_matrix, but a rejection costs the "
            f"learner's cost={cost}, and not their {layer.cost}. Set the same on both."
        )
    layer.set_params(cost=cost, **{} if matrix is None else {"cost_matrix": matrix})


def _warn_of_a_forgotten_level(layer: Any, cost: float) -> None:
    """Warn if the layer runs at a cost that is only its default, and not the job's."""
    own = layer.get_params(deep=False)
    at_cost = own.get("theta", 0) is None and own.get("cost_matrix") is None
    default = signature(type(layer)).parameters["cost"].default
    if at_cost and cost != layer.cost == default:
        warn(
            f"The learner has cost={cost}, but its {type(layer).__name__} layers run "
            f"at their own default of {layer.cost}, and so reject too "
            f"{'much' if layer.cost < cost else 'little'}. Set theta={cost} on the "
            f"learner, or theta={layer.cost} to keep that level."
        )
