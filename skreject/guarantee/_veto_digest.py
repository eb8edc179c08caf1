"""The traits by which a plan recognises its veto.

A plan draws no vetoed row, so its rows cannot show that the veto has gone or has been
loosened. Nor can it hold the veto itself, which may be a lambda.
"""

import dis
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from hashlib import sha256
from typing import Any

from skreject._base.parts import own_veto, reach
from skreject._base.unwrapping import final_estimator
from skreject.wrappers.rater import Rater

# The instructions that hold a constant or a comparison, in any version of Python.
_WITH_VALUES = "LOAD_CONST", "LOAD_SMALL_INT", "COMPARE_OP", "CONTAINS_OP"
# A larger array is data, and no list of settings.
_MOST_CELLS = 100_000

#: Each has a name, and a value that is made of numbers and words.
_Traits = Iterator[tuple[str, Any]]


def digest_vetoes(rater: Rater) -> dict[str, str]:
    """Digest each trait of a rater's veto, and of any inside its classifier."""
    vetoes = [rater.veto, *(own_veto(part) for _, part in reach(rater.classifier))]
    digests = {}
    for number, veto in enumerate(each for each in vetoes if each is not None):
        for name, value in _traits(veto, str(number), ()):
            text = repr(list(_plain_values(value)))
            digests[name] = sha256(text.encode(errors="replace")).hexdigest()
    return digests


def settled(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """Leave out the traits that changed as the veto ran, such as a count of calls."""
    return dict(sorted(before.items() & after.items()))


def _traits(veto: Any, name: str, callers: tuple[Any, ...]) -> _Traits:
    """Yield what a veto's verdicts depend on. Its own name is not among that."""
    if isinstance(veto, partial):
        yield from _traits(veto.func, name, callers)
        yield f"{name} arguments", [veto.args, veto.keywords]
    elif inspect.ismethod(veto):
        yield from _traits(veto.__func__, name, callers)
        yield from _traits(veto.__self__, f"{name} self", callers)
    elif inspect.isfunction(veto):
        yield from _traits_of_function(veto, name, callers)
    elif hasattr(veto, "get_params"):
        yield name, veto
    else:
        yield name, type(veto).__name__
        for key, value in getattr(veto, "__dict__", {}).items():
            yield f"{name}.{key}", value


def _traits_of_function(function: Any, name: str, callers: tuple[Any, ...]) -> _Traits:
    steps = list(dis.get_instructions(function))
    values = [step.argval for step in steps if step.opname in _WITH_VALUES]
    operators = [step.argrepr for step in steps if step.opname == "BINARY_OP"]
    operators = [operator for operator in operators if operator != "[]"]
    yield f"{name} code", [values, operators, function.__code__.co_names]
    yield f"{name} defaults", [function.__defaults__, function.__kwdefaults__]

    used = inspect.getclosurevars(function)
    callers += (function,)
    for key, value in {**used.globals, **used.nonlocals}.items():
        # A library's functions change with its version, and the user's own do not.
        is_own = inspect.isfunction(value) and value.__module__ == function.__module__
        if not is_own:
            yield f"{name}.{key}", value
        elif value not in callers:
            yield from _traits(value, f"{name}.{key}", callers)


def _plain_values(value: Any) -> Iterator[Any]:
    """Yield the numbers and words in a value, and a detector's limit."""
    if inspect.ismodule(value) or inspect.isclass(value):
        return
    if hasattr(value, "tolist") and getattr(value, "size", 0) <= _MOST_CELLS:
        value = value.tolist()
    if isinstance(value, int | float | str):
        yield value
    elif isinstance(value, Mapping):
        yield from _plain_values(sorted(value.items(), key=lambda item: repr(item[0])))
    elif isinstance(value, set | frozenset):
        yield from _plain_values(sorted(value, key=repr))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _plain_values(item)
    elif hasattr(value, "get_params"):
        # Any change that matters moves the limit, and a release may add parameters.
        detector = final_estimator(value)
        yield type(detector).__name__
        yield from _plain_values(getattr(detector, "offset_", None))
