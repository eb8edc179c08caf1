"""How many more labels a bound that failed would take. It is advice, and no test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skreject.guarantee._design import Design
from skreject.guarantee._theorem import count_from, rows_needed
from skreject.guarantee.planning.forecast import Bands, Tuning, learn_error_rates

_N_WORLDS = 256
# In a test that is yet to be designed, a start holds about this part of the budget.
_START = 0.5
# Further labels are counted on to pass in this share of the worlds where any would.
_ENOUGH = 0.7
# If those are a smaller share of all worlds, no number of labels is worth trying.
_LEAST_HOPE = 0.25
# The numbers of labels that are tried, as multiples of those that there are.
_MULTIPLES = 0.2 * 1.25 ** np.arange(50)
#: More labels than these count as no number at all.
MOST_LABELS = 100_000


class Supply(NamedTuple):
    """Where more labels would come from."""

    #: A random sample of the rows.
    rows: Tuning
    #: How many rows there are to label, in all.
    size: float
    #: Whether the labels can be drawn from above any cut-off.
    has_cut_offs: bool
    #: Whether the test goes on, with the starts and the labels that it has.
    keeps_labels: bool
    #: How many times the p-value of one test a look would have.
    price: float


class Shortfall(NamedTuple):
    #: The labels to add, or None if no number is likely to do.
    n_labels: int | None
    #: The chance that some number would do.
    hope: float = 1.0


def of_floor(design: Design, n_own: int, n_labels: int, price: float) -> Shortfall:
    """A floor fails only for want of rows, of which `n_own` have labels."""
    n_needed = rows_needed(design.level, design.budget / price)
    # Two standard errors allow for a sample with few such rows.
    n_wanted = n_needed + 2 * np.sqrt(n_needed * (1 - n_own / n_labels))
    return Shortfall(_rounded(max(n_wanted / max(n_own, 1) - 1, 0.1) * n_labels))


def of_risk(
    design: Design, own: Tuning, labelled: Tuning, n_labels: int, supply: Supply
) -> Shortfall:
    """`own` are the supply's rows that the bound speaks of, as `labelled` all are."""
    if not own.score.size:
        return Shortfall(None, 0.0)
    bands = Bands.place(own.score, -np.inf)
    rng = np.random.default_rng(0)
    rates = learn_error_rates(bands, own, labelled, design.level, _N_WORLDS, rng)
    coverage = bands.widths.cumsum()
    risks = (rates * bands.widths).cumsum(axis=1) / coverage

    # These are the shares of the supply, and of a round, that each band's stream gets.
    n_rows = len(supply.rows.score)
    share = coverage * len(own.score) / n_rows
    above = count_from(supply.rows.score, bands.thresholds) / n_rows
    yields = share / np.maximum(above, share) if supply.has_cut_offs else share

    n_had = count_from(labelled.score, bands.thresholds)
    is_wrong = labelled.code != labelled.truth
    n_wrong = count_from(labelled.score[is_wrong], bands.thresholds)
    if not supply.keeps_labels:
        n_had = n_wrong = np.zeros_like(n_had)
    sizes = _MULTIPLES * n_labels
    sizes = sizes[sizes <= MOST_LABELS]
    bought = sizes + (0 if supply.keeps_labels else n_labels)
    n_added = np.minimum(bought[:, None] * yields, supply.size * share - n_had)
    n_added = n_added.clip(min=0)[:, None]
    luck = rng.normal(size=(_N_WORLDS, 1))
    n_errors = n_added * risks + luck * np.sqrt(n_added * risks * (1 - risks))
    budgets = _budgets(design, bands, supply) / supply.price
    passes = _passes(n_wrong + n_errors.clip(min=0), n_had + n_added, design, budgets)

    # The labels can be aimed at only one band, and before its error rate is known.
    chances = passes.mean(axis=1).max(axis=1)
    hope = float(chances.max(initial=0))
    if hope < _LEAST_HOPE:
        return Shortfall(None, hope)
    return Shortfall(_rounded(sizes[np.argmax(chances >= _ENOUGH * hope)]), hope)


def _budgets(design: Design, bands: Bands, supply: Supply) -> NDArray:
    """Return the budget of the best start in each band, or 0 if it has none."""
    if not (supply.keeps_labels and design.is_tested):
        return np.full(len(bands.ends), _START * design.budget)
    budgets = np.zeros(len(bands.ends))
    band = np.searchsorted(-bands.thresholds, -design.candidates)
    np.maximum.at(budgets, band, design.shares)
    return budgets


def _passes(
    n_errors: NDArray, n_rows: NDArray, design: Design, budgets: NDArray
) -> NDArray:
    """Use the normal approximation, after a root that steadies the variance."""
    margin = ndtri(budgets) * np.sqrt(1 - design.level) / 2
    most = np.sqrt(design.level * n_rows) + margin
    has_enough = (1 - design.level) ** n_rows <= budgets
    return np.asarray(has_enough & (np.sqrt(n_errors + 0.5) <= most))


def _rounded(n_labels: float) -> int:
    """Round up to two digits."""
    step = 10 ** max(int(np.log10(max(n_labels, 1))) - 1, 1)
    return int(np.ceil(n_labels / step) * step)
