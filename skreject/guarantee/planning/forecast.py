"""A guess at the error rates, which is made without the rows that will be tested.

The tuning rows place the candidate thresholds, and cut the scores into bands. Nobody
knows the error rate of each band, so we draw many *worlds*, each with its own rates.
In most, the model's probabilities are right but for a random distortion. In the others
they only rank the rows. Any labels of the tuning rows then weigh the worlds.

A wrong forecast costs coverage, and never the guarantee. So the constants here are free
to choose. They were chosen by trial, on five other data sets and on those of
`benchmarks/few_labels.py`.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skreject._base.rounding import just_below

# Steps of a sixth of a point of coverage, in 40 bands.
_N_CANDIDATES = 600
_STEPS_A_BAND = 15

# The share of the worlds in which probabilities only rank the rows.
_RANKING_SHARE = 0.3
# Where they rank, the risk reaches the bound at a coverage between these.
_CROSSINGS = 0.05, 1.1
# The error rate there grows as a power of the coverage, up to this one.
_STEEPEST = 6.0

# In the other worlds the log-odds get a random slope and offset, with these spreads.
_SLOPE_SPREAD = 0.25
_OFFSET_SPREAD = 0.4
# They are narrower by this factor for one who trusts the probabilities.
_TRUSTING_SPREAD = 0.6
# In this share of them the model is far too sure, and the slope shrinks by a factor.
_TOO_SURE_SHARE = 0.3
_TOO_SURE_SLOPES = 0.05, 0.7
# Even the surest rows may be wrong, if only by wrong labels. This is a typical rate.
_LEAST_ERROR = 0.004

# In this share of all worlds the surest rows are outliers. They err up to so many times
# as often as the bound allows, and that fades over this much of the coverage.
_OUTLIER_SHARE = 0.1
_OUTLIER_HEIGHT = 2.0
_OUTLIER_REACH = 0.2

# Labels choose among this many times the worlds that are wanted.
_DRAWN_A_WORLD = 4
# No world fits real data exactly, so labels never count as more than so many rows.
_MOST_LABELS = 100

# A round of labels may also show that a world errs more or less often, in all bands
# and in each one. The world's own rates count as so many errors against that.
_ERRORS_IN_ALL = 2.0
_ERRORS_IN_A_BAND = 8.0
# In the choice among the worlds, its labels never count as more than so many errors.
_MOST_ERRORS = 50


class Tuning(NamedTuple):
    """The rows that may shape a test, since they do not take it. None is vetoed."""

    #: The stretched confidence.
    score: NDArray
    #: The chance of an error that the model states, or NaN if it states none.
    doubt: NDArray
    #: The predicted class.
    code: NDArray
    #: The true class, or the predicted one in a row without a label.
    truth: NDArray
    is_labelled: NDArray
    #: -1 for a subgroup that has no bound.
    subgroup: NDArray

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(column[rows] for column in self))

    @property
    def states_probabilities(self) -> bool:
        return bool(self.doubt.size) and not np.isnan(self.doubt).any()


class Bands(NamedTuple):
    """Falling candidates, and the coarser steps in which a test of them is foreseen."""

    #: The last is the cut-off, below which no row is tested.
    candidates: NDArray
    #: For each band, the position of the candidate at its lower end.
    ends: NDArray
    #: The share of the rows that each band is expected to hold.
    widths: NDArray

    @classmethod
    def place(cls, scores: NDArray, cut_off: float) -> Self:
        """Place the candidates at even steps of coverage, down to the cut-off."""
        n_above = np.count_nonzero(scores >= cut_off)
        if not n_above:
            return cls(np.array([cut_off]), np.array([0]), np.array([1.0]))
        reach = n_above / len(scores)
        coverages = np.linspace(0, reach, _N_CANDIDATES + 1)[1:]
        # New rows fall below the least of m scores with a chance of 1 / (m + 1).
        coverages[:-1] = coverages[:-1].clip(max=len(scores) / (len(scores) + 1))
        levels = np.quantile(scores.astype(np.float64), 1 - coverages, method="weibull")
        thresholds = np.maximum(just_below(levels, scores), cut_off)
        thresholds[-1] = cut_off

        # Tied scores give one threshold several times. The last has its coverage.
        kept = np.flatnonzero(np.append(thresholds[:-1] > thresholds[1:], True))
        band_ends = np.arange(_STEPS_A_BAND - 1, _N_CANDIDATES, _STEPS_A_BAND)
        ends = np.unique(np.searchsorted(kept, band_ends))
        return cls(thresholds[kept], ends, np.diff(coverages[kept[ends]], prepend=0))

    @property
    def thresholds(self) -> NDArray:
        return self.candidates[self.ends]

    def histogram(self, scores: NDArray) -> NDArray:
        """Return how many of the scores are in each band."""
        band = np.searchsorted(-self.thresholds, -scores.astype(np.float64))
        return np.bincount(band, minlength=len(self.ends) + 1)[:-1]


def draw_error_rates(
    bands: Bands,
    rows: Tuning,
    level: float,
    n_worlds: int,
    rng: np.random.Generator,
    *,
    trusts: bool,
) -> NDArray:
    """Return an error rate for each world and band, for a bound of about this level.

    A design is made to survive bad probabilities. One who `trusts` them has none of the
    worlds in which they are far off.
    """
    labelled = rows.take(rows.is_labelled)
    n_drawn = n_worlds * (_DRAWN_A_WORLD if labelled.score.size else 1)
    middles = bands.widths.cumsum() - bands.widths / 2

    if rows.states_probabilities:
        doubt = np.quantile(rows.doubt, middles, method="weibull")
        rates = _distorted_worlds(doubt, n_drawn, rng, trusts=trusts)
        n_ranking = 0 if trusts else round(_RANKING_SHARE * n_drawn)
        rates[:n_ranking] = _ranking_worlds(middles, level, n_ranking, rng)
    else:
        rates = _ranking_worlds(middles, level, n_drawn, rng)
    if not trusts:
        rates += _outliers(middles, level, n_drawn, rng)
    rates = rates.clip(1e-9, 1 - 1e-3)
    return rates[_resample(rates, bands, labelled, n_worlds)]


def learn_error_rates(
    bands: Bands,
    rows: Tuning,
    labelled: Tuning,
    level: float,
    n_worlds: int,
    rng: np.random.Generator,
) -> NDArray:
    """Return worlds that are bent to fit labelled rows, which may be many.

    Each world is scaled by a factor that has a gamma prior, and then each band is.
    """
    n_drawn = _DRAWN_A_WORLD * n_worlds
    rows = rows._replace(is_labelled=np.zeros(len(rows.score), dtype=bool))
    rates = draw_error_rates(bands, rows, level, n_drawn, rng, trusts=False)
    n_rows = bands.histogram(labelled.score)
    n_wrong = bands.histogram(labelled.score[labelled.code != labelled.truth])
    seen = n_wrong.sum() + _ERRORS_IN_ALL
    expected = rates @ n_rows + _ERRORS_IN_ALL
    log_likelihood = np.log(rates) @ n_wrong - seen * np.log(expected)
    log_likelihood *= _MOST_ERRORS / (_MOST_ERRORS + n_wrong.sum())
    chosen = _in_proportion(log_likelihood, n_worlds)

    rates = rates[chosen] * rng.gamma(seen, 1 / expected[chosen, None])
    expected = rates * n_rows + _ERRORS_IN_A_BAND
    rates *= rng.gamma(n_wrong + _ERRORS_IN_A_BAND, 1 / expected)
    return np.asarray(rates.clip(max=1 - 1e-3))


def _distorted_worlds(
    doubt: NDArray, n: int, rng: np.random.Generator, *, trusts: bool
) -> NDArray:
    spread = _TRUSTING_SPREAD if trusts else 1.0
    slope = rng.lognormal(0, spread * _SLOPE_SPREAD, (n, 1))
    offset = rng.normal(0, spread * _OFFSET_SPREAD, (n, 1))
    least: Any = 0.0
    if not trusts:
        is_too_sure = rng.random((n, 1)) < _TOO_SURE_SHARE
        low, high = np.log(_TOO_SURE_SLOPES)
        factor = np.exp(rng.uniform(low, high, (n, 1)))
        slope *= np.where(is_too_sure, factor, 1)
        least = _LEAST_ERROR * rng.exponential(size=(n, 1)) ** 2
    return least + expit(slope * logit(doubt.clip(1e-300, 1 - 1e-3)) + offset)


def _ranking_worlds(
    coverage: NDArray, level: float, n: int, rng: np.random.Generator
) -> NDArray:
    """A flat part and a power of the coverage, whose mean is `level` at a crossing."""
    crossing = rng.uniform(*_CROSSINGS, (n, 1))
    flat = rng.random((n, 1)) ** 2
    power = _STEEPEST ** rng.random((n, 1))
    rising = (power + 1) * (coverage / crossing) ** power
    return level * (flat + (1 - flat) * rising)


def _outliers(
    coverage: NDArray, level: float, n: int, rng: np.random.Generator
) -> NDArray:
    """Errors among the very surest rows, where a linear model extrapolates."""
    has_any = rng.random((n, 1)) < _OUTLIER_SHARE
    height = _OUTLIER_HEIGHT * level * rng.random((n, 1))
    return np.asarray(has_any * height * np.exp(-coverage / _OUTLIER_REACH))


def _resample(rates: NDArray, bands: Bands, labelled: Tuning, n_worlds: int) -> NDArray:
    """Return worlds in proportion to how well they explain the labelled rows."""
    is_wrong = labelled.code != labelled.truth
    n_wrong = bands.histogram(labelled.score[is_wrong])
    n_right = bands.histogram(labelled.score[~is_wrong])
    log_likelihood = np.log(rates) @ n_wrong + np.log1p(-rates) @ n_right
    log_likelihood *= _MOST_LABELS / (_MOST_LABELS + len(is_wrong))
    return _in_proportion(log_likelihood, n_worlds)


def _in_proportion(log_likelihood: NDArray, n_worlds: int) -> NDArray:
    weight_so_far = np.exp(log_likelihood - log_likelihood.max()).cumsum()
    even_steps = (np.arange(n_worlds) + 0.5) / n_worlds
    return np.searchsorted(weight_so_far, even_steps * weight_so_far[-1])
