"""Growing a batch's large nodes, a level at a time: five launches and one sync per level."""

from typing import NamedTuple

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.grow.batch import Batch, most_teams
from gpuforest.engines.cuda.grow.sparse import free_lists
from gpuforest.engines.cuda.runtime.launch import CStruct, Program
from gpuforest.engines.cuda.trim.race import Races
from gpuforest.engines.problem import MAX_ROWS


class Crown:
    """The nodes made so far: the large ones, and the roots of the subtrees below them."""

    def __init__(self, kernels: Program, capacity: int) -> None:
        self._kernels = kernels
        self.n_nodes = 0
        self.struct = self._allocate(capacity)

    def make_room(self, n_more: int) -> None:
        old = self.struct.fields
        if self.n_nodes + n_more > len(old["nodes"]):
            self.struct = self._allocate(2 * (self.n_nodes + n_more))
            for name, array in self.struct.fields.items():
                array[: self.n_nodes] = old[name][: self.n_nodes]

    def _allocate(self, capacity: int) -> CStruct:
        return self._kernels.struct(
            "Crown",
            nodes=self._kernels.empty("Node", capacity),
            splits=self._kernels.zeros("Split", capacity),
            n_leaves=cp.empty(capacity, np.int32),
        )


class FrontierSize(NamedTuple):
    """The size of a frontier, as the kernels count it."""

    n_open: int
    n_chunks: int
    n_spread: int
    n_new_nodes: int


def grow_crown(batch: Batch) -> Crown:
    kernels, tuning = batch.variant.kernels, batch.problem.tuning
    crown = Crown(kernels, batch.n_trees + 4 * batch.n_entries // tuning.small_rows)
    races = Races(batch) if batch.problem.n_leaders else None
    frontier = _empty_frontier(batch, crown, batch.n_trees, 0 if races else tuning.small_rows)
    arguments = (batch.job, crown.struct, frontier, batch.tree_ends, batch.n_trees)
    kernels.launch_each("plant_roots", batch.n_trees, *arguments)
    tier = batch.tier_struct(batch.variant.large, _spill_blocks(batch))
    while True:
        tally = FrontierSize(*frontier.fields["tally"].get().tolist())
        crown.n_nodes += tally.n_new_nodes
        if tally.n_open:
            crown.make_room(2 * tally.n_open)
            frontier = _grow_level(batch, tier, crown, frontier, tally, races)
        elif races and (n_fresh := crown.n_nodes - races.first_fresh):
            frontier = _empty_frontier(batch, crown, n_fresh, 0)
            races.open_leaders(crown.struct, frontier, n_fresh)
        else:
            return crown


def _grow_level(
    batch: Batch,
    tier: CStruct,
    crown: Crown,
    frontier: CStruct,
    tally: FrontierSize,
    races: Races | None,
) -> CStruct:
    """Split the open nodes, and return the next frontier."""
    kernels = batch.variant.kernels
    common = (batch.job, tier, crown.struct, frontier, _empty_level(batch, tally))
    if batch.problem.codes.is_sparse:
        free_lists(batch.job)
        _launch_search(batch, "search_sparse_nodes", tally.n_open, common)
    else:
        _search_dense(batch, tally, common)
    kernels.launch("partition_chunks", tally.n_chunks, *common)
    small_rows = MAX_ROWS if races else batch.problem.tuning.small_rows
    following = _empty_frontier(batch, crown, 2 * tally.n_open, small_rows)
    kernels.launch_each("settle", tally.n_open, *common, tally.n_open, following)
    if races:
        races.enter(common[1:], tally.n_open)
    return following


def _search_dense(batch: Batch, tally: FrontierSize, common: tuple[CStruct, ...]) -> None:
    kernels, n_tiles = batch.variant.kernels, batch.variant.large.n_tiles
    kernels.launch("find_ranges", tally.n_chunks * n_tiles, *common)
    if (family := batch.problem.family).studies:
        room = 8 * family.room_words
        kernels.launch(
            "study_nodes", tally.n_open, batch.job, *common[2:], threads=512, shared=room
        )
    _launch_search(batch, "search_chunks", tally.n_chunks * n_tiles, common)
    kernels.launch("search_spread", tally.n_spread * n_tiles, *common)


def _launch_search(batch: Batch, kernel: str, n_tasks: int, common: tuple[CStruct, ...]) -> None:
    """Start a kernel whose blocks each have a slab, and take tasks in turn if those spill."""
    large = batch.variant.large
    shared = 0 if large.spills else 8 * large.slab_words
    blocks = min(n_tasks, _spill_blocks(batch)) if large.spills else n_tasks
    threads = 512 if shared > 48 * 1024 else 256  # few such blocks fit a multiprocessor
    batch.variant.kernels.launch(kernel, blocks, *common, n_tasks, threads=threads, shared=shared)


def _spill_blocks(batch: Batch) -> int:
    """Return how many blocks get a histogram in global memory, if they need one."""
    most_open = batch.n_trees + batch.n_entries // batch.problem.tuning.small_rows
    return most_teams(batch.variant.large, min(512, most_open))


def _empty_frontier(batch: Batch, crown: Crown, most_open: int, small_rows: int) -> CStruct:
    """Nodes of up to `small_rows` are not opened when they are made."""
    kernels, tuning = batch.variant.kernels, batch.problem.tuning
    return kernels.struct(
        "Frontier",
        open=kernels.empty("Open", most_open),
        chunks=kernels.empty("Chunk", most_open + batch.n_entries // tuning.chunk_rows),
        spread=cp.empty(most_open, np.int32),
        tally=cp.zeros(len(FrontierSize._fields), np.int32),
        first_node=crown.n_nodes,
        small_rows=small_rows,
        chunk_rows=tuning.chunk_rows,
    )


def _empty_level(batch: Batch, tally: FrontierSize) -> CStruct:
    kernels, large = batch.variant.kernels, batch.variant.large
    n_tiles, problem = tally.n_open * large.n_tiles, batch.problem
    n_spread = 0 if problem.codes.is_sparse else tally.n_spread
    return kernels.struct(
        "Level",
        surveys=cp.zeros(tally.n_open * problem.family.survey_words(problem.n_outputs), np.uint64),
        ranges=kernels.zeros("Range", n_tiles * large.tile_draws),
        choices=kernels.zeros("Choice", n_tiles),
        progress=kernels.zeros("Progress", tally.n_open),
        histograms=cp.zeros(n_spread * large.n_tiles * large.n_cells, np.uint64),
        histogram_cells=large.n_cells,
    )
