"""The way of one call's rows through a fitted learner's layers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject.cascade.walk import Stage, count_passed, decide_in_turn
from skreject.explore._source import Source
from skreject.explore._trial import ask_layer

# The confidence of a row whose result failed. It is finite, as wrappers require.
_NO_CONFIDENCE = -1e6


@dataclass
class Route:
    """Each layer is asked about the rows that reach it, and only these buy for it."""

    source: Source
    classes: NDArray
    layers: list[Any]
    selected: list[int]
    #: The gate that replaces the first layer's own, if any does.
    first_gate: Gate | None
    #: The gate that stops rows at each layer. With none, the accepted rows stop.
    stops: list[Gate]

    def __post_init__(self) -> None:
        self._best_guess = np.zeros(self.source.n_rows, dtype=np.intp)

    def _stages(self) -> list[Stage]:
        return [partial(self._ask, depth) for depth in range(len(self.layers))]

    def _ask(self, depth: int, rows: NDArray) -> tuple[Verdict, NDArray]:
        """Return the verdict, with confidences that are measured from its gate."""
        X, usable = self.source.inputs(self.selected[:depth], rows)
        confidence = np.full(len(rows), _NO_CONFIDENCE)
        accepted = np.zeros_like(usable)
        chance = np.zeros(len(rows))
        stops = ~usable
        if usable.any():
            own = ask_layer(self.classes, self.layers[depth], X)
            if self.first_gate and not depth:
                own = self.first_gate.apply(own)
            self._best_guess[rows[usable]] = own.code
            confidence[usable] = own.clearance
            accepted[usable] = own.accepted
            chance[usable] = own.chance
            stops[usable] = (
                self.stops[depth].apply(own) if self.stops else own
            ).accepted
        if not self.stops and depth < len(self.selected):
            # A coin that was tossed here has decided where the row goes.
            chance = accepted
        code = self._best_guess[rows]
        # As a veto, a failed result stays rejected whatever gate a wrapper sets.
        outcome = {"accepted": accepted, "chance": chance, "vetoed": ~usable}
        return Verdict(code, confidence, **outcome), stops

    def decide(self) -> tuple[Verdict, NDArray]:
        """Return each row's verdict, and the layer that gave it."""
        return decide_in_turn(self._stages(), self.source.n_rows)

    def depths(self) -> NDArray:
        """Return the layer that decides each row, without asking the last."""
        return count_passed(self._stages()[:-1], self.source.n_rows)

    def bills(self, depths: NDArray) -> NDArray:
        """Return what each row pays to get so far."""
        buys = np.arange(len(self.selected))[:, None] < depths
        for place, candidate in enumerate(self.selected):
            buys[place] &= ~self.source.is_free(candidate)
        return self.source.layout.bills(self.selected, buys)

    def next_purchases(self) -> NDArray:
        """Return the name of the first candidate that each row needs and lacks."""
        names = np.full(self.source.n_rows, None, dtype=object)

        def stop_if_lacking(depth: int, rows: NDArray) -> tuple[Verdict, NDArray]:
            (verdict, stops) = self._ask(depth, rows)
            candidate = self.selected[depth]
            lacks = ~stops
            lacks[lacks] = self.source.is_awaited(candidate, rows[lacks])
            names[rows[lacks]] = self.source.layout.names[candidate]
            return verdict, stops | lacks

        depths = range(len(self.selected))
        count_passed([partial(stop_if_lacking, k) for k in depths], self.source.n_rows)
        return names
