"""The tables and depths at which the GPU is timed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data import (
    FLIGHTS_COLUMNS,
    REGRESSION,
    Problem,
    flights,
    flights_columns,
    hold_out,
    r_table,
)
from bench.harness import Run
from bench.report import Lines

_TEXT = ("carrier", "origin", "dest")


class GpuWorkload(NamedTuple):
    title: str
    max_depth: int | None
    sizes: tuple[int, int, int] | None = None  # rows, columns, classes; None is the flights table
    noise: float = 0.0
    is_frame: bool = False  # on the host, with strings; all others are arrays on the GPU

    def load(self, run: Run) -> Problem:
        if self.is_frame:
            return run.cut(_flights_frame(run.data))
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
# Small forests and host data, where overheads weigh most.
EVERYDAY = {
    "few-rows": GpuWorkload("5,000 x 28, 2 classes", None, (5000, 28, 2)),
    "shallow": GpuWorkload("1M x 28, 2 classes", 8, (1_000_000, 28, 2)),
    "frame": GpuWorkload("flights as a frame with strings", 16, is_frame=True),
}


def _flights_arrays() -> dict[str, np.ndarray]:
    """Return the coded columns, and the strings that the codes of each text column stand for."""
    table = r_table("nycflights13", "flights")[[*FLIGHTS_COLUMNS, "arr_delay"]].dropna()
    words = {name: np.unique(table[name].to_numpy(str)) for name in _TEXT}
    return {"columns": flights_columns(), **words}


def _flights_frame(folder: Path | None) -> Problem:
    arrays = np.load(folder / "flights.npz") if folder else _flights_arrays()
    *columns, delay = arrays["columns"]
    frame = pd.DataFrame(dict(zip(FLIGHTS_COLUMNS, columns, strict=True)))
    for name in _TEXT:
        frame[name] = arrays[name][frame[name] - 1]
    return hold_out(frame, delay.astype(np.float32), is_regression=True)


def save_data(run: Run) -> Lines:
    run.data.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(run.data / "flights.npz", allow_pickle=False, **_flights_arrays())
    yield f"Wrote {run.data / 'flights.npz'}."
