"""The other kinds of forest through the command line and Dask, beside the same call in Python."""

from functools import partial
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, wait

import gpuforest
import gpuforest.dask
from bench.harness import Run, best_time
from bench.interfaces.cluster import N_PARTITIONS, local_client
from bench.interfaces.command_line import scratch_folder, time_program
from bench.interfaces.shapes import TARGET, Shape
from bench.report import ABSENT, Lines, duration, header

_timed = partial(best_time, warm_up=True, most_runs=2)


class Kind(NamedTuple):
    name: str
    size: Shape
    fit_options: str | None  # None if the command line has no such forest
    predict_options: str = ""
    has_dask: bool = True


_USUAL = Shape(20_000, 16, 100)
KINDS = {
    "plain": Kind("RandomForestRegressor", _USUAL, "--target=amount"),
    "survival": Kind("RandomSurvivalForest", _USUAL, "--time=amount --event=event", "--at=1"),
    "intervals": Kind(
        "QuantileForestRegressor", _USUAL, "--target=amount --intervals", "--interval=0.9"
    ),
    "auto": Kind("AutoForestRegressor", Shape(2000, 16, 0), "--target=amount --auto", "", False),
    "causal": Kind("CausalForest", _USUAL, None),
}


def make_table(size: Shape) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return X, and a positive amount and an event or treatment that go with it."""
    X, rng = size.frame(), np.random.default_rng(0)
    amount = np.exp((X.pop(TARGET) == "class 1") + rng.normal(size=len(X)) / 2).round(3)
    return X, pd.DataFrame({"event": rng.random(len(X)) < 0.6, "amount": amount})


def through_each(run: Run) -> Lines:
    columns = "Forest | Table | Fit | `fit` | On Dask | Predict | `predict` | On Dask"
    yield header(columns)
    with scratch_folder(), local_client() as client:
        yield from run.each(KINDS, partial(_compare, run, client))


def _compare(run: Run, client: Client, key: str, kind: Kind) -> Lines:
    size = kind.size.scaled(run)
    X, answers = make_table(size)
    trees = {"n_estimators": size.n_trees} if kind.size.n_trees else {}
    make = partial(getattr(gpuforest, kind.name), device="cpu", random_state=0, **trees)

    def arguments(table: Any) -> dict[str, Any]:
        treatment = {"treatment": table["event"]} if key == "causal" else {}
        return {"y": table if key == "survival" else table["amount"], **treatment}

    seconds, forest = _timed(lambda: make(n_jobs=-1).fit(X, **arguments(answers)))
    fits, predictions = [seconds, None, None], [_timed(lambda: forest.predict(X))[0], None, None]
    if kind.fit_options:
        used = answers if key == "survival" else answers["amount"]
        X.join(used).to_csv("table.csv", index=False)
        options = f"{kind.fit_options} --seed=0" + f" --trees={size.n_trees}" * bool(trees)
        fits[1] = _command(f"fit table.csv --model=m {options}")
        predictions[1] = _command(f"predict m table.csv --output=out.csv {kind.predict_options}")
    if kind.has_dask:
        wait(table := client.persist(dd.from_pandas(X.join(answers), N_PARTITIONS)))
        rows, given = table[list(X)], arguments(table[list(answers)])
        fits[2], shared = _timed(lambda: gpuforest.dask.fit(make(), rows, **given))
        predictions[2] = _timed(lambda: gpuforest.dask.predict(shared, rows).compute())[0]
    cells = (ABSENT if one is None else duration(one) for one in fits + predictions)
    yield [kind.name, f"{len(X):,} x {X.shape[1]}", *cells]


def _command(words: str) -> float:
    arguments = "-m", "gpuforest", *words.split(), "--device=cpu"
    return min(time_program(*arguments, most_runs=1) for _ in range(2))  # the first may compile
