"""The errors made as rows are answered in order of confidence.

Between two distinct confidences, tied rows are accepted at random. The
generalized risk is then linear in the coverage, so every area has a closed form.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Rounding allowed when a risk is compared with its bound.
_RISK_SLACK = 1e-12
# Segments integrated at a time, so that the temporaries stay in the CPU's cache.
_CHUNK = 2**15


@dataclass(frozen=True)
class Curve:
    """Coverage and generalized risk (`errors`) at falling thresholds."""

    coverage: NDArray
    errors: NDArray
    thresholds: NDArray
    #: Each row's loss and weight, where the losses are not just 0 or 1.
    losses: tuple[NDArray, NDArray] | None = None

    @property
    def best(self) -> "Curve":
        """The curve of the same answers, were they ranked by their loss."""
        if self.losses is not None:
            loss, weights = self.losses
            return build_curve(loss, -loss, weights)
        right = max(1 - self.errors[-1], np.finfo(float).tiny)
        errors = np.array([0.0, self.errors[-1]])
        return Curve(np.array([right, 1.0]), errors, np.array([0.0, -1.0]))

    @property
    def risk(self) -> NDArray:
        return self.errors / self.coverage

    def aurc(self) -> float:
        # On a segment errors = e0 + slope * (c - c0), and we integrate errors / c.
        area = float(self.errors[-1])
        for start in range(0, len(self.coverage) - 1, _CHUNK):
            coverage = self.coverage[start : start + _CHUNK + 1]
            errors = self.errors[start : start + _CHUNK + 1]
            step = np.maximum(np.diff(coverage), np.finfo(float).tiny)
            intercept = errors[:-1] - np.diff(errors) / step * coverage[:-1]
            area += float((intercept * np.log1p(step / coverage[:-1])).sum())
        return area

    def excess_aurc(self) -> float:
        return max(self.aurc() - self.best.aurc(), 0.0)

    def augrc(self) -> float:
        step = np.diff(self.coverage)
        rest = step @ self.errors[1:] + step @ self.errors[:-1]
        return float(self.coverage[0] * self.errors[0] + rest) / 2

    def risk_at_coverage(self, coverage: float) -> float:
        return float(self.risk_along(np.array(coverage)))

    def risk_along(self, coverage: NDArray) -> NDArray:
        """Return the selective risk at any coverages. Below the first it is level."""
        coverage = np.maximum(coverage, self.coverage[0])
        return np.interp(coverage, self.coverage, self.errors) / coverage

    def coverage_at_risk(self, risk: float) -> float:
        within = np.flatnonzero(
            self.errors <= (risk + _RISK_SLACK * max(risk, 1)) * self.coverage
        )
        if not within.size:
            return 0.0
        last = within[-1]
        if last == len(self.coverage) - 1:
            return 1.0
        segment = slice(last, last + 2)
        excess = self.errors[segment] - risk * self.coverage[segment]
        return float(np.interp(0.0, excess, self.coverage[segment]))


def build_curve(
    wrong: NDArray, confidence: NDArray, weights: NDArray | None = None
) -> Curve:
    """Accumulate rows and errors from the most confident row down.

    `wrong` is a mask, or else each row's loss as a float.
    """
    losses = None
    if wrong.dtype.kind == "f":
        weights = np.ones(len(wrong)) if weights is None else weights
        losses = wrong, weights
        order = np.argsort(confidence)[::-1]
        order = order[weights[order] > 0]
        ends = _run_ends(ranked := confidence[order])
        thresholds = ranked[ends]
        rows = weights[order].cumsum()[ends]
        errors = (weights * wrong)[order].cumsum()[ends]
    elif weights is None:
        # Sorting values is several times faster than sorting their indices.
        ranked = np.sort(confidence)[::-1]
        ends = _run_ends(ranked)
        thresholds = ranked[ends]
        rows = np.flatnonzero(ends) + 1.0
        place = np.searchsorted(thresholds[::-1], np.sort(confidence[wrong]))
        errors = np.bincount(place, minlength=len(rows))[::-1].cumsum(dtype=np.float64)
    else:
        # The sign carries `wrong`, which saves one gather in a random order.
        signed = np.where(wrong, -weights, weights)
        if not weights.all():
            confidence = confidence[weights > 0]
            signed = signed[weights > 0]
        order = np.argsort(confidence)[::-1]
        ranked = confidence[order]
        signed = signed[order]
        ends = _run_ends(ranked)
        thresholds = ranked[ends]
        rows = np.abs(signed).cumsum()[ends]
        errors = np.maximum(-signed, 0.0).cumsum()[ends]
    errors /= rows[-1]
    rows /= rows[-1]
    return Curve(rows, errors, thresholds, losses)


def _run_ends(ranked: NDArray) -> NDArray:
    return np.append(ranked[1:] != ranked[:-1], True)
