"""Grow only the part of each tree that a limit on its leaves can keep: see `count_leaders`.

Twin of kernels/trim/race.cu. The stack of waiting nodes holds all nodes here, level after level.
The tree's split i has its right child at 2i + 1, and its left one at 2i + 2.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import Int32s, call, nth, pointer_as
from gpuforest.engines.cpu.grow.state import (
    LEFT_SPLITS,
    SET_WORDS,
    SPLIT_WORDS,
    TEST,
    Grower,
    WaitingNode,
)
from gpuforest.engines.cpu.grow.tree import find_cut, plant, settle_thresholds, split_node
from gpuforest.model.forest import CATEGORICAL

_NODE_WORDS = WaitingNode.item_type.itemsize // 4


def make_room_for_race(g: Grower, n_leaves: int) -> None:
    """Pages that stay untouched take no memory."""
    g.tree.stack, g.tree.stack_room = WaitingNode.array(2 * n_leaves), 2 * n_leaves
    by_split = dict.fromkeys(["gains", "keys", "leads", "waiting", "places"], n_leaves)
    g.race.reserve(
        np.empty,
        leaders=g.race.most_leaders + 1,
        split_of=2 * n_leaves,
        splits=n_leaves * SPLIT_WORDS,
        level_sets=n_leaves * SET_WORDS * bool(g.steps.order_categories),
        **by_split,
    )


def race_trees(g: Grower) -> None:
    grown = g.grown
    while grown.n_trees < g.task.n_trees and not g.abandoned[0]:
        first_set = grown.n_level_sets
        plant(g)
        _run_race(g)
        if not g.rule.random_cuts:
            settle_thresholds(g)
        _put_in_order(g, first_set)
        grown.sizes[grown.n_trees] = grown.n_splits - g.tree.first_split
        grown.n_trees += 1


@inner
def _run_race(g: Grower) -> None:
    race, nodes = g.race, g.tree.stack
    first, end, n_splits, race.n_leaders = 0, 1, 0, 0
    while first < end:
        for node in range(first, end):  # before this level's splits push any leader out
            race.split_of[node] = 0 if node == 0 or race.leads[node - 1 >> 1] else -1
        for node in range(first, end):
            g.node = nth(nodes, 2 * n_splits + 1)
            _copy(pointer_as(nth(nodes, node), np.int32), pointer_as(g.node, np.int32), _NODE_WORDS)
            if race.split_of[node] < 0 or not find_cut(g):
                race.split_of[node] = -1
                continue
            call(g.steps.check_gain, g)
            race.gains[n_splits], race.keys[n_splits] = g.best.gain, g.node.key
            split_node(g)
            _enter(g, n_splits, node - 1 >> 1)
            race.split_of[node] = n_splits
            n_splits += 1
        first, end = end, 2 * n_splits + 1


@inner
def _enter(g: Grower, split: int, parent: int) -> None:
    """Put the split before the first leader after its parent that it beats."""
    race = g.race
    leaders, gains, keys, n = race.leaders, race.gains, race.keys, race.n_leaders
    race.leads[split] = False
    if parent >= 0 and not race.leads[parent]:
        return
    gain, key, place, i = gains[split], keys[split], n, n - 1
    while i >= 0 and leaders[i] != parent:
        rival = leaders[i]
        if (gain > gains[rival]) | ((gain == gains[rival]) & (key < keys[rival])):
            place = i
        i -= 1
    for i in range(n, place, -1):
        leaders[i] = leaders[i - 1]
    leaders[place], race.leads[split] = split, True
    if n < race.most_leaders:
        race.n_leaders += 1
    else:
        race.leads[leaders[n]] = False


@inner
def _put_in_order(g: Grower, first_set: int) -> None:
    """Write the splits and their level sets again in preorder, and add the leaves."""
    race, grown, first = g.race, g.grown, g.tree.first_split
    _copy(grown.splits + first * SPLIT_WORDS, race.splits, (grown.n_splits - first) * SPLIT_WORDS)
    n_words = (grown.n_level_sets - first_set) * SET_WORDS
    _copy(grown.level_sets + first_set * SET_WORDS, race.level_sets, n_words)
    grown.n_splits, grown.n_level_sets = first, first_set
    race.waiting[0], g.tree.n_waiting = 0, 1
    while g.tree.n_waiting:
        g.tree.n_waiting -= 1
        node = race.waiting[g.tree.n_waiting]
        number = race.split_of[node]
        if node & 1:
            parent = race.places[node >> 1]
            grown.splits[parent * SPLIT_WORDS + LEFT_SPLITS] = grown.n_splits - parent - 1
        if number < 0:
            g.node = nth(g.tree.stack, node)
            call(g.steps.summarise_leaf, g)
            continue
        split = grown.splits + grown.n_splits * SPLIT_WORDS
        _copy(race.splits + number * SPLIT_WORDS, split, SPLIT_WORDS)
        if split[TEST] & CATEGORICAL:
            row = pointer_as(split, np.float64)
            level_set = race.level_sets + (int(row[0]) - first_set) * SET_WORDS
            _copy(level_set, grown.level_sets + grown.n_level_sets * SET_WORDS, SET_WORDS)
            row[0] = grown.n_level_sets
            grown.n_level_sets += 1
        race.places[number] = grown.n_splits
        grown.n_splits += 1
        for child in range(2 * number + 1, 2 * number + 3):
            race.waiting[g.tree.n_waiting] = child
            g.tree.n_waiting += 1


@inner
def _copy(source: Int32s, target: Int32s, n_words: int) -> None:
    for i in range(n_words):
        target[i] = source[i]
