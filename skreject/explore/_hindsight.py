"""Steadier losses for a chain of layers, from what its best layer believes.

A few hundred labels hardly tell whether a test is worth its price. But the layer that
knows most gives each row probabilities, and the loss to expect under those varies far
less than the loss at the one label that was drawn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Verdict
from skreject._base.loss import rejection_loss
from skreject._utils.sample import Sample
from skreject.calibration.fitting import as_calibrated
from skreject.explore._trial import Evaluator

# These are rules of thumb, whose effect `benchmarks/priced_tests.py` measures.

# The beliefs weigh as much as so many labels, so that on a large set the labels decide.
_BELIEF_ROWS = 1000
# A layer knows more than the first if its log-likelihood is higher by this much. The
# best of several useless candidates seldom gets that far.
_CLEAR_LEAD = 4.0


class CalibratedTrial(NamedTuple):
    """A layer's trial, with calibrated probabilities. They are NaN if it has none."""

    trial: Verdict
    proba: NDArray
    #: Minus the log of the probability that each row's own label got.
    surprise: NDArray

    @classmethod
    def of(
        cls, trial: Verdict, codes: NDArray, n_classes: int, sample: Sample
    ) -> "CalibratedTrial":
        proba = np.full((len(codes), n_classes), np.nan)
        if trial.scores is not None:
            rated = np.isfinite(trial.confidence)
            proba[rated] = as_calibrated(
                trial.scores[rated], codes[rated], sample.take(rated)
            )
        given = proba[np.arange(len(codes)), codes]
        return cls(trial, proba, -np.log(given.clip(min=1e-15)))


def _leads(
    chain: Sequence[CalibratedTrial], rows: NDArray, sample: Sample
) -> NDArray | None:
    """Return each layer's lead in log-likelihood over the first, if it is clear."""
    surprise = np.array([layer.surprise[rows] for layer in chain])
    if not (known := np.isfinite(surprise).all(axis=0)).any():
        return None
    sample = sample.take(rows[known])
    mean = np.average(surprise[:, known], axis=1, weights=sample.weight)
    leads = (mean[0] - mean) * sample.n_groups
    return np.where(leads < _CLEAR_LEAD, 0.0, leads)


def may_know_more(
    chain: Sequence[CalibratedTrial], rows: NDArray, sample: Sample
) -> bool:
    """Tell whether a later layer beats the first, or if probabilities cannot say."""
    leads = _leads(chain, rows, sample)
    return leads is None or bool(leads.any())


def steady_losses(
    chain: Sequence[CalibratedTrial],
    rows: NDArray,
    sample: Sample,
    evaluator: Evaluator,
) -> list[NDArray]:
    """Return what these rows lose if they stop at each layer, in turn."""
    leads = _leads(chain, rows, sample)
    best = chain[0 if leads is None else int(leads.argmax())].proba[rows]
    known = np.isfinite([layer.surprise[rows] for layer in chain]).all(axis=0)
    expected = (
        1 - best if evaluator.cost_matrix is None else best @ evaluator.cost_matrix
    )
    share = _BELIEF_ROWS / (_BELIEF_ROWS + sample.take(rows).n_groups)
    losses = []
    for trial in (layer.trial.take(rows) for layer in chain):
        believed = expected[np.arange(len(rows)), trial.code]
        wrong = share * believed + (1 - share) * trial.wrong
        wrong = np.where(known, wrong, trial.wrong)
        losses.append(rejection_loss(wrong, trial.chance, evaluator.cost))
    return losses
