"""Grow isolation trees on the rows that they drew, at a cost that does not grow with the table."""

import math
from collections.abc import Iterator

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.orders import derive
from gpuforest.engines.problem import GivenRows, Rule, Sampling, Targets
from gpuforest.inputs import Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import Stage
from gpuforest.model.forest import Forest, concatenate, move_forest
from gpuforest.model.isolation import columns_seen
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans
from gpuforest.training.isolation.rarity import Rarity
from gpuforest.training.isolation.samples import SampleSource
from gpuforest.training.isolation.shaping import number_categories, with_gates, with_path_lengths

_WHOLE_SAMPLES = 32  # a table of up to so many times a tree's draws is used as it is
_BATCH_CELLS = 2**22  # of the rows that some trees drew, and of those trees' counts of them
_FAR_RARER = 2.0  # in height: a quarter as common
_GATES = 15  # what `derive` takes to give a tree's key for its gates


def grow_isolating(
    engine: Engine, rows: Table, stage: Stage, rarities: dict[int, Rarity], progress: Progress
) -> Forest:
    """Return the stage's trees, on the host."""
    bags, parts, source = stage.bags, [], SampleSource(engine, rows, stage.bags, rarities)
    depth = stage.tree_params["max_depth"]
    rule = Rule(VARIANCE, 1, stage.max_features, depth, random_cuts=True)
    for trees, used, sampling in _batches(engine, rows, bags, source.stays_sparse):
        codes = source.codes(used)
        # With one cut on offer, targets choose nothing. They differ so that no node is pure.
        targets = Targets(engine.xp.arange(len(used), dtype=np.float64)[:, None], ())
        grown = engine.grow(codes, targets, rule, sampling, trees, progress)
        parts.append(move_forest(grown, engine.to_host))
    n_draws = bags.sampling.n_draws or 1
    forest = with_path_lengths(concatenate(parts), n_draws)
    if rarities and n_draws > 1:
        forest = with_gates(forest, *_choose_gates(engine, stage, rows.shape[1], rarities), n_draws)
        number_categories(forest, rarities)
    return forest


def _batches(
    engine: Engine, rows: Table, bags: Bags, stays_sparse: bool
) -> Iterator[tuple[range, np.ndarray, Sampling]]:
    """Yield some trees, which of the rows with weight they need, and how they draw from those."""
    sampling, n_draws = bags.sampling, bags.sampling.n_draws or 1
    is_as_needed = stays_sparse or not isinstance(rows, SparseTable)
    if sampling.n_rows <= _WHOLE_SAMPLES * n_draws and is_as_needed:
        yield bags.trees, np.arange(sampling.n_rows), sampling
        return
    width = (rows.stored_shape if stays_sparse else rows.shape)[1]
    n_trees = min(math.isqrt(_BATCH_CELLS // n_draws), _BATCH_CELLS // (n_draws * width))
    for span in spans(len(bags.trees), n_trees):
        trees = bags.trees[span]
        drawn = engine.to_host(engine.draw_rows(sampling, trees))
        used, places = np.unique(drawn, return_inverse=True)
        given = GivenRows(trees.start, places.reshape(drawn.shape))
        yield trees, used, Sampling(sampling.seed, len(used), n_draws, given=given)


def _choose_gates(
    engine: Engine, stage: Stage, n_columns: int, rarities: dict[int, Rarity]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tree, column and height of each gate, by which a tree isolates what it never saw.

    A cut sends a category that the sample lacks along with the rarest one there, however common.
    Had the sample held it, the first cut of its column would have isolated it. Gates save about as
    many steps on average if a tree tries one random column for every two levels.
    """
    bags, n_tries = stage.bags, -(-stage.tree_params["max_depth"] // 2)
    seed = np.full(1, bags.sampling.seed, np.uint64)
    keys = derive(derive(seed, np.array(bags.trees)), _GATES)
    chances = derive(keys[:, None], np.arange(n_tries)) % np.uint64(stage.max_features)
    tried = np.take_along_axis(columns_seen(stage, n_columns), chances.astype(np.intp), axis=1)
    gates = []
    for span in spans(len(bags.trees), _BATCH_CELLS // (bags.sampling.n_draws or 1)):
        drawn = engine.to_host(engine.draw_rows(bags.sampling, bags.trees[span]))
        for j, rarity in rarities.items():
            trees = np.flatnonzero((tried[span] == j).any(axis=1))
            heights = rarity.of_row[drawn[trees]].min(axis=1) - _FAR_RARER
            is_needed = heights >= min(rarity.rising[0], rarity.of_missing)
            gates.append(np.stack([trees + span.start, trees * 0 + j, heights])[:, is_needed])
    found = np.concatenate(gates, axis=1)
    trees, columns, heights = found[:, found[0].argsort(kind="stable")]
    return trees.astype(np.intp), columns, heights
