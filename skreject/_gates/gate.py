"""The record that every gate reads, and the one comparison with a threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._gates.rounding import NEAR, stretch, unstretch


@dataclass
class Rating:
    """What a classifier makes of some rows, with an entry a row in each array."""

    #: The label, as a position in the classes.
    code: NDArray
    confidence: NDArray
    #: One minus the confidence, if that is known better than by subtraction.
    doubt: NDArray | None = None
    #: A probability or margin for each class, if the classifier gave them on the way.
    scores: NDArray | None = None
    #: The rows that never reached the classifier, and that no gate passes.
    vetoed: NDArray | None = None
    # The rest is filled in for the gates that need it. Subgroups count from 0, and so
    # does the true class, which is -1 if it is none of the classifier's.
    wrong: Any = None
    truth: Any = None
    weight: Any = None
    subgroup: Any = None

    def _arrays(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}

    def take(self, rows: NDArray) -> Self:
        return type(self)(**{name: v[rows] for name, v in self._arrays().items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the parts one after another, keeping the arrays that all of them have."""
        names = set(cls.__dataclass_fields__).intersection(*map(cls._arrays, parts))
        return cls(**{n: np.concatenate([vars(p)[n] for p in parts]) for n in names})

    @property
    def is_rated(self) -> NDArray:
        """A mask of the rows that were not vetoed."""
        return np.ones(len(self.code), bool) if self.vetoed is None else ~self.vetoed

    @classmethod
    def with_vetoed(cls, rest: Self | None, vetoed: NDArray, code: int) -> Self:
        """Put vetoed rows, with this label, among the `rest`, if there are any."""
        fills = {"code": code, "confidence": -np.inf, "doubt": 1.0}
        arrays = {"code": np.zeros(0, np.intp), "confidence": np.zeros(0)}
        if issubclass(cls, Verdict):
            arrays |= dict.fromkeys(["accepted", "chance"], vetoed[:0])
        for name, values in (arrays if rest is None else rest._arrays()).items():
            shape = len(vetoed), *values.shape[1:]
            arrays[name] = np.full(shape, fills.get(name, 0), dtype=values.dtype)
            arrays[name][~vetoed] = values
        fields: Any = arrays | {"vetoed": vetoed | arrays.get("vetoed", False)}
        return cls(**fields) if rest is None else replace(rest, **fields)

    def stretched(self, ceiling: Any) -> NDArray:
        return stretch(self.confidence, self.doubt, ceiling)

    @property
    def ranking(self) -> NDArray:
        """Scores for a curve, which also rank the probabilities that round to 1."""
        ceiling = np.inf if self.doubt is None else 1.0
        return stretch(self.confidence.astype(np.float64), self.doubt, ceiling)


@dataclass(kw_only=True)
class Verdict(Rating):
    """A rating, and what a gate made of it."""

    accepted: NDArray
    #: The probability of passing. It may be `accepted` itself, which spares an array.
    chance: NDArray
    #: What each confidence was compared with.
    threshold: Any = 0.0

    @property
    def clearance(self) -> NDArray:
        """The confidence less the threshold. An infinite one would hide the ranking."""
        level = np.nan_to_num(self.threshold, posinf=0.0, neginf=0.0)
        return self.confidence.astype(np.float64) - level

    @classmethod
    def gather(cls, parts: Sequence[tuple[NDArray, Self]], n_rows: int) -> Self:
        """Give each row the verdict of the last part that lists it, or reject it."""
        no = np.array([False])
        rejected = cls(0 * no, np.array([-np.inf]), np.ones(1), accepted=no, chance=no)
        if parts and (scores := parts[0][1].scores) is not None:
            rejected.scores = np.zeros_like(scores[:1])
        source, start = np.zeros(n_rows, dtype=np.intp), 1
        for rows, _ in parts:
            source[rows], start = start + np.arange(len(rows)), start + len(rows)
        return cls.join([rejected, *(verdict for _, verdict in parts)]).take(source)


class Gate(NamedTuple):
    """Rows above the threshold pass, and rows at it pass with `tie_proba`.

    A row is at the threshold if it is within `tolerance` of it. Any field may be an
    array with an entry for each subgroup, or a matrix with a column for each class too.
    """

    threshold: Any
    tolerance: Any = 0.0
    tie_proba: Any = 1.0
    #: With these two, the threshold is stretched as the rows are.
    ceiling: Any = np.inf
    doubt: Any = NEAR

    @classmethod
    def at(cls, stretched: float, ceiling: float, **others: float) -> Self:
        """Return the gate for a threshold that was found among stretched scores."""
        threshold, doubt = unstretch(stretched, ceiling)
        return cls(threshold, ceiling=ceiling, doubt=doubt, **others)

    @classmethod
    def stack(cls, gates: Sequence[Self]) -> Self:
        """Return the gate that has these, in turn, for its subgroups."""
        return cls(*np.stack([np.broadcast_arrays(*gate) for gate in gates], axis=1))

    def part(self, index: Any) -> Self:
        """Return the gate of some subgroups or classes. That of one has floats."""
        fields = (field[index] for field in np.broadcast_arrays(*self))
        return type(self)(*(f.copy() if f.ndim else float(f) for f in fields))

    def followed_by(self, other: Self) -> Self:
        """Add a last subgroup, which is also where a subgroup of -1 leads."""
        fields = np.broadcast_arrays(*self)
        last = (np.broadcast_to(field, (1, *fields[0].shape[1:])) for field in other)
        return type(self)(*map(np.concatenate, zip(fields, last, strict=True)))

    def apply(
        self, rating: Rating, coins: Callable[[NDArray], NDArray] | None = None
    ) -> Verdict:
        """Decide. `coins(rows)` gives numbers in [0, 1), or else split ties fail."""
        gate, confidence = self, rating.confidence
        if by_row := any(isinstance(field, np.ndarray) for field in self):
            fields = np.broadcast_arrays(*self)
            cell = (rating.subgroup, rating.code)[: fields[0].ndim]
            gate = Gate(*(field[cell] for field in fields))
        level = gate.threshold
        # Further from the ceiling, stretching moves no row across the threshold.
        if by_row or level > gate.ceiling - 2 * NEAR:
            confidence = rating.stretched(gate.ceiling)
            level = stretch(level, gate.doubt, gate.ceiling)
        confidence = confidence.astype(np.float64, copy=False)
        chance = accepted = confidence >= level - gate.tolerance
        if by_row or gate.tie_proba < 1:
            above = confidence > level + gate.tolerance
            chance = np.where(above, 1.0, accepted * gate.tie_proba)
            accepted = chance == 1
            if coins and (split := np.flatnonzero((chance > 0) & ~accepted)).size:
                accepted[split] = coins(split) < chance[split]
        if rating.vetoed is not None:
            accepted, chance = accepted & ~rating.vetoed, chance * ~rating.vetoed
        outcome = {"accepted": accepted, "chance": chance, "threshold": gate.threshold}
        return Verdict(**vars(rating) | outcome)


def for_each_subgroup(
    make_gate: Callable[[Rating], Gate], rating: Rating, n_subgroups: int
) -> Gate:
    """Set a gate on each subgroup's own rows, or on all rows if it has none."""
    masks = (rating.subgroup == subgroup for subgroup in range(n_subgroups))
    return Gate.stack([make_gate(rating.take(m) if m.any() else rating) for m in masks])


def split_rows(subgroup: NDArray, n_subgroups: int) -> list[NDArray]:
    """Return the rows of each subgroup."""
    ends = np.bincount(subgroup, minlength=n_subgroups).cumsum()
    return np.split(np.argsort(subgroup, kind="stable"), ends[:-1])
