"""The GPU engine against the CPU engine: equal forests, break-even sizes and features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.gpu.fit import fit
from bench.gpu.run import Run, for_each
from bench.gpu.workloads import scaled
from bench.problems import REGRESSION, generate
from gpuforest.model.forest import move_forest

TASKS = {"2 classes": 2, "10 classes": 10, "regression": REGRESSION}
BREAK_EVEN_COLUMNS = 20
BREAK_EVEN_ROWS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000)


def differences(first: Any, second: Any, X: np.ndarray) -> list[str]:
    """Name what is not the same, bit for bit, in two fitted forests and what they make of X."""
    ours, theirs = _readings(first, X), _readings(second, X)
    return [name for name in ours if ours[name] != theirs[name]]


def _readings(forest: Any, X: np.ndarray) -> dict[str, object]:
    trees = forest._model.host_forest()
    return {
        **move_forest(trees, np.ndarray.tobytes)._asdict(),
        "split_start": trees.split_start.tobytes(),
        "apply": forest.apply(X).tobytes(),
        "predictions": getattr(forest, "predict_proba", forest.predict)(X).tobytes(),
        "out-of-bag score": repr(getattr(forest, "oob_score_", None)),
    }


def parity(run: Run) -> None:
    """Grow full-depth forests of a size that the tests cannot afford, on both engines."""

    def measure(task: str) -> None:
        problem = generate(scaled(200_000, run.scale), 28, TASKS[task], label_noise=0.1)
        problem.X[::7, 3] = np.nan
        forests = [fit(problem, device, 16, oob_score=True) for device in (run.device, "cpu")]
        different = differences(forests[0], forests[1], problem.X_test)
        run.record("parity", task=task, shape=problem.X.shape, trees=16, different=different)
        if different:
            raise AssertionError(f"The engines differ in: {', '.join(different)}.")

    for_each(TASKS, measure)


def break_even(run: Run) -> None:
    """Time both engines from host arrays at growing sizes, as `device="auto"` meets them."""
    devices = (run.device, "cpu")
    sizes = [n_rows for n_rows in BREAK_EVEN_ROWS if n_rows <= scaled(300_000, run.scale)]

    def sweep(job: str, rows: list[int], prepare: Callable[[str, int], Callable[[], Any]]) -> None:
        wins = 0
        for n_rows in rows:
            works = [prepare(device, n_rows) for device in devices]
            for work in works:
                work()
            gpu, cpu = (run.time(work, budget=0.1)[0] for work in works)
            run.record("break-even", job=job, rows=n_rows, trees=run.trees, gpu=gpu, cpu=cpu)
            wins = wins + 1 if gpu < cpu else 0
            if wins == 3:
                return

    def measure(task: str) -> None:
        def prepare_fit(device: str, n_rows: int) -> Callable[[], Any]:
            problem = generate(n_rows, BREAK_EVEN_COLUMNS, TASKS[task])
            return partial(fit, problem, device, run.trees)

        sweep(f"fit, {task}", sizes, prepare_fit)
        big = generate(scaled(10_000, run.scale), BREAK_EVEN_COLUMNS, TASKS[task], n_test=sizes[-1])
        forests = {device: fit(big, device, run.trees) for device in devices}
        sweep(
            f"predict, {task}",
            [1, *sizes],
            lambda device, n_rows: partial(forests[device].predict, big.X_test[:n_rows]),
        )

    for_each(["2 classes", "regression"], measure)
