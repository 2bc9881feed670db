"""What both engines do to each few trees that they have grown, and when they grow less for it."""

from collections.abc import Callable

import numpy as np

from gpuforest.engines.problem import Rule, Sampling
from gpuforest.engines.trim.monotonic import clip_leaves
from gpuforest.engines.trim.nodes import Nodes, Sweeps
from gpuforest.engines.trim.pruning import prune
from gpuforest.model.forest import Forest

# Constants of the split rule (docs/algorithm.md). Changing one changes the last bits of leaves.
MOST_RACING_LEAVES = 1024
ROWS_PER_RACING_LEAF = 32


def is_trimmed(rule: Rule) -> bool:
    return rule.trimming is not None and (any(rule.trimming) or rule.monotonic is not None)


def trim(forest: Forest, link: Callable[[Forest], Sweeps], rule: Rule, n_outputs: int) -> Forest:
    """Return the trees of a rule that `is_trimmed`, pruned and then clipped, where they lie."""
    if rule.trimming and any(rule.trimming):
        forest = prune(Nodes(forest, link), rule.objective, n_outputs, rule.trimming)
    return forest if rule.monotonic is None else clip_leaves(Nodes(forest, link), rule.monotonic)


def count_leaders(rule: Rule, sampling: Sampling, n_levels: np.ndarray) -> int:
    """Return how many of a tree's splits lead its race, or 0 if it is grown whole.

    In a race, a tree grows level by level, and only under the splits that a best-first growth
    would make first of all those found so far. A split that has fallen behind never leads again.
    """
    n_leaves = rule.trimming.max_leaves if rule.trimming else 0
    n_rows = min(sampling.n_rows, sampling.n_draws or sampling.n_rows)
    is_few = 0 < n_leaves <= min(MOST_RACING_LEAVES, n_rows // ROWS_PER_RACING_LEAF)
    is_binary = not (rule.multiway and n_levels.any())
    return n_leaves - 1 if is_few and is_binary and rule.objective.scores_by_leaves else 0
