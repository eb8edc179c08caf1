"""Compiled code, threads and signals."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_info, threadpool_limits

from skreject import KernelRejectionSVM
from skreject.svm._compiled import exp2_in_place
from skreject.svm._fused import CompiledPairs
from skreject.svm._kernels import Kernel
from skreject.svm._threads import run_serially, threads
from tests.helpers import overlapping, run_python


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 5e-7), (np.float64, 2e-15)])
def test_the_compiled_exponential(dtype, rtol):
    x = np.append(np.linspace(-59, 0.1, 10_001), [-1e4, -1e30]).astype(dtype)
    expected = np.exp2(x.astype(float))
    exp2_in_place(x)
    assert_allclose(x, expected, rtol=rtol, atol=1e-18)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "width"), [(1, 1, 1), (33, 401, 7), (8, 800, 46)]
)
def test_the_fused_product(n_rows, n_columns, width):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(800, width)), rng.normal(size=(n_columns, 3))
    rows, columns = rng.permutation(800)[:n_rows], rng.permutation(800)[:n_columns]
    pairs = CompiledPairs.among(Kernel.for_rows(X, "rbf", 0.1, 3, 0), X, np.float64)
    expected = rbf_kernel(X[rows], X[columns], gamma=0.1) @ coef
    assert_allclose(
        pairs.product(rows, columns, coef, run_serially), expected, atol=1e-12
    )


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, user_api="blas"):
        yield


@pytest.mark.usefixtures("two_blas_threads")
def test_overlapping_callers_restore_the_blas_threads():
    before = threadpool_info()
    first, second = threads(None), threads(None)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert threadpool_info() == before


def test_an_interrupt_leaves_no_model_and_no_thread():
    calls = []

    def kernel(A, B):
        calls.append(1)
        if len(calls) == 60:
            raise KeyboardInterrupt
        return rbf_kernel(A, B)

    model = KernelRejectionSVM(kernel=kernel, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*overlapping(2900))
    assert not hasattr(model, "theta_")
    assert not [t for t in threading.enumerate() if t.name.startswith("skreject")]


def test_it_fits_where_numba_can_cache_nothing():
    # With only this locator, numba finds no folder, as when none is writable.
    code = (
        "from tests.helpers import *\n"
        "print(KernelRejectionSVM().fit(*overlapping()).dual_gap_)\n"
        "from skreject.svm._compiled import sweep_block\n"
        "assert sweep_block.stats.cache_path is None"
    )
    result = run_python(
        code, env={"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    )
    assert float(result.stdout) <= 1e-3
