"""Growing a forest on the device, batch by batch: crown, subtrees, assembly, leaves."""

from collections.abc import Callable
from contextlib import suppress

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.grow.batch import Batch, batch_size, most_teams, start_batch, tree_bytes
from gpuforest.engines.cuda.grow.columns import DenseColumns, copy_columns
from gpuforest.engines.cuda.grow.costs import subtree_launches, within_watchdog
from gpuforest.engines.cuda.grow.crown import Crown, grow_crown
from gpuforest.engines.cuda.grow.finished import FinishedTrees
from gpuforest.engines.cuda.grow.sparse import free_lists
from gpuforest.engines.cuda.grow.variant import SUBTREE_WARPS, GrowthProblem
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, blocks_for, device_limits
from gpuforest.engines.cuda.runtime.memory import empty_pool, giving_back, lasting, shortage
from gpuforest.engines.cuda.trim.sweeps import CudaSweeps
from gpuforest.engines.order_splits import attach_orders
from gpuforest.engines.trim.trees import is_trimmed, trim
from gpuforest.model.forest import Array, Forest, move_forest, number_level_sets

LEAN_STACK_BYTES = 8  # per entry


def grow(problem: GrowthProblem, trees: range, progress: Callable[[int], object]) -> Forest:
    """Return the trees: on the device if they leave it room, and else on the host."""
    with giving_back(), FinishedTrees(len(trees), problem.tuning) as finished:
        _grow_into(finished, within_watchdog(problem), trees, progress)
        return finished.forest()


def _grow_into(
    finished: FinishedTrees, problem: GrowthProblem, trees: range, progress: Callable[[int], object]
) -> None:
    most, columns = len(trees), DenseColumns()
    with suppress(MemoryError):
        columns = copy_columns(problem)
    while trees:
        n_trees, grown = min(batch_size(problem, len(trees)), most), None
        with suppress(MemoryError):  # free memory may be in pieces, or shared
            grown = _trimmed(_grow_batch(start_batch(problem, columns, trees[:n_trees])), problem)
        if grown is not None:
            finished.add(grown)
            trees = trees[n_trees:]
            progress(n_trees)
            continue
        made_room = finished.wait()
        empty_pool()
        if n_trees > 1:
            most = n_trees // 2
        elif made_room:
            continue
        elif finished.on_device:
            finished.start_to_move()
            finished.wait()
        elif not problem.tuning.is_lean:
            problem = problem._replace(tuning=problem.tuning._replace(is_lean=True))
            columns = DenseColumns()
        else:
            purpose = f"Beside the table, growing one tree on {problem.sampling.n_rows:,} rows"
            raise shortage(tree_bytes(problem), purpose)


def _grow_batch(batch: Batch) -> Forest:
    split_start, device_start, splits, starts = _grow_splits(batch)
    level_sets = batch.job.fields["level_sets"]
    if len(level_sets):
        level_sets = level_sets[number_level_sets(splits, cp)]
    if ordering := batch.problem.codes.ordering:
        sizes = np.diff(split_start)
        level_sets = attach_orders(splits, sizes, level_sets, ordering, batch.stored_orders, cp)
    with lasting() as is_apart:
        if is_apart and len(level_sets):
            level_sets = level_sets.copy()
        leaves = _summarise_leaves(batch, starts, device_start, splits)
    return Forest(split_start, splits, level_sets, *leaves)


def _trimmed(forest: Forest, problem: GrowthProblem) -> Forest:
    if not is_trimmed(problem.rule):
        return forest
    forest = trim(forest, CudaSweeps, problem.rule, problem.n_outputs)
    with lasting() as is_apart:
        return move_forest(forest, cp.copy) if is_apart else forest


def _grow_splits(batch: Batch) -> tuple[np.ndarray, Array, Array, Array]:
    """Return `split_start` on the host and the device, the splits, and each leaf's first entry."""
    kernels, crown = batch.variant.kernels, grow_crown(batch)
    subtrees = _grow_subtrees(batch, crown)
    tree_leaves = cp.zeros(batch.n_trees, np.int32)
    kernels.launch_each("count_leaves", crown.n_nodes, crown.struct, crown.n_nodes, tree_leaves)
    split_start = np.concatenate([[0], np.cumsum(tree_leaves.get() - 1, dtype=np.int64)])
    n_splits, device_start = int(split_start[-1]), upload(split_start)
    with lasting():
        splits = kernels.empty("Split", n_splits)
    starts = cp.empty(n_splits + batch.n_trees, np.uint32)
    arguments = (batch.job, crown.struct, subtrees, device_start, splits, starts)
    kernels.launch_each("place_nodes", 32 * crown.n_nodes, *arguments)
    return split_start, device_start, splits, starts


def _grow_subtrees(batch: Batch, crown: Crown) -> CStruct:
    kernels, small, tuning = batch.variant.kernels, batch.variant.small, batch.problem.tuning
    resident = device_limits().multiprocessors * tuning.subtree_blocks * SUBTREE_WARPS
    if tuning.is_lean:
        stack_bytes = kernels.size_of("Node") * tuning.small_rows
        resident = min(resident, blocks_for(LEAN_STACK_BYTES * batch.n_entries, stack_bytes))
    blocks = blocks_for(most_teams(small, min(resident, crown.n_nodes)), SUBTREE_WARPS)
    warps, rule = blocks * SUBTREE_WARPS, batch.problem.rule
    needs_histograms = rule.min_impurity_decrease > 0 or rule.objective.marks_rows
    subtrees = kernels.struct(
        "Subtrees",
        splits=kernels.empty("Split", batch.n_entries),
        leaves=cp.empty(batch.n_entries, np.uint32),
        stacks=kernels.empty("Node", warps * tuning.small_rows),
        n_nodes=crown.n_nodes,
        small_rows=0 if batch.problem.n_leaders else tuning.small_rows,  # a race leaves only leaves
        tiny_rows=0 if needs_histograms else tuning.tiny_rows,
    )
    arguments = (batch.job, batch.tier_struct(small, warps), crown.struct, subtrees)
    shared = 0 if small.spills else 8 * small.slab_words * SUBTREE_WARPS
    if batch.problem.codes.is_sparse:
        free_lists(batch.job)
    for nodes in subtree_launches(batch, crown):
        taken = (cp.zeros(1, np.int32), nodes.start, nodes.stop)
        kernels.launch(
            "grow_subtrees", blocks, *arguments, *taken, threads=32 * SUBTREE_WARPS, shared=shared
        )
    return subtrees


def _summarise_leaves(
    batch: Batch, starts: Array, split_start: Array, splits: Array
) -> tuple[Array, ...]:
    """Return the forest's four leaf arrays, given where each leaf's entries start."""
    kernels, problem, n_leaves = batch.variant.kernels, batch.problem, len(starts)
    rows, weight = cp.empty(n_leaves, np.int32), cp.empty(n_leaves, np.float64)
    per_warp = min(32, blocks_for(1024 * n_leaves, batch.n_entries))
    leaves = kernels.struct(
        "Leaves",
        starts=starts,
        split_start=split_start,
        splits=splits,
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
