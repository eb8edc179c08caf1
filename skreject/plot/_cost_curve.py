"""The loss and the rejected share against the cost of a rejection."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.costs import cost_matrix_of, cost_of
from skreject._base.loss import answer_loss, check_truth
from skreject._base.unwrapping import unwrap, verdict_of
from skreject._utils.inputs import check_weights, require_one_order
from skreject._utils.params import refuse
from skreject.metrics.cost_curve import CostCurve
from skreject.metrics.ranking import check_confidence, read_losses
from skreject.plot._canvas import explain_style, literal, pyplot, show_legend, two_axes

# By default the costs go on until this share of the rows that can be answered is.
_NEARLY_ALL = 0.9
_HEADROOM = 1.5
_BEST = "Best threshold for each c"
_AS_FITTED = "As fitted"
_ANSWERING = "Answering every row"
_REJECTING = "Rejecting every row"
_OWN_COST = "At its own cost"
_STYLES: dict[str, dict[str, Any]] = {
    _BEST: {"linestyle": "-"},
    _AS_FITTED: {"linestyle": "--", "linewidth": 1.2},
    _OWN_COST: {"marker": "o", "linestyle": "", "markeredgecolor": "white", "ms": 8},
    _ANSWERING: {"linestyle": ":"},
    _REJECTING: {"linestyle": "-.", "linewidth": 1},
}


class CostCurveDisplay:
    """What a rejector loses and rejects, whatever a rejection really costs.

    The solid curve has the best threshold for each cost c. The dashed line keeps the
    model as it is, so the gap between them is the price of a wrong guess of c.
    Rejecting pays where they lie below the lines for answering and for rejecting every
    row. The best thresholds are found on the rows that are drawn, so with few rows the
    solid curve is a little too good.

    Make one with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    costs : ndarray of shape (n_costs,)
        Rising costs of a rejection.
    loss, rejected : ndarray of shape (n_costs,)
        The least mean loss of a row at each, and the share that is then rejected.
    loss_answering_all : float
        The mean loss of the best guesses. Rejecting every row loses the cost itself.
    fitted_loss : ndarray of shape (n_costs,), default=None
        The mean loss of the model as it is.
    fitted_rejected : float, default=None
        The share that it rejects.
    own_cost : float, default=None
        The cost at which the model is scored.
    name : str, default=None
        The model's name in the legend.

    Attributes
    ----------
    line_, fitted_line_, point_ : matplotlib Line2D or None
        The least loss, that of the model as it is, and that at its own cost.
    ax_ : matplotlib Axes
        The panel of the losses. Pass it as `ax` to add another model.
    axes_ : tuple of two matplotlib Axes
        That and the panel of the rejected share.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skreject.plot import CostCurveDisplay
    >>> display = CostCurveDisplay.from_predictions(
    ...     [0, 1, 1, 1], [0, 1, 1, 0], [0.9, 0.9, 0.6, 0.6], costs=[0.2, 0.6]
    ... )
    >>> display.loss.tolist(), display.rejected.tolist()
    ([0.1, 0.25], [0.5, 0.0])
    """

    def __init__(
        self,
        *,
        costs: NDArray,
        loss: NDArray,
        rejected: NDArray,
        loss_answering_all: float,
        fitted_loss: NDArray | None = None,
        fitted_rejected: float | None = None,
        own_cost: float | None = None,
        name: str | None = None,
    ) -> None:
        self.costs = costs
        self.loss = loss
        self.rejected = rejected
        self.loss_answering_all = loss_answering_all
        self.fitted_loss = fitted_loss
        self.fitted_rejected = fitted_rejected
        self.own_cost = own_cost
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        costs: ArrayLike | None = None,
        cost_matrix: Any = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted rejector's losses, counted as its `score` counts them.

        No threshold answers a vetoed row. A cascade keeps its route and its spend. If
        the model's cost differs by row, c is their mean, and they keep their ratios.

        Parameters
        ----------
        estimator : estimator
            A fitted rejector, alone or inside a Pipeline or search object.
        X : array-like of shape (n_samples, n_features)
            Rows that it was not fitted on.
        y : array-like of shape (n_samples,)
            Their labels.
        costs : array-like of shape (n_costs,), default=None
            The costs to draw. By default, from 0 until little is left to reject.
        cost_matrix : array-like or callable, default=None
            What each answer costs, as in :class:`~skreject.RejectOptionClassifier`. By
            default the model's own, or else 1 for each error.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        name : str, default=None
            The name in the legend. By default, the rejector's class.
        ax : matplotlib Axes or two of them, default=None
            Where to draw. One is split in two. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : CostCurveDisplay
            The figures and the artists.
        """
        pyplot()  # Fail before the predictions, which may be slow or cost money.
        require_one_order(X=X, y=y, sample_weight=sample_weight)
        rejector, inner_X = unwrap(estimator, X)
        verdict = verdict_of(rejector, inner_X)
        y = check_truth(y, len(verdict.code), "y")
        weights = _weights_or_ones(sample_weight, len(y))

        job = rejector._costs_of_the_job()
        classes = rejector.classes_
        if cost_matrix is None:
            matrix = cost_matrix_of(
                job["cost_matrix"], inner_X, classes, verdict.vetoed
            )
            row_costs = np.broadcast_to(cost_of(job["cost"], inner_X), len(y))
        else:  # The model's own cost may be in other units.
            matrix = cost_matrix_of(cost_matrix, X, classes, verdict.vetoed)
            row_costs = np.zeros(len(y))
        own_cost = float(np.average(row_costs, weights=weights))
        prices = row_costs / own_cost if own_cost else np.ones(len(y))
        loss = answer_loss(y, classes[verdict.code], classes, matrix)
        ranking = np.where(verdict.is_rated, verdict.ranking, -np.inf)
        curve = CostCurve.of(loss, ranking, weights, prices)

        def mean(values: Any) -> float:
            return float(np.average(np.broadcast_to(values, len(y)), weights=weights))

        costs = _choose_costs(costs, curve, own_cost, has_matrix=matrix is not None)
        least_loss, rejected = curve.at(costs)
        spend = mean(rejector._outlay_of(verdict))
        is_rejected = 1.0 - verdict.chance
        fitted_loss = mean(verdict.chance * loss) + costs * mean(is_rejected * prices)
        return cls(
            costs=costs,
            loss=least_loss + spend,
            rejected=rejected,
            loss_answering_all=mean(loss) + spend,
            fitted_loss=fitted_loss + spend,
            fitted_rejected=mean(is_rejected),
            own_cost=own_cost or None,
            name=type(rejector).__name__ if name is None else name,
        ).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        confidence: ArrayLike,
        *,
        costs: ArrayLike | None = None,
        cost_matrix: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the least losses of some labels and confidences.

        Parameters
        ----------
        y_true, y_pred, confidence, cost_matrix, labels, sample_weight : array-like
            As for :func:`~skreject.metrics.risk_coverage_curve`. A confidence of minus
            infinity is never answered.
        costs : array-like of shape (n_costs,), default=None
            The costs to draw. By default, from 0 until little is left to reject.
        name : str, default=None
            The name in the legend.
        ax : matplotlib Axes or two of them, default=None
            Where to draw. One is split in two. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : CostCurveDisplay
            The figures and the artists.
        """
        require_one_order(
            y_true=y_true,
            y_pred=y_pred,
            confidence=confidence,
            sample_weight=sample_weight,
        )
        loss = read_losses(y_true, y_pred, cost_matrix, labels)
        confidence = check_confidence(confidence, len(loss))
        weights = _weights_or_ones(sample_weight, len(loss))
        curve = CostCurve.of(loss, confidence, weights, np.ones(len(loss)))
        costs = _choose_costs(costs, curve, 0.0, has_matrix=cost_matrix is not None)
        least_loss, rejected = curve.at(costs)
        return cls(
            costs=costs,
            loss=least_loss,
            rejected=rejected,
            loss_answering_all=float(np.average(loss, weights=weights)),
            name=name,
        ).plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the two panels.

        Parameters
        ----------
        ax : matplotlib Axes or two of them, default=None
            Where to draw. One is split in two. By default, a new figure.
        name : str, default=None
            Replaces the name in the legend.
        **kwargs : dict
            Passed to matplotlib's ``plot`` for the solid curves.

        Returns
        -------
        display : CostCurveDisplay
            This display.
        """
        self.axes_ = top, bottom = two_axes(ax)
        self.ax_ = top
        self.figure_ = top.figure
        name = self.name if name is None else name
        label = "Model" if name is None else literal(name)
        costs = np.asarray(self.costs)
        earlier_top = top.get_ylim()[1] if top.lines else 0.0
        (self.line_,) = top.plot(costs, self.loss, **{"label": label} | kwargs)
        colour = self.line_.get_color()
        steps = {"color": colour, "drawstyle": "steps-post"}
        bottom.plot(costs, self.rejected, **kwargs | steps)
        explain_style(top, _BEST, **_STYLES[_BEST])

        def draw(panel: Any, kind: str, x: Any, y: Any, colour: Any = colour) -> Any:
            explain_style(top, kind, **_STYLES[kind])
            y = np.broadcast_to(y, np.shape(x))
            return panel.plot(x, y, color=colour, **_STYLES[kind])[0]

        self.fitted_line_ = self.point_ = None
        highest = max(self.loss_answering_all, np.max(self.loss))
        if self.fitted_loss is not None:
            self.fitted_line_ = draw(top, _AS_FITTED, costs, self.fitted_loss)
            draw(bottom, _AS_FITTED, costs, self.fitted_rejected)
            if self.own_cost is not None and costs[0] <= self.own_cost <= costs[-1]:
                own_loss = np.interp(self.own_cost, costs, self.fitted_loss)
                self.point_ = draw(top, _OWN_COST, [self.own_cost], own_loss)
                draw(bottom, _OWN_COST, [self.own_cost], self.fitted_rejected)
                highest = max(highest, own_loss)
        draw(top, _ANSWERING, costs, self.loss_answering_all)
        draw(top, _REJECTING, costs, costs, colour="0.35")

        top.set_ylim(0, max(1.25 * highest, earlier_top) or None)
        top.set(ylabel="Mean loss of a row", xmargin=0)
        bottom.set(xlabel="Cost of a rejection, c", ylabel="Rejected share")
        bottom.set(ylim=(-0.04, 1.04), xmargin=0)
        show_legend(top, list(_STYLES), loc="best", fontsize="small")
        return self


def _weights_or_ones(sample_weight: Any, n_rows: int) -> NDArray:
    weights = check_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def _choose_costs(
    costs: Any, curve: CostCurve, own_cost: float, *, has_matrix: bool
) -> NDArray:
    """Return the given costs, or else a range with every corner of the curve in it."""
    if costs is not None:
        chosen = np.unique(np.asarray(costs, dtype=np.float64))
        if not (chosen.size and np.isfinite(chosen).all() and chosen[0] >= 0):
            raise refuse("costs", "None or numbers that are not negative", costs)
        return chosen
    answered = 1 - curve.rejected
    enough = curve.corners[answered[1:] >= _NEARLY_ALL * answered[-1]]
    end = _HEADROOM * max([own_cost, *enough[:1]]) or 1.0
    if not has_matrix:  # An error costs 1, and of two classes no guess loses over half.
        end = max(min(end, 1.0), 0.5, own_cost)
    return np.union1d([0, own_cost, end], curve.corners[curve.corners < end])
