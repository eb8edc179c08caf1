"""Reading the body of a request, and the limits that keep it small."""

import json
import math
from typing import Annotated, Any, NamedTuple, NotRequired

import jiter
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from skreject.serve._forms import Rows
from skreject.serve._frames import closed_object
from skreject.serve._replies import Complaint, Refusal

BODY = '{"rows": [row, ...]}'
MOST_ROWS = 10_000
MOST_BYTES = 32 * 2**20
# An empty list takes three bytes of a body, and twenty times that of memory.
_MOST_BRACKETS = 1_000_000
_LONGEST_ID = 200


class Query(NamedTuple):
    """A request whose cells have been checked."""

    rows: list[Any]
    ids: list[Any] | None = None
    proba: bool = False


def _refuse_proba(is_asked: bool) -> bool:
    if is_asked:
        raise ValueError("this model gives no probabilities, so leave proba out")
    return is_asked


_OnlyFalse = Annotated[
    bool, AfterValidator(_refuse_proba), Field(json_schema_extra={"const": False})
]


def request_type(form: Rows, *, has_proba: bool) -> TypeAdapter:
    """Return what checks the JSON of a request."""
    size = Field(min_length=1, max_length=MOST_ROWS, fail_fast=True)
    name: Any = Annotated[str, Field(max_length=_LONGEST_ID)] | int
    fields: dict[str, Any] = {
        "rows": Annotated[list[form.row_type()], size],  # type: ignore[misc]
        "ids": NotRequired[Annotated[list[name], size] | None],
        "proba": NotRequired[bool if has_proba else _OnlyFalse],
    }
    return TypeAdapter(closed_object("Request", fields))


def read_query(body: bytes, checker: TypeAdapter, form: Rows) -> Query:
    """Return what a request asks for, or raise a `Refusal`."""
    try:
        query = Query(**checker.validate_python(_parse(body)))
    except ValidationError as error:
        raise Refusal(422, _problems_in(error, form)) from None
    if query.ids is not None and len(query.ids) != len(query.rows):
        message = f"There are {len(query.ids)} ids for {len(query.rows)} rows."
        raise Refusal.of(422, message, "ids")
    return query


def _parse(body: bytes) -> Any:
    is_long = len(body) > _MOST_BRACKETS
    if is_long and body.count(b"[") + body.count(b"{") > _MOST_BRACKETS:
        message = f"The body has over {_MOST_BRACKETS:,} brackets. Send fewer rows."
        raise Refusal.of(413, message)
    try:
        text = body.decode(json.detect_encoding(body))
        return jiter.from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError as error:
        raise Refusal.of(422, f"The body is not valid JSON: {error}") from None


def _problems_in(error: ValidationError, form: Rows) -> list[Complaint]:
    """Name each bad field once, without its value, which may be large."""
    problems: dict[tuple[Any, ...], Complaint] = {}
    for found in error.errors(include_url=False):
        place = found["loc"][:3]
        # pydantic names the members of a union as if they were fields.
        has_fields = form.has_names and place[:1] == ("rows",)
        if len(place) == 3 and isinstance(place[2], str) and not has_fields:
            place = place[:2]
        message = found["msg"]
        if isinstance(found["input"], float) and math.isnan(found["input"]):
            message = "JSON has no NaN. Send null for a missing value."
        if not place and found["type"] == "dict_type":
            message = f"The body must be an object such as {BODY}."
        problems.setdefault(place, Complaint(["body", *place], message))
    return list(problems.values())
