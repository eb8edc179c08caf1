"""Compiled code, threads and signals."""

import pickle
import sys
import threading
import time
import tomllib
from itertools import cycle

import pytest
from packaging.requirements import Requirement
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from skreject import KernelRejectionSVM
from skreject._utils.threads import threads
from tests.helpers import ROOT, overlapping, run_python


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


def test_the_first_failure_stops_the_other_tasks_and_is_the_one_raised():
    started = threading.Event()

    def task(item):
        if item == 0:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        while True:
            workers.check()

    with threads(2) as workers, pytest.raises(KeyboardInterrupt):
        workers.map(task, [1, 0, 2, 3])


def test_no_more_tasks_run_at_once_than_allowed():
    def task(item):
        time.sleep(0.01)
        inner = workers.map(lambda _: threading.get_ident(), [0, 1, 2])
        assert set(inner) == {threading.get_ident()}
        return item, threading.get_ident()

    with threads(6) as workers:
        items, idents = zip(*workers.map(task, range(12), at_once=2), strict=True)
    assert items == tuple(range(12))
    assert len(set(idents)) == 2


def test_an_interrupt_leaves_no_model_and_no_thread():
    calls = []

    def kernel(A, B):
        calls.append(1)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return rbf_kernel(A, B)

    model = KernelRejectionSVM(kernel=kernel, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*overlapping(2900))
    assert not hasattr(model, "theta_")
    assert not [t for t in threading.enumerate() if t.name.startswith("skreject")]


def test_it_fits_where_numba_can_cache_nothing():
    # Without a locator, numba finds no folder, as when none is writable.
    code = (
        "from numba.core.caching import CacheImpl\n"
        "CacheImpl._locator_classes = []\n"
        "from tests.helpers import *\n"
        "print(KernelRejectionSVM().fit(*overlapping()).dual_gap_)\n"
        "from skreject.svm._records import survey\n"
        "assert survey.stats.cache_path is None"
    )
    assert float(run_python(code).stdout) <= 1e-3


def test_a_damaged_cache_is_compiled_again(tmp_path):
    code = (
        "from tests.helpers import *\n"
        "print(KernelRejectionSVM().fit(*overlapping()).objective_)"
    )
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    expected = run_python(code, env=env).stdout
    indices = sorted(tmp_path.rglob("*.nbi"))
    assert indices
    for keep, index in zip(cycle([0, 40]), indices):
        index.write_bytes(index.read_bytes()[:keep])
    assert run_python(code, env=env).stdout == expected
    assert all(index.stat().st_size for index in indices)


def test_threads_that_overlap_restore_the_blas_threads():
    # In a new process, since a limit set by a test would own BLAS and hide the fault.
    code = """
import threading
from threadpoolctl import threadpool_info
from skreject._utils.threads import threads
def counts():
    return [p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"]
before, entered, may_leave = counts(), threading.Event(), threading.Event()
def second():
    with threads(2) as run:
        entered.set()
        may_leave.wait()
        run(lambda part: None, 4, 1)
with threads(2) as run:
    run(lambda part: None, 4, 1)
    assert set(counts()) <= {1}
    (thread := threading.Thread(target=second)).start()
    entered.wait()
may_leave.set()
thread.join()
assert counts() == before, (counts(), before)
"""
    run_python(code, env={"OMP_NUM_THREADS": "2"})


@pytest.mark.parametrize(("limit", "n_helpers"), [("1", 0), ("3", 2)])
def test_without_a_visible_blas_it_follows_joblibs_limit(monkeypatch, limit, n_helpers):
    nothing = ThreadpoolController().select(user_api="no such library")
    monkeypatch.setattr("skreject._utils.blas.blas", lambda: nothing)
    monkeypatch.setattr("skreject._utils.blas.cpu_count", lambda: 8)
    for variable in "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        monkeypatch.setenv(variable, limit)
    with threads(None) as run:
        run(lambda part: time.sleep(0.02), 8, 1)
        started = [t for t in threading.enumerate() if t.name.startswith("skreject")]
    assert len(started) == n_helpers


@pytest.mark.usefixtures("two_blas_threads")
def test_a_quota_of_cores_holds_although_blas_counts_the_hosts(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    idents = set()

    def kernel(A, B):
        idents.add(threading.get_ident())
        return rbf_kernel(A, B)

    KernelRejectionSVM(kernel=kernel).fit(*overlapping(2000))
    assert idents == {threading.get_ident()}


def test_a_missing_cvxopt_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    assert KernelRejectionSVM().fit(*overlapping()).dual_gap_ <= 1e-3
    with pytest.raises(ImportError, match=r"no wheel.*Use solver='cd'"):
        KernelRejectionSVM(solver="cvxopt").fit(*overlapping())


def requirements(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return [r for r in map(Requirement, project["dependencies"]) if r.name == name]


@pytest.mark.parametrize(
    ("name", "last_wheel", "next_release"),
    [("numba", "0.62.1", "0.63.0"), ("llvmlite", "0.45.1", "0.46.0")],
)
@pytest.mark.parametrize("platform", ["darwin", "linux"])
@pytest.mark.parametrize("machine", ["x86_64", "arm64"])
def test_an_intel_mac_gets_a_compiler_that_has_a_wheel(
    name, last_wheel, next_release, platform, machine
):
    where = {"sys_platform": platform, "platform_machine": machine}
    allowed = [last_wheel, next_release]
    for each in requirements(name):
        if each.marker is None or each.marker.evaluate(where):
            allowed = list(each.specifier.filter(allowed))
    assert last_wheel in allowed
    assert (next_release in allowed) == ((platform, machine) != ("darwin", "x86_64"))


@pytest.mark.parametrize(
    ("platform", "machine", "release", "has_wheel"),
    [
        ("linux", "x86_64", "6.1.0-23.1-amd64", True),
        ("linux", "aarch64", "5.15.0", True),
        ("win32", "AMD64", "11", True),
        ("win32", "ARM64", "11", False),
        ("darwin", "arm64", "23.6.0", False),
        ("darwin", "x86_64", "21.1.0", False),
        ("darwin", "arm64", "24.0.0", True),
        ("darwin", "arm64", "25.2.0", True),
    ],
)
def test_cvxopt_is_installed_where_it_has_a_wheel(
    platform, machine, release, has_wheel
):
    (cvxopt,) = requirements("cvxopt")
    where = {
        "sys_platform": platform,
        "platform_machine": machine,
        "platform_release": release,
    }
    assert cvxopt.marker.evaluate(where | {"python_version": "3.14"}) == has_wheel
    assert not cvxopt.marker.evaluate(where | {"python_version": "3.15"})


def test_without_the_compiler_a_fit_says_so_and_a_model_predicts(tmp_path):
    X, y = overlapping(1500)
    (tmp_path / "svm").write_bytes(pickle.dumps(KernelRejectionSVM().fit(X, y)))
    code = (
        "import pickle, sys; from tests.helpers import *\n"
        "model = pickle.loads(Path(sys.argv[1]).read_bytes())\n"
        "print(model.score(*overlapping(60_000))); model.fit(*overlapping())"
    )
    env = {"NUMBA_DISABLE_JIT": "1"}
    result = run_python(code, tmp_path / "svm", env=env, check=False)
    assert float(result.stdout) > 0.9
    assert "Unset NUMBA_DISABLE_JIT" in result.stderr
