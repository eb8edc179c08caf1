"""A cheap model, then a costly one for what is left, then a person."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags

from skreject._core import inputs, params, training
from skreject._core.calibration import Calibration, calibrate
from skreject._core.costs import check_costs
from skreject._core.folds import widen
from skreject._core.loss import answer_loss, rejection_loss
from skreject._core.params import refuse
from skreject._core.precomputed import scores_answers
from skreject._core.rejector import Rejector, fit_method, tags_of
from skreject._core.rows import counted_as
from skreject._core.scores import probabilities
from skreject._core.splits import check_folds, shuffled_folds
from skreject._core.tables import count_rows, take_rows
from skreject._core.training import TrainingSet
from skreject._gates.cost import chows_rule
from skreject._gates.gate import Gate, Verdict
from skreject.cascade._stages import check_stages, named_stages, read_prices
from skreject.cascade.costs import agreed_cost_matrix, check_error_cost
from skreject.cascade.stopping import Offer, choose_stages
from skreject.cascade.walk import Stage, count_passed, decide_in_turn


class CascadeClassifier(MetaEstimatorMixin, Rejector):
    """Ask a cheap model first, and pay for a costly one only where that is worth it.

    It minimises one total: the money spent, plus `error_cost` times the rejection
    risk. Each stage is calibrated out of fold, and stops the rows of least expected
    loss. A row that stops is answered, or rejected if that is cheaper, and no later
    stage sees it. A stage that does not clearly pay is skipped.

    Parameters
    ----------
    stages : list of (str, classifier)
        From cheap to costly. Each gets all of X, and needs `predict_proba` or
        `decision_function`. Their parameters are nested as in a Pipeline. A
        ``FrozenEstimator``, or the model behind a :class:`PrecomputedClassifier`, must
        not have been fitted on the rows given to `fit`.
    prices : dict, default=None
        The money that each stage costs for one row, 0 if it is not listed.
    error_cost : float, default=1.0
        The money that one error costs.
    cost : float, default=0.2
        What a rejection costs, an error costing 1.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[true, predicted]``, in the order of `classes_` and the units
        of `cost`. None is the matrix of a stage that has one, or else the 0/1 loss.
    cv : int, splitter or list of splits, default=5
        The folds that calibrate the stages and set the thresholds. An integer is
        shuffled and stratified, or keeps `groups` together.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        The number of folds fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds. The stages have their own seeds.

    Attributes
    ----------
    selected_ : list of str
        The names of the stages that pay, in order.
    estimators_ : list of classifiers
        Those stages, fitted, inside a ``CalibratedClassifierCV`` if they needed it.
    thresholds_ : ndarray of shape (n_selected,)
        The confidence from which a row stops at each. The last is -inf. A
        confidence is one minus the expected loss, at every stage.
    cost_matrix_ : ndarray of shape (n_classes, n_classes) or None
        The cost matrix in force.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns, if a stage records it.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    References
    ----------
    - K. Trapeznikov and V. Saligrama, "Supervised sequential classification under
      budget constraints", AISTATS, 2013.
    - C. K. Chow, "On optimum recognition error and reject tradeoff", IEEE Transactions
      on Information Theory, 16(1), 1970.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.svm import SVC
    >>> from skreject import CascadeClassifier
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> model = CascadeClassifier(
    ...     [("line", LogisticRegression()), ("kernel", SVC())],
    ...     prices={"kernel": 2},
    ...     error_cost=100,
    ...     random_state=0,
    ... ).fit(X[:1000], y[:1000])
    >>> print(f"{model.trace(X[1000:]).spend.mean():.0f} a row, and not 2")
    1 a row, and not 2
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    # The costs and the prices are checked together with what they depend on.
    _parameter_rules: ClassVar = {
        "stages": check_stages,
        "error_cost": check_error_cost,
        "cv": check_folds,
        "reject_label": Rejector._parameter_rules["reject_label"],
        "n_jobs": params.check_n_jobs,
    }

    def __init__(
        self,
        stages: Sequence[tuple[str, Any]],
        *,
        prices: Mapping[str, float] | None = None,
        error_cost: float = 1.0,
        cost: float = 0.2,
        cost_matrix: ArrayLike | None = None,
        cv: Any = 5,
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.stages = stages
        self.prices = prices
        self.error_cost = error_cost
        self.cost = cost
        self.cost_matrix = cost_matrix
        self.cv = cv
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with `deep` each stage and its own.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add ``stage`` and ``stage__parameter``.

        Returns
        -------
        params : dict
            The values by name.
        """
        found = super().get_params(deep)
        for name, stage in named_stages(self.stages).items() if deep else ():
            inner = stage.get_params() if hasattr(stage, "get_params") else {}
            found = {name: stage} | found | {f"{name}__{k}": inner[k] for k in inner}
        return found

    def set_params(self, **values: Any) -> Self:
        """Set parameters. A stage's name replaces that stage.

        Parameters
        ----------
        **values : dict
            Any that :meth:`get_params` lists.

        Returns
        -------
        self : CascadeClassifier
            This estimator.
        """
        self.stages = values.pop("stages", self.stages)
        if (stages := named_stages(self.stages)).keys() & values.keys():
            self.stages = [(name, values.pop(name, stages[name])) for name in stages]
        return super().set_params(**values)

    @fit_method
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit and calibrate the stages, and set where rows stop.

        Every stage sees every row here, whatever its price.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that all stages take.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the stages, their calibration and the thresholds.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay on one side of every split.

        Returns
        -------
        self : CascadeClassifier
            The fitted estimator.
        """
        stages = named_stages(self.stages)
        names = list(stages)
        if taken := stages.keys() & self.get_params(deep=False).keys():
            hint = f"Rename {inputs.listing(sorted(taken))}."
            raise refuse("stages", "named unlike any parameter", names, hint)
        prices = read_prices(self.prices, names)
        learns = not all(map(training.is_frozen, stages.values()))
        data = TrainingSet.read(X, y, sample_weight, groups, to_split=learns)
        for name, stage in stages.items():
            training.warn_of_a_dropped_gate(f"Stage {name!r}", stage, self.cost)
            stages[name] = training.freeze_outputs(stage, data)
        classes = self._find_classes(stages, data)
        matrix = agreed_cost_matrix(self.cost_matrix, stages.values(), classes)
        check_costs(self.cost, matrix)
        fitted = self._calibrate(list(stages.values()), data)
        self._set_classes(classes)
        self.cost_matrix_ = matrix
        self._theta = float(self.cost)
        rows = reduce(np.intersect1d, (stage.rows for stage in fitted))
        offers = [
            self._offer(stage, data, rows, price / self.error_cost)
            for stage, price in zip(fitted, prices, strict=True)
        ]
        self._kept, plan = choose_stages(offers, data.sample.take(rows))
        self.selected_ = [names[stage] for stage in self._kept]
        self.estimators_ = [fitted[stage].classifier for stage in self._kept]
        self._spend = np.cumsum([prices[stage] for stage in self._kept])
        self._stop_fields = [gate._asdict() for gate in plan.gates]
        self.thresholds_ = np.array([f.pop("threshold") for f in self._stop_fields])
        for stage in fitted:
            if hasattr(stage.classifier, "n_features_in_"):
                self.n_features_in_ = stage.classifier.n_features_in_
        inputs.record_columns(self, X)
        return self

    def _find_classes(self, stages: dict[str, Any], data: TrainingSet) -> NDArray:
        """Return the labels of y, and any others that a frozen stage knows."""
        inputs.require_two_classes(labels := np.unique(data.y))
        classes = labels
        for name, stage in stages.items():
            if scores_answers(stage):
                raise ValueError(
                    f"The stage {name!r} has kind='score', but the stages of a cascade "
                    "must predict the same classes. Give it a wrapper of its own, and "
                    "pass the rows that this rejects to the next model."
                )
            if isinstance(stage, FrozenEstimator):
                inputs.check_columns(stage, data.X)
                known = np.asarray(stage.classes_)
                if new := sorted(set(labels.tolist()) - set(known.tolist())):
                    raise ValueError(
                        f"The frozen stage {name!r} has the classes "
                        f"{inputs.listing(known)}, but y has "
                        f"{inputs.listing(new)} too. Code the labels alike."
                    )
                classes = np.union1d(known, classes.astype(known.dtype))
        return classes

    def _calibrate(self, stages: list[Any], data: TrainingSet) -> list[Calibration]:
        """Fit all stages, and calibrate them on the same folds."""
        rng = np.random.default_rng(params.draw_seed(self.random_state))
        folds = None
        if not all(isinstance(stage, FrozenEstimator) for stage in stages):
            folds = shuffled_folds(self.cv, data, rng)
        return [calibrate(s, data, "auto", folds, self.n_jobs) for s in stages]

    def _offer(
        self, stage: Calibration, data: TrainingSet, rows: NDArray, price: float
    ) -> Offer:
        place = np.zeros(len(data.y), dtype=np.intp)
        place[stage.rows] = np.arange(len(stage.rows))
        verdict = self._apply_chows_rule(stage.classifier, stage.held_out[place[rows]])
        answers = self.classes_[verdict.code]
        loss = answer_loss(data.y[rows], answers, self.classes_, self.cost_matrix_)
        return Offer(verdict, rejection_loss(loss, verdict.chance, self.cost), price)

    def _apply_chows_rule(self, classifier: Any, proba: NDArray) -> Verdict:
        """Apply Chow's rule to a stage's probabilities."""
        if not np.array_equal(classifier.classes_, self.classes_):
            proba = widen(proba, classifier.classes_, self.classes_, 0.0)
        # One precision for all stages, or a row's would depend on its batch.
        return chows_rule(proba.astype(np.float64), self._theta, self.cost_matrix_)

    def _stages(self, X: Any) -> tuple[list[Stage], int]:
        """Check X. Return the stages for its rows, and their number."""
        self._check_fitted()
        inputs.check_columns(self, X)
        n_rows = count_rows(X)

        def ask(depth: int, rows: NDArray) -> tuple[Verdict, NDArray]:
            classifier = self.estimators_[depth]
            part = X if len(rows) == n_rows else take_rows(X, rows)
            with counted_as(rows):
                verdict = self._apply_chows_rule(
                    classifier, probabilities(classifier, part)
                )
            gate = Gate(self.thresholds_[depth], **self._stop_fields[depth])
            return verdict, gate.apply(verdict).accepted

        return [partial(ask, depth) for depth in range(len(self._kept))], n_rows

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        verdict, depth = decide_in_turn(*self._stages(X))
        verdict.threshold = 1.0 - self._theta
        verdict.outlay = self._spend[depth] / self.error_cost
        return verdict

    @property
    def _spends(self) -> bool:
        return bool(self._spend.any())

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probabilities of the stage where each row stops.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`, also for rejected rows.
        """
        return np.asarray(self._decide(X).scores)

    def trace(self, X: Any) -> Bunch:
        """Return the stage that decides each row, and what predicting it costs.

        The last stage is not needed for this, and is not run.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        trace : Bunch
            A dict of columns. "stage" is a position in `stages`, and "spend" is the
            price of all the stages that the row went through.
        """
        stages, n_rows = self._stages(X)
        depth = count_passed(stages[:-1], n_rows)
        return Bunch(stage=np.take(self._kept, depth), spend=self._spend[depth])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = [t for s in named_stages(self.stages).values() if (t := tags_of(s))]
        for kind in "sparse", "allow_nan", "string", "categorical":
            setattr(
                tags.input_tags, kind, all(getattr(t.input_tags, kind) for t in inner)
            )
        tags.input_tags.positive_only = any(t.input_tags.positive_only for t in inner)
        return tags
