"""Writing estimators as code that runs, for a message that shows the right call.

An estimator's own repr will not do. It is cut short, and lacks the imports.
"""

import math
import sys
from inspect import Parameter, isclass, isroutine, signature
from typing import Any

from sklearn.frozen import FrozenEstimator

from skreject._utils.tables import plain

# A longer list would bury the rest of a message.
_MOST_ITEMS = 200


class Script:
    """Writes values as expressions, and collects the imports that those need.

    Each value comes with its `place`, an expression that finds it in the user's own
    object. That stands for what cannot be written, such as a lambda or a fitted model.
    """

    def __init__(self) -> None:
        self.modules: dict[str, str] = {}
        self.uses_places = False

    def with_imports(self, expression: str) -> str:
        """Return the imports, and then a line that assigns the expression."""
        lines = [
            f"from {module} import {name}"
            for name, module in self.modules.items()
            if module not in ("__main__", "builtins")
        ]
        lines = [*sorted(lines), f"model = {expression}"]
        return "\n".join(f"    {line}" for line in lines)

    def write(self, value: Any, place: str) -> str:
        is_vector = getattr(value, "ndim", None) == 1 and hasattr(value, "tolist")
        value = value.tolist() if is_vector else plain(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str, range, slice):
            return repr(value)
        if type(value) in (list, tuple, dict) and len(value) <= _MOST_ITEMS:
            return self._write_items(value, place)
        if isclass(value) or isroutine(value):
            return self.name(value) or self._refer_to(place)
        if _read_params(value) is not None:
            return self.call(value, place)
        return self._refer_to(place)

    def call(self, estimator: Any, place: str, /, **written: str) -> str:
        """Write an estimator. `written` has code that replaces some parameters."""
        name = self.name(type(estimator))
        if name is None:
            return self._refer_to(place)
        declared = signature(type(estimator).__init__).parameters
        given = _read_params(estimator) or {}
        first = list(declared.values())[1:2]
        is_required = first and first[0].default is Parameter.empty
        arguments = []
        for key in [*declared, *(key for key in given if key not in declared)]:
            default = declared[key].default if key in declared else None
            if key not in given or repr(given[key]) == repr(default):
                continue
            code = written.get(key) or self.write(given[key], f"{place}.{key}")
            is_positional = is_required and key == first[0].name
            arguments.append(code if is_positional else f"{key}={code}")
        return f"{name}({', '.join(arguments)}){_write_output_setting(estimator)}"

    def name(self, named: Any) -> str | None:
        """Import a class or a function from its shortest path, if it has any."""
        name = getattr(named, "__name__", "")
        parts = str(getattr(named, "__module__", "")).split(".")
        for depth in range(1, len(parts) + 1):
            module = ".".join(parts[:depth])
            if getattr(sys.modules.get(module), name, None) is named:
                is_free = self.modules.setdefault(name, module) == module
                return name if is_free else None
        return None

    def _write_items(self, items: Any, place: str) -> str:
        if isinstance(items, dict):
            keys = [repr(plain(key)) for key in items]
            pairs = [
                f"{key}: {self.write(value, f'{place}[{key}]')}"
                for key, value in zip(keys, items.values(), strict=True)
            ]
            return f"{{{', '.join(pairs)}}}"
        text = ", ".join(self.write(v, f"{place}[{k}]") for k, v in enumerate(items))
        if isinstance(items, list):
            return f"[{text}]"
        return f"({text},)" if len(items) == 1 else f"({text})"

    def _refer_to(self, place: str) -> str:
        self.uses_places = True
        return place


def _read_params(value: Any) -> dict[str, Any] | None:
    """Return the arguments that would make an object again, if those are known."""
    if isinstance(value, FrozenEstimator):
        return None
    if hasattr(value, "get_params"):
        return dict(value.get_params(deep=False))
    if not type(value).__module__.startswith("sklearn."):
        return None
    # Its column selectors and splitters keep their arguments under the same names.
    names = list(signature(type(value).__init__).parameters)[1:]
    if not all(hasattr(value, name) for name in names):
        return None
    return {name: getattr(value, name) for name in names}


def _write_output_setting(estimator: Any) -> str:
    """`set_output` is no parameter, but a later step may need the names of columns."""
    container = vars(estimator).get("_sklearn_output_config", {}).get("transform")
    return "" if container is None else f".set_output(transform={container!r})"
