"""What the server sends back. Only text that is written here or in our own errors."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

from fastapi import Response
from pydantic_core import to_json

from skreject._utils.tables import plain

Label = str | bool | int | float
# These keep a refusal small, however large the request was.
_MOST_PROBLEMS = 20
_LONGEST_MESSAGE = 500
_LONGEST_NAME = 100


@dataclass(kw_only=True)
class Answer:
    """The reply for one row. `label` is null unless the row is accepted."""

    id: str | int | None
    label: Label | None
    best_guess: Label | None
    accepted: bool
    confidence: float | None
    reason: Literal["", "uncertain", "veto", "waiting"]
    detail: str
    order_next: str | int | None
    model: str
    proba: dict[str, float | None] | None


@dataclass
class Complaint:
    """What is wrong, and where in the request."""

    loc: list[str | int]
    msg: str


@dataclass
class Complaints:
    """The body of every reply but a success."""

    detail: list[Complaint]


class Refusal(Exception):
    """A request that gets no answers, for a reason that its client may be told."""

    def __init__(self, status: int, problems: list[Complaint]) -> None:
        super().__init__("; ".join(f"{p.loc[1:]}: {p.msg}" for p in problems[:3]))
        self.status = status
        self.problems = problems

    @classmethod
    def of(cls, status: int, message: str, *place: str | int) -> Self:
        return cls(status, [Complaint(["body", *place], message)])

    def reply(self) -> Response:
        detail = []
        for problem in self.problems[:_MOST_PROBLEMS]:
            place = [
                p[:_LONGEST_NAME] if isinstance(p, str) else p for p in problem.loc
            ]
            detail.append({"loc": place, "msg": problem.msg[:_LONGEST_MESSAGE]})
        # Unlike pydantic, this can write the lone surrogates that a request may hold.
        body = json.dumps({"detail": detail})
        return Response(body, self.status, media_type="application/json")


def reply_with(content: Any) -> Response:
    """Write JSON, which has no infinity or NaN. Those become null."""
    body = to_json(content, inf_nan_mode="null", fallback=_writable)
    return Response(body, media_type="application/json")


def _writable(value: Any) -> Any:
    return str(value) if plain(value) is value else plain(value)
