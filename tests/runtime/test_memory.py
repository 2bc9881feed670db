"""A job that cannot fit in host memory says what it needs."""

import math

import pytest
from scipy import sparse

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.runtime import memory
from gpuforest.training import run
from tests.estimators.problems import amounts, classes

MEMINFO = "MemTotal:  900 kB\nMemAvailable:  80 kB\nSwapFree:  2 kB\nHugePages_Total:  0\n"


@pytest.fixture
def leave_free(monkeypatch):
    def leave(n_bytes):
        monkeypatch.setattr(memory, "UNCHECKED_BYTES", 0)
        monkeypatch.setattr(memory, "free_bytes", lambda: n_bytes)

    return leave


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, math.inf),
        ({"meminfo": MEMINFO, "memory.max": "max\n"}, 82 * 1024),
        ({"meminfo": MEMINFO, "memory.max": "5000\n", "memory.stat": "anon 1000\nfile 9\n"}, 6048),
        ({"memory/memory.limit_in_bytes": "5000\n", "memory/memory.stat": "total_rss 10\n"}, 4990),
    ],
)
def test_free_memory_is_the_least_of_machine_and_container(files, expected, tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "MEMINFO", tmp_path / "meminfo")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    assert memory.free_bytes() == expected


@pytest.mark.parametrize(
    ("method", "n_cells"), [("predict_proba", 3), ("shap_values", 4 * 3), ("proximity", 50)]
)
def test_result_that_cannot_fit_is_refused(leave_free, method, n_cells):
    X, y = classes(50)
    compute = getattr(RandomForestClassifier(2, device="cpu").fit(X, y), method)
    leave_free(8 * 50 * n_cells)
    compute(X)
    leave_free(8 * 50 * n_cells - 1)
    with pytest.raises(MemoryError, match=r"needs about .* GiB is free"):
        compute(X)


@pytest.mark.parametrize(("n_free", "what"), [(1000, "A table of 2,000 x 4"), (10**6, "The rest")])
def test_fit_that_cannot_fit_stops_early_and_leaves_the_earlier_one(leave_free, n_free, what):
    X, y = amounts(2000)
    forest = RandomForestRegressor(2, device="cpu").fit(X, y)
    leave_free(n_free)
    with pytest.raises(MemoryError, match=what):
        forest.set_params(n_estimators=1000).fit(X, y)
    assert len(forest) == 2


def test_too_many_leaves_are_refused(monkeypatch):
    monkeypatch.setattr(run, "MAX_LEAVES", 100)
    forest = RandomForestRegressor(2, bootstrap=False, warm_start=True).fit(*amounts(50))
    with pytest.raises(ValueError, match="150 leaves, and the limit is 100"):
        forest.set_params(n_estimators=3).fit(*amounts(50))


def test_sparse_codes_that_cannot_fit_are_refused(leave_free):
    X, y = amounts(50)
    leave_free(X.size - 1)
    with pytest.raises(MemoryError, match="a sparse X of 50 rows and 4 columns needs about"):
        RandomForestRegressor(device="cpu").fit(sparse.csr_array(X), y)
