"""All of a wrapper but its gate: the veto, the classifier and the confidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from skreject._base.buyers import columns_for_sale
from skreject._base.details import no_details
from skreject._base.fitting import fit_clone, unfitted_copy
from skreject._base.gate import Cause, Rating
from skreject._base.holder import Holder
from skreject._base.parts import (
    find_method,
    has_veto,
    own_veto,
    reach,
    refuse_hidden_veto,
)
from skreject._base.stand_in import freeze_outputs, scores_answers
from skreject._base.unwrapping import transform
from skreject._utils.labels import positions_in
from skreject._utils.params import refuse
from skreject._utils.rows import counted_as, on_rows
from skreject._utils.tables import column_names, count_rows, has_no_rows, take_columns
from skreject._utils.training import TrainingSet
from skreject.outputs.precomputed import stated_confidence, states_confidence
from skreject.wrappers._confidence import rate, require_scores
from skreject.wrappers._gaps import explain_gaps, find_new_gaps
from skreject.wrappers._labels import (
    Labeller,
    Trust,
    ask_while_fitting,
    find_trust,
    is_plain,
    trusting,
)
from skreject.wrappers._learned import LearnedConfidence
from skreject.wrappers.veto import apply_veto, class_shares, explain_veto, fit_veto


@dataclass(frozen=True, eq=False)
class Rater(Holder):
    """Gives each row a label and a confidence, or vetoes it.

    One that is made from a wrapper's parameters is a template, which `fit` copies.
    """

    classifier: Any
    confidence: Any
    veto: Any
    #: Of a precomputed kernel, the columns of the classifier's own training rows.
    kernel_columns: NDArray | None = None
    #: The names of the columns in `fit`, if they had any.
    column_names: NDArray | None = None
    #: Each class's share of the rows, which stands in for a vetoed row's probabilities.
    #: None if there is no veto, either here or inside the classifier.
    shares: NDArray | None = None
    #: From `find_trust`. With None, every label is asked of the classifier.
    trust: Trust | None = None
    #: A row with a gap in any other column than these is vetoed. With None, none is.
    may_have_gaps: list[int] | None = None

    def fit(
        self,
        data: TrainingSet,
        rows: NDArray | None = None,
        fit_classifier: Callable[[Any, TrainingSet], Any] = fit_clone,
    ) -> Self:
        """Return a copy that is fitted on these rows of the data, or on all."""
        # A detector that is fitted here takes all its training rows for ordinary. The
        # rows that any other veto turns away must not reach the classifier.
        allowed = np.flatnonzero(~data.is_vetoed)
        train = allowed if rows is None else rows[~data.is_vetoed[rows]]
        if not train.size:
            raise ValueError(
                "veto rejects every training row. It must give True for the rows to "
                "reject, and False for ordinary ones."
            )
        usable = data.without_vetoed()
        with counted_as(allowed):
            template = freeze_outputs(self.classifier, usable)
        training_set = usable if rows is None else data.subset(train)
        with counted_as(train):
            classifier, confidence = self._fit_pair(
                partial(fit_classifier, template), training_set
            )

        veto = fit_veto(self.veto, data, rows, classifier)
        fitted = replace(self, classifier=classifier, confidence=confidence, veto=veto)
        if data.pairwise:
            fitted = replace(fitted, kernel_columns=rows)
        if veto is not None or has_veto(classifier):
            refuse_hidden_veto(classifier)
            codes = positions_in(np.asarray(classifier.classes_), usable.y)
            shares = fitted._count_classes(codes, usable.row_weights)
            fitted = replace(fitted, shares=shares)
        return fitted

    def _fit_pair(
        self, fit: Callable[[TrainingSet], Any], data: TrainingSet
    ) -> tuple[Any, Any]:
        """Return the fitted classifier, and the confidence that goes with it."""
        classifier = fit(data)
        if not hasattr(classifier, "classes_"):
            expected = "a classifier, with classes_ once fitted"
            raise refuse("estimator", expected, classifier)
        require_scores(classifier, self.confidence)
        if isinstance(self.confidence, LearnedConfidence):
            return classifier, unfitted_copy(self.confidence)._fit(
                classifier, fit, data
            )
        is_frozen = isinstance(classifier, FrozenEstimator)
        is_stated = is_frozen and states_confidence(classifier.estimator)
        if (is_stated or scores_answers(classifier)) and self.confidence == "auto":
            return classifier, stated_confidence
        return classifier, self.confidence

    def _count_classes(self, codes: NDArray, weights: NDArray) -> NDArray:
        return class_shares(codes, weights, len(self.classifier.classes_))

    def rate(self, X: Any, confidence: Any = None) -> Rating:
        """Return each row's label and confidence. No vetoed row is classified.

        A `confidence` takes the place of the rater's own.
        """
        if confidence is None:
            confidence = self.confidence
        return self._rate(X, self.vetoed(X), confidence, trusting(self.trust))

    def rate_rows(self, data: TrainingSet, rows: NDArray, *, check: bool) -> Rating:
        """Rate some rows of a fit, without running a fixed veto on them again.

        With `check`, the labels are checked against the classifier's `predict`.
        """
        X = data.inputs_of(rows)
        labeller = ask_while_fitting if check else trusting(self.trust)
        with counted_as(rows):
            known = None if data.vetoed is None else data.vetoed[rows]
            return self._rate(X, self.vetoed(X, known), self.confidence, labeller)

    def after_seeing(self, rating: Rating, weights: NDArray | None = None) -> Self:
        """Return a copy that has learned from a checked rating which labels to trust.

        With `weights`, it also counts the predicted classes, for a fit without labels.
        """
        rater = replace(self, trust=find_trust(self.classifier, rating))
        if weights is not None and self.shares is not None:
            rated = rating.is_rated
            shares = self._count_classes(rating.code[rated], weights[rated])
            rater = replace(rater, shares=shares)
        return rater

    def after_folds(self, out_of_fold: Rating, data: TrainingSet) -> Self:
        """As `after_seeing`, for a rater of all rows, of which none is held out."""
        if isinstance(self.classifier, FrozenEstimator) or is_plain(self.classifier):
            return self.after_seeing(out_of_fold)
        # Its rule may have been learned, and so be another than that of the folds.
        rows = np.arange(len(data.y))
        return self.after_seeing(self.rate_rows(data, rows, check=True))

    def _rate(
        self, X: Any, vetoed: NDArray | None, confidence: Any, labeller: Labeller
    ) -> Rating:
        def rate_all(X: Any) -> Rating:
            return rate(self.classifier, self._inputs(X), confidence, labeller)

        if vetoed is None or self.shares is None:
            rating = rate_all(X)
        else:
            rating = Rating(np.zeros(0, dtype=np.intp), np.zeros(0))
            if not vetoed.all():
                rating = on_rows(rate_all, X, ~vetoed)
            rating = rating.among_vetoed(vetoed, int(self.shares.argmax()), Cause.VETO)
        # This comes last, so that a classifier that raises on a gap still does.
        has_gap = self.new_gaps(X)
        return rating if has_gap is None else rating.with_vetoed(has_gap, Cause.GAP)

    def new_gaps(self, X: Any) -> NDArray | None:
        """Mark the rows with a gap of a kind that `fit` never saw, if there are any."""
        if self.may_have_gaps is None:
            return None
        return find_new_gaps(self.own_columns(X), self.may_have_gaps)

    def forward(self, method: str, X: Any, filler: Any) -> NDArray:
        """Call a method of the classifier. A vetoed row gets the filler."""

        def ask(X: Any) -> NDArray:
            return getattr(self.classifier, method)(self._inputs(X))

        vetoed = self.vetoed(X)
        if vetoed is None or not vetoed.any():
            return ask(X)
        values = np.full((len(vetoed), *np.shape(filler)), filler)
        if not vetoed.all():
            values[~vetoed] = on_rows(ask, X, ~vetoed)
        return values

    def ask_cascade(self, method: str, X: Any) -> tuple[NDArray, Any]:
        """Call a method of the cascade inside, on the rows that are not vetoed.

        Return a mask of those rows, and the result, which is None if there are none.
        """
        found = find_method(self.classifier, method)
        assert found is not None
        transformers, cascade = found

        def ask(X: Any) -> Any:
            return getattr(cascade, method)(transform(transformers, X))

        vetoed = self.vetoed(X)
        is_asked = np.ones(count_rows(X), dtype=bool) if vetoed is None else ~vetoed
        return is_asked, on_rows(ask, X, is_asked) if is_asked.any() else None

    def vetoed(self, X: Any, by_own_veto: NDArray | None = None) -> NDArray | None:
        """Return a mask of the rows that are vetoed, or None if none can be.

        The vetoes of wrappers inside the classifier count too. Each sees only the rows
        that those before it let through.
        """
        if self.shares is None or has_no_rows(X):
            return None
        vetoed = self._own_vetoed(X) if by_own_veto is None else by_own_veto.copy()
        for transformers, part in reach(self.classifier):
            if own_veto(part) is not None and not vetoed.all():
                inner = partial(_ask_inner_veto, transformers, part._rater)
                vetoed[~vetoed] = on_rows(inner, X, ~vetoed)
        return vetoed

    def _own_vetoed(self, X: Any) -> NDArray:
        if self.veto is None:
            return np.zeros(count_rows(X), dtype=bool)
        return apply_veto(self.veto, self.own_columns(X))

    def explain(self, X: Any, rating: Rating, names: list[Any]) -> NDArray:
        """Say why its own vetoes took these rows. One that is not theirs gets ""."""
        X = self.own_columns(X)
        if self.column_names is not None:
            names = self.column_names.tolist()
        details = no_details(len(rating.code))
        has_gap = rating.is_vetoed_for(Cause.GAP)
        if self.may_have_gaps is not None and has_gap.any():
            explain = partial(explain_gaps, self.may_have_gaps, names)
            details[has_gap] = on_rows(explain, X, has_gap)
        is_own = rating.is_vetoed_for(Cause.VETO)
        if self.veto is None or not is_own.any():
            return details
        if has_veto(self.classifier):
            is_own[is_own] = on_rows(partial(apply_veto, self.veto), X, is_own)
        if is_own.any():
            explain = partial(explain_veto, self.veto, names)
            details[is_own] = on_rows(explain, X, is_own)
        return details

    def own_columns(self, X: Any) -> Any:
        """Return X without the results that a request brings for a learner inside."""
        if self.column_names is None:
            return X
        if getattr(X, "shape", (0, 0))[1:] <= self.column_names.shape:
            return X
        added = columns_for_sale(self.classifier) - set(self.column_names)
        names = column_names(X)
        if not added.intersection(names):
            return X
        return take_columns(X, [k for k, n in enumerate(names) if n not in added])

    def _inputs(self, X: Any) -> Any:
        if self.kernel_columns is None:
            return X
        return take_columns(X, self.kernel_columns)


def _ask_inner_veto(transformers: tuple[Any, ...], rater: Rater, X: Any) -> NDArray:
    return rater._own_vetoed(transform(transformers, X))
