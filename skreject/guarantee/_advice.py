"""The warning that says why a bound was not certified, and what would certify it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skreject._utils.inputs import listing
from skreject._utils.warn import warn
from skreject.guarantee._certificate import MOST_NAMED, name_bound
from skreject.guarantee._certify import Certification
from skreject.guarantee._plan import LabelPlan
from skreject.guarantee._policy import Bound
from skreject.guarantee._tuning import open_tuning, stated_doubt
from skreject.guarantee.planning import shortfall
from skreject.guarantee.planning.forecast import Tuning
from skreject.guarantee.planning.rounds import LATER_PRICE
from skreject.guarantee.planning.shortfall import Shortfall, Supply

# With less hope that some number of labels would do, an estimate says so.
_LIKELY = 0.75
# The rest of a plan may still do, if the estimate is at most so many times its room.
_WORTH_A_TRY = 2
_IMPROVE = "the classifier or its confidence, or relax the bounds."


class Attempt(NamedTuple):
    """A run of the tests, and how its labels came about."""

    found: Certification
    plan: LabelPlan | None
    #: The wrapper's `confidence_`.
    confidence: Any
    #: Whether no rows of X were needed for training.
    is_frozen: bool


def warn_of_the_outcome(attempt: Attempt, strays: str) -> bool:
    """Warn if a bound failed or nothing is answered, and tell whether that is so."""
    certificate = attempt.found.certificate
    if not all(certificate.certified):
        which = " for some bounds" if any(certificate.certified) else ""
        warn(
            "No threshold could be certified at confidence_level="
            f"{certificate.confidence_level[0]}{which}. {strays}"
            f"{_describe_failures(attempt)}"
        )
        return True
    if not attempt.found.tested.answered.any():
        warn(
            "No threshold that answers any certifying row keeps the bounds, so "
            f"next to every row will be rejected. {strays}Even the surest answers "
            f"are wrong too often, as a full tree's are. Improve {_IMPROVE}"
        )
        return True
    return False


def describe_strays(strays: NDArray, classes: NDArray) -> str:
    """Name the labels that are no class of the model, and were not declared."""
    if not strays.size:
        return ""
    labels = listing(list(dict.fromkeys(strays.tolist())))
    return (
        f"{len(strays)} certifying rows have the labels {labels}, which the model has "
        f"never had, so they count as errors. Its classes are {listing(classes)}: "
        "check that the labels are coded alike. If those rows are out of scope, name "
        "their label in max_miss. "
    )


def _describe_failures(attempt: Attempt) -> str:
    """Name each bound that was not certified, with the rows that it needs and had."""
    found = attempt.found
    lines = zip(found.certificate._lines(), found.tested.bounds, strict=True)
    failed = [(line, bound) for line, bound in lines if not line.certified]
    # Where subgroups share a threshold, the smallest is the likeliest cause.
    failed.sort(key=lambda pair: len(pair[1].rows) if _is_shared(pair[1]) else 0)

    named = failed[:MOST_NAMED]
    shortfalls = _estimate(attempt, [bound for _, bound in named])
    text = ""
    for (line, bound), missing in zip(named, shortfalls, strict=True):
        text += _describe_failure(line, bound, found) + _describe_shortfall(missing)
    if len(failed) > len(named):
        text += f"certificate_ lists {len(failed) - len(named)} more. "
    if _is_shared(failed[0][1]):
        text += "With same_threshold, one subgroup that fails stops them all. "
    wanted = [each.n_labels for each in shortfalls if each.n_labels is not None]
    if not wanted:
        return f"{text}Improve {_IMPROVE}"
    return f"{text}{_how_to_add(attempt, wanted)} Or else improve {_IMPROVE}"


def _is_shared(bound: Bound) -> bool:
    return len(bound.design.subgroups) > 1


def _describe_failure(line: Bunch, bound: Bound, found: Certification) -> str:
    has_subgroups = found.subgroups is not None
    where = f" in subgroup {line.subgroup!r}" if has_subgroups else ""
    needs = "accepted certifying rows"
    had = f"{len(bound.rows)} certifying rows"
    lost = "every row there" if has_subgroups else "every row"
    if line.bound == "max_miss":
        needs = "certifying rows of that class"
        if not bound.design.classes_gated(found.tested.thresholds.shape[1]).all():
            lost = "every other answer"
    elif line.bound == "max_wrong":
        needs = "certifying rows"
    elif line.label is not None:
        had = f"{len(bound.rows)} such answers"
        lost = "every such answer"
    n_wrong = found.rating.wrong[bound.rows].sum()
    return (
        f"For {name_bound(line)}={line.level:g}{where}, {lost} will be rejected. It "
        f"takes at least {line.rows_needed} {needs} without an error, and more for "
        f"each error. There were {had}, {n_wrong} of them wrong. "
    )


def _describe_shortfall(missing: Shortfall) -> str:
    if missing.n_labels is None:
        return "No number of labels is likely to certify it. "
    doubt = "" if missing.hope >= _LIKELY else ", if any number does"
    return f"About {missing.n_labels} more labels should certify it{doubt}. "


def _how_to_add(attempt: Attempt, wanted: list[int]) -> str:
    """Name the valid way to get the labels that some bounds want."""
    plan = attempt.plan
    n_labels = len(attempt.found.rating.code)
    rounds = None if plan is None else plan._open_rounds()
    if rounds is None:
        held_out = "" if attempt.is_frozen else " held out by cv"
        return (
            "Do not top these up, since testing until it passes would void the "
            f"guarantee. Start afresh with {n_labels + max(wanted)} labels in all"
            f"{held_out}, or with plan_labels(model, pool, n, max_labels=...), which "
            "lets you add labels as often as you like."
        )
    room = rounds.queue.room
    if not room:
        return "This plan has no room for more."
    if min(wanted) > _WORTH_A_TRY * room:
        return f"This plan has room for only {room} more."
    n = max((each for each in wanted if each <= room), default=room)
    call = f"plan = plan.extend(model, {n}), and label plan.new_rows."
    if min(wanted) > room:
        return f"This plan has room for only {room} more. To try those, call {call}"
    return f"To add them, call {call}"


def _estimate(attempt: Attempt, bounds: list[Bound]) -> list[Shortfall]:
    rating = attempt.found.rating
    ranking = attempt.found.ranking
    labelled = Tuning(
        score=ranking.scores(rating),
        doubt=np.zeros(len(rating.code)),
        code=rating.code,
        truth=rating.truth,
        is_labelled=np.ones(len(rating.code), dtype=bool),
        subgroup=rating.subgroup,
    )
    rated = rating.is_rated
    labelled.doubt[rated] = stated_doubt(rating.take(rated), attempt.confidence)
    supply = _supply_of(attempt, labelled)

    estimates = []
    for bound in bounds:
        design = bound.design
        if design.kind != "max_risk":
            n_own = len(bound.rows)
            estimates.append(
                shortfall.of_floor(design, n_own, len(rated), supply.price)
            )
            continue
        is_own = (supply.rows.subgroup == bound.subgroup) & (
            supply.rows.score > -np.inf
        )
        if design.code is not None:
            is_own &= supply.rows.code == design.code
        own = supply.rows.take(is_own)
        own_labels = labelled.take(bound.rows)
        estimates.append(shortfall.of_risk(design, own, own_labels, len(rated), supply))
    return estimates


def _supply_of(attempt: Attempt, labelled: Tuning) -> Supply:
    plan = attempt.plan
    if plan is None:
        return Supply(labelled, np.inf, has_cut_offs=False, keeps_labels=False, price=1)
    stored = plan._tuning
    rows = open_tuning(stored, stored["names"], attempt.found.ranking)
    pool = plan._pool_rating()
    # A plan keeps only a sample of a large pool, which has rows enough anyway.
    size = pool.is_rated.sum() - len(rows.score)
    is_in_rounds = plan.max_labels is not None
    has_cut_offs = (
        not attempt.found.policy.counts_rejected_rows and pool.waiting is None
    )
    price = LATER_PRICE if is_in_rounds else 1
    return Supply(rows, size, has_cut_offs, is_in_rounds, price)
