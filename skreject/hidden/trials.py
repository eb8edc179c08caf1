"""The verdict on each training row, as if its label had not been seen.

The model holds out every label anyway, so a learner needs no further folds round it.
"""

from dataclasses import replace

from skreject._core.blas import one_blas_thread
from skreject._core.training import TrainingSet
from skreject._gates.gate import Verdict
from skreject.hidden._classifier import HiddenClassClassifier, decide_from_states
from skreject.hidden._study import Study


def fit_and_try(model: HiddenClassClassifier, data: TrainingSet) -> Verdict:
    """Fit the model, on rows that all have weight."""
    mixture = model._fit(replace(data, X=model._read(data.X, reset=True)))
    return decide_from_states(mixture.prior.T, mixture.emission)


def try_quickly(data: TrainingSet, seed: int) -> Verdict:
    """Try a model that is neither tuned nor kept."""
    with one_blas_thread():
        mixture = Study(data, seed).glance()
    return decide_from_states(mixture.prior.T, mixture.emission)
