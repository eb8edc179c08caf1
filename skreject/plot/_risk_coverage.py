"""Selective risk against coverage."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.costs import cost_matrix_of
from skreject._base.loss import answer_loss, check_truth
from skreject._base.unwrapping import final_estimator, verdict_of
from skreject._utils.inputs import check_weights, require_one_order
from skreject.metrics.curve import Curve, build_curve
from skreject.metrics.ranking import read_curve
from skreject.plot._canvas import axes, explain_style, literal, pyplot, show_legend

# About a point for each pixel of a figure's width.
_GRID = np.linspace(0, 1, 501)


class RiskCoverageDisplay:
    """The risk-coverage curve of a model. Draw several on one `ax` to compare them.

    Make one with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    coverage, risk : ndarray of shape (n_thresholds,)
        As :func:`~skreject.metrics.risk_coverage_curve` returns them.
    aurc : float, default=None
        The area, for the legend.
    operating_point : tuple of float, default=None
        The coverage and selective risk at the model's own gate.
    name : str, default=None
        The model's name in the legend.
    best : tuple of ndarray, default=None
        Where the risk is a mean loss under a cost matrix: the coverage and the risk of
        the same answers, ranked by their loss.

    Attributes
    ----------
    line_, best_line_, point_ : matplotlib Line2D or None
        The curve, the best possible curve and the operating point.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skreject.plot import RiskCoverageDisplay
    >>> display = RiskCoverageDisplay.from_predictions([0, 1], [0, 0], [0.9, 0.6])
    >>> display.risk.tolist()
    [0.0, 0.5]
    """

    best: tuple[NDArray, NDArray] | None = None

    def __init__(
        self,
        *,
        coverage: NDArray,
        risk: NDArray,
        aurc: float | None = None,
        operating_point: tuple[float, float] | None = None,
        name: str | None = None,
        best: tuple[NDArray, NDArray] | None = None,
    ) -> None:
        self.coverage = coverage
        self.risk = risk
        self.aurc = aurc
        self.operating_point = operating_point
        self.name = name
        self.best = best

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        cost_matrix: Any = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted rejector's curve, with its operating point.

        Parameters
        ----------
        estimator : estimator
            A fitted rejector, alone or inside a Pipeline or search object.
        X : array-like of shape (n_samples, n_features)
            Rows that it was not fitted on.
        y : array-like of shape (n_samples,)
            Their labels.
        cost_matrix : array-like or callable, default=None
            Draws the mean loss of an answer, and not the error rate. It is one matrix
            in the order of `classes_`, one for each row, or a function of X that gives
            those.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        name : str, default=None
            The name in the legend. By default, the rejector's class.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : RiskCoverageDisplay
            The figures and the artists.
        """
        pyplot()  # Fail before the predictions, which may be slow or cost money.
        verdict = verdict_of(estimator, X)
        rejector = final_estimator(estimator)
        require_one_order(X=X, y=y, sample_weight=sample_weight)
        y = check_truth(y, len(verdict.code), "y")
        weights = check_weights(sample_weight, len(y))
        matrix = cost_matrix_of(cost_matrix, X, classes := rejector.classes_)
        wrong = answer_loss(y, classes[verdict.code], classes, matrix)
        display = cls._of(build_curve(wrong, verdict.ranking, weights))
        both = [verdict.chance, verdict.chance * wrong]
        coverage, errors = np.average(both, axis=1, weights=weights).tolist()
        display.operating_point = coverage, errors / coverage if coverage else np.nan
        display.name = type(rejector).__name__ if name is None else name
        return display.plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        confidence: ArrayLike,
        *,
        cost_matrix: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the curve of some labels and confidences.

        Parameters
        ----------
        y_true, y_pred, confidence, cost_matrix, labels, sample_weight : array-like
            As for :func:`~skreject.metrics.risk_coverage_curve`.
        name : str, default=None
            The name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : RiskCoverageDisplay
            The figures and the artists.
        """
        display = cls._of(
            read_curve(y_true, y_pred, confidence, cost_matrix, labels, sample_weight)
        )
        display.name = name
        return display.plot(ax, **kwargs)

    @classmethod
    def _of(cls, curve: Curve) -> Self:
        display = cls(coverage=curve.coverage, risk=curve.risk, aurc=curve.aurc())
        if curve.losses is not None:
            display.best = (best := curve.best).coverage, best.risk
        return display

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        show_best: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        name : str, default=None
            Replaces the name in the legend.
        show_best : bool, default=True
            Whether to draw the curve of a confidence that ranks these errors last.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for the curve.

        Returns
        -------
        display : RiskCoverageDisplay
            This display.
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        name = self.name if name is None else name
        label = "Model" if name is None else literal(name)
        if self.aurc is not None:
            label += f" (AURC {self.aurc:.3g})"
        # Across a tie the curve bends, so joining its points would be wrong.
        coverage = np.asarray(self.coverage)
        risk = np.asarray(self.risk)
        along = np.union1d(_GRID, coverage[:: len(coverage) // 5000 + 1])
        curve = _as_curve(coverage, risk)
        (self.line_,) = ax.plot(
            along, curve.risk_along(along), **{"label": label} | kwargs
        )
        colour = self.line_.get_color()
        self.best_line_ = self.point_ = None
        if show_best:
            best = curve.best if self.best is None else _as_curve(*self.best)
            risks = best.risk_along(along)
            (self.best_line_,) = ax.plot(along, risks, ":", color=colour)
            explain_style(ax, "Best possible ranking", linestyle=":")
        if self.operating_point is not None and self.operating_point[0] > 0:
            style = {
                "marker": "o",
                "linestyle": "",
                "markeredgecolor": "white",
                "markersize": 8,
            }
            (self.point_,) = ax.plot(
                *self.operating_point, color=colour, zorder=3, **style
            )
            explain_style(ax, "Operating point", **style)
        ylabel = "Selective risk" if self.best is None else "Mean loss of an answer"
        ax.set(xlabel="Coverage", ylabel=ylabel, xlim=(0, 1.01))
        show_legend(ax, ["Best possible ranking", "Operating point"], loc="best")
        return self


def _as_curve(coverage: NDArray, risk: NDArray) -> Curve:
    return Curve(coverage, coverage * risk, np.empty(0))
