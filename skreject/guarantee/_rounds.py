"""What a plan in rounds keeps between them, and how its labels find their turns."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._utils.inputs import listing
from skreject._utils.repeats import count_earlier
from skreject.guarantee._design import Design, Looks
from skreject.guarantee._queue import Queue
from skreject.guarantee._ranking import Ranking
from skreject.guarantee.planning.forecast import Tuning
from skreject.guarantee.planning.next_round import FirstRound, Outlook
from skreject.guarantee.planning.planner import Parts

# These fields of a `Rating` give a row's score, its answer and its label.
_RECORDED = "code", "confidence", "doubt", "coin", "truth"


class LastRound(TypedDict):
    """What a model keeps of a round. Its rows are in the order of `plan.rows`."""

    #: Their `lots`, by which the plan knows its round.
    lots: NDArray
    #: Their fingerprints, with any outputs that were filled in.
    prints: NDArray
    #: Some fields of a `Rating`, with the labels as `truth`.
    rating: dict[str, Any]
    #: The scores that were certified, for each subgroup and class.
    thresholds: NDArray


class Rounds(NamedTuple):
    """The scheme of a plan, and how far it has come. It is stored as a dict.

    The tests are stored whole, so that no later planner can design them again.
    """

    #: The fields of each `Design`, and those of the `Looks` and the `Queue`.
    design_fields: list[dict[str, Any]]
    look_fields: dict[str, Any]
    queue_fields: dict[str, Any]
    #: For each turn: its position in the pool, its fingerprint and a random number.
    rows: NDArray
    prints: NDArray
    lots: NDArray
    #: The fields of a `Rating`, which also has an entry for each turn.
    rating_fields: dict[str, Any]
    n_first: int
    #: The round before this one, or None.
    counted: LastRound | None

    @property
    def designs(self) -> list[Design]:
        return [Design(**fields) for fields in self.design_fields]

    @property
    def looks(self) -> Looks:
        return Looks(**self.look_fields)

    @property
    def queue(self) -> Queue:
        return Queue(**self.queue_fields)

    @property
    def rating(self) -> Rating:
        return Rating(**self.rating_fields)

    @property
    def n_counted(self) -> int:
        return 0 if self.counted is None else len(self.counted["lots"])

    def record(self, rating: Rating, prints: NDArray, thresholds: NDArray) -> LastRound:
        """Return the record of this round, for its rows in the order of `plan.rows`."""
        lots = self.lots[self.queue.drawn]
        fields = {name: getattr(rating, name) for name in _RECORDED}
        return LastRound(lots=lots, prints=prints, rating=fields, thresholds=thresholds)

    def outlook(
        self, parts: Parts, ranking: Ranking, n_classes: int, first_cut_off: float
    ) -> Outlook:
        """Return what the labels of the earlier rounds let us expect of the next."""
        rating = self.rating
        rows = Tuning(
            score=ranking.scores(rating),
            doubt=np.full(len(self.rows), np.nan),
            code=rating.code.copy(),
            truth=rating.code.copy(),
            is_labelled=np.zeros(len(self.rows), dtype=bool),
            subgroup=rating.subgroup,
        )
        thresholds = np.full((len(parts.members), n_classes), np.inf)
        if self.counted is not None:
            turns = self.queue.drawn[: self.n_counted]
            counted = Rating(**self.counted["rating"])
            rows.score[turns] = ranking.scores(counted)
            rows.code[turns] = counted.code
            rows.truth[turns] = counted.truth
            rows.is_labelled[turns] = True
            thresholds = self.counted["thresholds"]
        is_first = np.isin(np.arange(len(self.rows)), self.queue.drawn[: self.n_first])
        first = FirstRound(self.looks, first_cut_off, is_first)
        return Outlook(self.designs, parts, rows, thresholds, first)

    def line_up(
        self, ranking: Ranking, rating: Rating, prints: NDArray, full_prints: NDArray
    ) -> NDArray:
        """Return the given rows in the order of `plan.rows`, or refuse changed labels.

        Equal rows cannot be told apart, and their order might follow their labels. So
        those of earlier rounds take back their labels, and the rest are dealt by lot.
        """
        drawn = self.queue.drawn
        planned_prints = self.prints[drawn]
        planned_scores = ranking.scores(self.rating.take(drawn))
        with np.errstate(over="ignore"):
            planned = _number_alike(planned_prints, planned_scores.astype(np.float32))
        given = np.empty_like(planned)
        by_value = np.lexsort([planned_scores, planned_prints])
        given[np.lexsort([ranking.scores(rating), prints])] = planned[by_value]

        n_old = self.n_counted
        order = np.empty(len(drawn), dtype=np.intp)
        if self.counted is not None:
            # In the plan's own order, no new row can pass for an old one.
            places = slice(n_old if np.array_equal(prints, planned_prints) else None)
            old_truth = self.counted["rating"]["truth"]
            old = planned[:n_old], self.counted["prints"], old_truth
            now = given[places], full_prints[places], rating.truth[places]
            order[:n_old] = _find_each(old, now)
            self._refuse_changed(order[:n_old] < 0)

        new = np.setdiff1d(np.arange(len(drawn)), order[:n_old])
        new = new[np.lexsort([rating.truth[new], full_prints[new], given[new]])]
        by_lot = np.lexsort([self.lots[drawn[n_old:]], planned[n_old:]])
        order[n_old + by_lot] = new
        return order

    def _refuse_changed(self, is_changed: NDArray) -> None:
        if not is_changed.any():
            return
        rows = self.rows[self.queue.drawn[np.flatnonzero(is_changed)]]
        raise ValueError(
            f"{len(rows)} rows of earlier rounds now have another label or stored "
            f"output: those at the pool's positions {listing(rows)}, or their equals. "
            "Check that y lines up with X. plan.rows has the earlier rows first, so y "
            "is their labels followed by those of plan.new_rows. Pass a label that has "
            "been counted as it was, even if it proved wrong: correcting some after a "
            "look at the outcome would void the guarantee."
        )


def end_at_rows(
    designs: list[Design], tuning: Rating, n_classes: int, ranking: Ranking
) -> None:
    """Raise each candidate to the least of its tuning rows, with that one's own coin.

    The pool may have been cut off, even within a level, and none may lie below it.
    """
    tuning = tuning.take(tuning.is_rated)
    scores = ranking.scores(tuning)
    for design in designs:
        is_own = np.isin(tuning.subgroup, design.subgroups)
        tested = scores[is_own & design.classes_gated(n_classes)[tuning.code]]
        least = ranking.least_tested(tested, scores[is_own])
        design.candidates = np.maximum(design.candidates, least)


def _number_alike(*columns: NDArray) -> NDArray:
    """Return a number for each row, which equal rows share."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _find_each(wanted: tuple[NDArray, ...], among: tuple[NDArray, ...]) -> NDArray:
    """Return the position of an equal row of its own for each one, or else -1."""
    numbers = _number_alike(*map(np.concatenate, zip(wanted, among, strict=True)))
    sides = np.split(numbers, [len(wanted[0])])
    keys, others = (each * len(numbers) + count_earlier(each) for each in sides)
    places = dict(zip(others.tolist(), range(len(others)), strict=True))
    return np.array([places.get(key, -1) for key in keys.tolist()])
