"""Where in a pool the labels should be spent, and what they will certify."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import split_rows
from skreject._base.rounding import just_below
from skreject.guarantee._design import Counts, Design, Policy
from skreject.guarantee._theorem import count_from
from skreject.guarantee.planning.forecast import Tuning
from skreject.guarantee.planning.planner import (
    Parts,
    count_worlds,
    design_tests,
    each_test,
)
from skreject.guarantee.planning.rehearsal import Rehearsal, Setting

# The shares of a pool that may be left above a cut-off, each a fifth below the last.
_REACHES = 0.8 ** np.arange(14)
# Each is tried in this many times fewer worlds than a design is.
_COARSER = 4
# Confidences that promise less coverage than this may well be no probabilities, as a
# similarity is not. A cut-off that trusted them would leave next to nothing to gain.
_LEAST_TRUSTED = 0.03


def choose_cut_off(
    policy: Policy, tuning: Tuning, n_subgroups: int, n_labels: int, n_free: int
) -> float:
    """Return the score from which labels should be drawn, among `n_free` rows.

    Labels below the threshold that will be certified are wasted. But no threshold can
    be lower than the cut-off.
    """
    if policy.counts_rejected_rows or not tuning.score.size:
        return -np.inf
    # There should be enough rows to draw from, by three standard errors of both counts.
    error = np.sqrt(1 / n_labels + 1 / (len(tuning.score) * _REACHES))
    reaches = _REACHES[_REACHES * n_free >= n_labels * (1 + 3 * error)]
    levels = np.quantile(tuning.score, 1 - reaches, method="lower")
    levels = np.unique(levels[levels > tuning.score.min()])
    cut_offs = [-np.inf, *just_below(levels, tuning.score).tolist()]
    parts = Parts(tuning, n_subgroups)

    def coverage(cut_off: float, *, trusts: bool) -> float:
        counts = expected_counts(policy, tuning, n_subgroups, n_labels, cut_off)
        designs = list(each_test(policy, counts))
        designs = [each for each in designs if each.least_budget <= policy.delta]
        if not designs:
            return 0.0
        n_worlds = count_worlds(tuning, designs) // _COARSER
        setting = Setting(policy.n_classes, n_worlds, cut_off, trusts)
        even_part = np.array([policy.delta / len(designs)])
        n_answered = 0.0
        for design in designs:
            rehearsal = Rehearsal.of(design, parts.of(design), setting)
            n_answered += rehearsal.gains(even_part).max()
        return float(n_answered / n_labels * (tuning.score >= cut_off).mean())

    coverages = [coverage(cut_off, trusts=True) for cut_off in cut_offs]
    if max(coverages) < _LEAST_TRUSTED:
        coverages = [coverage(cut_off, trusts=False) for cut_off in cut_offs]
    return float(cut_offs[np.argmax(coverages)])


def foresee(
    policy: Policy, tuning: Tuning, n_subgroups: int, n_labels: int, cut_off: float
) -> tuple[float, float]:
    """Return the mean coverage of the tuning rows, and the chance that it is not 0."""
    counts = expected_counts(policy, tuning, n_subgroups, n_labels, cut_off)
    designs = design_tests(policy, tuning, counts, cut_off)
    # These worlds are new, so that the design's luck in its own is not counted.
    n_worlds = count_worlds(tuning, designs)
    setting = Setting(policy.n_classes, n_worlds, cut_off, trusts=True, seed=1)
    parts = Parts(tuning, n_subgroups)

    thresholds = np.full((len(designs), n_worlds), np.inf)
    for place, design in enumerate(designs):
        if design.is_tested:
            rehearsal = Rehearsal.of(design, parts.of(design), setting)
            thresholds[place] = rehearsal.thresholds(design)
    return summarise(designs, thresholds, parts, policy.n_classes)


def summarise(
    designs: list[Design], thresholds: NDArray, parts: Parts, n_classes: int
) -> tuple[float, float]:
    """As `foresee`, for the threshold that each test sets in each world."""
    by_subgroup = defaultdict(list)
    for design, in_worlds in zip(designs, thresholds, strict=True):
        for subgroup in design.subgroups:
            by_subgroup[subgroup].append((design, in_worlds))

    n_worlds = thresholds.shape[1]
    n_answered = np.zeros(n_worlds)
    for subgroup, members in enumerate(parts.members):
        rows = parts.tuning.take(members)
        strictest = np.full((n_classes, n_worlds), -np.inf)
        for design, in_worlds in by_subgroup[subgroup]:
            gated = design.classes_gated(n_classes)
            strictest[gated] = np.maximum(strictest[gated], in_worlds)
        if (strictest == np.inf).all():
            continue
        for code, own in enumerate(split_rows(rows.code, n_classes)):
            n_answered += count_from(rows.score[own], strictest[code])
    coverage = n_answered.mean() / max(len(parts.tuning.score), 1)
    return float(coverage), float((n_answered > 0).mean())


def expected_counts(
    policy: Policy, tuning: Tuning, n_subgroups: int, n_labels: int, cut_off: float
) -> Counts:
    rows = tuning.take((tuning.score >= cut_off) & (tuning.subgroup >= 0))
    answers = np.zeros((n_subgroups, policy.n_classes))
    np.add.at(answers, (rows.subgroup, rows.code), n_labels / max(len(rows.code), 1))
    # Rounding the running sum keeps the total, where classes have under a row each.
    so_far = answers.cumsum().round().astype(np.intp)
    answers = np.diff(so_far, prepend=0).reshape(answers.shape)
    return Counts(answers.sum(axis=1), answers)
