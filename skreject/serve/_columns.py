"""A column of a request, and the cells that its dtype cannot hold."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone
from typing import Any, Self

from skreject._base.marker import FAILED
from skreject._utils.cell_types import Description

_NUMBERS = "number", "integer", "boolean"
_NEEDS_FLOATS = "needs floats"


@dataclass(frozen=True, eq=False)
class RequestColumn:
    """A column as `describe_input` has it. Without a dtype it gets the usual one."""

    type: str
    dtype: str | None = None
    #: In pandas: "masked", "arrow", or where a column of strings keeps them.
    storage: str | None = None
    #: Whether integers or booleans may be missing.
    nullable: bool = False
    #: The kinds of missing value that `fit` saw.
    gaps: list[str] = field(default_factory=list)
    #: Among objects, the class of each number, and that of each list.
    scalar: str | None = None
    holder: str = "list"
    #: What a list, a category or an interval is made of.
    item: Any = None
    length: int | None = None
    #: The code of each category, or None if they were not recorded.
    categories: Any = None
    ordered: bool = False
    unit: str = "us"
    zone: str | None = None
    offset: float | None = None
    #: A decimal's precision and scale.
    digits: list[int] | None = None
    #: The value that a sparse column does not store.
    fill: Any = None

    @classmethod
    def of(cls, described: Description) -> Self:
        item = described.get("item")
        fields: dict[str, Any] = described | {"item": item and cls.of(item)}
        return cls(**fields)

    @property
    def is_numeric(self) -> bool:
        return (self.item if self.type == "category" else self).type in _NUMBERS

    @property
    def bits(self) -> int | None:
        """The width of its numbers. Python's own have none."""
        name = self.scalar or self.dtype or "64"
        width = re.search(r"\d+", name)
        return int(width[0]) if width else None

    @property
    def is_unsigned(self) -> bool:
        return (self.scalar or self.dtype or "").lower().startswith("u")

    @property
    def time_zone(self) -> Any:
        if self.offset is None:
            return self.zone
        offset = timedelta(seconds=self.offset)
        is_usual = self.zone in ("", timezone(offset).tzname(None))
        return timezone(offset) if is_usual else timezone(offset, str(self.zone))

    def misfit(self, cell: Any) -> Hashable:
        """Say how a cell would change the column's dtype, or return None if it fits."""
        is_exact = self.type in ("integer", "boolean")
        if cell is None and self.type == "interval" and self.item.type == "integer":
            return _NEEDS_FLOATS
        if cell is None:
            return _NEEDS_FLOATS if is_exact and not self.nullable else None
        if self.type == "category" and (not self.categories or cell in self.categories):
            return None
        if self.is_numeric and cell == FAILED:
            return FAILED
        if self.type == "category":
            return (cell,)  # Its code would depend on any other new category.
        return _NEEDS_FLOATS if is_exact and type(cell) is float else None

    def widened_for(self, misfit: Hashable) -> "RequestColumn":
        """Return the column that holds such cells, as the user's own frame would."""
        if misfit is None:
            return self
        if isinstance(misfit, tuple):
            codes = self.categories | {misfit[0]: len(self.categories)}
            return replace(self, categories=codes)
        if misfit == FAILED:
            return RequestColumn("mixed")
        if self.type == "interval":
            return replace(self, dtype=re.sub(r"u?int\d+", "float64", str(self.dtype)))
        if self.dtype == "object":
            return replace(self, type="number", scalar="float")
        return RequestColumn("number")
