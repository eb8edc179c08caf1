"""Calibrating a classifier on rows that it was not fitted on.

The classifier sees the user's labels. A calibrator sees class codes, and logits.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from skreject._base.fitting import fit_clone
from skreject._base.scores import (
    are_probabilities,
    probabilities,
    widen,
)
from skreject._base.stand_in import scores_answers
from skreject._base.unwrapping import (
    past_plain_pipelines,
)
from skreject._utils.folds import out_of_fold
from skreject._utils.inputs import listing
from skreject._utils.labels import encode
from skreject._utils.params import is_integer
from skreject._utils.sample import Sample
from skreject._utils.splits import Split, make_folds, require_classes, shuffled_folds
from skreject._utils.training import TrainingSet
from skreject.calibration.classifier import CalibratedClassifier, ProbabilityMap
from skreject.calibration.logit_map import choose_map
from skreject.calibration.logits import (
    as_logits,
    raw_outputs,
    reads_probabilities,
    stand_in_for_zero,
)

METHODS = "auto", "sigmoid", "isotonic", "temperature"
# From so many rows, one fold may be enough for "auto". A map has a dozen parameters or
# so, and needs so many held-out rows, with so many of each class.
_ROWS_TO_SPARE = 50_000
_ENOUGH_HELD_OUT = 10_000
_ENOUGH_OF_A_CLASS = 100


class Calibration(NamedTuple):
    """The calibrated classifier, the method used, and its held-out probabilities."""

    classifier: Any
    method: str | None
    held_out: NDArray
    #: The rows that were held out. With "auto", one for each of those probabilities.
    rows: NDArray


class _FoldOutputs(NamedTuple):
    """What a fold's classifier makes of the fold's test rows."""

    classifier: Any
    outputs: NDArray
    #: Its own probabilities, if it has any and they were asked for.
    own: NDArray | None


def calibrate(
    estimator: Any, data: TrainingSet, method: str, cv: Any, n_jobs: int | None
) -> Calibration:
    """Fit the estimator, unless it is frozen, and calibrate it."""
    folds = _folds(estimator, data, method, cv)
    fit = partial(fit_clone, estimator)
    rows, parts = out_of_fold(fit, partial(_hold_out, method), data, folds, n_jobs)
    if method == "auto":
        return _fit_auto(fit(data), parts, rows, data)
    results = [
        _fit_named(method, part, test, data)
        for part, (_, test) in zip(parts, folds, strict=True)
    ]
    maps, held_out = zip(*results, strict=True)
    whole = CalibratedClassifier([part.classifier for part in parts], list(maps))
    return Calibration(whole, method, np.vstack(held_out), rows)


def calibrate_outputs(
    frozen: Any, outputs: NDArray, rows: NDArray, data: TrainingSet
) -> Calibration:
    """Calibrate as ``"auto"`` does, on the `raw_outputs` of some rows and no call."""
    own = outputs if reads_probabilities(frozen) else None
    return _fit_auto(frozen, [_FoldOutputs(frozen, outputs, own)], rows, data)


def as_calibrated(scores: NDArray, codes: NDArray, sample: Sample) -> NDArray:
    """Return held-out probabilities or margins as ``"auto"`` would calibrate them."""
    scores = scores.astype(np.float64)
    sum_to_one = np.allclose(scores.sum(axis=1), 1, atol=1e-3)
    own = None
    if sum_to_one and are_probabilities(scores):
        own = scores = scores.clip(min=0)
    logits = as_logits(scores, None if own is None else stand_in_for_zero(own), "auto")
    chosen = choose_map(logits, own, codes, sample)
    return scores if chosen is None else chosen.predict_proba(logits)


def _folds(estimator: Any, data: TrainingSet, method: str, cv: Any) -> list[Split]:
    """Return the folds. A named method fits each alone, so each needs every class."""
    if isinstance(estimator, FrozenEstimator):
        given = set(np.unique(data.y).tolist())
        known = set(np.ravel(estimator.classes_).tolist())
        needs = "Calibration needs rows of exactly the model's classes"
        if new := sorted(given - known):
            raise ValueError(
                f"{needs}, but y has {listing(new)}, which the model lacks. Drop those "
                f"rows, or code the labels as {listing(estimator.classes_)}."
            )
        if method != "auto" and (absent := sorted(known - given)):
            raise ValueError(
                f"{needs}, but y has no row of {listing(absent)}. Add some, or set "
                "calibration='auto', which allows that."
            )
        return [(np.arange(len(data.y)),) * 2]
    if method == "auto":
        folds = shuffled_folds(cv, data, np.random.default_rng(0))
        return _only_as_needed(folds, data) if is_integer(cv) else folds
    if data.pairwise:
        raise ValueError(
            f"calibration={method!r} cannot split a precomputed (pairwise) X. Use "
            "calibration='auto'."
        )
    classes, counts = np.unique(data.y, return_counts=True)
    if is_integer(cv) and counts.min() < cv:
        raise ValueError(
            f"Calibration with cv={cv} needs {cv} rows of each class, but class "
            f"{listing(classes[counts < cv])} has {listing(counts[counts < cv])}. "
            "Use calibration='auto', lower cv, or add rows of that class."
        )
    folds = make_folds(cv, data)
    for train, test in folds:
        require_classes(data.y, train, "a training fold")
        require_classes(data.y, test, "a calibration fold", at_least=2)
    return folds


def _only_as_needed(folds: list[Split], data: TrainingSet) -> list[Split]:
    """With rows to spare, return the first fold alone, and only some of its rows."""
    if len(data.y) < _ROWS_TO_SPARE:
        return folds
    train, test = folds[0]
    counts = np.unique(data.y[test], return_counts=True)[1]
    has_all = len(counts) == len(np.unique(data.y))
    if not has_all or counts.min() < _ENOUGH_OF_A_CLASS:
        return folds
    step = min(len(test) // _ENOUGH_HELD_OUT, counts.min() // _ENOUGH_OF_A_CLASS)
    return [(train, test[:: max(step, 1)])]


def _hold_out(method: str, classifier: Any, X: Any) -> _FoldOutputs:
    model, X = past_plain_pipelines(classifier, X)
    outputs = raw_outputs(model, X)
    own = outputs if reads_probabilities(model) else None
    has_own = hasattr(model, "predict_proba") and not scores_answers(model)
    if own is None and method == "auto" and has_own:
        own = probabilities(model, X)
    return _FoldOutputs(classifier, outputs, own)


def _fit_auto(
    classifier: Any, parts: list[_FoldOutputs], rows: NDArray, data: TrainingSet
) -> Calibration:
    """Choose one map from all folds together, for the classifier of all rows."""
    used = (data.row_weights[rows] > 0) & ~data.unlabelled(classifier)[rows]
    rows = rows[used]
    classes = np.asarray(classifier.classes_)
    y = data.y[rows]

    def stack(field: str, cap: float) -> NDArray:
        wide = [
            widen(getattr(p, field), p.classifier.classes_, classes, cap) for p in parts
        ]
        return np.vstack(wide)[used]

    own = None if parts[0].own is None else stack("own", 0.0)
    codes = _codes(y, classes)
    if own is not None and _says_nothing(classifier, own, codes):
        return Calibration(classifier, None, own, rows)
    if not scores_answers(classifier) and np.ptp(codes) == 0:
        raise ValueError(
            f"Calibration needs held-out rows of two classes, but has only those of "
            f"{listing(y[:1])}. Give at least two rows of another class."
        )
    if own is not None and reads_probabilities(classifier):
        outputs = own
        floor = stand_in_for_zero(own)
    else:
        outputs = stack("outputs", np.inf)
        floor = None
    logits = as_logits(outputs, floor, "auto")
    chosen = choose_map(logits, own, codes, data.sample.take(rows))
    if chosen is None:
        return Calibration(classifier, None, np.asarray(own), rows)
    whole = CalibratedClassifier([classifier], [ProbabilityMap(chosen, "auto", floor)])
    return Calibration(whole, chosen.method, chosen.predict_proba(logits), rows)


def _says_nothing(classifier: Any, own: NDArray, codes: NDArray) -> bool:
    """Tell whether these labels cannot correct a frozen model's probabilities.

    If it makes no error on them, they are probably those that it was fitted on.
    """
    if not isinstance(classifier, FrozenEstimator):
        return False
    return bool((own.argmax(axis=1) == codes).all() or np.ptp(codes) == 0)


def _fit_named(
    method: str, fold: _FoldOutputs, rows: NDArray, data: TrainingSet
) -> tuple[ProbabilityMap, NDArray]:
    """Fit scikit-learn's calibrator on one fold."""
    classes = np.asarray(fold.classifier.classes_)
    labelled = ~data.unlabelled(fold.classifier)[rows]
    rows = rows[labelled]
    outputs = fold.outputs[labelled]
    floor = stand_in_for_zero(outputs) if reads_probabilities(fold.classifier) else None
    logits = as_logits(outputs, floor, method)
    everything = [(np.arange(len(rows)),) * 2]
    helper = CalibratedClassifierCV(_Logits(), method=method, cv=everything)
    weights = None if data.weights is None else data.weights[rows]
    helper.fit(logits, _codes(data.y[rows], classes), weights)
    (calibrator,) = helper.calibrated_classifiers_
    return ProbabilityMap(calibrator, method, floor), calibrator.predict_proba(logits)


class _Logits(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its decision values, for scikit-learn to calibrate."""

    __metadata_request__fit = {"sample_weight": False}  # noqa: RUF012

    def fit(self, X: NDArray, y: Any = None, sample_weight: Any = None) -> Self:
        self.classes_ = np.arange(X.shape[1])
        return self

    def decision_function(self, X: NDArray) -> NDArray:
        return X[:, 1] - X[:, 0] if X.shape[1] == 2 else X


def _codes(y: NDArray, classes: NDArray) -> NDArray:
    return encode(y, classes, "The classifier must keep every label as a class.")
