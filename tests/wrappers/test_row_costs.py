"""Costs that differ by row, against brute force over the actions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RejectOptionClassifier,
    decide,
    metrics,
)
from skreject.plot import RiskCoverageDisplay
from tests.helpers import overlapping

OUTPUTS = PrecomputedClassifier(classes=[0, 1], columns="p")
RNG = np.random.default_rng(0)
LOANS = pd.DataFrame({"p": RNG.random(400), "amount": RNG.lognormal(7, 1, 400)})
DEFAULTS = (RNG.random(400) < LOANS["p"]).astype(int).to_numpy()


def review(X):
    return 50 + 0.02 * X["amount"]


def losses(X):
    return np.multiply.outer(np.asarray(X["amount"]), [[0, 0.2], [1, 0]])


def lender(**params):
    params = {"cost": review, "cost_matrix": losses} | params
    return RejectOptionClassifier(OUTPUTS, **params)


@given(st.integers(0, 10**6), st.integers(2, 4), st.booleans(), st.booleans())
def test_decisions_equal_brute_force(seed, n_classes, own_costs, own_matrices):
    # Whole numbers, so that ties are frequent and the comparison is exact.
    rng, n_rows = np.random.default_rng(seed), 40
    tenths = rng.multinomial(10, np.full(n_classes, 1 / n_classes), n_rows)
    costs = rng.integers(11, size=n_rows) if own_costs else np.full(n_rows, 4)
    matrices = np.tile(1 - np.eye(n_classes, dtype=int), (n_rows, 1, 1))
    matrices *= rng.integers(4, size=matrices.shape) if own_matrices else 1
    X = np.column_stack([tenths / 10, np.arange(n_rows)])
    model = RejectOptionClassifier(
        PrecomputedClassifier(classes=range(n_classes), columns=range(n_classes)),
        cost=(lambda X: costs[X[:, -1].astype(int)] / 10) if own_costs else 0.4,
        cost_matrix=(lambda X: matrices[X[:, -1].astype(int)])
        if own_matrices
        else None,
    )
    actions = np.array(
        [[*t @ m, c] for t, m, c in zip(tenths, matrices, costs, strict=True)]
    )
    best, least = actions.argmin(axis=1), actions[:, :-1].min(axis=1)
    assert_array_equal(model.fit(X).predict(X), np.where(best == n_classes, -1, best))
    expected = (costs - least) / 10 if own_costs else 1 - least / 10
    assert_allclose(model.score_samples(X), expected, atol=1e-9)


def test_score_metric_and_scorers_count_the_same_money():
    model = lender().fit(LOANS)
    said, amount = model.predict(LOANS), LOANS["amount"]
    lost = np.where(said == DEFAULTS, 0, np.where(said == 1, 0.2 * amount, amount))
    total = np.where(said == -1, review(LOANS), lost).mean()
    assert set(said) == {-1, 0, 1}
    assert 1 - model.score(LOANS, DEFAULTS) == pytest.approx(total)
    arrays = {"cost": review(LOANS), "cost_matrix": losses(LOANS).tolist()}
    assert metrics.rejection_risk(DEFAULTS, said, **arrays) == pytest.approx(total)
    # A model's functions see its own X, and a scorer's see what the scorer is given.
    cents = LOANS.assign(amount=100 * amount)
    to_dollars = FunctionTransformer(lambda X: X.assign(amount=X["amount"] / 100))
    piped = make_pipeline(to_dollars, lender()).fit(cents)
    own = metrics.make_rejection_scorer()
    assert own(piped, cents, DEFAULTS) == pytest.approx(-total)
    fixed = metrics.make_rejection_scorer(
        cost=lambda X: 5000 + 0.02 * X["amount"], cost_matrix=losses
    )
    assert fixed(piped, cents, DEFAULTS) == pytest.approx(-100 * total)


def test_a_cap_on_referrals_refers_where_review_saves_most():
    model = CoverageThresholdWrapper(lender(), coverage=0.9, random_state=0)
    accepted = decide(model.fit(LOANS, DEFAULTS), LOANS).accepted
    p = LOANS["p"]
    saving = np.minimum(p, 0.2 * (1 - p)) * LOANS["amount"] - review(LOANS)
    assert saving[~accepted].min() > saving[accepted].max()
    assert accepted.mean() == pytest.approx(0.9, abs=0.05)


def test_a_confidence_of_ones_own_meets_each_rows_cost():
    model = RejectOptionClassifier(
        OUTPUTS, cost=lambda X: X["amount"], confidence=lambda _, X: X["p"]
    )
    rows = pd.DataFrame({"p": [0.7, 0.7, 0.9], "amount": [0.3, 0.2, 0.2]})
    assert model.fit(rows).predict(rows).tolist() == [1, -1, 1]


def test_curves_under_a_cost_matrix_by_hand():
    rows = ["a", "b", "b", "a"], ["a", "a", "b", "b"], [4, 3, 2, 1]
    costs = {"cost_matrix": [[0, 2], [6, 0]]}  # The losses are 0, 6, 0 and 2.
    assert_allclose(metrics.risk_coverage_curve(*rows, **costs)[1], [0, 3, 2, 2])
    assert metrics.augrc(*rows, **costs) == pytest.approx((0.75 + 1.5 + 1.75) / 4)
    assert metrics.coverage_at_risk(*rows, risk=1.5, **costs) == pytest.approx(1 / 3)
    best = metrics.aurc(*rows[:2], [3, 1, 3, 2], **costs)
    excess = metrics.aurc(*rows, **costs) - best
    assert metrics.excess_aurc(*rows, **costs) == pytest.approx(excess)
    display = RiskCoverageDisplay.from_predictions(*rows, **costs)
    assert np.interp(0.75, *display.best_line_.get_data()) == pytest.approx(2 / 3)
    assert display.ax_.get_ylabel() == "Mean loss of an answer"


def test_scorer_and_display_take_a_function_for_a_curve():
    model = lender().fit(LOANS)
    decision = decide(model, LOANS)
    area = metrics.aurc(
        DEFAULTS, decision.label, decision.confidence, cost_matrix=losses(LOANS)
    )
    scorer = metrics.make_rejection_scorer("aurc", cost_matrix=losses)
    assert scorer(model, LOANS, DEFAULTS) == pytest.approx(-area)
    shown = RiskCoverageDisplay.from_estimator(
        model, LOANS, DEFAULTS, cost_matrix=losses
    )
    assert shown.aurc == pytest.approx(area)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cost": review(LOANS)}, "cost cannot be an array of rows"),
        ({"cost_matrix": losses(LOANS)}, "cost_matrix cannot be an array of rows"),
        ({"cost": lambda X: 5}, r"a number for each row: shape \(400,\)"),
        ({"cost": lambda X: review(X).mask(X.index == 7)}, "or infinite in rows 7\\."),
        ({"cost_matrix": lambda X: losses(X).T}, r"\[row, true, predicted\]"),
    ],
)
def test_bad_costs_are_refused_by_fit(params, message):
    with pytest.raises(ValueError, match=message):
        lender(**params).fit(LOANS)


def test_money_without_a_matrix_is_refused_and_so_are_functions_in_a_cascade():
    with pytest.raises(ValueError, match="above 1 in every row"):
        lender(cost_matrix=None).fit(LOANS)
    stage = RejectOptionClassifier(LogisticRegression(), cost_matrix=losses)
    with pytest.raises(ValueError, match="outside any cascade"):
        CascadeClassifier([("only", stage)]).fit(*overlapping())
