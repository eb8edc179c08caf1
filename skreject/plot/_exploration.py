"""How an ExploratoryLearner spent its budget."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skreject._base.unwrapping import final_estimator
from skreject.explore import ExploratoryLearner
from skreject.plot._canvas import literal, pyplot, two_axes


class ExplorationDisplay:
    """Each candidate's risk and spend, round by round.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    history : dict of ndarray
        The `history_` of an :class:`~skreject.ExploratoryLearner`.
    selected : list, default=None
        Its `selected_`. These candidates are drawn in bold.

    Attributes
    ----------
    lines_ : dict
        Each candidate's line of risks, or of totals if the learner has `error_cost`.
        A cross marks where it was dropped.
    layer_marks_ : dict
        For each layer that was competed for, the line at which its rounds start.
    ax_ : ndarray of two matplotlib Axes
        The axes of the risks, and of the spend.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skreject import ExploratoryLearner
    >>> from skreject.datasets import make_hidden_class
    >>> from skreject.plot import ExplorationDisplay
    >>> data = make_hidden_class(random_state=0)
    >>> model = ExploratoryLearner(candidates=[2, 6, 10], random_state=0)
    >>> model = model.set_params(selection="train").fit(data.data, data.target)
    >>> list(ExplorationDisplay.from_estimator(model).lines_)
    [2, 6, 10]
    """

    def __init__(
        self, *, history: Mapping[str, NDArray], selected: list[Any] | None = None
    ) -> None:
        self.history = history
        self.selected = selected

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Draw a fitted learner's history.

        Parameters
        ----------
        estimator : estimator
            A fitted learner, alone or inside a Pipeline, search object or wrapper.
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw. One Axes is split in two. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ExplorationDisplay
            The figures and the artists.
        """
        learner = final_estimator(estimator)
        while not isinstance(learner, ExploratoryLearner):
            if not hasattr(learner, "estimator_"):
                raise TypeError(
                    f"{type(learner).__name__} is not a fitted ExploratoryLearner."
                )
            learner = final_estimator(learner.estimator_)
        check_is_fitted(learner)
        return cls(history=learner.history_, selected=learner.selected_).plot(
            ax, **kwargs
        )

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the risks above the spend.

        Parameters
        ----------
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw. One Axes is split in two. By default, a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for the risks.

        Returns
        -------
        display : ExplorationDisplay
            This display.
        """
        history = {key: np.asarray(column) for key, column in self.history.items()}
        if not len(history["round"]):
            raise ValueError(
                "The learner bought nothing, so there is no history to draw."
            )
        top, bottom = two_axes(ax)
        self.ax_ = np.array([top, bottom])
        self.figure_ = top.figure
        self.lines_ = {}
        rounds = np.unique(history["round"])
        stacked = np.zeros(rounds.max() + 1)
        merit = "total" if "total" in history else "risk"
        names = list(dict.fromkeys(history["candidate"].tolist()))
        palette = pyplot().get_cmap("tab10" if len(names) <= 10 else "tab20")
        for index, name in enumerate(names):
            own = {
                key: column[history["candidate"] == name]
                for key, column in history.items()
            }
            chosen = name in (self.selected or [])
            colour = palette(index % palette.N)
            label = literal(name) + (" (selected)" if chosen else "")
            # A gap in the line, where the contest for the next layer begins.
            breaks = np.flatnonzero(np.diff(own["layer"])) + 1
            x, risk = (
                np.insert(own[key].astype(float), breaks, np.nan)
                for key in ("round", merit)
            )
            style = {
                "color": colour,
                "marker": "o",
                "markersize": 4,
                "linewidth": 3 if chosen else 1.2,
            }
            (self.lines_[name],) = top.plot(
                x, risk, **style | {"label": label} | kwargs
            )
            dropped = ~own["kept"]
            top.plot(
                own["round"][dropped],
                own[merit][dropped],
                "x",
                color=colour,
                markersize=9,
            )
            bottom.bar(
                own["round"],
                own["spend"],
                0.5,
                stacked[own["round"]],
                color=colour,
                edgecolor="white",
            )
            stacked[own["round"]] += own["spend"]
        top.plot([], [], "x", color="0.35", label="dropped")
        top.legend(
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=1 + len(names) // 16,
            frameon=False,
        )
        limits = rounds.min() - 0.5, rounds.max() + 0.5
        self._mark_layers(history)
        label = "Total a row" if merit == "total" else "Rejection risk"
        top.set(ylabel=label, xticks=rounds, xlim=limits)
        bottom.set(
            xlabel="Round",
            ylabel="Spend",
            xticks=rounds,
            xlim=limits,
            ylim=(0, 1.05 * stacked.max()),
        )
        return self

    def _mark_layers(self, history: Mapping[str, NDArray]) -> None:
        (top, bottom) = self.ax_
        self.layer_marks_ = {}
        layers, first = np.unique(history["layer"], return_index=True)
        starts = history["round"][first] - 0.5
        for layer, start in zip(layers.tolist(), starts, strict=True):
            style = {"color": "0.35", "linestyle": ":", "linewidth": 1}
            self.layer_marks_[layer] = top.axvline(start, **style)
            bottom.axvline(start, **style)
            top.annotate(
                f"layer {layer}" if len(layers) < 7 or layer == 1 else str(layer),
                (start, 1),
                xycoords=top.get_xaxis_transform(),
                xytext=(2, 3),
                textcoords="offset points",
                color="0.35",
                fontsize="small",
            )
