"""The leaves that the training rows were in when the trees grew.

A prediction can send such a row elsewhere: in an order by mean, the row had a place that left
out its own fold.
"""

import numpy as np

from gpuforest.engines.interface import Engine, Visits
from gpuforest.engines.objectives import ABSOLUTE_ERROR
from gpuforest.engines.order_splits import place_missing
from gpuforest.engines.orders import draw_orders, row_folds
from gpuforest.engines.problem import FOLD_BITS, Order, Ordering, Targets
from gpuforest.engines.sampling import weigh
from gpuforest.model.bags import Bags
from gpuforest.model.forest import COLUMN_MASK, ORDER_HEADER, ORDERED, SET_BYTES, Array, Forest
from gpuforest.model.visiting import Reader
from gpuforest.training.categories.choice import row_numbers
from gpuforest.training.categories.evidence import score_targets


def visit_as_grown(
    rows: Reader, targets: Targets, forest: Forest, bags: Bags, trees: range
) -> Visits:
    """Return `rows.visit`, but with the rows that a tree drew in the leaves that counted them.

    The rows and the engine's targets are all those given to `fit`. The trees are some of `bags`.
    """
    engine, xp, visits = rows.engine, rows.engine.xp, rows.visit(forest, trees)
    start = forest.split_start[trees.start : trees.stop + 1]
    forest = forest._replace(
        split_start=start - start[0], splits=forest.splits[start[0] : start[-1]]
    )
    if not len(forest.level_sets):
        return visits
    forest = forest._replace(
        splits=engine.adopt(forest.splits), level_sets=engine.adopt(forest.level_sets)
    )
    tables = _tables_of_means(engine, forest)
    if not len(tables):
        return visits
    kept = slice(None) if bags.keep is None else engine.adopt(np.flatnonzero(bags.keep))
    values = targets.values[kept]
    targets = targets._replace(
        values=ABSOLUTE_ERROR.guides(values) if forest.has_medians else values
    )
    ordering = _ordering(rows, kept, targets, bags, dict(tables[:, 2:].tolist()))
    counts = engine.bootstrap(bags.sampling, trees)
    orders = draw_orders(ordering, trees, counts, weigh(bags.sampling, targets, counts, xp)[0], xp)
    folds = xp.full(visits.leaves.shape, -1, np.int8)
    folds[:, kept] = xp.where(counts > 0, row_folds(orders.keys, ordering.row_numbers, xp), -1)
    first_place = {order.column: order.first_place for order in ordering.orders}
    forest = forest._replace(splits=forest.splits.copy(), level_sets=forest.level_sets.copy())
    cells = forest.level_sets.view(np.uint8).ravel()
    for fold in range(2**FOLD_BITS):
        for row, tree, column, n_codes in tables.tolist():
            places = orders.places[tree, first_place[column] :][:n_codes, fold]
            cells[row * SET_BYTES + ORDER_HEADER :][:n_codes] = places
        place_missing(forest.splits, forest.level_sets, xp)
        elsewhere = folds != fold
        found = rows.visit(forest, range(len(trees)), elsewhere.astype(np.uint32)).leaves
        visits = visits._replace(leaves=xp.where(elsewhere, visits.leaves, found))
    return visits


def _tables_of_means(engine: Engine, forest: Forest) -> np.ndarray:
    """Return for each order by mean its row, its tree, its column and its length."""
    xp, splits = engine.xp, forest.splits
    ordered = xp.flatnonzero(splits[:, 2] & np.uint32(ORDERED) != 0)
    rows = splits.view(np.float64)[:, 0][ordered].astype(np.int64)
    user = xp.full(len(forest.level_sets), -1, np.int64)
    user[rows] = ordered  # any of a row's splits will do
    rows = xp.flatnonzero((user >= 0) & (forest.level_sets[:, 0] == 0))
    split = user[rows]
    tree = xp.searchsorted(engine.adopt(forest.split_start[1:]), split, "right")
    columns, lengths = splits[:, 2][split] & np.uint32(COLUMN_MASK), forest.level_sets[:, 1][rows]
    return np.stack([engine.to_host(one) for one in (rows, tree, columns, lengths)], axis=1)


def _ordering(
    rows: Reader, kept: Array, targets: Targets, bags: Bags, n_codes: dict[int, int]
) -> Ordering:
    """Return an Ordering with an order by mean for these columns, and nothing to choose from."""
    engine, xp = rows.engine, rows.engine.xp
    numbers = rows.columns(list(n_codes))[kept]
    codes = list(xp.where(xp.isnan(numbers), 0, numbers + 1).astype(np.int32).T)
    starts = np.cumsum([0, *n_codes.values()]).tolist()
    orders = [Order(j, n, first_place=starts[i]) for i, (j, n) in enumerate(n_codes.items())]
    scores, numbering = score_targets(targets, engine)[0], row_numbers(bags.sampling, engine)
    nothing = np.empty(0, np.int32)
    given = codes, scores, bool(targets.n_classes), numbering
    return Ordering(tuple(orders), nothing, nothing, bags.sampling.seed, *given)
