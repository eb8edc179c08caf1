"""Classes that old pickles name, and that nothing has taken the place of."""

from typing import Any

from numpy.typing import NDArray

from skreject.calibration.classifier import ProbabilityMap
from skreject.calibration.logits import raw_outputs


class Calibrated:
    """A classifier with its calibrator, inside a ``CalibratedClassifierCV``."""

    estimator: Any
    calibrator: Any
    method: str
    floor: float | None

    @property
    def probability_map(self) -> ProbabilityMap:
        return ProbabilityMap(self.calibrator, self.method, self.floor)

    def predict_proba(self, X: Any) -> NDArray:
        """This serves an `estimator_` that was stored without its wrapper."""
        return self.probability_map.apply(raw_outputs(self.estimator, X))
