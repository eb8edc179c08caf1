"""The words that say why a row was vetoed, such as "income: missing"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.repeats import count_earlier
from skreject._utils.tables import headers

# A detail is one line for a person, so it names no more columns than this.
MOST_COLUMNS = 3
_LONGEST_VALUE = 60


class SelfExplaining:
    """An outlier detector that can say why it flags a row."""

    def _explain_flagged(self, X: Any, names: list[Any]) -> NDArray:
        """Return a text for each row, all of which are flagged."""
        raise NotImplementedError


def no_details(n_rows: int) -> NDArray:
    """Return an empty text for each row."""
    return np.full(n_rows, "", dtype=object)


def name_column(name: Any) -> str:
    """Return a column's name as it is, and a position or a number as "column 3"."""
    return name if isinstance(name, str) else f"column {name}"


def name_columns(X: Any, names: list[Any], n_columns: int) -> NDArray:
    """Return the headers of X, or else these names, or else the positions."""
    if len(names) != n_columns:
        names = list(range(n_columns))
    return np.array(list(map(name_column, headers(X) or names)), dtype=object)


def names_after(transformers: tuple[Any, ...], names: list[Any]) -> list[Any]:
    """Return what some fitted steps call their output, or nothing if one cannot say."""
    for step in transformers:
        given = None if hasattr(step, "feature_names_in_") or not names else names
        try:
            names = list(step.get_feature_names_out(given))
        except (AttributeError, TypeError, ValueError):
            return []
    return names


def quote(value: Any) -> str:
    """Write a user's cell on one short line."""
    text = repr(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def join_by_row(n_rows: int, rows: NDArray, phrases: NDArray) -> NDArray:
    """Return a text for each row, from the first few phrases that are about it."""
    details = no_details(n_rows)
    rank = count_earlier(rows)
    details[rows[rank == 0]] = phrases[rank == 0]
    for place in range(1, MOST_COLUMNS):
        details[rows[rank == place]] += "; " + phrases[rank == place]
    n_more = np.bincount(rows, minlength=n_rows) - MOST_COLUMNS
    more = [f"; and {count} more" for count in n_more[n_more > 0].tolist()]
    details[n_more > 0] += np.array(more, dtype=object)
    return details
