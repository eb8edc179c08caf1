"""Choosing the rows of a pool whose labels will certify most."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skreject._base.decision import final_estimator
from skreject._base.gate import Rating
from skreject._base.rounding import find_ceiling, restretch
from skreject._utils.params import check_integer, check_parameters, draw_seed, refuse
from skreject._utils.row_hash import fingerprints
from skreject._utils.tables import count_rows, take_rows
from skreject.guarantee._design import Policy
from skreject.guarantee._plan import LabelPlan, describe_settings
from skreject.guarantee._scale import find_limits
from skreject.guarantee._seen import refuse_learned
from skreject.guarantee._tuning import (
    MOST_TUNING_ROWS,
    open_tuning,
    rate_pool,
    store_tuning,
    without_labels,
)
from skreject.guarantee._veto_digest import digest_vetoes, settled
from skreject.guarantee._waiting import columns_to_fill, find_waiting
from skreject.guarantee._wrapper import RiskThresholdWrapper
from skreject.guarantee.planning.pool import choose_cut_off, foresee
from skreject.outputs.precomputed import PrecomputedClassifier
from skreject.wrappers.veto import apply_if_fixed

# This share of the rows that stay unlabelled are tuning rows. The labels are drawn from
# the others, which must leave enough above a high cut-off.
_TUNING_SHARE = 1 / 3
# With fewer rows to spare, a plan can do nothing that labelling all would not.
_LEAST_SPARE = 30
# A plan keeps the ratings of so many rows, which give a coverage to within .002.
_MOST_KEPT = 100_000


def plan_labels(
    model: RiskThresholdWrapper, X: Any, n: int, *, random_state: Any = None
) -> LabelPlan:
    """Say which `n` rows of a pool to label, and forecast what they will certify.

    Labels are wasted on rows that will be rejected anyway. So the plan draws them at
    random from the rows above a cut-off, which it chooses from the confidences of
    other rows. Label every one, and pass them with the plan to the model's `fit` or
    `certify`. A wrong forecast costs coverage, and never the guarantee.

    Parameters
    ----------
    model : RiskThresholdWrapper
        It gives the confidences and the bounds, and is not changed. It must be fitted,
        unless its classifier is a ``FrozenEstimator`` or a
        :class:`PrecomputedClassifier` that lists its `classes`.
    X : array-like of shape (n_samples, n_features)
        The pool: independent rows like those to come, which the model has not learned
        from. Stored outputs that a cascade needs may be filled in after the draw.
    n : int
        The number of labels. The plan has fewer only if too few rows can be answered.
    random_state : int, RandomState or None, default=None
        Seeds the draw. Compare plans freely before labelling, but never after.

    Returns
    -------
    plan : LabelPlan
        The `rows` to label, and forecasts of the `coverage` and the `chance` of any.

    Examples
    --------
    >>> import numpy as np
    >>> from skreject import PrecomputedClassifier, RiskThresholdWrapper, plan_labels
    >>> rng = np.random.default_rng(0)
    >>> pool = rng.beta(5, 0.5, 10_000)
    >>> model = RiskThresholdWrapper(PrecomputedClassifier("score"), max_risk=0.05)
    >>> plan = plan_labels(model, pool, 300, random_state=0)
    >>> was_right = rng.random(300) < pool[plan.rows]
    >>> model.fit(pool[plan.rows], was_right, plan=plan).certified_
    True
    """
    if not isinstance(model, RiskThresholdWrapper):
        raise refuse("model", "a RiskThresholdWrapper", model)
    check_integer("n", n, 1)
    n_rows = count_rows(X)
    if n_rows - n < _LEAST_SPARE:
        raise ValueError(
            f"A plan for {n} labels needs a pool of at least {n + _LEAST_SPARE} rows, "
            f"but X has {n_rows}. Lower n, or label all rows and fit without a plan."
        )
    model = _ready_to_rate(model, X)
    rater, own_X = model._open_request(X)
    refuse_learned(model._learned, own_X, "The pool")
    vetoes = digest_vetoes(rater)
    rating, names, by = rate_pool(model, X)
    is_waiting = find_waiting(model.estimator_, X, rating)
    rating.waiting = is_waiting if is_waiting.any() else None
    policy = model._read_policy(None)

    # Deal the pool into the tuning rows, and the rest, from which labels are drawn.
    rng = np.random.default_rng(draw_seed(random_state))
    shuffled = rng.permutation(n_rows)
    n_tuning = min(int(_TUNING_SHARE * (n_rows - n)), MOST_TUNING_ROWS)
    tuning_rows, rest = np.split(shuffled, [n_tuning])
    stored = store_tuning(rating.take(tuning_rows), names, model.confidence_)
    tuning = open_tuning(stored, names)

    # The rest have no say in the cut-off, but by their number.
    n_free = int(rating.is_rated[rest].sum())
    cut_off = -np.inf  # The confidence of a waiting row is yet to come.
    if rating.waiting is None:
        cut_off = choose_cut_off(policy, tuning, len(names), n, n_free)
    ceiling = max(stored["ceiling"], find_ceiling(rating.confidence))
    (least_score,) = restretch(np.array([cut_off]), stored["ceiling"], ceiling)
    rows = rest[_may_be_drawn(rating, policy, least_score, ceiling)[rest]][:n]
    if not rows.size:
        raise ValueError("veto rejects the whole pool, so there is no row to label.")

    coverage, chance = foresee(policy, tuning, len(names), len(rows), cut_off)
    drawn = take_rows(own_X, rows)
    open_columns = columns_to_fill(own_X, is_waiting)
    prints = fingerprints(drawn, open_columns)
    order = np.lexsort([rating.confidence[rows], prints])
    return LabelPlan(
        rows=rows,
        coverage=coverage * float(rating.is_rated.mean()),
        chance=chance,
        from_probabilities=tuning.states_probabilities,
        _settings=describe_settings(policy, by, model.classes_),
        _tuning=stored,
        _cut_off=cut_off,
        _ceiling=ceiling,
        _output_limits=find_limits(model.estimator_, X, rating),
        _pool=vars(rating.take(shuffled[:_MOST_KEPT])),
        _drawn=vars(rating.take(rows[order])),
        _fingerprints=prints[order],
        _open_columns=open_columns,
        _vetoes=settled(vetoes, digest_vetoes(rater)),
    )


def _ready_to_rate(model: RiskThresholdWrapper, X: Any) -> RiskThresholdWrapper:
    """Return a model that rates X as the one that the plan's labels will certify.

    If it learns nothing, those go to `fit`, which takes the parameters as they are now.
    """
    check_parameters(model)
    is_fitted = model.__sklearn_is_fitted__()
    if not model._learns_nothing:
        if is_fitted:
            return model
        raise NotFittedError(
            "This model cannot rate a pool yet. Fit it first, or give it a "
            "FrozenEstimator or a PrecomputedClassifier, and no confidence or veto "
            "that has to be fitted."
        )
    copy = clone(model)
    if is_fitted and isinstance(model.estimator, PrecomputedClassifier):
        fitted = final_estimator(model.estimator_)
        if repr(fitted) == repr(model.estimator):
            copy.estimator = model.estimator_  # Only labels may have shown its classes.
    vetoed = apply_if_fixed(model._given_veto, X)
    copy._fit_rater(replace(without_labels(X), vetoed=vetoed), None)
    return copy


def _may_be_drawn(
    rating: Rating, policy: Policy, least_score: float, ceiling: float
) -> NDArray:
    if policy.counts_rejected_rows or rating.waiting is not None:
        return np.ones(len(rating.code), dtype=bool)
    scores = rating.stretched(ceiling).astype(np.float64)
    return np.asarray(rating.is_rated & (scores >= least_score))
