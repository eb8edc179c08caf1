"""The default layer: a scaled kernel machine that picks its own C, or a forest.

The observed columns and each bought candidate get the same total variance. Candidates
are ranked at one C, and a layer that is kept moves it as long as that clearly helps out
of fold. A forest replaces the machine if it is better by two standard errors. If it
wins with bought columns it ranks the next candidates too, and once it has lost with
them it is not tried again.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

from skreject._base.fitting import fit_clone
from skreject._base.gate import Verdict
from skreject._base.scores import widen
from skreject._utils.gaps import find_gaps
from skreject._utils.inputs import listing
from skreject._utils.stored import Stored
from skreject._utils.tables import as_array, column_names
from skreject._utils.training import TrainingSet
from skreject.explore._trial import Evaluator
from skreject.svm import KernelRejectionSVM
from skreject.svm.bandwidth import resolve_gamma
from skreject.wrappers import RejectOptionClassifier
from skreject.wrappers.chow_rule import chows_rule

# These were chosen on Mfeat and pendigits, on other shuffles than the benchmark's.

# C starts here, and climbs down or up only while that clearly helps out of fold.
_START_C = 3.0
_LADDERS = ((10.0, 30.0, 100.0), (1.0,))
# Twice the median heuristic: a hidden class is a smaller structure than the data.
_SHARPNESS = 2.0
# The level of a machine that only gives margins.
_MARGIN_COST = 0.3
# Up to so many rows, the inner folds share one kernel matrix.
_PRECOMPUTED_ROWS = 2000
_N_TREES = 40
# A forest is slower and larger, so it must win by so many standard errors.
_FOREST_LEAD = 2.0
# Among fewer columns, a split looks at half, so that one bought column is often seen.
_WIDE = 30


class BlockScaler(Stored, TransformerMixin, BaseEstimator):
    """Standardise columns, then give each block of them the same total variance.

    Otherwise a candidate of one column would vanish beside a hundred observed ones.
    With a bought block, a gap gets its column's mean.
    """

    #: What fills a gap in each column, if gaps are allowed.
    _means: NDArray | None

    def __init__(self, blocks: list[int]) -> None:
        self.blocks = blocks

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._read(X, reset=True)
        scaler = StandardScaler(with_mean=False).fit(X)
        # StandardScaler leaves a constant column at a variance near 0, not 1.
        varies = scaler.var_ > 0.5 * scaler.scale_**2
        block = np.repeat(np.arange(len(self.blocks)), self.blocks)
        widths = np.bincount(block, varies).clip(min=1)
        self.factor_ = varies / (scaler.scale_ * np.sqrt(widths[block]))
        self.centre_ = None if sparse.issparse(X) else scaler.mean_
        return self

    def transform(self, X: Any) -> Any:
        X = self._read(X, reset=False)
        if self.centre_ is None:
            return X @ sparse.diags_array(self.factor_)
        return (as_array(X) - self.centre_) * self.factor_

    def _read(self, X: Any, *, reset: bool) -> NDArray:
        try:
            X = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=np.float64,
                ensure_all_finite=len(self.blocks) == 1 or "allow-nan",
            )
        except ValueError as error:
            raise ValueError(
                f"{self._describe_gaps(X) or error}\nThe default layer reads only "
                "finite numbers, as a latent one does. For text or missing values, "
                "pass a Pipeline with preprocessing as estimator."
            ) from error
        if reset:
            self._means = None
        if reset and len(self.blocks) > 1:
            self._means = _column_means(X)
        if self._means is None or not np.isnan(X.sum()):
            return X
        if not sparse.issparse(X):
            return np.where(np.isnan(X), self._means, X)
        X = X.copy()
        X.data = np.where(np.isnan(X.data), self._means[X.indices], X.data)
        return X

    def _describe_gaps(self, X: Any) -> str:
        """Name the observed columns that have gaps, if X names its columns."""
        names = column_names(X)
        if not names or len(self.blocks) > 1 or (gaps := find_gaps(X)) is None:
            return ""
        with_gaps = np.array(names)[gaps.any(axis=0)]
        return (
            f"X has NaN in {listing(with_gaps)}. Every row needs the columns that are "
            "not in candidates. If one is a test, or comes with a test, list it there. "
            "Otherwise fill it in, or drop it from X."
        )


def _column_means(X: Any) -> NDArray:
    means = np.ravel(X.mean(axis=0))
    if np.isnan(means).any():
        return SimpleImputer(keep_empty_features=True).fit(X).statistics_
    return means


@dataclass
class DefaultLayer:
    """Layers that need no tuning. It offers what `GivenLayer` does."""

    evaluator: Evaluator
    theta: float
    #: Whether Chow's rule decides, from the machine's calibrated margins.
    calibrates: bool = False
    #: Whether a forest won the latest layer that has bought columns. Forests then rank
    #: the candidates too, and otherwise they are not tried again.
    prefers_trees: bool | None = None

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Verdict]:
        # Scaling sees no labels, so the folds may share it.
        X = BlockScaler(blocks).fit_transform(data.X)
        data = replace(data, X=X)
        forest = self._forest(X)
        trees = Pipeline([("scale", BlockScaler(blocks)), ("trees", forest)])
        if quick and self.prefers_trees:
            return trees, self.evaluator.try_out(forest, data)
        svm, trial = self._tune_svm(data, quick=quick)
        if quick:
            return self._scaled(svm, blocks), trial

        has_bought = len(blocks) > 1
        if has_bought and self.prefers_trees is False:
            return self._scaled(svm, blocks), trial
        rival = self._try_trees(forest, data, trial)
        if has_bought:
            self.prefers_trees = rival is not None
        return (self._scaled(svm, blocks), trial) if rival is None else (trees, rival)

    def _try_trees(
        self, forest: Any, data: TrainingSet, svm: Verdict
    ) -> Verdict | None:
        """Return the forest's trial, if that is clearly better than the SVM's."""
        losses = partial(self.evaluator.losses, cost=self.theta)
        # One small forest's out-of-bag votes show whether folds are worth their time.
        guessed = self._out_of_bag(forest.estimator, data)
        if data.sample.mean(losses(svm) - losses(guessed)) <= 0:
            return None
        trial = self.evaluator.try_out(forest, data)
        is_better = data.sample.is_clear_gain(losses(svm) - losses(trial), _FOREST_LEAD)
        return trial if is_better else None

    def _forest(self, X: Any) -> RejectOptionClassifier:
        forest = RandomForestClassifier(
            _N_TREES,
            max_features=0.5 if X.shape[1] < _WIDE else "sqrt",
            min_samples_leaf=2,
            random_state=self.evaluator.seed,
        )
        return RejectOptionClassifier(
            forest,
            cost=self.evaluator.cost,
            theta=self.theta,
            cost_matrix=self.evaluator.cost_matrix,
            calibration=None,
            veto=None,
        )

    def _out_of_bag(self, forest: Any, data: TrainingSet) -> Verdict:
        forest = clone(forest).set_params(oob_score=True, n_estimators=_N_TREES // 2)
        # A row that is in every bag gets no vote, and is rejected here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            votes = fit_clone(forest, data)
        classes = self.evaluator.classes
        proba = widen(votes.oob_decision_function_, votes.classes_, classes, 0.0)
        verdict = chows_rule(proba, self.theta, self.evaluator.cost_matrix)
        return self.evaluator.mark([(np.arange(len(data.y)), verdict)], data.y)

    def _tune_svm(self, data: TrainingSet, *, quick: bool) -> tuple[Any, Verdict]:
        X = data.X
        svm = self._svm(X)
        probe = clone(svm).set_params(tol=1e-2)
        if len(data.y) <= _PRECOMPUTED_ROWS:
            probe.set_params(kernel="precomputed")
            data = replace(data, X=rbf_kernel(X, gamma=svm.gamma), pairwise=True)

        evaluator = self.evaluator
        sample = data.sample
        losses = partial(evaluator.losses, cost=self.theta)

        def attempt(C: float) -> Verdict:
            return evaluator.try_out(self._rejector(probe.set_params(C=C)), data)

        best_C = _START_C
        best = attempt(_START_C)
        for ladder in () if quick else _LADDERS:
            for C in ladder:
                trial = attempt(C)
                if not sample.is_clear_gain(losses(best) - losses(trial)):
                    break
                best_C = C
                best = trial
            if best_C != _START_C:
                break
        return svm.set_params(C=best_C), best

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        svm = self._svm(BlockScaler(blocks).fit_transform(data.X))
        return self._scaled(svm, blocks)

    def _svm(self, X: Any) -> KernelRejectionSVM:
        gamma = _SHARPNESS * resolve_gamma("median", X, np.ones(X.shape[0]))
        svm = KernelRejectionSVM(
            C=_START_C, gamma=gamma, random_state=self.evaluator.seed
        )
        if self.calibrates:
            return svm.set_params(cost=_MARGIN_COST)
        return svm.set_params(cost=self.evaluator.cost, theta=self.theta)

    def _rejector(self, svm: KernelRejectionSVM) -> Any:
        if not self.calibrates:
            return svm
        return RejectOptionClassifier(
            svm,
            cost=self.evaluator.cost,
            theta=self.theta,
            cost_matrix=self.evaluator.cost_matrix,
            cv=3,
            veto=None,
        )

    def _scaled(self, svm: KernelRejectionSVM, blocks: list[int]) -> Pipeline:
        return Pipeline([("scale", BlockScaler(blocks)), ("svm", self._rejector(svm))])
