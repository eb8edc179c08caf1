"""Where the next round of labels should be spent, and what it will certify.

This may read every label and the whole pool, since no proof depends on which rows a
round labels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject.guarantee._design import Design, Looks
from skreject.guarantee._queue import Queue
from skreject.guarantee._theorem import count_from
from skreject.guarantee.planning.forecast import (
    Bands,
    Tuning,
    draw_error_rates,
    learn_error_rates,
)
from skreject.guarantee.planning.planner import Parts, count_worlds
from skreject.guarantee.planning.pool import summarise
from skreject.guarantee.planning.rehearsal import (
    Rehearsal,
    Setting,
    as_misses,
    quick_p_values,
)
from skreject.guarantee.planning.rounds import FIRST_PRICE

# A round that adds less than this share to the labels is aimed as if it added so much.
_LEAST_STEP = 0.5
# A smaller gain in coverage does not say where to go, so the aim is the last round.
_LEAST_GAIN = 0.002
# Cut-offs are tried in this many times fewer worlds than a design is.
_COARSER = 2


class FirstRound(NamedTuple):
    """What settles the weight of each look at a stream."""

    looks: Looks
    cut_off: float
    #: A mask of the turns that it drew.
    is_drawn: NDArray


class Outlook:
    """The worlds that the labels so far leave, and what a round would do in them."""

    def __init__(
        self,
        designs: list[Design],
        parts: Parts,
        rows: Tuning,
        thresholds: NDArray,
        first: FirstRound,
    ) -> None:
        """`rows` are the queue's, and `thresholds` are those certified so far."""
        self.designs = designs
        self.parts = parts
        self.n_classes = thresholds.shape[1]
        self.n_worlds = count_worlds(parts.tuning, designs) // _COARSER
        setting = Setting(self.n_classes, self.n_worlds)
        self.tests = {
            place: _Test(design, parts.of(design), rows, thresholds, first, setting)
            for place, design in enumerate(designs)
            if design.is_tested
        }

    def foresee(self, after: Queue) -> tuple[float, float]:
        """Return the mean coverage with these labels, and the chance of any."""
        thresholds = np.full((len(self.designs), self.n_worlds), np.inf)
        for place, test in self.tests.items():
            thresholds[place] = test.thresholds(after)
        return summarise(self.designs, thresholds, self.parts, self.n_classes)

    def choose_cut_off(self, queue: Queue, n_labels: int) -> int:
        """Return the place of the best cut-off that leaves so many rows to label."""
        last = len(queue.cut_offs) - 1
        places = [k for k in range(last) if len(queue.waiting(k)) >= n_labels] + [last]
        if len(places) == 1:
            return last
        so_far, _ = self.foresee(queue)
        step = max(n_labels, round(_LEAST_STEP * len(queue.drawn)))
        for size in min(step, queue.room), queue.room:
            coverages = [self.foresee(queue.draw(k, size))[0] for k in places]
            if max(coverages) > so_far + _LEAST_GAIN:
                break
        return places[np.argmax(coverages)]


class _Test:
    """One test's error rates in each world, and the rows that its streams hold."""

    def __init__(
        self,
        design: Design,
        tuning: Tuning,
        rows: Tuning,
        thresholds: NDArray,
        first: FirstRound,
        setting: Setting,
    ) -> None:
        rng = np.random.default_rng(setting.seed)
        self.design = design
        self.rows = rows
        self.first = first
        self.members = [np.flatnonzero(rows.subgroup == k) for k in design.subgroups]
        gated = design.classes_gated(setting.n_classes)
        self.is_gated = gated[rows.code] & (rows.score > -np.inf)
        is_own = np.isin(rows.subgroup, design.subgroups)
        labelled = rows.take(is_own & rows.is_labelled)
        has_labels = rows.is_labelled.any()

        # The share of the rows that the bound counts, as in `Rehearsal.of`.
        self.counted = np.ones(setting.n_worlds)
        self.is_counted = rows.is_labelled
        level = design.level
        if design.kind == "max_miss":
            self.is_counted = rows.is_labelled & (rows.truth == design.code)
            tuning, share_gated, self.counted = as_misses(design, tuning, setting, rng)
            if has_labels:
                labelled, _, self.counted = as_misses(design, labelled, setting, rng)
            level *= self.counted.mean() / share_gated
        self.is_wrong = self.is_counted & (rows.code != rows.truth)

        self.bands = Bands.place(tuning.score, -np.inf)
        n_worlds = setting.n_worlds
        if has_labels:
            labelled = labelled.take(gated[labelled.code] & (labelled.score > -np.inf))
            self.rates = learn_error_rates(
                self.bands, tuning, labelled, level, n_worlds, rng
            )
        else:
            self.rates = draw_error_rates(
                self.bands, tuning, level, n_worlds, rng, trusts=True
            )
        certified = thresholds[design.subgroups[0], gated].min()
        self.is_below_first = self.bands.thresholds < first.cut_off
        self.has_passed = self.bands.thresholds >= certified
        self.hurdles = self.bands
        if has_labels and design.kind == "max_risk":
            self.hurdles = _at_weakest(self.bands, design, labelled, certified)

    def thresholds(self, after: Queue) -> NDArray:
        """Return the threshold in each world, once these rows have labels."""
        rng = np.random.default_rng(0)
        ends = after.complete_to(self.hurdles.thresholds)
        each = [self._p_values(own, ends, rng) for own in self.members]
        p_values = np.where(self.has_passed, 0.0, np.max(each, axis=0))
        rehearsal = Rehearsal(self.bands, p_values.T, np.zeros(0))
        return rehearsal.thresholds(self.design)

    def _p_values(
        self, own: NDArray, ends: NDArray, rng: np.random.Generator
    ) -> NDArray:
        """Return those of one subgroup, whose streams are complete up to `ends`."""
        own = own[own < ends.max()]
        scores = self.rows.score[own]
        in_prefix = own < ends[:, None]
        is_accepted = self.is_gated[own] & (scores >= self.hurdles.thresholds[:, None])
        in_stream = in_prefix & is_accepted
        is_new = ~self.rows.is_labelled[own]

        # A stream that has any new row has all those that are above its threshold.
        is_drawn = in_stream.any(axis=0) & is_new
        in_band = self.hurdles.histogram(scores[is_drawn])
        n_errors = rng.binomial(in_band, self.rates).cumsum(axis=1)
        n_errors *= in_stream[:, is_new].any(axis=1)
        n_errors += in_stream[:, self.is_wrong[own]].sum(axis=1)
        n_counted = in_stream.sum(axis=1)
        if self.design.kind != "max_risk":
            n_added = rng.binomial(is_new.sum(), self.counted)
            n_counted = (self.is_counted[own].sum() + n_added)[:, None]
            in_stream = in_prefix
        weights = self._weigh_last_looks(in_stream, self.first.is_drawn[own])
        chances = quick_p_values(n_errors, n_counted, self.design.level)
        return FIRST_PRICE * chances / weights

    def _weigh_last_looks(self, in_stream: NDArray, is_first: NDArray) -> NDArray:
        """Return the weight of the last look at each band's stream."""
        looks = self.first.looks
        around = looks.weights_around(self.design.sizes.min())
        n_first = in_stream[:, is_first].sum(axis=1)
        weights = np.array([looks.weights_from(n) for n in n_first])
        weights[self.is_below_first] = around
        last = np.searchsorted(looks.sizes, in_stream.sum(axis=1), side="right") - 1
        return np.asarray(weights[np.arange(len(last)), last])


def _at_weakest(
    bands: Bands, design: Design, labelled: Tuning, certified: float
) -> Bands:
    """Return the bands, each ending at the candidate that is furthest from passing.

    One candidate that fails ends the sequence. Unless the forecast sees it, every
    later round is spent on lower ones, which no budget can reach.
    """
    is_wrong = labelled.code != labelled.truth
    n_rows = count_from(labelled.score, bands.candidates)
    n_errors = count_from(labelled.score[is_wrong], bands.candidates)
    weakness = (n_errors - design.level * n_rows) / np.sqrt(n_rows.clip(min=1))

    # A candidate is no hurdle if most of its band's budget enters below it.
    held = design.shares.cumsum()
    band = np.searchsorted(bands.ends, np.arange(len(held)))
    is_hurdle = (2 * held >= held[bands.ends[band]]) & (bands.candidates < certified)
    weakest_last = np.lexsort([np.where(is_hurdle, weakness, -np.inf), band])
    return bands._replace(ends=weakest_last[bands.ends])
