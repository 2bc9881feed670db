"""What growing costs, in the cycles of runtime/watchdog.py, and the sizes that follow from it."""

from gpuforest.engines.cuda.grow.variant import SUBTREE_WARPS, GrowthProblem
from gpuforest.engines.cuda.runtime.launch import device_limits
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, GATHER, WALK, most_items

SUBTREE_LEVELS = 12  # through which a row of a subtree passes, on average
SUBTREE_CLASSES = 32  # that a small node holds, on average, where there are more
FEWEST_SMALL_ROWS = 32


def row_cycles(problem: GrowthProblem) -> float:
    """Return the cost of one row in one level: its codes, and its part of the histograms."""
    return 2 * GATHER + 2 * problem.rule.max_features * problem.n_outputs


def subtree_row_cycles(problem: GrowthProblem) -> float:
    """Return the cost of one row in a whole subtree, which scores a cut per level and draw."""
    rule, sampling, channels = problem.rule, problem.sampling, problem.n_channels
    if problem.family.has_sparse_channels:
        channels = min(channels, SUBTREE_CLASSES * problem.n_outputs)
    is_weighted = sampling.weights is not None or sampling.balance_each_tree
    has_lookup = rule.objective.has_classes and not is_weighted
    side = 50 if rule.objective.is_logarithmic and not has_lookup else 3  # float64, per channel
    cut = 2 * side * (channels + 1) * FLOAT64 * (1 + problem.codes.has_missing)
    return min(SUBTREE_LEVELS, rule.max_depth) * (row_cycles(problem) + rule.max_features * cut)


def within_watchdog(problem: GrowthProblem) -> GrowthProblem:
    """Shrink batches until a level fits a launch, and subtrees until one for each warp does."""
    tuning = problem.tuning
    warps = device_limits().multiprocessors * tuning.subtree_blocks * SUBTREE_WARPS
    small_rows = most_items(tuning.small_rows, warps * subtree_row_cycles(problem))
    # A weighted draw searches the rows' odds, which costs as much as a walk.
    entries = most_items(tuning.batch_entries, max(row_cycles(problem), WALK))
    small_rows = max(small_rows, min(FEWEST_SMALL_ROWS, tuning.small_rows))
    return problem._replace(tuning=tuning._replace(small_rows=small_rows, batch_entries=entries))
