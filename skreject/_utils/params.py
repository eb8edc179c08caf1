"""Checks of parameter values, with errors that name the parameter.

Each takes the parameter's name and its value. An estimator lists one for each of its
parameters in the table `_parameter_rules`.
"""

import math
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

Rule = Callable[[str, Any], Any]


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Both, as in scikit-learn."""


def refuse(name: str, expected: str, value: Any, hint: str = "") -> ParameterError:
    """Build the error for a bad parameter."""
    return ParameterError(f"{name} must be {expected}, got {value!r}. {hint}".strip())


def rule(check: Callable[..., Any], *limits: Any, **options: Any) -> Rule:
    """Fix the arguments that a check takes after the name and the value."""
    return lambda name, value: check(name, value, *limits, **options)


def optional(check: Callable[..., Any], *limits: Any, **options: Any) -> Rule:
    """As `rule`, but None passes too."""
    return lambda name, value: value is None or check(name, value, *limits, **options)


def check_parameters(estimator: Any) -> None:
    """Apply an estimator's rules that tie parameters together, and then its table."""
    if hasattr(estimator, "_check_combinations"):
        estimator._check_combinations()
    for name, check in estimator._parameter_rules.items():
        check(name, getattr(estimator, name))


def is_real(value: Any) -> bool:
    """Tell whether the value is a number and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_integer(value: Any) -> bool:
    """Tell whether the value is an integer and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_real(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    ends: str = "[]",
    hint: str = "",
) -> float:
    """Return a finite number in a range, whose `ends` are written as "(]"."""
    if is_real(value) and math.isfinite(value):
        above = value >= low if ends[0] == "[" else value > low
        below = value <= high if ends[1] == "]" else value < high
        if above and below:
            return float(value)
    lower = f"{'at least' if ends[0] == '[' else 'above'} {low:g}"
    upper = f"{'at most' if ends[1] == ']' else 'below'} {high:g}"
    if low == -math.inf:
        expected = "a finite number"
    elif high == math.inf:
        expected = f"a finite number, {lower}"
    elif ends == "()":
        expected = f"between {low:g} and {high:g}"
    else:
        expected = f"a number, {lower} and {upper}"
    raise refuse(name, expected, value, hint)


def check_positive(name: str, value: Any) -> float:
    """Return a finite number above zero."""
    return check_real(name, value, 0, ends="()")


def check_integer(name: str, value: Any, low: int) -> int:
    """Return an integer that is at least `low`."""
    if not is_integer(value) or value < low:
        raise refuse(name, f"an integer, at least {low}", value)
    return int(value)


def check_option(name: str, value: Any, options: Collection[str | None]) -> None:
    """Require one of a few strings, or None if it is among them."""
    if not (value is None or isinstance(value, str)) or value not in options:
        raise refuse(name, f"one of {', '.join(map(repr, options))}", value)


def check_flag(name: str, value: Any) -> None:
    """Require a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise refuse(name, "True or False", value)


def check_verbose(name: str, value: Any) -> None:
    """Require a boolean or a level."""
    if not isinstance(value, bool | np.bool_):
        check_integer(name, value, 0)


def check_n_jobs(name: str, value: Any) -> None:
    """Require what joblib takes."""
    if value is not None and (not is_integer(value) or value == 0):
        raise refuse(name, "None or an integer other than 0", value)


def _draw(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


# Seeding a RandomState is slow beside a small fit, and all folds have the same seed.
_draw_for_integer = lru_cache(maxsize=128)(_draw)


def draw_seed(random_state: Any) -> int:
    """Draw the one seed that a fit derives all its randomness from."""
    draw = _draw_for_integer if is_integer(random_state) else _draw
    try:
        return draw(random_state)
    except ValueError:
        expected = "None, an integer in [0, 2**32) or a RandomState"
        raise refuse("random_state", expected, random_state) from None


def check_cost(name: str, cost: Any) -> float:
    """Return the cost of a rejection, on the scale where an error costs 1."""
    hint = "It is the cost of a rejection divided by the cost of an error."
    return check_real(name, cost, 0, 1, hint=hint)


def check_bound(name: str, bound: Any) -> None:
    """Require a share, or a dict that gives classes a share or None."""
    if not isinstance(bound, Mapping):
        check_real(name, bound, 0, 1, ends="()", hint="Or give a dict, by class.")
        return
    for label, level in bound.items():
        optional(check_real, 0, 1, ends="()")(f"{name}[{label!r}]", level)


def check_hinge_level(cost: Any, theta: Any) -> float:
    """Return the level that a kernel machine runs at: theta, or else cost."""
    name, level = ("cost", cost) if theta is None else ("theta", theta)
    hint = "At 0.5 or more, rejecting never pays in an SVM's two-class problems."
    if theta is None:
        hint += " To be scored at another cost, also set theta in that range."
    return check_real(name, level, 0, 0.5, ends="()", hint=hint)
