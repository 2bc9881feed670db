"""`permute` and its inverse, for many items at once.

Each step of the walks is a pass over the items that are still walking. So no lane waits for the
slowest of its eight, and the multiplications of neighbouring items overlap.
"""

from collections.abc import Callable

from gpuforest.engines.cpu.compiler.bits import as_int32, choose, count_bits, least
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import COLUMNS, derive, step_back, step_on, turn_of
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    lane_bits,
    lane_numbers,
    load,
    pick,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int32s
from gpuforest.engines.cpu.grow.state import Grower


@inner
def append_where(g: Grower, wanted: Lanes, one: Int32s, x: Lanes, other: Int32s, y: Lanes) -> int:
    """Write the wanted lanes of x and y, and return how many. Up to LANES items are overwritten."""
    bits = lane_bits(wanted)
    order = load(g.planes.orders + bits * LANES)
    store(one, pick(x, order))
    store(other, pick(y, order))
    return count_bits(bits)


def _cycle_walker(
    step: Callable[[int, Lanes, int], Lanes],
) -> Callable[[Grower, Int32s, int, int, int], None]:
    @inner
    def walk_cycles(g: Grower, items: Int32s, n_items: int, key: int, length: int) -> None:
        """Step each item until it is below `length` again. One that was not stays as it is."""
        walking, homes, n_walking = g.found.walking, g.found.homes, 0
        for i in range(0, n_items, LANES):
            given, places = load(items + i), as_int32(lane_numbers()) + i
            is_own = (given < length) & (places < n_items)
            some = choose(is_own, step(key, given, length), given)
            store(items + i, some)
            goes_on = is_own & (some >= length)
            n_walking += append_where(
                g, goes_on, walking + n_walking, some, homes + n_walking, places
            )
        while n_walking:
            n, n_walking = n_walking, 0
            store(homes + n, n_items)  # where the spare lanes do no harm
            for i in range(0, n, LANES):
                some, places = step(key, load(walking + i), length), load(homes + i)
                store(walking + i, some)
                for lane in range(LANES):
                    items[homes[i + lane]] = walking[i + lane]
                goes_on = (places < n_items) & (some >= length)
                n_walking += append_where(
                    g, goes_on, walking + n_walking, some, homes + n_walking, places
                )

    return walk_cycles


_walk_on, _walk_back = _cycle_walker(step_on), _cycle_walker(step_back)


@inner
def draw_columns(g: Grower, first: int, columns: Int32s) -> int:
    """Write the columns of the round that begins at draw `first`, and return how many."""
    key, m = g.node.key, g.rule.tree_features
    n = least(g.rule.max_features, m - first)
    for i in range(0, n, LANES):
        store(columns + i, lane_numbers() + (first + i))
    if n < m:
        _walk_on(g, columns, n, key, m)
        turn = turn_of(key, m)
        for i in range(0, n, LANES):
            some = load(columns + i) + turn
            store(columns + i, choose(some >= m, some - m, some))
    for i in range(n if m < g.table.n_columns else 0):
        columns[i] = g.tree.columns[columns[i]]
    return n


@inner
def number_draws(g: Grower, items: Int32s, n_items: int) -> None:
    """Replace columns by the node's draws of them: tree_features or more if there is none."""
    m, width = g.rule.tree_features, g.table.n_columns
    if m < width:
        tree_key = derive(g.task.seed, g.task.first_tree + g.grown.n_trees)
        _unpermute(g, items, n_items, derive(tree_key, COLUMNS), width)
    if g.rule.max_features < m:
        _unpermute(g, items, n_items, g.node.key, m)


@inner
def _unpermute(g: Grower, items: Int32s, n_items: int, key: int, length: int) -> None:
    turn = turn_of(key, length)
    for i in range(0, n_items, LANES):
        some = load(items + i)
        turned = choose(some < turn, some + length, some) - turn
        store(items + i, choose(some < length, turned, some))
    _walk_back(g, items, n_items, key, length)
