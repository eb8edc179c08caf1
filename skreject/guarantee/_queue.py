"""The one random order of a pool, in which every round draws its rows."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Queue(NamedTuple):
    """The rows that any round could draw. A row's *turn* is its place among them."""

    max_labels: int
    #: Falling scores, of which each round takes one. The last is minus infinity.
    cut_offs: NDArray
    #: For each turn, the place of the highest cut-off that its row reaches.
    reaches: NDArray
    #: For each cut-off, the turn before which all rows that reach it have been drawn.
    drawn_to: NDArray
    #: The turns that have been drawn, round after round.
    drawn: NDArray

    @classmethod
    def of(
        cls, cut_offs: NDArray, reaches: NDArray, max_labels: int
    ) -> tuple[Self, NDArray]:
        """Return the queue of these shuffled rows, and which of them it holds."""
        is_kept = np.zeros(len(reaches), dtype=bool)
        for place in range(len(cut_offs)):
            is_kept[np.flatnonzero(reaches <= place)[:max_labels]] = True
        drawn_to = np.zeros(len(cut_offs), dtype=np.intp)
        drawn = np.zeros(0, dtype=np.intp)
        return cls(max_labels, cut_offs, reaches[is_kept], drawn_to, drawn), is_kept

    @property
    def room(self) -> int:
        """The number of rows that can still be drawn."""
        return min(self.max_labels, len(self.reaches)) - len(self.drawn)

    def waiting(self, place: int) -> NDArray:
        """Return the turns that reach this cut-off, and have not been drawn."""
        is_waiting = self.reaches <= place
        is_waiting[self.drawn] = False
        return np.flatnonzero(is_waiting)

    def draw(self, place: int, n_rows: int) -> Self:
        """Return the queue after a round that takes the earliest of those turns."""
        waiting = self.waiting(place)
        new = waiting[:n_rows]
        drawn_to = self.drawn_to.copy()
        if new.size:
            drawn_to[: place + 1] = np.maximum(drawn_to[: place + 1], new[-1] + 1)
        return self._replace(drawn_to=drawn_to, drawn=np.append(self.drawn, new))

    def complete_to(self, thresholds: NDArray) -> NDArray:
        """Return the turn before which all rows above each threshold are drawn."""
        return self.drawn_to[np.searchsorted(-self.cut_offs, -thresholds)]

    def lowest_complete(self, turns: NDArray) -> NDArray:
        """Return the place of the lowest cut-off that is drawn up to each of these."""
        return np.searchsorted(-self.drawn_to, -turns) - 1
