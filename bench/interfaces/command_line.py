"""Whole runs of `gpuforest`, start-up included, beside the pandas and scikit-learn script."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import polars as pl

from bench.harness import Run, best_time
from bench.interfaces import script
from bench.interfaces.shapes import DATE, SHAPES, TARGET, Shape
from bench.internals import read_typed
from bench.report import Lines, against, header


@contextmanager
def scratch_folder() -> Iterator[None]:
    """Programs keep their bytecode here. pip would have written it, but uv does not."""
    writing = mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), writing:
        os.environ.setdefault("PYTHONPYCACHEPREFIX", folder)
        yield


def time_program(*arguments: str, most_runs: int = 3) -> float:
    command = [sys.executable, *arguments]
    work = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
    return best_time(work, budget=2.5, most_runs=most_runs)[0]


def _compare(size: Shape) -> Lines:
    pl.from_pandas(size.frame()).cast({DATE: pl.Date}).write_csv("table.csv")
    reading = best_time(partial(read_typed, Path("table.csv"), TARGET))[0]
    yield [size, "read CSV", *against(reading, best_time(partial(script.read, "table.csv"))[0])]

    fit = f"fit table.csv --target={TARGET} --model=ours.gpf --trees={size.n_trees} --seed=0"
    fit += f" --max-samples={size.max_samples}" if size.max_samples else ""
    for ours, theirs in (
        (fit, ["fit", "table.csv", "theirs.joblib", json.dumps(size.settings)]),
        ("predict ours.gpf table.csv --output=out.csv", ["predict", "theirs.joblib", "table.csv"]),
    ):
        seconds = time_program("-m", "gpuforest", *ours.split(), "--device=cpu")
        yield [size, theirs[0], *against(seconds, time_program(script.__file__, *theirs))]


def whole_runs(run: Run) -> Lines:
    sizes = {name: SHAPES[name].scaled(run) for name in ("small", "default", "tall", "wide")}
    yield header("Table | Task | gpuforest | pandas and scikit-learn | Speed-up")
    with scratch_folder():
        list(_compare(sizes["small"]))  # fills Numba's and Python's caches
        yield from run.each(sizes, lambda _, size: _compare(size))
