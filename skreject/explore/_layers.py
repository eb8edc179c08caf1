"""Fitting one layer, and judging it on rows that it was not fitted on."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from skreject._core.decision import final_estimator, is_rejector, verdict_of
from skreject._core.folds import for_classes, out_of_fold
from skreject._core.loss import rejection_loss
from skreject._core.params import refuse
from skreject._core.rejector import Rejector
from skreject._core.splits import deal_folds
from skreject._core.training import TrainingSet, fit_clone, unfitted_copy
from skreject._core.warn import warn
from skreject._gates.gate import Verdict

_FOLDS = 5


def ask_layer(classes: NDArray, layer: Any, X: Any) -> Verdict:
    """Return a layer's verdict, with its labels as positions in `classes`."""
    verdict = verdict_of(layer, X)
    # In double precision, as are the confidences that the first gate is set on.
    verdict.confidence, verdict.scores = verdict.confidence.astype(np.float64), None
    return for_classes(verdict, final_estimator(layer).classes_, classes)


def try_out(estimator: Any, data: TrainingSet, seed: int | None) -> Verdict:
    """Return the verdict on each row: out of fold, or in training if `seed` is None.

    It says which labels are wrong. A row that no fold tests counts as rejected.
    """
    classes, folds = np.unique(data.y), [(np.arange(len(data.y)),) * 2]
    if seed is not None:
        folds = deal_folds(data, _FOLDS, np.random.default_rng(seed))
    fit, ask = partial(fit_clone, estimator), partial(ask_layer, classes)
    rows, parts = out_of_fold(fit, ask, data, folds)
    trial = Verdict.gather([(rows, Verdict.join(parts))], len(data.y))
    return replace(trial, wrong=classes[trial.code] != data.y)


def row_losses(trial: Verdict, cost: float) -> NDArray:
    """Return each row's expected loss in a trial."""
    return rejection_loss(trial.wrong, trial.chance, cost)


def is_clear_gain(gain: NDArray) -> bool:
    """Tell whether the rows' mean gain is more than its standard error."""
    return len(gain) > 1 and bool(gain.mean() > gain.std() / np.sqrt(len(gain)) + 1e-12)


@dataclass(frozen=True)
class GivenLayer:
    """Layers that are copies of the user's estimator."""

    estimator: Any
    seed: int

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Verdict]:
        """Return the estimator to fit on these rows, and how it does out of fold."""
        # What matters is said again by the fit that is kept.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.estimator, try_out(self.estimator, data, self.seed)

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        """Return the estimator to fit where no out-of-fold figure is needed."""
        return self.estimator


def prepare_template(
    estimator: Any, cost: float, theta: float | None, seed: int
) -> Any:
    """Return a copy of the user's layer, seeded, and at the learner's theta if set."""
    if isinstance(estimator, type) or not is_rejector(estimator):
        hint = "Wrap a plain classifier in RejectOptionClassifier."
        expected = "a rejector, alone or ending a Pipeline"
        raise refuse("estimator", expected, estimator, hint)
    template = unfitted_copy(estimator)
    params = template.get_params()
    parts = [template, *params.values()]
    if any(isinstance(part, FrozenEstimator) for part in parts):
        hint = "Each layer is fitted anew, on its own columns."
        raise refuse("estimator", "free of frozen models", estimator, hint)
    if get_tags(template).input_tags.pairwise:
        expected = "one that reads columns, not a precomputed kernel"
        raise refuse("estimator", expected, estimator)
    seeds = [name for name in params if name.split("__")[-1] == "random_state"]
    template.set_params(**{name: seed for name in seeds if params[name] is None})
    if theta is not None:
        tunable = [p for p in parts if isinstance(p, Rejector) and hasattr(p, "theta")]
        for rejector in tunable:
            rejector.set_params(theta=theta)
        if not tunable:
            name = type(final_estimator(template)).__name__
            warn(f"theta has no effect, since {name} has none.")
    else:
        _warn_of_a_forgotten_level(final_estimator(template), cost)
    return template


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
