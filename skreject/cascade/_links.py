"""The stages that a fitted `CascadeClassifier` has kept, and how a row fares there."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject._utils.rows import counted_as
from skreject._utils.tables import count_rows, take_rows
from skreject.cascade._blend import Blend, combine
from skreject.cascade._judge import Judge
from skreject.cascade._outputs import Outputs, ask, has_output, reads_stored_outputs
from skreject.cascade.receipts import Receipts
from skreject.cascade.route import Route, Visit


class Link(NamedTuple):
    """One of the stages that a cascade has kept."""

    classifier: Any
    blend: Blend | None
    gate: Gate
    #: The price of this stage and of all before it.
    spend: float


@dataclass
class LinkStage:
    """A link, as a `Route` visits it."""

    link: Link
    judge: Judge
    X: Any
    skips: bool
    receipts: Receipts | None

    def visit(self, rows: NDArray, earlier: Verdict | None) -> Visit:
        values, is_blank = self._ask(rows, skips=self.skips)
        later = self.judge.for_all_classes(self.link.classifier, values)
        before = self.judge.no_outputs(len(rows))
        if earlier is not None and earlier.scores is not None:
            before[earlier.is_rated] = earlier.scores[earlier.is_rated]
        verdict = self.judge.decide(combine(before, later, self.link.blend))

        is_usable = has_output(later)
        stops = is_usable & self.link.gate.apply(verdict).accepted
        return Visit(verdict, stops, waiting=is_blank, failed=~is_usable & ~is_blank)

    def lacks(self, rows: NDArray) -> NDArray:
        if not reads_stored_outputs(self.link.classifier):
            return np.zeros(len(rows), dtype=bool)
        values, is_blank = self._ask(rows, skips=True)
        # A call that failed is not repeated if the stage can be passed over.
        return is_blank if self.skips else ~has_output(values)

    def _ask(self, rows: NDArray, *, skips: bool) -> Outputs:
        model = self.link.classifier
        if self.receipts is None or reads_stored_outputs(model):
            return self._run(rows, skips=skips)
        values = self.receipts.look_up(model, rows)
        if values is None:
            values = self._run(rows, skips=skips).values
            self.receipts.add(model, rows, values)
        return Outputs(values, np.zeros(len(rows), dtype=bool))

    def _run(self, rows: NDArray, *, skips: bool) -> Outputs:
        is_whole = len(rows) == count_rows(self.X)
        part = self.X if is_whole else take_rows(self.X, rows)
        with counted_as(rows):
            return ask(self.link.classifier, part, skips=skips)


def find_deciders(route: Route) -> NDArray:
    """Return the last link that has rated each row, or -1."""
    numbers = np.arange(len(route.stages))[:, None]
    has_rated = (numbers <= route.depth) & ~route.waiting & ~route.failed
    return np.asarray(np.where(has_rated, numbers, -1).max(axis=0))


def find_bills(route: Route, links: list[Link]) -> NDArray:
    """Return what each row has spent. A stage whose cells are empty was not paid."""
    spend = np.array([link.spend for link in links])
    return np.asarray(spend[route.depth] - np.diff(spend, prepend=0) @ route.waiting)
