"""The run of an error budget through time."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skreject._base.unwrapping import final_estimator
from skreject._utils.params import check_integer
from skreject.monitoring import AdaptiveThresholdWrapper
from skreject.plot._canvas import pyplot

_LIMIT_STYLE = {"color": "tab:red", "linestyle": "--", "linewidth": 1}


class ErrorBudgetDisplay:
    """The answered share, the audited risk and the debt, as the audits came in.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    audits, answers, errors, debt : ndarray of shape (n_periods,)
        The columns of an :class:`~skreject.AdaptiveThresholdWrapper`'s `history_`.
    max_risk, allowance : float
        The terms of its budget.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The answered share, the recent risk, the risk since the start, and the debt.
    axes_ : ndarray of matplotlib Axes of shape (3,)
        The axes, from the top down.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skreject import AdaptiveThresholdWrapper
    >>> from skreject.plot import ErrorBudgetDisplay
    >>> X, y = make_classification(2000, random_state=1)
    >>> model = AdaptiveThresholdWrapper(LogisticRegression()).fit(X[:1000], y[:1000])
    >>> for start in range(1000, 2000, 100):
    ...     rows = slice(start, start + 100)
    ...     model = model.update(X[rows], y[rows], model.predict(X[rows]) != -1)
    >>> len(ErrorBudgetDisplay.from_estimator(model).debt)
    10
    """

    def __init__(
        self,
        *,
        audits: NDArray,
        answers: NDArray,
        errors: NDArray,
        debt: NDArray,
        max_risk: float,
        allowance: float,
    ) -> None:
        self.audits = audits
        self.answers = answers
        self.errors = errors
        self.debt = debt
        self.max_risk = max_risk
        self.allowance = allowance

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, window: int = 5, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Draw the audits that a model has been given.

        Parameters
        ----------
        estimator : AdaptiveThresholdWrapper
            A model that has had at least one `update`.
        window : int, default=5
            The entries of `history_` that the recent risk is taken over.
        ax : sequence of three matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : ErrorBudgetDisplay
            The figures and the artists.
        """
        model = final_estimator(estimator)
        if not isinstance(model, AdaptiveThresholdWrapper):
            raise TypeError(
                "estimator must be an AdaptiveThresholdWrapper, got "
                f"{type(model).__name__}."
            )
        check_is_fitted(model)
        if not len(model.history_.audits):
            raise ValueError("The model has had no audit yet. Call update first.")
        display = cls(
            **model.history_, max_risk=model.max_risk, allowance=model.allowance
        )
        return display.plot(ax, window=window, **kwargs)

    def plot(self, ax: Any = None, *, window: int = 5, **kwargs: Any) -> Self:
        """Draw the three panels.

        Parameters
        ----------
        ax : sequence of three matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        window : int, default=5
            The periods that the recent risk is taken over.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : ErrorBudgetDisplay
            This display.
        """
        check_integer("window", window, 1)
        if ax is None:
            options = {"sharex": True, "figsize": (7, 6), "layout": "constrained"}
            ax = pyplot().subplots(3, **options)[1]
        if np.size(ax) != 3:
            raise ValueError(f"ax must be three axes, got {np.size(ax)}.")
        self.axes_ = top, middle, bottom = np.ravel(ax)
        self.figure_ = top.figure

        time = np.cumsum(self.audits)
        style = {"color": "tab:blue", "marker": ".", "markersize": 3} | kwargs
        recent = style | {"label": "recent", "alpha": 0.4}
        overall = style | {"label": "since the start"}
        self.lines_ = [
            *top.plot(time, np.divide(self.answers, self.audits), **style),
            *middle.plot(time, self._risk(window), **recent),
            *middle.plot(time, self._risk(len(time)), **overall),
            *bottom.plot(time, self.debt, **style),
        ]
        middle.axhline(self.max_risk, label="max_risk", **_LIMIT_STYLE)
        bottom.axhline(self.allowance, label="allowance", **_LIMIT_STYLE)
        bottom.axhline(0, color="0.8", linewidth=1, zorder=0)
        top.set(ylabel="Answered share", ylim=(-0.03, 1.03))
        # A stretch with one answer can have a risk of 1, and would flatten the rest.
        room = np.nanmax([5 * self.max_risk, *1.1 * self._risk(len(time))])
        middle.set(ylabel="Audited risk", ylim=(0, min(room, middle.get_ylim()[1])))
        bottom.set(ylabel="Debt, in errors", xlabel="Audited rows")
        middle.legend(loc="best")
        bottom.legend()
        return self

    def _risk(self, window: int) -> NDArray:
        """Return the error rate of the last so many periods, or NaN without answers."""
        errors, answers = (
            np.convolve(counts, np.ones(window))[: len(counts)]
            for counts in (self.errors, self.answers)
        )
        return np.asarray(errors / np.where(answers > 0, answers, np.nan))
