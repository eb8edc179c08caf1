import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skreject import RiskMonitor
from skreject.metrics import rejection_report


def errors(risk, n_answers, seed=0):
    return (np.random.default_rng(seed).random(n_answers) < risk).astype(int)


def watch(wrong, max_risk=0.05, **params):
    return RiskMonitor(max_risk, **params).update(wrong, 0 * np.asarray(wrong))


def test_the_evidence_against_the_formula_in_the_manual():
    wrong, odds = errors(0.2, 60), 0.05 / 0.95 * np.array([1.3, 1.7, 2.3, 3.2, 6])
    rates, left = odds / (1 + odds), (1 + np.arange(61) / 150) ** -0.5
    ratios = np.where(wrong[:, None], rates / 0.05, (1 - rates) / 0.95)
    bets = [(left[k] - left[k + 1]) * ratios[k:].prod(axis=0).mean() for k in range(60)]
    monitor = watch(wrong)
    assert monitor.evidence_ == pytest.approx(sum(bets) + left[-1])
    assert (monitor.n_answers_, monitor.n_errors_) == (60, wrong.sum())


@pytest.mark.parametrize("max_risk", [0.3, {0: 0.3, 1: 0.3}])
def test_at_the_bound_the_expected_evidence_stays_one(max_risk):
    said, mean = np.array([0, 1, 1, 0, 1]), 0
    for wrong in map(np.array, product([0, 1], repeat=5)):
        evidence = RiskMonitor(max_risk).update(said ^ wrong, said).evidence_
        mean += np.where(wrong, 0.3, 0.7).prod() * evidence
    assert mean == pytest.approx(1)


def test_false_alarms_are_rare_and_true_ones_quick():
    at_bound = [watch(errors(0.05, 3000, s), confidence_level=0.8) for s in range(150)]
    assert 0.03 < np.mean([monitor.alarm_ for monitor in at_bound]) <= 0.2
    early = [watch(errors(0.1, 250, seed)).alarm_ for seed in range(150)]
    assert np.mean(early) > 0.5


@given(
    st.lists(st.integers(0, 400), max_size=6),
    st.sampled_from([0.05, {0: 0.05, 1: 0.1}]),
)
def test_batches_do_not_matter_and_the_alarm_stays_on(cuts, max_risk):
    said = np.random.default_rng(0).integers(-1, 2, size=400)
    truth = said.clip(0) ^ (np.arange(400) < 20)
    whole, parts = RiskMonitor(max_risk).update(truth, said), RiskMonitor(max_risk)
    for rows in np.split(np.arange(400), sorted(cuts)):
        parts = pickle.loads(pickle.dumps(parts.update(truth[rows], said[rows])))
    assert parts.evidence_ == pytest.approx(whole.evidence_, rel=1e-9)
    assert parts.alarm_ is whole.alarm_ is True
    assert parts.n_answers_ == (said >= 0).sum()


def test_an_alarm_inside_a_batch_outlasts_the_evidence():
    monitor = watch([1] * 10 + [0] * 3000)
    assert monitor.alarm_
    assert monitor.evidence_ < 1


def test_a_dict_finds_the_class_that_the_total_hides():
    said = (
        pd.Series(["ok"] * 9 + ["bad"] + ["reject"])
        .repeat(300)
        .sample(frac=1, random_state=0)
    )
    wrong = errors(np.where(said == "bad", 0.3, 0.01), len(said))
    truth = said.mask(wrong == 1, said.map({"ok": "bad", "bad": "ok"})).mask(
        said == "reject"
    )
    assert not RiskMonitor(0.05).update(truth, said).alarm_
    monitor = RiskMonitor({"ok": 0.05, "bad": 0.1}).update(truth, said)
    assert monitor.alarm_
    assert monitor.class_evidence_["bad"] > 40 > 1 > monitor.class_evidence_["ok"]
    assert not RiskMonitor({"ok": 0.05, "bad": None}).update(truth, said).alarm_


def test_its_size_is_constant_and_its_evidence_finite():
    small, large = watch(errors(0.5, 1000)), watch(errors(0.5, 60_000))
    assert len(pickle.dumps(large)) == len(pickle.dumps(small))
    assert np.isfinite(large.evidence_)


def test_minus_one_can_be_a_class():
    monitor = RiskMonitor(labels=[-1, 1]).update([1], [-1]).update([1], [-2])
    assert (monitor.n_answers_, monitor.n_errors_) == (1, 1)


def test_a_marker_that_it_was_not_told_of_warns():
    with pytest.warns(UserWarning, match="'REVIEW' 30 times"):
        RiskMonitor().update(["a"] * 30, ["REVIEW"] * 30)


def test_a_true_label_that_is_no_class_warns_and_counts():
    with pytest.warns(UserWarning, match="'A', which count as errors"):
        assert RiskMonitor(labels=["a", "b"]).update(["A"], ["a"]).n_errors_ == 1


@pytest.mark.parametrize(
    ("params", "y_true", "y_pred", "message"),
    [
        ({}, [-1, 1], [1, 1], "marker -1 is also a class"),
        ({}, [1], [-2], "-2, which may mark a rejection"),
        ({}, [0, None], [0, 1], "no label in the answered rows 1"),
        ({}, [0, 1], ["0", "1"], "cannot be compared"),
        ({"labels": [0, 1]}, [0], [9], "Found 9 outside the classes"),
        ({"max_risk": 0.1}, [0], [0], "max_risk has changed"),
        ({"confidence_level": 95}, [0], [0], "confidence_level must be"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(params, y_true, y_pred, message):
    monitor = watch([0, 1]).set_params(**params)
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match=message):
        monitor.update(y_true, y_pred)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize("max_risk", [0.05, {0: 0.05, 1: 0.1, 2: 0.2}])
@pytest.mark.parametrize(("factor", "alarms"), [(0.999, True), (1.001, False)])
def test_the_alarm_comes_exactly_at_one_over_delta(max_risk, factor, alarms):
    truth, said = [1] * 9, [0] * 9  # The evidence rises with each of these errors.
    evidence = RiskMonitor(max_risk).update(truth, said).evidence_
    monitor = RiskMonitor(max_risk, confidence_level=1 - 1 / (factor * evidence))
    assert not monitor.update(truth[1:], said[1:]).alarm_
    assert monitor.update(truth[:1], said[:1]).alarm_ == alarms


@pytest.mark.parametrize("public", [RiskMonitor, rejection_report])
def test_the_need_for_independent_rows_is_stated(public):
    assert "independent" in public.__doc__
