"""What growing costs, in the cycles of runtime/watchdog.py, and the sizes that follow from it."""

from collections.abc import Iterable

from gpuforest.engines.cuda.grow.batch import Batch
from gpuforest.engines.cuda.grow.crown import Crown
from gpuforest.engines.cuda.grow.sparse import cells_per_row
from gpuforest.engines.cuda.grow.variant import SUBTREE_WARPS, GrowthProblem
from gpuforest.engines.cuda.runtime.launch import device_limits
from gpuforest.engines.cuda.runtime.watchdog import (
    FLOAT64,
    GATHER,
    WALK,
    launch_cycles,
    most_items,
    uneven_launches,
)

SUBTREE_LEVELS = 12  # through which a row of a subtree passes, on average
CHAIN_LEVELS = 128  # the same in a sparse table, whose splits peel off a few rows
SUBTREE_CLASSES = 32  # that a small node holds, on average, where there are more
FEWEST_SMALL_ROWS = 32


def within_watchdog(problem: GrowthProblem) -> GrowthProblem:
    """Shrink subtrees until one for each warp fits a launch, and batches until a level does."""
    tuning = problem.tuning
    warps = device_limits().multiprocessors * tuning.subtree_blocks * SUBTREE_WARPS
    small_rows = most_items(tuning.small_rows, warps * _subtree_row_cycles(problem))
    small_rows = max(small_rows, min(FEWEST_SMALL_ROWS, tuning.small_rows))
    entries = most_items(
        tuning.batch_entries, _batch_row_cycles(problem, min(small_rows, problem.open_rows))
    )
    return problem._replace(tuning=tuning._replace(small_rows=small_rows, batch_entries=entries))


def subtree_launches(batch: Batch, crown: Crown) -> Iterable[slice]:
    """Return the crown's nodes for each launch. Only several launches need their sizes read."""
    cycles = _subtree_row_cycles(batch.problem)
    if batch.n_entries * cycles <= launch_cycles():
        return [slice(0, crown.n_nodes)]
    node = batch.variant.kernels.declarations.layout("Node").dtype
    rows = crown.struct.fields["nodes"][: crown.n_nodes].get().view(node)["n_rows"].ravel()
    return uneven_launches(float(cycles) * rows * (rows <= batch.problem.tuning.small_rows))


def _subtree_row_cycles(problem: GrowthProblem) -> float:
    """Return the cost of one row in a whole subtree, which scores a cut per level and draw."""
    rule, channels = problem.rule, problem.n_channels
    if problem.family.has_sparse_channels:
        channels = min(channels, SUBTREE_CLASSES * problem.n_outputs)
    level = _level_cycles(problem, channels, cuts_per_row=1)
    if problem.codes.is_sparse:
        return min(CHAIN_LEVELS, rule.max_depth) * level
    # A node of equal rows draws every column before it gives up.
    return min(SUBTREE_LEVELS, rule.max_depth) * level + rule.tree_features


def _batch_row_cycles(problem: GrowthProblem, small_rows: int) -> float:
    """Return the cost of one row in the dearest launch that takes all the rows of a batch."""
    sampling = problem.sampling
    cuts_per_row = min(problem.buckets(sampling.n_rows) / small_rows, 1)
    drawing = WALK * max((sampling.n_draws or 0) / sampling.n_rows, 1)  # by weight, it is a search
    leaves = FLOAT64 * (4 * problem.n_channels + 16 * problem.n_outputs)
    leaves += problem.family.summary_cycles * problem.n_outputs
    return max(_level_cycles(problem, problem.n_channels, cuts_per_row), drawing, leaves)


def _level_cycles(problem: GrowthProblem, channels: int, cuts_per_row: float) -> float:
    """Return the cost of one row in one level: its codes, its histograms and their cuts."""
    objective, sampling = problem.rule.objective, problem.sampling
    is_weighted = sampling.weights is not None or sampling.balance_each_tree
    has_lookup = objective.has_classes and not is_weighted
    term = 50 if objective.is_logarithmic and not has_lookup else 3  # float64 instructions
    cut = 2 * (channels + 1) * term * FLOAT64 * (1 + problem.codes.has_missing)
    gathers, draws = 2.0, float(problem.rule.max_features)
    if problem.codes.is_sparse:  # a row's cells are listed, and those that are drawn are searched
        n_cells = cells_per_row(problem.codes)
        gathers, draws = gathers + 3 * n_cells, 1 + n_cells * draws / problem.rule.tree_features
    return gathers * GATHER + draws * (2 * problem.n_outputs + cuts_per_row * cut)
