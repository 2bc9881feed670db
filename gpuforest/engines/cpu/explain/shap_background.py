"""Interventional SHAP values from a plan of forks, for a tile of rows against all the background.

A column has a *place* among the distinct ones of a path, and a row *fails* it if it disobeys one
of the path's splits on it. A row and a background row are *partners* at a node if they fail no
place in common: only then does a mixture of the two get there. Each row carries a bit per partner
down the forks, so only the few pairs that reach a leaf cost anything on their own.

It adds the same integers as kernels/explain/shap_background.cu, in another order.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import choose, count_bits, lowest_bit, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    lane_bits,
    lane_numbers,
    load,
    load_from,
    store,
    to_mask,
)
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    Struct,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.explain.shap import aligned_zeros, find_ways, whole
from gpuforest.engines.cpu.explain.shap_plan import (
    EARLIER,
    FORK_FLOATS,
    NO_SLOT,
    SIZE,
    SLOT,
    VALUE,
    ForkPlan,
)
from gpuforest.engines.cpu.grow.rows import ORDERS
from gpuforest.engines.cpu.grow.state import TEST
from gpuforest.engines.shap_terms import BACKGROUND_ROWS, Game, order_chances
from gpuforest.model.forest import COLUMN_MASK

_TILE_BITS = 8
TILE = 1 << _TILE_BITS  # rows. A *group* is LANES of them, and a word has a bit for each group
_PLANE = TILE + BACKGROUND_ROWS
_LISTED = 4 * LANES  # a leaf with fewer places lists its credits before it gives them
_ALL_LANES = 2**LANES - 1

assert BACKGROUND_ROWS == 2 * 64


@struct
class Mixing(Struct):
    short_loops = True

    plan: ForkPlan
    first_task: int
    end_task: int
    unit: float
    chances: Floats
    n_chances: int  # at least _LISTED
    orders: Bytes
    n_columns: int
    n_rows: int  # a multiple of LANES
    n_others: int  # likewise
    cells: Floats  # (n_columns, n_rows)
    others: Floats  # (n_columns, n_others)
    all_sums: Int64s  # (outputs of the tasks, n_columns, n_rows)
    sums: Int64s  # of the output in hand

    # By slot. The root and NO_SLOT keep what Python gave them.
    partners: Int64s  # (2, TILE)
    groups: Int64s  # those in which a row has a partner. The rest of the planes is stale
    obeying: Int64s  # (2,): the background rows that do not fail the edge's place
    fails: Int64s  # (_PLANE,): the rows', then the background's. The word with the edge's place
    holders: Int64s  # (n_words,): the slot that holds each word of the fails
    n_words: int
    place: Int64s
    n_places: Int64s

    tallies: Int64s  # (TILE, tally_words): credits by place, not yet added to its column
    tally_words: int
    owners: Int64s  # by place: that column,
    credited: Int64s  # and the groups that may have a credit
    queue: Int32s  # places in a leaf's partners
    listed: Int64s  # (_LISTED, _LISTED): a leaf's value times the chances


def mix(plan: ForkPlan, tasks: range, X: np.ndarray, game: Game) -> np.ndarray:
    """Return the tasks' part of the values: int64 (their outputs, n_columns, n_rows)."""
    assert game.background is not None
    cells, others = _by_column(X), _by_column(game.background)
    sums = aligned_zeros(plan.count_outputs(tasks), *cells.shape).view(np.int64)
    n_slots, n_places = plan.n_slots, plan.most_columns
    chances = order_chances(max(n_places, _LISTED))
    partners = aligned_zeros(n_slots, 2, TILE).view(np.uint64)
    partners[0, :, : len(X)] = [[one] for one in divmod(2 ** len(game.background) - 1, 2**64)[::-1]]
    job = Mixing(
        plan=plan,
        first_task=tasks.start,
        end_task=tasks.stop,
        unit=game.unit,
        chances=chances,
        n_chances=len(chances),
        orders=ORDERS,
        n_columns=len(cells),
        n_rows=cells.shape[1],
        n_others=others.shape[1],
        cells=cells,
        others=others,
        all_sums=sums,
        partners=partners,
        groups=np.full(n_slots, 2 ** (cells.shape[1] // LANES) - 1, np.int64),
        obeying=np.full(2 * n_slots, -1, np.int64),
        n_words=-(-n_places // 64),
        tally_words=-(-n_places // LANES) * LANES,
    )
    job.reserve(
        np.zeros,
        fails=n_slots * _PLANE,
        holders=n_slots * job.n_words,
        place=n_slots,
        n_places=n_slots,
        tallies=TILE * job.tally_words,
        owners=n_places,
        credited=n_places,
        listed=_LISTED**2,
        queue=TILE * BACKGROUND_ROWS,
    )
    run(mix_tasks, job)
    return sums[:, :, : len(X)]


def _by_column(X: np.ndarray) -> np.ndarray:
    cells = aligned_zeros(X.shape[1], -(-len(X) // LANES) * LANES)
    cells[:, : len(X)] = X.T
    return cells


def mix_tasks(m: Mixing) -> None:
    plan = m.plan
    for task in range(m.first_task, m.end_task):
        layer = plan.output[task] - plan.output[m.first_task]
        m.sums = m.all_sums + layer * m.n_columns * m.n_rows
        i = plan.fork_start[task]
        while i < plan.fork_start[task + 1]:
            fork = plan.forks + FORK_FLOATS * i
            words = pointer_as(fork, np.int32)
            if m.groups[words[SLOT]]:
                _take_fork(m, fork, words)
                i += 1
            else:
                i += words[SIZE]
        for place in range(plan.n_columns[task]):
            _settle(m, place)


@inner
def _take_fork(m: Mixing, fork: Floats, words: Int32s) -> None:
    slot, earlier, column = words[SLOT] + 0, words[EARLIER] + 0, words[TEST] & COLUMN_MASK
    below, is_new = (slot | 1) + 1, earlier == NO_SLOT
    place = choose(is_new, m.n_places[slot], m.place[earlier])
    if m.owners[place] != column:
        _settle(m, place)
        m.owners[place] = column
    m.credited[place] |= m.groups[slot]
    for child in range(below, below + 2):
        m.place[child], m.n_places[child] = place, m.n_places[slot] + is_new
        for word in range(m.n_words):
            m.holders[child * m.n_words + word] = m.holders[slot * m.n_words + word]
        m.holders[child * m.n_words + (place >> 6)] = child
    fails, bit = m.fails + m.holders[slot * m.n_words + (place >> 6)] * _PLANE, 1 << (place & 63)
    _part_others(m, words, m.others + column * m.n_others, fails + TILE, bit, below)
    _part_rows(m, words, m.cells + column * m.n_rows, fails, bit, below)
    for side in range(2):
        value = fork[VALUE + side]
        if value == value and value != 0 and m.groups[below + side]:
            _visit_leaf(m, below + side, value * m.unit)


@inner
def _part_others(
    m: Mixing, words: Int32s, cells: Floats, fails: Int64s, bit: int, below: int
) -> None:
    """Write the background's fails in both children, and who obeys there."""
    on_left, obeying = m.fails + (below * _PLANE + TILE), m.obeying
    for word in range(2):
        lefts = 0
        for row in range(64 * word, min(64 * word + 64, m.n_others), LANES):
            left = find_ways(m.plan.walk, words, cells + row, LANES) & _ALL_LANES
            before = load(fails + row)
            store(on_left + row, choose(to_mask(left), before, before | bit))
            store(on_left + (_PLANE + row), choose(to_mask(left), before | bit, before))
            lefts |= left << (row & 63)
        obeyed = obeying[2 * words[EARLIER] + word]
        obeying[2 * below + word], obeying[2 * below + 2 + word] = obeyed & lefts, obeyed & ~lefts


@inner
def _part_rows(
    m: Mixing, words: Int32s, cells: Floats, fails: Int64s, bit: int, below: int
) -> None:
    """Write the rows' fails and partners in both children, and which groups have any."""
    walk, groups, obeying = m.plan.walk, m.groups[words[SLOT]], m.obeying + 2 * below
    above, partners = m.partners + words[SLOT] * 2 * TILE, m.partners + below * 2 * TILE
    on_left, left_groups, right_groups = m.fails + below * _PLANE, 0, 0
    low_left, high_left, low_right, high_right = obeying[0], obeying[1], obeying[2], obeying[3]
    while groups:
        group, row = groups & -groups, lowest_bit(groups) * LANES
        groups ^= group
        left, before = to_mask(find_ways(walk, words, cells + row, LANES)), load(fails + row)
        low, high, obeyed = load(above + row), load(above + (TILE + row)), before & bit == 0
        store(on_left + row, choose(left, before, before | bit))
        store(on_left + (_PLANE + row), choose(left, before | bit, before))

        obeys = obeyed & left
        first, second = choose(obeys, low, low & low_left), choose(obeys, high, high & high_left)
        store(partners + row, first)
        store(partners + (TILE + row), second)
        left_groups |= choose(lane_bits(first | second == 0) == _ALL_LANES, 0, group)

        obeys = obeyed ^ obeys
        first, second = choose(obeys, low, low & low_right), choose(obeys, high, high & high_right)
        store(partners + (2 * TILE + row), first)
        store(partners + (3 * TILE + row), second)
        right_groups |= choose(lane_bits(first | second == 0) == _ALL_LANES, 0, group)
    m.groups[below], m.groups[below + 1] = left_groups, right_groups


@inner
def _visit_leaf(m: Mixing, slot: int, value: float) -> None:
    partners, queue, orders = m.partners + slot * 2 * TILE, m.queue, m.orders
    groups, n_queued = m.groups[slot], 0
    while groups:
        row = lowest_bit(groups) * LANES
        groups &= groups - 1
        n_queued = _enqueue(partners, queue, orders, row, n_queued)
        n_queued = _enqueue(partners, queue, orders, TILE + row, n_queued)
    n_places = m.n_places[slot]
    for n_own in range(n_places + 1 if n_places <= 3 * LANES else 0):
        chances, listed = m.chances + n_own * m.n_chances, m.listed + n_own * _LISTED
        for n_others in range(0, n_places - n_own + 1, LANES):
            store(listed + n_others, whole(load(chances + n_others) * value))
    # The usual numbers of places each get a loop with no loop inside.
    if n_places <= LANES:
        _credit_partners(m, slot, value, n_queued, LANES)
    elif n_places <= 2 * LANES:
        _credit_partners(m, slot, value, n_queued, 2 * LANES)
    elif n_places <= 3 * LANES:
        _credit_partners(m, slot, value, n_queued, 3 * LANES)
    else:
        _credit_partners(m, slot, value, n_queued, n_places)


@inner
def _enqueue(partners: Int64s, queue: Int32s, orders: Bytes, first: int, n_queued: int) -> int:
    some = lane_bits(load(partners + first) == 0) ^ _ALL_LANES
    store(queue + n_queued, load(orders + some * LANES) + first)
    return n_queued + count_bits(some)


@inner
def _credit_partners(m: Mixing, slot: int, value: float, n_queued: int, n_places: int) -> None:
    """Credit one partner of each queued word. A word that has more goes to the back."""
    partners, queue, holders = m.partners + slot * 2 * TILE, m.queue, m.holders + slot * m.n_words
    chances, n_chances, tallies, tally_words = m.chances, m.n_chances, m.tallies, m.tally_words
    fails, first_fails, listed, i = m.fails, m.fails + holders[0] * _PLANE, m.listed, 0
    while i < n_queued:
        word = queue[i] + 0
        some, row = partners[word], word & TILE - 1
        other = TILE + (word >> _TILE_BITS << 6) + lowest_bit(some)
        partners[word], queue[n_queued] = some & some - 1, word
        i, n_queued = i + 1, n_queued + (some & some - 1 != 0)

        # A mixture must take from the row what its partner fails, and the other way round.
        own, others = first_fails[other], first_fails[row]
        n_own, n_others = count_bits(own), count_bits(others)
        for place in range(64, n_places, 64):
            plane = fails + holders[place >> 6] * _PLANE
            n_own, n_others = n_own + count_bits(plane[other]), n_others + count_bits(plane[row])
        if n_places <= 3 * LANES:
            gain, loss = listed[n_own * _LISTED + n_others], listed[n_others * _LISTED + n_own]
        else:
            gain = rint(value * chances[n_own * n_chances + n_others])
            loss = rint(value * chances[n_others * n_chances + n_own])
        for place in range(0, n_places, LANES):
            if place and not place & 63:
                plane = fails + holders[place >> 6] * _PLANE
                own, others = plane[other], plane[row]
            tally = tallies + (row * tally_words + place)
            credits = load(tally)
            credits = choose(to_mask(own >> (place & 63)), credits + gain, credits)
            store(tally, choose(to_mask(others >> (place & 63)), credits - loss, credits))


@inner
def _settle(m: Mixing, place: int) -> None:
    groups, sums, step = m.credited[place], m.sums + m.owners[place] * m.n_rows, m.tally_words
    m.credited[place] = 0
    while groups:
        row = lowest_bit(groups) * LANES
        groups &= groups - 1
        tallies = m.tallies + (row * step + place)
        store(sums + row, load(sums + row) + load_from(tallies, lane_numbers() * step))
        for lane in range(LANES):
            tallies[lane * step] = 0
