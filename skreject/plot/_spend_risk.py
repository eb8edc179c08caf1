"""What a cascade spends against what it risks, as an error grows dearer."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.fitting import fit_clone, unfitted_copy
from skreject._base.loss import answer_loss, rejection_loss
from skreject._base.unwrapping import descend, verdict_of
from skreject._utils import params
from skreject._utils.folds import out_of_fold
from skreject._utils.splits import check_folds, shuffled_folds
from skreject._utils.training import TrainingSet
from skreject.cascade import CascadeClassifier
from skreject.cascade.costs import check_error_cost
from skreject.explore import ExploratoryLearner
from skreject.plot._canvas import axes, literal, pyplot


class SpendRiskDisplay:
    """The spend and the rejection risk of a cascade, at several costs of an error.

    Make one with :meth:`from_estimator`. Draw several on one `ax` to compare them.

    Parameters
    ----------
    error_costs, spend, risk : ndarray of shape (n_points,)
        Each `error_cost`, the mean money that a row spends at it, and the risk.
    name : str, default=None
        The model's name in a legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The points, each labelled with its `error_cost`.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.svm import SVC
    >>> from skreject import CascadeClassifier
    >>> from skreject.plot import SpendRiskDisplay
    >>> X, y = make_moons(600, noise=0.2, random_state=0)
    >>> stages = [("line", LogisticRegression()), ("kernel", SVC())]
    >>> model = CascadeClassifier(stages, prices={"kernel": 2}, random_state=0)
    >>> display = SpendRiskDisplay.from_estimator(model, X, y, error_costs=[1, 100])
    >>> (display.spend > 0).tolist()
    [False, True]
    """

    def __init__(
        self,
        *,
        error_costs: NDArray,
        spend: NDArray,
        risk: NDArray,
        name: str | None = None,
    ) -> None:
        self.error_costs = error_costs
        self.spend = spend
        self.risk = risk
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        error_costs: ArrayLike,
        cv: Any = 3,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Cross-validate a copy of the estimator at each cost, and draw the points.

        `cost` stays as it is, so a rejection grows dearer along with an error. Each
        fit of a learner has its own budget: give it a :class:`~skreject.CachedOracle`
        if it has an oracle, or the same results are paid for many times.

        Parameters
        ----------
        estimator : estimator
            A :class:`~skreject.CascadeClassifier` or an
            :class:`~skreject.ExploratoryLearner`, alone or ending a Pipeline.
        X : array-like of shape (n_samples, n_features)
            The rows, as for its `fit`.
        y : array-like of shape (n_samples,)
            Their labels.
        error_costs : array-like of shape (n_points,)
            The values of `error_cost` to try.
        cv : int, splitter or list of splits, default=3
            The folds. An integer is shuffled and stratified, or keeps `groups`
            together.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, in the fits and in the means.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay on one side of every split.
        n_jobs : int, default=None
            The number of folds fitted at once, through joblib.
        name : str, default=None
            The name in a legend. By default there is none.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SpendRiskDisplay
            The figures and the artists.
        """
        pyplot()  # Fail before the fits, which may be slow or cost money.
        model = unfitted_copy(estimator)
        cascade = _find_cascade(model)
        if not np.size(error_costs):
            raise params.refuse("error_costs", "one or more numbers", error_costs)
        costs = [check_error_cost("error_costs", c) for c in np.ravel(error_costs)]
        check_folds("cv", cv)
        data = TrainingSet.read(X, y, sample_weight, groups, to_split=False)
        folds = shuffled_folds(cv, data, np.random.default_rng(0))
        points = []
        for error_cost in (costs := sorted(set(costs))):
            cascade.set_params(error_cost=error_cost)
            points.append(_cross_validate(model, data, folds, n_jobs))
        spend, risk = np.transpose(points)
        display = cls(error_costs=np.array(costs), spend=spend, risk=risk, name=name)
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the points.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        name : str, default=None
            Replaces the name in the legend.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SpendRiskDisplay
            This display.
        """
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        name = self.name if name is None else name
        style = {"marker": "o", "label": None if name is None else literal(name)}
        (self.line_,) = ax.plot(self.spend, self.risk, **style | kwargs)
        for point, costs in self._labels():
            ax.annotate(
                ", ".join(f"{cost:,.10g}" for cost in costs),
                point,
                xytext=(5, 5),
                textcoords="offset points",
                color=self.line_.get_color(),
            )
        ax.margins(0.12)
        ax.set(
            xlabel="Spend a row",
            ylabel="Rejection risk",
            title="At each cost of an error",
        )
        if ax.get_legend_handles_labels()[1]:
            ax.legend()
        return self

    def _labels(self) -> list[tuple[NDArray, list[float]]]:
        """Return where to write which costs. Points that lie close share a label."""
        points = np.column_stack([self.spend, self.risk])
        near = 0.04 * np.ptp(points, axis=0)
        labels: list[tuple[NDArray, list[float]]] = []
        for point, cost in zip(points, self.error_costs, strict=True):
            if not labels or (abs(point - labels[-1][0]) > near).any():
                labels.append((point, []))
            labels[-1][1].append(cost)
        return labels


def _find_cascade(model: Any) -> Any:
    """Return the estimator that has the prices, which a fit of the model must refit."""
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    if not isinstance(model, CascadeClassifier | ExploratoryLearner):
        raise TypeError(
            "estimator must be a CascadeClassifier or an ExploratoryLearner, alone or "
            f"ending a Pipeline, got {type(model).__name__}."
        )
    return model


def _cross_validate(model: Any, data: TrainingSet, folds: Any, n_jobs: Any) -> NDArray:
    """Return the mean spend and the rejection risk of the folds' test rows."""
    fit = partial(fit_clone, model)
    rows, parts = out_of_fold(fit, _ask, data, folds, n_jobs)
    losses = []
    for (_, test), (cascade, verdict, _) in zip(folds, parts, strict=True):
        classes = cascade.classes_
        matrix = cascade.cost_matrix_
        loss = answer_loss(data.y[test], classes[verdict.code], classes, matrix)
        losses.append(rejection_loss(loss, verdict.chance, cascade.cost))
    both = [np.concatenate([spend for *_, spend in parts]), np.concatenate(losses)]
    return np.asarray(np.average(both, axis=1, weights=data.row_weights[rows]))


def _ask(model: Any, X: Any) -> tuple[Any, Any, NDArray]:
    cascade, X = descend(model, X)
    return cascade, verdict_of(cascade, X), cascade.trace(X).spend
