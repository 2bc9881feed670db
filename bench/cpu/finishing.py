"""What is done to the trees after they have grown, as a multiple of a plain fit's time."""

from collections.abc import Callable
from typing import Any

from bench.data import REGRESSION, Problem
from bench.harness import Run, best_time
from bench.interfaces.shapes import Shape
from bench.report import ABSENT, Lines, duration, header, target

TABLES = Shape(1000, 16, 100), Shape(100_000, 16, 20)
MOST, SAVING, N_ROUNDS = 1.3, 1, 3

# A task takes a plain forest's leaves per tree, and gives its settings.
TASKS: dict[str, Callable[[int], dict[str, Any]]] = {
    "max_leaf_nodes=16": lambda n_leaves: {"max_leaf_nodes": 16},
    "max_leaf_nodes=half": lambda n_leaves: {"max_leaf_nodes": max(n_leaves // 2, 2)},
    "ccp_alpha=1e-4": lambda n_leaves: {"ccp_alpha": 1e-4},
    "monotonic_cst": lambda n_leaves: {"monotonic_cst": [1, 0, -1, 0] * 4},
    "quantiles": lambda n_leaves: {"family": "QuantileForest"},
    "feature_importances_": lambda n_leaves: {},
}


def costs(run: Run) -> Lines:
    def fit(problem: Problem, shape: Shape, **settings: Any) -> Any:
        forest = problem.forest("gpuforest", device="cpu", n_jobs=-1, **shape.settings, **settings)
        return forest.fit(problem.X, problem.y)

    def seconds(work: Callable[[], object]) -> float:
        return best_time(work, budget=0.2, most_runs=10)[0]

    def cell(name: str, problem: Problem, shape: Shape) -> str:
        if name == "quantiles" and not problem.is_regression:
            return ABSENT
        settings = TASKS[name](fit(problem, shape)[0].get_n_leaves())

        def work() -> object:
            forest = fit(problem, shape, **settings)
            return forest.feature_importances_ if name == "feature_importances_" else forest

        work()  # compiles
        rounds = [(seconds(work), seconds(lambda: fit(problem, shape))) for _ in range(N_ROUNDS)]
        own, plain = map(min, zip(*rounds, strict=True))
        most = SAVING if name == "max_leaf_nodes=16" else MOST
        return f"{own / plain:.2f} of {duration(plain)} {target(most, own / plain <= most)}"

    shapes = [shape.scaled(run) for shape in TABLES]
    cases = [(shape.problem(n_classes), shape) for shape in shapes for n_classes in (REGRESSION, 2)]
    yield header(
        "Task", *(f"{shape}, {kind}" for shape in shapes for kind in ("regression", "2 classes"))
    )
    yield from run.each(TASKS, lambda name, _: [[name, *(cell(name, *case) for case in cases)]])
