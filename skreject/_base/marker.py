"""The value that stands for a rejection among labels, and that for a failure."""

import re
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.params import refuse
from skreject._utils.tables import plain

#: What users write for a stage's output or a test's result that was ordered and failed.
#: An empty cell is one that was never ordered.
FAILED = "failed"


def is_auto(setting: Any) -> bool:
    """Tell whether a setting, such as the marker, is left to the automatic rule."""
    return isinstance(setting, str) and setting == "auto"


def check_reject_label(name: str, value: Any) -> None:
    """Require a single value, or None."""
    if value is not None and not isinstance(plain(value), str | Real):
        raise refuse(name, "'auto', a string, a number or None", value)


def resolve_marker(reject_label: Any, classes: NDArray) -> Any:
    """Return the marker, choosing one that is no class if asked for "auto"."""
    if not is_auto(reject_label):
        return plain(reject_label)
    values = [plain(value) for value in classes]
    if all(isinstance(value, Real) for value in values):
        return int(min(values)) - 1 if -1 in values else -1
    marker = "reject"
    while marker in values:
        marker += "_"
    return marker


def could_be_marker(value: Any, classes: NDArray) -> bool:
    """Tell whether "auto" gives this value for some superset of the classes."""
    value = plain(value)
    if isinstance(value, str):
        return re.fullmatch("reject_*", value) is not None
    if not isinstance(value, int | float) or value > -1 or value % 1 != 0:
        return False
    numbers = (label for label in classes.tolist() if isinstance(label, int | float))
    return value == -1 or all(label > value for label in numbers)


def append_marker(classes: NDArray, marker: Any) -> NDArray:
    """Return the classes and then the marker, in a dtype that alters none."""
    values = np.array([*classes.tolist(), marker], dtype=object)
    kind = classes.dtype.kind
    if isinstance(marker, str):
        return values.astype(str) if kind == "U" else values
    if kind not in "biuf":
        return values
    dtype: Any
    for dtype in (classes.dtype, np.int64, np.float64):
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            if not all(limits.min <= value <= limits.max for value in values):
                continue
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
        pairs = zip(cast.tolist(), values, strict=True)
        if all(new == old or (new != new and old != old) for new, old in pairs):
            return cast
    return values


class NeitherTrueNorFalse(int):
    """The marker among boolean labels. It equals -1, which would count as true."""

    def __bool__(self) -> bool:
        raise TypeError(
            "This prediction is a rejection, so it is neither True nor False. Compare "
            "the predictions with True, or use skreject.decide(model, X).accepted."
        )


#: What a rejector of boolean labels predicts, unless it is given a marker.
TRUTH_VALUES = np.array([False, True, NeitherTrueNorFalse(-1)], dtype=object)
