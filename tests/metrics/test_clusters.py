"""The monitor and the report, on errors that come in clusters."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from skreject import RiskMonitor
from skreject.metrics import rejection_report


def days(n_days, risk, seed, size=20):
    """Return errors whose rate differs from day to day, and each row's day."""
    rng = np.random.default_rng(seed)
    day = np.arange(n_days).repeat(size)
    rates = rng.beta(4 * risk, 4 * (1 - risk), n_days)
    return (rng.random(len(day)) < rates[day]).astype(int), day


def watch(wrong, groups, **params):
    return RiskMonitor(**params).update(wrong, 0 * wrong, groups=groups)


def test_groups_end_the_false_alarms_and_keep_the_true_ones():
    streams = [days(200, 0.05, seed) for seed in range(200)]
    assert np.mean([watch(wrong, None).alarm_ for wrong, _ in streams]) > 0.3
    assert np.mean([watch(*stream).alarm_ for stream in streams]) <= 0.05
    assert np.mean([watch(*days(50, 0.15, seed)).alarm_ for seed in range(50)]) > 0.7


@pytest.mark.parametrize("max_risk", [0.3, {0: 0.3, 1: 0.3}])
def test_the_expected_evidence_stays_one_when_whole_groups_fail(max_risk):
    group = np.repeat(range(4), [3, 12, 1, 5])
    said = np.arange(len(group)) % 2
    mean = 0
    for fails in map(np.array, product([0, 1], repeat=4)):
        monitor = RiskMonitor(max_risk).update(said ^ fails[group], said, groups=group)
        mean += np.where(fails, 0.3, 0.7).prod() * monitor.evidence_
    assert mean == pytest.approx(1)


def test_groups_of_one_are_rows():
    wrong, _ = days(20, 0.1, seed=0)
    expected = watch(wrong, None).evidence_
    assert watch(wrong, np.arange(400)[::-1]).evidence_ == pytest.approx(expected)


def test_batches_names_and_rejected_rows_do_not_matter():
    wrong, day = days(30, 0.15, seed=0)
    said = -(np.arange(600) % 3 == 0).astype(int)
    said[day == 4] = -1
    dates = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(day, "D"))
    monitor = RiskMonitor()
    for rows in np.split(np.arange(600), [20, 100, 100, 400]):
        monitor.update(wrong[rows], said[rows], groups=dates.iloc[rows])
        monitor = pickle.loads(pickle.dumps(monitor))
    expected = watch(wrong[said == 0], 99 - day[said == 0])
    assert monitor.evidence_ == pytest.approx(expected.evidence_)
    assert monitor.n_answers_ == expected.n_answers_ == np.sum(said == 0)


def test_a_group_that_is_split_or_missing_is_refused():
    monitor = watch(np.zeros(2, dtype=int), ["mon", "tue"])
    with pytest.raises(ValueError, match="tue was in the last update too"):
        monitor.update([0], [0], groups=["tue"])
    with pytest.raises(ValueError, match="groups is missing in rows 1"):
        monitor.update([0, 0], [0, 0], groups=["wed", None])


def interval(wrong, clusters, **params):
    report = rejection_report(
        wrong, 0 * wrong, clusters=clusters, labels=[0, 1], output_dict=True, **params
    )
    return report["overall"]["selective_risk_interval"]


def test_the_intervals_miss_as_often_as_they_say():
    def share_missed(intervals):
        return np.mean([not low <= 0.1 <= high for low, high in intervals])

    streams = [days(100, 0.1, seed) for seed in range(300)]
    assert share_missed(interval(wrong, None) for wrong, _ in streams[:100]) > 0.2
    assert 0.02 < share_missed(interval(*stream) for stream in streams) < 0.075


def test_copies_of_a_row_in_one_cluster_add_next_to_nothing():
    wrong = (np.arange(400) < 40).astype(int)
    expected = binomtest(40, 400).proportion_ci()
    assert interval(wrong, np.arange(400)) == pytest.approx(expected, abs=2e-4)
    copies = interval(wrong.repeat(5), np.arange(400).repeat(5))
    assert copies == pytest.approx(expected, abs=2e-4)
    weighted = interval(wrong, np.arange(400), sample_weight=np.full(400, 7.5))
    assert weighted == pytest.approx(expected, abs=2e-4)


def test_without_an_error_each_cluster_is_one_trial():
    found = interval(np.zeros(300, dtype=int), np.arange(30).repeat(10))
    assert found == pytest.approx(binomtest(0, 30).proportion_ci())


def test_one_cluster_says_next_to_nothing():
    low, high = interval(np.arange(100) % 2, ["only"] * 100)
    assert high - low > 0.99
