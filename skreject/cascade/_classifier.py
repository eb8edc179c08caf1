"""A cheap model, then a costly one for what is left, then a person."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags

from skreject._base.costs import check_costs
from skreject._base.details import no_details
from skreject._base.empty import if_empty, no_names, no_probabilities
from skreject._base.gate import Cause, Verdict
from skreject._base.holder import read_fitted
from skreject._base.placement.checks import check_placement
from skreject._base.rejector import Rejector, fit_method, tags_of
from skreject._base.schema import check_columns, check_request, record_columns
from skreject._base.stand_in import is_frozen, scores_answers
from skreject._utils import inputs, params
from skreject._utils.labels import positions_in, require_two_classes
from skreject._utils.params import refuse
from skreject._utils.splits import check_folds, shuffled_folds
from skreject._utils.tables import count_rows
from skreject._utils.training import TrainingSet
from skreject.calibration.classifier import without_map
from skreject.calibration.fitting import Calibration, calibrate
from skreject.cascade._judge import Judge
from skreject.cascade._links import Link, LinkStage, find_bills, find_deciders
from skreject.cascade._outputs import (
    calibrate_frozen,
    find_optional_columns,
    freeze,
    reads_stored_outputs,
)
from skreject.cascade._stages import (
    check_stages,
    named_stages,
    read_prices,
    refuse_own_gate,
)
from skreject.cascade._trials import Trials, rows_to_try
from skreject.cascade.costs import agreed_cost_matrix, check_error_cost
from skreject.cascade.receipts import expect_only, receipts_for
from skreject.cascade.route import Route


class CascadeClassifier(MetaEstimatorMixin, Rejector):
    """Ask a cheap model first, and pay for a costly one only where that is worth it.

    It minimises one total: the money spent, plus `error_cost` times the rejection
    risk. Each stage is calibrated out of fold, and stops the rows of least expected
    loss. A row that stops is answered, or rejected if that is cheaper, and no later
    stage sees it. A stage that does not clearly pay is skipped.

    For a guarantee round the cascade, set `budget`.

    Parameters
    ----------
    stages : list of (str, classifier)
        From cheap to costly. Each gets all of X, and needs `predict_proba` or
        `decision_function`. Their parameters are nested as in a Pipeline. A
        ``FrozenEstimator``, or the model behind a :class:`PrecomputedClassifier`, must
        not have been fitted on the rows given to `fit`.
    prices : dict, default=None
        The money that each stage costs for one row, 0 if it is not listed.
    error_cost : float, default=None
        The money that one error costs. It cannot go with `budget`. Without either, the
        prices are shares of an error's cost.
    budget : float, default=None
        The mean money that a row may spend, if you cannot name `error_cost`. It goes
        to the least sure rows, and `score` then leaves the spend out. It holds on
        average over rows like those of `fit`, and is no cap on one batch.
    blend : bool, default=True
        Whether a later stage's probabilities also use those of the earlier stages,
        which are already paid for.
    on_missing : {"raise", "skip"}, default="raise"
        With "skip", a stage is passed over for a row whose stored output is missing or
        unusable, or for which a frozen model returns NaN. A row without any usable
        output is rejected, with the reason "veto".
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
        Those stages, fitted. Their own probabilities are not calibrated.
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

    See Also
    --------
    ExploratoryLearner : Buy features for the rows that need them.
    PrecomputedClassifier : Use the stored outputs of any model.
    RiskThresholdWrapper : Certify a bound on the errors.

    References
    ----------
    - K. Trapeznikov and V. Saligrama, "Supervised sequential classification under
      budget constraints", AISTATS, 2013.
    - C. K. Chow, "On optimum recognition error and reject tradeoff", IEEE Transactions
      on Information Theory, 16(1), 1970.
    - C. Genest and J. V. Zidek, "Combining probability distributions: a critique and an
      annotated bibliography", Statistical Science, 1(1), 1986.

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
    _is_calibrated = True
    # The costs and the prices are checked together with what they depend on.
    _parameter_rules: ClassVar = {
        "stages": check_stages,
        "error_cost": params.optional(check_error_cost),
        "budget": params.optional(params.check_real, 0),
        "blend": params.check_flag,
        "on_missing": params.rule(params.check_option, ("raise", "skip")),
        "cv": check_folds,
        "reject_label": Rejector._parameter_rules["reject_label"],
        "n_jobs": params.check_n_jobs,
    }

    def __init__(
        self,
        stages: Sequence[tuple[str, Any]],
        *,
        prices: Mapping[str, float] | None = None,
        error_cost: float | None = None,
        budget: float | None = None,
        blend: bool = True,
        on_missing: str = "raise",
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
        self.budget = budget
        self.blend = blend
        self.on_missing = on_missing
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

        Every stage sees every row here, whatever its price. A frozen one sees it once.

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
        self._check_budget(prices)
        learns = [not is_frozen(stage) for stage in stages.values()]
        data = TrainingSet.read(X, y, sample_weight, groups, to_split=any(learns))
        check_placement(self, data)
        for name, stage in stages.items():
            refuse_own_gate(f"Stage {name!r}", stage, self.cost)
            stages[name] = freeze(name, stage, data, skips=self._passes_over)

        classes = self._find_classes(stages, data)
        self.cost_matrix_ = agreed_cost_matrix(
            self.cost_matrix, stages.values(), classes
        )
        check_costs(self.cost, self.cost_matrix_)
        self._check_units(prices)
        self._set_classes(classes)
        self._theta = float(self.cost)
        counts = np.bincount(positions_in(classes, data.y), data.row_weights)
        self._commonest = int(counts.argmax())

        fitted = self._calibrate(stages, data)
        rows = rows_to_try(fitted, learns, data.row_weights)
        trials = Trials(fitted, rows, data, self._judge, blends=self.blend)
        if self.budget is None:
            error_cost = self.error_cost or 1.0
            kept, plan = trials.by_total([price / error_cost for price in prices])
        else:
            kept, plan = trials.on_budget(prices, self.budget)

        self._kept = kept
        self.selected_ = [names[stage] for stage in kept]
        classifiers = [fitted[stage].classifier for stage in kept]
        blends = [step.blend for step in trials.steps(kept)]
        spend = np.cumsum([prices[stage] for stage in kept]).tolist()
        self._links = list(map(Link, classifiers, blends, plan.gates, spend))
        self._optional = find_optional_columns(fitted, kept, X)
        for stage in fitted:
            if hasattr(stage.classifier, "n_features_in_"):
                self.n_features_in_ = stage.classifier.n_features_in_
        record_columns(self, X)
        return self

    def _check_budget(self, prices: list[float]) -> None:
        if self.budget is None:
            return
        if not any(prices):
            hint = "Say in prices what each stage costs for one row."
            raise refuse("budget", "None if no stage has a price", self.budget, hint)
        if self.budget < min(prices):
            expected = f"at least {min(prices):g}, the price of the cheapest stage"
            hint = "It is the mean money for one row, in the units of prices."
            raise refuse("budget", expected, self.budget, hint)
        if self.error_cost is not None:
            raise ValueError(
                "error_cost has no effect beside budget, which alone says how much is "
                "spent. Leave one of them out."
            )

    def _check_units(self, prices: list[float]) -> None:
        is_unstated = self.error_cost is None and self.budget is None
        if is_unstated and max(prices) >= max(self.cost, 1):
            raise ValueError(
                f"A price of {max(prices):g} is no share of an error's cost. Give "
                "error_cost, the money that one error costs, or else budget, the mean "
                "money that a row may spend."
            )

    def _find_classes(self, stages: dict[str, Any], data: TrainingSet) -> NDArray:
        """Return the labels of y, and any others that a frozen stage knows."""
        require_two_classes(labels := np.unique(data.y))
        classes = labels
        for name, stage in stages.items():
            if scores_answers(stage):
                raise ValueError(
                    f"The stage {name!r} has kind='score', but the stages of a cascade "
                    "must predict the same classes. Give it a wrapper of its own, and "
                    "pass the rows that this rejects to the next model."
                )
            if isinstance(stage, FrozenEstimator):
                check_columns(stage, data.X)
                known = np.asarray(stage.classes_)
                if new := sorted(set(labels.tolist()) - set(known.tolist())):
                    raise ValueError(
                        f"The frozen stage {name!r} has the classes "
                        f"{inputs.listing(known)}, but y has "
                        f"{inputs.listing(new)} too. Code the labels alike. If those "
                        "rows are out of scope, fit the cascade without them, and put "
                        "it in a FrozenEstimator to certify it on all kinds of row."
                    )
                classes = np.union1d(known, classes.astype(known.dtype))
        return classes

    def _calibrate(
        self, stages: dict[str, Any], data: TrainingSet
    ) -> list[Calibration]:
        """Fit all stages, and calibrate them on the same folds."""
        rng = np.random.default_rng(params.draw_seed(self.random_state))
        folds = None
        if not all(map(is_frozen, stages.values())):
            folds = shuffled_folds(self.cv, data, rng)
        return [
            calibrate_frozen(name, stage, data, skips=self._passes_over)
            if is_frozen(stage)
            else calibrate(stage, data, "auto", folds, self.n_jobs)
            for name, stage in stages.items()
        ]

    @property
    def estimators_(self) -> list[Any]:
        return [without_map(link.classifier) for link in read_fitted(self, "_links")]

    @property
    def thresholds_(self) -> NDArray:
        levels = np.array([link.gate.threshold for link in read_fitted(self, "_links")])
        levels.flags.writeable = False  # It is a copy, so an edit would be lost.
        return levels

    @thresholds_.setter
    def thresholds_(self, levels: Sequence[float]) -> None:
        self._links = [
            link._replace(gate=link.gate._replace(threshold=level))
            for link, level in zip(self._links, levels, strict=True)
        ]

    @property
    def _judge(self) -> Judge:
        return Judge(self.classes_, self._theta, self.cost_matrix_, self._commonest)

    @property
    def _passes_over(self) -> bool:
        return self.on_missing == "skip"

    @property
    def _stages(self) -> list[Any]:
        return [link.classifier for link in self._links]

    @property
    def _spends(self) -> bool:
        return self.budget is None and self._links[-1].spend > 0

    @property
    def _calls_paid_model(self) -> bool:
        prices = np.diff([link.spend for link in self._links], prepend=0)
        paid = compress(self._links, prices > 0)
        return not all(reads_stored_outputs(link.classifier) for link in paid)

    def _optional_columns(self) -> dict[int, float]:
        return self._optional

    def _route(self, X: Any, links: list[Link]) -> Route:
        """Check X, and return its way down these links."""
        check_request(self, X)
        receipts = receipts_for(self, X)
        skips = self._passes_over
        stages = [LinkStage(link, self._judge, X, skips, receipts) for link in links]
        return Route(stages, count_rows(X))

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        links = read_fitted(self, "_links")
        route = self._route(X, links)
        verdict = route.decide()
        verdict.threshold = 1.0 - self._theta
        if self._passes_over:
            verdict.vetoed = find_deciders(route) < 0
        if self.budget is None:
            error_cost = self._of_the_job("error_cost", self.error_cost)
            verdict.outlay = find_bills(route, links) / (error_cost or 1.0)
        return verdict

    def _explain(self, X: Any, verdict: Verdict, names: list[Any]) -> NDArray:
        details = no_details(len(verdict.code))
        words = f"{', '.join(self.selected_)}: no usable output"
        details[verdict.is_vetoed_for(Cause.NONE)] = words
        return details

    @if_empty(no_probabilities)
    def predict_proba(self, X: Any) -> NDArray:
        """Return the probabilities of the stage where each row stops.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`, also for rejected rows. They are even for a
            row without any usable output.
        """
        return np.asarray(self._decide(X).scores)

    @if_empty(no_names)
    def required_stage(self, X: Any) -> NDArray:
        """Return the stage whose stored output each row needs next.

        Get those outputs, fill them in and ask again, until every entry is None. Then
        `predict` has all that it needs. Only a :class:`PrecomputedClassifier` is ever
        named, since the cascade runs any other stage itself.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, with NaN or None for the outputs that are not known. With
            ``on_missing="skip"``, write "failed" for a call that failed. It is then
            not asked for again.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A stage's name, or None for a row that needs nothing more.
        """
        links = list(read_fitted(self, "_links"))
        # No model is run after the last stored output, since it may cost money.
        while links and not reads_stored_outputs(links[-1].classifier):
            links.pop()
        needed = self._route(X, links).next_needed()
        expect_only(self, needed < 0)
        return np.array([*self.selected_, None], dtype=object)[needed]

    @if_empty(lambda _: Bunch(stage=np.zeros(0, dtype=np.intp), spend=np.zeros(0)))
    def trace(self, X: Any) -> Bunch:
        """Return the stage that decides each row, and what predicting it costs.

        A last stage that is a model is not run for this, and is taken to succeed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        trace : Bunch
            A dict of columns. "stage" is a position in `stages`, or -1 for a row
            without any usable output. "spend" is the price of all the stages that the
            row went through. A call that failed is paid for, but a stage that was
            passed over because its cells are empty is not.
        """
        links = read_fitted(self, "_links")
        route = self._route(X, links)
        if self._passes_over and reads_stored_outputs(links[-1].classifier):
            route.decide()
        else:
            route.go_up_to_last()
        stage = np.append(self._kept, -1)[find_deciders(route)]
        return Bunch(stage=stage, spend=find_bills(route, links))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = [t for s in named_stages(self.stages).values() if (t := tags_of(s))]
        for kind in "sparse", "allow_nan", "string", "categorical":
            setattr(
                tags.input_tags, kind, all(getattr(t.input_tags, kind) for t in inner)
            )
        tags.input_tags.positive_only = any(t.input_tags.positive_only for t in inner)
        return tags
