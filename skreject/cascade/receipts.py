"""Running each model of a cascade once a row, over several calls about the same rows.

`required_stage` has to run the models that come before a stored output, and they may be
paid services. The server then decides the rows that need nothing more.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.prints import row_prints


@dataclass
class Receipts:
    """What the models of one cascade have said of the rows of one X."""

    n_rows: int
    #: For each model, by its `id`, the outputs of each row that it was asked about.
    outputs: dict[int, dict[int, NDArray]] = field(default_factory=dict)
    #: None until those rows come. A step before the cascade may round them otherwise.
    prints: NDArray | None = None

    def look_up(self, model: Any, rows: NDArray) -> NDArray | None:
        """Return the outputs, unless the model has yet to see some of these rows."""
        known = self.outputs.get(id(model), {})
        if not known.keys() >= set(rows.tolist()):
            return None
        return np.array([known[row] for row in rows.tolist()])

    def add(self, model: Any, rows: NDArray, values: NDArray) -> None:
        known = self.outputs.setdefault(id(model), {})
        known.update(zip(rows.tolist(), values.copy(), strict=True))

    def take(self, rows: NDArray) -> "Receipts":
        """Return the receipts for an X that has only these rows."""
        place = {row: position for position, row in enumerate(rows.tolist())}
        outputs = {
            model: {place[row]: known[row] for row in known.keys() & place.keys()}
            for model, known in self.outputs.items()
        }
        return Receipts(len(rows), outputs)

    def are_for(self, prints: NDArray) -> bool:
        if self.prints is None:
            return len(prints) == self.n_rows
        return np.array_equal(self.prints, prints)


_KEPT: ContextVar[dict[int, Receipts] | None] = ContextVar("receipts", default=None)


@contextmanager
def keeping_receipts() -> Iterator[None]:
    """Have every cascade remember its models' outputs, in this thread."""
    token = _KEPT.set({})
    try:
        yield
    finally:
        _KEPT.reset(token)


def receipts_for(cascade: Any, X: Any) -> Receipts | None:
    """Return a cascade's receipts, if any are kept. Other rows get new ones."""
    kept = _KEPT.get()
    if kept is None:
        return None
    prints = row_prints(X)
    if id(cascade) not in kept or not kept[id(cascade)].are_for(prints):
        kept[id(cascade)] = Receipts(len(prints))
    kept[id(cascade)].prints = prints
    return kept[id(cascade)]


def expect_only(cascade: Any, is_ready: NDArray) -> None:
    """Note that the next call will be about the marked rows of the last."""
    kept = _KEPT.get()
    if kept is not None:
        kept[id(cascade)] = kept[id(cascade)].take(np.flatnonzero(is_ready))
