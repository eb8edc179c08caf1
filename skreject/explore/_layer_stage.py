"""A fitted learner's layer, as a `Route` visits it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject.cascade.route import Visit
from skreject.explore._source import Source
from skreject.explore._trial import ask_layer

# The confidence of a row whose result failed. It is finite, as wrappers require.
_NO_CONFIDENCE = -1e6


@dataclass
class LayerStage:
    """It is asked about the rows that reach it, and only these buy for it."""

    source: Source
    classes: NDArray
    layer: Any
    #: The candidates that it sees, of which the last is new.
    candidates: list[int]
    #: The gate that replaces the layer's own, if any does.
    gate: Gate | None
    #: The gate that stops rows here. With none, the accepted rows stop.
    stop: Gate | None
    is_last: bool

    def visit(self, rows: NDArray, earlier: Verdict | None) -> Visit:
        """Its verdict has confidences that are measured from the layer's gate."""
        X, usable = self.source.inputs(self.candidates, rows)
        code = np.zeros_like(rows) if earlier is None else earlier.code.copy()
        confidence = np.full(len(rows), _NO_CONFIDENCE)
        accepted = np.zeros_like(usable)
        chance = np.zeros(len(rows))
        stops = ~usable
        if usable.any():
            own = ask_layer(self.classes, self.layer, X)
            if self.gate is not None:
                own = self.gate.apply(own)
            code[usable] = own.code
            confidence[usable] = own.clearance
            accepted[usable] = own.accepted
            chance[usable] = own.chance
            stops[usable] = own.accepted
            if self.stop is not None:
                stops[usable] = self.stop.apply(own).accepted
        if self.stop is None and not self.is_last:
            # A coin that was tossed here has decided where the row goes.
            chance = accepted
        # As a veto, a failed result stays rejected whatever gate a wrapper sets.
        outcome = {"accepted": accepted, "chance": chance, "vetoed": ~usable}
        verdict = Verdict(code, confidence, **outcome)
        return Visit(verdict, stops, *self._find_gaps(rows))

    def lacks(self, rows: NDArray) -> NDArray:
        if not self.candidates:
            return np.zeros(len(rows), dtype=bool)
        return self.source.is_awaited(self.candidates[-1], rows)

    def _find_gaps(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Mark the rows whose new result was never ordered, and those that failed."""
        if self.candidates and self.source.on_missing != "raise":
            return self.source.find_gaps(self.candidates[-1], rows)
        none = np.zeros(len(rows), dtype=bool)
        return none, none
