"""Bringing a pickled object up to date, in one step for each release since its own.

A step changes the object's attributes before they are set. The objects inside it have
had their steps by then. Formats 1 to 3 carry no number, so they take every step, and
the first two steps add only what is lacking.
"""

from typing import Any

from skreject._migrations import _to_format_2, _to_format_3, _to_format_4
from skreject._utils.stored import FORMAT

_STEPS = {2: _to_format_2.STEPS, 3: _to_format_3.STEPS, 4: _to_format_4.STEPS}


def upgrade(kind: type, state: dict[str, Any], number: int | None) -> None:
    """Turn the attributes of an object of this format into those of a current one."""
    number = number or 1
    if number > FORMAT:
        raise ValueError(
            f"This {kind.__name__} was stored in format {number}, and this skreject "
            f"reads up to {FORMAT}. Upgrade skreject."
        )
    for target in range(number + 1, FORMAT + 1):
        for base, step in _STEPS[target]:
            if issubclass(kind, base):
                step(state)
