"""Label, look at the certificate, and label more."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide, plan_labels
from skreject.guarantee import _policy
from skreject.guarantee._theorem import pass_in_sequence
from skreject.guarantee.planning.next_round import Outlook
from tests.guarantee.helpers import (
    ANSWER,
    GROUP,
    OUTPUTS,
    POPULATION,
    SMOOTH,
    sample,
)
from tests.helpers import overlapping

pytestmark = pytest.mark.filterwarnings("ignore:No threshold")
POOL, LABELS = sample(8000)
SCORE = PrecomputedClassifier("score")


def wrapper(**params):
    return RiskThresholdWrapper(OUTPUTS, **params)


def fit(model, plan, X=POOL, y=LABELS):
    return model.fit(X[plan.rows], y[plan.rows], plan=plan)


def in_rounds(model, sizes, X=POOL, y=LABELS, max_labels=2000, seed=0):
    """Yield the plan of each round, once the model has had its labels."""
    plan = plan_labels(model, X, sizes[0], max_labels=max_labels, random_state=seed)
    for n in [*sizes[1:], None]:
        fit(model, plan, X, y)
        yield plan
        plan = n and plan.extend(model, n)


@pytest.fixture(scope="module")
def two_rounds():
    """The two plans, and the model as it was after the first."""
    model = wrapper()
    first = plan_labels(model, POOL, 200, max_labels=2000, random_state=0)
    return first, first.extend(fit(model, first), 300), model


@pytest.fixture
def restless(monkeypatch):
    """Each round takes a random cut-off, on which no proof may depend."""
    rng = np.random.default_rng(0)

    def any_cut_off(self, queue, n_labels):
        places = range(len(queue.cut_offs))
        return rng.choice([k for k in places if len(queue.waiting(k)) >= n_labels])

    monkeypatch.setattr(Outlook, "choose_cut_off", any_cut_off)


# The promise.


@pytest.mark.parametrize("bound", ["max_risk", "max_wrong"])
def test_who_stops_at_the_first_certificate_is_fooled_no_more_often(bound, restless):
    """Every threshold is bad here, or for wrong answers every one that answers half."""
    n_runs, n_fooled = 60, 0
    level = 0.2 if bound == "max_risk" else 0.1
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        X, y = rng.uniform(0.9, 1, 700), rng.random(700) > 0.201
        bounds = {"max_risk": None} | {bound: level}
        model = RiskThresholdWrapper(SCORE, confidence_level=0.7, **bounds)
        limit = np.inf if bound == "max_risk" else 0.95
        rounds = in_rounds(model, [30, 30, 60, 120], X, y, 240, seed)
        n_fooled += any(model.threshold_ < limit for _ in rounds)
    assert 3 < n_fooled <= binom.ppf(0.99, n_runs, 0.3)


def test_a_stream_is_the_same_whichever_rounds_have_labelled_it(restless, monkeypatch):
    seen, weighed = [], []

    def spy(self, streams, weights, *args):
        seen.append(streams)
        weighed.append(weights)
        return np.ones(len(streams))

    monkeypatch.setattr("skreject.guarantee._boundary.Boundary.p_values", spy)
    for sizes in [100, 200, 300, 400], [100, 700, 50, 50], [100, 10, 500, 900]:
        *_, plan = in_rounds(wrapper(), sizes, *distinct_rows())
    X, y = distinct_rows()
    rounds = plan._open_rounds()
    score = rounds.rating.stretched(1.0)
    wrong = (X[:, 0] != y)[rounds.rows]
    for place, candidate in enumerate(rounds.designs[0].candidates):
        whole = wrong[score >= candidate]
        for streams in seen:
            assert_array_equal(streams[place], whole[: len(streams[place])])
    assert max(map(len, seen[-1])) > 500
    assert (np.array(weighed) == weighed[0]).all()


def distinct_rows():
    X = POOL.copy()
    X[:, 1] -= 1e-4 * np.random.default_rng(0).random(len(X))
    return np.column_stack([X, np.arange(len(X))]), LABELS


@pytest.mark.parametrize(
    "params",
    [{}, {"by": 2}, {"max_risk": {0: 0.1, 1: 0.05}, "by": 2}],
    ids=str,
)
def test_every_round_spends_the_same_shares_of_delta(params, monkeypatch):
    spent = []

    def spy(p_values, shares):
        spent.append(shares)
        return pass_in_sequence(p_values, shares)

    monkeypatch.setattr(_policy, "pass_in_sequence", spy)
    list(in_rounds(wrapper(**params), [100, 400]))
    first, second = np.split(np.concatenate(spent), 2)
    assert_array_equal(first, second)
    assert first.sum() == pytest.approx(0.1)


def test_only_the_tuning_rows_shape_the_tests(two_rounds):
    first, _, _ = two_rounds
    X, _ = distinct_rows()
    plan = plan_labels(wrapper(), X, 200, max_labels=2000, random_state=0)
    X[plan._open_rounds().rows, 1] **= 0.9
    again = plan_labels(wrapper(), X, 200, max_labels=2000, random_state=0)
    assert len(again.rows) == len(first.rows)
    assert pickle.dumps(again._rounds["design_fields"]) == (
        pickle.dumps(plan._rounds["design_fields"])
    )


@pytest.mark.parametrize("answer", [0, 1])
def test_equal_rows_that_come_back_sorted_by_their_labels_gain_nothing(answer):
    X = np.tile([answer, 0.99], (3000, 1))
    y = np.full(3000, answer)
    model = wrapper()
    plan = plan_labels(model, X, 100, max_labels=1000, random_state=0)
    y[plan.rows[:5]] = 1 - answer
    plan = plan.extend(fit(model, plan, X, y), 900)
    y[plan.rows[-44:]] = 1 - answer
    assert not fit(model, plan, X, y).certified_


@pytest.mark.parametrize("bounds", [{}, {"max_risk": None, "max_wrong": 0.05}], ids=str)
def test_a_lucky_first_round_is_taken_back_if_later_labels_belie_it(bounds):
    X = np.column_stack([np.ones(3000), np.full(3000, 0.99)])
    model = wrapper(**bounds)
    plan = plan_labels(model, X, 200, max_labels=1000, random_state=0)
    y = np.isin(np.arange(3000), plan.rows).astype(int)
    assert fit(model, plan, X, y).coverage_ > 0.9
    plan = plan.extend(model, 300)
    y[plan.new_rows[::2]] = 1
    assert fit(model, plan, X, y).coverage_ < 0.3


def test_a_pool_that_was_cut_off_certifies_nothing_below_it():
    X = POOL[POOL[:, 1] > np.where(POOL[:, 2] == 1, 0.9, 0.8)]
    model = wrapper(by=2)
    list(in_rounds(model, [200, 800], X, X[:, 0], max_labels=1000))
    assert model.threshold_ == pytest.approx([0.8, 0.9], abs=0.005)
    assert (model.threshold_ > [0.8, 0.9]).all()


# What rounds gain.

POLICIES = [
    {},
    {"max_risk": {0: 0.05, 1: None}},
    {"by": 2, "veto": lambda X: X[:, 1] > 0.99},
    {"by": 2, "same_threshold": True},
    {"max_risk": None, "max_miss": {1: 0.05}},
    {"max_risk": None, "max_wrong": 0.03, "by": 2, "veto": lambda X: X[:, 1] > 0.99},
    {"max_risk": 0.08, "max_miss": {0: 0.05}, "max_wrong": 0.04},
]


@pytest.mark.parametrize("params", POLICIES, ids=range(len(POLICIES)))
def test_every_kind_of_bound_gains_from_rounds_and_holds(params):
    model = wrapper(**params)
    rounds = in_rounds(model, [20, 480, 1500])
    first, _, last = [model.coverage_ for _ in rounds]
    assert all(model.certificate_.certified)
    assert last > first + 0.2
    assert last == decide(model, POOL).accepted.mean()

    accepted = decide(model, POPULATION).accepted
    for line in pd.DataFrame(model.certificate_).itertuples():
        own = np.full(len(GROUP), line.subgroup is None) | (line.subgroup == GROUP)
        n_counted = own.sum()
        if line.bound == "max_risk":
            own &= accepted & ((line.label == ANSWER) | pd.isna(line.label))
            n_counted = own.sum()
        elif line.bound == "max_miss":
            n_counted = np.where(line.label == ANSWER, 1 - SMOOTH, SMOOTH)[own].sum()
            own &= line.label != ANSWER
        assert SMOOTH[own & accepted].sum() <= line.level * n_counted


@pytest.mark.parametrize(
    "bounds", [{"max_risk": 0.15}, {"max_risk": None, "max_wrong": 0.1}], ids=str
)
def test_the_forecast_of_a_later_round_is_right_if_the_model_is(bounds):
    gaps = []
    for seed in range(8):
        model = wrapper(by=2, **bounds)
        X, y = sample(8000, 1 - POPULATION[:, 1], seed)
        *_, plan = in_rounds(model, [400, 1600], X, y, seed=seed)
        gaps.append(plan.coverage - model.coverage_)
    assert abs(np.mean(gaps)) < 0.05


def test_a_wide_round_after_a_narrow_one_is_not_held_up_between_them(monkeypatch):
    monkeypatch.setattr(Outlook, "choose_cut_off", lambda _, q, n: len(q.cut_offs) - 1)
    model = wrapper()
    first, _ = in_rounds(model, [400, 450], y=POOL[:, 0].astype(int))
    assert POOL[first.rows, 1].min() > 0.9
    assert model.coverage_ > 0.99


def test_the_cut_off_rises_for_a_model_that_is_far_too_sure():
    rng = np.random.default_rng(0)
    place = rng.random(20_000)
    X = 1 - 0.01 * place
    y = rng.random(20_000) > np.where(place < 0.15, 0.005, 0.3)
    model = RiskThresholdWrapper(SCORE)
    first, _, last = in_rounds(model, [200, 300, 500], X, y)
    assert place[first.rows].max() > 0.9
    assert place[last.new_rows].max() < 0.3
    assert 0.12 < model.coverage_ < 0.18


@pytest.mark.parametrize("seed", [12, 34])
def test_rounds_stay_with_a_candidate_that_narrowly_fails_until_it_passes(seed):
    """In these draws one does, above many that would pass. Half of the pool is safe."""
    rng = np.random.default_rng(0)
    place = rng.random(20_000)
    y = rng.random(20_000) > np.where(place < 0.5, 0.07, 0.3)
    model = RiskThresholdWrapper(SCORE, max_risk=0.1)
    list(in_rounds(model, [200, *[300] * 6], 1 - 0.3 * place, y, seed=seed))
    assert model.coverage_ > 0.5


def test_the_cut_off_falls_for_a_model_that_is_too_modest():
    X = np.random.default_rng(0).uniform(0.8, 1, 20_000)
    model = RiskThresholdWrapper(SCORE)
    first, *_ = in_rounds(model, [200, 300, 500], X, np.ones(20_000, dtype=bool))
    assert X[first.rows].min() > 0.87
    assert model.coverage_ > 0.95


def test_later_rounds_are_too_narrow_to_call_a_confidence_useless(monkeypatch):
    monkeypatch.setattr(Outlook, "choose_cut_off", lambda *_: 15)
    rng = np.random.default_rng(0)
    X = np.append(rng.uniform(0.85, 0.86, 15_000), rng.uniform(0, 0.1, 15_000))
    y = rng.random(30_000) < X
    model = RiskThresholdWrapper(SCORE, max_risk=0.2)
    *_, plan = in_rounds(model, [100, 1900], X, y)
    assert model.coverage_ > 0
    with pytest.warns(UserWarning, match="looks useless"):
        PrecomputedClassifier("score").fit(X[plan.rows], y[plan.rows])


# The plan as an object.


def test_a_round_adds_its_new_rows_after_the_old(two_rounds):
    first, second, model = two_rounds
    assert_array_equal(first.new_rows, first.rows)
    assert_array_equal(second.rows, np.append(first.rows, second.new_rows))
    assert len(set(second.rows)) == 500
    assert_array_equal(first.extend(model, 300).rows, second.rows)
    assert repr(second) == (
        "LabelPlan(500 rows, 300 of them new, max_labels=2000, "
        f"coverage={second.coverage:.2f}, chance={second.chance:.2f})"
    )
    assert "every round, up to 2000 labels" in repr(fit(wrapper(), second).certificate_)


def through_skops(value):
    stored = skops.io.dumps(value)
    return skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))


@pytest.mark.parametrize(
    "store", [lambda x: pickle.loads(pickle.dumps(x)), through_skops]
)
def test_a_plan_and_its_model_may_be_stored_between_rounds(store, two_rounds):
    first, second, model = two_rounds
    plan = store(store(first).extend(store(model), 300))
    assert_array_equal(plan.rows, second.rows)
    assert fit(wrapper(), plan).threshold_ == fit(wrapper(), second).threshold_ < np.inf


def test_the_rows_may_come_back_in_any_order(two_rounds):
    _, plan, _ = two_rounds
    expected = fit(wrapper(), plan)
    rows = plan.rows[np.argsort(POOL[plan.rows, 0] != LABELS[plan.rows])]
    model = wrapper().fit(POOL[rows], LABELS[rows], plan=plan)
    assert model.certificate_ == expected.certificate_
    assert_array_equal(plan.extend(model, 100).rows, plan.extend(expected, 100).rows)


def test_a_model_that_trained_itself_certifies_in_rounds():
    X, y = overlapping(5000)
    X = pd.DataFrame(X, columns=list("abcd"))
    y = np.array(["no", "yes"])[y]
    model = RiskThresholdWrapper(LogisticRegression(), max_risk=0.15).fit(
        X[:600], y[:600]
    )
    pool, y = X[600:], y[600:]
    plan = plan_labels(model, pool, 50, max_labels=1000, random_state=0)
    plan = plan.extend(
        model.certify(pool.iloc[plan.rows], y[plan.rows], plan=plan), 900
    )
    said = model.certify(pool.iloc[plan.rows], y[plan.rows], plan=plan).predict(pool)
    assert model.coverage_ == (said != "reject").mean() > 0.2
    assert (said != y)[said != "reject"].mean() < 0.15


def test_a_small_pool_runs_out():
    model = wrapper()
    _, plan = in_rounds(model, [100, 900], POOL[:400], LABELS[:400])
    assert len(plan.rows) == 350
    with pytest.raises(ValueError, match="every row that it can draw"):
        plan.extend(model, 1)


# What is refused.


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_counted_label_cannot_change(is_shuffled):
    X, y = distinct_rows()
    model = wrapper()
    first, plan = in_rounds(model, [200, 300], X, y)
    before = model.certificate_
    changed = y.copy()
    changed[first.rows[7]] ^= 1
    rows = np.sort(plan.rows) if is_shuffled else plan.rows
    with pytest.raises(ValueError, match=rf"positions {first.rows[7]},.*as it was"):
        model.fit(X[rows], changed[rows], plan=plan)
    assert model.certificate_ is before


def test_nor_can_a_round_be_fitted_again_with_its_errors_corrected():
    model = wrapper()
    answers = POOL[:, 0].astype(int)
    y = answers ^ (np.arange(len(POOL)) % 20 == 0)
    (plan,) = in_rounds(model, [200], y=y)
    assert not fit(model, plan, y=y).certified_
    with pytest.raises(ValueError, match="labels have changed since"):
        fit(model, plan, y=answers)
    assert len(plan.extend(model, 10).rows) == 210


@pytest.mark.filterwarnings("ignore:The answers agree")
def test_labels_in_another_coding_may_be_mended():
    model = wrapper()
    (plan,) = in_rounds(model, [200], y=LABELS + 1)
    assert fit(model, plan).threshold_ == fit(wrapper(), plan).threshold_


def test_nor_can_it_hide_among_equal_rows():
    X = np.random.default_rng(0).choice([0.9, 0.99], 3000)
    y = np.arange(3000) % 5 > 0
    model = RiskThresholdWrapper(SCORE)
    first, plan = in_rounds(model, [100, 300], X, y)
    y[first.rows[~y[first.rows]][0]] = True
    with pytest.raises(ValueError, match="1 rows of earlier rounds"):
        fit(model, plan, X, y)


def test_the_plan_and_all_its_rows_are_needed(two_rounds):
    first, plan, model = two_rounds
    with pytest.raises(ValueError, match=r"Pass all 500 at the positions plan\.rows"):
        model.fit(POOL[plan.new_rows], LABELS[plan.new_rows], plan=plan)
    X, y = distinct_rows()
    model = wrapper()
    first = plan_labels(model, X, 200, max_labels=2000, random_state=0)
    for rows in first.rows, first.extend(fit(model, first, X, y), 300).rows:
        for method in model.fit, model.certify:
            with pytest.raises(ValueError, match="with plan=plan"):
                method(X[rows], y[rows])


def test_what_cannot_be_extended(two_rounds):
    first, second, model = two_rounds
    single = plan_labels(wrapper(), POOL, 200, random_state=0)
    for plan, other, n, message in [
        (single, fit(wrapper(), single), 100, "max_labels=...) can"),
        (second, model, 100, "First pass them to its fit"),
        (first, wrapper(), 100, "First pass them to its fit"),
        (first, fit(wrapper(), single), 100, "First pass them to its fit"),
        (first, fit(wrapper(), second), 100, "a later round of 500 rows"),
        (first, model, 1801, "at most 1800"),
        (first, model, 0, "n must be"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            plan.extend(other, n)


@pytest.mark.parametrize("max_labels", [199, 20_001, 500.0])
def test_max_labels_has_limits(max_labels):
    with pytest.raises(ValueError, match="max_labels must be"):
        plan_labels(wrapper(), POOL, 200, max_labels=max_labels)
