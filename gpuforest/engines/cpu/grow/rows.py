"""Read and move the rows of the node being split.

What a tree knows of its rows lies in *planes* of int32, so that one permutation moves eight rows
of any plane. A float64 takes two planes, its low half first.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_float,
    as_int,
    bits_of,
    choose,
    count_bits,
    from_bits,
    least,
    most,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    highest,
    lane_bits,
    lane_numbers,
    load,
    lowest,
    pick,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Floats, Int32s, pointer_as
from gpuforest.engines.cpu.grow.state import ROW_PLANE, WEIGHT_PLANE, Grower

NO_CODE = 2**31 - 1  # above every code
_ALL_LANES = 2**LANES - 1
# By a bit mask of lanes: those lanes in order, and then the others.
_IS_CLEAR = ~np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1
ORDERS = np.argsort(_IS_CLEAR, kind="stable").astype(np.uint8)


@inner
def plane(g: Grower, number: int) -> Int32s:
    return g.planes.words + (number * g.planes.size + g.node.start)


@inner
def labels_of(g: Grower, output: int) -> Int32s:
    return plane(g, g.planes.target_plane + output)


@inner
def in_node(g: Grower, i: int) -> Lanes:
    """Return which of rows i:i + LANES the node has."""
    return lane_numbers() < g.node.n_rows - i


@inner
def weights_at(g: Grower, i: int) -> Lanes:
    """Return the weights of rows i:i + LANES, with 0.0 past the node's end."""
    if g.task.real_weights:
        return choose(in_node(g, i), _reals_at(g, WEIGHT_PLANE, i), 0.0)
    return as_float(counts_at(g, i))


@inner
def counts_at(g: Grower, i: int) -> Lanes:
    """The same as integers, if the weights are not real."""
    return choose(in_node(g, i), load(plane(g, WEIGHT_PLANE) + i), 0)


@inner
def targets_at(g: Grower, output: int, i: int, filler: float) -> Lanes:
    return choose(in_node(g, i), _reals_at(g, g.planes.target_plane + 2 * output, i), filler)


@inner
def _reals_at(g: Grower, number: int, i: int) -> Lanes:
    low = plane(g, number) + i
    return from_bits(as_int(load(low + g.planes.size)) << 32 | as_int(load(low)) & LOW_32)


@inner
def target_range(g: Grower, output: int) -> tuple[float, float]:
    low, high = spread(np.inf), spread(-np.inf)
    for i in range(0, g.node.n_rows, LANES):
        some = targets_at(g, output, i, np.nan)
        low, high = least(some, low), most(some, high)
    return lowest(low), highest(high)


@inner
def line_up(g: Grower, counts: Int32s, factors: Floats) -> int:
    """Fill the planes with the rows that the tree drew, and return their number."""
    targets = g.targets
    n, size, n_columns = 0, g.planes.size, targets.n_columns
    rows, weights = plane(g, ROW_PLANE), plane(g, WEIGHT_PLANE)
    for row in range(g.table.n_rows):
        rows[n], weights[n] = row, counts[row]
        n += counts[row] > 0
    if g.task.real_weights:
        for i in range(n):
            _put_real(weights + i, size, weights[i] * factors[rows[i]])
    for column in range(n_columns):
        if targets.has_classes:
            classes, labels = pointer_as(targets.values, np.int32) + column, labels_of(g, column)
            for i in range(n):
                labels[i] = classes[rows[i] * n_columns]
        else:
            given = pointer_as(targets.values, np.float64) + column
            halves = plane(g, g.planes.target_plane + 2 * column)
            for i in range(n):
                _put_real(halves + i, size, given[rows[i] * n_columns] + 0.0)  # -0.0 becomes 0.0
    return n


@inner
def _put_real(low: Int32s, plane_size: int, x: float) -> None:
    low[0], low[plane_size] = bits_of(x), bits_of(x) >> 32


@inner
def choose_sides(g: Grower, missing_left: bool) -> tuple[int, bool, int, int]:
    """Fill `sides` for the best cut.

    Return the number of left rows, whether any value is missing, and the neighbours on either
    side of the cut, each as code << 32 | row.
    """
    codes, last, rows, sides = g.best.codes, g.best.last_code, plane(g, ROW_PLANE), g.planes.sides
    n_left, missing, lower, upper = 0, spread(False), spread(0), spread(NO_CODE << 32)
    for i in range(0, g.node.n_rows, LANES):
        some = choose(in_node(g, i), load(codes + i), NO_CODE)
        up_to, both = some <= last, as_int(some) << 32 | as_int(load(rows + i)) & LOW_32
        sides[i >> 3] = left = lane_bits(up_to & (some >= 1 - missing_left))
        n_left += count_bits(left)
        missing |= some == 0
        lower = most(lower, choose(up_to, both, 0))
        upper = least(upper, choose(up_to, upper, both))
    return n_left, any_lane(missing), highest(lower), lowest(upper)


@inner
def partition(g: Grower) -> None:
    """Put the node's left rows first, keeping each side's order."""
    planes = g.planes
    n, sides, orders, size = g.node.n_rows, planes.sides, planes.orders, planes.size
    first, aside = plane(g, 0), pointer_as(g.survey.weights, np.int32)
    if n <= LANES:  # the lanes past the end count as right, so they stay where they are
        order = load(orders + sides[0] * LANES)
        for number in range(planes.n_planes):
            store(first + number * size, pick(load(first + number * size), order))
        return
    for number in range(planes.n_planes):
        words, n_left = first + number * size, 0
        next_nodes = load(words + n)
        for i in range(0, n, LANES):
            some, left = load(words + i), as_int(sides[i >> 3])
            store(words + n_left, pick(some, load(orders + left * LANES)))
            store(aside + (i - n_left), pick(some, load(orders + (left ^ _ALL_LANES) * LANES)))
            n_left += count_bits(left)
        for i in range(0, n - n_left, LANES):
            store(words + (n_left + i), load(aside + i))
        store(words + n, next_nodes)


@inner
def sort_items(items: Int32s, n: int) -> None:
    for i in range(1, n):
        item, j = items[i], i
        while j > 0 and items[j - 1] > item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
