"""Which rows the trees drew."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Sampling
from gpuforest.engines.sampling import row_factors, whole_weights
from gpuforest.model import visiting
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

BATCH_CELLS = 2**26  # trees x rows of bootstrap counts held at once
_CELL_BYTES = 16  # a count and a leaf, of this batch and the one before


class Bags(NamedTuple):
    """Enough to draw the rows of the trees of one `fit` again."""

    trees: range
    sampling: Sampling
    keep: np.ndarray | None  # bool (n_rows,): the rows with weight, if any have none
    fingerprint: int | None = None  # of X and y, unless no one process had them all
    all_groups: np.ndarray | None = None  # int32 (n_rows,): groups that rows not kept are in too
    copies_sought: bool = False  # rows that are copies of each other, if any, are groups

    @property
    def n_rows(self) -> int:
        """The rows given to `fit`, with weight or without."""
        return self.sampling.n_rows if self.keep is None else len(self.keep)

    def row_groups(self) -> np.ndarray | None:
        """Return int32 (n_rows,): each row's group, or -1 if it has none."""
        if self.all_groups is not None:
            return self.all_groups
        groups = self.sampling.groups
        if groups is None or self.keep is None:
            return None if groups is None else groups.of_row
        of_row = np.full(self.n_rows, -1, np.int32)
        of_row[self.keep] = groups.of_row
        return of_row


def trees_at_once(engine: Engine, most: int, tree_bytes: int) -> int:
    """Return for how many trees the engine has room to work, from 1 to `most`."""
    while most > 1 and not engine.has_room(most * tree_bytes):
        most //= 2
    return max(most, 1)


def in_bag_batches(engine: Engine, all_bags: Sequence[Bags]) -> Iterator[tuple[range, Array]]:
    """Yield some trees, in order, and how often each drew each row: uint32 (trees, n_rows)."""
    for bags in all_bags:
        size = trees_at_once(
            engine, min(BATCH_CELLS // bags.n_rows, len(bags.trees)), _CELL_BYTES * bags.n_rows
        )
        for first in range(0, len(bags.trees), size):
            trees = bags.trees[first : first + size]
            yield trees, in_bag_counts(engine, bags, trees)


def in_bag_counts(engine: Engine, bags: Bags, trees: range) -> Array:
    """Return how often these trees drew each row, with weight or not: uint32 (trees, n_rows)."""
    counts = engine.bootstrap(bags.sampling, trees)
    if bags.keep is not None:
        drawn, counts = counts, engine.xp.zeros((len(trees), bags.n_rows), np.uint32)
        counts[:, engine.adopt(np.flatnonzero(bags.keep))] = drawn
    return counts


def weighted_batches(
    engine: Engine, all_bags: Sequence[Bags]
) -> Iterator[tuple[Bags, range, Array, Array]]:
    """Yield some trees with their bags, and for each of their rows a count and a whole weight."""
    for bags in all_bags:
        factors, bits = row_factors(bags.sampling), 52 if bags.sampling.groups else 61
        odds = None if factors is None else whole_weights(factors, bits)  # times counts, in 64 bits
        if odds is not None:
            spread = np.zeros(bags.n_rows, np.uint64)
            spread[slice(None) if bags.keep is None else bags.keep] = odds
            odds = engine.adopt(spread)
        for trees, counts in in_bag_batches(engine, [bags]):
            most = min(visiting.SORT_CELLS // bags.n_rows, len(trees))
            for part in spans(
                len(trees), trees_at_once(engine, most, visiting.SORT_BYTES * bags.n_rows)
            ):
                drawn = counts[part]
                yield bags, trees[part], drawn, drawn if odds is None else drawn * odds


def barred_batches(engine: Engine, all_bags: Sequence[Bags]) -> Iterator[tuple[range, Array]]:
    """Yield some trees, in order, and `bar_groups` of their counts."""
    for bags in all_bags:
        for trees, counts in in_bag_batches(engine, [bags]):
            yield trees, bar_groups(engine, counts, bags, all_bags[-1])


def bar_groups(engine: Engine, counts: Array, bags: Bags, latest: Bags) -> Array:
    """Return uint32 like `counts`, with 0 only where a tree drew no row of the row's group.

    That differs for rows of no weight, for trees that draw by class, and for trees that were grown
    before the groups were known.
    """
    groups, own = latest.row_groups(), bags.sampling.groups
    are_whole = bags.keep is None and bags.sampling.strata is None
    if groups is None or (are_whole and own and np.array_equal(own.of_row, groups)):
        return counts
    xp, n_groups = engine.xp, int(groups.max()) + 1
    groups = engine.adopt(np.where(groups < 0, n_groups, groups))
    is_drawn = xp.zeros((len(counts), n_groups + 1), np.bool_)
    for drawn, marks in zip(counts, is_drawn, strict=True):
        marks[xp.where(drawn > 0, groups, n_groups)] = True
    is_drawn[:, n_groups] = False
    return counts | is_drawn.take(groups, axis=1)


def weighted_rows(all_bags: Sequence[Bags]) -> np.ndarray:
    """Return bool (n_rows,): the rows that some tree could draw."""
    masks = [np.ones(bags.n_rows, bool) if bags.keep is None else bags.keep for bags in all_bags]
    return np.logical_or.reduce(masks)


def drawn_rows(engine: Engine, all_bags: Sequence[Bags]) -> list[np.ndarray]:
    """Return each tree's rows, ascending, as often as it drew them."""
    return [
        np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        for _, batch in in_bag_batches(engine, all_bags)
        for counts in engine.to_host(batch)
    ]
