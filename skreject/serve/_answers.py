"""From checked rows to the reply for each."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context

from skreject._base.decision import decide_after
from skreject._base.unwrapping import transform
from skreject._utils.rows import counted_as, on_rows
from skreject._utils.tables import count_rows
from skreject.cascade.receipts import keeping_receipts
from skreject.serve._model import ServedModel
from skreject.serve._replies import Answer, Refusal

# Each kind of row takes a call of the model.
_MOST_KINDS = 1000


def answer(served: ServedModel, rows: list[Any], *, proba: bool) -> list[Answer]:
    """Decide the rows that can be decided, and say what the others need first.

    A null turns a column of integers into floats, which a step may read otherwise. So
    only rows that have the same dtypes go through the model together.
    """
    kinds = defaultdict(list)
    for number, kind in enumerate(map(served.form.kind_of, rows)):
        kinds[kind].append(number)
    if len(kinds) > _MOST_KINDS:
        message = (
            f"The rows have over {_MOST_KINDS:,} patterns of new categories, and of "
            "nulls among integers or booleans. Send fewer rows in a request."
        )
        raise Refusal.of(422, message, "rows")

    answers: dict[int, Answer] = {}
    with config_context(transform_output=served.transform_output):
        for numbers in kinds.values():
            with counted_as(np.array(numbers)), keeping_receipts():
                X = served.form.build([rows[number] for number in numbers])
                found = _answer_together(served, transform(served.steps, X), proba)
            answers.update(zip(numbers, found, strict=True))
    return [answers[number] for number in range(len(rows))]


def _answer_together(served: ServedModel, X: Any, proba: bool) -> list[Answer]:
    orders = _orders(served.rejector, X)
    is_ready = np.array([order is None for order in orders])
    decided: Iterator[Answer] = iter([])
    if is_ready.any():
        decided = iter(
            on_rows(lambda ready: _decide(served, ready, proba), X, is_ready)
        )
    return [
        next(decided) if order is None else _waiting(served, order) for order in orders
    ]


def _orders(rejector: Any, X: Any) -> NDArray:
    """Say what each row needs. X is used again, and a step may change it in place."""
    if hasattr(rejector, "awaited_features"):
        return np.asarray(rejector.awaited_features(deepcopy(X)))
    if hasattr(rejector, "required_stage"):
        return np.asarray(rejector.required_stage(deepcopy(X)))
    return np.full(count_rows(X), None)


def _waiting(served: ServedModel, order: Any) -> Answer:
    return Answer(
        id=None,
        label=None,
        best_guess=None,
        accepted=False,
        confidence=None,
        reason="waiting",
        detail="",
        order_next=order,
        model=served.fingerprint,
        proba=None,
    )


def _decide(served: ServedModel, X: Any, proba: bool) -> list[Answer]:
    decision = decide_after(served.steps, served.rejector, deepcopy(X) if proba else X)
    shares: list[Any] = [None] * len(decision)
    if proba:
        classes = served.rejector.classes_.tolist()
        table = served.rejector.predict_proba(X).tolist()
        shares = [dict(zip(classes, row, strict=True)) for row in table]
    return [
        Answer(
            id=None,
            label=row.label if row.accepted else None,
            best_guess=row.label,
            accepted=row.accepted,
            confidence=row.confidence,
            reason=row.reason,
            detail=row.detail,
            order_next=None,
            model=served.fingerprint,
            proba=own,
        )
        for row, own in zip(decision, shares, strict=True)
    ]
