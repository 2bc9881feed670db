"""The loops that draw rows for `Sampler`. Twin of bootstrap.cu."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import choose, high_product, least, shift_down
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import (
    COLUMNS,
    DRAWS,
    HALF,
    SET_ASIDE,
    as_key,
    derive,
    permute,
)
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_numbers, store
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, Struct, run, struct
from gpuforest.engines.problem import Sampling
from gpuforest.engines.sampling import Sampler

_A_TENTH = 429496730  # of 2**32


@struct
class Draws(Struct):
    seed: int
    first_tree: int
    n_trees: int
    n_rows: int
    n_draws: int
    in_halves: int
    purpose: int  # of draws without replacement: what `derive` makes of the tree's key
    lists: int
    found: Int32s  # the counts (n_trees, n_rows), or if it lists, the rows (n_trees, n_draws)
    odds: Int64s
    running: Int64s  # the running sum of the tree's odds
    chosen: Int32s  # LANES rows


def sampler_for(sampling: Sampling) -> Sampler:
    return Sampler(sampling, _draw, np)


def draw_columns(seed: int, n_columns: int, n_seen: int, trees: range) -> np.ndarray:
    """Return the columns that each tree sees: (len(trees), n_seen)."""
    return _draw(Sampling(seed, n_columns, n_seen, replace=False), None, trees, True, COLUMNS)


def _draw(
    sampling: Sampling, odds: np.ndarray | None, trees: range, lists: bool, purpose: int = DRAWS
) -> np.ndarray:
    n_draws = sampling.n_draws or 0
    found = np.zeros((len(trees), n_draws if lists else sampling.n_rows), np.uint32)
    draws = Draws(seed=as_key(sampling.seed), n_rows=sampling.n_rows, found=found, lists=int(lists))
    draws.first_tree, draws.n_trees, draws.n_draws = trees.start, len(trees), n_draws
    if not sampling.replace:
        draws.in_halves, draws.purpose = int(sampling.in_halves), purpose
        draws.reserve(np.empty, chosen=LANES)
        run(_draw_once, draws)
    elif odds is None:
        run(_draw_evenly, draws)
    else:
        draws.odds, draws.running = odds, np.empty_like(odds)
        run(_draw_by_odds, draws)
    return found


@inner
def _record(draws: Draws, tree: int, draw: int, row: int) -> None:
    if draws.lists:
        draws.found[tree * draws.n_draws + draw] = row
    else:
        draws.found[tree * draws.n_rows + row] += 1


def _draw_once(draws: Draws) -> None:
    for tree in range(draws.n_trees):
        key = derive(derive(draws.seed, draws.first_tree + tree), draws.purpose)
        half = derive(derive(draws.seed, draws.first_tree + tree & ~1), HALF)
        for first in range(0, draws.n_draws, LANES):
            places = least(lane_numbers() + first, draws.n_draws - 1)
            rows = permute(key, places, draws.n_rows >> draws.in_halves)
            store(draws.chosen, permute(half, rows, draws.n_rows) if draws.in_halves else rows)
            for lane in range(least(LANES, draws.n_draws - first)):
                _record(draws, tree, first + lane, draws.chosen[lane])


def _draw_evenly(draws: Draws) -> None:
    n_rows = draws.n_rows
    for tree in range(draws.n_trees):
        key = derive(derive(draws.seed, draws.first_tree + tree), DRAWS)
        for i in range(draws.n_draws):
            _record(draws, tree, i, high_product(derive(key, i), n_rows))


def _draw_by_odds(draws: Draws) -> None:
    for tree in range(draws.n_trees):
        _draw_tree_by_odds(draws, tree, derive(draws.seed, draws.first_tree + tree))


@inner
def _draw_tree_by_odds(draws: Draws, tree: int, tree_key: int) -> None:
    key, set_aside = derive(tree_key, DRAWS), derive(tree_key, SET_ASIDE)
    running, n_rows = draws.running, draws.n_rows
    total, limit = 0, _A_TENTH
    while total == 0:  # a second time only if every row was set aside
        for row in range(n_rows):
            total += draws.odds[row] * (shift_down(derive(set_aside, row), 32) >= limit)
            running[row] = total
        limit = 0
    for i in range(draws.n_draws):
        lot = high_product(derive(key, i), total)
        row, n = 0, n_rows
        while n > 1:
            step = n >> 1
            row = choose(running[row + step - 1] <= lot, row + step, row)
            n -= step
        _record(draws, tree, i, row)
