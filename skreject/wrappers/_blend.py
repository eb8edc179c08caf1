"""The default model of `LearnedConfidence`."""

from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.utils import check_array

from skreject._base.scores import are_probabilities
from skreject._compiled import can_compile
from skreject._utils.folds import out_of_fold
from skreject._utils.logistic import fit_logistic
from skreject._utils.splits import deal_folds
from skreject._utils.training import TrainingSet
from skreject.metrics.curve import build_curve

# These are rules of thumb, whose effect `benchmarks/learned_confidence.py` measures.

# With fewer errors, or fewer right answers, trees have nothing to go on.
_MIN_CASES = 20
# The trees must lower the log loss by this many standard errors.
_MIN_EVIDENCE = 2.0
# This bounds the trees' time and size, however many rows there are.
_MAX_ROWS = 50_000
# Fewer rows than these are not worth laying the trees out for compiled code.
_COMPILED_ROWS = 4096


class GuardedBlend:
    """A logistic blend of a confidence, in column 0, with trees on all columns.

    The slopes are positive, so without the trees it only recalibrates the
    confidence and keeps its ranking. Trees have to earn their place out of fold.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, data: TrainingSet) -> Self:
        rng = np.random.default_rng(self.seed)
        rows = np.flatnonzero(data.row_weights)
        if len(rows) > _MAX_ROWS:
            rows = rng.choice(rows, _MAX_ROWS, replace=False)
        data = data.subset(rows)
        right = data.y
        confidence = data.X[:, 0]
        weights = data.row_weights / data.row_weights.mean()
        self.classes_ = np.array([False, True])
        self.is_probability_ = are_probabilities(confidence)
        self.scale_ = float(np.abs(confidence).mean()) or 1.0
        self.trees_ = None
        plain = self._log_odds(confidence)[:, None]
        self.coef_, plain_loss = _fit_blend(plain, right, weights)
        erring = np.flatnonzero(~right) if data.groups is None else data.groups[~right]
        if min(len(np.unique(erring)), right.sum()) < _MIN_CASES:
            return self
        grow = partial(self._grow, n_trees=50)
        votes = np.empty(len(rows))
        tested, parts = out_of_fold(grow, _vote, data, deal_folds(data, 5, rng))
        votes[tested] = np.concatenate(parts)
        both = np.column_stack([plain, votes])
        coef, loss = _fit_blend(both, right, weights)
        evident = data.sample.is_clear_gain(plain_loss - loss, _MIN_EVIDENCE)
        blended = build_curve(~right, both @ coef[1:], weights).aurc()
        if evident and blended < build_curve(~right, confidence, weights).aurc():
            self.coef_ = coef
            self.trees_ = self._grow(data, 150)
        return self

    def predict_proba(self, features: NDArray) -> NDArray:
        score = self.coef_[0] + self.coef_[1] * self._log_odds(features[:, 0])
        if self.trees_ is not None:
            score += self.coef_[2] * _vote(self.trees_, features)
        return np.column_stack([expit(-score), expit(score)])

    def _log_odds(self, confidence: NDArray) -> NDArray:
        if self.is_probability_:
            return _soft_logit(confidence.clip(0, 1), 1e-4)
        return np.arcsinh(confidence / self.scale_)

    def _grow(self, data: TrainingSet, n_trees: int) -> Any:
        trees = ExtraTreesClassifier(
            n_trees,
            min_samples_leaf=3,
            max_features=0.3 if data.X.shape[1] < 100 else "sqrt",
            random_state=self.seed,
        )
        return trees.fit(data.X, data.y, sample_weight=data.weights)


def _soft_logit(proba: NDArray, margin: float) -> NDArray:
    """A logit that stays finite at 0 and 1, and strictly increasing."""
    return logit(margin + (1 - 2 * margin) * proba)


def _vote(forest: Any, features: NDArray) -> NDArray:
    """Ask the trees directly, since the forest takes milliseconds to hand a row out."""
    X = check_array(features, dtype=np.float32, ensure_all_finite="allow-nan")
    trees = [each.tree_ for each in forest.estimators_]
    if len(X) >= _COMPILED_ROWS and can_compile():
        from skreject.wrappers._descent import sum_votes

        votes = sum_votes(trees, X)
    else:
        votes = reduce(np.add, (tree.predict(X) for tree in trees))[:, 1]
    return _soft_logit(votes / len(trees), 5e-3)


def _fit_blend(
    scores: NDArray, right: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """Return an intercept and positive slopes, and each row's log loss.

    The penalty pulls towards the first score as it is, which matters only when there
    are few errors.
    """
    design = np.column_stack([np.ones(len(scores)), scores])
    penalty = np.eye(design.shape[1])
    coef = fit_logistic(
        design,
        weights * right,
        weights,
        penalty,
        prior=penalty[1],
        positive=slice(1, None),
    )
    margin = np.where(right, 1.0, -1.0) * (design @ coef)
    return coef, np.logaddexp(0, -margin)
