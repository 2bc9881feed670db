"""A Directory of the rows in each leaf, for leaves too large to go through row by row."""

import numpy as np

from gpuforest.engines.interface import (
    PAGE_BITS,
    PAGE_ROWS,
    PART_BITS,
    PARTS,
    Directory,
    Engine,
    Residents,
)
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

_PAGE_WORDS = PAGE_ROWS // PARTS
_SLAB_CELLS = 2**20  # trees x rows worked on at once, with several 64-bit temporaries each


def make_directory(engine: Engine, residents: Residents, leaf_start: np.ndarray) -> Directory:
    xp, n_rows, n_trees = engine.xp, residents.n_rows, len(leaf_start) - 1
    order = _similar_together(engine, residents, leaf_start)
    places = xp.empty(n_rows, np.int64)
    places[order] = xp.arange(n_rows)
    ties = _ties_by_level(engine, order)
    n_levels, tops = len(ties) - 1, xp.zeros(int(leaf_start[-1]), np.int64)
    masks, firsts = [xp.zeros(1, np.uint32)], [xp.zeros(1, np.int64)]
    bits, n_entries, n_pages = [xp.zeros((1, _PAGE_WORDS), np.uint32)], 1, 1
    for trees in spans(n_trees, _SLAB_CELLS // n_rows):
        leaves, rows = _pairs(engine, residents, leaf_start, trees)
        keys = leaves << PAGE_BITS + PART_BITS * n_levels | places[rows]
        keys.sort()
        keys, pages = _gather_pages(engine, keys)
        bits.append(pages)
        first_below, n_pages = n_pages, n_pages + len(keys)
        for _ in range(n_levels):
            keys, mask, first = _gather_parts(engine, keys)
            masks.append(mask)
            firsts.append(first + first_below)
            first_below, n_entries = n_entries, n_entries + len(keys)
        tops[keys] = xp.arange(first_below, n_entries)
    level_start = engine.adopt(np.cumsum([0, *map(len, ties[:-1])]))
    masks, firsts, bits, ties = map(xp.concatenate, (masks, firsts, bits, ties))
    return Directory(tops, masks, firsts, bits, ties, level_start, n_rows)


def _pairs(
    engine: Engine, residents: Residents, leaf_start: np.ndarray, trees: slice
) -> tuple[Array, Array]:
    """Return the residents of some trees as their leaves, ascending, and their rows."""
    first, end = leaf_start[[trees.start, trees.stop]].tolist()
    cells = slice(trees.start * residents.n_rows, trees.stop * residents.n_rows)
    n_begun = engine.xp.bincount(residents.start[first : end + 1] - cells.start)
    return engine.xp.cumsum(n_begun[:-1]) + (first - 1), residents.rows[cells]


def _similar_together(engine: Engine, residents: Residents, leaf_start: np.ndarray) -> Array:
    """Return the rows in order of their leaf in the first tree, then in the second, and so on."""
    xp, n_rows = engine.xp, residents.n_rows
    order, groups, leaf_of = (
        xp.arange(n_rows),
        xp.zeros(n_rows, np.int64),
        xp.empty(n_rows, np.int64),
    )
    for tree in range(len(leaf_start) - 1):
        leaves, rows = _pairs(engine, residents, leaf_start, slice(tree, tree + 1))
        leaf_of[rows] = leaves
        keys = groups << 31 | leaf_of[order]
        moves = xp.argsort(keys, kind="stable")
        order, keys = order[moves], keys[moves]
        groups[1:] = xp.cumsum(keys[1:] != keys[:-1])
    return order


def _ties_by_level(engine: Engine, order: Array) -> list[Array]:
    xp = engine.xp
    levels: list[Array] = []
    ties = (len(order) - 1 - order).astype(np.int32)
    while len(ties) > 1 or len(levels) < 2:
        width = PARTS if levels else PAGE_ROWS
        levels.append(xp.concatenate([ties, xp.zeros(-len(ties) % width, np.int32)]))
        ties = levels[-1].reshape(-1, width).max(axis=1)
    return levels[::-1]


def _gather_pages(engine: Engine, keys: Array) -> tuple[Array, Array]:
    """Join ascending keys that differ only in their place in a page. Return their key and bits."""
    words, masks, _ = _gather_parts(engine, keys)
    pages, page = engine.xp.unique(words // _PAGE_WORDS, return_inverse=True)
    bits = engine.xp.zeros((len(pages), _PAGE_WORDS), np.uint32)
    bits[page, words % _PAGE_WORDS] = masks
    return pages, bits


def _gather_parts(engine: Engine, keys: Array) -> tuple[Array, Array, Array]:
    """Join ascending keys that differ only in their part. Return their key, mask and first."""
    xp, blocks = engine.xp, keys >> PART_BITS
    is_last = xp.concatenate([blocks[1:] != blocks[:-1], xp.ones(1, np.bool_)])
    lasts = xp.flatnonzero(is_last)
    sums = xp.cumsum(1 << (keys & PARTS - 1))[lasts]
    zero = xp.zeros(1, np.int64)
    masks = xp.diff(xp.concatenate([zero, sums])).astype(np.uint32)
    return blocks[lasts], masks, xp.concatenate([zero, lasts[:-1] + 1])
