"""The verdict on each training row, as if its label had not been seen.

The model holds out every label anyway, so a learner needs no further folds round it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Verdict
from skreject._utils.blas import one_blas_thread
from skreject._utils.training import TrainingSet, effective_count
from skreject._utils.warn import warn
from skreject.hidden._classifier import FOUND, HiddenClassClassifier, decide_from_states
from skreject.hidden._columns import Ranked
from skreject.hidden._scaling import View, choose, try_scales

__all__ = [
    "LayerClassifier",
    "fit_and_try",
    "ignores_from",
    "teach",
    "try_quickly",
    "warn_if_unfounded",
]


# Columns that are chosen on fewer rows for each would flatter their layer, and a
# learner compares its layers with one another.
_LEAST_ROWS_A_COLUMN = 5


def _layer_views(data: TrainingSet, seed: int) -> list[View]:
    if effective_count(data.row_weights) < _LEAST_ROWS_A_COLUMN * data.X.shape[1]:
        return [View.of(None, data, seed)]
    return try_scales(None, data, seed)


class LayerClassifier(HiddenClassClassifier):
    """A latent layer, whose learner standardises the columns and gives any warning."""

    def _views(self, data: TrainingSet, seed: int) -> list[View]:
        return _layer_views(data, seed) if self.scaling else super()._views(data, seed)

    _rejects_unfounded = True  # A later layer may yet show the class.


def fit_and_try(model: HiddenClassClassifier, data: TrainingSet) -> Verdict:
    """Fit the model, on rows that all have weight."""
    mixture = model._fit(replace(data, X=model._read(data.X, reset=True)))
    return decide_from_states(mixture.prior.T, mixture.emission)


def ignores_from(model: HiddenClassClassifier, column: int) -> bool:
    """Tell whether a fitted model has dropped this column and all after it."""
    return isinstance(model._scale, Ranked) and model._scale.columns.max() < column


def teach(model: HiddenClassClassifier, data: TrainingSet, hidden: NDArray) -> Verdict:
    """Refit a fitted model, given each row's chance of being hidden, and try it.

    Labels show only those hidden rows that they contradict, so this tells it more.
    """
    data = replace(data, X=model._read(data.X, reset=False))
    known = (data.y == model.classes_[:, None]) * (1 - hidden)
    states = np.vstack([known, hidden])
    with one_blas_thread():
        study = View.of(model._scale, data, model.random_state).study
        setting, lesson = study.learn(states)
        model._set_regression(study, setting, states, lesson.sharpness)
    return decide_from_states(lesson.prior.T, model._emission)


def try_quickly(data: TrainingSet, seed: int) -> Verdict:
    """Try a model that is neither tuned nor kept."""
    with one_blas_thread():
        mixture = choose(_layer_views(data, seed)).study.glance()
    return decide_from_states(mixture.prior.T, mixture.emission)


# Without a find, rejecting more than this share of the rows is worth a warning.
_FEW_ROWS = 0.05


def warn_if_unfounded(model: HiddenClassClassifier) -> None:
    """Warn if a fitted model rejects many rows for a class that it has not found."""
    rejects = model.reject_label_ is not None and model._rejected_share > _FEW_ROWS
    if rejects and not model.found_:
        warn(
            f"No hidden class was found (evidence_={model.evidence_:.1f}, and it takes "
            f"{FOUND}), yet predict rejects about {model._rejected_share:.0%} of the "
            "rows as hidden. They may be plain overlap or label noise. Use "
            "RejectOptionClassifier to reject doubtful rows, or look again with more "
            "rows or other columns."
        )
