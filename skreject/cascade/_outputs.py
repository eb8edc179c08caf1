"""Asking a stage about some rows, once, and finding the outputs that cannot be used.

A row without a usable output is a row of NaN here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.marker import FAILED
from skreject._base.parts import reach, trace_back
from skreject._base.scores import probabilities
from skreject._base.stand_in import freeze_outputs
from skreject._base.unwrapping import final_estimator, past_plain_pipelines
from skreject._utils.rows import without_bad_rows
from skreject._utils.tables import count_rows, take_rows
from skreject._utils.training import TrainingSet
from skreject.calibration.classifier import CalibratedClassifier, without_map
from skreject.calibration.fitting import Calibration, calibrate_outputs
from skreject.calibration.logits import raw_outputs
from skreject.outputs.precomputed import (
    PrecomputedClassifier,
    find_blanks,
    find_failed,
    output_columns,
)

# If more of the stored outputs are unusable, they are probably being misread.
_MOST_FAILURES = 0.5


class Outputs(NamedTuple):
    """What a stage gives for some rows."""

    values: NDArray
    #: A mask of the rows whose stored output is empty, and so was never paid for.
    is_blank: NDArray


def has_output(values: NDArray) -> NDArray:
    """Mark the rows that are not NaN."""
    return ~np.isnan(values[:, 0])


def reads_stored_outputs(stage: Any) -> bool:
    """Tell whether a fitted stage only reads X, so that asking it costs nothing."""
    return isinstance(final_estimator(without_map(stage)), PrecomputedClassifier)


def ask(stage: Any, X: Any, *, skips: bool) -> Outputs:
    """Return a fitted stage's probabilities. Unless it `skips`, a bad row raises."""
    if not isinstance(stage, CalibratedClassifier):
        return _read(probabilities, stage, X, skips)
    (probability_map,) = stage.maps_
    values, is_blank = _read(raw_outputs, without_map(stage), X, skips)
    if (is_usable := has_output(values)).any():
        values = values.copy()  # They may be the model's own array.
        values[is_usable] = probability_map.apply(values[is_usable])
    return Outputs(values, is_blank)


def _read(method: Callable[..., NDArray], model: Any, X: Any, skips: bool) -> Outputs:
    n_rows = count_rows(X)
    model, X = past_plain_pipelines(model, X)
    if not (skips and isinstance(model, PrecomputedClassifier)):
        values = method(model, X, allow_gaps=skips)
        return Outputs(values, np.zeros(n_rows, dtype=bool))

    is_blank = find_blanks(model, X)
    rows, found = without_bad_rows(
        lambda rows: method(model, take_rows(X, rows)), np.flatnonzero(~is_blank)
    )
    values = np.full((n_rows, len(model.classes_)), np.nan)
    values[rows] = found
    return Outputs(values, is_blank)


def freeze(name: str, stage: Any, data: TrainingSet, *, skips: bool) -> Any:
    """Freeze a stand-in for stored outputs. If it `skips`, on the usable rows."""
    if not (skips and isinstance(stage, PrecomputedClassifier)):
        return freeze_outputs(stage, data)

    def on_rows(rows: NDArray) -> Any:
        return freeze_outputs(stage, data.subset(rows))

    rows, frozen = without_bad_rows(on_rows, np.arange(len(data.y)))
    if frozen is None:
        return freeze_outputs(stage, data)  # It fails, and says why.
    is_blank = find_blanks(frozen.estimator, data.X)
    n_given = np.count_nonzero(~is_blank & ~find_failed(frozen.estimator, data.X))
    if n_given - len(rows) > _MOST_FAILURES * n_given:
        raise ValueError(
            f"Of the {n_given} outputs of the stage {name!r}, only {len(rows)} can be "
            "used. Check its kind, columns and classes: with on_missing='raise', an "
            f'error says what is wrong. If those calls did fail, write "{FAILED}".'
        )
    return frozen


def calibrate_frozen(
    name: str, stage: Any, data: TrainingSet, *, skips: bool
) -> Calibration:
    """Calibrate a frozen stage, which may be a paid service, on one call a row."""
    values, _ = _read(raw_outputs, stage, data.X, skips)
    rows = np.flatnonzero(has_output(values))
    if len(np.unique(data.y[rows])) < 2:
        raise ValueError(
            f"The stage {name!r} has a usable output in {len(rows)} rows, and fit "
            "needs one in rows of two classes. Get its outputs for a random sample."
        )
    return calibrate_outputs(stage, values[rows], rows, data)


def find_optional_columns(
    stages: list[Calibration], kept: list[int], X: Any
) -> dict[int, float]:
    """Return the columns of stored outputs, each with the first link that reads it."""
    found: dict[int, float] = {}
    for number, stage in enumerate(stages):
        depth = kept.index(number) if number in kept else np.inf
        for transformers, part in reach(stage.classifier):
            if isinstance(part, PrecomputedClassifier):
                own = dict.fromkeys(output_columns(part), depth)
                for position in trace_back(own, transformers, part, X):
                    found[position] = min(depth, found.get(position, np.inf))
    return {position: depth for position, depth in found.items() if depth > 0}
