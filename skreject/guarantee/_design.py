"""What is promised, and the design of each test, which is fixed before it is run."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating


class Policy(NamedTuple):
    """What must hold in each subgroup, but for a chance of `delta`."""

    n_classes: int
    #: By predicted class. The one key None stands for all answers together.
    max_risk: dict[int | None, float]
    #: By true class. The codes from `n_classes` on are those of `out_of_scope`.
    max_miss: dict[int, float]
    delta: float
    max_wrong: float | None = None
    #: Whether all subgroups must share their thresholds.
    same_threshold: bool = False
    #: The labels with a bound on misses that are no class of the model. Any answer
    #: misses such a row, so its bound sets one floor for all classes.
    out_of_scope: tuple[Any, ...] = ()
    #: Whether a threshold may pass some of the rows that are tied with it.
    splits_ties: bool = False

    @property
    def n_class_floors(self) -> int:
        """The number of bounds on misses that leave one class's answers alone."""
        return len(self.max_miss) - len(self.out_of_scope)

    @property
    def levels(self) -> dict[str, dict[Any, float]]:
        """For each kind of bound, the level by class or for None."""
        max_wrong = {} if self.max_wrong is None else {None: self.max_wrong}
        return {
            "max_risk": self.max_risk,
            "max_miss": self.max_miss,
            "max_wrong": max_wrong,
        }

    @property
    def by_class(self) -> bool:
        """Whether each class needs a threshold of its own."""
        return bool(self.n_class_floors or self.max_risk.keys() - {None})

    @property
    def counts_rejected_rows(self) -> bool:
        """Whether a bound is a share of rows that need not be answered."""
        return bool(self.max_miss) or self.max_wrong is not None

    @property
    def tests_on_floors(self) -> bool:
        """Whether the risk of all answers is tested twice: see `policy.py`."""
        return None in self.max_risk and self.n_class_floors > 0


class Counts(NamedTuple):
    """All that a design may know of the certifying rows. The proofs condition on it."""

    #: The rows of each subgroup, vetoed or not.
    rows: NDArray
    #: The rows that are not vetoed, by subgroup and predicted class.
    answers: NDArray

    @classmethod
    def of(cls, rating: Rating, n_subgroups: int, n_classes: int) -> Self:
        rated = rating.is_rated
        answers = np.zeros((n_subgroups, n_classes), dtype=np.intp)
        np.add.at(answers, (rating.subgroup[rated], rating.code[rated]), 1)
        return cls(np.bincount(rating.subgroup, minlength=n_subgroups), answers)


class Looks(NamedTuple):
    """When a plan in rounds looks at a stream, and what each look weighs."""

    #: Rising numbers of rows.
    sizes: tuple[int, ...]
    #: The weight of each look after the first round's, which weighs 1.
    later: NDArray
    #: That of each look back from there, in a stream below the first cut-off.
    earlier: NDArray

    def weights_from(self, n_rows: int) -> NDArray:
        """Return each look's weight, for a stream with so many first-round rows."""
        return self._weights(n_rows, np.arange(len(self.sizes)) == 0)

    def weights_around(self, n_rows: int) -> NDArray:
        """Return weights that rise up to so many rows, and then fall."""
        return self._weights(n_rows, self.earlier)

    def _weights(self, n_rows: int, backwards: NDArray) -> NDArray:
        n_up_to = bisect_right(self.sizes, n_rows)
        return np.append(backwards[:n_up_to][::-1], self.later)[: len(self.sizes)]


@dataclass
class Design:
    """How one bound will be tested, in one subgroup or all that share a threshold."""

    #: "max_risk", "max_miss" or "max_wrong".
    kind: str
    #: The predicted class of a risk, or the true class of a miss. None is all classes.
    code: int | None
    level: float
    subgroups: NDArray
    #: In each subgroup, the rows that the test counts. For a miss, the most it could.
    sizes: NDArray
    #: Its part of delta, or what that would be if it were tested too.
    budget: float = 0.0
    is_tested: bool = False
    #: For a risk, falling thresholds and the part of the budget that enters at each.
    candidates: NDArray = field(default_factory=lambda: np.zeros(0))
    shares: NDArray = field(default_factory=lambda: np.zeros(0))
    #: The same for a second sequence, in which each class stops at its floor.
    shares_on_floors: NDArray | None = None

    @property
    def least_budget(self) -> float:
        """The p-value if no row is wrong. On a smaller budget nothing can pass."""
        return float((1 - self.level) ** self.sizes.min())

    def classes_gated(self, n_classes: int) -> NDArray:
        """Return a mask of the predicted classes whose thresholds this test sets."""
        if self.code is None:
            return np.ones(n_classes, dtype=bool)
        is_own = np.arange(n_classes) == self.code
        return ~is_own if self.kind == "max_miss" else is_own
