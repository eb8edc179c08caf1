"""The cascade that buys features."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Bunch, Tags
from tqdm import tqdm

from skreject._base.buyers import Buyer, seed_for
from skreject._base.costs import check_costs
from skreject._base.details import name_column, no_details
from skreject._base.empty import if_empty, no_names
from skreject._base.gate import Cause, Gate, Verdict
from skreject._base.holder import read_fitted
from skreject._base.marker import is_auto
from skreject._base.placement.checks import check_placement
from skreject._base.rejector import Rejector, fit_method, tags_of
from skreject._base.schema import (
    check_columns,
    check_order_of_headers,
    other_headers,
    validate_input,
)
from skreject._utils import params
from skreject._utils.labels import require_two_classes
from skreject._utils.params import optional, rule
from skreject._utils.tables import as_array, column_names, count_rows, headers
from skreject._utils.training import TrainingSet
from skreject.cascade.costs import check_error_cost
from skreject.cascade.route import Route
from skreject.explore._budget import Spending
from skreject.explore._doubts import refuse_telling_gaps
from skreject.explore._goal import Cascade, Goal
from skreject.explore._layer_stage import LayerStage
from skreject.explore._layers import DEFAULT_COST
from skreject.explore._layout import Layout, check_table, read_layout
from skreject.explore._search import Search
from skreject.explore._setup import (
    choose_goal,
    choose_layers,
    plan_budget,
    settle_accuracy,
)
from skreject.explore._source import Source
from skreject.explore._trial import Evaluator
from skreject.purchases import CachedOracle
from skreject.purchases.cells import has_gaps

# The paper's budget, as a share of the price of everything.
_SHARE_TO_ORDER = 0.2


def _check_oracle(name: str, oracle: Any) -> None:
    if not callable(oracle):
        raise params.refuse(name, "None or a function oracle(name, ids)", oracle)


def _check_accuracy(name: str, accuracy: Any) -> None:
    if not is_auto(accuracy):
        params.check_real(name, accuracy, 0, 1, ends="(]", hint="Or 'auto' or None.")


class ExploratoryLearner(Buyer, MetaEstimatorMixin, Rejector):
    """A cascade that buys features, such as lab tests, for the rows that need them.

    After Zhao, Zhang and Zhou (2021), it can expose a class that nobody knows of, which
    hides under the known labels because the observed columns cannot show it.

    The first layer answers the rows that those columns settle. The budget goes to find
    the candidate feature that best settles the others, and the next layer buys it for
    them alone. What the last layer rejects is the suspected hidden class, along
    with rows of known classes that stay ambiguous.

    With `error_cost` it counts money instead, and minimises what a row spends plus
    `error_cost` times the rejection risk. A row then buys a candidate only where that
    pays, and buying nothing is a possible answer.

    Parameters
    ----------
    estimator : "latent" or rejector, default=None
        The template of each layer: a rejector of this package, alone or ending a
        Pipeline. It gets the observed columns, then the bought ones. "latent" is a
        scaled :class:`HiddenClassClassifier`, the best choice for a hidden class. The
        default is a scaled :class:`KernelRejectionSVM` that picks its C by inner CV, or
        a random forest where that is clearly better out of fold.
    candidates : dict or list
        Each candidate's name and its columns. A list means one candidate a column.
        Without an oracle they are columns of X: text is a name, and an integer a
        position. With one they name what it returns, and any of their cells that a
        frame X holds are free. Values are numbers, or text if the layer takes it.
    budget : float, default=None
        The most that one `fit` spends, in the units of `prices`. Cross-validation
        multiplies it and prediction buys outside it; :class:`CachedOracle` can cap
        the total.
    budget_ratio : float, default=None
        Without a `budget`, this share of the price of everything for every row. None is
        all that X holds, or 0.2 with an oracle.
    prices : dict, default=None
        Each candidate's price for one row, 1 if it is not listed.
    fees : dict, default=None
        ``{"draw": (2.1, ["chol", "fbs"])}`` is a price that a row pays once, with the
        first of those candidates that it buys.
    oracle : callable, default=None
        ``oracle(name, ids)`` returns one row of values for each id. With None the
        values are in X, and only the cells that are paid for are read.
    id_column : str or int, default=None
        The column of X that holds the ids for the oracle. It is never a feature.
    on_missing : {"raise", "pass", "reject"}, default="raise"
        What a failed result does: raise :class:`PurchaseError`, reach the layer as
        NaN, or reject that row. With the last two it is paid for, once. Write it as
        "failed". After `fit`, NaN in X is a test that was never ordered, and a row that
        needs it is not answered.
    strategy : {"median_elimination", "uniform"}, default="median_elimination"
        Drop the worse half of the candidates in each round, or try all of them on
        the same number of rows. A budget that buys everything tries all of them on all
        rows.
    selection : {"cv", "train"}, default="cv"
        "cv" ranks by out-of-fold risk, keeps part of the budget to train the winner
        and leaves out a layer that does not help. "train" is the paper's procedure.
        It cannot go with `error_cost`.
    max_layers : int, default=None
        The most layers. Each further one sees all earlier columns and one more
        candidate, for an even share of the budget. With None they are added while they
        help, and each may spend what is left. For "latent" layers and
        ``selection="train"``, None is 2.
    accept_accuracy : float, "auto" or None, default="auto"
        The first layer's gate is the widest whose out-of-fold accuracy reaches
        this by a standard error. "auto" is 0.95, or more if one class has over 60% of
        the rows: it allows an eighth of the errors of always guessing that. None keeps
        the layer's own gate. So does a fit in which no candidate helps, with a
        warning, if that clearly lowers the risk.
        A "latent" layer answers only rows whose chance of error is at most twice
        ``1 - accept_accuracy``. It is not used with `error_cost`.
    cost : float, default=0.3
        What a rejection really costs, an error costing 1. It ranks the candidates,
        and `score` uses it.
    error_cost : float, default=None
        The money that one error costs, in the units of `prices`. With a number, the
        total ranks the candidates and sets the gates.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[true, predicted]``, in the order of `classes_` and the units of
        `cost`. The layers get it too. With `error_cost`, None is the layer's own.
    theta : float, default=None
        The level that the layers run at. With None they run at `cost`. Without
        `error_cost` and `cost_matrix`, a given `estimator` keeps a level that is not
        its default, and keeps its default while `cost` is at its own.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        The number of candidates rated at once, through joblib. The oracle is only
        ever called by the process that runs `fit`.
    verbose : int, default=0
        If not 0, show a progress bar with the spend.
    random_state : int, RandomState or None, default=None
        Seeds the rows bought, the folds, and any layer that has no seed. With an
        oracle None acts as 0, so that a repeated fit asks for the same cells.

    Attributes
    ----------
    selected_ : list
        The names of the candidates that were kept, in layer order.
    layers_ : list of estimators
        The fitted layers. There is one more than `selected_` has names.
    threshold_ : float or None
        The gate on the first layer's confidence, or None if it keeps its own. With
        `error_cost`, rows from this confidence up buy nothing; None if none buys.
    budget_ : float
        The budget of this fit.
    spent_ : float
        What this fit spent, never above `budget_`.
    history_ : dict of ndarray
        An entry for each candidate in each round: "round" (from 1), "layer" (the
        position in `layers_` competed for), "candidate", "rows" (bought so far),
        "spend" (in that round), "risk" and "kept". With `error_cost` also "total",
        the money a row that the cascade would cost with that candidate.
    found_ : bool
        With "latent" layers, whether the last one finds a hidden class.
    evidence_ : float
        With "latent" layers, that layer's evidence for one, in standard errors.
    hidden_proba_ : ndarray of shape (n_samples,)
        With "latent" layers, the probability that each training row is hidden, by the
        last layer that learned from it. It is NaN for a row of weight 0.
    cost_matrix_ : ndarray of shape (n_classes, n_classes) or None
        The cost matrix in force.
    classes_ : ndarray of shape (n_classes,)
        The known classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    CachedOracle : Pay for each result once, and cap the total.
    HiddenClassClassifier : Reject the rows of a class that nobody labelled.
    CascadeClassifier : Pay for a costly model only where that helps.

    Notes
    -----
    Every price must be above 0, so a value that comes free with a test belongs among
    that test's columns. The first round needs three rows of each class for every
    candidate, and a smaller budget is refused. A wrapper may fit several copies of a
    learner, each with its own budget, and they buy nothing twice.

    With "latent" layers, `theta` and `cost_matrix` are refused. No layer may have a
    veto, a guarantee or a function for `cost`. A row's confidence is how far it lies
    above the threshold of the layer that decides it, and -1e6 for a failed result.

    Text that spells a number is that number, unless its column has a categorical dtype.
    Without one, a column is text if it is mostly words, or if its only numbers are
    single digits, as in "1", "2" and "3+". `fit` refuses other mixes of words and
    numbers, and text such as ">100", which may be a value.

    References
    ----------
    - P. Zhao, Y.-J. Zhang and Z.-H. Zhou, "Exploratory machine learning with unknown
      unknowns", AAAI, 2021.
    - E. Even-Dar, S. Mannor and Y. Mansour, "Action elimination and stopping conditions
      for the multi-armed bandit and reinforcement learning problems", Journal of
      Machine Learning Research, 7, 2006.
    - K. Trapeznikov and V. Saligrama, "Supervised sequential classification under
      budget constraints", AISTATS, 2013.

    Examples
    --------
    >>> from skreject import ExploratoryLearner
    >>> from skreject.datasets import make_hidden_class
    >>> data = make_hidden_class(900, random_state=0)
    >>> model = ExploratoryLearner(
    ...     candidates=data.candidates, accept_accuracy=0.92, random_state=0
    ... )
    >>> model = model.fit(data.data[:600], data.target[:600])
    >>> data.angles[model.selected_[0]] >= 50, model.spent_ <= model.budget_
    (True, True)
    >>> right = model.predict(data.data[600:]) == data.true_target[600:]
    >>> print(f"{right.mean():.1f}")
    0.9

    For lab tests, give their prices and what an error costs. A new patient's results
    are NaN, and `required_features` says which test each needs next.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> is_ill = rng.random(400) < 0.3
    >>> X = rng.normal(np.outer(is_ill, [2, 0, 4]))
    >>> model = ExploratoryLearner(
    ...     candidates={"sodium": [1], "scan": [2]},
    ...     prices={"sodium": 3, "scan": 40},
    ...     error_cost=1000,
    ...     random_state=0,
    ... ).fit(X, is_ill.astype(int))
    >>> list(model.required_features([[-2, np.nan, np.nan], [1, np.nan, np.nan]]))
    [None, 'scan']
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    # The layer, the costs and the columns are checked where they are read.
    _parameter_rules = Rejector._parameter_rules | {
        "cost": rule(params.check_real, 0),
        "error_cost": optional(check_error_cost),
        "theta": optional(params.check_real, 0),
        "on_missing": rule(params.check_option, ("raise", "pass", "reject")),
        "budget": optional(params.check_real, 0),
        "budget_ratio": optional(params.check_real, 0, 1),
        "oracle": optional(_check_oracle),
        "strategy": rule(params.check_option, ("median_elimination", "uniform")),
        "selection": rule(params.check_option, ("cv", "train")),
        "max_layers": optional(params.check_integer, 1),
        "accept_accuracy": optional(_check_accuracy),
        "n_jobs": params.check_n_jobs,
        "verbose": params.check_verbose,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        candidates: Any,
        budget: float | None = None,
        budget_ratio: float | None = None,
        prices: Mapping[Any, float] | None = None,
        fees: Mapping[Any, tuple[float, Sequence[Any]]] | None = None,
        oracle: Callable[[Any, NDArray], ArrayLike] | None = None,
        id_column: str | int | None = None,
        on_missing: str = "raise",
        strategy: str = "median_elimination",
        selection: str = "cv",
        max_layers: int | None = None,
        accept_accuracy: float | str | None = "auto",
        cost: float = DEFAULT_COST,
        error_cost: float | None = None,
        cost_matrix: ArrayLike | None = None,
        theta: float | None = None,
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.candidates = candidates
        self.budget = budget
        self.budget_ratio = budget_ratio
        self.prices = prices
        self.fees = fees
        self.oracle = oracle
        self.id_column = id_column
        self.on_missing = on_missing
        self.strategy = strategy
        self.selection = selection
        self.max_layers = max_layers
        self.accept_accuracy = accept_accuracy
        self.cost = cost
        self.error_cost = error_cost
        self.cost_matrix = cost_matrix
        self.theta = theta
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _check_combinations(self) -> None:
        if self.error_cost is not None and self.selection == "train":
            hint = "Only held-out rows can show what is worth its price."
            raise params.refuse("selection", "'cv' with error_cost", "train", hint)

    @fit_method
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the first layer, explore the candidates, and fit the further layers.

        Parameters
        ----------
        X : {array-like, frame, sparse matrix} of shape (n_samples, n_features)
            The observed columns, with either the candidates' columns or the ids.
        y : array-like of shape (n_samples,)
            The known labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the layers, the ranking and the gates. Nothing is bought for a
            row of weight 0.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's visits, stay on one side of every
            split.

        Returns
        -------
        self : ExploratoryLearner
            The fitted estimator.
        """
        seed = seed_for(self, self.random_state)
        source, data = self._read(X, y, sample_weight, groups)
        self._set_classes(np.unique(data.y))

        accuracy = settle_accuracy(self.accept_accuracy, data)
        goal = choose_goal(self.estimator, accuracy, self.error_cost)
        matrix = goal.cost_matrix(self.cost_matrix, self.estimator, self.classes_)
        check_costs(self.cost, matrix)
        self.cost_matrix_ = matrix

        search = self._begin_search(source, data, goal, seed)
        ratio = self.budget_ratio
        if ratio is None:
            ratio = 1 if self.oracle is None else _SHARE_TO_ORDER
        budget, n_more = plan_budget(
            search, goal, self.budget, ratio, self._most_layers
        )
        style = {"desc": "spent", "unit": "", "unit_scale": True}
        with tqdm(total=float(budget), disable=not self.verbose, **style) as bar:
            search.report = bar.update
            cascade = goal.build(search, n_more, budget)
        self._check_gaps(source, search.ledger, data.y)

        self._keep(cascade, search)
        self.budget_ = float(budget)
        for name, value in search.findings(cascade.layers, count_rows(X)).items():
            setattr(self, name, value)
        return self

    @property
    def _most_layers(self) -> int | None:
        """The paper's procedure has no test of whether a layer helps."""
        is_two = self.selection == "train" or isinstance(self.estimator, str)
        return self.max_layers or (2 if is_two else None)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Source, TrainingSet]:
        """Check the arguments of `fit`, and return the rows that have any weight."""
        self._layout = self._read_layout(X)
        numbered = other_headers(X)
        X = check_table(X)
        validate_input(self, X, reset=True)
        self._schema["headers"] = numbered
        data = TrainingSet.read(X, y, sample_weight, groups)
        check_placement(self, data)
        if data.weights is not None and self.estimator is None:
            # The default layer's C assumes weights of about 1.
            mean_weight = data.weights[data.weights > 0].mean()
            data = replace(data, weights=data.weights / mean_weight)
        rows = np.flatnonzero(data.row_weights)
        if len(rows) < len(data.y):
            data = data.subset(rows)
        require_two_classes(np.unique(data.y))

        # Beside an oracle, a frame may hold some results already.
        held = data.X if headers(X) and self.oracle is not None else None
        source = Source(data.X, self._layout, self.oracle, self.on_missing, held)
        source.row_numbers = rows
        return source, replace(data, X=None, whole_y=None)

    def _read_layout(self, X: Any) -> Layout:
        oracle = self.oracle
        if oracle is not None and self.id_column is None:
            hint = "A frame's index does not survive serving, so ids travel in X."
            raise params.refuse("id_column", "set with an oracle", None, hint)
        layout = read_layout(
            X,
            self.candidates,
            self.prices,
            self.fees,
            self.id_column,
            in_X=oracle is None,
        )
        if isinstance(oracle, CachedOracle):
            counts_money = oracle.prices or oracle.max_spend is not None
            if counts_money and not layout.has_prices(oracle.prices):
                raise ValueError(
                    "The learner and its CachedOracle have different prices, so budget "
                    "is not in the units that the oracle counts. Give both the same "
                    "prices."
                )
        return layout

    def _begin_search(
        self, source: Source, data: TrainingSet, goal: Goal, seed: int
    ) -> Search:
        evaluator = Evaluator(self.classes_, self.cost, self.cost_matrix_, seed)
        maker, search_type = choose_layers(self.estimator, self.theta, goal, evaluator)
        candidates = range(len(source.layout.names))
        is_free = np.array([source.is_free(candidate) for candidate in candidates])
        rng = np.random.default_rng(seed)
        ledger = Spending(source.layout, data, source.keys, is_free, rng)
        return search_type(
            source, data, ledger, maker, self.strategy, self.selection, self.n_jobs
        )

    def _check_gaps(self, source: Source, ledger: Spending, y: NDArray) -> None:
        # What fails at an oracle will fail alike in service, so that misleads nobody.
        if source.layout.positions is None:
            return
        for candidate in np.flatnonzero(ledger.rows).tolist():
            rows = ledger.order[: ledger.rows[candidate]]
            is_gap = has_gaps(source.cells(candidate, rows))
            name = source.layout.names[candidate]
            refuse_telling_gaps(name, is_gap, y[rows], n_tests=len(ledger.rows))

    def _keep(self, cascade: Cascade, search: Search) -> None:
        """Store the layers, their gates, and the candidates that they see."""
        self.layers_ = cascade.layers
        self.history_ = cascade.history
        self.spent_ = float(search.ledger.spent)
        self._selected = search.selected
        self.selected_ = [self._layout.names[each] for each in search.selected]
        self._kinds = [search.source.kinds[each] for each in search.selected]
        self._first_gate = cascade.first_gate
        self._stops = cascade.stops or []

    @property
    def threshold_(self) -> float | None:
        if read_fitted(self, "_stops") and self._selected:
            return self._stops[0].threshold
        return None if self._first_gate is None else self._first_gate.threshold

    @threshold_.setter
    def threshold_(self, level: float | None) -> None:
        if self._stops:
            self._stops = [self._stops[0]._replace(threshold=level), *self._stops[1:]]
        elif level is None:
            self._first_gate = None
        else:
            self._first_gate = (self._first_gate or Gate(0.0))._replace(threshold=level)

    def _route(self, source: Source) -> Route:
        """Return the way of some rows through the layers."""
        stages = [
            LayerStage(
                source,
                self.classes_,
                layer,
                candidates=self._selected[:depth],
                gate=self._first_gate if depth == 0 else None,
                stop=self._stops[depth] if self._stops else None,
                is_last=depth == len(self._selected),
            )
            for depth, layer in enumerate(self.layers_)
        ]
        return Route(stages, source.n_rows)

    def _next_purchases(self, source: Source) -> NDArray:
        # The first layer needs no candidate, and -1 stands for no layer.
        names = np.array([None, *self.selected_, None], dtype=object)
        return names[self._route(source).next_needed()]

    def _open_request(self, X: Any, oracle: Any) -> Source:
        """Check X, and return the source of its rows' inputs."""
        self._check_fitted()
        check_order_of_headers(self, X)
        X = check_table(X)
        layout = self._layout
        fitted_names = list(getattr(self, "feature_names_in_", ()))
        held = None
        required: list[str] = []
        if headers(X) and layout.positions is None:
            # The frame may hold any of the oracle's columns, anywhere.
            held = X
            X, layout, required = layout.split_request(X, fitted_names)
        expected = SimpleNamespace(feature_names_in_=np.array(required, dtype=object))
        if not (required and check_columns(expected, X)):
            validate_input(self, X, reset=False)
        if column_names(X) and not fitted_names:
            X = as_array(X)

        source = Source(X, layout, oracle, self.on_missing, held)
        source.kinds = dict(zip(self._selected, self._kinds, strict=True))
        source.is_fitted = True
        return source

    @property
    def _spends(self) -> bool:
        return self.error_cost is not None

    def _waits_for_answers(self) -> bool:
        return isinstance(self.oracle, CachedOracle) and self.oracle.oracle is None

    def _buys_at_once(self) -> bool:
        can_order = self.oracle is not None and self._layout.positions is None
        return can_order and not self._waits_for_answers()

    def _spending_limit(self) -> float:
        if not (self._selected and self._buys_at_once()):
            return 0.0
        is_stored = isinstance(self.oracle, CachedOracle)
        has_limit = is_stored and self.oracle.max_spend is not None
        return self.oracle.max_spend if has_limit else np.inf

    def _oracle_with_store(self, path: Path) -> Any:
        if isinstance(self.oracle, CachedOracle) or not callable(self.oracle):
            return self.oracle
        return CachedOracle(self.oracle, path)

    def _columns_for_sale(self) -> list[str]:
        if self._layout.positions is not None:
            return []
        return [label for labels in self._layout.labels for label in labels]

    def _optional_columns(self) -> dict[int, float]:
        layout = self._layout
        needed = {*layout.observed, layout.id_position}
        found = dict.fromkeys(set(range(self.n_features_in_)) - needed, np.inf)
        if layout.positions is not None:
            for depth, candidate in enumerate(self._selected, start=1):
                found |= dict.fromkeys(layout.positions[candidate], depth)
        return found

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        source = self._open_request(X, self.oracle)
        route = self._route(source)
        verdict = route.decide()
        error_cost = self._of_the_job("error_cost", self.error_cost) or self.error_cost
        if error_cost is not None and not quick:
            verdict.outlay = source.bills(self._selected, route.depth) / error_cost
        return verdict

    def _explain(self, X: Any, verdict: Verdict, names: list[Any]) -> NDArray:
        details = no_details(len(verdict.code))
        is_own = verdict.is_vetoed_for(Cause.NONE)
        for depth, name in enumerate(map(name_column, self.selected_), start=1):
            stops_here = is_own & (verdict.depth == depth)
            details[stops_here] = f"{name}: the result failed"
            details[stops_here & verdict.waiting] = f"{name}: missing"
        return details

    @if_empty(no_names)
    def required_features(self, X: Any) -> NDArray:
        """Return the candidate to buy next for each row. This buys nothing.

        Fill in those cells and ask again, until every entry is None; two layers
        need one pass. Then `predict` has all that it needs.

        Parameters
        ----------
        X : {array-like, frame, sparse matrix} of shape (n_samples, n_features)
            The rows, with NaN in the candidates' cells that are not known.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A candidate's name, or None for a row that needs nothing more.
        """
        return self._next_purchases(self._open_request(X, None))

    @if_empty(no_names)
    def awaited_features(self, X: Any) -> NDArray:
        """Return the candidate that each row needs and `predict` could not get.

        Without an oracle this is :meth:`required_features`. With a lab that answers
        later, it leaves out the results that the store has. An oracle that answers at
        once leaves nothing to wait for. This buys nothing.

        Parameters
        ----------
        X : {array-like, frame, sparse matrix} of shape (n_samples, n_features)
            The rows, with NaN in the candidates' cells that are not known.

        Returns
        -------
        names : ndarray of object of shape (n_samples,)
            A candidate's name, or None for a row that `predict` can decide now.
        """
        source = self._open_request(X, self.oracle)
        if self._buys_at_once():
            return np.full(source.n_rows, None)
        return self._next_purchases(source)

    @if_empty(lambda _: Bunch(layer=np.zeros(0, dtype=np.intp), spend=np.zeros(0)))
    def trace(self, X: Any) -> Bunch:
        """Return the layer that decides each row, and what predicting it costs.

        The last layer's candidate is not needed for this, and is not bought.

        Parameters
        ----------
        X : {array-like, frame, sparse matrix} of shape (n_samples, n_features)
            The rows, as for `predict`.

        Returns
        -------
        trace : Bunch
            A dict of columns. "layer" is a position in `layers_`, and "spend" is
            the price of the candidates that this layer sees, with their fees. With an
            oracle, those that X holds are free.
        """
        source = self._open_request(X, self.oracle)
        route = self._route(source)
        route.go_up_to_last()
        return Bunch(layer=route.depth, spend=source.bills(self._selected, route.depth))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if inner := tags_of(self.estimator):
            tags.input_tags.sparse = inner.input_tags.sparse
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags
