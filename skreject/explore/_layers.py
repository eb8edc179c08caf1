"""Fitting one layer, and judging it on rows that it was not fitted on."""

import warnings
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from skreject._core.ceiling import find_ceiling, stretch, unstretch
from skreject._core.decision import final_estimator, unwrap
from skreject._core.loss import encode, rejection_loss
from skreject._core.params import refuse
from skreject._core.rejector import Rejector, Verdict
from skreject._core.warn import warn
from skreject.metrics._ranking import build_curve
from skreject.wrappers._splits import deal_folds
from skreject.wrappers._ties import tie_tolerance
from skreject.wrappers._training import TrainingSet, fit_clone, unfitted_copy


class Threshold(NamedTuple):
    """A gate on a layer's confidence, with what `stretch` needs to know of it."""

    value: float
    doubt: float | None
    ceiling: float

    def passes(self, confidence: NDArray, doubt: NDArray | None) -> NDArray:
        return stretch(confidence, doubt, self.ceiling) >= stretch(*self)


def judge(
    layer: Any, X: Any, classes: NDArray, threshold: Threshold | None = None
) -> Verdict:
    """Return a layer's verdict, with its confidence measured from its gate.

    A `threshold` on the layer's confidence replaces its own gate.
    """
    rejector, X = unwrap(layer, X)
    code, confidence, accepted, chance, doubt = rejector._verdict(X)
    confidence = confidence.astype(np.float64)
    if threshold is None:
        # A gate that accepts all or nothing is infinite, which would hide the ranking.
        gate = np.nan_to_num(rejector._gate(code), posinf=0.0, neginf=0.0)
    else:
        gate = np.float64(threshold.value)
        accepted, chance = threshold.passes(confidence, doubt), None
    return Verdict(
        encode(rejector.classes_, classes, "")[code],
        confidence - gate,
        accepted,
        chance,
    )


@dataclass(frozen=True)
class Trial:
    """How a rejector did on some rows. An untested row counts as rejected."""

    wrong: NDArray
    confidence: NDArray
    accept_proba: NDArray
    #: NaN where the rejector gave none.
    doubts: NDArray

    @property
    def doubt(self) -> NDArray | None:
        unknown = np.isnan(self.doubts)
        return None if unknown.all() else np.where(unknown, np.inf, self.doubts)

    @classmethod
    def empty(cls, n_rows: int) -> "Trial":
        return cls(
            np.ones(n_rows, dtype=bool),
            np.full(n_rows, -np.inf),
            np.zeros(n_rows),
            np.full(n_rows, np.nan),
        )

    def enter(self, rows: NDArray | slice, model: Any, X: Any, y: NDArray) -> None:
        """Test a fitted model on some rows."""
        rejector, X = unwrap(model, X)
        verdict = rejector._verdict(X)
        self.wrong[rows] = rejector.classes_[verdict.code] != y
        self.confidence[rows] = verdict.confidence
        self.accept_proba[rows] = verdict.accept_proba
        if verdict.doubt is not None:
            self.doubts[rows] = verdict.doubt

    def loss(self, cost: float) -> NDArray:
        return rejection_loss(self.wrong, self.accept_proba, cost)

    def passed_on(self, threshold: Threshold | None = None) -> NDArray:
        """Mark the rows that this threshold, or else its own gate, may reject."""
        if threshold is None:
            return self.accept_proba < 1
        return ~threshold.passes(self.confidence, self.doubt)

    def accurate_threshold(self, accuracy: float) -> Threshold:
        """Return the threshold of the widest coverage that is this accurate.

        The widest threshold that merely looks accurate on these rows is a lucky one,
        so it has to be so by one standard error.
        """
        tested = np.isfinite(self.confidence)
        ceiling = find_ceiling(self.confidence)
        confidence = stretch(self.confidence, self.doubt, ceiling)
        curve = build_curve(self.wrong[tested], confidence[tested])
        error = np.sqrt(accuracy * (1 - accuracy) / (curve.coverage * tested.sum()))
        accurate = curve.thresholds[curve.risk + error <= 1 - accuracy]
        margin = tie_tolerance(confidence)
        if accurate.size:
            value, doubt = unstretch(accurate[-1] - margin, ceiling)
            return Threshold(float(value), doubt, ceiling)
        value, doubt = unstretch(curve.thresholds[0], ceiling)
        return Threshold(float(value + margin), doubt, ceiling)


def is_clear_gain(gain: NDArray) -> bool:
    """Tell whether the rows' mean gain is more than its standard error."""
    return len(gain) > 1 and bool(gain.mean() > gain.std() / np.sqrt(len(gain)) + 1e-12)


def cross_fit(estimator: Any, data: TrainingSet, n_folds: int, seed: int) -> Trial:
    """Test the estimator out of fold."""
    trial = Trial.empty(len(data.y))
    for train, test in deal_folds(data, n_folds, np.random.default_rng(seed)):
        model = fit_clone(estimator, data.subset(train))
        trial.enter(test, model, data.inputs(test, train), data.y[test])
    return trial


@dataclass(frozen=True)
class GivenLayer:
    """Layers that are copies of the user's estimator."""

    estimator: Any
    seed: int

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Trial]:
        """Return the estimator to fit on these rows, and how it does out of fold."""
        with warnings.catch_warnings():
            # What matters is said again by the fit that is kept.
            warnings.simplefilter("ignore", UserWarning)
            return self.estimator, cross_fit(self.estimator, data, 5, self.seed)

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        """Return the estimator to fit where no out-of-fold figure is needed."""
        return self.estimator


def prepare_template(
    estimator: Any, cost: float, theta: float | None, seed: int
) -> Any:
    """Return a copy of the user's layer, seeded, and at the learner's theta if set."""
    if isinstance(estimator, type) or not isinstance(
        final_estimator(estimator), Rejector
    ):
        hint = "Wrap a plain classifier in RejectOptionClassifier."
        raise refuse(
            "estimator", "a rejector, alone or ending a Pipeline", estimator, hint
        )
    template = unfitted_copy(estimator)
    parts = [template, *template.get_params().values()]
    if any(isinstance(part, FrozenEstimator) for part in parts):
        hint = "Each layer is fitted anew, on its own columns."
        raise refuse("estimator", "free of frozen models", estimator, hint)
    if get_tags(template).input_tags.pairwise:
        raise refuse(
            "estimator", "one that reads columns, not a precomputed kernel", estimator
        )
    params = template.get_params()
    unseeded = [
        n
        for n, v in params.items()
        if n.split("__")[-1] == "random_state" and v is None
    ]
    template.set_params(**dict.fromkeys(unseeded, seed))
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
    if (
        at_cost
        and cost != layer.cost == signature(type(layer)).parameters["cost"].default
    ):
        warn(
            f"The learner has cost={cost}, but its {type(layer).__name__} layers run "
            f"at their own default of {layer.cost}, and so reject too "
            f"{'much' if layer.cost < cost else 'little'}. Set theta={cost} on the "
            f"learner, or theta={layer.cost} to keep that level."
        )
