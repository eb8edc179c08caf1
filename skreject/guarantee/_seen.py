"""Recognising rows that a `RiskThresholdWrapper` has used before.

`fit` keeps the 4,096 least hashes of its training rows, which are a random part of them
with all their copies. Take the values in that part which occur just twice among old and
new rows. If all come from one source, and a share s of them are old, such a pair has
one of each with a chance of 2s(1 - s). Rows that are passed again make too many of
those pairs, and a binomial test refuses them at a level of 1e-5. If one side has no
copies at all, they may have been dropped. Its rows must then also be found on the other
side more often than a row there has a copy.

The same test finds tuning rows that come back with labels, which then no longer tune.
"""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from skreject._utils.prints import row_prints
from skreject._utils.repeats import are_among, find_copies, sketch
from skreject._utils.row_hash import fingerprints
from skreject._utils.tables import count_rows
from skreject.guarantee._design import Policy
from skreject.guarantee._plan import LabelPlan, describe_by
from skreject.guarantee._rounds import LastRound

# A random sample holds this share of a plan's rows only if it holds that of its pool.
_NEARLY_ALL = 0.9
# Rows that are all answered are taken for an audit, if chance does that less often.
_CHANCE_OF_ALL_ACCEPTED = 1e-4


class Learned(TypedDict):
    """What a model keeps of the rows that it learned from. It holds none of them."""

    sketch: NDArray
    n_rows: int


class Planned(TypedDict):
    """What a model keeps of a plan's rows, unless they are a plain random sample."""

    prints: NDArray
    n_in_pool: int
    #: None unless the plan is in rounds.
    counted: LastRound | None


def note_learned(X: Any, rows: NDArray | None) -> Learned | None:
    """Return the record of these rows of X, or None if nothing learned from any."""
    if rows is None:
        return None
    return Learned(sketch=sketch(row_prints(X)[rows]), n_rows=len(rows))


def refuse_learned(learned: Learned | None, X: Any, name: str) -> None:
    """Refuse rows of which some have trained the model, beyond any natural copies."""
    if learned and are_among(learned["sketch"], learned["n_rows"], row_prints(X)):
        raise ValueError(
            f"{name} holds rows that this model learned from in fit. It errs less on "
            "those than on new ones, so the certificate would be false. fit has "
            "already certified the model, on rows that it held out. To certify it "
            "again, pass only rows that fit has not had. If you drop duplicates, do "
            "that before you split the rows."
        )


def note_planned(plan: LabelPlan | None, counted: LastRound | None) -> Planned | None:
    """Return the record of a plan's rows, or None if they are a random sample."""
    if plan is None or (plan._cut_off == -np.inf and counted is None):
        return None
    n_in_pool = len(plan._pool["code"])
    return Planned(prints=plan._fingerprints, n_in_pool=n_in_pool, counted=counted)


def refuse_pooled(planned: Planned | None, X: Any) -> None:
    """Refuse a plan's rows among others, since sure rows are then too many."""
    if planned is None:
        return
    n_planned = len(planned["prints"])
    is_in_rounds = planned["counted"] is not None
    # The rows of a single round are a random sample from above its cut-off.
    least = 0 if is_in_rounds else n_planned
    if not least < count_rows(X) < _NEARLY_ALL * planned["n_in_pool"]:
        return
    if find_copies(planned["prints"], fingerprints(X)).sum() < _NEARLY_ALL * n_planned:
        return
    if is_in_rounds:
        raise ValueError(
            "X holds the rows of this model's plan in rounds. They are no random "
            "sample, so without the plan the certificate could be false. Pass just "
            "the rows plan.rows, with plan=plan. Add more with plan.extend."
        )
    raise ValueError(
        f"X holds the {n_planned} rows of this model's last plan, among others. "
        "That plan drew only sure rows, so together they have too few errors, and "
        "the certificate could be false. Make one plan of the full size, or one with "
        "max_labels, and pass its rows with plan=plan. A row that has a label needs "
        "no new one."
    )


def refuse_relabelled(planned: Planned | None, counted: LastRound | None) -> None:
    """Refuse other labels for the very round that a model has last counted."""
    before = planned and planned["counted"]
    if not (before and counted and np.array_equal(before["lots"], counted["lots"])):
        return
    truth = before["rating"]["truth"]
    n_changed = np.count_nonzero(truth != counted["rating"]["truth"])
    # Labels that are no class of the model are a coding mistake, which may be mended.
    if n_changed and (truth >= 0).all():
        raise ValueError(
            f"This model has counted this round, and {n_changed} of its labels have "
            "changed since. Correcting some after a look at the outcome would void the "
            "guarantee, so pass them as they were, and add more with plan.extend. If y "
            "did not line up with X at all, pass this round to a model that has not "
            "had it."
        )


def describe_layout(policy: Policy, by: Any) -> list[str]:
    """Return what decides which rows share a threshold."""
    bounds = [[kind, *levels] for kind, levels in policy.levels.items()]
    layout = bounds, describe_by(by), policy.same_threshold, policy.splits_ties
    return [repr(each) for each in layout]


def refuse_uneven_audit(accepted: NDArray, coverage: float) -> None:
    """Refuse rows that all pass some uneven thresholds, for bounds of another layout.

    A test that joins two classes would answer one down to the other's least confidence,
    and one that leaves ties whole would answer all of a level that was split.
    """
    if accepted.all() and coverage ** len(accepted) < _CHANCE_OF_ALL_ACCEPTED:
        raise ValueError(
            "The model answers every one of these rows, so they are an audit of its "
            "answers. Its thresholds differ by class or subgroup, or split ties, so "
            "such rows can certify only the same kinds of bound, with the same by and "
            "tie_break. To change those, certify on a random sample of all rows."
        )
