"""The maths of ``calibration="auto"``: five nested maps, and the choice among them.

A logit is a class's log-probability or margin. `docs/methods/calibration.md` has the
idea.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, kl_div, softmax

from skreject._utils.logistic import LEAST_POSITIVE, fit_logistic, minimise
from skreject._utils.sample import Sample

# Where no reason gives a value, it is a rule of thumb, whose effect
# `benchmarks/calibration.py` measures.

# The log-likelihood that each parameter must earn. For one, that is a 5% test.
_PRICE = 2.0
# The log-likelihood ratio at which the errors of its surest rows refute a map.
# A right map is refuted in one fit of twelve, and the monotone one then serves as well.
_REFUTED = 2.5
# The most that one row can count against the classifier's own probabilities is the
# log of this.
_LEAST_PROBABILITY = 1e-15
# Keeps the offset of a rare class from running away.
_OFFSET_PENALTY = 0.1
# Draws the rises of neighbouring pieces together, where few rows tell them apart.
_BEND_PENALTY = 0.5
# The cube root of the errors sets the number, and reaches this at some 1,500.
_MAX_PIECES = 12
# A matrix has a parameter for each pair of classes, and takes their square in time.
_MATRIX_MAX_CLASSES = 10
_MATRIX_MAX_ROWS = 20_000
# No slope or rise is less, so that a map never ties rows that the logits rank.
_LEAST_RISE = LEAST_POSITIVE


class _Restraint(NamedTuple):
    """How far a matrix is held back."""

    #: All rows together are given so many cases of the classes that they rule out.
    doubt: float
    #: A parameter's penalty is the number of its kind, to this power.
    shrinkage: float
    #: What a degree of freedom counts for, in parameters.
    price: float


# The first mends many small faults from few rows, and the second a few large ones.
_RESTRAINTS = _Restraint(0.1, shrinkage=1, price=0.5), _Restraint(1e-100, 0, 1)


@dataclass(frozen=True)
class LogitMap:
    """``softmax(logits . slope + offsets)``, and then perhaps a monotone map.

    The slope is a number or a matrix. The monotone map is linear between `knots`, where
    it has `heights`. It acts on the log-odds of the top class. With two classes it acts
    on those of the second, which lets each class have its own tail.
    """

    method: str
    slope: float | NDArray
    offsets: NDArray
    knots: NDArray | None = None
    heights: NDArray | None = None
    #: What a matrix reads are log-probabilities at this slope, with this much added.
    softening: tuple[float, float] | None = None

    def soften(self, logits: NDArray) -> NDArray:
        """Keep a class that is all but ruled out from swaying the others."""
        if self.softening is None:
            return logits
        slope, least = self.softening
        # A class a row, since NumPy reduces along a short last axis slowly.
        proba = softmax(np.multiply(logits.T, slope, order="C"), axis=0)
        return np.log(proba + least).T

    def apply_linear(self, logits: NDArray) -> NDArray:
        return np.dot(self.soften(logits), self.slope) + self.offsets

    def predict_proba(self, logits: NDArray) -> NDArray:
        logits = self.apply_linear(logits)
        if self.knots is None or self.heights is None:
            return softmax(logits, axis=1)
        odds, is_top, shares = _split_top(logits)
        beyond = odds - odds.clip(self.knots[0], self.knots[-1])
        odds = np.interp(odds, self.knots, self.heights)
        odds += _LEAST_RISE * np.arcsinh(beyond)
        if logits.shape[1] == 2:
            return np.column_stack([expit(-odds), expit(odds)])
        # The map says nothing about the other classes, so none may overtake the top
        # one. Their shares of the rest are evened out as far as that takes.
        even = 1 / (logits.shape[1] - 1)
        odds = np.maximum(odds, np.log(even) + _LEAST_RISE)
        room = np.exp(np.minimum(odds, 1.0)) - even
        kept = 0.99 * room / np.maximum(shares.max(axis=1) - even, 0.99 * room)
        shares = even + kept[:, None] * (shares - even)
        return np.where(is_top, expit(odds)[:, None], expit(-odds)[:, None] * shares)

    def unbend(self, odds: float) -> float:
        """Return the log-odds that the monotone map takes to these."""
        if self.knots is None or self.heights is None:
            return odds
        beyond = odds - np.clip(odds, self.heights[0], self.heights[-1])
        with np.errstate(over="ignore"):
            further = np.sinh(beyond / _LEAST_RISE)
        return float(np.interp(odds, self.heights, self.knots) + further)


def choose_map(
    logits: NDArray, own: NDArray | None, codes: NDArray, sample: Sample
) -> LogitMap | None:
    """Return the map of best penalised likelihood, or None to keep `own`.

    If the surest rows refute that map, it is the monotone one, which can flatten there.
    `own` holds the classifier's probabilities, if it has any. Weights are positive.
    """
    weights = _as_repeats(sample.weight)
    log_loss = partial(_log_loss, codes)
    temperature, offsets = _fit_linear(logits, codes, weights)
    # Rows that err together hold less evidence, so each parameter must earn more.
    design_effect = sample.design_effect(log_loss(temperature.predict_proba(logits)))

    def price(proba: NDArray, n_parameters: float) -> float:
        return _PRICE * design_effect * n_parameters + float(weights @ log_loss(proba))

    offers: list[tuple[float, float, LogitMap | None]] = []

    def offer(candidate: LogitMap, n_parameters: float) -> None:
        proba = candidate.predict_proba(logits)
        offers.append((price(proba, n_parameters), n_parameters, candidate))

    n_classes = logits.shape[1]
    offer(temperature, 1)
    # Offsets would learn that a class without rows never occurs.
    if len(np.unique(codes)) == n_classes:
        offer(offsets, n_classes)
        if 2 < n_classes <= _MATRIX_MAX_CLASSES:
            rows = logits, codes, weights / design_effect
            for restraint in _RESTRAINTS:
                matrix, freedom = _fit_matrix(temperature, restraint, *rows)
                offer(matrix, 1 + restraint.price * freedom)
    _, n_parameters, linear = min(offers, key=lambda entry: entry[:2])
    assert linear is not None
    bent = _fit_monotone(linear, logits, codes, weights)
    assert bent.knots is not None
    # Two classes leave nothing of the linear map that the knots do not replace.
    offer(bent, len(bent.knots) + (n_parameters if n_classes > 2 else 0))
    if own is not None:
        offers.append((price(own, 0), 0, None))
    best = min(offers, key=lambda entry: entry[:2])[2]
    if best is bent:
        return bent
    proba = np.asarray(own) if best is None else best.predict_proba(logits)
    is_refuted = _excess_of_errors(proba, codes, weights) > _REFUTED * design_effect
    return bent if is_refuted else best


def _excess_of_errors(proba: NDArray, codes: NDArray, weights: NDArray) -> float:
    """Return the log-likelihood ratio of surest rows that err twice as often as said.

    They are the rows that get answered, yet may be too few to sway the whole
    likelihood, as those of a tree's small, pure leaves are.
    """
    top = proba.max(axis=1)
    is_wrong = proba[np.arange(len(codes)), codes] < top
    doubts, level = np.unique((1 - top).round(8), return_inverse=True)
    seen = np.bincount(level, weights * is_wrong).cumsum()
    expected = (np.bincount(level, weights) * doubts).cumsum() + _LEAST_PROBABILITY
    return float(kl_div(seen, expected).max(where=seen > 2 * expected, initial=0))


def least_log_loss(logits: NDArray, codes: NDArray, sample: Sample) -> float:
    """Return the mean log loss of some logits at their best slope and offsets."""
    _, offsets = _fit_linear(logits, codes, _as_repeats(sample.weight))
    return sample.mean(_log_loss(codes, offsets.predict_proba(logits)))


def _as_repeats(weights: NDArray) -> NDArray:
    """Whole weights are repeated rows. Others say nothing about the sample's size."""
    return weights / weights.mean() if (weights % 1).any() else weights


def _log_loss(codes: NDArray, proba: NDArray) -> NDArray:
    return -np.log(proba[np.arange(len(codes)), codes].clip(min=_LEAST_PROBABILITY))


def _fit_linear(
    logits: NDArray, codes: NDArray, weights: NDArray
) -> tuple[LogitMap, LogitMap]:
    """Fit a temperature, and then a temperature with offsets."""
    n_rows, n_classes = logits.shape
    # A class a row, since NumPy reduces along a short last axis slowly.
    z = np.ascontiguousarray(logits.T)
    z = z - z.mean(axis=0)
    scale = np.sqrt(np.average((z**2).mean(axis=0), weights=weights)) or 1.0
    z /= scale
    trust = _trust(weights)
    wanted_logit = trust * weights @ z[codes, np.arange(n_rows)]
    wanted_counts = trust * np.bincount(codes, weights, n_classes)
    wanted_counts += (1 - trust) * weights.sum() / n_classes

    def objective(x: NDArray) -> tuple[float, NDArray, NDArray]:
        slope = x[0]
        offsets = x[1:]
        p = slope * z + offsets[:, None] if len(offsets) else slope * z
        top = p.max(axis=0)
        total = np.exp(p - top, out=p).sum(axis=0)
        p /= total
        mean = (p * z).sum(axis=0)
        centred = z - mean
        spread = p * centred
        value = weights @ (top + np.log(total)) - slope * wanted_logit
        gradient = np.empty(len(x))
        hessian = np.empty((len(x), len(x)))
        gradient[0] = weights @ mean - wanted_logit
        hessian[0, 0] = weights @ (spread * centred).sum(axis=0)
        if len(offsets):
            counts = p @ weights
            value += offsets @ (_OFFSET_PENALTY * offsets / 2 - wanted_counts)
            gradient[1:] = counts - wanted_counts + _OFFSET_PENALTY * offsets
            hessian[0, 1:] = hessian[1:, 0] = spread @ weights
            hessian[1:, 1:] = np.diag(counts + _OFFSET_PENALTY) - (p * weights) @ p.T
        return value, gradient, hessian

    none = np.zeros(n_classes)
    alone = minimise(objective, np.ones(1), positive=slice(0, 1))
    both = minimise(objective, np.append(alone, none), positive=slice(0, 1))
    return (
        LogitMap("temperature", alone[0] / scale, none),
        LogitMap("offsets", both[0] / scale, both[1:]),
    )


def _fit_matrix(
    temperature: LogitMap,
    restraint: _Restraint,
    logits: NDArray,
    codes: NDArray,
    weights: NDArray,
) -> tuple[LogitMap, float]:
    """Let every logit count for every class. Return that, and its degrees of freedom.

    It is drawn towards the temperature's map. Doing so by the number of offsets, of
    diagonal entries and of others is structured matrix scaling (Berta et al., 2026).
    """
    n_classes = logits.shape[1]
    if len(codes) > _MATRIX_MAX_ROWS:
        rows = np.random.default_rng(0).choice(len(codes), _MATRIX_MAX_ROWS, False)
        logits = logits[rows]
        codes = codes[rows]
        weights = weights[rows]
    least = restraint.doubt / (n_classes * weights.sum())
    start = replace(temperature, softening=(float(temperature.slope), least))
    design = np.vstack([start.soften(logits).T, np.ones(len(codes))])
    prior = np.eye(n_classes + 1, n_classes)
    n_alike = np.where(prior, n_classes, n_classes * (n_classes - 1.0))
    n_alike[-1] = n_classes
    penalty = n_alike.ravel() ** restraint.shrinkage
    trust = _trust(weights)
    targets = trust * np.eye(n_classes)[codes] + (1 - trust) / n_classes
    wanted = (design * weights) @ targets
    same_class = np.tile(np.eye(n_classes), (n_classes + 1,) * 2)
    root = np.sqrt(weights)
    rooted = design * root

    def objective(x: NDArray) -> tuple[float, NDArray, NDArray]:
        p = x.reshape(prior.shape).T @ design
        top = p.max(axis=0)
        total = np.exp(p - top, out=p).sum(axis=0)
        p /= total
        shift = x - prior.ravel()
        pull = penalty * shift
        value = weights @ (top + np.log(total)) - x @ wanted.ravel() + shift @ pull / 2
        terms = (rooted[:, None] * p).reshape(len(x), -1)
        own = (terms @ rooted.T).repeat(n_classes, axis=1) * same_class
        gradient = terms @ root - wanted.ravel() + pull
        return value, gradient, own - terms @ terms.T + np.diag(penalty)

    found = minimise(objective, prior.ravel(), slice(0))
    _, _, hessian = objective(found)
    learned = np.eye(len(found)) - np.linalg.solve(hessian, np.diag(penalty))
    freedom = np.trace(learned @ learned)
    matrix, (offsets,) = np.vsplit(found.reshape(prior.shape), [n_classes])
    return replace(start, method="matrix", slope=matrix, offsets=offsets), freedom


def _fit_monotone(
    linear: LogitMap, logits: NDArray, codes: NDArray, weights: NDArray
) -> LogitMap:
    """Add the monotone map: a logistic regression on ramps, none of which falls."""
    logits = linear.apply_linear(logits)
    odds, _, _ = _split_top(logits)
    hits: NDArray = codes.astype(np.float64)
    if logits.shape[1] > 2:
        # Classes that tie for the top share the hit, so their order cannot matter.
        tied = logits == logits.max(axis=1, keepdims=True)
        hits = tied[np.arange(len(codes)), codes] / tied.sum(axis=1)
    # Rounded, so that no piece can rise between two spellings of one number.
    odds, level = np.unique(odds.round(8), return_inverse=True)
    hits = np.bincount(level, weights * hits)
    weights = np.bincount(level, weights)
    knots = _place_knots(odds, hits, weights - hits)
    ramps = ((odds - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1)
    design = np.vstack([np.ones(len(odds)), ramps]).T
    trust = _trust(weights)
    hits = trust * hits + (1 - trust) * weights / 2
    bends = np.diff(np.eye(len(knots))[1:], axis=0)
    penalty = _BEND_PENALTY * bends.T @ bends
    start = np.append(0.0, np.full(len(ramps), _LEAST_RISE))
    rises = fit_logistic(
        design, hits, weights, penalty, start=start, positive=slice(1, None)
    )
    return replace(linear, method="monotone", knots=knots, heights=rises.cumsum())


def _place_knots(odds: NDArray, hits: NDArray, misses: NDArray) -> NDArray:
    """Return quantiles of the sorted odds, in which hits and misses weigh the same.

    The rarer outcome sets their number, since it limits what can be learned.
    """
    totals = np.maximum([hits.sum(), misses.sum()], 1.0)
    n_pieces = int(np.clip(np.cbrt(totals.min()) + 0.5, 2, _MAX_PIECES))
    mass = hits / totals[0] + misses / totals[1]
    middle = mass.cumsum() - mass / 2
    steps = np.linspace(middle[0], middle[-1], n_pieces + 1)
    return np.unique(np.interp(steps, middle, odds))


def _split_top(logits: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the odds to be mapped, the top class's mask, and the others' shares."""
    if logits.shape[1] == 2:
        return logits[:, 1] - logits[:, 0], logits[:0], logits[:0]
    is_top = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    others = np.where(is_top, -np.inf, logits)
    second = others.max(axis=1)
    shares = np.exp(others - second[:, None])
    total = shares.sum(axis=1)
    return logits[is_top] - second - np.log(total), is_top, shares / total[:, None]


def _trust(weights: NDArray) -> float:
    """Return the weight of a row's own label. The rest is spread over all classes.

    That is about one row in doubt, so that no sample can teach certainty.
    """
    return 1 - 1 / (weights.sum() + 2)
