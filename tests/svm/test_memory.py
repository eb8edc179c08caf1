"""How much memory a fit takes, on machines that have little."""

import sys
import tracemalloc

import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skreject import KernelRejectionSVM, KernelRejectionSVMCV
from tests.helpers import run_python
from tests.svm.helpers import wide

MB = 2**20


def peak_of_fit(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("cache_size", "n_classes"), [(5, 2), (100, 2), (140, 3)])
def test_wide_rows_keep_to_the_cache_and_threads_change_nothing(cache_size, n_classes):
    X, y = wide(5000, n_classes)
    model = KernelRejectionSVM(cache_size=cache_size, n_jobs=1).fit(X, y)
    twin = clone(model).set_params(n_jobs=3)
    assert peak_of_fit(twin, X, y) < cache_size * MB + 12 * X.nbytes
    assert twin.objective_ == model.objective_


def test_a_search_keeps_to_the_cache():
    X, y = wide(6000, n_columns=70)
    model = KernelRejectionSVMCV(Cs=[1], gammas=["scale"], thetas=[0.2], cache_size=5)
    clone(model).fit(X[:600], y[:600])  # Compiling takes memory too.
    assert peak_of_fit(model, X, y) < 5 * MB + 12 * X.nbytes


MACHINES = {
    "little is available": {"meminfo": "MemTotal: 9999999 kB\nMemAvailable: 20480 kB"},
    "cgroups 2": {
        "memory.max": f"{520 * MB}\n",
        "memory.stat": f"anon_thp 1\nanon {500 * MB}\nfile {10 * MB}\n",
    },
    "cgroups 1": {
        "memory/memory.limit_in_bytes": f"{520 * MB}\n",
        "memory/memory.stat": f"total_rss_huge 0\ntotal_rss {500 * MB}\n",
    },
    "a container without a limit": {"memory.max": "max\n", "memory.stat": "anon 1\n"},
}


@pytest.fixture
def fit_on(tmp_path, monkeypatch):
    """Return the peak of a fit that would like a matrix of 61 MB, given these files."""
    monkeypatch.setattr("skreject.svm._memory._CGROUPS", tmp_path)
    monkeypatch.setattr("skreject.svm._memory._MEMINFO", tmp_path / "meminfo")
    (tmp_path / "memory").mkdir()
    X, y = wide(4000, n_classes=3, n_columns=70)
    KernelRejectionSVM().fit(X[:600], y[:600])

    def fit(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return peak_of_fit(KernelRejectionSVM(), X, y)

    return fit


@pytest.mark.parametrize("machine", MACHINES)
def test_a_fit_keeps_to_what_the_machine_can_spare(fit_on, machine):
    is_roomy = machine == "a container without a limit"
    assert (fit_on(MACHINES[machine]) > 55 * MB) == is_roomy


def test_a_worker_with_a_share_of_the_cores_takes_that_of_the_memory(
    fit_on, monkeypatch
):
    monkeypatch.setattr("skreject.svm._memory.cpu_count", lambda: 16)
    with threadpool_limits(1):
        assert fit_on({"meminfo": "MemAvailable: 327680 kB"}) < 55 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_fit_under_a_limit_of_address_space():
    code = """
import os, resource
from tests.helpers import *
from tests.svm.helpers import wide
X, y = wide(10_000, n_classes=3, n_columns=80)
model = KernelRejectionSVM(n_jobs=1).fit(X[:3000], y[:3000])
used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
print(model.fit(X, y).dual_gap_)
"""
    assert float(run_python(code).stdout) <= 1e-3
