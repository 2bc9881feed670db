"""Partial dependence beside scikit-learn's brute force, on the same trees, grid and cores."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.inspection import partial_dependence

from bench.data import Problem, Table, flights, hold_out, ordinal
from bench.harness import Run, best_time
from bench.report import Lines, against, at_most, header, shape, target

_TRAINING_ROWS = 50_000


class Case(NamedTuple):
    table: str
    features: list[int]
    n_rows: int
    kind: str = "average"
    resolution: int = 100


def _real(name: str, table: Table) -> Problem:
    X, y = table.load(name, _TRAINING_ROWS)
    return hold_out(ordinal(X), y, table.is_regression)


TABLES: dict[str, Callable[[], Problem]] = {
    "concrete": partial(_real, "concrete", Table("modeldata", "compressive_strength")),
    "hpc_data": partial(_real, "hpc_data", Table("modeldata", "class", False)),
    "flights": flights,
}
CASES = {
    "small": Case("concrete", [0], 1000),
    "four-classes": Case("hpc_data", [1], 3000),
    "departure-delay": Case("flights", [4], 2000),
    "ten-times-the-rows": Case("flights", [4], 20_000),
    "each-row": Case("flights", [10], 5000, "both"),
    "two-columns": Case("flights", [4, 11], 2000, resolution=20),
}


def speed(run: Run) -> Lines:
    """The trees have full depth. scikit-learn's forest has been given them by `to_sklearn`."""

    @cache
    def fitted(table: str) -> tuple[Any, Any, np.ndarray]:
        problem = TABLES[table]().moved(lambda array: array[: run.rows(_TRAINING_ROWS)])
        forest = problem.fit("cpu", run.trees or 100, n_jobs=-1)
        return forest, forest.to_sklearn(), problem.X

    def compare(name: str, case: Case) -> Lines:
        forest, peer, X = fitted(case.table)
        X, asked = X[: run.rows(case.n_rows)], {"features": case.features, "kind": case.kind}
        ours = partial(forest.partial_dependence, X, grid_resolution=case.resolution, **asked)
        seconds[name], found = best_time(ours, warm_up=True)
        grid = dict(zip(case.features, found.grid_values, strict=True))
        theirs = partial(partial_dependence, peer, X, method="brute", custom_values=grid, **asked)
        peer_seconds, expected = best_time(theirs)
        names = found.keys() - {"grid_values"}
        gap = max(np.abs(found[one] - expected[one]).max() for one in names)
        gap /= np.abs(expected.average).max()
        points = " x ".join(str(len(values)) for values in found.grid_values)
        speeds = against(seconds[name], peer_seconds, 20)
        yield [
            name,
            case.table,
            shape(X),
            points,
            *speeds,
            f"{gap:.0e} {target(1e-9, gap <= 1e-9)}",
        ]

    seconds: dict[str, float] = {}
    yield header("Case | Table | Rows | Grid | gpuforest | scikit-learn | Speed-up | Largest gap")
    yield from run.each(CASES, compare)
    if seconds.keys() >= {"departure-delay", "ten-times-the-rows"}:
        growth = seconds["ten-times-the-rows"] / seconds["departure-delay"]
        yield f"Time for ten times the rows: {at_most(growth, 15)}."
