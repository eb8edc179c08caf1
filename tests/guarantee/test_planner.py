"""The planner puts delta where it gains most."""

import numpy as np
import pytest

from skreject.guarantee._design import Counts, Policy
from skreject.guarantee._theorem import pass_in_sequence
from skreject.guarantee.planning.forecast import Bands, Tuning, draw_error_rates
from skreject.guarantee.planning.planner import design_tests, each_test
from skreject.guarantee.planning.rehearsal import Rehearsal, Setting

RISK = Policy(2, {None: 0.05}, {}, 0.1)
U = (np.arange(2000) + 0.5) / 2000


def unlabelled(*doubts):
    """Tuning rows with these chances of an error, in a subgroup each."""
    doubt = np.concatenate(doubts)
    zeros = np.zeros(len(doubt), dtype=np.intp)
    subgroup = np.repeat(np.arange(len(doubts)), list(map(len, doubts)))
    return Tuning(1 - doubt, doubt, zeros, zeros, zeros == 1, subgroup)


def counts(*sizes):
    return Counts(np.array(sizes), np.outer(sizes, [1, 0]))


@pytest.mark.parametrize("safe", [0.3, 0.6])
def test_the_budget_starts_among_the_safe_rows_but_not_among_too_few(safe):
    tuning = unlabelled(np.where(safe > U, 0.002 + U / 1e4, 0.4 + U / 10))
    (design,) = design_tests(RISK, tuning, counts(300))
    coverage = (tuning.score[:, None] >= design.candidates).mean(axis=0)
    # Under 45 rows nothing can pass, and beyond the safe rows little does.
    is_useful = (coverage >= 45 / 300) & (coverage <= safe + 0.03)
    assert design.shares[is_useful].sum() > 0.08


def test_the_subgroup_that_can_gain_gets_most_of_delta():
    sure, close, hopeless = 1e-6 * U, 0.2 * U**2, 0.4 + U / 10
    tuning = unlabelled(sure, close, hopeless)
    designs = design_tests(RISK, tuning, counts(1000, 1000, 1000))
    assert designs[1].budget > designs[2].budget > 0
    assert designs[1].budget > designs[0].budget > 0


@pytest.mark.parametrize("n_wrong", [10, 40])
def test_labels_overrule_what_the_model_says_of_itself(n_wrong):
    rows = unlabelled(np.full(100, 0.1))._replace(
        truth=(np.arange(100) < n_wrong).astype(np.intp),
        is_labelled=np.ones(100, dtype=bool),
    )
    bands = Bands.place(rows.score, -np.inf)
    rng = np.random.default_rng(0)
    rates = draw_error_rates(bands, rows, 0.05, 256, rng, trusts=False)
    # Within a standard error of 100 labels.
    assert (rates @ bands.widths).mean() == pytest.approx(n_wrong / 100, abs=0.05)


def test_tied_scores_give_one_candidate_each():
    scores = np.repeat([0.9, 0.8, 0.7], [500, 300, 200])
    bands = Bands.place(scores, -np.inf)
    passed = (scores[:, None] >= bands.candidates).sum(axis=0)
    assert set(passed) == {500, 800, 1000}
    assert len(passed) < 7
    assert bands.widths.sum() == pytest.approx(1)


def test_no_candidate_is_below_the_cut_off():
    (design,) = design_tests(RISK, unlabelled(0.1 * U), counts(300), cut_off=0.97)
    assert design.candidates.min() == design.candidates[-1] == 0.97


def test_a_rehearsal_runs_the_real_sequence():
    tuning = unlabelled(0.2 * U**2)
    (design,) = design_tests(RISK, tuning, counts(300))
    (blank,) = each_test(RISK, counts(300))
    rehearsal = Rehearsal.of(blank, tuning, Setting(2, n_worlds=200))
    thresholds = rehearsal.bands.thresholds
    shares = design.shares[rehearsal.bands.ends]
    expected = [
        thresholds[pass_in_sequence(p_values, shares)].min(initial=np.inf)
        for p_values in rehearsal.p_values.T
    ]
    assert len(set(expected)) > 5
    assert rehearsal.thresholds(design).tolist() == expected
