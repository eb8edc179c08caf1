"""What stands outside an estimator while it is being fitted or tuned.

scikit-learn does not tell an estimator about the Pipeline or the ensemble that fits it,
so this is read from the calling frames. No other module looks at them for that, and
nothing that is found here may be kept after the fit.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

_FIT_METHODS = "fit", "fit_predict", "fit_transform"


class Outside(NamedTuple):
    """The callers of a `fit`, as far as they run in this thread."""

    #: The other estimators whose `fit` is under way, from the outside in.
    estimators: list[Any]
    #: For each of them, the keyword arguments that it hands on.
    params: list[dict[str, Any]]
    #: The Pipelines among them that are fitting their last step.
    pipelines: list[Pipeline]
    #: The X of each Pipeline.
    inputs: list[Any]
    #: The module of every caller. In a worker process, only that shows who sent a task.
    modules: set[str]

    def is_called_from(self, package: str) -> bool:
        return any(f"{module}.".startswith(f"{package}.") for module in self.modules)


def look_outside(estimator: Any) -> Outside:
    """Return the callers of an estimator's `fit`, which must be under way."""
    modules = set()
    fitting = {}
    X_of: dict[int, Any] = {}
    for frame in _frames():
        modules.add(frame.f_globals.get("__name__") or "")
        code = frame.f_code
        if code.co_name in _FIT_METHODS and code.co_varnames[:1] == ("self",):
            variables = frame.f_locals
            caller = variables.get("self")
            fitting[id(caller)] = caller, variables.get("params")
            X_of.setdefault(id(caller), variables.get("X"))

    fitting.pop(id(estimator), None)
    outside_in = list(reversed(fitting.values()))
    estimators = [caller for caller, _ in outside_in]
    params = [given if isinstance(given, dict) else {} for _, given in outside_in]
    under_way = {id(estimator), *fitting}
    pipelines = [
        caller
        for caller in estimators
        if isinstance(caller, Pipeline) and id(caller.steps[-1][1]) in under_way
    ]
    inputs = [X_of[id(pipeline)] for pipeline in pipelines]
    return Outside(estimators, params, pipelines, inputs, modules)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)  # Past our own, which would hold itself.
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_set_by_a_search() -> bool:
    """Tell whether the `set_params` under way is that of scikit-learn's own search."""
    for frame in _frames():
        if not frame.f_code.co_name.endswith("set_params"):
            module = frame.f_globals.get("__name__") or ""
            return module.startswith("sklearn.model_selection.")
    return False
