"""From grown trees, on the host, to those of the model."""

from decimal import Context
from functools import lru_cache

import numpy as np

from gpuforest.model.forest import COLUMN_MASK, MISSING_LEFT, SPLIT, Forest
from gpuforest.training.isolation.rarity import Rarity


@lru_cache(2**12)
def usual_length(n_rows: int) -> float:
    """Return the mean length of a path in a tree of so many rows, as Liu and others estimate it."""
    if n_rows <= 2:
        return n_rows - 1.0
    logarithm = float(Context().ln(n_rows - 1))  # the same on any machine, as math.log is not
    return 2.0 * (logarithm + np.euler_gamma) - 2.0 * (n_rows - 1.0) / n_rows


def with_path_lengths(forest: Forest, n_draws: int) -> Forest:
    """Return the trees with the leaves that `Isolation` describes."""
    sizes = forest.leaf_weight.astype(np.int64)
    remaining, present = np.zeros(sizes.max() + 1), np.flatnonzero(np.bincount(sizes))
    remaining[present] = list(map(usual_length, present.tolist()))
    lengths = _leaf_depths(forest) + remaining[sizes]
    values = lengths / usual_length(n_draws) if n_draws > 1 else np.ones(len(sizes))
    return forest._replace(leaf_deviation=np.zeros(len(sizes), np.float32), values=values[:, None])


def _leaf_depths(forest: Forest) -> np.ndarray:
    """Walk all subtrees of all trees at once, as `Forest` describes."""
    depths, left_splits = np.zeros(len(forest.leaf_rows)), forest.splits[:, 3].astype(np.int64)
    split, leaf, size = forest.split_start[:-1], forest.leaf_start[:-1], np.diff(forest.split_start)
    depth = 0
    while len(size):
        depths[leaf], inner = depth, np.flatnonzero(size)
        split, leaf, size, depth = split[inner], leaf[inner], size[inner], depth + 1
        passed = left_splits[split] + 1
        split, leaf = np.append(split + 1, split + passed), np.append(leaf, leaf + passed)
        size = np.append(passed - 1, size - passed)
    return depths


def with_gates(
    forest: Forest, trees: np.ndarray, columns: np.ndarray, heights: np.ndarray, n_draws: int
) -> Forest:
    """Put splits above the roots of these trees, which ascend and may repeat.

    Each ends the paths of the categories up to its height, after one step, in a leaf of one row.
    """
    gates = np.zeros(len(trees), SPLIT)
    gates["threshold"], gates["test"] = heights, columns
    n_before = np.searchsorted(trees, np.arange(forest.n_trees + 1))
    splits = np.insert(forest.splits.view(SPLIT)[:, 0], forest.split_start[trees], gates)
    leaves = (
        np.insert(array, forest.leaf_start[trees], value, axis=0)
        for array, value in zip(forest[3:], (1, 1, 0, 1 / usual_length(n_draws)), strict=True)
    )
    words = splits.view(np.uint32).reshape(-1, 4)
    return Forest._make([forest.split_start + n_before, words, forest.level_sets, *leaves])


def number_categories(forest: Forest, rarities: dict[int, Rarity]) -> None:
    """Turn the cuts at heights into cuts between the model's numbers for categories, in place."""
    splits = forest.splits.view(SPLIT)[:, 0]
    columns = splits["test"] & COLUMN_MASK
    for j, rarity in rarities.items():
        own = np.flatnonzero(columns == j)
        splits["threshold"][own], missing_left = rarity.cut_at(splits["threshold"][own])
        splits["test"][own] = j + missing_left * MISSING_LEFT
