"""Growing a forest on the device, batch by batch: crown, subtrees, assembly, leaves."""

from collections.abc import Callable

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.grow.batch import Batch, batch_size, most_teams, start_batch
from gpuforest.engines.cuda.grow.columns import copy_columns
from gpuforest.engines.cuda.grow.costs import subtree_launches, within_watchdog
from gpuforest.engines.cuda.grow.crown import Crown, grow_crown
from gpuforest.engines.cuda.grow.variant import SUBTREE_WARPS, GrowthProblem
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, blocks_for, device_limits
from gpuforest.engines.order_splits import attach_orders
from gpuforest.model.forest import Array, Forest, concatenate, number_level_sets


def grow(problem: GrowthProblem, trees: range, progress: Callable[[int], object]) -> Forest:
    problem = within_watchdog(problem)
    forests, most, columns = [], len(trees), copy_columns(problem)
    while trees:
        n_trees = min(batch_size(problem, len(trees)), most)
        try:
            forests.append(_grow_batch(start_batch(problem, columns, trees[:n_trees])))
        except cp.cuda.memory.OutOfMemoryError:  # free memory may be in pieces, or shared
            if n_trees == 1:
                raise
            most = n_trees // 2
            continue
        trees = trees[n_trees:]
        progress(n_trees)
    return concatenate(forests, cp)


def _grow_batch(batch: Batch) -> Forest:
    kernels, crown = batch.variant.kernels, grow_crown(batch)
    subtrees = _grow_subtrees(batch, crown)
    tree_leaves = cp.zeros(batch.n_trees, np.int32)
    kernels.launch_each("count_leaves", crown.n_nodes, crown.struct, crown.n_nodes, tree_leaves)
    split_start = np.concatenate([[0], np.cumsum(tree_leaves.get() - 1, dtype=np.int64)])
    n_splits, device_start = int(split_start[-1]), upload(split_start)
    splits, starts = kernels.empty("Split", n_splits), cp.empty(n_splits + batch.n_trees, np.uint32)
    arguments = (batch.job, crown.struct, subtrees, device_start, splits, starts)
    kernels.launch_each("place_nodes", 32 * crown.n_nodes, *arguments)
    level_sets = batch.job.fields["level_sets"]
    if len(level_sets):
        level_sets = level_sets[number_level_sets(splits, cp)]
    if ordering := batch.problem.codes.ordering:
        sizes = np.diff(split_start)
        level_sets = attach_orders(splits, sizes, level_sets, ordering, batch.stored_orders, cp)
    return Forest(split_start, splits, level_sets, *_summarise_leaves(batch, starts, device_start))


def _grow_subtrees(batch: Batch, crown: Crown) -> CStruct:
    kernels, small, tuning = batch.variant.kernels, batch.variant.small, batch.problem.tuning
    resident = device_limits().multiprocessors * tuning.subtree_blocks * SUBTREE_WARPS
    blocks = blocks_for(most_teams(small, min(resident, crown.n_nodes)), SUBTREE_WARPS)
    warps = blocks * SUBTREE_WARPS
    subtrees = kernels.struct(
        "Subtrees",
        splits=kernels.empty("Split", batch.n_entries),
        leaves=cp.empty(batch.n_entries, np.uint32),
        stacks=kernels.empty("Node", warps * tuning.small_rows),
        n_nodes=crown.n_nodes,
        small_rows=tuning.small_rows,
        tiny_rows=0 if batch.problem.rule.min_impurity_decrease > 0 else tuning.tiny_rows,
    )
    arguments = (batch.job, batch.tier_struct(small, warps), crown.struct, subtrees)
    shared = 0 if small.spills else 8 * small.slab_words * SUBTREE_WARPS
    for nodes in subtree_launches(batch, crown):
        taken = (cp.zeros(1, np.int32), nodes.start, nodes.stop)
        kernels.launch(
            "grow_subtrees", blocks, *arguments, *taken, threads=32 * SUBTREE_WARPS, shared=shared
        )
    return subtrees


def _summarise_leaves(batch: Batch, starts: Array, split_start: Array) -> tuple[Array, ...]:
    """Return the forest's four leaf arrays, given where each leaf's entries start."""
    kernels, problem, n_leaves = batch.variant.kernels, batch.problem, len(starts)
    rows, weight = cp.empty(n_leaves, np.int32), cp.empty(n_leaves, np.float64)
    per_warp = min(32, blocks_for(1024 * n_leaves, batch.n_entries))
    leaves = kernels.struct(
        "Leaves",
        starts=starts,
        split_start=split_start,
        rows=rows,
        weight=weight,
        n_leaves=n_leaves,
        n_trees=batch.n_trees,
        per_warp=per_warp,
    )

    def launch(kernel: str, *arguments: Array) -> None:
        n_threads = 32 * blocks_for(n_leaves, per_warp)
        kernels.launch_each(kernel, n_threads, batch.job, leaves, *arguments)

    return rows, weight, *problem.family.summarise_leaves(launch, n_leaves, problem.n_channels)
