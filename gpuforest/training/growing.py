"""From checked input to finished trees."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import MAX_LEAVES, Rule, Targets
from gpuforest.inputs import Table
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.forest import COLUMN_MASK, Array, Forest, concatenate, move_forest
from gpuforest.runtime.progress import Progress, progress_bar
from gpuforest.training.categories.choice import with_orders


class Job(NamedTuple):
    """A fit that has passed every check. Its new trees are those of the last stage."""

    rows: Table
    targets: Targets  # where y was
    rule: Rule
    max_leaf_nodes: int | None
    ccp_alpha: float
    facts: Facts
    grown: Forest | None = None  # the new trees, on the host, if they were grown elsewhere

    @property
    def bags(self) -> Bags:
        return self.facts.stages[-1].bags

    @property
    def work(self) -> int:
        return self.rows.shape[0] * self.rule.max_features * len(self.bags.trees)

    @property
    def is_trimmed(self) -> bool:
        return bool(self.max_leaf_nodes or self.ccp_alpha) or self.rule.monotonic is not None

    def with_bags(self, bags: Bags) -> "Job":
        *before, last = self.facts.stages
        return self._replace(facts=self.facts._replace(stages=(*before, last._replace(bags=bags))))


def grow_model(engine: Engine, job: Job, earlier: Model | None, verbose: int) -> Model:
    """Return a model of the `earlier` trees and the job's."""
    if earlier is not None and not job.bags.trees:
        return Model(earlier.forest(engine), engine.name, job.facts)
    forest = job.grown
    if forest is None:
        with progress_bar("Growing", len(job.bags.trees), "tree", verbose) as progress:
            forest = grow_trees(engine, job, progress)
    _check_leaves(len(forest.leaf_rows) + (earlier.n_leaves if earlier else 0))
    if job.is_trimmed or job.grown is not None:
        if earlier is not None:
            forest = concatenate([earlier.host_forest(), forest])
        return Model(forest, HOST, job.facts)
    if earlier is not None:
        forest = concatenate([earlier.forest(engine), forest], engine.xp)
    return Model(forest, engine.name, job.facts)


def _check_leaves(n_leaves: int) -> None:
    if n_leaves > MAX_LEAVES:
        raise ValueError(
            f"The forest has {n_leaves:,} leaves, and the limit is {MAX_LEAVES:,}. "
            "Grow fewer trees, or raise min_samples_leaf."
        )


def grow_trees(engine: Engine, job: Job, progress: Progress) -> Forest:
    """Return the job's new trees: on the host if they are trimmed, and else on the engine."""
    forest = _grow(engine, job, progress)
    return _trim(move_forest(forest, engine.to_host), job) if job.is_trimmed else forest


def _grow(engine: Engine, job: Job, progress: Progress) -> Forest:
    trees, sampling, keep = job.bags.trees, job.bags.sampling, job.bags.keep
    rows, values = job.rows, job.targets.values
    values = to_host(values) if engine.name == HOST else engine.adopt(values)
    if keep is not None:
        kept = np.flatnonzero(keep)
        rows, values = rows.take(kept), values[engine.adopt(kept)]
    schema, rule, targets = job.facts.schema, job.rule, Targets(values, job.targets.n_classes)
    useful = schema.useful_columns()
    # A blank column would use up draws, so the trees are grown without it and then renumbered.
    if has_blanks := len(useful) < schema.n_columns:
        rows = type(rows)(rows.X[:, useful], rows.device)
        schema = schema._replace(n_levels=schema.n_levels[useful])
        if rule.monotonic is not None:
            rule = rule._replace(monotonic=rule.monotonic[useful])
    codes = rows.encode(engine, schema)
    codes = with_orders(
        engine, codes, targets, rule, sampling, partial(find_leaves, engine, rows=rows)
    )
    forest = engine.grow(codes, targets, rule, sampling, trees, progress)
    if has_blanks:
        shifts = engine.adopt((useful - np.arange(len(useful))).astype(np.uint32))
        forest.splits[:, 2] += shifts[forest.splits[:, 2] & np.uint32(COLUMN_MASK)]
    return forest


def find_leaves(engine: Engine, forest: Forest, rows: Table) -> Array:
    """Return `Engine.apply` for all trees and rows."""
    parts = [engine.apply(forest, X, range(forest.n_trees)) for _, X in rows.blocks(engine)]
    return parts[0] if len(parts) == 1 else engine.xp.concatenate(parts, axis=1)


def _trim(forest: Forest, job: Job) -> Forest:
    # These load Numba, which a fit on the GPU otherwise does without.
    from gpuforest.model.monotonic import clip_leaves
    from gpuforest.model.pruning import prune

    if job.max_leaf_nodes or job.ccp_alpha:
        n_outputs = job.facts.n_outputs
        forest = prune(forest, job.rule.objective, n_outputs, job.max_leaf_nodes, job.ccp_alpha)
    return forest if job.rule.monotonic is None else clip_leaves(forest, job.rule.monotonic)
