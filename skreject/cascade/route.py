"""The way of one request down a cascade's stages, or a learner's layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Verdict


class Visit(NamedTuple):
    """What a stage makes of the rows that reach it. All but the first are masks."""

    verdict: Verdict
    #: The rows that go no further, whether answered or rejected.
    stops: NDArray
    #: The rows whose input to this stage is empty, since it has not been ordered.
    waiting: NDArray
    #: The rows for which it was ordered, and failed.
    failed: NDArray


class Stage(Protocol):
    """A stage that has been given the X of a request. Rows are positions in that."""

    def visit(self, rows: NDArray, earlier: Verdict | None) -> Visit:
        """Rate these rows, on which the stage before had this verdict."""

    def lacks(self, rows: NDArray) -> NDArray:
        """Mark the rows whose input the user has yet to provide. This costs nothing."""


class Route:
    """Takes rows down the stages, and keeps track of each. It is used once.

    A stage never sees a row that has stopped, and is not called for none.
    """

    def __init__(self, stages: Sequence[Stage], n_rows: int) -> None:
        self.stages = stages
        self.n_rows = n_rows
        #: The last stage that each row has reached.
        self.depth = np.zeros(n_rows, dtype=np.intp)
        #: A line for each stage, which marks the rows that came there without input.
        self.waiting = np.zeros((len(stages), n_rows), dtype=bool)
        self.failed = np.zeros_like(self.waiting)

    def decide(self) -> Verdict:
        """Return each row's verdict from the last stage that it reaches."""
        verdicts = []
        # Each row's position in all the verdicts together.
        source = np.zeros(self.n_rows, dtype=np.intp)
        start = 0
        for rows, verdict in self._walk(len(self.stages)):
            verdicts.append(verdict)
            source[rows] = start + np.arange(len(rows))
            start += len(rows)
        verdict = Verdict.join(verdicts).take(source)
        verdict.depth = self.depth
        verdict.waiting = np.asarray(self.waiting.any(axis=0))
        verdict.failed = np.asarray(self.failed.any(axis=0))
        return verdict

    def go_up_to_last(self) -> None:
        """Settle `depth`, which does not need the last stage to be asked."""
        for _ in self._walk(len(self.stages) - 1):
            pass

    def next_needed(self) -> NDArray:
        """Return the first stage whose input each row needs and lacks, or -1."""
        needed = np.full(self.n_rows, -1)
        rows = np.arange(self.n_rows)
        earlier = None
        for depth, stage in enumerate(self.stages):
            lacks = stage.lacks(rows)
            needed[rows[lacks]] = depth
            if lacks.all() or depth == len(self.stages) - 1:
                break
            rows = rows[~lacks]
            visit = stage.visit(rows, earlier and earlier.take(~lacks))
            if visit.stops.all():
                break
            rows = rows[~visit.stops]
            earlier = visit.verdict.take(~visit.stops)
        return needed

    def _walk(self, n_stages: int) -> Iterator[tuple[NDArray, Verdict]]:
        """Yield the rows that reach each of the first stages, with its verdict."""
        rows = np.arange(self.n_rows)
        earlier = None
        for depth, stage in enumerate(self.stages[:n_stages]):
            visit = stage.visit(rows, earlier)
            self.waiting[depth, rows] = visit.waiting
            self.failed[depth, rows] = visit.failed
            yield rows, visit.verdict
            if visit.stops.all() or depth == len(self.stages) - 1:
                return
            rows = rows[~visit.stops]
            earlier = visit.verdict.take(~visit.stops)
            self.depth[rows] = depth + 1
