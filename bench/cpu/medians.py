"""`criterion="absolute_error"` beside scikit-learn's exact search, with the same numbers."""

from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.accuracy import Ratio
from bench.data import REGRESSION, SKLEARN, Problem, Table, flights, hold_out, ordinal
from bench.harness import Run, best_time
from bench.report import Lines, against, at_most, header, shape, times

MOST_ROWS = 3000  # a random sample of a larger set
# The search was designed on other tables.
TABLES = {
    "Boston": Table("MASS", "medv"),
    "car_prices": Table("modeldata", "Price"),
    "check_times": Table("modeldata", "check_time", dropped=("package",)),
    "CreditCard": Table("AER", "expenditure", dropped=("card", "share")),
    "deliveries": Table("modeldata", "time_to_delivery"),
    "hotel_rates": Table("modeldata", "avg_price_per_room", dropped=("arrival_date",)),
    "HousePrices": Table("AER", "price"),
    "quakes": Table("datasets", "stations"),
    "RiceFarms": Table("plm", "goutput", dropped=("noutput",)),
    "RecreationDemand": Table("AER", "trips"),
}
SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "`min_samples_leaf=10`": {"min_samples_leaf": 10},
}


def _forest(problem: Problem, library: str, n_trees: int, **more: Any) -> Any:
    settings = {"criterion": "absolute_error", "n_estimators": n_trees, "n_jobs": -1}
    return problem.forest(library, **settings | more)


def _error(forest: Any, problem: Problem) -> float:
    return float(np.abs(forest.predict(problem.X_test) - problem.y_test).mean())


def _numbers(name: str, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = TABLES[name].load(name, most_rows)
    return ordinal(X), y


def errors(run: Run) -> Lines:
    """Each seed holds out another fifth. The noise is two standard errors of the differences."""

    def held_out(problems: list[Problem], library: str, settings: dict[str, Any]) -> np.ndarray:
        found = []
        for seed, one in enumerate(problems):
            forest = _forest(one, library, run.trees or 100, random_state=seed, **settings)
            found.append(_error(forest.fit(one.X, one.y), one))
        return np.array(found)

    def compare(name: str, _: Table) -> Lines:
        X, y = _numbers(name, run.rows(MOST_ROWS))
        n_seeds = run.seeds or 4 * MOST_ROWS // len(y)
        problems = [hold_out(X, y, True, seed) for seed in range(n_seeds)]
        cells = []
        for title, settings in SETTINGS.items():
            ratio = Ratio.of(*(held_out(problems, one, settings) for one in ("gpuforest", SKLEARN)))
            ratios[title].append(ratio.value)
            cells.append(ratio.judged(1.01))
        yield [name, shape(X), n_seeds, *cells]

    ratios: dict[str, list[float]] = {title: [] for title in SETTINGS}
    yield header("Table | Shape | Seeds", *(f"Error ratio, {title}" for title in SETTINGS))
    yield from run.each(TABLES, compare)
    yield ["geometric mean", "", "", *(at_most(geometric_mean(r), 1.01) for r in ratios.values())]


def speed(run: Run) -> Lines:
    def timed(problem: Problem, library: str, n_trees: int, **more: Any) -> tuple[float, Any]:
        forest = _forest(problem, library, n_trees, **more)
        return best_time(partial(forest.fit, problem.X, problem.y), warm_up=library != SKLEARN)

    def some_flights(n_rows: int) -> Problem:
        return flights().moved(lambda array: array[: run.rows(n_rows)])

    def compare(name: str, case: Any) -> Lines:
        problem, n_trees, more = case[0](), run.trees or case[1], case[2]
        seconds, ours = timed(problem, "gpuforest", n_trees, device="cpu", **more)
        squared = timed(
            problem, "gpuforest", n_trees, device="cpu", criterion="squared_error", **more
        )
        peer_seconds, peer = timed(problem, SKLEARN, n_trees, **more)
        found[name], ratio = seconds, _error(ours, problem) / _error(peer, problem)
        cells = *against(seconds, peer_seconds, 3), f"{ratio:.3f}", times(seconds / squared[0])
        yield [name, shape(problem.X), n_trees, *cells]

    shallow = {"max_depth": 6, "max_features": "sqrt"}
    cases = {
        "Boston": (lambda: hold_out(*_numbers("Boston", MOST_ROWS), True), 100, {}),
        "flights-small": (partial(some_flights, 20_000), 10, {}),
        "flights": (partial(some_flights, 200_000), 10, {}),
        "flights-shallow": (partial(some_flights, 200_000), 40, shallow),
        "generated": (partial(run.generate, 50_000, 28, REGRESSION), 10, {}),
    }
    found: dict[str, float] = {}
    yield header(
        "Data | Shape | Trees | gpuforest | scikit-learn | Speed-up | Error ratio",
        "Cost over squared error",
    )
    yield from run.each(cases, compare)
    if found.keys() >= {"flights", "flights-small"}:
        growth = found["flights"] / found["flights-small"]
        yield f"Time for ten times the rows: {at_most(growth, 15)}."
