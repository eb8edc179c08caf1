"""Combining a stage's probabilities with those of the stages before it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skreject._utils.sample import Sample
from skreject.calibration.logit_map import LogitMap, choose_map, least_log_loss
from skreject.calibration.logits import stand_in_for_zero
from skreject.cascade._outputs import has_output

# The loss is flat near its least, so finer steps gain nothing.
_EARLIER_SHARES = np.arange(1, 10) / 10
# With fewer rows that have both outputs, the share would be a guess.
_LEAST_ROWS = 20


@dataclass(frozen=True)
class Blend:
    """A weighted mean of two sets of log-probabilities, which is then calibrated.

    The mean is known as a logarithmic opinion pool.
    """

    earlier_share: float
    #: What is added to the earlier and to the later probabilities before the log.
    floors: tuple[float, float]
    calibrator: LogitMap | None = None

    @classmethod
    def fit(
        cls, earlier: NDArray, later: NDArray, codes: NDArray, sample: Sample
    ) -> Self | None:
        """Return the likeliest blend, or None if the later stage is as good alone."""
        rows = np.flatnonzero(has_output(earlier) & has_output(later))
        if len(rows) < _LEAST_ROWS or len(np.unique(codes[rows])) < 2:
            return None
        earlier = earlier[rows]
        later = later[rows]
        labels = codes[rows], sample.take(rows)

        floors = stand_in_for_zero(earlier), stand_in_for_zero(later)
        options = [cls(share, floors) for share in _EARLIER_SHARES.tolist()]
        losses = [least_log_loss(o._pool(earlier, later), *labels) for o in options]
        best = options[np.argmin(losses)]
        calibrator = choose_map(best._pool(earlier, later), later, *labels)
        return None if calibrator is None else replace(best, calibrator=calibrator)

    def _pool(self, earlier: NDArray, later: NDArray) -> NDArray:
        first = np.log(earlier + self.floors[0])
        second = np.log(later + self.floors[1])
        return np.asarray(second + self.earlier_share * (first - second))

    def predict_proba(self, earlier: NDArray, later: NDArray) -> NDArray:
        assert self.calibrator is not None
        return self.calibrator.predict_proba(self._pool(earlier, later))


def combine(earlier: NDArray, later: NDArray, blend: Blend | None) -> NDArray:
    """Return the probabilities after a stage. A row without one set has the other."""
    proba = np.where(has_output(later)[:, None], later, earlier)
    if blend is not None and (both := has_output(earlier) & has_output(later)).any():
        proba[both] = blend.predict_proba(earlier[both], later[both])
    return proba
