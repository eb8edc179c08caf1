"""The cascade that buys features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Bunch, Tags
from tqdm import tqdm

from skreject._core import params
from skreject._core.inputs import check_target, require_two_classes, validate_input
from skreject._core.params import optional, rule
from skreject._core.rejector import Rejector, atomic, tags_of
from skreject._core.tables import as_array, headers, take_columns
from skreject._core.warn import warn
from skreject._gates.gate import Verdict
from skreject.cascade.walk import Stage, count_passed, decide_in_turn
from skreject.explore._budget import Ledger, Schedule, purchase_order
from skreject.explore._default import DefaultLayer
from skreject.explore._layers import GivenLayer, ask_layer, prepare_template
from skreject.explore._layout import check_table, read_layout
from skreject.explore._search import Search
from skreject.explore._source import Source
from skreject.explore._store import CachedOracle
from skreject.explore._values import as_money


def _check_oracle(name: str, oracle: Any) -> None:
    if not callable(oracle):
        raise params.refuse(name, "None or a function oracle(name, ids)", oracle)


class ExploratoryLearner(MetaEstimatorMixin, Rejector):
    """A cascade that buys features on a budget, to expose a hidden class.

    After Zhao, Zhang and Zhou (2021). A class that nobody knows of may hide under
    the known labels, because the observed columns cannot show it. The first layer
    answers the rows that those columns settle. The budget goes to find the
    candidate feature that best settles the others, and the next layer buys it for
    them alone. What the last layer rejects is the suspected hidden class, along
    with rows of known classes that stay ambiguous.

    Parameters
    ----------
    estimator : rejector, default=None
        The template of each layer: a rejector of this package, alone or ending a
        Pipeline. It gets the observed columns, then the bought ones. The default
        is a scaled :class:`KernelRejectionSVM` that picks its C by inner CV.
    candidates : dict or list
        Each candidate's name and its columns. A list means one candidate a column.
        Without an oracle they are columns of X: text is a name, and an integer a
        position. With one they only name what it returns. Their values are numbers.
    budget : float, default=None
        The most that one `fit` spends, in the units of `prices`. Cross-validation
        multiplies it and prediction buys outside it; :class:`CachedOracle` can cap
        the total.
    budget_ratio : float, default=0.2
        Without a `budget`, this share of the price of everything for every row.
    prices : dict, default=None
        Each candidate's price for one row, 1 if it is not listed.
    oracle : callable, default=None
        ``oracle(name, ids)`` returns one row of values for each id. With None the
        values are in X, and only the cells that are paid for are read.
    id_column : str or int, default=None
        The column of X that holds the ids for the oracle. It is never a feature.
    strategy : {"median_elimination", "uniform"}, default="median_elimination"
        Drop the worse half of the candidates in each round, or try all of them on
        the same number of rows.
    selection : {"cv", "train"}, default="cv"
        "cv" ranks by out-of-fold risk, keeps part of the budget to train the winner
        and leaves out a layer that does not help. "train" is the paper's procedure.
    max_layers : int, default=2
        The most layers. Each further one sees all earlier columns and one more
        candidate, out of the same budget.
    accept_accuracy : float or None, default=0.95
        The first layer's gate is the widest whose out-of-fold accuracy reaches
        this by a standard error. None keeps the layer's own gate. So does a fit in
        which no candidate helps, with a warning, if that clearly lowers the risk.
    cost : float, default=0.3
        What a rejection really costs, an error costing 1. It ranks the candidates,
        and `score` uses it.
    theta : float, default=None
        The level that the layers run at. With None the default layer runs at
        `cost`, and a given `estimator` keeps its own.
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
        The gate on the first layer's confidence, or None if it keeps its own.
    budget_ : float
        The budget of this fit.
    spent_ : float
        What this fit spent, never above `budget_`.
    history_ : dict of ndarray
        An entry for each candidate in each round: "round" (from 1), "layer" (the
        position in `layers_` competed for), "candidate", "rows" (bought so far),
        "spend" (in that round), "risk" and "kept".
    classes_ : ndarray of shape (n_classes,)
        The known classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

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
    """

    # The layer and the columns are checked where they are read.
    _parameter_rules = Rejector._parameter_rules | {
        "budget": optional(params.check_real, 0),
        "budget_ratio": rule(params.check_real, 0, 1),
        "oracle": optional(_check_oracle),
        "strategy": rule(params.check_option, ("median_elimination", "uniform")),
        "selection": rule(params.check_option, ("cv", "train")),
        "max_layers": rule(params.check_integer, 1),
        "accept_accuracy": optional(params.check_real, 0, 1, ends="(]"),
        "n_jobs": params.check_n_jobs,
        "verbose": params.check_verbose,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        candidates: Any,
        budget: float | None = None,
        budget_ratio: float = 0.2,
        prices: Mapping[Any, float] | None = None,
        oracle: Callable[[Any, NDArray], ArrayLike] | None = None,
        id_column: str | int | None = None,
        strategy: str = "median_elimination",
        selection: str = "cv",
        max_layers: int = 2,
        accept_accuracy: float | None = 0.95,
        cost: float = 0.3,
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
        self.oracle = oracle
        self.id_column = id_column
        self.strategy = strategy
        self.selection = selection
        self.max_layers = max_layers
        self.accept_accuracy = accept_accuracy
        self.cost = cost
        self.theta = theta
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @atomic
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the first layer, explore the candidates, and fit the further layers.

        Parameters
        ----------
        X : {array-like, frame, sparse matrix} of shape (n_samples, n_features)
            The observed columns, with either the candidates' columns or the ids.
        y : array-like of shape (n_samples,)
            The known labels.

        Returns
        -------
        self : ExploratoryLearner
            The fitted estimator.
        """
        params.check_parameters(self)
        if self.oracle is not None and self.id_column is None:
            hint = "A frame's index does not survive serving, so ids travel in X."
            raise params.refuse("id_column", "set with an oracle", None, hint)
        repeatable = self.random_state is None and self.oracle is not None
        seed = params.draw_seed(0 if repeatable else self.random_state)
        maker = self._layer_maker(seed)
        self._layout = layout = read_layout(
            X, self.candidates, self.prices, self.id_column, in_X=self.oracle is None
        )
        X = check_table(X)
        self._warn_if_prices_differ()
        validate_input(self, X, reset=True)
        y = check_target(y, X.shape[0])
        classes = np.unique(y)
        require_two_classes(classes)
        source = Source(X, layout, self.oracle)
        order, fewest = purchase_order(y, np.random.default_rng(seed))
        ledger = Ledger(layout.prices, source.keys[order])
        budget, explores = self._plan_budget(ledger, len(y), fewest)
        bar = tqdm(
            total=float(budget),
            desc="spent",
            unit="",
            unit_scale=True,
            disable=not self.verbose,
        )
        search = Search(
            source=source,
            y=y,
            order=order,
            fewest=fewest,
            ledger=ledger,
            maker=maker,
            cost=self.cost,
            strategy=self.strategy,
            selection=self.selection,
            n_jobs=self.n_jobs,
            report=bar.update,
        )
        with bar:
            first = search.fit_first_layer(self.accept_accuracy)
            if explores:
                search.add_layers(self.max_layers - 1, first, budget)
        search.warn_if_gate_is_shut(first, self.accept_accuracy)
        self.threshold_ = None
        if search.first_gate is not None:
            self._gate = search.first_gate
        self.layers_, self._selected = search.layers, search.selected
        self.selected_ = [layout.names[candidate] for candidate in search.selected]
        self.budget_, self.spent_ = float(budget), float(ledger.spent)
        self.history_ = search.history_table()
        self._set_classes(classes)
        return self

    def _layer_maker(self, seed: int) -> GivenLayer | DefaultLayer:
        if self.estimator is None:
            theta = params.check_hinge_level(self.cost, self.theta)
            return DefaultLayer(self.cost, theta, seed)
        optional(params.check_real, 0)("theta", self.theta)
        template = prepare_template(self.estimator, self.cost, self.theta, seed)
        return GivenLayer(template, seed)

    def _warn_if_prices_differ(self) -> None:
        oracle, layout = self.oracle, self._layout
        if isinstance(oracle, CachedOracle) and (
            oracle.prices or oracle.max_spend is not None
        ):
            theirs = [oracle.prices.get(name, 1.0) for name in layout.names]
            if theirs != layout.prices:
                warn(
                    "The learner and its CachedOracle have different prices, so budget "
                    "is not in the units that the oracle counts. Give both the same "
                    "prices."
                )

    def _plan_budget(
        self, ledger: Ledger, n_rows: int, fewest: int
    ) -> tuple[Fraction, bool]:
        """Return the budget, and whether there will be any exploring."""
        budget = as_money(self.budget_ratio) * sum(ledger.prices) * n_rows
        if self.budget is not None:
            budget = as_money(self.budget)
        everyone = list(range(len(ledger.prices)))
        least = Schedule(
            self.strategy, self.selection, ledger, everyone, fewest
        ).least_budget
        if self.max_layers == 1 or budget >= least:
            return budget, self.max_layers > 1
        problem = (
            f"too small for one round, which tries each candidate on {fewest} rows. "
            f"The least budget is {float(least):.15g}."
        )
        if self.budget is not None:
            raise ValueError(f"budget={self.budget} is {problem}")
        warn(
            f"budget_ratio={self.budget_ratio} gives a budget of {float(budget):g}, "
            f"{problem} Nothing is bought, and there is one layer."
        )
        return budget, False

    def _source(self, X: Any, *, may_buy: bool = True) -> Source:
        self._check_fitted()
        X, layout, extra = check_table(X), self._layout, None
        if (names := headers(X)) and layout.positions is None:
            # Values that were fetched beforehand, to serve without the oracle.
            for_sale = {label for labels in layout.labels for label in labels}
            for_sale -= set(getattr(self, "feature_names_in_", ()))
            keep = [k for k, name in enumerate(names) if name not in for_sale]
            X, extra = take_columns(X, keep), X
        validate_input(self, X, reset=False)
        if names and not hasattr(self, "feature_names_in_"):
            X = as_array(X)
        return Source(X, layout, self.oracle if may_buy else None, extra)

    def _stages(self, source: Source) -> list[Stage]:
        """Return the layers as stages, each of which gets only what its rows need."""
        return [partial(self._ask, source, k) for k in range(len(self.layers_))]

    def _ask(self, source: Source, depth: int, rows: NDArray) -> Verdict:
        X = source.inputs(self._selected[:depth], rows)
        verdict = ask_layer(self.classes_, self.layers_[depth], X)
        return (
            verdict if depth or self.threshold_ is None else self._gate.apply(verdict)
        )

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        source = self._source(X)
        return decide_in_turn(self._stages(source), source.n_rows)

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
        source = self._source(X, may_buy=False)
        names = np.full(source.n_rows, None, dtype=object)

        def stop_if_lacking(depth: int, rows: NDArray) -> Verdict:
            verdict, candidate = self._ask(source, depth, rows), self._selected[depth]
            lacks = ~verdict.accepted
            lacks[lacks] = ~source.is_at_hand(candidate, rows[lacks])
            names[rows[lacks]] = self._layout.names[candidate]
            return replace(verdict, accepted=verdict.accepted | lacks)

        depths = range(len(self._selected))
        count_passed([partial(stop_if_lacking, k) for k in depths], source.n_rows)
        return names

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
            the price of the candidates that this layer sees.
        """
        source = self._source(X)
        layer = count_passed(self._stages(source)[:-1], source.n_rows)
        prices = np.cumsum([0.0, *(self._layout.prices[c] for c in self._selected)])
        return Bunch(layer=layer, spend=prices[layer])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if inner := tags_of(self.estimator):
            tags.input_tags.sparse = inner.input_tags.sparse
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags
