"""The time to validate and convert X, which is part of every fit and every prediction."""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from bench import machine
from bench.tables import as_line, duration, markdown
from bench.timing import best_time
from gpuforest.engines.devices import count_threads
from gpuforest.inputs import read_rows, read_training

N_LEVELS = 40


def kinds(n_rows: int, width: int) -> Iterator[tuple[str, Any, Any]]:
    """Yield each kind's name, a table of it, and its `categorical_features`."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, width), np.float32)
    whole = (X * N_LEVELS).astype(np.int64)
    yield "NumPy, float32, C order", X, None
    yield "NumPy, float64, Fortran order", np.asfortranarray(X, np.float64), None
    yield "NumPy, integers as categories", whole, np.ones(width, bool)
    yield "sparse, 2% stored", sparse.csr_array(X * (X < 0.02)), None
    words = np.array([f"level {i}" for i in range(N_LEVELS)], object)
    makers = [
        lambda j: X[:, j].astype(np.float64),
        lambda j: whole[:, j],
        lambda j: pd.array(words[whole[:, j]], "string"),
        lambda j: pd.Categorical.from_codes(whole[:, j], words),
        lambda j: np.datetime64("2020-01-01") + rng.integers(10**13, size=n_rows).astype("m8[us]"),
    ]
    mixed = pd.DataFrame({f"c{j}": makers[j % len(makers)](j) for j in range(width)})
    yield "pandas, mixed", mixed, "from_dtype"
    yield "Polars, mixed", pl.from_pandas(mixed), "from_dtype"
    yield "Arrow, mixed", pa.Table.from_pandas(mixed), "from_dtype"


def measure(X: Any, categorical_features: Any) -> str:
    n_threads = count_threads(None)
    train = partial(read_training, X, categorical_features, n_threads=n_threads)
    fitting, (_, schema) = best_time(train, budget=0.3)
    predicting = best_time(partial(read_rows, X, schema, n_threads=n_threads), budget=0.3)[0]
    return f"{duration(fitting)}, {duration(predicting)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["500x5", "500x2000", "2000000x5"])
    shapes = parser.parse_args().shapes
    print(as_line(machine.describe("pandas", "polars", "pyarrow")), end="\n\n", flush=True)
    cells: dict[str, list[str]] = {}
    for shape in shapes:
        for name, X, categorical_features in kinds(*map(int, shape.split("x"))):
            cells.setdefault(name, []).append(measure(X, categorical_features))
    print(markdown(["To fit, to predict", *shapes], [[name, *row] for name, row in cells.items()]))
    print("\nA mixed table holds floats, integers, strings, categories and timestamps in turn.")


if __name__ == "__main__":
    main()
