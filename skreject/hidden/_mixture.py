"""EM for labels that come from unseen states: the known classes, and a hidden one.

A row is in state s with probability ``softmax(sharpness * scores)[s]``, and then shows
the label y with probability ``emission[s, y]``. The scores are a regression on the
other rows' posteriors.

Leaving a row out of that regression is not enough to judge a fit, since its label sways
its neighbours' posteriors, and they vote back. So EM runs once for each fold, without
that fold's labels. The runs share the regression, and go side by side in arrays of
shape (states, folds, rows).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from skreject._utils.sample import Sample

# The constants here are rules of thumb for digits, whose effect
# `benchmarks/hidden_class.py` measures.
# Each run of EM has the labels of one of so many folds masked.
_FOLDS = 8
# Steps of EM.
_ROUNDS = 8
_SETTLING_ROUNDS = 4
# EM runs at one sharpness. The model's own is then chosen on held-out labels.
_EM_SHARPNESS = 10.0
_SHARPNESSES = np.geomspace(2, 40, 9)
# No state is ruled out from the start.
_LEAST_PRIOR = 0.05
# Stray labels must not make the hidden class a copy of a known one. So at most this
# share of it has one label, and that label's class keeps so many rows for each of its.
_MOST_PURE = 0.87
_LEAST_OWN = 0.1


class Labels(NamedTuple):
    """The labels of a fit, and which of them each run of EM may see."""

    codes: NDArray
    #: Of shape (classes, rows).
    one_hot: NDArray
    sample: Sample
    fold: NDArray
    #: Of shape (folds, rows).
    seen: NDArray

    @classmethod
    def deal(cls, codes: NDArray, sample: Sample, rng: np.random.Generator) -> "Labels":
        fold = rng.permutation(sample.group.max() + 1)[sample.group] % _FOLDS
        one_hot = (codes == np.arange(codes.max() + 1)[:, None]).astype(np.float64)
        seen = fold != np.arange(fold.max() + 1)[:, None]
        return cls(codes, one_hot, sample, fold, seen)

    def tally(self, posterior: NDArray) -> NDArray:
        """Return how often each state shows each label, plus one row spread evenly."""
        return (posterior * self.sample.weight) @ self.one_hot.T + 1 / len(self.one_hot)

    def where_seen(self, values: NDArray) -> NDArray:
        """Return each row's mean over the runs that saw its label."""
        return (values * self.seen).sum(axis=1) / (len(self.seen) - 1)


class Mixture(NamedTuple):
    """A fitted model, and what it makes of each row whose label it has not seen."""

    #: The targets of the final regression.
    targets: NDArray
    sharpness: float
    emission: NDArray
    #: Each state's probability for each row, before and after its label is known.
    prior: NDArray
    posterior: NDArray
    log_likelihood: NDArray


def _normalised(values: NDArray, axis: int = 0) -> NDArray:
    return values / values.sum(axis=axis, keepdims=True)


def _noisy_labels(n_classes: int, noise: float) -> NDArray:
    return (1 - noise) * np.eye(n_classes) + noise / n_classes


class Lesson(NamedTuple):
    """A regression on states that are known, and its forecast for each row left out."""

    sharpness: float
    prior: NDArray
    log_likelihood: NDArray

    @classmethod
    def of(cls, states: NDArray, left_out: NDArray, sample: Sample) -> "Lesson":
        priors = softmax(_SHARPNESSES[:, None, None] * left_out, axis=1)
        fits = (states * np.log(priors.clip(min=1e-12))).sum(axis=1)
        best = np.argmax(fits @ sample.weight)
        return cls(float(_SHARPNESSES[best]), priors[best], fits[best])


class Smoothed:
    """The labels as one regression sees them, which every model starts from."""

    def __init__(self, labels: Labels, predict: Callable[[NDArray], NDArray]) -> None:
        self._labels = labels
        self._predict = predict
        given = labels.one_hot[:, None]
        self._scores = np.average(given, -1, labels.sample.weight, keepdims=True)
        # An unseen label is replaced by its forecast.
        for _ in range(_SETTLING_ROUNDS):
            self._scores = predict(np.where(labels.seen, given, self._scores))
        self._proba = _normalised(self._scores.clip(0.01, 0.99))

    def with_hidden_class(self) -> Mixture:
        """Fit the model whose last state is the hidden class."""
        labels = self._labels
        proba = self._proba
        mix = self._guess_mix()
        # Begin with as much of the hidden class as each forecast has room for.
        hidden = ((1 - proba) / (1 - mix[:, None, None])).min(axis=0, keepdims=True)
        prior = np.vstack([proba - hidden * mix[:, None, None], hidden])
        emission = np.vstack([_noisy_labels(len(mix), 0.01), mix])
        targets, scores, _ = self._iterate(prior.clip(min=_LEAST_PRIOR), emission)
        # A state with next to one label, or with all of a known class, is that class.
        counts = labels.tally(targets)
        twin = counts[-1].argmax()
        sizes = counts.sum(axis=1)
        if (
            counts[-1, twin] > _MOST_PURE * sizes[-1]
            or sizes[twin] < _LEAST_OWN * sizes[-1]
        ):
            for values in targets, scores:
                values[twin] = values[twin] + values[-1]
                values[-1] = 0.0
            emission[twin] = mix
        return self._calibrate(targets, scores, emission)

    def _guess_mix(self) -> NDArray:
        """Return the mean forecast where the labels are hardest to foretell."""
        labels = self._labels
        proba = self._proba
        miss = ((labels.one_hot[:, None] - proba) ** 2).sum(axis=0) ** 2 * labels.seen
        mix = _normalised((proba * miss).sum(axis=1) @ labels.sample.weight)
        return _normalised(
            mix.clip(max=(1 - mix.max()) * _MOST_PURE / (1 - _MOST_PURE))
        )

    def with_noise(self) -> Mixture:
        """Fit clear-cut known classes, whose labels are sometimes wrong."""
        emission = _noisy_labels(len(self._proba), 0.2)
        return self._calibrate(*self._iterate(self._proba, emission, learns_noise=True))

    def with_overlap(self) -> Mixture:
        """Fit known classes that shade into each other."""
        emission = _noisy_labels(len(self._proba), 0.1)
        return self._calibrate(self._labels.one_hot, self._scores, emission)

    def _iterate(
        self, prior: NDArray, emission: NDArray, *, learns_noise: bool = False
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Run EM. Return the mean posterior, each run's scores, and the emission."""
        labels = self._labels
        for _ in range(_ROUNDS):
            likelihood = np.where(labels.seen, emission[:, None, labels.codes], 1.0)
            posterior = _normalised(prior * likelihood)
            scores = self._predict(posterior)
            prior = softmax(_EM_SHARPNESS * scores, axis=0)
            if learns_noise:
                emission = _normalised(labels.tally(labels.where_seen(posterior)), 1)
        return labels.where_seen(posterior), scores, emission

    def _calibrate(
        self, targets: NDArray, scores: NDArray, emission: NDArray
    ) -> Mixture:
        """Choose the sharpness and the emission that suit the held-out scores best."""
        labels = self._labels
        weight = self._labels.sample.weight
        held_out = scores[:, labels.fold, np.arange(len(weight))]
        prior = softmax(_SHARPNESSES[:, None, None] * held_out, axis=1)
        for _ in range(_SETTLING_ROUNDS):
            posterior = _normalised(prior * emission[..., labels.codes], axis=1)
            counts = labels.tally(posterior)
            emission = _normalised(counts, axis=2)
        # A label must not vouch for itself through the counts either.
        own = posterior * weight
        shows = (counts[..., labels.codes] - own) / (counts.sum(2, keepdims=True) - own)
        fits = np.log((prior * shows).sum(axis=1).clip(min=1e-12))
        best = np.argmax(fits @ weight)
        chosen = (part[best].copy() for part in (emission, prior, posterior, fits))
        return Mixture(targets, float(_SHARPNESSES[best]), *chosen)
