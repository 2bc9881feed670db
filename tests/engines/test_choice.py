"""What `device="auto"` chooses, from sizes and from what has started, and never from a clock."""

import multiprocessing
from collections import Counter
from types import SimpleNamespace

import pytest

from gpuforest import RandomForestRegressor
from gpuforest.engines import choice, costs
from gpuforest.engines.costs import Compiled, Ledger, fit_job
from gpuforest.estimators import regressors
from tests.estimators.problems import amounts

# 100 full trees. The last two are in docs/benchmarks.md.
TINY = fit_job((30, 20), 30, 4, 99, 100)
SMALL = fit_job((10_000, 20), 10_000, 4, 99, 100)
FLIGHTS = fit_job((262_000, 12), 262_000, 12, 99, 100)
LARGE = fit_job((2_000_000, 128), 2_000_000, 128, 16, 100)


@pytest.fixture
def caches(monkeypatch):
    """A fresh process, whose disk caches are full until the test says otherwise."""
    monkeypatch.setattr(choice, "_auto_has_no_gpu", False)
    monkeypatch.setattr(costs, "count_workers", lambda: 1)
    monkeypatch.setattr(costs, "sys", SimpleNamespace(modules={}))

    def fill(cpu=True, gpu=True):
        monkeypatch.setattr(costs, "is_compiled", lambda: Compiled(cpu, gpu))

    fill()
    return fill


@pytest.fixture
def uses(cuda, monkeypatch):
    """The engine of each prediction."""
    names, mean = [], regressors.predict_mean
    monkeypatch.setattr(
        regressors, "predict_mean", lambda q: names.append(q.engine.name) or mean(q)
    )
    return names


@pytest.mark.parametrize(
    "estimate, measured",
    [
        (FLIGHTS.work.gpu, 0.0663),
        (LARGE.work.gpu - LARGE.sending, 0.92),
        (fit_job((43_152, 9), 43_152, 9, 99, 100).work.cpu, 0.887),
        (fit_job((5_000, 2_000), 5_000, 44, 99, 100).work.cpu, 0.283),
    ],
)
def test_estimates_are_within_a_factor_of_two_of_the_benchmarks(estimate, measured):
    assert 0.5 < estimate / measured < 2


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("on_gpu", [True, False])
def test_a_fresh_process_opens_cuda_only_for_a_job_that_repays_it(caches, on_cpu, on_gpu):
    caches(on_cpu, on_gpu)
    for n_threads in (1, 16):
        chosen = [Ledger().prefers_gpu(job, n_threads) for job in (TINY, SMALL, LARGE)]
        assert chosen == [False, False, True]


def test_threads_and_compilation_count(caches):
    assert [Ledger().prefers_gpu(FLIGHTS, n) for n in (2, 16)] == [True, False]
    caches(gpu=False)
    assert not Ledger().prefers_gpu(FLIGHTS, 2)
    caches(cpu=False, gpu=False)
    assert Ledger().prefers_gpu(FLIGHTS, 2)


def test_many_small_jobs_end_on_the_faster_engine_in_at_most_twice_the_time(caches):
    ledger, sides = Ledger(), []
    for _ in range(100):
        sides.append("gpu" if ledger.prefers_gpu(SMALL, 1) else "cpu")
        ledger.started.add(sides[-1])
    n_on_cpu = sides.index("gpu")
    assert n_on_cpu > 1 and "cpu" not in sides[n_on_cpu:]
    assert n_on_cpu * (SMALL.work.cpu - SMALL.work.gpu) <= costs.IMPORT_CUPY + costs.OPEN_GPU
    assert not any(ledger.prefers_gpu(TINY, 1) for _ in range(1000))


def test_sixteen_workers_do_not_each_count_on_the_whole_card(caches, monkeypatch):
    job = fit_job((100_000, 20), 100_000, 20, 99, 100)
    assert Ledger().prefers_gpu(job, 1)
    monkeypatch.setattr(costs, "count_workers", lambda: 16)
    assert [Ledger().prefers_gpu(one, 1) for one in (job, LARGE)] == [False, True]


def test_dasks_workers_are_not_taken_to_share_a_card(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(multiprocessing.current_process(), "name", "Dask Worker process")
    assert costs.count_workers() == 1


def test_the_disk_caches_are_found(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    assert costs.is_compiled.__wrapped__() == (False, False)
    (tmp_path / "1f.cubin").touch()
    assert costs.is_compiled.__wrapped__() == (False, True)


def test_an_open_gpu_takes_jobs_that_would_not_have_opened_it(cuda, caches, monkeypatch):
    monkeypatch.setattr(costs, "STEP", costs.Seconds(1e-4, 0))  # about 0.1 s for this fit
    X, y = amounts(20)
    forest = RandomForestRegressor(2, n_jobs=1)
    assert forest.fit(X, y).device_ == "cpu"
    RandomForestRegressor(1, device=cuda).fit(X, y)
    assert forest.fit(X, y).device_ == "cuda:0"


def test_a_few_rows_leave_the_gpu_once_that_has_paid(uses, caches, monkeypatch):
    X, y = amounts(40)
    forest = RandomForestRegressor(2, device="cuda").fit(X, y).set_params(device="auto")
    monkeypatch.setattr(costs, "LOAD_CPU", 2.5 * costs.PREDICT_CALL)
    found = [forest.predict(X[:3]).tolist() for _ in range(5)]
    assert uses == ["cuda:0"] * 2 + ["cpu"] * 3
    assert found == [found[0]] * 5


def test_each_forest_pays_for_its_own_copy(uses, caches, monkeypatch):
    X, y = amounts(40)
    choice.ledger.started.add("cpu")
    choice.ledger.lost = Counter(cpu=60)
    forest = RandomForestRegressor(2, device="cuda").fit(X, y).set_params(device="auto")
    monkeypatch.setattr(costs, "COPY_LEAF", 1.5 * costs.PREDICT_CALL / forest._model.n_leaves)
    for _ in range(3):
        forest.predict(X[:3])
    assert uses == ["cuda:0", "cpu", "cpu"]
