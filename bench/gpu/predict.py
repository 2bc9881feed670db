"""Batch prediction from device arrays, against nvForest running the very same trees."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.data import Array, Problem, to_host
from bench.gpu.workloads import WORKLOADS, GpuWorkload
from bench.harness import Run
from bench.report import Lines, against, at_least, header

LAYOUTS = ("depth_first", "breadth_first", "layered")
CHUNK_SIZES = (None, 32, 16, 8, 4, 2, 1)  # None lets nvForest choose
FEWEST_TREES, FEWEST_ROWS, LEAST_AGREEMENT = 32, 250_000, 0.999


def against_nvforest(run: Run) -> Lines:
    if run.cuml:  # last, since a packed cuML brings its own stand-in for Numba
        sys.path.append(str(run.cuml))
    import nvforest

    warnings.filterwarnings("ignore", ".*originated from a newer Treelite version")
    ratios = []

    def load(trees: Any, layout: str) -> Any:
        options = {"device": "cpu" if run.device == "cpu" else "gpu", "precision": "single"}
        return nvforest.load_from_treelite_model(trees, layout=layout, **options)

    def measure(name: str, workload: GpuWorkload) -> Lines:
        def timed(model: Any, **options: Any) -> tuple[float, Array]:
            work = partial(problem.predictor(model), batch, **options)
            return run.time_on_device(work, budget=0.05, warm_up=True)

        problem = workload.load(run)
        batch, forest = problem.X_test, _grow(run, problem, workload.max_depth)
        if len(batch) < FEWEST_ROWS:
            batch = run.xp.concatenate([batch, problem.X])
        seconds, ours = timed(forest)
        trees = forest.to_treelite(dtype="float32", exact=False)  # exact for float32 rows
        with ThreadPoolExecutor(len(LAYOUTS)) as pool:  # loading takes far longer than predicting
            models = dict(zip(LAYOUTS, pool.map(partial(load, trees), LAYOUTS), strict=True))
        # The search of nvForest's own `optimize`, without its fourth load of the model.
        tried = ((*timed(models[a], chunk_size=n), a, n) for a in LAYOUTS for n in CHUNK_SIZES)
        peer_seconds, theirs, *best = min(tried, key=lambda entry: entry[0])
        ratios.append(peer_seconds / seconds)
        agreement = _agreement(to_host(ours), to_host(theirs))
        sizes = f"{len(forest)}, each on {forest.max_samples or 1:.0%}", f"{_n_nodes(forest):,}"
        same = f"{agreement:.3%}" + " FAILED" * (agreement < LEAST_AGREEMENT)
        yield [workload.title, *sizes, len(batch), *against(seconds, peer_seconds), same, *best]

    yield header(
        "Data | Trees | Nodes | Rows | Predict | nvForest | Speed-up | Agreement | Layout | Chunk"
    )
    yield from run.each(WORKLOADS, measure)
    mean, least = at_least(geometric_mean(ratios), 3.5), at_least(min(ratios), 2)
    yield f"The speed-up is {mean} on the geometric mean, and at least {least}."


def _grow(run: Run, problem: Problem, max_depth: int | None) -> Any:
    """Keep near `--predict-nodes`: loading trees into nvForest takes microseconds per node.

    nvForest spreads trees over threads, so below FEWEST_TREES the trees get fewer rows instead.
    """
    grow = partial(problem.fit, run.device, max_depth=max_depth)
    affordable = run.predict_nodes / _n_nodes(grow(1))
    n_trees = min(run.trees or 100, max(FEWEST_TREES, int(affordable)))
    return grow(n_trees, max_samples=affordable / n_trees if 2 * affordable < n_trees else None)


def _n_nodes(forest: Any) -> int:
    return sum(tree.tree_.node_count for tree in forest)


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the share of rows that are equal but for single-precision rounding."""
    gaps = np.abs(ours.reshape(len(ours), -1) - theirs.reshape(len(ours), -1)).max(axis=1)
    return float(np.mean(gaps <= 1e-5 * np.abs(ours).max()))
