"""The little that the displays share."""

from typing import Any

import numpy as np

_LOWER_PANEL = "skreject-lower-panel"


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


def two_axes(ax: Any) -> tuple[Any, Any]:
    """Return a tall panel above a low one. A single axes is split, but only once."""
    if np.ndim(ax):
        top, bottom = np.ravel(ax)
        return top, bottom
    ax = axes(ax)
    for sibling in ax.get_shared_x_axes().get_siblings(ax):
        is_below = sibling.get_subplotspec().get_gridspec() is ax.get_gridspec()
        if sibling.get_gid() == _LOWER_PANEL and is_below:
            return ax, sibling
    halves = ax.get_subplotspec().subgridspec(2, 1, height_ratios=[2, 1])
    ax.set_subplotspec(halves[0])
    ax.tick_params(labelbottom=False)
    return ax, ax.figure.add_subplot(halves[1], sharex=ax, gid=_LOWER_PANEL)


def explain_style(ax: Any, text: str, **style: Any) -> None:
    """Give the legend a grey entry for a style that all models share, just once."""
    if text not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], color="0.35", label=text, **style)


def show_legend(ax: Any, styles: list[str], **options: Any) -> None:
    """List the models first, and then the entries that explain these styles."""
    entries = zip(*ax.get_legend_handles_labels(), strict=True)
    ranked = sorted(entries, key=lambda entry: entry[1] in styles)
    ax.legend(*zip(*ranked, strict=True), **options)


def literal(name: Any) -> str:
    """Return a user's name in a form that matplotlib shows as it is.

    It would read dollars as mathematics, and keep "_name" out of a legend.
    """
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
