"""The fit's own targets on an H100: in seconds, and as multiples of a plainer fit."""

from functools import partial

from bench.gpu.kinds import KINDS, Kind
from bench.gpu.workloads import WORKLOADS, GpuWorkload
from bench.harness import Run
from bench.report import Lines, at_most, duration, header, within

# Trees and seconds: half of the time at 2f3af73 for the two slowest, and two thirds for the rest.
TIMES = {
    "small": (WORKLOADS["small"], 100, 0.0114),
    "flights": (WORKLOADS["flights"], 16, 0.0135),
    "multiclass": (WORKLOADS["multiclass"], 100, 0.075),
    "regression": (WORKLOADS["regression"], 100, 0.45),
    "wide": (WORKLOADS["wide"], 100, 0.151),
    "deep": (WORKLOADS["deep"], 100, 0.8),
    "tall": (GpuWorkload("100M x 28, 2 classes", 20, (100_000_000, 28, 2), 0.1), 100, 15.0),
}
_TALL = (10_000_000, 28)
# A kind of fit, the plainer one that it is set against, and the most that it may cost over that.
RATIOS = {
    "ExtraTrees": (KINDS["ExtraTrees"], KINDS["binary"], 1.3),
    "categories": (KINDS["categories"], KINDS["binary"], 1.3),
    "balanced_subsample": (KINDS["balanced_subsample"], KINDS["binary"], 1.3),
    "32-leaves": (KINDS["32-leaves"], KINDS["binary"], 1.0),
    **{
        name: (KINDS[name], KINDS["binary"], 1.3)
        for name in ("1000-leaves", "10000-leaves", "ccp_alpha", "monotonic", "importances")
    },
    "regression-ccp_alpha": (KINDS["regression-ccp_alpha"], KINDS["regression"], 1.3),
    "quantiles": (KINDS["quantiles"], KINDS["regression"], 1.3),
    "4-outputs": (KINDS["4-outputs"], KINDS["regression"], 2.5),
    "frame-with-strings": (KINDS["frame-with-strings"]._replace(shape=_TALL), Kind(shape=_TALL), 2),
}


def seconds(run: Run) -> Lines:
    def measure(_: str, goal: tuple[GpuWorkload, int, float]) -> Lines:
        workload, n_trees, most = goal
        problem, n_trees = workload.load(run), run.trees or n_trees
        work = partial(problem.fit, run.device, n_trees, max_depth=workload.max_depth)
        taken, forest = run.time_on_device(work, warm_up=True)
        error = problem.error(forest.predict(problem.X_test))
        depth = workload.max_depth or "full"
        yield [workload.title, depth, n_trees, within(taken, most), f"{error:.4f}"]

    yield header("Data | Depth | Trees | Fit | Error")
    yield from run.each(TIMES, measure)


def ratios(run: Run) -> Lines:
    def timed(kind: Kind) -> float:
        problem = run.generate_on_device(*kind.shape, kind.n_classes, 0.1)
        settings = {"n_estimators": run.trees or 100, "device": run.device, **(kind.settings or {})}
        forest, data = problem.forest("gpuforest", **settings), kind.alter(problem.X, problem.y)
        return run.time_on_device(partial(kind.fit, forest, *data), warm_up=True)[0]

    def measure(name: str, goal: tuple[Kind, Kind, float]) -> Lines:
        own, plain = timed(goal[0]), timed(goal[1])
        yield [name, duration(own), duration(plain), at_most(own / plain, goal[2])]

    yield header("Kind | Fit | The plainer fit | Ratio")
    yield from run.each(RATIOS, measure)
