"""The record of which rows to label, and the check that just those came back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._utils.params import check_integer, refuse
from skreject._utils.row_hash import fingerprints
from skreject._utils.stored import Stored
from skreject._utils.subgroups import Subgroups
from skreject._utils.tables import count_rows
from skreject.guarantee._design import Policy
from skreject.guarantee._rounds import LastRound, Rounds
from skreject.guarantee._scale import Limits
from skreject.guarantee._tuning import StoredTuning, open_tuning, ranking_of
from skreject.guarantee.planning.next_round import Outlook
from skreject.guarantee.planning.planner import Parts

# A model in single precision may give a row a confidence that differs by this share,
# in another batch or on another machine.
_SAME_CONFIDENCE = 1e-4
_PLAN_AGAIN = "Restore it as it was, or make a new plan and label that one's rows."


@dataclass(frozen=True, eq=False)
class LabelPlan(Stored):
    """Which rows of a pool to label, and what to expect of them.

    :func:`plan_labels` makes one. It can be pickled. It holds the confidences, answers
    and subgroups of the pool's rows and the labels of earlier rounds, but no other
    value of X.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The positions in the pool of the rows that `fit` needs: those of any earlier
        rounds, followed by `new_rows`. Each round is in a random order.
    coverage : float
        A forecast of the share of the pool that will be answered once all `rows` have
        labels. It is a mean over all outcomes, in which certifying nothing counts as 0.
    chance : float
        A forecast of the chance that any rows will be answered.
    from_probabilities : bool
        Whether the forecasts rest on confidences between 0 and 1. If not, they know
        nothing of how good the model is, and show only what more labels would add.
    """

    rows: NDArray
    coverage: float
    chance: float
    from_probabilities: bool

    # Pickles hold the rest, so it is all made of plain values and arrays.
    #: The bounds and `by`, as `describe_settings` gives them.
    _settings: dict[str, Any] = field(repr=False)
    _tuning: StoredTuning = field(repr=False)
    #: The first round was drawn from at or above this, on the tuning rows' scale.
    _cut_off: float = field(repr=False)
    #: The ceiling and the `find_limits` of the whole pool.
    _ceiling: float = field(repr=False)
    _output_limits: Limits = field(repr=False)
    #: The fields of a `Rating` of the pool, or of a sample of a large one.
    _pool: dict[str, Any] = field(repr=False)
    #: The same for the planned rows, with their fingerprints, in the order of those.
    _drawn: dict[str, Any] = field(repr=False)
    _fingerprints: NDArray = field(repr=False)
    #: The columns that the fingerprints leave out, since outputs will be filled in.
    _open_columns: list[int] = field(repr=False)
    #: From `digest_vetoes`.
    _vetoes: dict[str, str] = field(repr=False)
    #: The fields of `Rounds`, or None if the plan is one test.
    _rounds: dict[str, Any] | None = field(repr=False, default=None)

    @property
    def new_rows(self) -> NDArray:
        """The positions in the pool of those `rows` that are yet to be labelled."""
        rounds = self._open_rounds()
        return self.rows if rounds is None else self.rows[rounds.n_counted :]

    @property
    def max_labels(self) -> int | None:
        """The most labels of all rounds together, or None if there is just one."""
        rounds = self._open_rounds()
        return None if rounds is None else rounds.queue.max_labels

    def extend(self, model: Any, n: int) -> LabelPlan:
        """Return the plan with one more round, whose `new_rows` are to be labelled.

        The labels so far show where more will certify most. The model's
        `confidence_level` covers all rounds, so you may stop after any of them.

        Parameters
        ----------
        model : RiskThresholdWrapper
            It was last fitted or certified with this plan, and is not changed.
        n : int
            The labels to add. The round has fewer only if the pool runs out.

        Returns
        -------
        plan : LabelPlan
            A new plan, with a new forecast. This one is not changed.
        """
        rounds = self._open_rounds()
        if rounds is None:
            raise ValueError(
                "This plan is a single test, which has used all of confidence_level, "
                "so it cannot be extended. Only one that was made with "
                "plan_labels(model, pool, n, max_labels=...) can."
            )
        n = check_integer("n", n, 1)
        queue = rounds.queue
        _check_room(n, len(self.rows), queue.max_labels, queue.room)
        rounds = rounds._replace(counted=self._counted_by(model, rounds))
        outlook = self._outlook(rounds)
        n = min(n, queue.room)
        queue = queue.draw(outlook.choose_cut_off(queue, n), n)
        return self._in_round(rounds._replace(queue_fields=queue._asdict()), outlook)

    def __repr__(self) -> str:
        size = f"{len(self.rows)} rows"
        if len(self.new_rows) < len(self.rows):
            size += f", {len(self.new_rows)} of them new"
        if self.max_labels is not None:
            size += f", max_labels={self.max_labels}"
        basis = "" if self.from_probabilities else ", guessed without probabilities"
        return (
            f"LabelPlan({size}, coverage={self.coverage:.2f}, "
            f"chance={self.chance:.2f}{basis})"
        )

    def _open_rounds(self) -> Rounds | None:
        return None if self._rounds is None else Rounds(**self._rounds)

    def _counted_by(self, model: Any, rounds: Rounds) -> LastRound:
        """Return what the model kept of this very round."""
        planned = getattr(model, "_planned", None) or {}
        counted: LastRound | None = planned.get("counted")
        if counted is not None and len(counted["lots"]) > len(self.rows):
            lots = counted["lots"][: len(self.rows)]
            if np.array_equal(lots, rounds.lots[rounds.queue.drawn]):
                raise ValueError(
                    f"The model has a later round of {len(counted['lots'])} rows, and "
                    f"this plan has {len(self.rows)}. Extend the plan of that round."
                )
        if (
            counted is None
            or not np.array_equal(planned["prints"], self._fingerprints)
            or not np.array_equal(counted["lots"], rounds.lots[rounds.queue.drawn])
        ):
            raise ValueError(
                "extend needs the RiskThresholdWrapper that has the labels of this "
                f"plan's {len(self.rows)} rows. First pass them to its fit or certify, "
                "as in model.fit(pool[plan.rows], labels, plan=plan). extend returns "
                "a new plan, so write plan = plan.extend(model, n)."
            )
        return counted

    def _outlook(self, rounds: Rounds) -> Outlook:
        splits_ties = self._settings["tie_break"] == "hash"
        ranking = ranking_of(self._tuning, splits_ties=splits_ties)
        names = self._tuning["names"]
        parts = Parts(open_tuning(self._tuning, names, ranking), len(names))
        n_classes = len(self._settings["the model's classes"])
        return rounds.outlook(parts, ranking, n_classes, self._cut_off)

    def _in_round(self, rounds: Rounds, outlook: Outlook) -> LabelPlan:
        """Return the plan of all the rows that the queue has drawn."""
        turns = rounds.queue.drawn
        coverage, chance = outlook.foresee(rounds.queue)
        return replace(
            self,
            rows=rounds.rows[turns],
            coverage=coverage * float(self._pool_rating().is_rated.mean()),
            chance=chance,
            _rounds=rounds._asdict(),
            **describe_drawn(rounds.rating.take(turns), rounds.prints[turns]),
        )

    def _pool_rating(self) -> Rating:
        return Rating(**self._pool)

    def _match(
        self,
        settings: dict[str, Any],
        vetoes: dict[str, str] | None,
        X: Any,
        rating: Rating,
        subgroups: Subgroups,
    ) -> None:
        """Refuse other settings, rows or ratings than the plan's. Any order will do."""
        for name, value in settings.items():
            if value != self._settings[name]:
                raise ValueError(
                    f"This plan was made for another setting of {name}. A choice "
                    f"after seeing the labels voids the guarantee. {_PLAN_AGAIN}"
                )

        is_changed = vetoes is None or not self._vetoes.items() <= vetoes.items()
        if is_changed and not self._pool_rating().is_rated.all():
            raise ValueError(
                "This plan was made with another veto. None of its rows stands for "
                "those that were vetoed, so they would be answered untested. "
                f"{_PLAN_AGAIN}"
            )

        prints = fingerprints(X, self._open_columns)
        order = np.lexsort([rating.confidence, prints])
        if not np.array_equal(prints[order], self._fingerprints):
            n_foreign = np.count_nonzero(~np.isin(prints, self._fingerprints))
            fault = f"{n_foreign} rows of X are not" if n_foreign else "X repeats some"
            raise ValueError(
                f"{fault} among the plan's rows. plan.rows are positions in the pool, "
                "and not its index: pass X[plan.rows] or X.iloc[plan.rows], with every "
                "value as it was in the pool, but for outputs that a cascade needs. "
                "A CSV file can change values, so take only the labels from one."
            )

        drawn = Rating(**self._drawn)
        sizes = np.abs(drawn.confidence[drawn.is_rated])
        slack = _SAME_CONFIDENCE * np.median(sizes) if sizes.size else 0.0
        is_same = np.isclose(
            rating.confidence[order], drawn.confidence, _SAME_CONFIDENCE, slack
        )
        if drawn.waiting is not None:  # Their confidence was yet to come.
            is_same |= np.isin(self._fingerprints, self._fingerprints[drawn.waiting])
        is_same &= subgroups.among(self._tuning["names"])[order] == drawn.subgroup
        if not is_same.all():
            raise ValueError(
                f"{np.count_nonzero(~is_same)} of the plan's rows now get another "
                "confidence or subgroup, so the classifier, confidence, veto or by "
                f"has changed since the plan was made. {_PLAN_AGAIN}"
            )


def _check_room(n: int, n_drawn: int, max_labels: int, room: int) -> None:
    n_left = max_labels - n_drawn
    if room == 0:
        used = "every row that it can draw" if n_left else f"all {max_labels=}"
        raise ValueError(
            f"This plan has used {used}, so its certificate is final. A new plan would "
            "be another chance of a false certificate."
        )
    if n > n_left:
        raise ValueError(
            f"This plan has {n_drawn} of its {max_labels=}, so n can be at most "
            f"{n_left}, got {n}. That limit was part of its test, and cannot be raised."
        )


def describe_drawn(rating: Rating, prints: NDArray) -> dict[str, Any]:
    """Return the fields by which a plan knows these rows again."""
    order = np.lexsort([rating.confidence, prints])
    return {"_drawn": vars(rating.take(order)), "_fingerprints": prints[order]}


def describe_by(by: Any) -> Any:
    """Return `by` as a plain value, which any format stores."""
    return "a function" if callable(by) else by


def describe_settings(policy: Policy, by: Any, classes: NDArray) -> dict[str, Any]:
    """Return what must not change between a plan and its certificate."""
    # These are lists, since skops cannot store a dict that has the key None.
    bounds = {kind: list(levels.items()) for kind, levels in policy.levels.items()}
    return bounds | {
        "the labels of max_miss": list(policy.out_of_scope),
        "confidence_level": 1 - policy.delta,
        "same_threshold": policy.same_threshold,
        "tie_break": "hash" if policy.splits_ties else "accept",
        "by": describe_by(by),
        "the model's classes": classes.tolist(),
    }


def check_plan(plan: Any, X: Any, groups: Any, unlabelled: Any) -> None:
    """Refuse what cannot go with a plan, and another number of rows than it has."""
    if plan is None:
        return
    if not isinstance(plan, LabelPlan):
        raise refuse("plan", "None or what plan_labels returned", plan)
    if unlabelled is not None:
        raise ValueError(
            "plan and unlabelled cannot be used together. The plan already holds what "
            "the unlabelled rows of its pool have to say, so leave unlabelled out."
        )
    if groups is not None:
        raise ValueError(
            "plan and groups cannot be used together, since a plan takes the rows of "
            "its pool for independent. Plan on one random row of each group instead."
        )
    if count_rows(X) == len(plan.new_rows) < len(plan.rows):
        raise ValueError(
            f"X has only as many rows as plan.new_rows. Pass all {len(plan.rows)} at "
            "the positions plan.rows, with the labels of the earlier rounds followed "
            "by the new ones."
        )
    if count_rows(X) != len(plan.rows):
        raise ValueError(
            f"The plan has {len(plan.rows)} rows, but X has {count_rows(X)}. Pass just "
            "the rows at the positions plan.rows, and all of them: leaving out those "
            "that are hard to label would void the guarantee."
        )
