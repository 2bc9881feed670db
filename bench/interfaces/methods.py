"""Parameters, methods, attributes and files, beside scikit-learn's."""

import pickle
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.tree import export_text

import gpuforest
from bench.data import REGRESSION, SKLEARN
from bench.harness import Run, best_time
from bench.interfaces.shapes import SHAPES, Shape
from bench.report import ABSENT, Lines, against, duration, header, target

Task = Callable[[Any, Any, Any], object]  # takes a forest of either library, X and y
REGRESSIONS = ("poisson", "return_std")
MOST_CALLED_ROWS, N_RUNS = 5000, 3


def _fit(**settings: Any) -> Task:
    return lambda forest, X, y: forest.set_params(**settings).fit(X, y)


def _in_five_steps(forest: Any, X: Any, y: Any) -> None:
    for n_trees in np.linspace(0, forest.n_estimators, 6, dtype=int)[1:]:
        forest.set_params(warm_start=True, n_estimators=n_trees).fit(X, y)


def _spread(forest: Any, X: Any, y: Any) -> object:
    each = np.array([one.predict(X) for one in forest.estimators_])
    return each.mean(axis=0), each.std(axis=0)


OPTIONS: dict[str, Task] = {
    "defaults": _fit(),
    "oob_score": _fit(oob_score=True),
    "warm_start": _in_five_steps,
    "ccp_alpha": _fit(ccp_alpha=1e-4),
    "max_leaf_nodes": _fit(max_leaf_nodes=32),
    "max_samples": _fit(max_samples=0.1),
    "monotonic_cst": _fit(monotonic_cst=[1, 0, -1, 0] * 4),
    "sample_weight": lambda f, X, y: f.fit(X, y, 1 + np.abs(X[:, 1])),
    "balanced_subsample": _fit(class_weight="balanced_subsample"),
    "entropy": _fit(criterion="entropy"),
    "poisson": _fit(criterion="poisson"),
}
METHODS: dict[str, Task] = {
    "apply": lambda f, X, y: f.apply(X),
    "decision_path": lambda f, X, y: f.decision_path(X),
    "predict_log_proba": lambda f, X, y: f.predict_log_proba(X),
    "score": lambda f, X, y: f.score(X, y),
    "return_std": lambda f, X, y: f.predict(X, return_std=True),
    "feature_importances_": lambda f, X, y: f.feature_importances_,
    "estimators_samples_": lambda f, X, y: f.estimators_samples_,
    "export_text": lambda f, X, y: f.export_text(),
    "pickle": lambda f, X, y: pickle.loads(pickle.dumps(f)),
}
# Where scikit-learn has another way.
PEER_TASKS: dict[str, Task] = {
    "return_std": _spread,
    "export_text": lambda f, X, y: export_text(f[0], max_depth=f[0].get_depth()),
}


def _compare(tasks: dict[str, Task], sizes: list[str], is_fitted: bool, run: Run) -> Lines:
    @cache
    def prepared(library: str, is_regression: bool, size: Shape) -> tuple[bytes, list[Any]]:
        problem = size.problem(REGRESSION if is_regression else 2)
        X, y = problem.X, problem.y - problem.y.min()  # Poisson takes no negative target
        device = {} if library == SKLEARN else {"device": "cpu"}
        forest = problem.forest(library, max_features="sqrt", n_jobs=-1, **size.settings, **device)
        if not is_fitted:
            return pickle.dumps(forest), [X, y]
        forest.set_params(oob_score=True).fit(X, y)
        return pickle.dumps(forest), [X[:MOST_CALLED_ROWS], y[:MOST_CALLED_ROWS]]

    def measure(name: str, task: Task) -> Lines:
        def timed(library: str, task: Task, size: Shape) -> float:
            """Each run gets its own copy of the forest, so that none reads what another cached."""
            stored, data = prepared(library, name in REGRESSIONS, size)
            forests = [pickle.loads(stored) for _ in range(N_RUNS)]
            unused = iter(forests)
            return best_time(lambda: task(next(unused), *data), budget=0.08, most_runs=N_RUNS)[0]

        timed("gpuforest", task, shapes[0])  # compiles
        for size in shapes:
            ours = timed("gpuforest", task, size)
            yield [name, size, *against(ours, timed(SKLEARN, PEER_TASKS.get(name, task), size))]

    warnings.simplefilter("ignore")  # of few trees, and of the logarithm of 0
    shapes = [SHAPES[name].scaled(run) for name in sizes]
    yield header("Task | Table | gpuforest | scikit-learn | Speed-up")
    yield from run.each(tasks, measure)


options = partial(_compare, OPTIONS, ["small", "medium"], False)
methods = partial(_compare, METHODS, ["small", "default"], True)


def files(run: Run) -> Lines:
    """The pickle is of `to_sklearn()`, so both files hold the same trees. Both are in the cache."""

    def unpickle() -> Any:
        with theirs.open("rb") as file:
            return pickle.load(file)

    def export_time(export: Callable[[], object]) -> str:
        try:
            return duration(best_time(export)[0])
        except (ImportError, gpuforest.ExportError):
            return ABSENT

    def measure(name: str, n_classes: int) -> Lines:
        problem = run.generate(100_000, 20, n_classes)
        forest = problem.fit("auto", run.trees or 100)
        n_nodes = sum(tree.tree_.node_count for tree in forest.to_sklearn())
        with theirs.open("wb") as file:
            pickle.dump(forest.to_sklearn(), file, pickle.HIGHEST_PROTOCOL)
        save, peer = best_time(partial(forest.save, ours))[0], best_time(unpickle)[0]
        load, loaded = best_time(partial(gpuforest.load, ours))
        if not np.array_equal(loaded.predict(problem.X_test), forest.predict(problem.X_test)):
            raise AssertionError("The loaded forest predicts otherwise.")
        per_node, peer_per_node = (path.stat().st_size / n_nodes for path in (ours, theirs))
        sizes = (
            f"{n_nodes:,}",
            f"{per_node:.1f} {target(20, per_node <= 20)}",
            f"{peer_per_node:.1f}",
        )
        exports = map(export_time, (forest.to_sklearn, forest.to_treelite, forest.to_onnx))
        yield [name, *sizes, duration(save), *against(load, peer, 1), *exports]

    columns = "Task | Nodes | Bytes a node | scikit-learn's | Save | Load | Unpickle | Speed-up"
    yield header(columns, "to_sklearn | to_treelite | to_onnx")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "forest.gpf"), Path(folder, "forest.pickle")
        yield from run.each({"regression": REGRESSION, "binary": 2, "multiclass": 10}, measure)
