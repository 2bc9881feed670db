"""A batch of trees that grow together: its rows, and the kernels' view of the fit."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.grow.bootstrap import bootstrap, tally_rows
from gpuforest.engines.cuda.grow.columns import DenseColumns
from gpuforest.engines.cuda.grow.sparse import LIST_BYTES, cells_per_row, sparse_table
from gpuforest.engines.cuda.grow.variant import (
    LIST_ROWS,
    GrowthProblem,
    Tier,
    Variant,
    choose_variant,
)
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import THREADS, CStruct, Program, blocks_for
from gpuforest.engines.cuda.runtime.memory import free_bytes
from gpuforest.engines.orders import TreeOrders, draw_orders
from gpuforest.engines.problem import MAX_ROWS, Ordering, Sampling
from gpuforest.engines.sampling import Weighing, weigh
from gpuforest.engines.trim.trees import is_trimmed
from gpuforest.model.forest import Array

BATCH_SHARE = 0.7  # of the free memory
SPILL_BYTES = 2**30  # most global memory for histograms that shared memory cannot hold
TRIM_BYTES, TRIM_OUTPUT_BYTES = 200, 40  # per leaf, once the batch's other arrays are gone
MOST_LOOKUP = 2**16  # sums of counts that an objective may tabulate


class Batch(NamedTuple):
    problem: GrowthProblem
    variant: Variant
    job: CStruct
    n_trees: int
    n_entries: int
    tree_ends: Array  # uint64 (n_trees,): where each tree's entries end
    stored_orders: Array | None  # see TreeOrders

    def tier_struct(self, tier: Tier, n_teams: int) -> CStruct:
        return self.variant.kernels.struct(
            "Tier",
            spill=cp.empty(n_teams * tier.slab_words, np.uint64) if tier.spills else None,
            slab_words=tier.slab_words,
            cells_at=tier.cells_at,
            tile_draws=tier.tile_draws,
            n_tiles=tier.n_tiles,
            n_slots=tier.n_slots,
            lone_slots=tier.lone_slots,
            n_planes=tier.n_planes,
        )


def most_teams(tier: Tier, wanted: int) -> int:
    """Return how many teams may run at once, which only spilled histograms limit."""
    return max(1, min(wanted, SPILL_BYTES // (8 * tier.slab_words))) if tier.spills else wanted


def batch_size(problem: GrowthProblem, n_trees: int) -> int:
    """Return how many of the remaining trees to grow now, so that the batches come out even."""
    tuning, needed = problem.tuning, tree_bytes(problem)
    most_entries = min(tuning.batch_entries, MAX_ROWS // problem.n_outputs)
    most = min(n_trees, most_entries // _tree_entries(problem.sampling), tuning.batch_trees)
    if most > 1:
        most = int(BATCH_SHARE * free_bytes(int((most + 0.5) * needed / BATCH_SHARE))) // needed
    return blocks_for(n_trees, blocks_for(n_trees, max(most, 1)))


def tree_bytes(problem: GrowthProblem) -> int:
    """Bound the memory in which one tree grows."""
    sampling = problem.sampling
    row_bytes = 48 if sampling.balance_each_tree else 12  # a count, and its odds or weights
    entries = _tree_entries(sampling) * _entry_bytes(problem)
    return row_bytes * sampling.n_rows + entries + _order_bytes(problem)


def _tree_entries(sampling: Sampling) -> int:
    n_rows = sampling.n_rows
    share = (sampling.n_draws or n_rows) / n_rows
    drawn = 1.02 * -np.expm1(-share) if sampling.n_draws and sampling.replace else share
    return min(n_rows, int(drawn * n_rows) + 64)


def _entry_bytes(problem: GrowthProblem) -> int:
    """Bound the memory per distinct row of a tree: the work arrays, and the tree itself."""
    variant = choose_variant(problem, 1, real_weights=False)
    large, tuning = variant.large, problem.tuning
    entries, drafts, tree = 2 * 16, 16 + 4, 16 + 28 + 12 * problem.n_outputs
    tree += problem.rule.objective.deviation_dtype(problem.n_outputs).itemsize - 4
    staged = _staged_draws(problem, variant) * problem.code_type.itemsize
    level_sets = 2 * 32 * problem.has_categories
    histograms = 8 * large.n_cells * large.n_tiles / tuning.chunk_rows
    nodes = (400 + large.n_tiles * (104 + 12 * large.tile_draws)) / problem.open_rows
    lists = LIST_BYTES * cells_per_row(problem.codes)
    growing = entries + drafts + staged + histograms + nodes + lists
    trimming = TRIM_BYTES + TRIM_OUTPUT_BYTES * problem.n_outputs
    is_whole = is_trimmed(problem.rule) and not problem.n_leaders
    return int(tree + level_sets + max(growing, trimming * is_whole))


def _order_bytes(problem: GrowthProblem) -> int:
    """Bound the memory in which one tree finds its orders by mean."""
    ordering = problem.codes.ordering
    sizes = [order.n_codes for order in ordering.orders if not order.mask] if ordering else []
    return 48 * problem.sampling.n_rows + 256 * max(sizes) + 8 * sum(sizes) if sizes else 0


def _staged_draws(problem: GrowthProblem, variant: Variant) -> int:
    tiers = (variant.small, variant.large)
    return problem.stages_codes * max(tier.n_tiles * tier.tile_draws for tier in tiers)


def start_batch(problem: GrowthProblem, columns: DenseColumns, trees: range) -> Batch:
    """Draw the trees' rows and list them, tree after tree."""
    counts = bootstrap(problem.sampling, trees)
    tree_rows, highest_count = tally_rows(problem.sampling, trees, counts)
    weighing = weigh(problem.sampling, problem.targets, counts, cp)
    variant = choose_variant(problem, highest_count, weighing.factors is not None)
    n_entries = int(tree_rows.sum())
    ordering = problem.codes.ordering
    orders = ordering and draw_orders(ordering, trees, counts, weighing.factors, cp)
    job = _job(problem, columns, variant, trees, counts, n_entries, weighing, orders)
    if job.fields["n_lookup"]:
        variant.kernels.launch_each("tabulate", job.fields["n_lookup"], job)
    cursors = upload((np.cumsum(tree_rows) - tree_rows).astype(np.uint64))
    tree_blocks = blocks_for(problem.sampling.n_rows, THREADS * LIST_ROWS)
    variant.kernels.launch("list_rows", tree_blocks * len(trees), job, counts, tree_blocks, cursors)
    return Batch(problem, variant, job, len(trees), n_entries, cursors, orders and orders.stored)


def _orders(kernels: Program, ordering: Ordering | None, orders: TreeOrders | None) -> CStruct:
    if ordering is None or orders is None:
        return kernels.blank("Orders")
    return kernels.struct(
        "Orders",
        orders=upload(np.array(ordering.orders, np.int64).view(np.uint32)),
        choice_start=upload(ordering.choice_start),
        choices=upload(ordering.choices),
        row_numbers=ordering.row_numbers,
        keys=upload(orders.keys),
        multipliers=orders.multipliers,
        places=orders.places,
        n_places=orders.places.shape[1],
        n_orders=len(ordering.orders),
    )


def _job(
    problem: GrowthProblem,
    columns: DenseColumns,
    variant: Variant,
    trees: range,
    counts: Array,
    n_entries: int,
    weighing: Weighing,
    orders: TreeOrders | None,
) -> CStruct:
    codes, targets, rule, sampling, tuning = problem
    factors, staged_draws = weighing.factors, _staged_draws(problem, variant)
    added = (0, len(codes.ordering.orders) if codes.ordering else 0)  # columns
    tabulates = "tabulate" in variant.kernels.declarations.kernels and factors is None
    n_lookup = min((sampling.n_draws or sampling.n_rows) + 1, MOST_LOOKUP) * tabulates
    return variant.kernels.struct(
        "Job",
        orders=_orders(variant.kernels, codes.ordering, orders),
        sparse=sparse_table(variant.kernels, codes, counts),
        codes=None if codes.is_sparse else codes.codes,
        columns=columns.codes,
        values=codes.values,
        value_start=codes.value_start,
        n_levels=upload(np.pad(codes.n_levels, added)) if problem.has_categories else None,
        monotonic=None if rule.monotonic is None else upload(np.pad(rule.monotonic, added)),
        targets=targets.values,
        factors=factors,
        root_weight=upload(weighing.totals),
        lookup=cp.empty(n_lookup, np.float64) if n_lookup else None,
        n_lookup=n_lookup,
        entries=variant.kernels.empty("Entry", 2 * n_entries),
        staged=cp.empty(n_entries * staged_draws, problem.code_type) if staged_draws else None,
        level_sets=cp.empty((n_entries if problem.has_categories else 0, 8), np.uint32),
        seed=sampling.seed,
        min_weight_fraction=rule.min_weight_fraction_leaf,
        min_decrease=rule.min_impurity_decrease or (-np.inf if problem.n_leaders else 0),
        factor_stride=0 if factors is None or len(factors) == 1 else sampling.n_rows,
        n_entries=n_entries,
        row_stride=0 if codes.is_sparse else codes.codes.shape[1],
        first_tree=trees.start,
        n_rows=sampling.n_rows,
        n_columns=len(codes.n_levels),
        n_outputs=problem.n_outputs,
        n_channels=problem.n_channels,
        max_features=rule.max_features,
        tree_features=rule.tree_features,
        max_depth=rule.max_depth,
        min_rows_to_split=min(rule.min_rows_to_split, MAX_ROWS + 1),
        min_rows_in_leaf=min(rule.min_samples_leaf, MAX_ROWS) * rule.limits_rows,
        min_share=rule.min_share,
        coarse_buckets=problem.buckets(1),
        fine_buckets=problem.buckets(MAX_ROWS),
        dense_rows=columns.dense_rows,
        staged_draws=staged_draws,
        stage_rows=max(tuning.stage_rows, tuning.tiny_rows) if staged_draws else MAX_ROWS,
    )
