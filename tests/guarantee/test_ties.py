"""A guarantee may split a level of confidence by the hashes of the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)
from tests.helpers import overlapping
from tests.serve.helpers import in_process, records

pytestmark = pytest.mark.filterwarnings("ignore:No threshold")
STATED = PrecomputedClassifier("score", columns="confidence")
# The sure level is safe, and a third of the other takes the risk to 5%.
SHARES = [0.3, 0.7]
ERRORS = np.array([0.0, 0.115])
BOUNDS = [{}, {"max_risk": None, "max_wrong": 0.027}]


def draw(n_rows, seed=0, levels=(0.95, 0.8), first_id=0):
    """Return rows, whether each answer is right, and the chance that it is not."""
    rng = np.random.default_rng(seed)
    level = rng.choice(2, n_rows, p=SHARES)
    ids = first_id + np.arange(n_rows)
    X = pd.DataFrame({"id": ids, "confidence": np.array(levels)[level]})
    return X, rng.random(n_rows) >= ERRORS[level], ERRORS[level]


def splitting(**params):
    return RiskThresholdWrapper(STATED, tie_break="hash", **params)


def is_broken(model, accepted, errors):
    limit = model.max_wrong or model.max_risk * accepted.mean()
    return (errors * accepted).mean() > limit


@pytest.mark.parametrize("bounds", BOUNDS, ids=str)
def test_the_bound_holds_on_new_rows_with_more_coverage(bounds):
    new, _, errors = draw(20_000, seed=999, first_id=10**6)
    n_runs, n_broken, coverage = 30, 0, 0
    for seed in range(n_runs):
        X, y, _ = draw(1500, seed, first_id=2000 * seed)
        model = splitting(**bounds).fit(X, y)
        accepted = decide(model, new).accepted
        n_broken += is_broken(model, accepted, errors)
        coverage += accepted.mean() / n_runs
    assert n_broken <= binom.ppf(0.99, n_runs, 0.1)
    whole = RiskThresholdWrapper(STATED, **bounds).fit(X, y)
    assert whole.coverage_ < 0.33 < 0.42 < coverage


@pytest.mark.parametrize(
    "levels", [(0.95, 0.8), (1.0, 0.9999), (5, 4), (0, -1), (1, 0), (1e-8, 0.123455e-8)]
)
def test_a_level_of_any_size_is_split_alike_in_either_precision(levels):
    X, y, _ = draw(4000, levels=levels)
    model = splitting().fit(X, y)
    assert model.threshold_ == pytest.approx(levels[1], abs=1e-5 * abs(levels[0] or 1))
    assert 0.15 < model.tie_proba_ == model.certificate_.tie_proba[0] < 0.4
    accepted = decide(model, X).accepted
    is_tied = X.confidence == levels[1]
    assert accepted[is_tied].mean() == pytest.approx(model.tie_proba_, abs=0.03)
    assert accepted[~is_tied].all()
    single = X.astype({"confidence": "float32"})
    assert_array_equal(decide(model, single).accepted, accepted)


def test_a_row_gets_one_answer_in_any_batch_and_copy():
    X, y, _ = draw(4000)
    model = splitting().fit(X, y)
    assert f"({model.tie_proba_:.0%} of ties)" in repr(model.certificate_)
    copy = pickle.loads(pickle.dumps(model))
    alone = [decide(copy, X[k : k + 1]).accepted[0] for k in range(40)]
    assert_array_equal(alone, decide(model, X).accepted[:40])


@pytest.mark.parametrize("name", [int, "case {}".format, lambda k: 2**62 + k])
def test_the_server_answers_just_the_rows_that_were_certified(name):
    X, y, _ = draw(3000)
    X["id"] = X["id"].map(name)
    model = splitting().fit(X, y, unlabelled=draw(999, 1)[0].assign(id=name(-1)))
    post = in_process(pickle.loads(pickle.dumps(model)))
    served = pd.DataFrame(post(records(X.iloc[:, ::-1]))[1]).accepted
    assert_array_equal(served, decide(model, X).accepted)
    (line,) = post.get("/model")[1]["certificate"]
    assert (served.sum(), (served & ~y).sum()) == (line["rows"], line["errors"])
    assert 0.1 < line["tie_proba"] < 0.5


@pytest.mark.parametrize("first_id", [10**9, 1_800_000_000_000])
@pytest.mark.parametrize(
    "model", [splitting(), CoverageThresholdWrapper(STATED, coverage=0.5)], ids=range(2)
)
def test_large_ids_in_a_row_get_coins_of_their_own(model, first_id):
    model = clone(model).fit(*draw(4000)[:2])
    X, _, _ = draw(2000, first_id=first_id)
    accepted = decide(model, X).accepted[X.confidence == 0.8]
    assert accepted.mean() == pytest.approx(model.tie_proba_, abs=0.04)


@pytest.mark.parametrize("max_labels", [None, 3000])
def test_a_plan_draws_from_a_part_of_a_level(max_labels):
    X, y, errors = draw(20_000)
    model = splitting()
    plan = plan_labels(model, X, 400, max_labels=max_labels, random_state=0)
    model.fit(X.iloc[plan.rows], y[plan.rows], plan=plan)
    if max_labels:
        plan = plan.extend(model, 2000)
        model.fit(X.iloc[plan.rows], y[plan.rows], plan=plan)
        assert model.coverage_ > 0.4
    accepted = decide(model, X).accepted
    assert model.coverage_ == accepted.mean() > 0
    assert not is_broken(model, accepted, errors)
    with pytest.raises(ValueError, match="setting of tie_break"):
        RiskThresholdWrapper(STATED).fit(X.iloc[plan.rows], y[plan.rows], plan=plan)


def test_a_tree_answers_a_part_of_a_leaf():
    X, y = overlapping(8000)
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = RiskThresholdWrapper(stump, max_risk=None, max_wrong=0.05).fit(X, y)
    assert model.coverage_ == 0
    model.set_params(tie_break="hash").fit(X, y)
    X, y = overlapping(8000, seed=1)
    said = decide(model, X)
    assert 0.03 < (said.accepted & (said.label != y)).mean() < 0.05


def test_an_audit_of_the_answers_does_not_open_the_rest_of_the_level():
    model = splitting().fit(*draw(4000)[:2])
    X, _, _ = draw(4000, seed=1, first_id=4000)
    audit = X[decide(model, X).accepted]
    all_right = np.ones(len(audit), dtype=bool)
    for again in clone(model).fit(audit, all_right), pickle.loads(pickle.dumps(model)):
        again.certify(audit.assign(), all_right)
        assert again.tie_proba_ == pytest.approx(model.tie_proba_, abs=0.01)
    with pytest.raises(ValueError, match="same by and tie_break"):
        model.set_params(tie_break="accept").certify(audit, all_right)


@pytest.mark.parametrize("max_labels", [None, 2000])
def test_nor_does_a_plan_on_the_answered_rows(max_labels):
    before = splitting().fit(*draw(4000, levels=(0.99, 0.98))[:2])
    X, _, _ = draw(9000, seed=1, levels=(0.99, 0.98), first_id=4000)
    pool = X[decide(before, X).accepted]
    model = splitting()
    plan = plan_labels(model, pool, 500, max_labels=max_labels, random_state=0)
    model.fit(pool.iloc[plan.rows], np.ones(500, dtype=bool), plan=plan)
    assert before.tie_proba_ - 0.05 < model.tie_proba_ <= before.tie_proba_


def test_bare_scores_and_placeholder_ids_are_refused():
    X, y, _ = draw(500)
    bare = RiskThresholdWrapper(PrecomputedClassifier("score"), tie_break="hash")
    for model, rows in (bare, X.confidence), (splitting(), X.assign(id=0)):
        with pytest.raises(ValueError, match="a column of ids"):
            model.fit(rows, y)
        with pytest.raises(ValueError, match="a column of ids"):
            plan_labels(model, rows, 100)
    with pytest.raises(ValueError, match="a column of ids"):
        splitting().fit(X, y).certify(X.assign(id="new"), y)
