import pickle
from collections import deque

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skreject import AdaptiveThresholdWrapper, PrecomputedClassifier, decide
from tests.helpers import column, frozen_echo, name, overlapping
from tests.monitoring.helpers import fitted, stream


def run(model, batches):
    """Audit all rows at once, and return the answers and errors of each batch."""
    counts = []
    for X, y in batches:
        decision = decide(model, X)
        model.update(X, y, decision.accepted)
        errors = decision.accepted & (decision.label != y)
        counts.append((decision.accepted.sum(), errors.sum()))
    return np.array(counts).T


def test_the_debt_by_hand():
    model = fitted(max_risk=0.1)
    assert model.debt_ == 0
    X = column(0.9, 0.9, 0.1, 0.6, 0.99)
    assert model.update(X, [1, 0, 1, 0, 1], [True, True, True, False, True]) is model
    assert model.debt_ == pytest.approx(2 - 0.1 * 4)
    expected = {"audits": [5], "answers": [4], "errors": [2], "debt": [1.6]}
    assert pd.DataFrame(model.history_).to_dict("list") == expected


@pytest.mark.parametrize("seed", range(5))
def test_the_first_threshold_against_brute_force(seed):
    X, y = stream(90, np.random.default_rng(seed), strength=0.6)
    X = 0.98 * X.round(1) + 0.012
    model = AdaptiveThresholdWrapper(frozen_echo(), max_risk=0.2).fit(X, y)
    sureness = np.maximum(X[:, 0], 1 - X[:, 0])
    wrong = (X[:, 0] > 0.5) != y
    weight = 0.5 ** (np.arange(90)[::-1] / 100)
    levels = np.unique(sureness)
    answered = weight * (sureness >= levels[:, None])
    risks = answered @ wrong / answered.sum(axis=1)
    # Without the credit that it wants, it aims at 7/15 of the bound. But it answers a
    # quarter of the weight that the bound itself allows.
    kept = answered.sum(axis=1) >= answered[risks <= 0.2].sum(axis=1).max() / 4
    lowest = levels[risks <= 0.2 * 7 / 15].min(initial=levels[kept].max())
    assert_array_equal(decide(model, X).accepted, sureness >= lowest)


@pytest.mark.filterwarnings("ignore:A debt of")
@settings(max_examples=30, deadline=None)
@given(
    sizes=st.lists(st.integers(1, 400), min_size=1, max_size=4),
    delay=st.integers(0, 14),
    max_risk=st.sampled_from([0.01, 0.1, 0.4]),
    allowance=st.sampled_from([0.5, 5, 30]),
    half_life=st.sampled_from([1, 100, 5000]),
    malice=st.sampled_from([0.05, 0.3, 1]),
    refits=st.booleans(),
)
def test_an_adversary_cannot_pass_the_limit(
    sizes, delay, max_risk, allowance, half_life, malice, refits
):
    """It errs only where it gets an answer, and lures the wrapper with right ones."""
    rng = np.random.default_rng(0)
    sure = column(*np.linspace(0.5, 1, 50) + 1e-3).clip(max=1), np.ones(50, dtype=int)
    model = AdaptiveThresholdWrapper(
        frozen_echo(), max_risk=max_risk, allowance=allowance, half_life=half_life
    ).fit(*sure)
    waiting = deque()
    most_under_way = n_rejected = excess = least_net = 0
    for now in range(70):
        X = rng.uniform(0.51, 1, (sizes[now % len(sizes)], 1))
        answered = model.predict(X) != -1
        wrong = answered & (rng.random(len(X)) < malice) & (now > 10)
        waiting.append((X, 1 - wrong, answered))
        most_under_way = max(most_under_way, sum(a.sum() for *_, a in waiting))
        if len(waiting) > delay:
            X, y, answered = waiting.popleft()
            model.update(X, y, answered)
            excess += np.sum(y == 0) - max_risk * answered.sum()
            n_rejected += np.sum(~answered)
        if refits and now % 9 == 0:
            model.fit(*sure)

        net = excess - model.forgiven_
        least_net = min(least_net, net)
        assert net - 1e-6 <= model.debt_ < allowance + most_under_way
        assert model.forgiven_ <= max_risk / 5 * n_rejected + 1e-6
        assert net - least_net < 2 * allowance + most_under_way


def test_it_stops_at_the_allowance_however_good_the_latest_rows_are():
    model = fitted(allowance=3)
    X, y = column(*[0.99] * 404), [0] * 4 + [1] * 400
    model.update(X[:4], y[:4], [True] * 4)
    assert model.threshold_ == np.inf
    model.update(X[4:54], y[4:54], [False] * 50)
    assert model.debt_ >= 3
    assert set(model.predict(column(0, 1, 0.99))) == {-1}


def test_it_starts_again_after_a_bad_spell_and_forgives_nothing_during_one():
    rng = np.random.default_rng(1)
    model = fitted()
    answers, _ = run(model, (stream(100, rng, strength=-1) for _ in range(40)))
    assert answers[5:].sum() < 5
    assert model.forgiven_ < 0.1
    assert model.debt_ > 0.7 * 30
    answers, errors = run(model, (stream(50, rng) for _ in range(400)))
    assert answers[300:].mean() > 0.5 * 50
    assert errors.sum() < 0.05 * answers.sum()


def test_a_good_year_does_not_pay_for_a_bad_one():
    X = column(*[0.99] * 5000)
    model = fitted().update(X, [1] * 5000, [True] * 5000)
    assert model.debt_ == -30


@pytest.mark.parametrize(("size", "n_batches"), [(30, 400), (1000, 30)])
def test_without_drift_it_is_close_to_the_best_fixed_threshold(size, n_batches):
    rng = np.random.default_rng(2)
    chance_of_error = np.sort(expit(-np.abs(rng.normal(0, 3, 200_000))))
    best = np.mean(np.cumsum(chance_of_error - 0.05) <= 0)
    answers, errors = run(fitted(), (stream(size, rng) for _ in range(n_batches)))
    assert answers.mean() / size > 0.85 * best
    assert errors.sum() / answers.sum() < 0.05


@pytest.mark.parametrize(
    "classifier",
    [
        DecisionTreeClassifier(max_depth=4, random_state=0),
        KNeighborsClassifier(9),
        RandomForestClassifier(8, min_samples_leaf=5, random_state=0),
    ],
    ids=name,
)
def test_real_models_under_drift(classifier):
    def batches():
        for now in range(100):
            X, y = overlapping(80, seed=now + 1)
            noise = np.random.default_rng(now).normal(size=X.shape)
            yield (X + noise[::-1] * min(now / 30, 1.2)).astype(np.float32), y

    model = AdaptiveThresholdWrapper(classifier, max_risk=0.12).fit(*overlapping(1500))
    X, y = map(np.concatenate, zip(*batches(), strict=True))
    fixed = decide(model, X[4000:])  # The drift is complete by then.
    wrong = fixed.label != y[4000:]
    assert wrong[fixed.accepted].mean() > 1.1 * 0.12
    sets = (fixed.confidence >= level for level in np.unique(fixed.confidence))
    best = max((s.mean() for s in sets if wrong[s].mean() <= 0.1), default=0)
    answers, errors = run(model, batches())
    assert errors.sum() / answers.sum() < 1.1 * 0.12
    assert answers[50:].mean() / 80 >= 0.9 * best
    assert answers[:10].mean() / 80 > 0.7  # It is saving up its credit.


def test_probabilities_that_round_to_one_are_still_told_apart():
    rng = np.random.default_rng(0)
    logit = rng.normal(0, 3, 2000)
    y = (rng.random(2000) < expit(logit)).astype(int)
    X = np.sign(logit) * (50 + 10 * np.abs(logit))
    model = AdaptiveThresholdWrapper(PrecomputedClassifier("logits"))
    answers, errors = run(model.fit(X[:1000], y[:1000]), [(X[1000:], y[1000:])])
    assert 400 < answers < 700
    assert errors / answers < 0.07


def test_fit_holds_out_the_last_rows():
    X, y = overlapping(1000)
    model = AdaptiveThresholdWrapper(LogisticRegression()).fit(X, y)
    expected = LogisticRegression().fit(X[:700], y[:700])
    assert_array_equal(model.estimator_.coef_, expected.coef_)


def test_a_newer_classifier_inherits_the_debt_and_a_clone_does_not():
    model = fitted().update(column(*[0.99] * 40), [0] * 40, [True] * 40)
    X, y = stream(1000, np.random.default_rng(3))
    with pytest.warns(UserWarning, match="A debt of 38.0 is left"):
        model.set_params(estimator=LogisticRegression()).fit(X, y)
    assert (model.debt_, model.threshold_) == (38, np.inf)
    assert model.history_.errors.tolist() == [40]
    assert clone(model).fit(X, y).debt_ == 0


def test_late_audits_are_charged_with_the_answers_that_were_given():
    X = column(0.99, 0.99, 0.6)
    model = fitted().update(X, [1, 1, 0], [True, True, False], y_pred=[0, 1, -1])
    assert model.debt_ == pytest.approx(1 - 2 * 0.05)


def is_exact_half(X):
    return X[:, 0] == 0.5


def test_vetoed_rows_neither_set_the_threshold_nor_are_forgiven():
    model = fitted(veto=is_exact_half).update(column(0.99), [0], [True])
    debt, threshold = model.debt_, model.threshold_
    model.update(column(*[0.5] * 50), [1] * 50, [False] * 50)
    assert (model.debt_, model.threshold_) == (debt, threshold)
    model.update(column(*[0.5] * 2000), [1] * 2000, [False] * 2000)
    assert model.predict(column(0.5)) == -1


def test_a_stored_model_goes_on_alike_and_predict_changes_nothing():
    rng = np.random.default_rng(4)
    batches = [stream(40, rng, strength=0.6) for _ in range(20)]
    model = fitted()
    run(model, batches[:10])
    before = pickle.dumps(model)
    model.predict(batches[0][0])
    assert pickle.dumps(model) == before
    dump = skops.io.dumps(model)
    twins = (
        pickle.loads(before),
        skops.io.loads(dump, skops.io.get_untrusted_types(data=dump)),
    )
    expected = run(model, batches[10:])
    for twin in twins:
        assert_array_equal(run(twin, batches[10:]), expected)
        assert twin.debt_ == model.debt_


def test_its_size_is_bounded_and_its_history_loses_no_audit():
    rng = np.random.default_rng(5)
    model = fitted()
    size = len(pickle.dumps(model)) + 8 * 301 * 200  # It remembers each audit.
    totals, debts = 0, []
    for _ in range(301):
        totals += run(model, [stream(200, rng)])[:, 0]
        debts.append(model.debt_)
    assert len(pickle.dumps(model)) < size + 10_000
    history = model.history_
    assert history.audits.tolist() == [800] * 75 + [200]
    assert [history.answers.sum(), history.errors.sum()] == totals.tolist()
    assert_array_equal(history.debt, np.maximum.reduceat(debts, range(0, 301, 4)))


@pytest.mark.parametrize(
    "hold", [list, pd.Series, pl.Series, lambda a: pd.Series(a, dtype="boolean")]
)
def test_a_mask_may_come_in_any_container(hold):
    model = fitted().update(column(0.9, 0.9), pd.Series([0, 0]), hold([True, False]))
    assert model.debt_ == 0.95


def test_a_day_without_audits_changes_nothing():
    model = fitted()
    assert pickle.dumps(model) == pickle.dumps(model.update(np.zeros((0, 1)), [], []))


@pytest.mark.parametrize(
    ("y", "answered", "y_pred", "message"),
    [
        ([1, 1], [1, 0], None, "must be True or False"),
        ([1, 1], [True, None], None, "must be True or False"),
        ([1, 1], [True], None, "1 entries for 2 rows"),
        ([1, np.nan], [True, False], None, "no true label in rows 1"),
        ([1, -1], [True, False], None, "no true label in rows 1"),
        (["1", "0"], [True, False], None, "cannot be compared"),
        ([1, 1], [True, False], [-1, 1], "no answer in rows 0"),
    ],
)
def test_a_bad_audit_is_refused_and_changes_nothing(y, answered, y_pred, message):
    model = fitted()
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.update(column(0.9, 0.6), y, answered, y_pred=y_pred)
    assert pickle.dumps(model) == before


def test_a_new_label_is_an_error_and_warns():
    with pytest.warns(UserWarning, match="y holds 7"):
        assert fitted().update(column(0.99), [7], [True]).debt_ == 0.95


def test_update_needs_a_fit():
    with pytest.raises(NotFittedError):
        AdaptiveThresholdWrapper(frozen_echo()).update(column(0.9), [1], [True])


def test_a_useless_classifier_warns():
    with pytest.warns(UserWarning, match="No threshold meets max_risk=0.05"):
        AdaptiveThresholdWrapper(frozen_echo()).fit(column(0.9, 0.9), [0, 1])


def test_the_threshold_is_the_one_in_force_when_the_scores_outgrow_those_of_fit():
    rng = np.random.default_rng(0)
    model = AdaptiveThresholdWrapper(PrecomputedClassifier("score"), allowance=3000)
    scores = rng.random(1000)
    model.fit(scores, rng.random(1000) < 0.5 + scores)
    for _ in range(3):
        scores = rng.uniform(0, 3, 500)
        model.update(scores, scores > 1.4, decide(model, scores).accepted)
    grid = np.linspace(0.005, 2.995, 300)
    assert 1.1 < model.threshold_ < 1.6
    assert_array_equal(decide(model, grid).accepted, grid >= model.threshold_)


def test_a_model_that_meets_the_bound_but_not_half_of_it_is_not_shut_out():
    rng = np.random.default_rng(0)

    def batch(n_rows):
        return rng.uniform(0.6, 0.9, (n_rows, 1)), 1 * (rng.random(n_rows) > 0.07)

    model = AdaptiveThresholdWrapper(frozen_echo(), max_risk=0.1, half_life=400)
    answers, errors = run(model.fit(*batch(1000)), (batch(100) for _ in range(100)))
    assert answers[50:].mean() > 80
    assert errors.sum() < 0.1 * answers.sum()
