"""Fused and stored kernel values, and predictions, against scikit-learn's kernel."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from skreject import DoubleHingeSVM, KernelRejectionSVM, KernelRejectionSVMCV, decide
from skreject._utils.threads import run_serially
from skreject.svm._block import Block
from skreject.svm._fused import FusedPairs
from skreject.svm._kernels import Kernel, Pairs
from skreject.svm._stored import StoredPairs
from tests.helpers import name, overlapping, run_python
from tests.svm.helpers import wide


def fused(X, gamma, dtype):
    return FusedPairs.among(Kernel.for_rows(X, "rbf", gamma, 3, 0), X, dtype)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 5e-7), (np.float64, 4e-15)])
def test_the_compiled_exponential(dtype, rtol):
    x = np.append(np.linspace(-59, 0.1, 9998), [-1e4, -1e30]).astype(dtype)
    left = np.column_stack([0 * x, x, 0 * x + 1])
    pairs = FusedPairs(None, left, np.array([[0, 1, 0]], dtype))
    found = pairs.product(range(len(x)), range(1), np.ones((1, 1)), run_serially)
    assert_allclose(found[:, 0], np.exp2(x.astype(float)), rtol=rtol, atol=1e-18)


@pytest.mark.parametrize("kind", ["float32", "float64", "stored", "fortran"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "width"),
    [(1, 1, 1), (5, 0, 2), (33, 401, 7), (7, 64, 3), (70, 1088, 64)],
)
def test_products_and_blocks(kind, n_rows, n_columns, width):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(1100, width)), rng.normal(size=(n_columns, 3))
    rows, columns = rng.permutation(1100)[:n_rows], rng.permutation(1100)[:n_columns]
    K, dtype = rbf_kernel(X, gamma=0.5 / width), kind if "float" in kind else float
    stored = {"stored": K, "fortran": np.asfortranarray(K)}
    pairs = (
        StoredPairs(stored[kind]) if kind in stored else fused(X, 0.5 / width, dtype)
    )
    expected, atol = K[np.ix_(rows, columns)], 1e-4 if kind == "float32" else 1e-12
    product = pairs.product(rows, columns, coef, run_serially)
    assert_allclose(product, expected @ coef, atol=atol)
    block = pairs.fill(np.empty(expected.shape, dtype), rows, columns, run_serially, 1)
    assert_allclose(block, expected + 1, atol=atol)


def test_narrower_processors_give_the_same_fit(tmp_path):
    code = (
        "from tests.helpers import *\n"
        "model = KernelRejectionSVM(tol=1e-7).fit(*overlapping())\n"
        "print(model.objective_, model.score_samples(overlapping(40_000)[0]).sum())"
    )
    env = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    model = KernelRejectionSVM(tol=1e-7).fit(*overlapping())
    expected = model.objective_, model.score_samples(overlapping(40_000)[0]).sum()
    found = np.array(run_python(code, env=env).stdout.split(), float)
    assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("machine", [KernelRejectionSVM, DoubleHingeSVM])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_large_batch_and_single_rows_agree_even_at_a_boundary(machine, n_classes):
    X, y = overlapping(600, n_classes)
    model = machine().fit(X, y)
    # Bisection brings each pair within 1e-7 of a change of answer.
    low, high = (overlapping(100, n_classes, seed)[0] for seed in (1, 2))
    for _ in range(25):
        middle = (low + high) / 2
        same = (model.predict(middle) == model.predict(low))[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    rows = np.vstack([low, high, [[1e200] * 4], overlapping(40_000, n_classes, 3)[0]])
    singles = [decide(model, row[None]) for row in rows[:201]]
    batch = decide(model, rows)
    assert_array_equal(batch.accepted[:201], [one.accepted[0] for one in singles])
    assert_allclose(
        batch.confidence[:201], [one.confidence[0] for one in singles], atol=1e-11
    )
    functions = model._functions
    K = rbf_kernel(rows[201:3000], X[model.support_], gamma=model.gamma_)
    h = (K @ functions.coef + functions.intercept)[:, : 1 if n_classes == 2 else 3]
    assert_allclose(model.decision_function(rows)[201:3000], h.squeeze(), atol=1e-10)


@pytest.mark.parametrize("n_rows", [1, 40_000])
def test_a_row_too_large_to_compute_with_is_refused_in_any_batch(n_rows):
    model, rows = (
        KernelRejectionSVM(gamma=2).fit(*overlapping()),
        overlapping(n_rows)[0],
    )
    rows[0] = 1e308
    with pytest.raises(ValueError, match="overflows on rows 0"):
        model.predict(rows)


@pytest.mark.parametrize("cache_size", [0.001, 0.002, 0.004])
def test_a_cache_of_hardly_a_row(cache_size):
    X, y = overlapping()
    models = (
        KernelRejectionSVM(kernel="poly", C=1, cache_size=size).fit(X, y)
        for size in (cache_size, 100)
    )
    assert next(models).objective_ == pytest.approx(next(models).objective_, rel=1e-3)


def test_a_view_of_a_precomputed_kernel_is_read_in_place():
    X, y = overlapping(1501)
    K = rbf_kernel(X)[:-1, :-1]
    model = KernelRejectionSVM(kernel="precomputed", cache_size=1).fit(K, y[:-1])
    tracemalloc.start()
    model.fit(K, y[:-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < K.nbytes / 2
    expected = KernelRejectionSVM(gamma=0.25).fit(X[:-1], y[:-1]).objective_
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


def test_answering_leaves_no_trace_in_a_pickle():
    X, y = overlapping()
    model = KernelRejectionSVM().fit(X, y)
    before = pickle.dumps(model)
    model.predict(X[:1])
    assert pickle.dumps(model) == before


def test_only_a_large_request_imports_numba_and_it_survives_a_damaged_cache(tmp_path):
    path = tmp_path / "model.pkl"
    model = KernelRejectionSVM(n_jobs=2).fit(*overlapping(3000))
    path.write_bytes(pickle.dumps(model))
    code = """
import pickle, sys
from tests.helpers import overlapping
with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
for n_rows in 1, 255, 20_000:
    print(model.score(*overlapping(n_rows)), "numba" in sys.modules)
"""
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = run_python(code, path, env=env).stdout
    assert printed.split()[1::2] == ["False", "False", "True"]
    assert float(printed.split()[-2]) == model.score(*overlapping(20_000))
    (index,) = tmp_path.rglob("*_product*.nbi")
    index.write_bytes(b"")
    assert run_python(code, path, env=env).stdout == printed


@pytest.mark.parametrize(
    ("row", "message"),
    [([np.nan, 0, 0, 0], "NaN"), ([np.inf, 0, 0, 0], "inf"), ([0.0] * 3, "3 features")],
)
def test_one_row_is_checked_as_a_batch_is(row, message):
    with pytest.raises(ValueError, match=message):
        KernelRejectionSVM().fit(*overlapping()).predict(np.array([row]))


@pytest.mark.parametrize("n_rows", [1, 511, 1300])
def test_the_matrix_and_the_product_that_use_symmetry(n_rows, monkeypatch):
    monkeypatch.setattr("skreject.svm._kernels._SQUARE", 64)
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(1300, 70)), rng.normal(size=(n_rows, 4))
    rows, K = rng.permutation(1300)[:n_rows], rbf_kernel(X, gamma=0.01)
    pairs = Pairs.among(Kernel.for_rows(X, "rbf", 0.01, 3, 0), X, np.float64)
    assert_allclose(pairs.matrix(run_serially, np.float32), K, rtol=1e-6)
    found = pairs.own_product(rows, coef, run_serially)
    assert_allclose(found, K[np.ix_(rows, rows)] @ coef, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_a_block_follows_a_changing_working_set_and_fetches_only_new_rows(seed):
    class Counts(StoredPairs):
        n_fetched = 0

        def fill(self, out, rows, *rest):
            self.n_fetched += len(rows)
            return super().fill(out, rows, *rest)

    rng = np.random.default_rng(seed)
    K = rbf_kernel(rng.normal(size=(400, 3)))
    pairs, block = Counts(K), Block(352, np.float64, 0.6, 1.0, run_serially)
    is_active, n_held = rng.random(400) < 0.1, 0
    for _ in range(30):
        is_active ^= rng.random(400) < rng.choice([0, 0.02, 0.1])
        rows = np.flatnonzero(is_active)
        places = block.hold(rows, pairs)
        assert_array_equal(np.sort(places), np.arange(len(rows)))
        assert_allclose(block.K[np.ix_(places, places)], K[np.ix_(rows, rows)] + 1)
        n_held += len(rows)
    assert pairs.n_fetched < 0.4 * n_held


@pytest.mark.parametrize(
    "model",
    [
        KernelRejectionSVM(),
        DoubleHingeSVM(),
        KernelRejectionSVMCV(Cs=[10], gammas=["scale"], thetas=[0.2]),
    ],
    ids=name,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("reject_label", [-1, None])
def test_single_precision_changes_no_answer_on_wide_rows(
    model, n_classes, reject_label
):
    model = (
        clone(model).set_params(reject_label=reject_label).fit(*wide(600, n_classes))
    )
    low, high = (wide(100, n_classes, seed)[0] for seed in (1, 2))
    for _ in range(28):
        middle = (low + high) / 2
        same = (model.predict(middle) == model.predict(low))[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    rows = np.vstack([low, high, [[1e30] * 100], wide(40_000, n_classes, 3)[0]])
    assert_array_equal(model.predict(rows)[:255], model.predict(rows[:255]))


def test_a_dear_value_is_computed_once_for_all_classes():
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return rbf_kernel(A, B)

    KernelRejectionSVM(kernel=kernel).fit(*overlapping(3000, n_classes=6))
    assert sum(sizes) < 0.8 * 3000**2
