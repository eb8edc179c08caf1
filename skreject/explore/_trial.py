"""Judging a layer on rows that it was not fitted on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.fitting import fit_clone
from skreject._base.gate import Verdict
from skreject._base.loss import answer_loss, rejection_loss
from skreject._base.scores import for_classes
from skreject._base.unwrapping import final_estimator, verdict_of
from skreject._utils.folds import out_of_fold
from skreject._utils.splits import deal_folds
from skreject._utils.training import TrainingSet

# scikit-learn's default.
_FOLDS = 5


def ask_layer(classes: NDArray, layer: Any, X: Any) -> Verdict:
    """Return a layer's verdict, with its labels as positions in `classes`."""
    verdict = verdict_of(layer, X)
    # In double precision, as are the confidences that the gates are set on.
    verdict.confidence = verdict.confidence.astype(np.float64)
    return for_classes(verdict, final_estimator(layer).classes_, classes)


@dataclass(frozen=True)
class Evaluator:
    """What all trials of one fit have in common."""

    classes: NDArray
    cost: float
    cost_matrix: NDArray | None
    seed: int

    def try_out(
        self, estimator: Any, data: TrainingSet, *, in_training: bool = False
    ) -> Verdict:
        """Return the verdict on each row, out of fold unless `in_training`.

        A row that no fold tests counts as rejected.
        """
        folds = [(np.arange(len(data.y)),) * 2]
        if not in_training:
            folds = deal_folds(data, _FOLDS, np.random.default_rng(self.seed))
        fit = partial(fit_clone, estimator)
        ask = partial(ask_layer, self.classes)
        rows, parts = out_of_fold(fit, ask, data, folds)
        return self.mark([(rows, Verdict.join(parts))], data.y)

    def mark(self, parts: list[tuple[NDArray, Verdict]], y: NDArray) -> Verdict:
        """Gather verdicts on some of these rows, and add the loss of each label."""
        trial = Verdict.gather(parts, len(y))
        wrong = answer_loss(y, self.classes[trial.code], self.classes, self.cost_matrix)
        return replace(trial, wrong=wrong)

    def losses(self, trial: Verdict, cost: float | None = None) -> NDArray:
        """Return each row's expected loss in a trial."""
        cost = self.cost if cost is None else cost
        return rejection_loss(trial.wrong, trial.chance, cost)
