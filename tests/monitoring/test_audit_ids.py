"""The monitor and the error budget count each audited case once."""

import pickle
from datetime import UTC, datetime, timedelta
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st

from skreject import AdaptiveThresholdWrapper, RiskMonitor
from tests.helpers import frozen_echo

RNG = np.random.default_rng(0)
PROBA = RNG.random(120_000)
SAID = (PROBA > 0.5).astype(int)
TRUTH = SAID ^ (RNG.random(len(SAID)) < 0.06)
FITTED = pickle.dumps(
    AdaptiveThresholdWrapper(frozen_echo(), max_risk=0.2).fit(
        PROBA[-99:, None], TRUTH[-99:]
    )
)


def watched(batches, name=lambda rows: rows):
    monitor = RiskMonitor()
    for rows in batches:
        monitor.update(TRUTH[rows], SAID[rows], ids=name(rows))
    return monitor.n_answers_, monitor.n_errors_, pytest.approx(monitor.evidence_)


def charged(batches, name=lambda rows: None, X=PROBA):
    model = pickle.loads(FITTED).set_params(max_risk=0.05, allowance=1e6)
    for rows in batches:
        answered = np.ones(len(rows), dtype=bool)
        model.update(X[rows, None], TRUTH[rows], answered, ids=name(rows))
    return (
        model.history_.audits.sum(),
        model.history_.errors.sum(),
        round(model.debt_, 6),
    )


def by_hand(rows):
    n_errors = (TRUTH != SAID)[rows].sum()
    return len(rows), n_errors, round(n_errors - 0.05 * len(rows), 6)


DAYS = np.split(np.arange(400), 8)
SENDINGS = {
    "twice": [day for day in DAYS for _ in range(2)],
    "twice, shuffled": [rows for day in DAYS for rows in (day, RNG.permutation(day))],
    "the whole log": [np.arange(day[-1] + 1) for day in DAYS],
    "newest first": [np.arange(day[-1] + 1)[::-1] for day in DAYS],
    "a window": [np.arange(max(day[0] - 70, 0), day[-1] + 1) for day in DAYS],
    "an old day again": [*DAYS, DAYS[2]],
}


@pytest.mark.parametrize("sending", SENDINGS)
def test_audits_that_are_sent_again_count_once(sending):
    batches = SENDINGS[sending]
    expected = by_hand(np.arange(400))
    assert watched(batches)[:2] == expected[:2]
    assert charged(batches, name=lambda rows: rows) == expected
    assert charged(batches) == expected


@given(st.lists(st.lists(st.integers(0, 60), min_size=1), min_size=1, max_size=5))
def test_any_sending_gives_the_evidence_of_each_first_one(batches):
    firsts = np.array(list(dict.fromkeys(row for rows in batches for row in rows)))
    once = RiskMonitor().update(TRUTH[firsts], SAID[firsts])
    found = watched(map(np.array, batches))
    assert found == (once.n_answers_, once.n_errors_, once.evidence_)


@pytest.mark.parametrize("levels", [2, 6, 300])
def test_natural_copies_count_and_their_order_shows_a_repeat(levels):
    X = (np.floor(levels * PROBA) + 0.5) / levels
    expected = by_hand(np.arange(400))
    for batches in DAYS, SENDINGS["twice"], SENDINGS["the whole log"]:
        assert charged(batches, X=X) == expected
    assert charged(np.arange(400)[:, None], X=X) == expected


@pytest.mark.parametrize("size", [1, 20])
def test_a_stuck_input_is_charged_every_time(size):
    stuck = np.full(size, np.flatnonzero(TRUTH != SAID)[-1])
    batches = [np.arange(5000), *[stuck] * 5]
    assert charged(batches) == by_hand(np.concatenate(batches))


def test_equal_rows_with_other_ids_count():
    ids = iter(np.split(np.arange(100), 2))
    assert charged([DAYS[0]] * 2, name=lambda rows: next(ids))[0] == 100


def test_a_log_that_gains_ids_is_not_counted_again():
    ids = iter([None, np.arange(100)])
    assert charged([DAYS[0], np.arange(100)], name=lambda rows: next(ids))[0] == 100


def test_an_index_of_machines_cannot_silence_the_monitor():
    said = pd.Series(1, pd.RangeIndex(100, name="machine"))
    monitor = RiskMonitor().update(np.ones(100, dtype=int), said)
    with pytest.raises(ValueError, match="do not name one case each"):
        monitor.update((np.arange(100) >= 10).astype(int), said)


START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (lambda rows: rows, lambda rows: rows.astype(float)),
        (lambda rows: rows.tolist(), lambda rows: pl.Series(rows.astype(str))),
        (
            lambda rows: rows + 2**60,
            lambda rows: pd.Series(rows + 2**60, dtype="Int64"),
        ),
        (
            lambda rows: [UUID(int=int(row)) for row in rows],
            lambda rows: [str(UUID(int=int(row))) for row in rows],
        ),
        (
            lambda rows: [START + timedelta(seconds=int(row)) for row in rows],
            lambda rows: np.datetime64("2024-01-01", "ns") + 10**9 * rows,
        ),
        (lambda rows: rows.astype("S"), lambda rows: rows),
        (
            lambda rows: [(row, "a") for row in rows],
            lambda rows: pd.MultiIndex.from_product([rows, ["a"]]),
        ),
    ],
    ids=["floats", "text", "large", "uuid", "times", "bytes", "pairs"],
)
def test_an_id_is_recognised_after_a_change_of_type(first, again):
    rows = DAYS[0]
    monitor = RiskMonitor().update(TRUTH[rows], SAID[rows], ids=first(rows))
    dump = skops.io.dumps(monitor)
    monitor = skops.io.loads(dump, skops.io.get_untrusted_types(data=dump))
    assert monitor.update(TRUTH[rows], SAID[rows], ids=again(rows)).n_answers_ == 50


@pytest.mark.parametrize(
    ("index", "n_counted"),
    [
        (pd.RangeIndex(4), 8),
        (pd.Index(list("abcd")), 8),
        (pd.Index(list("abcd"), name="case"), 4),
        (pd.MultiIndex.from_product([[1, 2], ["x", "y"]], names=["who", "visit"]), 4),
    ],
)
def test_an_index_serves_as_the_ids_if_it_has_a_name(index, n_counted):
    log = pd.DataFrame({"p": 0.9, "truth": [1, 1, 0, 1], "said": 1}, index=index)
    monitor = RiskMonitor()
    model = pickle.loads(FITTED)
    for _ in range(2):
        monitor.update(log.truth, log.said.to_numpy())
        model.update(log[["p"]], log.truth.to_numpy(), [True] * 4)
    assert monitor.n_answers_ == model.history_.audits.sum() == n_counted


def test_the_first_label_stands_and_a_rejected_case_may_be_answered_later():
    monitor = RiskMonitor().update([1, 0], [1, -1], ids=["a", "b"])
    monitor.update([0, 0], [1, 1], ids=["a", "b"])
    assert (monitor.n_answers_, monitor.n_errors_) == (2, 1)


def test_groups_count_as_if_each_had_been_sent_once():
    once, daily = RiskMonitor(), RiskMonitor()
    for day, log in zip(DAYS, SENDINGS["the whole log"], strict=True):
        once.update(TRUTH[day], SAID[day], groups=day // 10)
        daily.update(TRUTH[log], SAID[log], groups=log // 10, ids=log)
    assert daily.evidence_ == pytest.approx(once.evidence_)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (np.arange(50), "do not name one case each"),  # They began again at 0.
        (np.full(50, "monday"), "'monday'.* do not name one case each"),
        ([None, *range(100, 149)], "have no id"),
        ([7], "ids has 1 entries for 50 rows"),
    ],
)
def test_ids_that_do_not_name_the_cases_are_refused_and_change_nothing(ids, message):
    def send(rows, ids):
        yield lambda: monitor.update(TRUTH[rows], SAID[rows], ids=ids)
        yield lambda: model.update(
            PROBA[rows, None], TRUTH[rows], SAID[rows] >= 0, ids=ids
        )

    monitor, model = RiskMonitor(), pickle.loads(FITTED)
    for update in send(DAYS[0], DAYS[0]):
        update()
    before = pickle.dumps((monitor, model))
    for update in send(DAYS[1], ids):
        with pytest.raises(ValueError, match=message):
            update()
    assert pickle.dumps((monitor, model)) == before


def test_the_last_100_000_are_remembered_and_a_longer_log_is_refused():
    rows = np.arange(110_000)
    monitor = RiskMonitor().update(TRUTH[rows], SAID[rows], ids=rows)
    model = pickle.loads(FITTED).update(PROBA[rows, None], TRUTH[rows], rows >= 0)
    assert len(pickle.dumps(monitor)) < 1_210_000
    assert len(pickle.dumps(model)) < 900_000  # The threshold's own rows take 85 kB.

    kept = rows[10_000:]
    monitor.update(TRUTH[kept], SAID[kept], ids=kept)
    model.update(PROBA[kept, None], TRUTH[kept], kept >= 0)
    assert monitor.n_answers_ == model.history_.audits.sum() == 110_000
    with pytest.raises(ValueError, match="only the last 100,000 are remembered"):
        monitor.update(TRUTH[rows], SAID[rows], ids=rows)
    with pytest.raises(ValueError, match="only the last 100,000 are remembered"):
        model.update(PROBA[rows, None], TRUTH[rows], rows >= 0)


def test_an_index_that_starts_again_cannot_silence_a_monitor_of_one_class():
    truth = pd.Series(1, index=pd.RangeIndex(50, name="row"))
    monitor = RiskMonitor().update(truth, truth)
    with pytest.raises(ValueError, match="do not name one case each"):
        monitor.update(truth, truth.mask(truth.index % 3 == 0, 0))
