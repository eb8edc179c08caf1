"""Where in a plane a model answers, and where it rejects."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.decision import decide
from skreject._base.loss import check_truth
from skreject._base.unwrapping import final_estimator
from skreject._utils.params import check_integer, check_real
from skreject._utils.tables import as_array, headers, table_like
from skreject.plot._canvas import axes, literal, pyplot


class RejectionRegionDisplay:
    """The classes of a model on two features, with the rejected area in grey.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    xx0, xx1 : ndarray of shape (grid_resolution, grid_resolution)
        The grid, from ``np.meshgrid``.
    label, accept_proba : ndarray of the same shape
        The fields of :class:`~skreject.Decision` on that grid.
    classes : ndarray of shape (n_classes,)
        The classes, which get their colours in this order.
    points : ndarray of shape (n_samples, 2), default=None
        Rows to show.
    point_labels : ndarray of shape (n_samples,), default=None
        Their true classes.
    xlabel, ylabel : str, default=None
        The names of the features.

    Attributes
    ----------
    surface_ : matplotlib QuadMesh
        The coloured areas. Grey is mixed in by the probability of rejecting.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skreject import KernelRejectionSVM
    >>> from skreject.plot import RejectionRegionDisplay
    >>> X, y = make_moons(200, noise=0.3, random_state=0)
    >>> model = KernelRejectionSVM().fit(X, y)
    >>> RejectionRegionDisplay.from_estimator(model, X, y).accept_proba.shape
    (300, 300)
    """

    def __init__(
        self,
        *,
        xx0: NDArray,
        xx1: NDArray,
        label: NDArray,
        accept_proba: NDArray,
        classes: NDArray,
        points: NDArray | None = None,
        point_labels: NDArray | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        self.xx0 = xx0
        self.xx1 = xx1
        self.label = label
        self.accept_proba = accept_proba
        self.classes = classes
        self.points = points
        self.point_labels = point_labels
        self.xlabel = xlabel
        self.ylabel = ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        grid_resolution: int = 300,
        margin: float = 0.05,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted rejector's decisions over the range of X.

        Parameters
        ----------
        estimator : estimator
            A fitted rejector, alone or inside a Pipeline or search object.
        X : array-like of shape (n_samples, 2)
            Rows with two numeric features, as the estimator takes them.
        y : array-like of shape (n_samples,), default=None
            Their labels. If given, the rows are drawn.
        grid_resolution : int, default=300
            The number of grid points along each axis.
        margin : float, default=0.05
            How far the grid reaches beyond X, as a share of its range.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : RejectionRegionDisplay
            The figures and the artists.
        """
        pyplot()
        check_integer("grid_resolution", grid_resolution, 2)
        check_real("margin", margin, 0)
        points = _two_features(X)
        low = np.nanmin(points, axis=0)
        high = np.nanmax(points, axis=0)
        room = np.where(high > low, margin * (high - low), 0.5)
        xx0, xx1 = np.meshgrid(*np.linspace(low - room, high + room, grid_resolution).T)
        names = headers(X) or [None, None]
        grid = table_like(X, np.column_stack([xx0.ravel(), xx1.ravel()]), names)
        decision = decide(estimator, grid)
        return cls(
            xx0=xx0,
            xx1=xx1,
            label=decision.label.reshape(xx0.shape),
            accept_proba=decision.accept_proba.reshape(xx0.shape),
            classes=final_estimator(estimator).classes_,
            points=None if y is None else points,
            point_labels=None if y is None else check_truth(y, len(points), "y"),
            xlabel=names[0],
            ylabel=names[1],
        ).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the areas, and the rows if there are any.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter`` for the rows.

        Returns
        -------
        display : RejectionRegionDisplay
            This display.
        """
        plt = pyplot()
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        names = self.classes.tolist()
        if self.point_labels is not None:  # They may hold a class that the model lacks.
            names = list(dict.fromkeys([*names, *self.point_labels.tolist()]))
        # Without tab10's grey, which stands for rejection.
        palette = np.delete(plt.get_cmap("tab10").colors, 7, axis=0)
        if len(names) > len(palette):
            palette = plt.get_cmap("turbo")(np.linspace(0.05, 0.95, len(names)))[:, :3]
        grey = np.full(3, 0.62)
        image = np.ones((*self.label.shape, 3))
        handles = []
        for name, colour in zip(names, palette, strict=False):
            image[self.label == name] = 0.75 + 0.25 * colour
            handles.append(
                plt.Line2D(
                    [], [], marker="o", linestyle="", color=colour, label=literal(name)
                )
            )
        chance = self.accept_proba[..., None]
        image = chance * image + (1 - chance) * grey
        self.surface_ = ax.pcolormesh(self.xx0, self.xx1, image, rasterized=True)
        if self.points is not None and self.point_labels is not None:
            colours = palette[
                [names.index(name) for name in self.point_labels.tolist()]
            ]
            style = {"c": colours, "s": 16, "edgecolors": "white", "linewidths": 0.4}
            ax.scatter(*self.points.T, **style | kwargs)
        handles.append(plt.Rectangle((0, 0), 1, 1, color=grey, label="Rejected"))
        ax.legend(handles=handles, loc="upper right", ncols=1 + len(handles) // 12)
        for setter, name in (ax.set_xlabel, self.xlabel), (ax.set_ylabel, self.ylabel):
            if name is not None:
                setter(literal(name))
        return self


def _two_features(X: Any) -> NDArray:
    way_out = "Fit a model on two columns, or on two components of a PCA."
    try:
        points = as_array(X).astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"The region needs numeric features. {way_out}") from None
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(
            f"The region needs two features, got shape {points.shape}. {way_out}"
        )
    return points
