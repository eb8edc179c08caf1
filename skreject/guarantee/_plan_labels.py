"""Choosing the rows of a pool whose labels will certify most."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skreject._base.rounding import find_ceiling, restretch
from skreject._base.unwrapping import final_estimator
from skreject._utils.params import check_integer, check_parameters, draw_seed, refuse
from skreject._utils.row_hash import fingerprints
from skreject._utils.tables import count_rows, take_rows
from skreject.guarantee._coins import refuse_identical_ties, with_coins
from skreject.guarantee._plan import LabelPlan, describe_drawn, describe_settings
from skreject.guarantee._queue import Queue
from skreject.guarantee._rounds import Rounds, end_at_rows
from skreject.guarantee._scale import find_limits
from skreject.guarantee._seen import refuse_learned
from skreject.guarantee._tuning import (
    MOST_TUNING_ROWS,
    open_tuning,
    ranking_of,
    rate_pool,
    store_tuning,
    without_labels,
)
from skreject.guarantee._veto_digest import digest_vetoes, settled
from skreject.guarantee._waiting import columns_to_fill, find_waiting
from skreject.guarantee._wrapper import RiskThresholdWrapper
from skreject.guarantee.planning.pool import choose_cut_off, foresee
from skreject.guarantee.planning.rounds import design_rounds
from skreject.outputs.precomputed import PrecomputedClassifier
from skreject.wrappers.veto import apply_if_fixed

# This share of the rows that stay unlabelled are tuning rows. The labels are drawn from
# the others, which must leave enough above a high cut-off.
_TUNING_SHARE = 1 / 3
# If later rounds could label the whole pool, this share of the spare rows still tunes.
_LEAST_TUNING_SHARE = 1 / 6
# The exact chance of crossing takes time that grows as the square of this.
_MOST_LABELS = 20_000
# With fewer rows to spare, a plan can do nothing that labelling all would not.
_LEAST_SPARE = 30
# A plan keeps the ratings of so many rows, which give a coverage to within .002.
_MOST_KEPT = 100_000


def plan_labels(
    model: RiskThresholdWrapper,
    X: Any,
    n: int,
    *,
    max_labels: int | None = None,
    random_state: Any = None,
) -> LabelPlan:
    """Say which `n` rows of a pool to label, and forecast what they will certify.

    Labels are wasted on rows that will be rejected anyway. So the plan draws them at
    random from the rows above a cut-off, which it chooses from the confidences of
    other rows. Label every one, and pass them with the plan to the model's `fit` or
    `certify`. A wrong forecast costs coverage, and never the guarantee.

    If you may want more labels after seeing the outcome, set `max_labels` now.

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
    max_labels : int, default=None
        With it, `n` is a first round, and :meth:`LabelPlan.extend` adds more, up to so
        many labels in all and at most 20,000. You may stop after any round. Without it
        the plan is one test, which certifies more from the same `n` labels.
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

    In rounds, the labels are added until enough is answered, or none are left.

    >>> plan = plan_labels(model, pool, 200, max_labels=3000, random_state=0)
    >>> was_right = rng.random(10_000) < pool
    >>> model = model.fit(pool[plan.rows], was_right[plan.rows], plan=plan)
    >>> while model.coverage_ < 0.7 and len(plan.rows) < 3000:
    ...     plan = plan.extend(model, 200)
    ...     model = model.fit(pool[plan.rows], was_right[plan.rows], plan=plan)
    >>> len(plan.rows) <= 1000
    True
    """
    if not isinstance(model, RiskThresholdWrapper):
        raise refuse("model", "a RiskThresholdWrapper", model)
    n = check_integer("n", n, 1)
    max_labels = _check_max_labels(max_labels, n)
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
    if policy.splits_ties:
        rating = with_coins(rater, X, rating)
        refuse_identical_ties(rating)

    # Deal the pool into the tuning rows, and the rest, from which labels are drawn.
    rng = np.random.default_rng(draw_seed(random_state))
    shuffled = rng.permutation(n_rows)
    tuning_rows, rest = np.split(shuffled, [_count_tuning(n_rows, n, max_labels)])
    stored = store_tuning(rating.take(tuning_rows), names, model.confidence_)
    planned = ranking_of(stored, splits_ties=policy.splits_ties)
    tuning = open_tuning(stored, names, planned)
    ceiling = max(planned.ceiling, find_ceiling(rating.confidence))

    # The confidence of a waiting row is yet to come, so it cannot be cut off.
    has_cut_offs = not policy.counts_rejected_rows and rating.waiting is None
    if has_cut_offs:
        rest = rest[rating.is_rated[rest]]
    if not rest.size:
        raise ValueError("veto rejects the whole pool, so there is no row to label.")

    # The rest have no say in the cut-offs, but by their number.
    if max_labels is None:
        cut_offs = np.array([-np.inf])
        if has_cut_offs:
            cut_offs[0] = choose_cut_off(policy, tuning, len(names), n, len(rest))
        first = 0
    else:
        sizes = n, max_labels, len(rest)
        scheme = design_rounds(
            policy, tuning, len(names), sizes, has_cut_offs=has_cut_offs
        )
        end_at_rows(scheme.designs, rating.take(tuning_rows), policy.n_classes, planned)
        cut_offs, first = scheme.cut_offs, scheme.first
    scores = planned._replace(ceiling=ceiling).scores(rating)[rest].astype(np.float64)
    reaches = np.searchsorted(-restretch(cut_offs, planned.ceiling, ceiling), -scores)
    queue, is_queued = Queue.of(cut_offs, reaches, max_labels or n)
    queue = queue.draw(first, n)
    queued = rest[is_queued]

    open_columns = columns_to_fill(own_X, is_waiting)
    prints = fingerprints(take_rows(own_X, queued), open_columns)
    rows = queued[queue.drawn]
    plan = LabelPlan(
        rows=rows,
        coverage=np.nan,
        chance=np.nan,
        from_probabilities=tuning.states_probabilities,
        _settings=describe_settings(policy, by, model.classes_),
        _tuning=stored,
        _cut_off=float(cut_offs[first]),
        _ceiling=ceiling,
        _output_limits=find_limits(model.estimator_, X, rating),
        _pool=vars(rating.take(shuffled[:_MOST_KEPT])),
        _open_columns=open_columns,
        _vetoes=settled(vetoes, digest_vetoes(rater)),
        **describe_drawn(rating.take(rows), prints[queue.drawn]),
    )
    if max_labels is None:
        coverage, chance = foresee(policy, tuning, len(names), len(rows), plan._cut_off)
        coverage *= float(rating.is_rated.mean())
        return replace(plan, coverage=coverage, chance=chance)
    rounds = Rounds(
        design_fields=[vars(design) for design in scheme.designs],
        look_fields=scheme.looks._asdict(),
        queue_fields=queue._asdict(),
        rows=queued,
        prints=prints,
        lots=rng.random(len(queued)),
        rating_fields=vars(rating.take(queued)),
        n_first=len(rows),
        counted=None,
    )
    return plan._in_round(rounds, plan._outlook(rounds))


def _check_max_labels(max_labels: Any, n: int) -> int | None:
    if max_labels is None:
        return None
    if not n <= check_integer("max_labels", max_labels, 1) <= _MOST_LABELS:
        hint = "It counts the labels of all rounds. For more, make a plan without it."
        expected = f"between n={n} and {_MOST_LABELS}"
        raise refuse("max_labels", expected, max_labels, hint)
    return int(max_labels)


def _count_tuning(n_rows: int, n: int, max_labels: int | None) -> int:
    """A tuning row is never labelled, so they leave room for the later rounds."""
    of_spare = _TUNING_SHARE * (n_rows - (max_labels or n))
    return min(int(max(of_spare, _LEAST_TUNING_SHARE * (n_rows - n))), MOST_TUNING_ROWS)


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
            "This model cannot rate a pool yet. If your classifier is trained, write "
            "RiskThresholdWrapper(FrozenEstimator(classifier)), with no confidence or "
            "veto that has to be fitted. For stored outputs use a "
            "PrecomputedClassifier. Fit it on other rows first in any other case."
        )
    copy = clone(model)
    if is_fitted and isinstance(model.estimator, PrecomputedClassifier):
        fitted = final_estimator(model.estimator_)
        if repr(fitted) == repr(model.estimator):
            copy.estimator = model.estimator_  # Only labels may have shown its classes.
    vetoed = apply_if_fixed(model._given_veto, X)
    copy._fit_rater(replace(without_labels(X), vetoed=vetoed), None)
    return copy
