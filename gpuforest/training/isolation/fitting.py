"""From the parameters of an isolation forest and its data to a model."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuforest.engines import costs, devices
from gpuforest.engines.choice import Chooser, engine_for
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import Sampling
from gpuforest.inputs import Schema, Table, read_more, read_training
from gpuforest.inputs.reading import open_source
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import HOST, Facts, Model, Stage
from gpuforest.model.forest import concatenate
from gpuforest.model.isolation import Isolation
from gpuforest.model.voting import Voting
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.isolation.growing import grow_isolating
from gpuforest.training.isolation.rarity import find_rarity, in_order
from gpuforest.training.rule import count_columns
from gpuforest.training.settings import FitRequest
from gpuforest.training.weights import read_sample_weight

_AUTO_DRAWS = 256


def fit_isolation(
    request: FitRequest, by_count: tuple[int, ...], chooser: Chooser, X: Any, sample_weight: Any
) -> tuple[Isolation, str]:
    """Return the model, and where it grew. `by_count` is that of the request's earlier trees."""
    earlier = request.earlier
    rows, schema, weights = _read(request, X, sample_weight)
    stage = _plan(request, rows.shape, weights)
    bags, depth = stage.bags, stage.tree_params["max_depth"]
    if earlier is None:
        unordered = np.flatnonzero(schema.n_levels).tolist()
        by_count = tuple(j for j in unordered if schema.column(j).levels)
    rarities = {
        j: find_rarity(rows, j, len(schema.column(j).levels or ()), bags, earlier is not None)
        for j in by_count
    }
    n_draws, n_trees = bags.sampling.n_draws or 1, len(bags.trees)
    n_used = min(rows.shape[0], n_draws * n_trees)
    job = costs.fit_job((n_used, rows.shape[1]), n_draws, 1, depth, n_trees)
    engine = engine_for(rows.device, chooser.for_fit(job, rows.device))
    with engine, progress_bar("Growing", n_trees, "tree", request.settings.verbose) as progress:
        forest = grow_isolating(engine, rows, stage, rarities, progress)
    if earlier is None:
        facts = Facts(in_order(schema, rarities), VARIANCE, 1, [], Voting(), (stage,))
        model = Model(forest, HOST, facts)
    else:
        facts = earlier.facts._replace(stages=(*earlier.facts.stages, stage))
        model = Model(concatenate([earlier.host_forest(), forest]), HOST, facts)
        model.sklearn_trees.update(earlier.sklearn_trees)
    return Isolation(model, by_count), engine.name


def _read(
    request: FitRequest, X: Any, sample_weight: Any
) -> tuple[Table, Schema, np.ndarray | None]:
    settings, weights, keep = request.settings, None, None
    n_threads = devices.count_threads(settings.n_jobs)
    if sample_weight is not None:
        weights = read_sample_weight(sample_weight, open_source(X, None).shape[0])
        keep = weights > 0
    if request.earlier is None:
        return *read_training(X, settings.categorical_features, keep, n_threads), weights
    schema = request.earlier.facts.schema
    return read_more(X, schema, keep, n_threads), schema, weights


def _plan(request: FitRequest, shape: tuple[int, int], weights: np.ndarray | None) -> Stage:
    settings, (n_rows, n_columns), keep = request.settings, shape, None
    if weights is not None and not weights.all():
        keep = weights > 0
        weights, n_rows = weights[keep], int(keep.sum())
    if weights is not None and weights.min() == weights.max():
        weights = None
    n_draws = _count_draws(settings.max_samples, n_rows)
    # A weight stands for copies of its row, of which a tree may draw several.
    replace = bool(settings.bootstrap) or weights is not None
    sampling = Sampling(request.seed, n_rows, n_draws, weights, replace=replace)
    tree_params = {"max_depth": max(n_draws - 1, 1).bit_length(), "max_features": 1}
    n_seen = _count_columns(settings.max_features, n_columns)
    return Stage(Bags(request.trees, sampling, keep), tree_params, n_seen)


def _count_draws(max_samples: Any, n_rows: int) -> int:
    if isinstance(max_samples, str):
        return min(_AUTO_DRAWS, n_rows)
    if not isinstance(max_samples, Integral):
        return max(int(max_samples * n_rows), 1)
    if int(max_samples) > n_rows:
        warn_caller(
            f"There are only {n_rows} samples with weight, and not {max_samples}, so max_samples "
            "will be set to n_samples for estimation."
        )
    return min(int(max_samples), n_rows)


def _count_columns(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, Integral) and int(max_features) > n_columns:
        raise ValueError(f"max_features is {max_features}, but X has only {n_columns} features.")
    return count_columns(max_features, n_columns)
