"""What the three wrappers share."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags, metadata_routing
from sklearn.utils.metaestimators import available_if

from skreject._core import inputs, training
from skreject._core.costs import or_function
from skreject._core.decision import has_veto
from skreject._core.loss import positions_in
from skreject._core.params import check_cost, check_parameters, refuse
from skreject._core.precomputed import stated_confidence, states_confidence
from skreject._core.rejector import Rejector, tags_of
from skreject._core.tables import count_rows, take_columns
from skreject._core.training import TrainingSet, fit_clone
from skreject._gates.gate import Rating, Verdict
from skreject.wrappers import _veto
from skreject.wrappers._confidence import NAMED_CONFIDENCES, rate, require_scores
from skreject.wrappers._learned import LearnedConfidence


def fit_pair(
    fit: Callable[[TrainingSet], Any], confidence: Any, data: TrainingSet
) -> tuple[Any, Any]:
    """Fit a classifier and, if it is learned, the confidence that goes with it."""
    classifier = fit(data)
    if not hasattr(classifier, "classes_"):
        expected = "a classifier, with classes_ once fitted"
        raise refuse("estimator", expected, classifier)
    require_scores(classifier, confidence)
    if isinstance(confidence, LearnedConfidence):
        confidence = training.unfitted_copy(confidence)._fit(classifier, fit, data)
    return classifier, confidence


def _check_confidence(name: str, confidence: Any) -> None:
    named = isinstance(confidence, str) and confidence in NAMED_CONFIDENCES
    if isinstance(confidence, LearnedConfidence):
        check_parameters(confidence)
    elif isinstance(confidence, type) or not (named or callable(confidence)):
        expected = "'auto', 'margin', 'entropy', a callable or a LearnedConfidence()"
        raise refuse(name, expected, confidence)


class Wrapper(MetaEstimatorMixin, Rejector):
    """A rejector that puts a gate on another classifier's answers."""

    _parameter_rules = Rejector._parameter_rules | {
        "cost": or_function(check_cost),
        "estimator": training.check_classifier,
        "confidence": _check_confidence,
        "veto": _veto.check_veto,
    }

    #: What stored models from before these were added get.
    _added_parameters: ClassVar[dict[str, Any]] = {"veto": None}
    _added_attributes: ClassVar[dict[str, Any]] = {"veto_": None}

    estimator: Any
    confidence: Any
    veto: Any
    #: Each class's share of the rows, if this wrapper or one inside it has a veto.
    _shares: NDArray | None = None
    #: From `find_safe_leads`. Stored 0.1 models have none, and ask `predict`.
    _safe_leads: NDArray | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = self._added_attributes if "classes_" in state else {}
        super().__setstate__(self._added_parameters | fitted | state)

    @property
    def _frozen(self) -> bool:
        return training.is_frozen(self.estimator)

    @property
    def _learns_from_labels(self) -> bool:
        return not self._frozen or isinstance(self.confidence, LearnedConfidence)

    @property
    def _learns_nothing(self) -> bool:
        """Whether all rows are fresh to the classifier, the confidence and the veto."""
        return not (self._learns_from_labels or _veto.is_learned(self.veto))

    @property
    def _splits_rows(self) -> bool:
        return not self._learns_nothing

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        params: dict[str, Any],
        *,
        labels_optional: bool = False,
    ) -> TrainingSet:
        """Check the arguments of `fit`, leaving X to the classifier."""
        n_rows = count_rows(X)
        unlabelled = y is None and labels_optional
        y = np.zeros(n_rows) if unlabelled else inputs.check_target(y, n_rows)
        pairwise = get_tags(self.estimator).input_tags.pairwise and not self._frozen
        if self._frozen:
            inputs.check_columns(self.estimator, X)
        else:
            inputs.require_two_classes(np.unique(y))
        if pairwise and np.shape(X) != (n_rows, n_rows):
            raise ValueError(
                f"A precomputed X must be square, got shape {np.shape(X)}."
            )
        if training.routing_enabled() and params:
            routed = metadata_routing.process_routing(self, "fit", **params)
            params = routed.estimator.fit
        if pairwise and self.veto is not None:
            hint = "The columns of a kernel matrix change with each split."
            raise refuse("veto", "None with a precomputed kernel", self.veto, hint)
        weights = inputs.check_weights(sample_weight, n_rows)
        groups = training.check_groups(groups, n_rows)
        if self._splits_rows:
            training.warn_of_few_groups(groups)
        return TrainingSet(
            X, y, weights, groups, dict(params), pairwise, has_labels=not unlabelled
        )

    def _fit_classifier(
        self,
        data: TrainingSet,
        rows: NDArray | None = None,
        fit: Callable[[Any, TrainingSet], Any] = fit_clone,
    ) -> TrainingSet:
        """Fit the veto, the classifier and the confidence on some rows, or on all.

        Also set the attributes that describe X and y. Return the data without the rows
        that a fixed veto turns away.
        """
        self.veto_ = _veto.fit_veto(self.veto, data, rows)
        usable, rows = _veto.usable_rows(self.veto, data, rows)
        self.estimator_, self.confidence_ = fit_pair(
            partial(fit, training.freeze_outputs(self.estimator, usable)),
            self.confidence,
            usable if rows is None else data.subset(rows),
        )
        if self._takes_stated_confidence():
            self.confidence_ = stated_confidence
        classes = np.asarray(self.estimator_.classes_)
        self._set_classes(classes, None if self._frozen else np.unique(data.y))
        self._kernel_columns = rows if data.pairwise else None
        self._safe_leads = None
        if data.pairwise:
            self.n_features_in_ = len(data.y)
        elif hasattr(self.estimator_, "n_features_in_"):
            self.n_features_in_ = self.estimator_.n_features_in_
        if hasattr(self.estimator_, "feature_names_in_") and not data.pairwise:
            self.feature_names_in_ = self.estimator_.feature_names_in_
        inputs.record_columns(self, data.X)
        self._shares = self._find_shares(usable) if has_veto(self) else None
        return usable

    def _find_shares(self, data: TrainingSet) -> NDArray:
        """Count the true classes, or without labels the predicted ones."""
        y = data.y if data.has_labels else self.classes_[self._rate(data.X).code]
        codes = positions_in(self.classes_, y)
        return _veto.class_shares(codes, data.row_weights, len(self.classes_))

    def _takes_stated_confidence(self) -> bool:
        """Whether "auto" means a column of X, which may be on any scale."""
        frozen = isinstance(self.estimator_, FrozenEstimator)
        stand_in = frozen and states_confidence(self.estimator_.estimator)
        return stand_in and self.confidence == "auto"

    def _inputs(self, X: Any) -> Any:
        """Check X. Of a kernel matrix, keep the classifier's own training rows."""
        self._check_fitted()
        inputs.check_columns(self, X)
        if self._kernel_columns is None:
            return X
        if np.shape(X)[1:] != (self.n_features_in_,):
            raise ValueError(
                f"A precomputed X needs a column for each of the {self.n_features_in_} "
                f"training rows, got shape {np.shape(X)}."
            )
        return take_columns(X, self._kernel_columns)

    def _rate(self, X: Any) -> Rating:
        X = self._inputs(X)
        return rate(self.estimator_, X, self.confidence_, self._safe_leads)

    def _judge(self, X: Any, *, quick: bool = False) -> Verdict:
        """As `_decide`, for rows that no veto turns away."""
        raise NotImplementedError

    def _vetoed(self, X: Any) -> NDArray:
        """Return a mask of the rows that this veto, or one inside, turns away."""
        self._inputs(X)

        def inner(rest: Any) -> NDArray:
            return _veto.inner_vetoes(self.estimator_, self._inputs(rest))

        return _veto.find_vetoed(self.veto_, X, inner)

    def _rate_with_veto(self, X: Any) -> Rating:
        if self._shares is None:
            return self._rate(X)
        return _veto.spare(Rating, self._rate, X, self._vetoed(X), self._shares)

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        if self._shares is None:
            return self._judge(X, quick=quick)
        judge = partial(self._judge, quick=quick)
        return _veto.spare(Verdict, judge, X, self._vetoed(X), self._shares)

    def _forward(self, method: str, X: Any, filler: Any) -> NDArray:
        """Ask the classifier. A vetoed row gets the filler."""
        if self._shares is None or not (vetoed := self._vetoed(X)).any():
            X = self._inputs(X)
            return getattr(self.estimator_, method)(X)
        values = np.full((len(vetoed), *np.shape(filler)), filler)
        if not vetoed.all():
            rest = self._inputs(_veto.rest_of(X, vetoed))
            values[~vetoed] = getattr(self.estimator_, method)(rest)
        return values

    def _offers(self, method: str) -> bool:
        return hasattr(getattr(self, "estimator_", self.estimator), method)

    @available_if(lambda self: self._offers("predict_proba"))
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
        return self._forward("predict_proba", X, self._shares)

    @available_if(lambda self: self._offers("decision_function"))
    def decision_function(self, X: Any) -> NDArray:
        """Return the classifier's decision values, also for rejected rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the classifier takes.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            As the classifier returns them. A vetoed row gets zeros.
        """
        self._check_fitted()
        n_classes = len(self.classes_)
        zeros = np.zeros(n_classes if n_classes > 2 else ())
        return self._forward("decision_function", X, zeros)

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
