"""The little that the displays share."""

from typing import Any


def pyplot() -> Any:
    """Import matplotlib, or say how to get it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install the extra 'plot', skreject[plot], or run "
            "pip install matplotlib."
        ) from error
    return pyplot


def axes(ax: Any) -> Any:
    """Return the given axes, or those of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def literal(name: Any) -> str:
    """Return a user's name in a form that matplotlib shows as it is.

    It would read dollars as mathematics, and keep "_name" out of a legend.
    """
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
