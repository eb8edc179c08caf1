"""From the checked rows of a request to the reply for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.decision import decide, unwrap
from skreject._utils.rows import counted_as, on_rows
from skreject._utils.tables import count_rows
from skreject.serve._arrays import ArrayRows
from skreject.serve._frames import FrameRows

Rows = FrameRows | ArrayRows


@dataclass
class Answer:
    """The best guess for one row. Act on it only if it is accepted."""

    label: Any = None
    accepted: bool = False
    confidence: float | None = None
    reason: str = "uncertain"
    order_next: Any = None


def through_steps(model: Any, form: Rows, rows: list[Any]) -> tuple[Any, Any]:
    """Return the rejector, and the first reading of the rows that reaches it."""
    errors = []
    for build in form.readings(rows):
        try:
            return unwrap(model, build())
        except Exception as error:
            errors.append(error)
    raise errors[0]


def answer(model: Any, form: Rows, rows: list[Any]) -> list[Answer]:
    """Decide the rows that can be decided, and say what the others need first."""
    is_apart = np.zeros(len(rows), dtype=bool)
    if isinstance(form, FrameRows):
        form.refuse_mixed_columns(rows)
        # A null turns a column of integers into floats, which may be read otherwise.
        is_apart[:] = form.inexact_rows(rows)
    answers: dict[int, Answer] = {}
    for numbers in np.flatnonzero(~is_apart), np.flatnonzero(is_apart):
        if numbers.size:
            with counted_as(numbers):
                found = _answer_together(model, form, [rows[k] for k in numbers])
            answers.update(zip(numbers.tolist(), found, strict=True))
    return [answers[number] for number in range(len(rows))]


def _answer_together(model: Any, form: Rows, rows: list[Any]) -> list[Answer]:
    rejector, X = through_steps(model, form, rows)
    orders = _orders(rejector, X)
    answers = [Answer(order_next=order) for order in orders]
    is_ready = np.array([order is None for order in orders])
    if is_ready.any():
        decision = on_rows(lambda ready: decide(rejector, ready), X, is_ready)
        decided = map(
            Answer,
            decision.label.tolist(),
            decision.accepted.tolist(),
            decision.confidence.tolist(),
            decision.reason.tolist(),
        )
        for row, each in zip(np.flatnonzero(is_ready), decided, strict=True):
            answers[row] = each
    return answers


def _orders(rejector: Any, X: Any) -> NDArray:
    if hasattr(rejector, "awaited_features"):
        return np.asarray(rejector.awaited_features(X))
    if hasattr(rejector, "required_stage"):
        return np.asarray(rejector.required_stage(X))
    return np.full(count_rows(X), None)
