"""A digest by which a plan recognises its veto.

A plan draws no vetoed row, so its rows cannot show that the veto has gone or has been
loosened. Nor can it hold the veto itself, which may be a lambda.
"""

import dis
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from hashlib import sha256
from typing import Any

from skreject._core.decision import final_estimator
from skreject._core.parts import own_veto, reach
from skreject._core.tables import plain
from skreject.wrappers._rater import Rater

_LOADS_OF_CONSTANTS = "LOAD_CONST", "LOAD_SMALL_INT"


def digest_vetoes(rater: Rater) -> str:
    """Return a digest of a rater's own veto, and of those inside its classifier."""
    vetoes = [rater.veto, *(own_veto(part) for _, part in reach(rater.classifier))]
    traits = [list(_traits(veto)) for veto in vetoes if veto is not None]
    return sha256(repr(traits).encode()).hexdigest()


def _traits(veto: Any) -> Iterator[Any]:
    """Yield what a veto's verdicts depend on. Its own name is not among that."""
    if isinstance(veto, partial):
        yield from _traits(veto.func)
        yield from _settings([veto.args, veto.keywords])
    elif inspect.ismethod(veto):
        yield from _traits(veto.__func__)
        yield from _traits(veto.__self__)
    elif inspect.isfunction(veto):
        steps = dis.get_instructions(veto)
        yield from _settings(
            [s.argval for s in steps if s.opname in _LOADS_OF_CONSTANTS]
        )
        yield from veto.__code__.co_names
        used = inspect.getclosurevars(veto)
        yield from _settings([veto.__defaults__, veto.__kwdefaults__])
        yield from _settings([used.nonlocals, used.globals])
    else:
        yield type(veto).__name__
        is_estimator = hasattr(veto, "get_params")
        yield from _settings(veto if is_estimator else getattr(veto, "__dict__", None))


def _settings(value: Any) -> Iterator[Any]:
    """Yield the numbers and words in a value, and a detector's limit."""
    value = plain(value)
    if isinstance(value, int | float | str):
        yield value
    elif isinstance(value, Mapping):
        yield from _settings([value[key] for key in sorted(value, key=repr)])
    elif isinstance(value, set | frozenset):
        yield from _settings(sorted(value, key=repr))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _settings(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        # Any change that matters moves the limit, and a release may add parameters.
        detector = final_estimator(value)
        yield type(detector).__name__
        yield from _settings(getattr(detector, "offset_", None))
