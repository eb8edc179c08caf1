"""A wrapper is a `Rater`, which rates each row, and a gate, which decides on it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags, metadata_routing
from sklearn.utils.metaestimators import available_if

from skreject._base.buyers import buyers_in, buying_once, columns_for_sale, seed_for
from skreject._base.costs import or_function
from skreject._base.details import name_columns, quote
from skreject._base.diagnosis import check_ranking
from skreject._base.empty import if_empty, no_margins, no_probabilities
from skreject._base.fitting import check_classifier, routing_enabled
from skreject._base.gate import Cause, Gate, Rating, Verdict
from skreject._base.holder import FieldOf, read_fitted
from skreject._base.marker import is_auto
from skreject._base.parts import spends_anywhere
from skreject._base.placement.checks import check_placement, refuse_inner_promise
from skreject._base.rejector import Rejector, fit_method, tags_of
from skreject._base.schema import check_columns, check_request, record_columns
from skreject._base.stand_in import is_frozen
from skreject._utils import inputs
from skreject._utils.labels import positions_in, require_two_classes
from skreject._utils.params import check_cost, check_parameters, refuse
from skreject._utils.rows import on_rows
from skreject._utils.subgroups import read_subgroups
from skreject._utils.tables import as_table, count_rows
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.wrappers._cascades import CascadeMethods
from skreject.wrappers._confidence import NAMED_CONFIDENCES
from skreject.wrappers._gaps import columns_with_gaps
from skreject.wrappers._learned import LearnedConfidence
from skreject.wrappers.rater import Rater
from skreject.wrappers.veto import apply_if_fixed, check_veto, is_learned


def _check_confidence(name: str, confidence: Any) -> None:
    named = isinstance(confidence, str) and confidence in NAMED_CONFIDENCES
    if isinstance(confidence, LearnedConfidence):
        check_parameters(confidence)
    elif isinstance(confidence, type) or not (named or callable(confidence)):
        expected = "'auto', 'margin', 'entropy', a callable or a LearnedConfidence()"
        raise refuse(name, expected, confidence)


class Wrapper(CascadeMethods, MetaEstimatorMixin, Rejector):
    """A rejector that puts a gate on another classifier's answers.

    A subclass provides its parameters, `_split` and `_fit_gate`.
    """

    _parameter_rules = Rejector._parameter_rules | {
        "cost": or_function(check_cost),
        "estimator": check_classifier,
        "confidence": _check_confidence,
        "veto": check_veto,
    }

    estimator: Any
    confidence: Any
    veto: Any
    #: What names a row's subgroup, in a wrapper whose gate has one for each.
    _by: Any = None
    subgroups_: list[Any] | None
    #: How many of the rows that set the gate lay in each, at the least.
    _subgroup_sizes: NDArray | None = None
    _rater: Rater
    _gate: Gate
    estimator_: Any = FieldOf("_rater", "classifier")
    confidence_ = FieldOf("_rater", "confidence")
    veto_ = FieldOf("_rater", "veto")

    def _split(self, data: TrainingSet) -> tuple[NDArray | None, Any]:
        """Return the rows that fit the rater, or None for all, and those for the gate.

        The second go to `_fit_gate` as they are. Any randomness comes from `_seed`.
        """
        raise NotImplementedError

    def _fit_gate(self, data: TrainingSet, held_out: Any) -> None:
        """Set `_gate`, once the rater is fitted."""
        raise NotImplementedError

    # Fitting.

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier, and set the gate on its answers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.
        y : array-like of shape (n_samples,)
            The labels. Optional if nothing is left to learn about a frozen model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the classifier and any calibration. A coverage is then a share
            of the weight.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay on one side of every split.
        **params : dict
            Passed to the classifier's `fit`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, groups, params, self._split)

    @fit_method
    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        params: dict[str, Any],
        split: Callable[[TrainingSet], tuple[NDArray | None, Any]],
        *,
        is_lopsided: bool = False,
    ) -> Self:
        random_state = getattr(self, "random_state", 0)
        if random_state is None and self._certifies:
            random_state = 0  # Each new deal of the same rows would be one more try.
        self._seed = seed_for(self.estimator, random_state)
        data = self._read(X, y, sample_weight, groups, params)
        data = replace(data, is_lopsided=is_lopsided)
        if self._learns_a_gate:
            check_placement(self, data)
        if not self._promises:
            refuse_inner_promise(self, self.estimator)
        with buying_once(self):  # It matters only if a learner inside has an oracle.
            train, held_out = split(data)
            self._fit_rater(data, train)
            self._fit_gate(data, held_out)
        return self

    @property
    def _given_veto(self) -> Any:
        """The veto that runs before the classifier, which "auto" does not."""
        return None if is_auto(self.veto) else self.veto

    @property
    def _frozen(self) -> bool:
        return is_frozen(self.estimator)

    @property
    def _learns_from_labels(self) -> bool:
        return not self._frozen or isinstance(self.confidence, LearnedConfidence)

    @property
    def _learns_nothing(self) -> bool:
        """Whether all rows are fresh to the classifier, the confidence and the veto."""
        return not (self._learns_from_labels or is_learned(self.veto))

    @property
    def _learns_a_gate(self) -> bool:
        """Whether the rows of `fit` set a threshold, or calibrate a confidence."""
        return True

    @property
    def _needs_labels(self) -> bool:
        return True

    @property
    def _splits_rows(self) -> bool:
        return not self._learns_nothing

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, params: dict[str, Any]
    ) -> TrainingSet:
        """Check the arguments of `fit`, leaving X to the classifier."""
        has_labels = y is not None or self._needs_labels
        if not has_labels:
            y = np.zeros(count_rows(X))
        data = TrainingSet.read(X, y, sample_weight, groups, to_split=self._splits_rows)
        if self._frozen:
            check_columns(self.estimator, X)
        else:
            require_two_classes(np.unique(data.y))
        pairwise = get_tags(self.estimator).input_tags.pairwise and not self._frozen
        if pairwise:
            self._check_kernel(data)
        if routing_enabled() and params:
            routed = metadata_routing.process_routing(self, "fit", **params)
            params = routed.estimator.fit
        return replace(
            data,
            params=dict(params),
            pairwise=pairwise,
            has_labels=has_labels,
            vetoed=apply_if_fixed(self._given_veto, X),
        )

    def _check_kernel(self, data: TrainingSet) -> None:
        shape = np.shape(data.X)
        if shape != (len(data.y), len(data.y)):
            raise ValueError(f"A precomputed X must be square, got shape {shape}.")
        if self._given_veto is not None:
            hint = "The columns of a kernel matrix change with each split."
            raise refuse("veto", "None with a precomputed kernel", self.veto, hint)

    def _fit_rater(self, data: TrainingSet, rows: NDArray | None) -> None:
        template = Rater(self.estimator, self.confidence, self._given_veto)
        self._adopt(template.fit(data, rows), data)

    def _adopt(self, rater: Rater, data: TrainingSet) -> None:
        """Store a fitted rater, and the attributes that describe X and y."""
        classes = np.asarray(rater.classifier.classes_)
        self._set_classes(classes, None if self._frozen else np.unique(data.y))
        if data.pairwise:
            self.n_features_in_ = len(data.y)
        else:
            for name in "n_features_in_", "feature_names_in_":
                if hasattr(rater.classifier, name):
                    setattr(self, name, getattr(rater.classifier, name))
        record_columns(self, data.X)
        rater = replace(rater, column_names=vars(self).get("feature_names_in_"))
        if is_auto(self.veto) and not data.pairwise:
            allowed = columns_with_gaps(rater.classifier, data.X)
            rater = replace(rater, may_have_gaps=allowed)
        self._rater = rater

    def _rate_held_out(self, data: TrainingSet, rows: NDArray) -> Rating:
        """Rate the rows that will set the gate, with their weights and any errors.

        The rater also learns from them which labels it can take from the scores.
        """
        rating = self._rater.rate_rows(data, rows, check=True)
        rating.weight = data.row_weights[rows]
        if not data.has_labels:
            self._rater = self._rater.after_seeing(rating, rating.weight)
            return rating
        self._rater = self._rater.after_seeing(rating)
        rating.truth = positions_in(self.classes_, data.y[rows])
        rating.wrong = rating.code != rating.truth
        if callable(self.confidence) and not data.is_lopsided:
            known = rating.take(rating.is_rated & (rating.truth >= 0))
            check_ranking(known.confidence, known.wrong)
        return rating

    def _members(self) -> list[Any]:
        return [self._rater.classifier]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. The `oracle` of a learner inside takes effect at once.

        Parameters
        ----------
        **params : dict
            Any that :meth:`get_params` lists.

        Returns
        -------
        self : object
            This estimator.
        """
        oracles = [value for name, value in params.items() if name.endswith("__oracle")]
        fitted = buyers_in(vars(self).get("_rater")) if oracles else []
        if fitted and len(buyers_in(self.estimator)) > 1:
            raise ValueError(
                "This wrapper holds several fitted learners, and cannot tell which of "
                "them the oracle is for. Set it on that learner, inside estimator_, or "
                "on a clone of the wrapper before you fit that."
            )
        super().set_params(**params)
        for buyer in fitted:
            buyer.oracle = oracles[-1]
        return self

    # Deciding.

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        rater, own_X = self._open_request(X)
        return self._apply_gate(self._rate(rater, X, quick=quick), own_X)

    def _rate(self, rater: Rater, X: Any, *, quick: bool) -> Rating:
        return rater.rate(X)

    def _open_request(self, X: Any) -> tuple[Rater, Any]:
        """Check X. Return the rater, and X with no more columns than `fit` saw."""
        rater = read_fitted(self, "_rater")
        X = rater.own_columns(X)
        check_request(self, X)
        is_kernel = rater.kernel_columns is not None
        if is_kernel and np.shape(X)[1:] != (self.n_features_in_,):
            raise ValueError(
                f"A precomputed X needs a column for each of the {self.n_features_in_} "
                f"training rows, got shape {np.shape(X)}."
            )
        return rater, X

    def _apply_gate(self, rating: Rating, X: Any) -> Verdict:
        """Decide on rated rows. X gives their subgroups, and any coins for ties."""
        gate = self._gate
        if self._by is None:
            # A gate that has an entry for each class takes the classes as subgroups.
            subgroup = rating.code
        else:
            subgroup = self._look_up_subgroups(X, rating.is_rated)
            for_unseen = self._gate_for_unseen()
            if for_unseen is None:
                rating = rating.with_vetoed(subgroup < 0, Cause.SUBGROUP)
            else:
                gate = gate.followed_by(for_unseen)
        coins = partial(self._coins, X, rating)
        return gate.apply(replace(rating, subgroup=subgroup), coins)

    def _explain(self, X: Any, verdict: Verdict, names: list[Any]) -> NDArray:
        details = self._rater.explain(X, verdict, names)
        is_unseen = verdict.is_vetoed_for(Cause.SUBGROUP)
        if self._by is not None and is_unseen.any():
            explain = partial(self._explain_subgroups, names)
            details[is_unseen] = on_rows(explain, self._rater.own_columns(X), is_unseen)
        return details

    def _explain_subgroups(self, names: list[Any], X: Any) -> NDArray:
        found = read_subgroups(self._by, X)
        where = ""
        if not callable(self._by):
            columns = name_columns(X, names, as_table(X).shape[1])
            where = ", ".join(columns[self._by]) + ": "
        texts = [f"{where}new subgroup {quote(name)}" for name in found.names]
        details = np.array(texts, dtype=object)[found.codes]
        details[found.among(self.subgroups_ or []) >= 0] = ""
        return details

    def _columns_for_sale(self) -> list[str]:
        return sorted(columns_for_sale(self._rater.classifier))

    def _look_up_subgroups(self, X: Any, is_rated: NDArray) -> NDArray:
        """Return each row's place in `subgroups_`, or -1 if it is unseen or vetoed."""
        subgroup = np.full(len(is_rated), -1)
        if is_rated.any():
            found = on_rows(lambda rows: read_subgroups(self._by, rows), X, is_rated)
            subgroup[is_rated] = found.among(self.subgroups_ or [])
            if unseen := found.unseen(subgroup[is_rated]):
                warn(self._describe_unseen(inputs.listing(unseen)))
        return subgroup

    def _gate_for_unseen(self) -> Gate | None:
        """Return the gate of a subgroup that `fit` never saw, or None to veto it."""
        return None

    def _describe_unseen(self, names: str) -> str:
        return f"The subgroups {names} have no threshold, so their rows are rejected."

    def _coins(self, X: Any, rating: Rating, rows: NDArray) -> NDArray:
        """Return a number in [0, 1) for each of these rows, if the gate splits ties."""
        raise NotImplementedError

    def _outlay_of(self, verdict: Verdict) -> Any:
        is_missing = verdict.outlay is None and verdict.is_rated.any()
        if is_missing and spends_anywhere(self._rater):
            raise ValueError(
                "This score would leave out the money that the cascade inside spends, "
                "which calibration or an ensemble in between hides. Wrap the cascade "
                "directly. Or use make_rejection_scorer(), which counts no money, and "
                "take the spend from the cascade's trace."
            )
        return super()._outlay_of(verdict)

    # The classifier's own methods.

    def _offers(self, method: str) -> bool:
        if self.__sklearn_is_fitted__():
            return hasattr(self._rater.classifier, method)
        return hasattr(self.estimator, method)

    @available_if(lambda self: self._offers("predict_proba"))
    @if_empty(no_probabilities)
    def predict_proba(self, X: Any) -> NDArray:
        """Return the classifier's probabilities, also for rejected rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`. A vetoed row gets the classes' shares of
            the rows of `fit`.
        """
        rater, _ = self._open_request(X)
        return rater.forward("predict_proba", X, rater.shares)

    @available_if(lambda self: self._offers("decision_function"))
    @if_empty(no_margins)
    def decision_function(self, X: Any) -> NDArray:
        """Return the classifier's decision values, also for rejected rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            As the classifier returns them, or the log-odds of `predict_proba` where
            calibration has changed them. A vetoed row gets zeros.
        """
        rater, _ = self._open_request(X)
        return self._margins(rater, X)

    def _margins(self, rater: Rater, X: Any) -> NDArray:
        n_classes = len(self.classes_)
        zeros = np.zeros(n_classes if n_classes > 2 else ())
        return rater.forward("decision_function", X, zeros)

    def get_metadata_routing(self) -> metadata_routing.MetadataRouter:
        """Return what this wrapper asks for, and what it passes to the classifier.

        Returns
        -------
        routing : MetadataRouter
            For scikit-learn's metadata routing.
        """
        mapping = metadata_routing.MethodMapping().add(caller="fit", callee="fit")
        router = metadata_routing.MetadataRouter(owner=self).add_self_request(self)
        # AdaBoost knows no routing. It still gets the weights, which we ask for.
        with suppress(NotImplementedError):
            router.add(estimator=self.estimator, method_mapping=mapping)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if inner := tags_of(self.estimator):
            tags.input_tags = inner.input_tags
            # A frozen model's columns are its own training rows, not ours.
            tags.input_tags.pairwise &= not self._frozen
            if inner.classifier_tags is not None:
                tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
                tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags
