"""A user's fitted classifier, with our map from its scores to probabilities."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.holder import Holder
from skreject._base.stand_in import scores_answers
from skreject._utils.stored import Stored
from skreject.calibration.logits import as_logits, raw_outputs


class ProbabilityMap(NamedTuple):
    """Turns a classifier's `raw_outputs` into probabilities."""

    #: It takes logits, and has `predict_proba`.
    calibrator: Any
    #: The parameter `calibration`, which says on what scale those logits are.
    method: str
    #: What is added to a probability before its log is taken. None for margins.
    floor: float | None

    def apply(self, outputs: NDArray) -> NDArray:
        logits = as_logits(outputs, self.floor, self.method)
        return self.calibrator.predict_proba(logits)


@dataclass(eq=False)
class CalibratedClassifier(Holder, Stored):
    """The mean of the mapped probabilities of one classifier, or of one a fold."""

    estimators_: list[Any]
    maps_: list[ProbabilityMap]

    @property
    def classes_(self) -> NDArray:
        return np.asarray(self.estimators_[0].classes_)

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        return self.estimators_[0].feature_names_in_

    def _members(self) -> list[Any]:
        return self.estimators_

    def predict_proba(self, X: Any) -> NDArray:
        """Return a column for each of `classes_`."""
        pairs = zip(self.estimators_, self.maps_, strict=True)
        total = sum(each.apply(raw_outputs(model, X)) for model, each in pairs)
        return np.asarray(total / len(self.maps_))

    def predict(self, X: Any) -> NDArray:
        """Return the likeliest class. A scored answer stays True, however unlikely."""
        labels = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return np.ones_like(labels) if scores_answers(self.estimators_[0]) else labels


def without_map(classifier: Any) -> Any:
    """Return the user's own classifier. A mean of the folds' classifiers has none."""
    is_mapped = isinstance(classifier, CalibratedClassifier)
    if is_mapped and len(classifier.estimators_) == 1:
        return classifier.estimators_[0]
    return classifier
