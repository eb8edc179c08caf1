"""Refusing results that a fit could misread."""

import re

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency

from skreject._base.marker import FAILED
from skreject._utils.inputs import listing
from skreject._utils.tables import Kind, plain
from skreject.purchases import PurchaseError
from skreject.purchases.cells import words_and_numbers

# The chance of a refusal in a fit whose gaps are at random.
_FALSE_ALARM = 1e-3
# On many rows any difference is significant. One under ten points does little harm.
_NOTABLE_DIFFERENCE = 0.1


def refuse_mixed_column(name: object, column: NDArray, kind: Kind) -> None:
    """Refuse numbers among words, and words among numbers that look like values."""
    words, numbers = words_and_numbers(column)
    if kind == "text" and words and numbers:
        raise PurchaseError(
            f"Candidate {name!r} is mostly text, though {len(numbers)} of its results "
            f'are numbers. If it is a measurement, give numbers, and "{FAILED}" for a '
            "failure. If it is a grade, give it a categorical dtype."
        )
    values = sorted({word for word in words if re.match(r"\W*\d", word)})
    if kind == "number" and values:
        raise PurchaseError(
            f"Candidate {name!r} is mostly numbers, but has results such as "
            f"{listing(values, 3)}. If they are values, turn them into numbers, or "
            f'give the column a categorical dtype. If they failed, write "{FAILED}".'
        )


def refuse_telling_gaps(
    name: object, is_gap: NDArray, y: NDArray, n_tests: int
) -> None:
    """Refuse empty cells that go with the label, as one of so many such tests."""
    classes, codes = np.unique(y, return_inverse=True)
    sizes = np.bincount(codes)
    gaps = np.bincount(codes, is_gap)
    shares = gaps / sizes
    if np.ptp(shares) < _NOTABLE_DIFFERENCE:
        return
    if chi2_contingency([gaps, sizes - gaps]).pvalue < _FALSE_ALARM / n_tests:
        most = shares.argmax()
        least = shares.argmin()
        raise PurchaseError(
            f"The gaps in candidate {name!r} go with the label: it is missing in "
            f"{shares[most]:.0%} of class {plain(classes[most])!r}, and in "
            f"{shares[least]:.0%} of class {plain(classes[least])!r}. If it was never "
            "ordered in those rows, the layers would learn from whom somebody chose to "
            "test. Give an oracle, which buys only the gaps. If those tests did fail, "
            f'write "{FAILED}".'
        )
