"""One record to score, in each form that a service may hold it, beside a row of NumPy."""

import timeit
from functools import partial

import numpy as np
import polars as pl

from bench.harness import Run
from bench.interfaces.shapes import DATE, SHAPES, TARGET
from bench.report import Lines, at_most, header
from gpuforest import RandomForestClassifier

_CALLS = 200


def one_record(run: Run) -> Lines:
    size = SHAPES["default"].scaled(run)
    X = size.frame()
    y = X.pop(TARGET)
    forest = RandomForestClassifier(device="cpu", **size.settings).fit(X, y)
    numbers = forest.encode(X)
    plain = RandomForestClassifier(device="cpu", **size.settings).fit(numbers, y)
    record = X.iloc[0].to_dict()
    forms = {
        "dict": record,
        "dict, with its date as text": record | {DATE: record[DATE].date().isoformat()},
        "list of one dict": [record],
        "pandas Series": X.iloc[0],
        "pandas frame": X[:1],
        "Polars frame": pl.from_pandas(X[:1]),
    }
    calls = {"NumPy row": partial(plain.predict, numbers[:1])}
    calls |= {name: partial(forest.predict, row) for name, row in forms.items()}
    rounds = [[timeit.timeit(call, number=_CALLS) for call in calls.values()] for _ in range(15)]
    seconds = np.min(rounds, axis=0) / _CALLS
    yield header(f"One record, after a fit on {size}", "predict", "Over the NumPy row")
    for name, one in zip(calls, seconds, strict=True):
        yield [name, f"{one * 1e6:.0f} µs", at_most(one / seconds[0], 3)]
