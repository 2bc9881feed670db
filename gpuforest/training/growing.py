"""Growing the new trees of a plan."""

from functools import partial

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Targets
from gpuforest.model.fitted import HOST
from gpuforest.model.forest import COLUMN_MASK, Forest, move_forest
from gpuforest.model.visiting import find_leaves
from gpuforest.runtime.progress import Progress
from gpuforest.training.categories.choice import with_orders
from gpuforest.training.plan import Plan


def grow_trees(engine: Engine, plan: Plan, progress: Progress) -> Forest:
    """Return the plan's new trees: on the host if they are trimmed, and else on the engine."""
    forest = _grow(engine, plan, progress)
    return _trim(move_forest(forest, engine.to_host), plan) if plan.is_trimmed else forest


def _grow(engine: Engine, plan: Plan, progress: Progress) -> Forest:
    trees, sampling, keep = plan.bags.trees, plan.bags.sampling, plan.bags.keep
    rows, values = plan.rows, plan.targets.values
    values = to_host(values) if engine.name == HOST else engine.adopt(values)
    if keep is not None:
        kept = np.flatnonzero(keep)
        rows, values = rows.take(kept), values[engine.adopt(kept)]
    schema, rule, targets = plan.facts.schema, plan.rule, Targets(values, plan.targets.n_classes)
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


def _trim(forest: Forest, plan: Plan) -> Forest:
    # These load Numba, which a fit on the GPU otherwise does without.
    from gpuforest.model.monotonic import clip_leaves
    from gpuforest.model.pruning import prune

    if plan.max_leaf_nodes or plan.ccp_alpha:
        n_outputs = plan.facts.n_outputs
        forest = prune(forest, plan.rule.objective, n_outputs, plan.max_leaf_nodes, plan.ccp_alpha)
    return forest if plan.rule.monotonic is None else clip_leaves(forest, plan.rule.monotonic)
