import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from skreject import DoubleHingeSVM, KernelRejectionSVM, decide
from tests.helpers import overlapping
from tests.svm.helpers import needs_cvxopt

X, y = overlapping(150)
X3, y3 = overlapping(150, n_classes=3)


def svm(**params):
    return KernelRejectionSVM(**{"gamma": 0.2, "tol": 1e-8} | params)


def functions(model, X):
    return np.column_stack([model.decision_function(X), model.score_samples(X)])


def test_one_vs_rest():
    model = svm().fit(X3, y3)
    binary = [svm(C=model.C_).fit(X3, y3 == k) for k in range(3)]
    h, g = np.stack([functions(one, X3) for one in binary]).T
    assert_allclose(model.decision_function(X3), h, atol=2e-3)
    label = decide(model, X3).label
    assert_array_equal(label, model.decision_function(X3).argmax(axis=1))
    assert_allclose(
        model.score_samples(X3), np.minimum(h, g)[np.arange(len(h)), label], atol=2e-3
    )
    assert model.objective_ == pytest.approx(sum(one.objective_ for one in binary))


@pytest.mark.parametrize("gamma", ["scale", "median"])
def test_whole_weights_are_repeated_rows(gamma):
    counts = np.arange(len(y)) % 3
    weighted = svm(gamma=gamma, class_weight={1: 2}).fit(X, y, counts)
    repeated = svm(gamma=gamma, class_weight={1: 2}).fit(
        X.repeat(counts, axis=0), y.repeat(counts)
    )
    assert_allclose(functions(weighted, X), functions(repeated, X), atol=2e-3)
    assert counts[weighted.support_].all()


def test_class_weight_multiplies_the_weights():
    labels = X[:, 0] > 1.5
    weights = len(labels) / (2 * np.bincount(labels))[labels.astype(int)]
    balanced = svm(class_weight="balanced").fit(X, labels)
    assert balanced.objective_ == pytest.approx(
        svm().fit(X, labels, weights).objective_
    )


def test_named_gammas():
    expected = {
        "scale": 1 / (4 * X.var()),
        "auto": 1 / 4,
        "median": 1 / np.median(pdist(X) ** 2),
    }
    for gamma, value in expected.items():
        assert svm(gamma=gamma, tol=0.1).fit(X, y).gamma_ == pytest.approx(value)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_kernels_are_scikit_learns(kernel):
    params = {"gamma": 0.2, "degree": 3, "coef0": 0.5}
    K = pairwise_kernels(X, metric=kernel, filter_params=True, **params)
    weights = np.arange(len(y)) % 4
    named = svm(kernel=kernel, C=1, **params).fit(X, y, weights)
    given = svm(kernel="precomputed", C=1).fit(K, y, weights)
    assert_allclose(functions(given, K[:40]), functions(named, X[:40]), atol=2e-3)


def test_cross_validation_slices_a_precomputed_kernel():
    assert (
        cross_val_score(
            KernelRejectionSVM(kernel="precomputed"), X @ X.T, y, cv=2
        ).min()
        > 0.85
    )


def memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = {
    "constant columns": lambda X, _: np.hstack([X, np.zeros((len(X), 2))]),
    "float32": lambda X, _: X.astype(np.float32),
    "memory map": memory_map,
    "fortran": lambda X, _: np.asfortranarray(X),
    "sparse": lambda X, _: sparse.csc_matrix(X),
    "wide and sparse": lambda X, _: sparse.hstack(
        [sparse.csr_array((len(X), 5000)), X]
    ),
}


@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "linear"}, {"n_components": 30, "random_state": 0}],
    ids=str,
)
@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_x_does_not_matter(form, settings, tmp_path):
    rows = np.vstack([np.zeros((3, 4)), X[3:]])
    plain = functions(svm(**settings).fit(rows, y), rows)
    other = FORMS[form](rows, tmp_path)
    assert_allclose(functions(svm(**settings).fit(other, y), other), plain, atol=3e-3)


@pytest.mark.parametrize("gamma", ["scale", "median"])
def test_gamma_of_wide_sparse_rows(gamma):
    cells = np.random.default_rng(0).random((2, len(y), 400))
    wide = sparse.csr_array(cells[0] * (cells[1] < 0.02))
    models = [svm(gamma=gamma, tol=0.1).fit(rows, y) for rows in (wide, wide.toarray())]
    assert models[0].gamma_ == pytest.approx(models[1].gamma_)
    assert_allclose(functions(models[0], wide.toarray()), functions(models[0], wide))


def test_rbf_ignores_a_huge_offset_and_a_wild_row():
    plain = functions(svm().fit(X, y), X)
    assert_allclose(functions(svm().fit(X + 1e9, y), X + 1e9), plain, atol=3e-3)
    far, wild = X.copy(), X.copy()
    far[0], wild[0] = 50, 1e10
    assert_allclose(
        functions(svm().fit(wild, y), wild),
        functions(svm().fit(far, y), far),
        atol=3e-3,
    )


def test_degenerate_rows():
    assert svm().fit(X[:, 3:], y).score(X[:, 3:], y) > 0.85
    for kernel in "rbf", "linear":
        model = svm(kernel=kernel, gamma="median", fit_intercept=False).fit(0 * X, y)
        assert set(model.predict(0 * X)) == {-1}


@pytest.mark.parametrize("solver", ["cd", pytest.param("cvxopt", marks=needs_cvxopt)])
@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        ("linear", X * 1e8),
        ("linear", X * 1e6),
        ("poly", 1e3 * X + 5e3),
        ("poly", X * 1e150),
    ],
    ids=range(4),
)
def test_hopeless_scales_are_named(kernel, rows, solver):
    with pytest.raises(ValueError, match="Scaling X"):
        svm(kernel=kernel, solver=solver).fit(rows, y)


def test_a_stalled_fit_warns_and_names_scaling():
    with pytest.warns(ConvergenceWarning, match="stalled.*Scaling X"):
        svm(kernel="linear", tol=1e-3).fit(X * 1e4, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_slow_fit_on_unscaled_rows_says_so_early_and_once(form):
    rows, labels = load_wine(return_X_y=True)
    rows = form(np.hstack([rows, np.zeros((len(rows), 300))]))
    model = DoubleHingeSVM(kernel="linear")
    with pytest.warns(ConvergenceWarning, match="column 12 of X spans 1.4e") as caught:
        model.fit(rows, labels)
    assert len(caught) == 1
    assert model.n_iter_ > 40
    assert model.dual_gap_ <= model.tol


def test_a_slow_fit_on_scaled_rows_is_not_blamed_on_their_scale():
    with warnings.catch_warnings(action="error"):
        assert DoubleHingeSVM(C=1e4).fit(*overlapping(600)).n_iter_ > 20


@pytest.mark.parametrize("machine", [KernelRejectionSVM, DoubleHingeSVM])
@needs_cvxopt
def test_a_nearly_constant_kernel_takes_few_steps(machine):
    settings = {"C": 1e4, "gamma": 1e-4}
    model = machine(max_iter=40, **settings).fit(X, y)
    reference = machine(solver="cvxopt", tol=1e-5, **settings).fit(X, y)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1.1e-3)


@needs_cvxopt
def test_an_indefinite_kernel_is_named():
    with pytest.warns(ConvergenceWarning, match="indefinite"):
        KernelRejectionSVM(kernel="sigmoid").fit(X, y)
    with pytest.raises(ValueError, match="indefinite"):
        KernelRejectionSVM(kernel="sigmoid", solver="cvxopt").fit(X, y)


def test_max_iter_warns_and_leaves_a_usable_model():
    with pytest.warns(ConvergenceWarning, match="reached max_iter after 2 steps"):
        model = svm(max_iter=2).fit(X, y)
    assert model.dual_gap_ > model.tol
    assert model.score(X, y) > 0.9


def test_a_row_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="overflows on rows 1"):
        svm(kernel="poly", tol=0.1).fit(X, y).predict([[0, 0, 0, 0], [1e200] * 4])


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"theta": 0.7}, X, "theta must be between 0 and 0.5, got 0.7. At 0.5 or more"),
        ({"cost": 0.5}, X, "cost must be between 0 and 0.5"),
        ({"kernel": "precomputed"}, X, "must be square"),
        ({"kernel": "precomputed"}, X @ X3.T, "not symmetric"),
        ({"kernel": lambda A, B: A}, X, "a value for each pair"),
        pytest.param(
            {"solver": "cvxopt"},
            np.tile(X, (30, 1)),
            "solver='cd' solves the same",
            marks=needs_cvxopt,
        ),
        ({"n_components": 20_000}, np.tile(X, (200, 1)), "at most 10000"),
    ],
)
def test_refusals(params, rows, message):
    with pytest.raises(ValueError, match=message):
        svm(**params).fit(rows, np.resize(y, len(rows)))


@needs_cvxopt
def test_cvxopts_global_options_are_left_alone(capsys):
    import cvxopt

    svm(solver="cvxopt", tol=1e-3).fit(X, y)
    assert cvxopt.solvers.options == {}
    assert capsys.readouterr().out == ""


def test_more_components_approach_the_exact_fit():
    objectives = [
        svm(n_components=k, random_state=0).fit(X, y).objective_
        for k in (5, 20, 149, 999)
    ]
    assert objectives[0] > objectives[1] > objectives[2]
    assert objectives[2:] == pytest.approx([svm().fit(X, y).objective_] * 2, rel=1e-4)


@pytest.mark.parametrize(
    "settings", [{"kernel": "linear"}, {"n_components": 20}, {"cache_size": 4}], ids=str
)
def test_memory_is_far_below_that_of_the_kernel_matrix(settings):
    rows, labels = overlapping(6000)
    model = KernelRejectionSVM(**settings)
    clone(model).fit(rows[:3000], labels[:3000])
    tracemalloc.start()
    model.fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(rows) ** 2 / 6
    assert len(pickle.dumps(model)) < 80 * len(model.support_) + 5000


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (2, {}),
        (5, {}),
        (3, {"cache_size": 3}),
        (3, {"kernel": "linear"}),
        (3, {"kernel": "poly", "C": 1}),
        (3, {"kernel": "poly", "C": 1, "cache_size": 10}),
    ],
    ids=str,
)
def test_threads_do_not_change_the_result(n_classes, settings):
    rows, labels = overlapping(2200, n_classes)
    rows = scale(rows)
    models = (KernelRejectionSVM(n_jobs=n, **settings) for n in (1, 3))
    one, two = (model.fit(rows, labels) for model in models)
    assert_array_equal(one.score_samples(rows), two.score_samples(rows))


@pytest.mark.parametrize("data", [(X, y), (X3, y3)], ids=["two", "three"])
def test_verbose_shows_the_gap(capsys, data):
    KernelRejectionSVM().fit(*data)
    assert capsys.readouterr().err == ""
    model = KernelRejectionSVM(verbose=1).fit(*data)
    assert f"gap={model.dual_gap_:.1e}" in capsys.readouterr().err


@pytest.mark.parametrize("width", [4, 400])
def test_duplicate_sparse_entries_are_summed(width):
    dense = np.hstack([X, np.zeros((len(X), width - 4))])
    whole = sparse.csr_array(dense)
    halves = sparse.csr_array(
        (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr),
        dense.shape,
    )
    model = svm().fit(halves, y)
    assert_allclose(functions(model, halves), functions(model, dense), atol=1e-9)
    assert_allclose(functions(model, dense), functions(svm().fit(whole, y), dense))
    assert halves.nnz == 2 * whole.nnz
