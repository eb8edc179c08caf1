"""Chow's rule on a calibrated classifier, without its calibrated probabilities.

The last step of a `LogitMap` only rises, so a limit on the probability is one on the
log-odds before that step. That spares `predict` most of the map's work.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from skreject._base.rounding import NEAR, rounding_error
from skreject.calibration.classifier import CalibratedClassifier
from skreject.calibration.logit_map import LogitMap
from skreject.calibration.logits import as_logits, raw_outputs

# Under this, a doubt needs the care of `rounding.stretch`.
_LEAST_THETA = 2 * NEAR
# So many rows at a time stay in the processor's cache.
_PIECE = 4096
# The exponential of more would overflow.
_HUGE = 700


class CutOffs(NamedTuple):
    """The log-odds, after the linear part of a map, at which the answer changes."""

    theta: float
    #: The top class is answered from here up. Of two classes, that is the second.
    accept: float
    #: Of two classes, the first is the label up to here, and is answered up to here.
    switch: float
    accept_first: float

    def apply(
        self, classifier: CalibratedClassifier, X: Any
    ) -> tuple[NDArray, NDArray]:
        """Return the label of each answered row, and a mask of those rows."""
        (model,) = classifier.estimators_
        ((linear, method, floor),) = classifier.maps_
        outputs = raw_outputs(model, X)
        decide = self._of_two if outputs.shape[1] == 2 else self._of_many
        if len(outputs) <= _PIECE:
            return decide(linear, as_logits(outputs, floor, method))
        parts = [
            decide(linear, as_logits(outputs[start : start + _PIECE], floor, method))
            for start in range(0, len(outputs), _PIECE)
        ]
        code, accepted = zip(*parts, strict=True)
        return np.concatenate(code), np.concatenate(accepted)

    def _of_two(self, linear: LogitMap, logits: NDArray) -> tuple[NDArray, NDArray]:
        odds = logits[:, 1] - logits[:, 0]
        odds *= linear.slope
        odds += linear.offsets[1] - linear.offsets[0]
        accepted = (odds >= self.accept) | (odds <= self.accept_first)
        return (odds > self.switch).astype(np.intp), accepted

    def _of_many(self, linear: LogitMap, logits: NDArray) -> tuple[NDArray, NDArray]:
        # A class a row, since NumPy reduces along a short last axis slowly.
        if np.ndim(linear.slope):
            scores = np.transpose(linear.slope) @ linear.soften(logits).T
        else:
            scores = np.multiply(logits.T, linear.slope, order="C")
        scores += linear.offsets[:, None]
        scores -= np.maximum.reduce(scores)
        # An answered row has one top class, so this is quicker than argmax, and right.
        code = np.arange(len(scores), dtype=float) @ (scores == 0)
        # The top class adds 1 to this, and the others the odds against it.
        total = np.add.reduce(np.exp(scores, out=scores))
        return code.astype(np.intp), total <= 1 + math.exp(min(-self.accept, _HUGE))


def find_cut_offs(classifier: Any, theta: float) -> CutOffs | None:
    """Return the cut-offs for an expected loss of at most theta, if there are such."""
    if not (
        isinstance(classifier, CalibratedClassifier) and _LEAST_THETA < theta < 0.5
    ):
        return None
    calibrator = classifier.maps_[0].calibrator
    if not isinstance(calibrator, LogitMap):
        return None
    level = logit(1 - theta - rounding_error(np.zeros(0)))
    return CutOffs(theta, *(calibrator.unbend(odds) for odds in (level, 0.0, -level)))
