"""What the steps of all formats are made of."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

#: The attributes of an object that is being loaded.
State = dict[str, Any]
Step = Callable[[State], None]
#: Each step, after the class whose objects take it. They are taken in this order.
Steps = list[tuple[type, Step]]


def adds(**values: Any) -> Step:
    """Return the step that gives an object those of these attributes that it lacks."""

    def step(state: State) -> None:
        for name, value in values.items():
            state.setdefault(name, deepcopy(value))

    return step


def if_fitted(step: Step) -> Step:
    """Return the same step, for estimators that have been fitted."""

    def guarded(state: State) -> None:
        if any(name.endswith("_") and not name.startswith("_") for name in state):
            step(state)

    return guarded
