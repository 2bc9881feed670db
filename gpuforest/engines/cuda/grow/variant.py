"""Which compiled form of the growth kernels a fit needs, and how their histograms are laid out."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.cuda.grow.objectives import Family, family_of
from gpuforest.engines.cuda.runtime.arrays import type_name
from gpuforest.engines.cuda.runtime.launch import Program, blocks_for, device_limits, program
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.problem import (
    COARSE_BUCKETS,
    COARSE_ROWS,
    FINE_BUCKETS,
    FOLD_BITS,
    MAX_ROWS,
    TOP_TARGET,
    Codes,
    Rule,
    Sampling,
    Targets,
)
from gpuforest.engines.sampling import counts_each_once
from gpuforest.engines.trim.trees import count_leaders

SOURCES = ("grow/large_nodes.cu", "grow/small_nodes.cu", "grow/assemble.cu", "trim/race.cu")
SPARSE_SOURCES = (*SOURCES, "sparse/sparse_nodes.cu")
SUBTREE_WARPS = 4  # per block of grow_subtrees
LIST_ROWS = 8  # per thread of list_rows


class GrowthProblem(NamedTuple):
    """Everything about a fit that is the same for all its trees."""

    codes: Codes
    targets: Targets
    rule: Rule
    sampling: Sampling
    tuning: Tuning

    @property
    def n_outputs(self) -> int:
        return int(self.targets.values.shape[1]) - self.rule.objective.n_extra_targets

    @property
    def n_channels(self) -> int:
        return self.rule.objective.n_channels(self.n_outputs, self.targets.n_classes)

    @property
    def family(self) -> Family:
        return family_of(self.rule.objective)

    @property
    def n_leaders(self) -> int:
        return count_leaders(self.rule, self.sampling, self.codes.n_levels)

    @property
    def open_rows(self) -> int:
        """The fewest rows, on average, that a level has for each of its open nodes."""
        if not self.n_leaders:
            return self.tuning.small_rows
        n_rows = min(self.sampling.n_rows, self.sampling.n_draws or MAX_ROWS)
        return min(n_rows // (4 * self.n_leaders), self.tuning.small_rows)

    @property
    def most_levels(self) -> int:
        return int(self.codes.n_levels.max())

    @property
    def has_categories(self) -> bool:
        return self.most_levels > 0

    @property
    def counts_rows(self) -> bool:
        return self.has_categories or (
            self.rule.limits_rows and not counts_each_once(self.sampling)
        )

    @property
    def stages_codes(self) -> bool:
        """Whether writing the drawn codes and reading them back beats gathering them twice."""
        if self.tuning.is_lean or self.codes.is_sparse:
            return False
        return 2 * self.rule.max_features <= self.codes.codes.shape[1]

    @property
    def code_type(self) -> np.dtype:
        return np.dtype(np.uint32 if self.codes.is_sparse else self.codes.codes.dtype)

    def buckets(self, n_rows: int) -> int:
        auto = COARSE_BUCKETS if n_rows <= COARSE_ROWS else FINE_BUCKETS
        return 2 if self.rule.random_cuts else self.rule.max_candidates or auto


class Tier(NamedTuple):
    """The histogram of one team: a warp in small nodes, a block in large ones (window.cuh)."""

    tile_draws: int
    n_tiles: int
    n_slots: int
    lone_slots: int
    n_planes: int
    n_cells: int
    cells_at: int  # in 64-bit words
    slab_words: int
    spills: bool


class Variant(NamedTuple):
    kernels: Program
    small: Tier
    large: Tier


def choose_variant(problem: GrowthProblem, highest_count: int, real_weights: bool) -> Variant:
    rule, tuning, family = problem.rule, problem.tuning, problem.family
    is_sparse = problem.codes.is_sparse  # one block then adds up a node of any size
    wide = is_sparse or real_weights or highest_count > family.narrow_count
    cell_bytes = 8 if wide else 4
    renumbered = problem.n_channels * family.has_sparse_channels
    header = family.survey_words(problem.n_outputs) + blocks_for(renumbered, 2)
    levels = problem.most_levels if is_sparse else min(problem.most_levels, tuning.tile_levels)
    buckets = max(problem.buckets(tuning.small_rows), levels)
    small = _tier(problem, buckets, cell_bytes, header, tuning.warp_shared, SUBTREE_WARPS)
    buckets = max(problem.buckets(MAX_ROWS), problem.most_levels)
    large = _tier(problem, buckets, cell_bytes, 0, tuning.block_shared, 1)
    few_channels = problem.n_outputs == 1 and problem.n_channels == family.fixed_channels
    entry = "LongEntry" if wide else family.narrow_entry
    switches = {
        "MANY_OUTPUTS": problem.n_outputs > 1,
        "REAL_WEIGHTS": real_weights,
        "COUNT_ROWS": problem.counts_rows,
        "MISSING": problem.codes.has_missing,
        "CATEGORIES": problem.has_categories,
        "ORDERS": problem.codes.ordering is not None,
        "MULTIWAY": rule.multiway and problem.has_categories,
        "RANDOM_CUTS": rule.random_cuts,
        "MONOTONIC": rule.monotonic is not None,
        "MARKS": rule.objective.marks_rows,
        "STUDIES": family.studies,
        "SPARSE_TABLE": is_sparse,
        "SMALL_SPILLS": small.spills,
        "LARGE_SPILLS": large.spills,
    }
    kernels = program(
        *(SPARSE_SOURCES if is_sparse else SOURCES),
        OBJECTIVE=f"objectives/{rule.objective.name}.cuh",
        TARGET=type_name(problem.targets.values.dtype),
        CODE=type_name(problem.code_type),
        SUM="u64" if wide else "u32",
        ENTRY=family.weighed_entry if real_weights else entry,
        FIXED_CHANNELS=problem.n_channels if few_channels else 0,
        EXTRA_TARGETS=rule.objective.n_extra_targets,
        NOTE_WORDS=family.note_words,
        OUTPUT_NOTE_WORDS=family.output_note_words,
        SUBTREE_WARPS=SUBTREE_WARPS,
        LIST_ROWS=LIST_ROWS,
        LOADS_IN_FLIGHT=tuning.loads_in_flight or _loads_in_flight(problem, small, large),
        SUBTREE_BLOCKS=tuning.subtree_blocks,
        SEARCH_BLOCKS=tuning.search_blocks,
        COARSE_ROWS=COARSE_ROWS,
        TOP_TARGET=TOP_TARGET,
        FOLD_BITS=FOLD_BITS,
        **{name: int(on) for name, on in switches.items()},
    )
    return Variant(kernels, small, large)


def _loads_in_flight(problem: GrowthProblem, *tiers: Tier) -> int:
    """Return how many codes a lane loads at once. Past its warp's 32 entries, it would repeat."""
    narrowest, widest = sorted(tier.tile_draws for tier in tiers)
    # A table of shorter codes would not repay one more compilation.
    if widest <= 2 and problem.code_type.itemsize == 4:
        return 2
    return 8 if narrowest >= 7 else 4


def _tier(
    problem: GrowthProblem, buckets: int, cell_bytes: int, header: int, aim: int, teams: int
) -> Tier:
    """Lay out a team's slab: `header` words, then as many draws as about `aim` bytes hold."""
    n_slots, lone_slots = (buckets + 1) | 1, (max(buckets, problem.most_levels) + 1) | 1
    n_planes = problem.counts_rows + problem.family.weight_planes + problem.n_channels
    n_planes += problem.rule.objective.marks_rows
    header += (n_planes + 1) * problem.codes.is_sparse  # see sparse_search.cuh
    spare = 2 * problem.has_categories  # planes and cells: see levels.cuh
    draw_cells, lone_cells = (n * (n_planes + spare) + spare for n in (n_slots, lone_slots))
    most = device_limits().block_shared // teams
    draws = _tile_draws(problem.rule.max_features, min(aim, most) // (draw_cells * cell_bytes))
    n_cells = max(draws * draw_cells, lone_cells)
    words = header + max(blocks_for(n_cells * cell_bytes, 8), problem.family.room_words)
    spills = 8 * words > min(problem.tuning.spill_bytes, most)
    n_tiles = 1 if problem.codes.is_sparse else blocks_for(problem.rule.max_features, draws)
    return Tier(draws, n_tiles, n_slots, lone_slots, n_planes, n_cells, header, words, spills)


def _tile_draws(max_features: int, most: int) -> int:
    """Return the tile width with the fewest warp steps per row, counting a little per tile."""

    def cost(draws: int) -> float:
        return blocks_for(max_features, draws) * (1 / (32 // draws) + 1 / 8)

    return min(range(1, max(1, min(most, max_features, 32)) + 1), key=cost)
