"""Chow's rule as every stage of one cascade applies it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Cause, Verdict
from skreject._base.scores import widen
from skreject.cascade._outputs import has_output
from skreject.wrappers.chow_rule import chows_rule


class Judge(NamedTuple):
    """Turns probabilities into verdicts, at the cascade's costs."""

    classes: NDArray
    theta: float
    cost_matrix: NDArray | None
    #: The best guess for a row that no stage has rated, as a position in the classes.
    commonest: int

    def no_outputs(self, n_rows: int) -> NDArray:
        """Return the probabilities of rows that no stage has rated."""
        return np.full((n_rows, len(self.classes)), np.nan)

    def for_all_classes(self, stage: Any, proba: NDArray) -> NDArray:
        """Restate a stage's probabilities, which may lack some of the classes."""
        if not np.array_equal(stage.classes_, self.classes):
            proba = widen(proba, stage.classes_, self.classes, 0.0)
        # One precision for all stages, or a row's would depend on its batch.
        return proba.astype(np.float64, copy=False)

    def decide(self, proba: NDArray) -> Verdict:
        """Apply Chow's rule. A row of NaN is vetoed, and gets even probabilities."""
        is_rated = has_output(proba)
        if is_rated.all():
            return chows_rule(proba, self.theta, self.cost_matrix)
        verdict = chows_rule(proba[is_rated], self.theta, self.cost_matrix)
        verdict = verdict.among_vetoed(~is_rated, self.commonest, Cause.NONE)
        verdict.scores = np.nan_to_num(proba, nan=1 / len(self.classes))
        return verdict
