"""The records that carry rows to a decision, and the one comparison with a threshold.

A classifier's outputs become a `Rating`. A `Gate` compares each row's confidence with a
threshold, and returns a `Verdict`, which says whether the row is answered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._base.rounding import NEAR, stretch, unstretch

#: Takes the positions of some rows, and gives each a number in [0, 1).
Coins = Callable[[NDArray], NDArray]


class Cause(IntEnum):
    """What has vetoed a row. It is noted on the way, and put in words only if asked."""

    #: A cascade or a learner had no usable output for it. Rated rows have this too.
    NONE = 0
    #: A detector or a function kept it from the classifier.
    VETO = 1
    GAP = 2
    SUBGROUP = 3
    # These put it outside the scope of a certificate.
    SCALE = 4
    PRECISION = 5
    WAITING = 6
    FAILED = 7


@dataclass
class Rating:
    """What a classifier makes of some rows, with an entry a row in each array."""

    #: The label, as a position in the classes.
    code: NDArray
    #: Higher is surer. It may be on any scale.
    confidence: NDArray
    #: One minus the confidence, if that is known better than by subtraction.
    doubt: NDArray | None = None
    #: A probability or margin for each class, if the classifier gave them on the way.
    scores: NDArray | None = None
    #: A mask of the rows that no gate may pass, whatever their confidence.
    vetoed: NDArray | None = None
    #: For each of those, the first `Cause` that it met.
    cause: NDArray | None = None
    #: The money that a cascade spent on each row, counted in errors.
    outlay: NDArray | None = None
    #: The last of a cascade's stages that each row reached, counted from 0.
    depth: NDArray | None = None
    #: A mask of the rows for which a cascade passed over a stage that was never called.
    waiting: NDArray | None = None
    #: The same for a stage whose call failed.
    failed: NDArray | None = None

    # The rest is filled in for the gates that need it.
    #: Whether the label is an error, or else the loss of that label.
    wrong: Any = None
    #: The true class as a position in the classes, or -1 if it is none of them. A
    #: policy has further codes, for the labels that it knows to be out of scope.
    truth: Any = None
    weight: Any = None
    #: The subgroup, counted from 0.
    subgroup: Any = None
    #: The number in [0, 1) that decides for the row if it is tied with a threshold.
    coin: Any = None

    def _arrays(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}

    def take(self, rows: NDArray) -> Self:
        return type(self)(**{name: v[rows] for name, v in self._arrays().items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the parts one after another, keeping the arrays that all of them have."""
        names = set(cls.__dataclass_fields__)
        for part in parts:
            names &= part._arrays().keys()
        joined = {}
        for name in names:
            joined[name] = np.concatenate([getattr(part, name) for part in parts])
        return cls(**joined)

    def with_route_of(self, inner: "Rating") -> Self:
        """Return it with what became of the same rows inside a wrapped rejector."""
        return replace(
            self,
            vetoed=inner.vetoed,
            cause=inner.cause,
            outlay=inner.outlay,
            depth=inner.depth,
            waiting=inner.waiting,
            failed=inner.failed,
        )

    @property
    def is_rated(self) -> NDArray:
        """A mask of the rows that were not vetoed."""
        if self.vetoed is None:
            return np.ones(len(self.code), dtype=bool)
        return ~self.vetoed

    def among_vetoed(self, vetoed: NDArray, code: int, cause: Cause) -> Self:
        """Return these rows with vetoed ones between them, which get this label."""
        fillers = {"code": code, "confidence": -np.inf, "doubt": 1.0, "vetoed": True}
        fillers["cause"] = cause
        arrays = {"vetoed": vetoed, "cause": vetoed * np.int8(cause)}
        for name, values in self._arrays().items():
            shape = (len(vetoed), *values.shape[1:])
            arrays[name] = np.full(shape, fillers.get(name, 0), dtype=values.dtype)
            arrays[name][~vetoed] = values
        return replace(self, **arrays)

    def with_vetoed(self, rows: NDArray, cause: Cause) -> Self:
        """Return it with these rows vetoed too. They keep their labels."""
        if not rows.any():
            return self
        causes = (rows & self.is_rated) * np.int8(cause)
        if self.cause is not None:
            causes += self.cause
        confidence = self.confidence.copy()
        confidence[rows] = -np.inf
        doubt = None if self.doubt is None else np.where(rows, 1, self.doubt)
        vetoed = rows | ~self.is_rated
        return replace(
            self, confidence=confidence, doubt=doubt, vetoed=vetoed, cause=causes
        )

    def is_vetoed_for(self, cause: Cause) -> NDArray:
        """Return a mask of the rows that were vetoed for this cause."""
        return ~self.is_rated & (cause == (0 if self.cause is None else self.cause))

    def stretched(self, ceiling: Any) -> NDArray:
        """Return the confidences, with those that crowd the ceiling pulled apart."""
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
    #: The probability of passing. Where that is 0 or 1, it may be the mask `accepted`.
    chance: NDArray
    #: The gate's threshold for each row, before any stretching.
    threshold: Any = 0.0

    @property
    def clearance(self) -> NDArray:
        """The confidence less the threshold. An infinite one would hide the ranking."""
        level = np.nan_to_num(self.threshold, posinf=0.0, neginf=0.0)
        return self.confidence.astype(np.float64) - level

    @classmethod
    def gather(cls, parts: Sequence[tuple[NDArray, Self]], n_rows: int) -> Self:
        """Give each row the verdict of the last part that lists it, or reject it."""
        rejection = cls(
            code=np.zeros(1, dtype=np.intp),
            confidence=np.array([-np.inf]),
            doubt=np.ones(1),
            accepted=np.zeros(1, dtype=bool),
            chance=np.zeros(1, dtype=bool),
        )
        verdicts = [verdict for _, verdict in parts]
        if verdicts and verdicts[0].scores is not None:
            rejection.scores = np.zeros_like(verdicts[0].scores[:1])
        # Each row's position in the rejection followed by all the parts.
        source = np.zeros(n_rows, dtype=np.intp)
        start = 1
        for rows, _ in parts:
            source[rows] = start + np.arange(len(rows))
            start += len(rows)
        return cls.join([rejection, *verdicts]).take(source)


class Gate(NamedTuple):
    """Rows above the threshold pass, and rows tied with it pass with `tie_proba`.

    Any field may be an array with an entry for each subgroup, or a matrix with a row
    for each subgroup and a column for each predicted class. For a gate by class alone,
    the rating gives each row's class as its subgroup.
    """

    threshold: Any
    #: A row within this distance of the threshold is tied with it.
    tolerance: Any = 0.0
    tie_proba: Any = 1.0
    #: The value that confidences crowd against, such as 1, or infinity for none. Just
    #: below it they are compared by their distance from it: see `rounding.stretch`.
    ceiling: Any = np.inf
    #: The threshold's own distance from the ceiling, which `threshold` may round away.
    #: It is read only for a threshold within `NEAR` of 1, so the default means nothing.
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

    def of_subgroup(self, subgroup: int) -> Self:
        """Return the gate of one subgroup, which may still have a field a class."""
        return self._select(subgroup)

    def of_any_class(self) -> Self:
        """Drop the last axis, that of the classes, if all of them have one gate."""
        return self._select((..., 0))

    def _select(self, index: Any) -> Self:
        fields = [field[index] for field in np.broadcast_arrays(*self)]
        return type(self)(*(f.copy() if f.ndim else float(f) for f in fields))

    def followed_by(self, other: Self) -> Self:
        """Add a last subgroup, which is also where a subgroup of -1 leads."""
        fields = []
        for own, added in zip(np.broadcast_arrays(*self), other, strict=True):
            last = np.broadcast_to(added, (1, *own.shape[1:]))
            fields.append(np.concatenate([own, last]))
        return type(self)(*fields)

    def apply(self, rating: Rating, coins: Coins | None = None) -> Verdict:
        """Decide which rows pass.

        A tied row passes if its coin is below `tie_proba`. Without `coins`, it passes
        only if `tie_proba` is 1, though its `chance` is `tie_proba` all the same.
        """
        has_arrays = any(isinstance(field, np.ndarray) for field in self)
        gate = self._of_each_row(rating) if has_arrays else self

        # Far from the ceiling, stretching changes no comparison, and is skipped.
        if has_arrays or gate.threshold > gate.ceiling - 2 * NEAR:
            scores = rating.stretched(gate.ceiling)
            level = stretch(gate.threshold, gate.doubt, gate.ceiling)
        else:
            scores = rating.confidence
            level = gate.threshold
        scores = scores.astype(np.float64, copy=False)

        reaches_level = scores >= level - gate.tolerance
        if rating.vetoed is not None:
            reaches_level &= ~rating.vetoed

        if has_arrays or gate.tie_proba < 1:
            is_tied = reaches_level & (scores <= level + gate.tolerance)
            chance = np.where(is_tied, gate.tie_proba, reaches_level.astype(np.float64))
            accepted = _toss(chance, coins)
        else:
            chance = reaches_level
            accepted = reaches_level

        outcome = {"accepted": accepted, "chance": chance, "threshold": gate.threshold}
        return Verdict(**vars(rating) | outcome)

    def _of_each_row(self, rating: Rating) -> "Gate":
        """Return a gate whose fields have an entry for each row of the rating."""
        fields = np.broadcast_arrays(*self)
        if fields[0].ndim == 2:
            return Gate(*(field[rating.subgroup, rating.code] for field in fields))
        if fields[0].ndim == 1:
            return Gate(*(field[rating.subgroup] for field in fields))
        return self


def _toss(chance: NDArray, coins: Coins | None) -> NDArray:
    """Return a mask of the rows that pass. Only a row that is in doubt needs a coin."""
    accepted = chance == 1
    in_doubt = np.flatnonzero((chance > 0) & ~accepted)
    if coins is not None and in_doubt.size:
        accepted[in_doubt] = coins(in_doubt) < chance[in_doubt]
    return accepted


def for_each_subgroup(
    make_gate: Callable[[Rating], Gate], rating: Rating, n_subgroups: int
) -> Gate:
    """Set a gate on each subgroup's own rows, or on all rows if it has none."""
    gates = []
    for rows in split_rows(rating.subgroup, n_subgroups):
        gates.append(make_gate(rating.take(rows) if rows.size else rating))
    return Gate.stack(gates)


def split_rows(subgroup: NDArray, n_subgroups: int) -> list[NDArray]:
    """Return the rows of each subgroup."""
    ends = np.bincount(subgroup, minlength=n_subgroups).cumsum()
    return np.split(np.argsort(subgroup, kind="stable"), ends[:-1])


def others(scores: NDArray, code: NDArray, filler: float) -> NDArray:
    """Return the scores of each row's other classes, and `filler` for its own."""
    return np.where(np.arange(scores.shape[1]) == code[:, None], filler, scores)
