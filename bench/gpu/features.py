"""What is done with a fitted forest, timed on both engines. Add a feature to FEATURES."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import gpuforest
from bench.gpu.fit import fit
from bench.gpu.run import Run, for_each
from bench.gpu.workloads import scaled
from bench.problems import REGRESSION, Array, Problem, generate, to_host
from gpuforest.engines.devices import cpu_engine, gpu_engine

SHAPE = (1_000_000, 28)
MAX_DEPTH = 16


class Feature(NamedTuple):
    prepare: Callable[[Any, Array, Array], Callable[[], Any]]  # (forest, X, y) to the call to time
    n_rows: int  # of the training rows: as many as take 16 cores a few seconds at most
    is_regression: bool = False


def out_of_bag(forest: Any, X: Array, y: Array) -> Callable[[], Any]:
    """Time that stage of `fit` alone: the difference between two fits would drown it in noise."""
    engine = cpu_engine(None) if forest.device == "cpu" else gpu_engine(None)
    return partial(forest._out_of_bag, engine, forest._model, forest._plan(X, y, None, None))


FEATURES = {
    "out-of-bag scoring": Feature(out_of_bag, SHAPE[0]),
    "permutation importance": Feature(
        lambda forest, X, y: partial(forest.permutation_importance, X, y), 250_000
    ),
    "quantiles": Feature(
        lambda forest, X, y: partial(forest.predict_quantiles, X, [0.05, 0.5, 0.95]), 500_000, True
    ),
    "SHAP": Feature(lambda forest, X, y: partial(forest.shap_values, X), 2048),
}


def against_cpu(run: Run) -> None:
    @cache
    def fitted(is_regression: bool) -> tuple[Any, Problem]:
        """Both engines would grow the same forest, so one does."""
        n_rows, n_classes = scaled(SHAPE[0], run.scale), REGRESSION if is_regression else 2
        problem = generate(n_rows, SHAPE[1], n_classes, label_noise=0.1, xp=run.xp)
        if not is_regression:
            return fit(problem, run.device, run.trees, max_depth=MAX_DEPTH, oob_score=True), problem
        forest = gpuforest.QuantileForestRegressor(
            run.trees, device=run.device, max_depth=MAX_DEPTH, random_state=0
        )
        return forest.fit(problem.X, problem.y), problem

    def measure(name: str) -> None:
        feature = FEATURES[name]
        forest, problem = fitted(feature.is_regression)
        X, y = problem.X[: feature.n_rows], problem.y[: feature.n_rows]

        def time_on(device: str, X: Array, y: Array) -> float:
            work = feature.prepare(forest.set_params(device=device), X, y)
            work()
            return run.time(work, budget=0.5)[0]

        gpu, cpu = time_on(run.device, X, y), time_on("cpu", to_host(X), to_host(y))
        run.record("feature", name=name, shape=X.shape, trees=run.trees, gpu=gpu, cpu=cpu)

    for_each(FEATURES, measure)
