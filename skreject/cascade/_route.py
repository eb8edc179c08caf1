"""The way of one request down a fitted `CascadeClassifier`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject._utils.rows import counted_as
from skreject._utils.tables import count_rows, take_rows
from skreject.cascade._blend import Blend, combine
from skreject.cascade._judge import Judge
from skreject.cascade._outputs import Outputs, ask, has_output, reads_stored_outputs
from skreject.cascade.walk import Stage, count_passed, decide_in_turn


class Link(NamedTuple):
    """One of the stages that a cascade has kept."""

    classifier: Any
    blend: Blend | None
    gate: Gate
    #: The price of this stage and of all before it.
    spend: float


class Route:
    """Takes the rows of X down the links, and keeps track of each. It is used once."""

    def __init__(self, links: list[Link], judge: Judge, X: Any, *, skips: bool) -> None:
        self.links = links
        self.judge = judge
        self.X = X
        self.skips = skips
        self.n_rows = count_rows(X)
        self.proba = judge.no_outputs(self.n_rows)
        #: The last link that has rated each row, or -1.
        self.decider = np.full(self.n_rows, -1)
        #: The prices of the stages that a row has reached, but has no output from.
        self.unpaid = np.zeros(self.n_rows)
        #: Masks of the rows that have reached such a stage, and one whose call failed.
        self.waiting = np.zeros(self.n_rows, dtype=bool)
        self.failed = np.zeros(self.n_rows, dtype=bool)

    def decide(self) -> tuple[Verdict, NDArray]:
        """Return the verdict on each row, and the money that it spends."""
        verdict, depth = decide_in_turn(self._stages(len(self.links)), self.n_rows)
        verdict.depth = depth
        if self.skips:
            verdict.vetoed = self.decider < 0
            verdict.waiting = self.waiting
            verdict.failed = self.failed
        return verdict, self._bills(depth)

    def trace(self) -> tuple[NDArray, NDArray]:
        """Return the link that decides each row, and the money that it spends."""
        last = len(self.links) - 1
        if self.skips and reads_stored_outputs(self.links[last].classifier):
            _, spend = self.decide()
            return self.decider, spend
        depth = count_passed(self._stages(last), self.n_rows)
        return np.where(depth == last, last, self.decider), self._bills(depth)

    def next_needed(self) -> NDArray:
        """Return the link whose stored output each row needs next, or -1."""
        needed = np.full(self.n_rows, -1)
        is_stored = [reads_stored_outputs(link.classifier) for link in self.links]

        def stop_if_lacking(depth: int, rows: NDArray) -> tuple[Verdict, NDArray]:
            outputs = self._ask(depth, rows, skips=self.skips or is_stored[depth])
            # A call that failed is not repeated if the stage can be passed over.
            lacks = outputs.is_blank if self.skips else ~has_output(outputs.values)
            needed[rows[lacks]] = depth
            verdict, stops = self._advance(depth, rows, outputs)
            return verdict, stops | lacks

        # No model is run after the last stored output, since it may cost money.
        n_walked = 1 + np.flatnonzero(is_stored).max(initial=-1)
        stages = [partial(stop_if_lacking, depth) for depth in range(n_walked)]
        count_passed(stages, self.n_rows)
        return needed

    def _stages(self, n_links: int) -> list[Stage]:
        def visit(depth: int, rows: NDArray) -> tuple[Verdict, NDArray]:
            return self._advance(depth, rows, self._ask(depth, rows, skips=self.skips))

        return [partial(visit, depth) for depth in range(n_links)]

    def _ask(self, depth: int, rows: NDArray, *, skips: bool) -> Outputs:
        part = self.X if len(rows) == self.n_rows else take_rows(self.X, rows)
        with counted_as(rows):
            return ask(self.links[depth].classifier, part, skips=skips)

    def _advance(
        self, depth: int, rows: NDArray, outputs: Outputs
    ) -> tuple[Verdict, NDArray]:
        """Take in a link's outputs. Return the verdict so far, and who stops."""
        link = self.links[depth]
        later = self.judge.for_all_classes(link.classifier, outputs.values)
        proba = combine(self.proba[rows], later, link.blend)
        self.proba[rows] = proba

        is_usable = has_output(later)
        self.decider[rows[is_usable]] = depth
        paid_before = self.links[depth - 1].spend if depth else 0.0
        self.unpaid[rows[outputs.is_blank]] += link.spend - paid_before
        self.waiting[rows[outputs.is_blank]] = True
        self.failed[rows[~is_usable & ~outputs.is_blank]] = True

        verdict = self.judge.decide(proba)
        return verdict, is_usable & link.gate.apply(verdict).accepted

    def _bills(self, depth: NDArray) -> NDArray:
        spend = np.array([link.spend for link in self.links])
        return np.asarray(spend[depth] - self.unpaid)
