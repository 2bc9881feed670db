"""Whole runs of `gpuforest`, start-up included, beside the pandas and scikit-learn script."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from bench.interfaces import script
from bench.interfaces.shapes import DATE, SHAPES, TARGET, Row, Shape, compare
from bench.timing import best_time
from gpuforest.cli.files.reading import read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.fit.examples import Roles, read_training

OURS, THEIRS = [sys.executable, "-m", "gpuforest"], [sys.executable, script.__file__]


def rows(shapes: dict[str, Shape], only: str) -> Iterator[Row]:
    yield ["Table", "Task", "gpuforest", "pandas and scikit-learn", "Speed-up"]
    with tempfile.TemporaryDirectory() as folder:
        _Files(Path(folder, "warm.csv"), SHAPES["small"]).warm_up()
        for name, shape in shapes.items():
            if name == "medium":  # the same table as "default"
                continue
            files = _Files(Path(folder, f"{name}.csv"), shape)
            tasks: dict[str, Callable[[], tuple[float, float | None]]]
            tasks = {"read CSV": files.read, "fit": files.fit, "predict": files.predict}
            if name == "small":
                tasks["fit with a report"] = files.report
            for task, measure in tasks.items():
                if only in task:
                    yield [str(shape), task, *compare(*measure())]


class _Files:
    """A table on disk. Each task returns our time and the script's."""

    def __init__(self, table: Path, shape: Shape) -> None:
        self.table, self.shape = table, shape
        self.ours, self.theirs = table.with_suffix(".forest"), table.with_suffix(".joblib")
        self.output = table.with_suffix(".out.csv")
        pl.from_pandas(shape.frame()).cast({DATE: pl.Date}).write_csv(table)

    def warm_up(self) -> None:
        """Fill Numba's cache."""
        self._fit()
        self._predict()

    def read(self) -> tuple[float, float]:
        """From the file to typed columns, in this process."""
        ours, _ = best_time(
            lambda: read_training(read_table(self.table, [TARGET], Dialect()), Roles(TARGET))
        )
        return ours, best_time(partial(script.read, str(self.table)))[0]

    def fit(self) -> tuple[float, float]:
        settings = json.dumps(self.shape.settings)
        return self._fit(), _run(*THEIRS, "fit", self.table, self.theirs, settings)

    def report(self) -> tuple[float, None]:
        return self._fit("--report", self.table.with_suffix(".html")), None

    def predict(self) -> tuple[float, float]:
        if not self.theirs.exists():
            self.fit()
        return self._predict(), _run(*THEIRS, "predict", self.theirs, self.table, self.output)

    def _fit(self, *more: object) -> float:
        options = [f"--target={TARGET}", f"--trees={self.shape.n_trees}", "--seed=0"]
        if self.shape.max_samples:
            options.append(f"--max-samples={self.shape.max_samples}")
        return _run(*OURS, "fit", self.table, "--model", self.ours, "--device=cpu", *options, *more)

    def _predict(self) -> float:
        options = "--output", self.output, "--device=cpu"
        return _run(*OURS, "predict", self.ours, self.table, *options)


def _run(*command: object) -> float:
    run = partial(subprocess.run, list(map(str, command)), capture_output=True, text=True)
    seconds, done = best_time(run, most_runs=1)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed: {done.stderr}")
    return seconds
