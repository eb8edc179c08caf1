"""Warnings about the results that a fit has learned from."""

import re

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency

from skreject._utils.inputs import listing
from skreject._utils.tables import Kind, plain
from skreject._utils.warn import warn
from skreject.explore._budget import Spending
from skreject.explore._source import Source
from skreject.purchases.cells import has_gaps, words_and_numbers

# The chance of a warning in a fit whose gaps are at random.
_FALSE_ALARM = 1e-3
# On many rows any difference is significant. One under ten points does little harm.
_NOTABLE_DIFFERENCE = 0.1


def warn_of_doubtful_results(source: Source, ledger: Spending, y: NDArray) -> None:
    """Look over each candidate's results, in the rows that were paid for."""
    for candidate, n_bought in enumerate(ledger.rows):
        if not n_bought:
            continue
        rows = ledger.order[:n_bought]
        name = source.layout.names[candidate]
        cells = source.cells(candidate, rows)
        for column, kind in zip(cells.T, source.kinds[candidate], strict=True):
            _warn_of_a_mixed_column(name, column, kind)
        # What fails at an oracle will fail alike in service, so that misleads nobody.
        if source.layout.positions is not None:
            level = _FALSE_ALARM / len(ledger.rows)
            _warn_of_telling_gaps(name, has_gaps(cells), y[rows], level)


def _warn_of_a_mixed_column(name: object, column: NDArray, kind: Kind) -> None:
    words, numbers = words_and_numbers(column)
    if kind == "text" and words and numbers:
        warn(
            f"Candidate {name!r} is read as text, though {len(numbers)} of its results "
            "are numbers. If it is a measurement, give numbers, and NaN for a failure. "
            "If it is a grade, give it a categorical dtype."
        )
    values = sorted({word for word in words if re.match(r"\W*\d", word)})
    if kind == "number" and values:
        warn(
            f"Candidate {name!r} is read as numbers, so results such as "
            f"{listing(values, 3)} count as failed. If they are values, turn them into "
            "numbers, or give the column a categorical dtype."
        )


def _warn_of_telling_gaps(
    name: object, is_gap: NDArray, y: NDArray, level: float
) -> None:
    classes, codes = np.unique(y, return_inverse=True)
    sizes = np.bincount(codes)
    gaps = np.bincount(codes, is_gap)
    shares = gaps / sizes
    if np.ptp(shares) < _NOTABLE_DIFFERENCE:
        return
    if chi2_contingency([gaps, sizes - gaps]).pvalue < level:
        most = shares.argmax()
        least = shares.argmin()
        warn(
            f"The gaps in candidate {name!r} go with the label: it is missing in "
            f"{shares[most]:.0%} of class {plain(classes[most])!r}, and in "
            f"{shares[least]:.0%} of class {plain(classes[least])!r}. If it was never "
            "ordered in those rows, the layers learn from whom somebody chose to test, "
            "and neither they nor a backtest will hold for new rows. on_missing is for "
            "results that failed. Give an oracle, which buys only the gaps."
        )
