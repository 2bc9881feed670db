"""The six headline workloads, and their fit against cuML's."""

import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from bench.data import REGRESSION, Array, Problem, flights, flights_columns
from bench.harness import Run, attempt, in_fresh_process, peak_memory
from bench.report import ABSENT, Lines, at_least, duration, header, size, times, within

N_STREAMS = 8  # trees that cuML grows at a time; faster on an H100 than its default of 4, or 16
POOL_BYTES = 2**34  # at the start, or half the free memory if that is less; the pool can grow


class GpuWorkload(NamedTuple):
    title: str
    max_depth: int | None
    sizes: tuple[int, int, int] | None = None  # rows, columns, classes; None is the flights table
    noise: float = 0.0

    def load(self, run: Run) -> Problem:
        if self.sizes is None:
            return run.cut(flights(run.data)).moved(run.xp.asarray)
        n_test = min(1_000_000, 2**28 // self.sizes[1])  # these rows are also the batch to predict
        return run.generate_on_device(*self.sizes, self.noise, n_test)


WORKLOADS = {
    "small": GpuWorkload("50k x 128, 2 classes", None, (50_000, 128, 2)),
    "flights": GpuWorkload("flights, 262k x 12, regression", None),
    "multiclass": GpuWorkload("1.5M x 16, 10 classes", 16, (1_500_000, 16, 10)),
    "regression": GpuWorkload("2M x 128, regression", 16, (2_000_000, 128, REGRESSION)),
    "wide": GpuWorkload("250k x 1,024, 2 classes", 16, (250_000, 1024, 2)),
    "deep": GpuWorkload("10M x 28, 2 classes, 10% flipped", None, (10_000_000, 28, 2), 0.1),
}


class Fit(NamedTuple):
    seconds: float
    workload: str
    n_trees: int
    error: float
    peak_bytes: int
    checksum: float  # shows whether two processes made the same data

    @classmethod
    def of(cls, name: str, problem: Problem, seconds: float, forest: Any, peak: int) -> "Fit":
        checksum = float(problem.X.sum(dtype=np.float64) + problem.y.sum(dtype=np.float64))
        error = problem.error(forest.predict(problem.X_test))
        return cls(seconds, name, forest.n_estimators, error, peak, checksum)

    def cells(self) -> list[str]:
        return [duration(self.seconds), f"{self.error:.4f}", size(self.peak_bytes)]


def against_cuml(run: Run) -> Lines:
    """Time cuML first, and then our forest at the full number of trees and at cuML's."""
    peers: list[Fit] = []
    ratios, error_ratios = [], []

    def time_cuml(pool: bool) -> Lines:
        limited, earlier = run.within(130 if pool else 100), {p.workload: p.n_trees for p in peers}
        for one in in_fresh_process(f"{__name__}:cuml_fits", limited, pool, earlier):
            if isinstance(one, Fit):
                peers.append(one)
                one = [one.workload, "pool" if pool else "no pool", one.n_trees, *one.cells()]
            yield one

    def measure(name: str, workload: GpuWorkload) -> Lines:
        problem, rivals = workload.load(run), [peer for peer in peers if peer.workload == name]
        for n_trees in sorted({run.trees or 100, *(peer.n_trees for peer in rivals)}):
            work = partial(problem.fit, run.device, n_trees, max_depth=workload.max_depth)
            with peak_memory(on_device=not run.rehearse) as peak:
                work()  # also the warm-up
            ours = Fit.of(name, problem, *run.time_on_device(work), peak())
            cells = [ABSENT] * 4
            if peer := min((peer for peer in rivals if peer.n_trees == n_trees), default=None):
                if abs(ours.checksum - peer.checksum) > 1e-9 * abs(ours.checksum):
                    raise AssertionError("cuML's process made other data.")
                ratios.append(peer.seconds / ours.seconds)
                error_ratios.append(ours.error / peer.error)
                cells = [*peer.cells(), times(ratios[-1])]
            yield [workload.title, workload.max_depth or "full", n_trees, *ours.cells(), *cells]

    yield header("Workload | cuML's memory | Trees | Fit | Error | Memory")
    for pool in (True, False):
        yield from attempt("cuML", partial(time_cuml, pool))
    yield header("Data | Depth | Trees | Fit | Error | Memory | cuML | Error | Memory | Speed-up")
    yield from run.each(WORKLOADS, measure)
    if ratios:
        yield (
            f"Against the faster cuML: {at_least(geometric_mean(ratios), 4)} on the geometric "
            f"mean, and at least {at_least(min(ratios), 2)}. The error is "
            f"{geometric_mean(error_ratios):.3f} times cuML's, and at most {max(error_ratios):.3f}."
        )


def cuml_fits(run: Run, pool: bool, n_trees_of: dict[str, int]) -> Iterator[Any]:
    """Yield a Fit per workload. cuML replaces CuPy's allocator, so this needs its own process."""
    if run.cuml:  # first, since a packed cuML brings its own stand-in for Numba
        sys.path.insert(0, str(run.cuml))
    import cuml
    import rmm.statistics

    if pool:
        half_of_free = run.xp.cuda.runtime.memGetInfo()[0] // 2**21 * 2**20
        rmm.reinitialize(pool_allocator=True, initial_pool_size=min(POOL_BYTES, half_of_free))
    rmm.statistics.enable_statistics()
    print("cuML", cuml.__version__, flush=True)

    def measure(name: str, workload: GpuWorkload) -> Iterator[Fit]:
        def fit(X: Array, n_trees: int) -> Any:
            settings = {"max_depth": workload.max_depth, "n_streams": N_STREAMS}
            forest = problem.forest("cuml", n_estimators=n_trees, **settings)
            return forest.fit(X, problem.y[: len(X)])

        def timed(n_trees: int) -> tuple[float, Any, int]:
            gc.collect()
            rmm.statistics.push_statistics()
            seconds, forest = run.time_on_device(partial(fit, X, n_trees))
            return seconds, forest, rmm.statistics.pop_statistics().peak_bytes

        problem, most_trees = workload.load(run), run.trees or 100
        X = run.xp.asfortranarray(problem.X)  # the layout that cuML trains fastest on
        fit(X[:5000].copy(order="F"), N_STREAMS)  # loads the kernels
        n_trees = n_trees_of.get(name, min(most_trees, N_STREAMS))
        found = timed(n_trees)
        affordable = min(most_trees, n_trees * int(run.peer_seconds / found[0]))
        if name not in n_trees_of and affordable > n_trees:
            found = timed(affordable)
        yield Fit.of(name, problem, *found)

    yield from run.each(WORKLOADS, measure)


def first_fit(run: Run) -> Lines:
    """Time a fit with an empty cache, and then keep what it compiled for the later steps."""
    import gpuforest  # noqa: F401 (not timed)

    usual = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    yield header("Task | First fit | The next")
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update(CUPY_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
        for task, n_classes in (("classifier", 2), ("regressor, after it", REGRESSION)):
            work = partial(run.generate(20_000, 20, n_classes).fit, run.device, run.trees or 10)
            first, again = (run.time_on_device(work, most_runs=1)[0] for _ in range(2))
            yield [task, within(first, 15), duration(again)]
        with suppress(OSError):
            shutil.copytree(empty, usual, dirs_exist_ok=True)


def save_data(run: Run) -> Lines:
    run.data.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(run.data / "flights.npz", columns=flights_columns())
    yield f"Wrote {run.data / 'flights.npz'}."
