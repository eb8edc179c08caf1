"""The base class of every rejector."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags, get_tags

from skreject._base.costs import cost_matrix_of, cost_of
from skreject._base.details import no_details
from skreject._base.empty import if_empty, no_labels, no_numbers
from skreject._base.gate import Verdict
from skreject._base.holder import Holder, read_fitted
from skreject._base.loss import answer_loss, check_truth, rejection_loss
from skreject._base.marker import (
    TRUTH_VALUES,
    append_marker,
    check_reject_label,
    is_auto,
    resolve_marker,
)
from skreject._base.outside import is_set_by_a_search
from skreject._utils.inputs import check_weights, require_one_order
from skreject._utils.labels import find_marker
from skreject._utils.params import Rule, check_cost, check_parameters
from skreject._utils.stored import Stored
from skreject._utils.tables import count_rows

Params = ParamSpec("Params")
Model = TypeVar("Model")
_COSTS = "cost", "cost_matrix", "error_cost"
_FIT_ARGUMENTS = "X", "y", "sample_weight", "groups"


def all_or_nothing(
    method: Callable[Concatenate[Model, Params], Model],
) -> Callable[Concatenate[Model, Params], Model]:
    """Put the old model back if a method that changes it fails."""

    @wraps(method)
    def guarded(self: Model, /, *args: Params.args, **kwargs: Params.kwargs) -> Model:
        before = vars(self).copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return guarded


def fit_method(
    fit: Callable[Concatenate[Model, Params], Model],
) -> Callable[Concatenate[Model, Params], Model]:
    """Open a `fit`: forget the last one, and check the parameters and the rows' order.

    If it fails, the old model is put back. `TrainingSet.read` checks the arguments.
    """

    @wraps(fit)
    def afresh(self: Model, /, *args: Params.args, **kwargs: Params.kwargs) -> Model:
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("__"):
                delattr(self, name)
        check_parameters(self)
        require_one_order(**dict(zip(_FIT_ARGUMENTS, args, strict=False)), **kwargs)
        return fit(self, *args, **kwargs)

    return all_or_nothing(afresh)


def tags_of(estimator: Any) -> Tags | None:
    """Return an inner estimator's tags, which are read before `fit` can refuse it."""
    model = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    usable = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    return get_tags(estimator) if usable else None


class Rejector(Holder, Stored, ClassifierMixin, BaseEstimator):
    """A classifier that may decline to answer.

    A subclass calls `_set_classes` in `fit`, and provides `_decide`.
    """

    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "cost": check_cost,
        "reject_label": check_reject_label,
    }

    cost: Any
    reject_label: Any
    #: From `record_columns`.
    _schema: dict[str, Any]
    #: For each cost that a search has set, its value before and the one that is tried.
    _searched: Mapping[str, list[Any]] = {}

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        Costs are facts about the job. If a search tries others, they steer its
        candidates, but each is still scored at those that this estimator had before.

        Parameters
        ----------
        **params : dict
            Any that :meth:`get_params` lists.

        Returns
        -------
        self : object
            This estimator.
        """
        names = [name for name in _COSTS if name in params and hasattr(self, name)]
        before = {name: self._of_the_job(name, getattr(self, name)) for name in names}
        super().set_params(**params)
        if names and is_set_by_a_search():
            tried = {name: [before[name], params[name]] for name in names}
            self._searched = {**self._searched, **tried}
        elif names and self._searched:
            self._searched = {k: v for k, v in self._searched.items() if k not in names}
        return self

    def _of_the_job(self, name: str, in_force: Any) -> Any:
        """Return a cost as it was before a search, unless none has set the one here."""
        if name not in self._searched:
            return in_force
        before, tried = self._searched[name]
        return before if np.array_equal(getattr(self, name), tried) else in_force

    def _costs_of_the_job(self) -> dict[str, Any]:
        """Return the `cost` and the `cost_matrix` that a fitted model is scored at."""
        matrix = vars(self).get("cost_matrix_")
        return {
            "cost": self._of_the_job("cost", self.cost),
            "cost_matrix": self._of_the_job("cost_matrix", matrix),
        }

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._searched:  # One search may stand inside another.
            twin._searched = dict(self._searched)
        return twin

    def _check_combinations(self) -> None:
        """Apply any rules that depend on several parameters, before the table's."""

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        """Check X, label its rows and decide on each.

        With `quick`, only what `predict` shows has to be right.
        """
        raise NotImplementedError

    def _explain(self, X: Any, verdict: Verdict, names: list[Any]) -> NDArray:
        """Say why these rows were vetoed, or "" if another rejector has done that.

        `names` are what the steps before it call the columns of X, if that is known.
        """
        return no_details(len(verdict.code))

    @property
    def _spends(self) -> bool:
        """Whether its verdicts carry an outlay of its own, which `score` counts."""
        return False

    @property
    def _calls_paid_model(self) -> bool:
        """Whether deciding a row may itself run a model that has a price."""
        return False

    @property
    def _passes_over(self) -> bool:
        """Whether its verdicts may veto a row that its classifiers failed to rate."""
        return False

    @property
    def _is_calibrated(self) -> bool:
        """Whether `fit` makes its probabilities true ones."""
        return False

    @property
    def _stages(self) -> list[Any]:
        """Its fitted classifiers, if each reads X in turn and may stop a row."""
        return []

    @property
    def _promises(self) -> bool:
        """Whether it promises something of its answers, which only its gate keeps."""
        return False

    @property
    def _certifies(self) -> bool:
        """Whether that promise needs some rows of `fit` to stand for new ones."""
        return False

    def _gate_parameters(self) -> dict[str, Any]:
        """Return the settings that act only through the gate, which a cascade drops."""
        return {"cost": self.cost} if callable(self.cost) else {}

    def _set_classes(self, classes: NDArray, also_avoid: NDArray | None = None) -> None:
        self.classes_ = classes
        taken = classes if also_avoid is None else np.union1d(classes, also_avoid)
        self.reject_label_ = marker = resolve_marker(self.reject_label, taken)
        # A clash cannot be an error yet: cross_val_predict recodes y before `fit`.
        usable = marker is not None and not find_marker(taken, marker).any()
        self._outputs = append_marker(classes, marker) if usable else None
        is_boolean = classes.dtype.kind == "b" and len(classes) == 2
        self._predicts_truth = is_boolean and is_auto(self.reject_label)

    @property
    def _predictions(self) -> NDArray | None:
        """The classes and then the marker, or None if there is no usable one."""
        # This marker is not stored, since skops would make it a plain integer.
        return TRUTH_VALUES if self._predicts_truth else self._outputs

    def _check_fitted(self) -> None:
        # check_is_fitted builds the estimator's tags, a tenth of a one-row request.
        read_fitted(self, "classes_")

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def describe_input(self) -> Bunch:
        """Return the form that X had in `fit`, so that you can build more like it.

        Returns
        -------
        form : Bunch
            "container" is "pandas", "polars" or "pyarrow" for a frame with names, and
            else "array", "sparse", "series" or "list". It is None if that was not
            recorded.

            For a frame, "columns" has a dict for each name. Its "type" is "number",
            "integer", "boolean", "text", "category", "date", "datetime", "time",
            "duration", "period", "interval", "decimal", "list", "json", "null", "mixed"
            or "other", or None if that was not recorded. "dtype" is the library's own
            name for it. Where they apply, it also has "categories", "ordered", the
            "item" of a category or a list, a time's "unit" and "zone", and the "gaps"
            that marked missing values. "for_sale" lists the further columns that a
            learner takes in place of an oracle's answers.

            For anything else, "columns" is None. "row_shape" is the shape of one row,
            which is () for a text, and "cell_type" is the type of its cells. That is
            "frame" for a frame without names, unless its headers are integers and its
            columns numeric.
        """
        self._check_fitted()
        schema = deepcopy(self._schema)
        columns = schema["columns"]
        return Bunch(
            container=schema["container"],
            columns=columns,
            for_sale=[n for n in self._columns_for_sale() if n not in (columns or ())],
            row_shape=tuple(schema["row_shape"]),
            cell_type=schema["cell"]["type"],
        )

    def _optional_columns(self) -> dict[int, float]:
        """Return the positions of the columns that a row may leave empty.

        Each has the first stage that reads it, which is infinite if none does.
        """
        return {}

    def _columns_for_sale(self) -> list[str]:
        """Return the columns that a request may add to those of `fit`."""
        return []

    @if_empty(no_labels)
    def predict(self, X: Any) -> NDArray:
        """Predict a class for each row, or `reject_label_` for a rejected row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The labels, in a dtype wide enough for the classes and the marker.
            Among boolean labels the marker -1 raises if it is taken for a truth
            value. With ``reject_label=None`` every row gets a real class.
        """
        self._check_fitted()
        if self.reject_label_ is None:
            return self.classes_[self._decide(X, quick=True).code]
        outputs = self._predictions
        if outputs is None:
            raise ValueError(
                f"reject_label={self.reject_label_!r} is also a class, so a rejection "
                "would read as an answer. Refit with another value, or with 'auto'."
            )
        verdict = self._decide(X, quick=True)
        # The marker is the last output, so counted from the end a rejection is 0. That
        # allows a product, where np.where is slow on a mask that it cannot predict.
        from_the_end = len(self.classes_) - verdict.code
        from_the_end *= verdict.accepted
        return outputs[::-1].take(from_the_end)

    @if_empty(no_numbers)
    def score_samples(self, X: Any) -> NDArray:
        """Return each row's confidence. Higher is more willing to answer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        confidence : ndarray of shape (n_samples,)
            The score that the gate compares with its threshold.
        """
        return self._decide(X).confidence.astype(np.float64)

    @if_empty(no_numbers)
    def accept_proba(self, X: Any) -> NDArray:
        """Return the probability of answering each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.

        Returns
        -------
        accept_proba : ndarray of shape (n_samples,)
            0 or 1, except on a tie that is broken at random.
        """
        return self._decide(X).chance.astype(np.float64)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return one minus the rejection risk at this estimator's `cost`.

        In a search over `cost`, that is the one which it had before the search.

        The money that a cascade spends counts too, also inside a wrapper: a row's spend
        over `error_cost` is added to its loss.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            Higher is better. It does not depend on `reject_label`.
        """
        self._check_fitted()
        require_one_order(X=X, y=y, sample_weight=sample_weight)
        y = check_truth(y, count_rows(X), "y")
        verdict = self._decide(X)
        weights = check_weights(sample_weight, len(y))
        costs = self._costs_of_the_job()
        matrix = cost_matrix_of(costs["cost_matrix"], X, self.classes_, verdict.vetoed)
        loss = answer_loss(y, self.classes_[verdict.code], self.classes_, matrix)
        loss = rejection_loss(loss, verdict.chance, cost_of(costs["cost"], X))
        return 1.0 - float(np.average(loss + self._outlay_of(verdict), weights=weights))

    def _outlay_of(self, verdict: Verdict) -> Any:
        return 0.0 if verdict.outlay is None else verdict.outlay
