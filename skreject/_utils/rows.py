"""Errors that name rows as the caller counts them, however deep they are raised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from skreject._utils.inputs import listing
from skreject._utils.tables import take_rows

Error = TypeVar("Error", bound=Exception)
Result = TypeVar("Result")
# The attribute in which an error carries the parts of its message.
_PARTS = "_message_parts"


def about_rows(kind: type[Error], before: str, rows: NDArray, after: str) -> Error:
    """Return an error whose message has the rows' numbers between two texts."""
    error: Any = kind()
    _write(error, before, rows, after)
    return error


def is_about_rows(error: BaseException) -> bool:
    """Tell whether `about_rows` made this error, so that its text is all our own."""
    return _PARTS in vars(error)


def _write(error: Any, before: str, rows: NDArray, after: str) -> None:
    error.args = (before + listing(np.sort(rows)) + after,)
    vars(error)[_PARTS] = before, rows, after


@contextmanager
def counted_as(numbers: NDArray) -> Iterator[None]:
    """Work on some of the rows. An error about them gets their numbers in the whole."""
    try:
        yield
    except Exception as error:
        if (rows := _rows_named(error, len(numbers))).size:
            before, _, after = vars(error)[_PARTS]
            _write(error, before, numbers[rows], after)
        raise


def _rows_named(error: Exception, n_rows: int) -> NDArray:
    _, rows, _ = vars(error).get(_PARTS, ("", np.arange(0), ""))
    # A user's own code may have raised it about quite other rows.
    return np.asarray(rows if rows.max(initial=0) < n_rows else rows[:0])


def without_bad_rows(
    work: Callable[[NDArray], Result], rows: NDArray
) -> tuple[NDArray, Result | None]:
    """Repeat some cheap work on fewer rows, until no error names any of them.

    Return the rows that are left, and the result if there are any.
    """
    while rows.size:
        try:
            return rows, work(rows)
        except ValueError as error:
            if not (bad := _rows_named(error, len(rows))).size:
                raise
            rows = np.delete(rows, bad)
    return rows, None


def on_rows(function: Callable[[Any], Result], X: Any, mask: NDArray) -> Result:
    """Call a function on the marked rows of X, which is not copied if all are."""
    if mask.all():
        return function(X)
    rows = np.flatnonzero(mask)
    with counted_as(rows):
        return function(take_rows(X, rows))
