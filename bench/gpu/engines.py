"""The GPU's speed against that of all the cores of the same machine."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from bench.data import REGRESSION, SKLEARN, Problem, generate, to_host
from bench.gpu.workloads import WORKLOADS, GpuWorkload
from bench.harness import Run
from bench.internals import out_of_bag
from bench.report import Lines, against, duration, header, shape

BREAK_EVEN_ROWS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000)
# As many rows as take 16 cores a few seconds, and the way from (forest, X, y) to the timed call.
FEATURES: dict[str, tuple[int, Callable[..., Callable[[], Any]]]] = {
    "oob": (1_000_000, out_of_bag),
    "permutation": (250_000, lambda f, X, y: partial(f.permutation_importance, X, y)),
    "quantiles": (500_000, lambda f, X, y: partial(f.predict_quantiles, X, [0.05, 0.5, 0.95])),
    "shap": (2048, lambda f, X, y: partial(f.shap_values, X)),
    "shap-interactions": (128, lambda f, X, y: partial(f.shap_interaction_values, X)),
    "shap-background": (2048, lambda f, X, y: partial(f.shap_values, X, background=X[:100])),
}


def features(run: Run) -> Lines:
    @cache
    def fitted(is_regression: bool) -> tuple[Any, Problem]:
        """Both engines would grow the same forest, so one does."""
        problem = run.generate_on_device(1_000_000, 28, REGRESSION if is_regression else 2, 0.1)
        settings = {"family": "QuantileForest"} if is_regression else {"oob_score": True}
        return problem.fit(run.device, run.trees or 100, max_depth=16, **settings), problem

    def measure(name: str, feature: Any) -> Lines:
        def timed(device: str, X: Any, y: Any) -> float:
            work = prepare(forest.set_params(device=device), X, y)
            return run.time_on_device(work, budget=0.5, warm_up=True)[0]

        (n_rows, prepare), (forest, problem) = feature, fitted(name == "quantiles")
        X, y = problem.X[:n_rows], problem.y[:n_rows]
        gpu, cpu = timed(run.device, X, y), timed("cpu", to_host(X), to_host(y))
        yield [name, shape(X), len(forest), *against(gpu, cpu, 10)]

    yield header("Feature | Data | Trees | GPU | CPU | Speed-up")
    yield from run.each(FEATURES, measure)


def break_even(run: Run) -> Lines:
    """Time both engines from host arrays at growing sizes, as `device="auto"` meets them."""
    devices, n_trees = (run.device, "cpu"), run.trees or 100
    sizes = [n_rows for n_rows in BREAK_EVEN_ROWS if n_rows <= run.rows(300_000)]

    def sweep(job: str, rows: list[int], prepare: Callable[[str, int], Callable[[], Any]]) -> Lines:
        wins = 0
        for n_rows in rows:
            works = [prepare(device, n_rows) for device in devices]
            gpu, cpu = (run.time_on_device(work, budget=0.1, warm_up=True)[0] for work in works)
            yield [job, f"{n_rows:,}", n_trees, *against(gpu, cpu)]
            if (wins := wins + 1 if gpu < cpu else 0) == 3:
                return

    def measure(name: str, n_classes: int) -> Lines:
        def fit(device: str, n_rows: int) -> Callable[[], Any]:
            return partial(generate(n_rows, 20, n_classes, 0, 10_000).fit, device, n_trees)

        def predict(device: str, n_rows: int) -> Callable[[], Any]:
            return partial(forests[device].predict, big.X_test[:n_rows])

        yield from sweep(f"fit, {name}", sizes, fit)
        big = run.generate(10_000, 20, n_classes, n_test=300_000)
        forests = {device: big.fit(device, n_trees) for device in devices}
        yield from sweep(f"predict, {name}", [1, *sizes], predict)

    yield header("Job | Rows | Trees | GPU | CPU | Speed-up")
    yield from run.each({"binary": 2, "regression": REGRESSION}, measure)


def from_host(run: Run) -> Lines:
    def measure(name: str, workload: GpuWorkload) -> Lines:
        whole, n_trees = workload.load(run), run.trees or 100
        problem = whole.moved(lambda array: to_host(array[: len(whole.X)]))  # fewer held-out rows
        for label, library, settings in (
            ("gpuforest, GPU", "gpuforest", {"device": run.device}),
            ("gpuforest, CPU", "gpuforest", {"device": "cpu"}),
            ("scikit-learn", SKLEARN, {"n_jobs": -1}),
        ):
            make = partial(problem.forest, library, max_depth=workload.max_depth, **settings)
            make(n_estimators=1).fit(problem.X, problem.y)
            work = partial(make(n_estimators=n_trees).fit, problem.X, problem.y)
            seconds, forest = run.time_on_device(work, budget=1.0)
            error = problem.error(forest.predict(problem.X_test))
            yield [workload.title, n_trees, label, duration(seconds), f"{error:.4f}"]

    yield header("Data, as NumPy arrays | Trees | Library | Fit | Error")
    yield from run.each({name: WORKLOADS[name] for name in ("small", "flights")}, measure)
