"""Jobs that are too large for a small card: the same bits, in at most twice the time."""

import gc
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from bench.data import REGRESSION
from bench.harness import Run
from bench.report import Lines, at_most, duration, header, shape

FREE_BYTES = 7 * 2**30
CASES = {"table": (30_000_000, 10, 16), "forest": (5_000_000, 100, None)}  # rows, trees, depth


@contextmanager
def small_card(run: Run, allocator: str) -> Iterator[None]:
    """Hold all of the card but FREE_BYTES, as another library might."""
    if run.rehearse == "cpu":
        yield
        return
    cuda, pool = run.xp.cuda, run.xp.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    with cuda.using_allocator(None):
        held = run.xp.empty(max(cuda.Device().mem_info[0] - FREE_BYTES, 0), "uint8")
    chosen = {"CuPy's pool": pool.malloc, "no pool": None}
    if allocator == "RMM":
        chosen["RMM"] = import_module("rmm.allocators.cupy").rmm_cupy_allocator
    with cuda.using_allocator(chosen[allocator]):
        yield
    del held


def capped(run: Run) -> Lines:
    """Time a fit from host rows and a prediction, and compare each tree's leaves and the votes."""

    def measure(name: str, case: tuple[int, int, int | None]) -> Lines:
        def job() -> tuple[float, bytes]:
            def work() -> tuple:
                forest = problem.fit(run.device, n_trees, max_depth=depth, max_features="sqrt")
                return forest, forest.predict(problem.X_test)

            seconds, (forest, predicted) = run.time_on_device(work, most_runs=1)
            leaves = forest.apply(problem.X_test[:10_000])
            return seconds, hashlib.sha256(predicted.tobytes() + leaves.tobytes()).digest()

        n_rows, n_trees, depth = case[0], run.trees or case[1], case[2]
        problem = run.generate(n_rows, 28, REGRESSION, n_test=1_000_000)
        warm = problem.moved(lambda array: array[:100_000])
        warm.fit(run.device, 1, max_features="sqrt").predict(warm.X_test)  # compiles
        whole, expected = job()
        for allocator in ("CuPy's pool", "RMM" if find_spec("rmm") else "no pool"):
            with small_card(run, allocator):
                seconds, found = job()
            times = duration(whole), duration(seconds), at_most(seconds / whole, 2)
            bits = "same bits" if found == expected else "FAILED: other bits"
            yield [name, shape(problem.X), n_trees, allocator, *times, bits]

    yield header("Too large | Data | Trees | Allocator | Whole card | 7 GiB | Ratio | Result")
    yield from run.each(CASES, measure)
