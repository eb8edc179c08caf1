"""A stand-in for a model that lives elsewhere, whose outputs are X."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skreject._base.diagnosis import Separation, check_ranking
from skreject._base.empty import if_empty, no_probabilities
from skreject._base.marker import FAILED
from skreject._base.rejector import fit_method
from skreject._base.schema import check_columns, record_columns
from skreject._base.stand_in import StandIn
from skreject._base.unwrapping import descend
from skreject._utils import inputs, params, tables
from skreject._utils.inputs import listing
from skreject._utils.labels import (
    as_labels,
    check_target,
    find_marker,
    find_missing,
    positions_in,
    require_two_classes,
)
from skreject._utils.stored import Stored
from skreject._utils.warn import warn
from skreject.outputs import reading as stored
from skreject.outputs._order import confirm_order, find_order

# A column that falls on its own class's rows by so many standard errors is misplaced.
_CONTRARY = 4.0
_NO_SUCH_ANSWER = "The first column is the answer. List it in classes, or veto the row."
# The kinds whose X states the confidence in an answer.
_STATED = "label", "score"


def _check_classes(name: str, classes: Any) -> None:
    values = tables.as_array(classes)
    if values.ndim != 1 or not 2 <= len(set(values.tolist())) == len(values):
        expected = "None or a list of two or more classes, each once"
        raise params.refuse(name, expected, classes)


class PrecomputedClassifier(StandIn, Stored, ClassifierMixin, BaseEstimator):
    """Read a model's outputs from X, such as a network's logits.

    It learns nothing, so wrappers and cascades treat it as frozen: all rows
    calibrate or certify. They must be rows that the model was not trained on.

    Parameters
    ----------
    kind : {"proba", "logits", "label", "score"}, default="proba"
        "proba" and "logits" are a column for each class, or one column for the
        second of two classes. Log-probabilities are logits. "label" is two columns:
        the model's answer, and its confidence in that. Chow's rule, calibration and
        `predict_proba` need that confidence to be between 0 and 1.

        "score" is for answers that have no classes, such as generated text. It is one
        column, a confidence on any scale, and y says whether each answer was right.
        The label is always True, so an accepted row is an answer to use. A wrapper's
        ``calibration="auto"`` turns any such score into a probability.
    classes : array-like of shape (n_classes,), default=None
        The classes, in the order of the columns. By default the sorted labels of y,
        or their order in the headers if those name them, as "p_spam" does. It is needed
        if the headers name only some, or for text labels such as "2" and "10". With
        "score" they are False and True.
    columns : str, int or list of them, default=None
        The names or positions of the outputs, so that X can carry more. By default,
        all of X.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. `predict_proba` and any `cost_matrix` are in this order.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    RiskThresholdWrapper : Certify a bound on the errors.
    RejectOptionClassifier : Reject where an answer is expected to cost more.
    CascadeClassifier : Pay for a costly model only where that helps.

    Notes
    -----
    Each row of probabilities must add up to 1. Rounding to two decimals is allowed for,
    and so is a value up to 0.001 outside [0, 1].

    Given a few hundred labelled rows, a fit refuses columns that are in another order
    than the classes, and a confidence that is higher for wrong answers, as an entropy
    is. It only warns of one odd column among listed `classes`, of outputs that predict
    the labels no better than chance, and of a confidence that says nothing.

    References
    ----------
    - D. Hendrycks and K. Gimpel, "A baseline for detecting misclassified and
      out-of-distribution examples in neural networks", ICLR, 2017.

    Examples
    --------
    >>> from skreject import PrecomputedClassifier, RejectOptionClassifier
    >>> network = PrecomputedClassifier("logits", classes=["cat", "dog"])
    >>> logits = [[3.0, -1.0], [0.2, 0.1], [-2.0, 2.0]]
    >>> RejectOptionClassifier(network, cost=0.1).fit(logits).predict(logits).tolist()
    ['cat', 'reject', 'dog']
    """

    _parameter_rules: ClassVar[dict[str, params.Rule]] = {
        "kind": params.rule(params.check_option, ("proba", "logits", "label", "score")),
        "classes": params.optional(_check_classes),
        "columns": params.optional(inputs.check_selection, "None, "),
    }

    def __init__(
        self,
        kind: str = "proba",
        *,
        classes: ArrayLike | None = None,
        columns: Any = None,
    ) -> None:
        self.kind = kind
        self.classes = classes
        self.columns = columns

    @fit_method
    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Check the outputs, and find which class each column is for.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples,)
            The outputs, among any other columns.
        y : array-like of shape (n_samples,), default=None
            The true labels. Optional if `classes` is given, and for "score".

        Returns
        -------
        self : PrecomputedClassifier
            The fitted estimator.
        """
        X = _as_table(X)
        self.n_features_in_ = X.shape[1]
        self._kind = self.kind
        record_columns(self, X)
        self._positions = list(range(X.shape[1]))
        if self.columns is not None:
            self._positions = inputs.find_columns("columns", self.columns, X)
        if self._kind == "score":
            return self._fit_score(X, y)
        if y is None and self.classes is None:
            raise ValueError(
                "PrecomputedClassifier requires y to be passed, but the target y is "
                "None. Without labels, list the classes in classes."
            )
        labels = None if y is None else check_target(y, X.shape[0])
        names = tables.headers(X)
        order = self._order_classes(
            labels, names and [names[k] for k in self._positions]
        )
        self.classes_ = np.sort(order)
        self._sorter = np.argsort(order)
        if self._kind == "label":
            code, confidence = self._read_answers(X)
            if labels is not None:
                self._check_answers(code, confidence, labels)
            return self
        proba = self.predict_proba(X)
        if self._kind == "logits":
            _check_logits(self._numbers(X))
        if labels is not None:
            self._check_columns(proba, labels)
        return self

    def _fit_score(self, X: Any, y: ArrayLike | None) -> Self:
        self.classes_ = np.array([False, True])
        if self.classes is not None and list(tables.as_array(self.classes)) != [0, 1]:
            hint = "y says whether each answer was right, as True or False."
            raise params.refuse("classes", "None with kind='score'", self.classes, hint)
        if len(self._positions) != 1:
            raise ValueError(
                "kind='score' needs one column, the confidence, got "
                f"{len(self._positions)}. Pick it with columns."
            )
        _, score = self._read_answers(X)
        self._centre = float(np.median(score))
        deviations = np.abs(score - self._centre)
        self._spread = float(np.median(deviations) or deviations.max() or 1.0)
        if y is not None:
            was_right = check_target(y, len(score))
            require_right_or_wrong(was_right)
            check_ranking(score, ~was_right.astype(bool))
        return self

    def _order_classes(self, y: NDArray | None, names: list[Any]) -> NDArray:
        """Return the classes in the order of the columns."""
        if self.classes is None:
            require_two_classes(classes := np.unique(np.asarray(y)))
        else:
            classes = as_labels(list(tables.as_array(self.classes)), "classes")
            if y is not None and not set(classes.tolist()) & set(y.tolist()):
                raise ValueError(
                    f"classes lists {listing(classes)}, but y has "
                    f"{listing(np.unique(y))}. Code them alike."
                )
        self._check_width(classes)
        if self._kind == "label":
            return classes
        if self.classes is None:
            return find_order(classes, names, len(self._positions))
        confirm_order(classes, names)
        return classes

    def _check_width(self, classes: NDArray) -> None:
        width = len(self._positions)
        n_classes = len(classes)
        if self._kind == "label" and width != 2:
            raise ValueError(
                f"kind='label' needs two columns, the answer and its confidence, got "
                f"{width}. Pick them with columns."
            )
        if self._kind != "label" and width not in (n_classes, n_classes == 2):
            raise ValueError(
                f"There are {width} columns of outputs for the {n_classes} classes "
                f"{listing(classes)}. Pick a column for each with columns, or, if y "
                "lacks some of the model's classes or has others, list them in classes."
            )

    def _one_hot(self, codes: NDArray) -> NDArray:
        return codes[:, None] == np.arange(len(self.classes_))

    def _check_answers(self, code: NDArray, confidence: NDArray, y: NDArray) -> None:
        """Check the answers, and their confidence, against the labels."""
        truth = positions_in(self.classes_, y)
        if Separation.of(self._one_hot(code), self._one_hot(truth)).is_useless:
            warn(
                "The answers agree with the labels no better than chance. Check that "
                "the rows are in the same order, and the classes coded alike."
            )
        else:
            check_ranking(confidence, code != truth)

    def _check_columns(self, proba: NDArray, y: NDArray) -> None:
        """Refuse columns that the labels show to be in the wrong order."""
        truth = self._one_hot(positions_in(self.classes_, y))
        way_out = (
            "They were read in the order "
            f"{listing(self.classes_[np.argsort(self._sorter)])}: if that is wrong, "
            "pass classes in the order of the columns."
        )
        centred = proba - proba.mean(axis=0)
        error = np.sqrt(len(y)) * proba.std(axis=0) * truth.std(axis=0)
        contrary = (centred * truth).sum(axis=0) < -_CONTRARY * error - 1e-6
        found = Separation.of(proba, truth)
        if contrary.any():
            problem = (
                f"The outputs for class {listing(self.classes_[contrary])} are lower "
                f"on its own rows than on the others. {way_out}"
            )
            # In the order that the user gave, one class may just be badly learned.
            if self.classes is None or found.is_backwards:
                raise ValueError(problem)
            warn(problem)
        elif found.is_useless:
            warn(
                "The outputs tell the labels apart no better than chance. Check that "
                f"the rows of both are in the same order. {way_out}"
            )

    def _outputs(self, X: Any) -> list[NDArray]:
        check_is_fitted(self)
        check_columns(self, X := _as_table(X))
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but PrecomputedClassifier is expecting "
                f"{self.n_features_in_} features as input."
            )
        return tables.list_columns(tables.take_columns(X, self._positions))

    def _numbers(self, X: Any) -> NDArray:
        return np.column_stack([stored.as_floats(each) for each in self._outputs(X)])

    def _read_answers(self, X: Any) -> tuple[NDArray, NDArray]:
        *answers, confidence = self._outputs(X)
        if self._kind == "score":
            code = np.ones(len(confidence), dtype=np.intp)
        else:
            code = positions_in(self.classes_, answers[0])
            if (code < 0).any():
                found = listing(list(dict.fromkeys(answers[0][code < 0].tolist())))
                problem = f"Found {found} outside the classes {listing(self.classes_)}"
                stored.require(code >= 0, problem, _NO_SUCH_ANSWER)
        confidence = stored.as_floats(confidence)
        stored.require(np.isfinite(confidence), "The confidence is missing or infinite")
        return code, confidence

    def _score_as_margins(self, X: Any) -> NDArray:
        score = self._read_answers(X)[1].astype(np.float64)
        # This rises with the score, and draws in a long tail, as that of a likelihood.
        margin = np.arcsinh((score - self._centre) / self._spread)
        return np.column_stack([-margin, margin]) / 2

    @if_empty(no_probabilities)
    def predict_proba(self, X: Any) -> NDArray:
        """Return the outputs as probabilities.

        With "label" or "score" the answer gets its confidence, and the other classes
        share the rest evenly. A confidence too low to keep the answer on top is raised.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples,)
            The outputs, among any other columns.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        check_is_fitted(self)
        if self._kind in _STATED:
            return stored.from_answers(*self._read_answers(X), len(self.classes_))
        outputs = self._numbers(X)
        stored.require(~np.isnan(outputs).any(axis=1), "An output is missing")
        read = (
            stored.from_logits if self._kind == "logits" else stored.from_probabilities
        )
        return read(outputs)[:, self._sorter]

    @if_empty(lambda self: self.classes_[:0])
    def predict(self, X: Any) -> NDArray:
        """Return the model's answers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples,)
            The outputs, among any other columns.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            A class for each row.
        """
        check_is_fitted(self)
        if self._kind in _STATED:
            return self.classes_[self._read_answers(X)[0]]
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The columns that it does not read may hold anything.
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.classifier_tags.poor_score = True
        tags.target_tags.required = self.classes is None and self.kind != "score"
        return tags


def states_confidence(classifier: Any) -> bool:
    """Tell whether this is a stand-in whose X holds the confidence in an answer."""
    return isinstance(classifier, PrecomputedClassifier) and classifier.kind in _STATED


def require_right_or_wrong(y: NDArray) -> None:
    """Require labels that say whether each answer was right."""
    if others := [label for label in np.unique(y).tolist() if label not in (0, 1)]:
        raise ValueError(
            "With kind='score', y says whether each answer was right, as True or False "
            f"(or 1 or 0), but it has {listing(others)}. Pass a comparison, such as "
            "answer == truth."
        )


def stated_confidence(classifier: Any, X: Any) -> NDArray:
    """Return the confidences in X, on any scale, if the model ends in a stand-in."""
    stand_in, X = descend(classifier, X)
    return stand_in._read_answers(X)[1]


def chance_of_right(classifier: Any, X: Any) -> NDArray:
    """Return a calibrated score's probability that the answer is right."""
    return np.asarray(classifier.predict_proba(X))[:, 1]


def find_blanks(stand_in: PrecomputedClassifier, X: Any) -> NDArray:
    """Mark the rows in which every cell of the outputs is empty."""
    return np.all([find_missing(column) for column in stand_in._outputs(X)], axis=0)


def find_failed(stand_in: PrecomputedClassifier, X: Any) -> NDArray:
    """Mark the rows in which any cell of the outputs says that the call failed."""
    return np.any([find_marker(each, FAILED) for each in stand_in._outputs(X)], axis=0)


def output_columns(stand_in: PrecomputedClassifier) -> list[int]:
    """Return the positions of the outputs in its X."""
    return stand_in._positions


def name_confidence(stand_in: PrecomputedClassifier) -> str:
    """Return the header of a stated confidence, or a word for it."""
    names = getattr(stand_in, "feature_names_in_", None)
    return "the confidence" if names is None else names[stand_in._positions[-1]]


def name_probability(classifier: Any) -> tuple[int, str] | None:
    """Return the class and the header of a stand-in's one column of probabilities."""
    if not isinstance(classifier, PrecomputedClassifier) or classifier._kind != "proba":
        return None
    names = getattr(classifier, "feature_names_in_", None)
    if names is None or len(classifier._positions) > 1:
        return None
    return int(classifier._sorter.argmax()), names[classifier._positions[0]]


def has_open_scale(classifier: Any) -> bool:
    """Tell whether this is a stand-in whose outputs have no upper limit."""
    return isinstance(classifier, PrecomputedClassifier) and classifier._kind != "proba"


def output_sizes(stand_in: PrecomputedClassifier, X: Any) -> NDArray:
    """Return each row's stated confidence, or the range of its finite logits."""
    if stand_in._kind in _STATED:
        return stand_in._read_answers(X)[1].astype(np.float64)
    logits = stand_in._numbers(X).astype(np.float64)
    if logits.shape[1] == 1:  # Log-odds are against a logit of 0.
        logits = np.hstack([logits, np.zeros_like(logits)])
    is_finite = np.isfinite(logits)
    highest = logits.max(axis=1, where=is_finite, initial=-np.inf)
    lowest = logits.min(axis=1, where=is_finite, initial=np.inf)
    return np.where(np.isnan(logits).any(axis=1), np.nan, highest - lowest)


def refuse_two_orders(classifier: Any, classes: NDArray, matrix: NDArray) -> None:
    """Refuse an unlabelled cost matrix that could be in the order of `classes=`."""
    if not isinstance(classifier, PrecomputedClassifier) or classifier.classes is None:
        return
    places = np.argsort(tables.as_array(classifier.classes))
    if not np.array_equal(matrix, matrix[np.ix_(places, places)]):
        raise ValueError(
            f"cost_matrix may be in the sorted order {listing(classes)}, or in that of "
            "classes. Pass it as a frame that is labelled with the classes. Or sort "
            "classes, and list the columns in that order."
        )


def _check_logits(logits: NDArray) -> None:
    if not stored.look_like_probabilities(logits):
        return
    if logits.shape[1] > 1:
        raise ValueError(
            "These logits are probabilities, since each row sums to 1. They would be "
            "read as far less sure than they are. Set kind='proba'."
        )
    # The log-odds of a weak model may all lie between 0 and 1.
    warn("These logits look like probabilities. If they are, set kind='proba'.")


def _as_table(X: Any) -> Any:
    X = tables.as_table(X)
    if len(X.shape) not in (1, 2):
        raise ValueError(f"X must be a table of outputs, got shape {X.shape}.")
    if not tables.headers(X):
        check_array(X, True, dtype=None, ensure_all_finite=False, ensure_2d=X.ndim == 2)
    return X.reshape(-1, 1) if len(X.shape) == 1 else X
