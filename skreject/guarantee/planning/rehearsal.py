"""Running one bound's test in each world of a forecast, to see where to start it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from skreject.guarantee._design import Design
from skreject.guarantee.planning.forecast import Bands, Tuning, draw_error_rates

# The budget enters in these parts, the smallest first. More parts gained nothing.
_PARTS = np.array([1, 1, 2, 4]) / 8


class Setting(NamedTuple):
    """What all rehearsals of one policy have in common."""

    n_classes: int
    n_worlds: int
    #: No certifying row has a lower score.
    cut_off: float = -np.inf
    #: Whether any probabilities are taken at their word, but for a blur.
    trusts: bool = False
    #: It is fixed, so that a design is a function of the tuning rows and the counts.
    seed: int = 0


class Rehearsal(NamedTuple):
    """A test on made-up certifying rows. The arrays are indexed [band, world]."""

    bands: Bands
    p_values: NDArray
    #: The certifying rows that a threshold at the band's lower end should answer.
    answered: NDArray

    @classmethod
    def of(cls, design: Design, rows: Tuning, setting: Setting) -> Self:
        """Rehearse on worlds that these tuning rows suggest."""
        rng = np.random.default_rng(setting.seed)
        n_worlds = setting.n_worlds
        # These are shares of a subgroup's rows: those that the threshold acts on, and
        # in each world those that the bound counts.
        gated = 1.0
        counted = np.ones(n_worlds)
        if design.kind == "max_miss":
            rows, gated, counted = as_misses(design, rows, setting, rng)

        bands = Bands.place(rows.score, setting.cut_off)
        level = design.level * counted.mean() / gated
        rates = draw_error_rates(
            bands, rows, level, n_worlds, rng, trusts=setting.trusts
        )

        p_values = np.zeros_like(rates)
        answered = np.zeros_like(rates)
        for subgroup, size in zip(design.subgroups, design.sizes, strict=True):
            seen = bands.widths * len(rows.score)
            if len(design.subgroups) > 1:
                seen = bands.histogram(rows.score[rows.subgroup == subgroup])
            n_answered = _draw_counts(seen + bands.widths, gated * size, n_worlds, rng)
            in_band = np.diff(n_answered, prepend=0)
            n_errors = rng.binomial(in_band, rates).cumsum(axis=1)
            n_counted = n_answered
            if design.kind != "max_risk":
                n_counted = rng.binomial(size, counted)[:, None]
            own = quick_p_values(n_errors, n_counted, design.level)
            p_values = np.maximum(p_values, own)
            answered += n_answered
        return cls(bands, p_values.T.copy(), answered.T.copy())

    def above(self, floors: NDArray) -> Self:
        """Return it with no pass below each world's floor, where that is of no use."""
        is_below = self.bands.thresholds[:, None] < floors
        return self._replace(p_values=np.where(is_below, 1.0, self.p_values))

    def gains(self, budgets: NDArray) -> NDArray:
        """Return the mean rows answered, if each budget starts whole at each band."""
        gains = np.zeros((len(self.p_values), len(budgets)))
        reached = np.zeros((len(budgets), self.p_values.shape[1]))
        for band in reversed(range(len(gains))):
            passes = self.p_values[band] <= budgets[:, None]
            reached = passes * np.maximum(reached, self.answered[band])
            gains[band] = reached.sum(axis=1)
        return gains / reached.shape[1]

    def choose_shares(self, budget: float, fixed: NDArray) -> NDArray:
        """Return the budget that should enter at each candidate, to answer most rows.

        What is `fixed` for each band stays there. The rest begins at the best single
        start, and then each part in turn moves to the band where it adds most.
        """
        n_bands = len(self.p_values)
        free = max(budget - fixed.sum(), 0.0)
        from_one_start = self.gains(np.array([budget]))[:, 0]
        if from_one_start.any():
            best = from_one_start.argmax()
            placed = np.eye(n_bands)[best]
            for part in _PARTS:
                placed[best] -= part
                options = placed + part * np.eye(n_bands)
                n_passed = self._count_passed(fixed + free * options)
                gains = self._mean_worth(n_passed)
                stays = gains[best] >= gains.max()
                placed = options[best if stays else gains.argmax()]
        else:  # No world passes, so they do not say where to start.
            placed = np.full(n_bands, 1 / n_bands)
        shares = np.zeros(len(self.bands.candidates))
        shares[self.bands.ends] = fixed + free * placed
        return shares

    def thresholds(self, design: Design) -> NDArray:
        """Return the threshold that a tested design would set in each world."""
        in_band = design.budget * np.eye(len(self.p_values))[0]
        if design.kind == "max_risk":
            in_band = np.diff(design.shares.cumsum()[self.bands.ends], prepend=0)
        (n_passed,) = self._count_passed(in_band[None])
        return np.append(np.inf, self.bands.thresholds)[n_passed]

    def _count_passed(self, options: NDArray) -> NDArray:
        """Return the bands down to the last that passes, for each option and world.

        This is `guarantee.pass_in_sequence` for many at once. An option is the budget
        that enters at each band.
        """
        # Single precision is quicker, and holds even a tiny budget once it is scaled.
        budget = options[0].sum()
        options = options / budget
        needs = (self.p_values.clip(max=2 * budget) / budget).astype(np.float32)
        held = np.zeros((len(options), needs.shape[1]), dtype=np.float32)
        n_passed = np.zeros(held.shape, dtype=np.uint8)
        for band, entering in enumerate(options.T.astype(np.float32)):
            held += entering[:, None]
            held *= needs[band] <= held
            np.maximum(n_passed, (held > 0) * np.uint8(band + 1), out=n_passed)
        return n_passed

    def _mean_worth(self, n_passed: NDArray) -> NDArray:
        """By the root, a few answers for sure are worth more than many by chance."""
        worth = np.sqrt(np.vstack([np.zeros_like(self.answered[0]), self.answered]))
        return np.take_along_axis(worth, n_passed, axis=0).mean(axis=1)


def _draw_counts(
    seen: NDArray, n_rows: float, n_worlds: int, rng: np.random.Generator
) -> NDArray:
    """Return how many of so many new rows lie in each band or above, in each world.

    Both the rows that were `seen` and the new ones are samples, so their variances add.
    """
    concentration = seen * n_rows / (n_rows + seen.sum())
    shares = rng.dirichlet(concentration, n_worlds).cumsum(axis=1)
    return np.asarray((n_rows * shares).round().astype(np.intp))


def quick_p_values(n_errors: NDArray, n_rows: NDArray, level: float) -> NDArray:
    """Return the binomial CDF, or 1 for so many errors that it is above one half."""
    n_rows = np.broadcast_to(n_rows, n_errors.shape)
    is_hopeful = n_errors < level * n_rows
    # Most pairs of counts come up in many worlds, and each is worked out once.
    base = n_rows.max() + 1
    pairs = n_errors[is_hopeful] * base + n_rows[is_hopeful]
    distinct, which = np.unique(pairs, return_inverse=True)
    p_values = np.ones(n_errors.shape)
    p_values[is_hopeful] = bdtr(*np.divmod(distinct, base), level)[which]
    return p_values


def as_misses(
    design: Design, rows: Tuning, setting: Setting, rng: np.random.Generator
) -> tuple[Tuning, float, NDArray]:
    """Return the rows that could miss the class, with only a miss as an error.

    Also return their share of all rows, and in each world that of the class.
    """
    if design.code is not None and design.code >= setting.n_classes:
        # It is out of scope. Only a label can show such a row, and no probability does.
        n_seen = int(rows.is_labelled.sum())
        is_of_class = rows.truth < 0
        doubt = np.full(len(rows.code), np.nan)
    else:
        n_seen = len(rows.code)
        is_of_class = rows.truth == design.code
        doubt = rows.doubt / (setting.n_classes - 1)
    n_of_class = np.count_nonzero(is_of_class)
    of_class = rng.beta(n_of_class + 1, n_seen - n_of_class + 1, setting.n_worlds)
    truth = np.where(is_of_class, rows.truth, rows.code)
    others = rows._replace(truth=truth, doubt=doubt).take(rows.code != design.code)
    return others, (len(others.code) + 1) / (len(rows.code) + 2), of_class
