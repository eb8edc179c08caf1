"""Calibrating a classifier on rows that it was not fitted on.

The classifier sees the user's labels. A calibrator sees class codes, and log-odds or
margins: a sigmoid of a raw probability could never reach the tails.
"""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skreject._base.decision import (
    descend,
    final_estimator,
    is_rejector,
    past_plain_pipelines,
)
from skreject._base.fitting import fit_clone
from skreject._base.gate import others
from skreject._base.scores import (
    are_probabilities,
    as_scores,
    margins,
    probabilities,
    widen,
)
from skreject._base.stand_in import score_as_margins, scores_answers
from skreject._utils.folds import out_of_fold
from skreject._utils.inputs import listing, require_two_classes
from skreject._utils.labels import encode
from skreject._utils.params import is_integer
from skreject._utils.sample import Sample
from skreject._utils.splits import Split, make_folds, require_classes, shuffled_folds
from skreject._utils.training import TrainingSet
from skreject.calibration.logit_map import choose_map

METHODS = "auto", "sigmoid", "isotonic", "temperature"


@dataclass(frozen=True)
class Calibrated:
    """A fitted classifier and its calibrator, paired as by scikit-learn."""

    estimator: Any
    calibrator: Any
    method: str
    #: What is added to a probability before its log is taken. None for margins.
    floor: float | None

    @property
    def calibrators(self) -> list[Any]:
        """The calibrator's parts, under scikit-learn's name for them."""
        return getattr(self.calibrator, "calibrators", [self.calibrator])

    def predict_proba(self, X: Any) -> NDArray:
        return self.apply_to(raw_outputs(self.estimator, X))

    def apply_to(self, outputs: NDArray) -> NDArray:
        """Return the probabilities for the classifier's `raw_outputs`."""
        logits = _as_logits(outputs, self.floor, self.method)
        return self.calibrator.predict_proba(logits)


class CalibratedClassifier(CalibratedClassifierCV):
    """A ``CalibratedClassifierCV`` whose calibrators read log-odds or margins.

    scikit-learn's own `fit` would show them raw probabilities, and the user's labels.
    So `calibrate` fits them, and this class puts them to use.
    """

    @classmethod
    def of(
        cls, template: Any, pairs: list[Calibrated], method: str, n_folds: int
    ) -> Self:
        cv = None if isinstance(template, FrozenEstimator) else n_folds
        whole = cls(template, method=method, cv=cv, ensemble=len(pairs) > 1)
        whole.calibrated_classifiers_ = pairs
        first = pairs[0].estimator
        whole.classes_ = np.asarray(first.classes_)
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(first, name):
                setattr(whole, name, getattr(first, name))
        return whole

    def predict_proba(self, X: Any) -> NDArray:
        """Return the mean of the calibrated classifiers' probabilities."""
        check_is_fitted(self)
        pairs = self.calibrated_classifiers_
        return np.asarray(sum(pair.predict_proba(X) for pair in pairs) / len(pairs))

    def predict(self, X: Any) -> NDArray:
        """Return the likeliest class. A scored answer stays True, however unlikely."""
        labels = np.asarray(super().predict(X))
        return np.ones_like(labels) if scores_answers(self.estimator) else labels


class Calibration(NamedTuple):
    """The calibrated classifier, the method used, and its held-out probabilities."""

    classifier: Any
    method: str | None
    held_out: NDArray
    #: The rows that were held out. With "auto", one for each of those probabilities.
    rows: NDArray


class _HeldOut(NamedTuple):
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
        classifier = fit(data)
        pair, held_out, rows = _fit_auto(classifier, parts, rows, data)
        if pair is None:
            return Calibration(classifier, None, held_out, rows)
        pairs = [pair]
        method = pair.calibrator.method
    else:
        results = [
            _fit_named(method, part, test, data)
            for part, (_, test) in zip(parts, folds, strict=True)
        ]
        pairs = [r[0] for r in results]
        held_out = np.vstack([r[1] for r in results])
    whole = CalibratedClassifier.of(estimator, pairs, method, len(folds))
    whole.n_jobs = n_jobs
    return Calibration(whole, method, held_out, rows)


def calibrate_outputs(
    frozen: Any, outputs: NDArray, rows: NDArray, data: TrainingSet
) -> Calibration:
    """Calibrate as ``"auto"`` does, on the `raw_outputs` of some rows and no call."""
    own = outputs if _reads_probabilities(frozen) else None
    part = _HeldOut(frozen, outputs, own)
    pair, held_out, rows = _fit_auto(frozen, [part], rows, data)
    if pair is None:
        return Calibration(frozen, None, held_out, rows)
    method = pair.calibrator.method
    whole = CalibratedClassifier.of(frozen, [pair], method, 1)
    return Calibration(whole, method, held_out, rows)


def as_calibrated(scores: NDArray, codes: NDArray, sample: Sample) -> NDArray:
    """Return held-out probabilities or margins as ``"auto"`` would calibrate them."""
    scores = scores.astype(np.float64)
    sum_to_one = np.allclose(scores.sum(axis=1), 1, atol=1e-3)
    own = scores if sum_to_one and are_probabilities(scores) else None
    logits = _as_logits(scores, None if own is None else stand_in_for_zero(own), "auto")
    chosen = choose_map(logits, own, codes, sample)
    return scores if chosen is None else chosen.predict_proba(logits)


def _folds(estimator: Any, data: TrainingSet, method: str, cv: Any) -> list[Split]:
    """Return the folds. A named method fits each alone, so each needs every class."""
    classes, counts = np.unique(data.y, return_counts=True)
    if isinstance(estimator, FrozenEstimator):
        given = set(classes.tolist())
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
        return shuffled_folds(cv, data, np.random.default_rng(0))
    if data.pairwise:
        raise ValueError(
            f"calibration={method!r} cannot split a precomputed (pairwise) X. Use "
            "calibration='auto'."
        )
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


def _hold_out(method: str, classifier: Any, X: Any) -> _HeldOut:
    model, X = past_plain_pipelines(classifier, X)
    outputs = raw_outputs(model, X)
    own = outputs if _reads_probabilities(model) else None
    has_own = hasattr(model, "predict_proba") and not scores_answers(model)
    if own is None and method == "auto" and has_own:
        own = probabilities(model, X)
    return _HeldOut(classifier, outputs, own)


def _fit_auto(
    classifier: Any, parts: list[_HeldOut], rows: NDArray, data: TrainingSet
) -> tuple[Calibrated | None, NDArray, NDArray]:
    """Choose one map from all folds together, for the classifier of all rows.

    Also return the probabilities of those of the folds' `rows` that count, and those.
    """
    used = (data.row_weights[rows] > 0) & ~data.unlabelled(classifier)[rows]
    rows = rows[used]
    classes = np.asarray(classifier.classes_)
    y = data.y[rows]
    if not scores_answers(classifier):
        require_two_classes(np.unique(y), "The held-out part of y")

    def stack(field: str, cap: float) -> NDArray:
        wide = [
            widen(getattr(p, field), p.classifier.classes_, classes, cap) for p in parts
        ]
        return np.vstack(wide)[used]

    own = None if parts[0].own is None else stack("own", 0.0)
    if own is not None and _reads_probabilities(classifier):
        outputs = own
        floor = stand_in_for_zero(own)
    else:
        outputs = stack("outputs", np.inf)
        floor = None
    logits = _as_logits(outputs, floor, "auto")
    chosen = choose_map(logits, own, _codes(y, classes), data.sample.take(rows))
    if chosen is None:
        return None, np.asarray(own), rows
    pair = Calibrated(classifier, chosen, "auto", floor)
    return pair, chosen.predict_proba(logits), rows


def _fit_named(
    method: str, fold: _HeldOut, rows: NDArray, data: TrainingSet
) -> tuple[Calibrated, NDArray]:
    """Fit scikit-learn's calibrator on one fold."""
    classes = np.asarray(fold.classifier.classes_)
    labelled = ~data.unlabelled(fold.classifier)[rows]
    rows = rows[labelled]
    outputs = fold.outputs[labelled]
    floor = (
        stand_in_for_zero(outputs) if _reads_probabilities(fold.classifier) else None
    )
    logits = _as_logits(outputs, floor, method)
    everything = [(np.arange(len(rows)),) * 2]
    helper = CalibratedClassifierCV(_Logits(), method=method, cv=everything)
    weights = None if data.weights is None else data.weights[rows]
    with config_context(enable_metadata_routing=False):
        helper.fit(logits, _codes(data.y[rows], classes), weights)
    (calibrator,) = helper.calibrated_classifiers_
    pair = Calibrated(fold.classifier, calibrator, method, floor)
    return pair, calibrator.predict_proba(logits)


class _Logits(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its decision values, for scikit-learn to calibrate."""

    def fit(self, X: NDArray, y: Any = None, sample_weight: Any = None) -> Self:
        self.classes_ = np.arange(X.shape[1])
        return self

    def decision_function(self, X: NDArray) -> NDArray:
        return X[:, 1] - X[:, 0] if X.shape[1] == 2 else X


def _codes(y: NDArray, classes: NDArray) -> NDArray:
    return encode(y, classes, "The classifier must keep every label as a class.")


def _reads_probabilities(classifier: Any) -> bool:
    """Two classes' margin says all that their probabilities do, and saturates less."""
    if scores_answers(classifier):
        return False
    binary = len(classifier.classes_) == 2 and hasattr(classifier, "decision_function")
    return hasattr(classifier, "predict_proba") and not binary


def raw_outputs(classifier: Any, X: Any, *, allow_gaps: bool = False) -> NDArray:
    """Return a column for each class: probabilities, or else margins."""
    if _reads_probabilities(classifier):
        proba = probabilities(classifier, X, allow_gaps=allow_gaps)
        return proba.astype(np.float64, copy=False)
    if scores_answers(classifier):
        return score_as_margins(classifier, X)
    final = final_estimator(classifier)
    if not hasattr(classifier, "decision_function"):
        raise ValueError(
            f"Calibration needs predict_proba or decision_function, which "
            f"{type(final).__name__} lacks. Pass a callable as confidence instead."
        )
    votes = getattr(final, "decision_function_shape", None) == "ovr"
    if votes and len(classifier.classes_) > 2 and not is_rejector(classifier):
        return _worst_duels(*descend(classifier, X))
    return margins(classifier, X, allow_gaps=allow_gaps).astype(np.float64, copy=False)


def _worst_duels(svc: Any, X: Any) -> NDArray:
    """Return each class's least margin against another, for a one-vs-one `SVC`.

    Its own decision values count votes, which hardly say how close the contest was.
    """
    svc = copy(svc)
    n_classes = len(svc.classes_)
    svc.decision_function_shape = "ovo"
    duels = np.asarray(svc.decision_function(X))
    first, second = np.triu_indices(n_classes, k=1)
    duels = as_scores(duels, (len(duels), len(first)), "The decision_function")
    worst = [
        np.hstack([duels[:, first == k], -duels[:, second == k]]).min(axis=1)
        for k in range(n_classes)
    ]
    return np.column_stack(worst)


def stand_in_for_zero(proba: NDArray) -> float:
    """Return half of the least probability above zero."""
    return max(float(proba.min(where=proba > 0, initial=1.0)) / 2, 1e-300)


def _as_logits(outputs: NDArray, floor: float | None, method: str) -> NDArray:
    """Return margins as they are, and probabilities on the scale that `method` maps."""
    if floor is None:
        return outputs
    logits = np.log(outputs.clip(min=0) + floor)
    if method in ("sigmoid", "isotonic") and outputs.shape[1] > 2:
        # These take each class against the rest. One minus it would round to zero.
        top = outputs.argmax(axis=1)
        rest = 1 - outputs
        rest[np.arange(len(top)), top] = others(outputs, top, 0).sum(axis=1)
        logits -= np.log(rest.clip(min=0) + floor)
    return logits
