"""What a client is told when the model raises. Its own text may hold secrets."""

import logging
import traceback
from typing import Any

from sklearn.exceptions import NotFittedError

from skreject._utils.rows import is_about_rows
from skreject.purchases import PurchaseError
from skreject.serve._answers import answer
from skreject.serve._model import ServedModel
from skreject.serve._replies import Refusal

LOG = logging.getLogger("skreject.serve")
# These check their input, and refuse it with a ValueError or a TypeError.
_CHECKING = {"skreject", "sklearn", "lightgbm", "xgboost"}
# These raise on behalf of whoever calls them.
_BENEATH = {"numpy", "scipy", "pandas", "polars", "pyarrow", "narwhals"}


def server_fault(error: BaseException) -> Refusal:
    """Log an error for which the request is not to blame."""
    LOG.error("A request failed.", exc_info=error)
    if isinstance(error, PurchaseError):
        message = "A result could not be bought. The server's log has the cause."
        return Refusal.of(503, message)
    return Refusal.of(500, "The model failed. The server's log has the cause.")


def explain(error: BaseException, served: ServedModel, rows: list[Any]) -> Refusal:
    """Return the reply to rows on which the model has raised this error."""
    if isinstance(error, Refusal):
        return error
    if is_about_rows(error):
        return Refusal.of(422, str(error), "rows")
    if not _refuses_input(error):
        return server_fault(error)
    LOG.warning("The model refused a request: %r", error)
    place = [] if served.can_spend else [_first_bad_row(served, rows)]
    message = (
        "The model cannot take this. The usual causes are a null, a new category and a "
        "number that is far too large. The server's log has the model's own message."
    )
    return Refusal.of(422, message, "rows", *place)


def _refuses_input(error: BaseException) -> bool:
    if isinstance(error, PurchaseError | NotFittedError):
        return False
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in frames)
    packages = [module.partition(".")[0] for module in modules]
    raiser = next(each for each in reversed(packages) if each not in _BENEATH)
    return isinstance(error, ValueError | TypeError) and raiser in _CHECKING


def _first_bad_row(served: ServedModel, rows: list[Any]) -> int:
    start, end = 0, len(rows)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            answer(served, rows[start:middle], proba=False)
            start = middle
        except Exception:
            end = middle
    return start
