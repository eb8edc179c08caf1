"""The rejection SVM that chooses its own settings and threshold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.utils import Tags

from skreject._base.empty import if_empty, no_margins
from skreject._base.gate import Gate, Verdict
from skreject._base.holder import FieldOf
from skreject._base.placement.checks import check_placement
from skreject._base.rejector import Rejector, fit_method
from skreject._utils import params
from skreject._utils.params import optional
from skreject._utils.splits import Split, check_folds, deal_folds, make_folds
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.svm import _inputs
from skreject.svm._grid import Grid, Trial, climb_gammas, judge
from skreject.svm._margins import rate_by_margin
from skreject.svm._rejection import KernelRejectionSVM
from skreject.svm.bandwidth import resolve_gamma

# The default grid, whose results `benchmarks/svm_quality.py` measures. C and gamma rise
# in the usual geometric steps, and gamma is in units of "scale".
_CS = (3, 10, 30, 100, 300)
_GAMMA_FACTORS = (1 / 16, 1 / 4, 1, 4, 16)
_THETAS = (0.2, 0.4)
# With more classes, each of which is a problem of its own, fewer settings are tried.
_MANY_CLASSES = 30


def _check_grid(name: str, values: Any, check: params.Rule) -> None:
    is_list = isinstance(values, list | tuple | range) or np.ndim(values) == 1
    if not (is_list and len(values)):
        hint = "To fix the value, list only that one."
        raise params.refuse(name, "None or a list of values to try", values, hint)
    for place, value in enumerate(values):
        check(f"{name}[{place}]", value)


def _check_theta(name: str, theta: Any) -> None:
    params.check_real(name, theta, 0, 0.5, ends="()")


def _in_order(values: Iterable[Any]) -> list[float]:
    return sorted({float(value) for value in values})


class KernelRejectionSVMCV(Rejector):
    """A :class:`KernelRejectionSVM` that tunes itself by cross-validation.

    It tries every C, gamma and theta on each fold, several times faster than a
    search would. Each setting gets a threshold on the class margin from its
    out-of-fold answers. The one with the least rejection risk is then fitted on all
    rows.

    The margin is ``abs(h)``, or with more classes half the lead of the largest h. It
    is `score_samples`, and it replaces the machine's own gate g, which ranks the
    errors less well. Scale the columns first.

    Parameters
    ----------
    cost : float, default=0.2
        What a rejection costs, an error costing 1.
    Cs : list of float, default=None
        The values of C to try. None is 3, 10, 30, 100 and 300, over the mean weight
        of a row.
    gammas : list of float or str, default=None
        The values of gamma to try, if the kernel has one. None is "scale" times
        1/16, 1/4, 1, 4 and 16. With over 30 classes, one of those is first chosen at
        a single C and theta, and only that one is tried with the others.
    thetas : list of float, default=None
        The values of theta to try, between 0 and 0.5. None is 0.2 and 0.4, or with over
        30 classes only 0.4.
    cv : int, splitter or iterable of splits, default=3
        The folds. An integer gives stratified ones, which are shuffled, or with
        `groups` keep each group together.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, \
            default="rbf"
        As in :class:`KernelRejectionSVM`.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each row of a class, in the fits and in the risk
        that is minimised.
    n_components : int, default=None
        Solve on so many Nystroem features, in time linear in the rows. None is the
        exact kernel.
    cache_size : float, default=2048
        The most memory for stored kernel values, in MB, which all threads share.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        Threads. None means as many as BLAS may use. It does not change the result.
    verbose : int, default=0
        If not 0, show the progress of the search, and then of the last fit.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the Nystroem landmarks and the solver. An exact fit is
        repeatable even with None.

    Attributes
    ----------
    C_ : float
        The chosen C.
    gamma_ : float or None
        The chosen gamma, if the kernel has one.
    theta_ : float
        The chosen theta.
    threshold_ : float
        The least margin that is answered.
    cv_results_ : dict of ndarray
        An entry for each setting tried, for a data frame: ``params``, ``param_C``,
        ``param_gamma``, ``param_theta``, ``threshold``, ``coverage``,
        ``mean_test_score`` and ``rank_test_score``. The score is one minus the
        out-of-fold risk, in which rows near the threshold count as partly answered.
    best_estimator_ : KernelRejectionSVM
        The machine with the chosen setting, fitted on all rows. Its own `predict`
        uses g and not `threshold_`.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    KernelRejectionSVM : Learn a classifier and its gate together.
    RejectOptionClassifier : Reject where an answer is expected to cost more.

    References
    ----------
    - C. Cortes, G. DeSalvo and M. Mohri, "Learning with rejection", Algorithmic
      Learning Theory, 2016.
    - J. Platt, "Probabilistic outputs for support vector machines and comparisons to
      regularized likelihood methods", Advances in Large Margin Classifiers, 1999.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skreject import KernelRejectionSVMCV
    >>> X, y = make_blobs(300, centers=[[-1, 0], [1, 0]], random_state=0)
    >>> model = KernelRejectionSVMCV(cost=0.2).fit(X, y)
    >>> model.predict([[-2, 0], [0, 0], [2, 0]])
    array([ 0, -1,  1])
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    _parameter_rules = Rejector._parameter_rules | {
        "Cs": optional(_check_grid, params.check_positive),
        "gammas": optional(_check_grid, _inputs.check_gamma),
        "thetas": optional(_check_grid, _check_theta),
        "cv": check_folds,
        "kernel": _inputs.check_kernel,
        "class_weight": _inputs.check_class_weight,
        "n_components": optional(params.check_integer, 1),
        "cache_size": params.check_positive,
        "n_jobs": params.check_n_jobs,
        "verbose": params.check_verbose,
    }
    threshold_ = FieldOf("_gate", "threshold")

    def __init__(
        self,
        *,
        cost: float = 0.2,
        Cs: Any = None,
        gammas: Any = None,
        thetas: Any = None,
        cv: Any = 3,
        kernel: str | Callable[..., Any] = "rbf",
        class_weight: dict[Any, float] | str | None = None,
        n_components: int | None = None,
        cache_size: float = 2048,
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.cost = cost
        self.Cs = Cs
        self.gammas = gammas
        self.thetas = thetas
        self.cv = cv
        self.kernel = kernel
        self.class_weight = class_weight
        self.n_components = n_components
        self.cache_size = cache_size
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @fit_method
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Try every setting on every fold, and fit the best one on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, scaled. For ``kernel="precomputed"``, their kernel matrix.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss, in the fits and in the risk.
        groups : array-like of shape (n_samples,), default=None
            Marks dependent rows, such as one patient's visits, which no fold splits.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        seed = _inputs.draw_seed(self)
        rows = _inputs.read_rows(self, X, reset=True)
        data = TrainingSet.read(rows, y, sample_weight, groups)
        check_placement(self, data)
        given = data.row_weights
        weights = _inputs.with_class_weights(data, self.class_weight)
        data = replace(data, weights=weights, pairwise=self.kernel == "precomputed")
        self._set_classes(np.unique(data.y))
        machine = KernelRejectionSVM(
            cost=self.cost,
            kernel=self.kernel,
            class_weight=self.class_weight,
            n_components=self.n_components,
            cache_size=self.cache_size,
            reject_label=self.reject_label,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            random_state=self.random_state,
        )
        # Imported here, so that loading a model and answering it never import numba.
        from skreject.svm._path import rate_grid

        grid = self._grid(rows, given * (weights > 0), weights)
        folds = self._folds(data, seed)
        tested = np.concatenate([test for _, test in folds])

        def try_out(grid: Grid) -> list[Trial]:
            ratings = rate_grid(machine, grid, data, folds, seed)
            return judge(grid, ratings, self.cost, data.sample.group[tested])

        if self.gammas is None and len(self.classes_) > _MANY_CLASSES:
            trials = climb_gammas(grid, try_out)
        else:
            trials = try_out(grid)
        chosen = self._choose(trials)
        self.C_ = chosen["C"]
        self.gamma_ = chosen["gamma"]
        self.theta_ = chosen["theta"]
        machine.set_params(**chosen | {"gamma": self.gamma_ or "scale"})
        self.best_estimator_ = machine.fit(X, data.y, sample_weight)
        return self

    def _grid(self, X: Any, given: NDArray, weights: NDArray) -> dict[str, list[Any]]:
        gammas: list[Any] = [None]
        if self.kernel in _inputs.KERNELS_WITH_GAMMA:
            kept = np.flatnonzero(weights)
            X = _inputs.training_rows(X, kept, self.kernel)
            resolve = partial(resolve_gamma, X=X, weights=given[kept])
            if self.gammas is None:
                gammas = _in_order(np.multiply(_GAMMA_FACTORS, resolve("scale")))
            else:
                gammas = _in_order(map(resolve, self.gammas))
        Cs = np.divide(_CS, weights[weights > 0].mean()) if self.Cs is None else self.Cs
        thetas = self.thetas
        if thetas is None:
            thetas = _THETAS[-1:] if len(self.classes_) > _MANY_CLASSES else _THETAS
        return {"gamma": gammas, "theta": _in_order(thetas), "C": _in_order(Cs)}

    def _folds(self, data: TrainingSet, seed: int) -> list[Split]:
        if params.is_integer(self.cv) and data.groups is None:
            folds = deal_folds(data, self.cv, np.random.default_rng(seed))
        else:
            folds = make_folds(self.cv, data)
        counts = data.row_weights > 0
        folds = [(train[counts[train]], test[counts[test]]) for train, test in folds]
        folds = [(train, test) for train, test in folds if len(train) and len(test)]
        if not folds:
            raise ValueError(
                "No fold has rows of positive weight both to train on and to test. "
                "Change cv, or add rows."
            )
        return folds

    def _choose(self, trials: list[Trial]) -> dict[str, Any]:
        """Set `cv_results_` and the gate, and return the best setting."""
        settings = [trial.setting for trial in trials]
        threshold, coverage, score = np.transpose([trial[1:] for trial in trials])
        self.cv_results_ = {
            "params": settings,
            **{f"param_{k}": np.array([s[k] for s in settings]) for k in settings[0]},
            "threshold": threshold,
            "coverage": coverage,
            "mean_test_score": score,
            "rank_test_score": rankdata(-score, method="min"),
        }
        best = score.argmax()
        self._gate = Gate(float(threshold[best]))
        if coverage[best] == 0 and self.reject_label_ is not None:
            warn(
                f"At cost={self.cost}, the best setting rejects every out-of-fold row: "
                "even its surest answers are wrong too often. Check that X is scaled, "
                "add rows or better columns, or raise cost."
            )
        return settings[best]

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        self._check_fitted()
        values = self.best_estimator_._evaluate(X, self._clearance if quick else None)
        return self._gate.apply(rate_by_margin(np.hsplit(values, 2)[0]))

    def _clearance(self, values: NDArray) -> NDArray:
        margin = rate_by_margin(np.hsplit(values, 2)[0]).confidence
        return np.asarray(np.minimum(margin, np.abs(margin - self.threshold_)))

    @if_empty(no_margins)
    def decision_function(self, X: Any) -> NDArray:
        """Return the classifying function h, also for rejected rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. For ``kernel="precomputed"``, their kernel with all
            training rows.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for ``classes_[1]``. With more, a column
            for each class.
        """
        self._check_fitted()
        return self.best_estimator_.decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
