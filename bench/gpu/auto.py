"""That `device="auto"` takes little longer than the better of "cpu" and "cuda"."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor

from bench.harness import Run, best_time, in_fresh_process
from bench.report import Lines, at_most, duration, header

MOST = 1.2
N_WORKERS = 16


def _small_job(run: Run, device: str) -> float:
    problem = run.generate(30, 20, 2, n_test=30)
    return _once(lambda: problem.fit(device, run.trees or 100).predict(problem.X_test))


def _few_rows(run: Run, device: str, n_calls: int = 0) -> float:
    """Time the first prediction, or one after so many."""
    problem = run.generate(50_000, 28, 2, n_test=10)
    forest = problem.fit(run.device, run.trees or 100).set_params(device=device)
    predict = partial(forest.predict, problem.X_test)
    if not n_calls:
        return _once(predict)
    for _ in range(run.rows(n_calls)):
        predict()
    return best_time(predict, most_runs=200)[0]


def _workers(run: Run, device: str) -> float:
    """Time a grid search's worth of small fits, from the start of the workers."""
    n_workers = 2 if run.rehearse else N_WORKERS
    fits = [delayed(_fit)(run, device) for _ in range(3 * n_workers)]
    seconds = _once(lambda: Parallel(n_workers)(fits))
    get_reusable_executor().shutdown()  # or this process could not end
    return seconds


def _fit(run: Run, device: str) -> None:
    with run.backend():
        problem = run.generate(5_000, 20, 2, n_test=1_000)
        problem.fit(device, run.trees or 100).predict(problem.X_test)


def _once(work: Callable[[], object]) -> float:
    """Every call ends on the host. To wait for the device as well would open CUDA."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


CASES: dict[str, tuple[Callable[[Run, str], float], int]] = {  # and how often each is run
    "small-job": (_small_job, 2),
    "few-rows": (_few_rows, 2),
    "few-rows-later": (partial(_few_rows, n_calls=2_000), 1),
    "workers": (_workers, 1),
}


def one_case(run: Run, name: str, device: str) -> Iterator[float]:
    import gpuforest  # noqa: F401 (not timed)

    yield CASES[name][0](run, device)


def against_both(run: Run) -> Lines:
    """Each time comes from a new process. A first round fills the disk caches of both engines."""

    def timed(name: str, device: str) -> float:
        (found,) = in_fresh_process("bench.gpu.auto:one_case", run, name, device)
        if not isinstance(found, float):
            raise RuntimeError(found[-1])
        return found

    def measure(name: str, case: tuple[object, int]) -> Lines:
        auto, cpu, gpu = (
            min(timed(name, device) for _ in range(1 if run.rehearse else case[1]))
            for device in ("auto", "cpu", run.device)
        )
        yield [name, *map(duration, (auto, cpu, gpu)), at_most(auto / min(cpu, gpu), MOST)]

    yield header("Case | auto | cpu | cuda | auto over the better")
    if not run.rehearse:
        for device in ("cpu", run.device):
            timed("few-rows-later", device)
        timed("small-job", "cpu")
    yield from run.each(CASES, measure)
