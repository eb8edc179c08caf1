"""From the certifying rows to a gate and its certificate. Nothing here is changed."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating
from skreject._base.loss import find_errors
from skreject._base.rounding import find_ceiling, restretch
from skreject._utils.labels import positions_in
from skreject._utils.row_hash import fingerprints
from skreject._utils.subgroups import Subgroups, require_stable
from skreject.guarantee._bounds import labels_of
from skreject.guarantee._certificate import (
    Certificate,
    measure_coverage,
    write_certificate,
)
from skreject.guarantee._design import Counts, Policy
from skreject.guarantee._plan import LabelPlan, describe_settings
from skreject.guarantee._policy import Certified, by_policy
from skreject.guarantee._ranking import Ranking
from skreject.guarantee._rounds import LastRound, Rounds
from skreject.guarantee._rule import write_rules
from skreject.guarantee._scale import find_limits, widest_limits
from skreject.guarantee._scope import Scope, find_scope
from skreject.guarantee._streams import OneLook, Streams
from skreject.guarantee._tuning import StoredTuning, open_tuning, ranking_of
from skreject.guarantee._veto_digest import digest_vetoes
from skreject.guarantee.planning.planner import design_tests
from skreject.wrappers.rater import Rater


class Certifying(NamedTuple):
    """The rows that take the tests."""

    X: Any
    y: NDArray
    rating: Rating
    subgroups: Subgroups


class Certification(NamedTuple):
    """All that the tests have settled."""

    gate: Gate
    #: The subgroups along the gate's first axis, or None without `by`.
    subgroups: list[Any] | None
    scope: Scope
    certificate: Certificate
    coverage: float
    #: The outcome of each test, and the certifying rows with their errors.
    tested: Certified
    rating: Rating
    policy: Policy
    ranking: Ranking
    #: What the next round needs, if the plan can have one.
    counted: LastRound | None


def run_tests(
    rater: Rater,
    policy: Policy,
    by: Any,
    confidence_level: float,
    tuning: StoredTuning,
    certifying: Certifying,
    plan: LabelPlan | None,
) -> Certification:
    """Design the tests on the tuning rows, and run them on the certifying rows."""
    X, y, rating, subgroups = certifying
    own_X = rater.own_columns(X)
    classes = np.asarray(rater.classifier.classes_)
    limits = find_limits(rater.classifier, X, rating)
    if plan is None:
        names = subgroups.names
        cut_off = -np.inf
        ceiling = tuning["ceiling"]
        rounds = None
    else:
        settings = describe_settings(policy, by, classes)
        can_veto = rating.vetoed is not None or rater.may_have_gaps is not None
        vetoes = digest_vetoes(rater) if can_veto else None
        plan._match(settings, vetoes, own_X, rating, subgroups)
        names = tuning["names"]
        cut_off = plan._cut_off
        ceiling = plan._ceiling
        rounds = plan._open_rounds()
        limits = widest_limits(limits, plan._output_limits)
    # A few tuning rows may have stayed under a lower ceiling than these rows.
    planned = ranking_of(tuning, splits_ties=policy.splits_ties)
    ranking = planned._replace(ceiling=max(ceiling, find_ceiling(rating.confidence)))

    labels = labels_of(policy, classes)
    rating = replace(
        rating,
        wrong=find_errors(y, classes[rating.code]) & rating.is_rated,
        truth=positions_in(labels, y),
        subgroup=subgroups.among(names),
    )
    if callable(by):
        require_stable(by, own_X, names, rating.subgroup)

    look: OneLook | Streams = OneLook()
    if plan is None or rounds is None:
        # The design sees only counts of these rows. Then they take its tests.
        counts = Counts.of(rating, len(names), policy.n_classes)
        rows = open_tuning(tuning, names, planned)
        designs = design_tests(policy, rows, counts, cut_off)
    else:
        designs = rounds.designs
        prints = fingerprints(own_X)
        open_prints = fingerprints(own_X, plan._open_columns)
        order = rounds.line_up(ranking, rating, open_prints, prints)
        look = _streams_of(rounds, order, cut_off, planned, ranking)
    for design in designs:
        design.candidates = restretch(
            design.candidates, planned.ceiling, ranking.ceiling
        )
    tested = by_policy(rating, policy, designs, ranking, look)

    counted = None
    if rounds is not None:
        counted = rounds.record(rating.take(order), prints[order], tested.thresholds)
    gate = tested.gate
    if by is None:
        gate = gate.of_subgroup(0)
    if not policy.by_class:
        gate = gate.of_any_class()
    coverage, coverages = measure_coverage(tested, rating, plan)
    rules = write_rules(rater, tested.gate, rating, tested.answered, len(names))
    max_labels = None if plan is None else plan.max_labels
    return Certification(
        gate=gate,
        subgroups=None if by is None else names,
        scope=find_scope(rater.classifier, rating, gate, limits),
        certificate=write_certificate(
            tested,
            rating,
            coverages,
            rules,
            names,
            labels,
            confidence_level,
            max_labels,
        ),
        coverage=coverage,
        tested=tested,
        rating=rating,
        policy=policy,
        ranking=ranking,
        counted=counted,
    )


def _streams_of(
    rounds: Rounds, order: NDArray, first: float, planned: Ranking, ranking: Ranking
) -> Streams:
    """`order` lists the certifying rows as drawn, and `first` is the first cut-off."""
    queue = rounds.queue
    cut_offs = np.append(queue.cut_offs, first)
    cut_offs = restretch(cut_offs, planned.ceiling, ranking.ceiling)
    place = np.argsort(order)
    turn = queue.drawn[place]
    return Streams(
        looks=rounds.looks,
        first_cut_off=cut_offs[-1],
        turn=turn,
        complete_from=cut_offs[queue.lowest_complete(turn)],
        is_first=place < rounds.n_first,
    )
