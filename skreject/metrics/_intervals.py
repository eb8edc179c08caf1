"""Confidence intervals for a rate."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta, t

from skreject._utils.training import effective_count


def clopper_pearson(hits: float, trials: float, level: float) -> tuple[float, float]:
    """Return the exact interval for independent trials."""
    tail = (1 - level) / 2
    low = beta.ppf(tail, hits, trials - hits + 1) if hits else 0.0
    high = beta.isf(tail, hits + 1, trials - hits) if hits < trials else 1.0
    return float(low), float(high)


def korn_graubard(
    hits: NDArray, trials: NDArray, clusters: NDArray, level: float
) -> tuple[float, float]:
    """Return the exact interval for as many independent trials as the rows are worth.

    The arrays have each row's weight as a hit and as a trial, and its cluster.
    """
    rate = hits.sum() / trials.sum()
    counted = trials > 0
    hits = hits[counted]
    trials = trials[counted]
    codes = np.unique(clusters[counted], return_inverse=True)[1]
    sizes = np.bincount(codes, trials)
    # Without a hit or without a miss, nothing shows that the clusters are not all alike
    # within, so each counts as one trial.
    worth = effective_count(sizes)
    if 0 < rate < 1 and len(sizes) > 1:
        variance = _jackknife_variance(np.bincount(codes, hits), sizes)
        most = effective_count(trials)
        worth = rate * (1 - rate) / max(variance, rate * (1 - rate) / most)
        # A variance from few clusters is itself uncertain.
        quantile = (1 + level) / 2
        worth *= (
            t.ppf(quantile, len(trials) - 1) / t.ppf(quantile, len(sizes) - 1)
        ) ** 2
    return clopper_pearson(rate * worth, worth, level)


def _jackknife_variance(hits: NDArray, trials: NDArray) -> float:
    """Return the variance of the rate, from leaving out one cluster at a time."""
    rates = (hits.sum() - hits) / (trials.sum() - trials)
    return float((len(rates) - 1) * rates.var())
