"""Choosing the kernel and the penalty, for a hidden class and for its rivals.

The standard error of the evidence can be tiny by chance, so the evidence is capped at
the square root of the whole gain in log-likelihood.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri, stdtr

from skreject._utils.sample import Sample
from skreject._utils.training import TrainingSet, effective_count
from skreject.hidden._mixture import Labels, Lesson, Mixture, Smoothed
from skreject.hidden._ridge import EXACT_ROWS, Exact, Landmarks, leave_out

#: A gamma and an alpha.
Setting = tuple[float, float]

# Gamma is in units of the median heuristic.
_GAMMAS = 2.0 ** np.arange(-3, 9)
_ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# A search begins at the default layer's gamma, and at a light penalty.
_START = 2.0, 0.1
# EM holds several arrays of rows x states x folds.
_MOST_CELLS = 5_000_000


class Study:
    """The fits to one training set, of numbers and with no weight of 0."""

    def __init__(self, data: TrainingSet, seed: int) -> None:
        classes, codes = np.unique(data.y, return_inverse=True)
        if len(codes) > (most := _MOST_CELLS // (len(classes) + 1)):
            raise ValueError(
                f"With {len(classes):,} classes the limit is {most:,} rows, but X has "
                f"{len(codes):,}. Fit on a sample, or merge classes."
            )
        weight, group = data.sample
        weight = weight / weight.mean()
        group = np.unique(group, return_inverse=True)[1]
        if not group.any():
            raise ValueError("groups has 1 group, so no row can be held out. Omit it.")
        self.sample = Sample(weight, group)
        rng = np.random.default_rng(seed)
        self._labels = Labels.deal(codes, self.sample, rng)
        #: What is taken off each row. Far from 0, distances would drown in rounding.
        self.centre = None if sparse.issparse(data.X) else data.X.mean(axis=0)
        X: Any = data.X if self.centre is None else data.X - self.centre
        is_small = len(codes) <= EXACT_ROWS
        self.space = Exact(X, weight) if is_small else Landmarks(X, weight, rng)
        self._start = self.space.unit * _START[0], _START[1]
        #: At each setting tried, the log-likelihoods of the better model of the two
        #: that have no hidden class.
        self._rivals: dict[Setting, NDArray] = {}
        self._first: tuple[Smoothed, Mixture] | None = None

    def _smooth(self, setting: Setting) -> Smoothed:
        try:
            predict = leave_out(self.space.ridge(*setting), self.sample)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"alpha={setting[1]:g} is too small to fit these rows. Raise it, or "
                "leave it at 'auto'."
            ) from None
        return Smoothed(self._labels, predict)

    def _try_rivals(self, setting: Setting, smoothed: Smoothed | None = None) -> float:
        if setting not in self._rivals:
            smoothed = smoothed or self._smooth(setting)
            fits = smoothed.with_noise(), smoothed.with_overlap()
            likelihoods = (fit.log_likelihood for fit in fits)
            self._rivals[setting] = max(likelihoods, key=self.sample.mean)
        return self.sample.mean(self._rivals[setting])

    def glance(self) -> Mixture:
        """Fit the model with a hidden class, at the setting where a search begins."""
        if self._first is None:
            smoothed = self._smooth(self._start)
            self._first = smoothed, smoothed.with_hidden_class()
        return self._first[1]

    def glance_at_rivals(self) -> NDArray:
        """Return the better rival's log-likelihoods at that setting."""
        self._try_rivals(self._start, self._first[0] if self._first else None)
        return self._rivals[self._start]

    def fit(self, gamma: float | str, alpha: float | str) -> tuple[Setting, Mixture]:
        """Fit the model with a hidden class, choosing the settings left "auto"."""
        fits: dict[Setting, Mixture] = {}

        def merit(setting: Setting) -> float:
            if setting == self._start and self._first:
                smoothed, fits[setting] = self._first
            else:
                smoothed = self._smooth(setting)
                fits[setting] = smoothed.with_hidden_class()
            # The rivals cost little while this is at hand.
            self._try_rivals(setting, smoothed)
            return self.sample.mean(fits[setting].log_likelihood)

        best = _climb(merit, self._ladders(gamma, alpha), self._start)
        return best, fits[best]

    def learn(self, states: NDArray) -> tuple[Setting, Lesson]:
        """Fit the regression to each row's known probabilities of the states."""
        lessons: dict[Setting, Lesson] = {}

        def merit(setting: Setting) -> float:
            predict = leave_out(self.space.ridge(*setting), self.sample)
            lessons[setting] = Lesson.of(states, predict(states), self.sample)
            return self.sample.mean(lessons[setting].log_likelihood)

        best = _climb(merit, self._ladders("auto", "auto"), self._start)
        return best, lessons[best]

    def evidence(self, mixture: Mixture, suits_rivals: "Study") -> float:
        """Return a fit's lead over its best rival, in standard errors.

        The rivals may use this study's scale, or that of the one that suits them.
        """
        rivals = [study._best_rival() for study in dict.fromkeys([self, suits_rivals])]
        gain = mixture.log_likelihood - max(rivals, key=self.sample.mean)
        return _as_z_score(gain, self.sample)

    def _best_rival(self) -> NDArray:
        start = max(self._rivals, key=self._try_rivals)
        _climb(self._try_rivals, self._ladders("auto", "auto"), start)
        return max(self._rivals.values(), key=self.sample.mean)

    def _ladders(self, gamma: float | str, alpha: float | str) -> list[list[float]]:
        gammas = (self.space.unit * _GAMMAS).tolist()
        return [
            gammas if isinstance(gamma, str) else [float(gamma)],
            list(_ALPHAS) if isinstance(alpha, str) else [float(alpha)],
        ]


def _as_z_score(gain: NDArray, sample: Sample) -> float:
    """Return a mean gain in log-likelihood, in standard errors that can be trusted."""
    mean = sample.mean(gain)
    # Models that hardly differ give a tiny error, so z errors need a gain of z² too.
    ratio = min(
        abs(sample.z_score(gain)),
        np.sqrt(abs(mean) * effective_count(sample.weight)),
    )
    # From a few groups, the error is itself unsure: Student's t allows for that.
    n_groups = effective_count(np.bincount(sample.group, sample.weight))
    allowed = -ndtri(stdtr(max(n_groups - 1, 1e-3), -ratio))
    return float(np.sign(mean) * min(ratio, allowed))


def _climb(
    merit: Callable[[Setting], float], ladders: list[list[float]], start: Setting
) -> Setting:
    """Step along each ladder in turn, for as long as the merit rises."""
    rungs = [
        int(np.abs(np.log(ladder) - np.log(value)).argmin())
        for ladder, value in zip(ladders, start, strict=True)
    ]

    def at(rungs: list[int]) -> Setting:
        return ladders[0][rungs[0]], ladders[1][rungs[1]]

    best = merit(at(rungs))
    for axis in 1, 0:  # Alpha comes first, since landmarks are dear to redo.
        first = rungs[axis]
        for step in 1, -1:
            while 0 <= rungs[axis] + step < len(ladders[axis]):
                rungs[axis] += step
                if (found := merit(at(rungs))) <= best + 1e-9:
                    rungs[axis] -= step
                    break
                best = found
            if rungs[axis] != first:
                break
    return at(rungs)
