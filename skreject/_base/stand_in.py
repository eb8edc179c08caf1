"""What every estimator knows of a classifier that only reads stored outputs."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skreject._base.unwrapping import descend, final_estimator
from skreject._utils.training import TrainingSet


class StandIn:
    """A classifier whose X holds the outputs of a model that lives elsewhere."""

    kind: str
    classes: Any

    def _score_as_margins(self, X: Any) -> NDArray:
        """Return a column for False and for True, which a calibrator can fit."""
        raise NotImplementedError


def is_frozen(estimator: Any) -> bool:
    """Tell whether a classifier has nothing to learn from the rows of a fit."""
    return isinstance(estimator, FrozenEstimator | StandIn)


def freeze_outputs(estimator: Any, data: TrainingSet) -> Any:
    """Freeze a stand-in before a split can hide a class from it."""
    if not isinstance(estimator, StandIn):
        return estimator
    knows_classes = estimator.classes is not None or estimator.kind == "score"
    reads_labels = data.has_labels and not (data.is_lopsided and knows_classes)
    y = data.y if reads_labels else None
    return FrozenEstimator(clone(estimator).fit(data.X, y))


def scores_answers(classifier: Any) -> bool:
    """Tell whether a model ends in a stand-in of the kind "score"."""
    final = final_estimator(classifier)
    return isinstance(final, StandIn) and final.kind == "score"


def score_as_margins(classifier: Any, X: Any) -> NDArray:
    """Return the margins of a model that `scores_answers`."""
    stand_in, X = descend(classifier, X)
    return stand_in._score_as_margins(X)
