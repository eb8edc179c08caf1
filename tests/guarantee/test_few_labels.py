"""Unlabelled rows and planned labels shape a test, and never take it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_array_equal
from scipy.stats import binom, kstest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide, plan_labels
from skreject.guarantee import _certify
from tests.helpers import name, overlapping

pytestmark = pytest.mark.filterwarnings("ignore:No threshold")
OUTPUTS = PrecomputedClassifier("label", classes=[0, 1], columns=[0, 1])


def draw(n_rows, seed=0):
    """Rows of an answer, a true confidence and a subgroup, with their labels."""
    rng = np.random.default_rng(seed)
    answer, subgroup = rng.integers(2, size=(2, n_rows))
    error = 0.45 * rng.random(n_rows) ** 2
    y = answer ^ (rng.random(n_rows) < error)
    return np.column_stack([answer, 1 - error, subgroup]), y


POOL, LABELS = draw(6000)


def wrapper(**params):
    return RiskThresholdWrapper(OUTPUTS, **{"random_state": 0} | params)


@pytest.fixture(scope="module")
def plan():
    return plan_labels(wrapper(), POOL, 300, random_state=0)


@pytest.fixture
def designs(monkeypatch):
    """What the planner made, for each fit."""
    made = []

    def spy(*args):
        result = design_tests(*args)
        made.append([(d.budget, [*d.candidates], [*d.shares]) for d in result])
        return result

    design_tests = _certify.design_tests
    monkeypatch.setattr(_certify, "design_tests", spy)
    return made


# The promise. A row's place u is uniform, and its confidence falls in u.

GRID = (np.arange(2000) + 0.5) / 2000
STATED = {
    "right": lambda u: 1 - 0.2 * u**2,
    "useless": lambda u: 1 - 1e-9 * u,
    "backwards": lambda u: 1 - 0.2 * u**2,
}
MODES = {
    "unlabelled": {},
    "plan": {},
    "plan, wrong answers": {"max_risk": None, "max_wrong": 0.03},
    "unlabelled, same threshold": {"by": 1, "same_threshold": True},
}


@pytest.mark.filterwarnings("ignore:The confidence")
@pytest.mark.parametrize("forecast", STATED)
@pytest.mark.parametrize("mode", MODES)
def test_the_bound_holds_whatever_the_forecast(mode, forecast):
    def rows(u):
        return np.column_stack([STATED[forecast](u), np.arange(len(u)) % 2])

    def error_rate(u):
        if forecast == "backwards":  # The risk only just stays above the bound.
            return 0.0505 + 0.02 * (1 - u)
        return 0.2 * u**2 if forecast == "right" else np.where(u < 0.6, 0.01, 0.15)

    n_runs, broken, answered = 30, 0, 0
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        u = rng.random(1700 if "plan" in mode else 900)
        X, y = rows(u), rng.random(len(u)) >= error_rate(u)
        outputs = PrecomputedClassifier("score", columns=0)
        model = RiskThresholdWrapper(outputs, **MODES[mode])
        if "plan" in mode:
            plan = plan_labels(model, X, 500, random_state=seed)
            model.fit(X[plan.rows], y[plan.rows], plan=plan)
        else:
            model.fit(X[:500], y[:500], unlabelled=X[500:])
        accepted = decide(model, rows(GRID)).accepted
        limit = model.max_wrong or 0.05 * accepted.mean()
        broken += (error_rate(GRID) * accepted).mean() > limit
        answered += accepted.any()
    assert answered > 0 or forecast == "backwards"
    assert broken <= binom.ppf(0.99, n_runs, 0.1)


@pytest.mark.parametrize("params", [{}, {"max_miss": {1: 0.1}, "by": 2}], ids=str)
def test_the_labelled_rows_do_not_reach_the_design(params, designs):
    X, y = draw(400, seed=1)
    other = np.column_stack([X[:, 0], X[::-1, 1] ** 2, X[:, 2]])
    model = wrapper(**params).fit(X, y, unlabelled=POOL)
    model.certify(other, X[:, 0], unlabelled=POOL).certify(other, X[:, 0])
    assert designs[0] == designs[1] == designs[2]
    model.certify(X, y, unlabelled=POOL[:100])
    assert designs[0] != designs[3]


def test_nor_do_the_labels_of_a_plan(plan, designs):
    for y in LABELS[plan.rows], POOL[plan.rows, 0]:
        wrapper().fit(POOL[plan.rows], y, plan=plan)
    assert designs[0] == designs[1]


def test_a_plan_is_shaped_only_by_rows_that_it_could_not_have_drawn(plan):
    is_tuning = np.isin(POOL[:, 1], plan._tuning["columns"]["score"])
    is_tuning |= POOL[:, 1] > 0.999  # These are stretched, and so not recognised.
    assert not (is_tuning & (POOL[:, 1] <= 0.999))[plan.rows].any()
    changed = POOL.copy()
    changed[~is_tuning, 1] **= 0.7
    again = plan_labels(wrapper(), changed, 300, random_state=0)
    assert (again._cut_off, again.coverage) == (plan._cut_off, plan.coverage)


def test_a_plan_draws_evenly_from_above_its_cut_off(plan):
    above = POOL[POOL[:, 1] >= plan._cut_off, 1]
    assert len(set(plan.rows)) == 300 < len(above) < 0.8 * len(POOL)
    assert kstest(POOL[plan.rows, 1], above).pvalue > 0.01


def test_no_threshold_is_below_the_cut_off_even_if_every_label_agrees(plan):
    X = POOL[plan.rows]
    model = wrapper().fit(X, X[:, 0], plan=plan)
    assert model.threshold_ == pytest.approx(X[:, 1].min(), abs=2e-6)
    assert model.threshold_ >= plan._cut_off


@pytest.mark.parametrize("params", [{"max_miss": {1: 0.1}}, {"max_wrong": 0.05}])
def test_a_bound_on_all_rows_draws_from_all_rows(params):
    model = wrapper(veto=lambda X: X[:, 2] == 1, **params)
    plan = plan_labels(model, POOL, 600, random_state=0)
    assert kstest(POOL[plan.rows, 1], POOL[:, 1]).pvalue > 0.01
    assert 0.4 < POOL[plan.rows, 2].mean() < 0.6


# What they gain.


def test_a_plan_certifies_more_and_about_what_it_forecasts():
    def coverage(X, rng, **arguments):
        y = X[:, 0] != (rng.random(len(X)) > X[:, 1])
        return wrapper().fit(X, y.astype(int), **arguments).accept_proba(POOL).mean()

    results = []
    for seed in range(12):
        X, _ = draw(4000, seed)
        rng = np.random.default_rng(100 + seed)
        plan = plan_labels(wrapper(), X, 200, random_state=seed)
        for rows in np.split(X[:2000], 10):
            planned = coverage(X[plan.rows], rng, plan=plan)
            results.append([coverage(rows, rng), planned, plan.coverage, plan.chance])
    alone, planned, foreseen, chance = np.transpose(results)
    assert planned.mean() > alone.mean() + 0.05
    # Three standard errors of 120 runs.
    assert foreseen.mean() == pytest.approx(planned.mean(), abs=0.06)
    assert chance.mean() == pytest.approx((planned > 0).mean(), abs=0.12)


def test_every_labelled_row_certifies():
    X = POOL[:45]
    model = wrapper().fit(X, X[:, 0], unlabelled=draw(40, seed=1)[0])
    assert (model.certificate_.rows, model.coverage_) == ([45], 1)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_risk": {0: 0.05, 1: None}},
        {"by": 2, "veto": lambda X: X[:, 1] > 0.999},
        {"by": lambda X: X[:, 2] > 0, "same_threshold": True},
        {"max_risk": None, "max_miss": {1: 0.05}},
        {"max_risk": 0.1, "max_wrong": 0.02},
    ],
    ids=range(6),
)
def test_the_coverage_and_its_forecast_speak_of_the_pool(params):
    model = wrapper(**params)
    plan = plan_labels(model, POOL, 1000, random_state=0)
    assert not hasattr(model, "classes_")
    model.fit(POOL[plan.rows], LABELS[plan.rows], plan=plan)
    accepted = decide(model, POOL).accepted
    assert model.coverage_ == accepted.mean() == pytest.approx(plan.coverage, abs=0.13)
    if model.certificate_.label == [None]:
        assert model.certificate_.coverage == [model.coverage_]


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        KNeighborsClassifier(7),
        DecisionTreeClassifier(max_depth=3, random_state=0),
    ],
    ids=name,
)
def test_a_fitted_model_plans_and_certifies_days_later(classifier):
    X, y = overlapping(5000)
    X = X.astype(np.float32)
    model = RiskThresholdWrapper(classifier, max_risk=0.25, random_state=0)
    model.fit(X[:600], y[:600], unlabelled=X[600:1000])
    pool, y = X[1000:], y[1000:]
    plan = plan_labels(model, pool, 400, random_state=0)
    model, plan = pickle.loads(pickle.dumps((model, plan)))
    with pytest.raises(ValueError, match=r"Call certify\(X, y, plan=plan\)"):
        model.fit(pool[plan.rows], y[plan.rows], plan=plan)
    said = model.certify(pool[plan.rows], y[plan.rows], plan=plan).predict(pool)
    assert model.coverage_ == (said != -1).mean() > 0.2
    assert (said != y)[said != -1].mean() < 0.25


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_the_rows_may_come_back_in_any_order_and_library(library, plan):
    y = np.where(POOL[:, 1] > 0.9, POOL[:, 0], LABELS)
    expected = wrapper().fit(POOL[plan.rows], y[plan.rows], plan=plan)
    columns = ["answer", "confidence", "subgroup"]
    pool = pd.DataFrame(POOL, columns=columns, index=np.arange(6000)[::-1])
    again = plan_labels(wrapper(), pool, 300, random_state=0)
    assert_array_equal(again.rows, plan.rows)
    rows = np.sort(plan.rows)
    X = library(dict(zip(columns, POOL[rows].T, strict=True)))
    model = wrapper().fit(X, y[rows], plan=again)
    assert model.threshold_ == expected.threshold_ < np.inf


def test_a_plan_and_its_model_go_through_skops(plan):
    X, y = POOL[plan.rows], POOL[plan.rows, 0]
    model = wrapper().fit(X, y, plan=plan)
    stored = skops.io.dumps((model, plan))
    trusted = skops.io.get_untrusted_types(data=stored)
    copy, plan = skops.io.loads(stored, trusted=trusted)
    assert copy.certify(X, y, plan=plan).coverage_ == model.coverage_ > 0


def test_a_forecast_without_probabilities_says_so(plan):
    guess = plan_labels(wrapper(), POOL * [1, 50, 1], 300, random_state=0)
    assert (plan.from_probabilities, guess.from_probabilities) == (True, False)
    assert "guessed" in repr(guess)


def test_too_few_labels_forecast_nothing():
    plan = plan_labels(wrapper(), POOL, 44)
    assert (len(plan.rows), plan.coverage, plan.chance) == (44, 0, 0)


# What is refused.


def test_other_rows_than_the_plans_are_refused(plan):
    spare = np.setdiff1d(np.arange(1000), plan.rows)[:2]
    for rows, message in [
        (plan.rows[:-1], "has 300 rows, but X has 299"),
        (np.append(plan.rows[2:], spare), "2 rows of X are not among"),
        (np.append(plan.rows[1:], plan.rows[1]), "repeats some"),
    ]:
        with pytest.raises(ValueError, match=message):
            wrapper().fit(POOL[rows], LABELS[rows], plan=plan)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_risk": 0.1}, "setting of max_risk"),
        ({"max_wrong": 0.1}, "setting of max_wrong"),
        ({"max_miss": {1: 0.1}}, "setting of max_miss"),
        ({"confidence_level": 0.8}, "setting of confidence_level"),
        ({"by": 2}, "setting of by"),
        ({"confidence": lambda _, X: X[:, 2]}, "now get another confidence"),
        ({"veto": lambda X: X[:, 2] == 1}, "now get another confidence"),
    ],
)
def test_so_is_another_model(params, message, plan):
    with pytest.raises(ValueError, match=message):
        wrapper(**params).fit(POOL[plan.rows], LABELS[plan.rows], plan=plan)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": np.arange(300)}, "plan and groups"),
        ({"unlabelled": POOL}, "plan and unlabelled"),
        ({"plan": np.arange(300)}, "what plan_labels returned"),
    ],
)
def test_a_refusal_leaves_the_old_certificate(arguments, message, plan):
    model = wrapper().fit(POOL, LABELS)
    before = str(model.certificate_)
    for fit in model.fit, model.certify:
        with pytest.raises(ValueError, match=message):
            fit(POOL[plan.rows], LABELS[plan.rows], **{"plan": plan} | arguments)
    assert str(model.certificate_) == before


@pytest.mark.parametrize(
    ("model", "n", "error", "message"),
    [
        (wrapper(), 5990, ValueError, "at least 6020 rows"),
        (wrapper(), 0.1, ValueError, "n must be"),
        (OUTPUTS, 100, ValueError, "must be a RiskThresholdWrapper"),
        (wrapper(veto=lambda X: X[:, 1] > 0), 100, ValueError, "veto rejects"),
        (RiskThresholdWrapper(LogisticRegression()), 100, NotFittedError, "Fit it"),
    ],
)
def test_a_plan_that_cannot_be_made(model, n, error, message):
    with pytest.raises(error, match=message):
        plan_labels(model, POOL, n)


def test_labelled_rows_among_the_unlabelled_are_left_out(designs):
    X, y = POOL[:300], LABELS[:300]
    wrapper().fit(X, y, unlabelled=POOL[300:])
    with pytest.warns(UserWarning, match="repeats 300 rows of X"):
        wrapper().fit(X, y, unlabelled=POOL)
    assert designs[0] == designs[1]
    with pytest.raises(ValueError, match="holds only rows of X"):
        wrapper().fit(X, y, unlabelled=X)


def test_rows_that_repeat_by_chance_are_not():
    X = POOL.round(2)
    assert wrapper().fit(X[:900], LABELS[:900], unlabelled=X[900:]).certified_


@pytest.mark.parametrize("unlabelled", [POOL[:0], POOL[:, :2], POOL * [1, np.nan, 1]])
def test_bad_unlabelled_rows_are_named(unlabelled):
    with pytest.raises(ValueError, match="This is about unlabelled"):
        wrapper().fit(*draw(300, seed=1), unlabelled=unlabelled)


def test_a_frozen_model_rates_each_row_once():
    seen = []

    class Spy(LogisticRegression):
        def predict_proba(self, X):
            seen.append(len(X))
            return super().predict_proba(X)

    X, y = overlapping(3000)
    model = RiskThresholdWrapper(FrozenEstimator(Spy().fit(X, y)), max_risk=0.3)
    clone(model).fit(X[:300], y[:300], unlabelled=X[300:])
    plan_labels(model, X, 300)
    assert seen == [2700, 300, 3000]


def test_a_plan_draws_the_same_rows_if_one_score_lies_above_all_the_tuning_rows():
    rng = np.random.default_rng(0)
    scores = np.r_[1 - rng.uniform(1e-6, 1e-4, 2000), np.full(1000, 0.1)]
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), max_risk=0.02)
    plan = plan_labels(model, scores, 200, random_state=0)
    scores[plan.rows[0]] = 3.0
    assert plan_labels(model, scores, 200, random_state=0).rows.tolist() == (
        plan.rows.tolist()
    )
