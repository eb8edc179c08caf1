"""The solvers against each other, and against the primal solved on its own."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from skreject import DoubleHingeSVM, KernelRejectionSVM
from skreject._utils.threads import run_serially
from skreject.svm import _ascent
from skreject.svm._features import FeatureSpace
from skreject.svm._problem import Loss, Problem
from skreject.svm._trend import Trend
from tests.helpers import overlapping
from tests.svm.helpers import needs_cvxopt, wide

X, y = overlapping(100)
X = X / 2 + np.random.default_rng(0).normal(size=X.shape) / 2
X_NEW = overlapping(50, seed=1)[0] / 2
SIGNS, WEIGHTS = 2.0 * y - 1, np.random.default_rng(0).uniform(0.2, 3, len(y))
SETTINGS = [
    {},
    {"theta": 0.05},
    {"theta": 0.45, "C": 1},
    {"kernel": "linear"},
    {"kernel": "linear", "fit_intercept": False},
    {"kernel": "poly", "coef0": 1, "degree": 2},
    {"kernel": laplacian_kernel},
    {"gamma": 2.0, "fit_intercept": False},
    {"n_components": 20, "random_state": 0},
]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "model",
    [machine(**s) for machine in (KernelRejectionSVM, DoubleHingeSVM) for s in SETTINGS]
    + [KernelRejectionSVM(C=30, C_gate=2), KernelRejectionSVM(C=1, C_gate=20)],
    ids=lambda model: repr(model).split(" at 0x")[0],
)
@needs_cvxopt
def test_both_solvers_agree(model, weights):
    results = []
    for solver in "cvxopt", "cd":
        model.set_params(solver=solver, tol=1e-9).fit(X, y, weights)
        assert model.dual_gap_ <= 1e-9
        results.append(
            (
                model.objective_,
                model.decision_function(X_NEW),
                model.score_samples(X_NEW),
            )
        )
    reference, compiled = results
    assert compiled[0] == pytest.approx(reference[0], rel=1e-6)
    assert_allclose(compiled[1:], reference[1:], atol=1e-3)


def solve_primal(features, pieces, Cs):
    """Minimise over weight vectors and one slack a row. A piece is (offset, slopes)."""
    import cvxopt

    n_rows, n_weights = len(features), features.shape[1] * len(Cs)
    curvature = np.concatenate(
        [np.repeat(1 / np.array(Cs), features.shape[1]), np.zeros(n_rows)]
    )
    G = [
        np.hstack([*(slope[:, None] * features for slope in slopes), -np.eye(n_rows)])
        for _, slopes in pieces
    ]
    h = [np.full(n_rows, -float(offset)) for offset, _ in pieces]
    arguments = (
        np.diag(curvature),
        np.append(np.zeros(n_weights), WEIGHTS),
        np.vstack(G),
        np.concatenate(h),
    )
    options = {"show_progress": False, "reltol": 1e-9, "abstol": 1e-9}
    result = cvxopt.solvers.qp(*map(cvxopt.matrix, arguments), options=options)
    vectors = np.array(result["x"])[:n_weights].reshape(len(Cs), -1)
    return result["primal objective"], vectors @ features.T


@needs_cvxopt
def test_against_the_primal():
    spectrum, directions = np.linalg.eigh(rbf_kernel(X, gamma=0.5) + 1)
    features, one = directions * np.sqrt(spectrum.clip(min=0)), np.ones(len(y))
    settings = {"theta": 0.3, "C": 5, "gamma": 0.5, "tol": 1e-9}

    pieces = [
        (1, [-SIGNS / 2, one / 2]),
        (0.3, [0 * one, -0.3 / 0.4 * one]),
        (0, [0 * one] * 2),
    ]
    objective, (h, g) = solve_primal(features, pieces, [5, 2])
    model = KernelRejectionSVM(C_gate=2, **settings).fit(X, y, WEIGHTS)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert_allclose(
        [model.decision_function(X), model.score_samples(X)], [h, g], atol=1e-3
    )
    assert model.predict(X).tolist() == np.where(g > 0, h > 0, -1).tolist()

    pieces = [(1, [-SIGNS]), (1, [-SIGNS * 0.7 / 0.3]), (0, [0 * one])]
    objective, (f,) = solve_primal(features, pieces, [5])
    model = DoubleHingeSVM(**settings).fit(X, y, WEIGHTS)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert_allclose(model.decision_function(X), f, atol=1e-3)
    assert model.predict(X).tolist() == np.where(abs(f) > 0.5, f > 0, -1).tolist()


@given(
    st.integers(0, 10**6),
    st.integers(2, 40),
    st.floats(0.02, 0.48),
    st.floats(0.1, 30),
    st.floats(0.1, 30),
    st.booleans(),
)
def test_alpha_is_feasible_and_the_gap_is_true(seed, n_rows, theta, C, C_gate, warm):
    rng = np.random.default_rng(seed)
    F = rng.normal(size=(n_rows, 3)).round()
    signs, s = rng.choice([-1.0, 1.0], n_rows), rng.uniform(0.1, 2, n_rows)
    problem = Problem(Loss.rejection(theta, C, C_gate), signs, s)
    space = FeatureSpace(F, 1.0, run_serially)
    limits = {"tol": 1e-4, "max_iter": 10_000, "seed": seed}
    solve = partial(
        _ascent.solve, space=space, trend=Trend.find(space, n_rows), **limits
    )
    other = Problem(Loss.rejection(0.5 - theta, C_gate, C), signs[::-1], s)
    solution = solve(problem, start=solve(other) if warm else None)
    (a, b), K, beta = solution.alpha.T, F @ F.T + 1, 1 / (1 - 2 * theta)
    assert solution.alpha.min() >= 0
    assert (a + b <= s * (1 + 1e-12)).all()
    u, w = C * signs * a / 2, C_gate * (theta * beta * b - a / 2)
    dual = (a + theta * b).sum() - u @ K @ u / (2 * C) - w @ K @ w / (2 * C_gate)
    u, w = solution.coef.T
    h, g = K @ u, K @ w
    loss = np.max([1 + (g - signs * h) / 2, theta * (1 - beta * g), 0 * g], axis=0)
    primal = s @ loss + u @ h / (2 * C) + w @ g / (2 * C_gate)
    assert solution.objective == pytest.approx(primal, rel=1e-9)
    assert solution.gap == pytest.approx((primal - dual) / primal, abs=1e-9)
    assert solution.gap <= 1e-4


@pytest.mark.parametrize(
    ("n_columns", "settings"),
    [
        (4, {}),
        (4, {"cache_size": 1}),
        (80, {}),
        (80, {"cache_size": 1}),
        (80, {"cache_size": 8}),
        (400, {"gamma": 0.05}),
        (4, {"gamma": 1e-4, "cache_size": 4}),
    ],
    ids=[
        "fused",
        "tiny cache",
        "coarse block",
        "part of a block",
        "a block that just fits",
        "all rows in the block",
        "flat",
    ],
)
def test_a_large_fit_reports_its_true_objective(n_columns, settings):
    rows, labels = overlapping(3100)
    rows = np.tile(rows, n_columns // 4)
    model = KernelRejectionSVM(**settings).fit(rows, labels)
    h, g = model.decision_function(rows), model.score_samples(rows)
    loss = np.max(
        [1 + (g - (2 * labels - 1) * h) / 2, 0.2 * (1 - g / 0.6), 0 * g], axis=0
    ).sum()
    u, w = model._functions.coef.T
    assert model.objective_ == pytest.approx(
        loss + (u @ h[model.support_] + w @ g[model.support_]) / (2 * model.C_),
        rel=1e-9,
    )
    tight = KernelRejectionSVM(tol=1e-5, gamma=model.gamma).fit(rows, labels).objective_
    assert (
        model.objective_ * (1 - model.dual_gap_)
        <= tight
        <= model.objective_
        <= tight * 1.0011
    )


@pytest.mark.parametrize("machine", [KernelRejectionSVM, DoubleHingeSVM])
@pytest.mark.parametrize(("n_columns", "C"), [(80, 10), (300, 1), (80, 1e4)])
@needs_cvxopt
def test_coarse_values_lead_to_the_optimum_of_cvxopt(machine, n_columns, C):
    rows, labels = wide(300, n_columns=n_columns)
    reference = machine(C=C, solver="cvxopt", tol=1e-9).fit(rows, labels)
    model = machine(C=C, tol=1e-8).fit(rows, labels)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-7)
    found = model.decision_function(rows)
    assert_allclose(found, reference.decision_function(rows), atol=2e-3)


def test_coarse_values_do_not_prolong_a_fit_at_a_large_C():
    rows, labels = wide(1500)
    K = rbf_kernel(rows, gamma=0.02)
    exact = KernelRejectionSVM(C=1000, kernel="precomputed").fit(K, labels)
    model = KernelRejectionSVM(C=1000, gamma=0.02).fit(rows, labels)
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-3)
    assert model.n_iter_ <= exact.n_iter_ + 4
