"""Warnings that point at the caller's own line."""

import sys
import warnings
from types import FrameType

_LIBRARIES = ("skreject", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the nearest frame outside the libraries, however deep we are."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)
