"""Find the stored cells that a node has in its drawn columns. A column with none has no cut.

A large node goes through the drawn columns, and keeps the cells of its own rows. A small one goes
through its rows, and works out in which round it would draw each cell's column. So it skips at once
the rounds that would find nothing.
"""

from gpuforest.engines.cpu.compiler.bits import as_int, as_int32, choose, least, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    lane_numbers,
    load,
    load_from,
    lowest,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import call
from gpuforest.engines.cpu.grow.rows import plane
from gpuforest.engines.cpu.grow.sparse.draws import append_where, draw_columns, number_draws
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Grower


def search_rounds(g: Grower) -> None:
    """Search round after round, until a drawn column has a cut."""
    table, found, m = g.sparse, g.found, g.rule.tree_features
    first, n_listed, budget = 0, -1, g.node.n_rows * table.row_cost
    while first < m and not g.best.any_cut and not g.abandoned[0]:
        budget -= table.round_cost
        g.lanes.n_drawn = found.n_lanes = found.n_cells = 0
        if budget > 0:
            _read_columns(g, first)
        else:
            if n_listed < 0:
                n_listed = _list_cells(g)
            first = _read_listed(g, _next_round(g, first, n_listed), n_listed)
        if found.n_lanes:
            call(g.steps.search_found, g)
        if g.lanes.n_drawn:  # the categorical ones, which are searched as if dense
            store(g.lanes.drawn + g.lanes.n_drawn, g.lanes.drawn[0])
            call(g.steps.search, g)
        first += g.rule.max_features


@inner
def _is_set_aside(g: Grower, column: int) -> bool:
    if not (g.steps.search and g.sparse.is_categorical[column]):
        return False
    g.lanes.drawn[g.lanes.n_drawn] = column
    g.lanes.n_drawn += 1
    return True


@inner
def _end_column(g: Grower, column: int, n_cells: int) -> None:
    """Give the column a lane if it has added cells, and search the lanes once they are full."""
    found = g.found
    lane = found.n_lanes
    found.columns[lane], found.starts[lane + 1] = column, n_cells
    found.n_lanes, found.n_cells = lane + (n_cells > found.n_cells), n_cells
    if found.n_lanes == LANES:
        call(g.steps.search_found, g)


@inner
def _read_columns(g: Grower, first: int) -> None:
    table, found = g.sparse, g.found
    drawn, starts, n_used = found.draws, table.column_start, 0
    for i in range(draw_columns(g, first, drawn)):
        drawn[n_used] = column = drawn[i]
        prefetch(table.rows + starts[column])
        prefetch(table.column_codes + starts[column])
        n_used += starts[column + 1] > starts[column]
    node_start, n_rows, place_of = g.node.start, g.node.n_rows, found.place_of
    rows, codes, own_places, own_codes = table.rows, table.column_codes, found.places, found.codes
    for i in range(n_used):
        column, n = as_int(drawn[i]), found.n_cells
        if _is_set_aside(g, column):
            continue
        end = starts[column + 1]
        for cell in range(starts[column], end, LANES):
            places = load_from(place_of, load(rows + cell)) - node_start
            is_own = (places >= 0) & (places < n_rows) & (as_int32(lane_numbers()) < end - cell)
            n += append_where(g, is_own, own_places + n, places, own_codes + n, load(codes + cell))
        _end_column(g, column, n)


@inner
def _list_cells(g: Grower) -> int:
    """List the cells of the node's rows with their draws, and return how many."""
    table, found, rows = g.sparse, g.found, plane(g, ROW_PLANE)
    draws, columns, n = found.draws, found.listed_columns, 0
    for i in range(g.node.n_rows):
        first = table.row_start[rows[i]]
        size = table.row_start[rows[i] + 1] - first
        for k in range(0, size, LANES):
            some = load(table.columns + (first + k))
            store(draws + (n + k), some)
            store(columns + (n + k), some)
            store(found.listed_codes + (n + k), load(table.row_codes + (first + k)))
            store(found.listed_places + (n + k), i)
        n += size
    number_draws(g, draws, n)
    store(draws + n, g.rule.tree_features)
    return n


@inner
def _next_round(g: Grower, first: int, n_listed: int) -> int:
    """Return the first draw of the first round from `first` on that has a listed cell."""
    m = g.rule.tree_features
    earliest = spread(as_int32(m))
    for i in range(0, n_listed, LANES):
        draws = load(g.found.draws + i)
        earliest = least(earliest, choose(draws >= first, draws, m))
    draw = as_int(lowest(earliest))
    return m if draw == m else draw - draw % g.rule.max_features


@inner
def _read_listed(g: Grower, first: int, n_listed: int) -> int:
    """Chain the round's cells by their draws, and hand over each chain. Return `first`."""
    found, end = g.found, least(first + g.rule.max_features, g.rule.tree_features)
    draws, cells, heads, n = found.walking, found.homes, found.heads, 0
    for i in range(0, n_listed, LANES):
        some, numbers = load(found.draws + i), as_int32(lane_numbers()) + i
        is_drawn = (some >= first) & (some < end)
        n += append_where(g, is_drawn, draws + n, some - first, cells + n, numbers)
    links, n_chains = found.links, 0
    for i in range(n):
        draws[n_chains] = draw = draws[i]
        links[i], heads[draw] = heads[draw], i + 1
        n_chains += links[i] == 0
    for chain in range(n_chains):
        link, n = as_int(heads[draws[chain]]), found.n_cells
        heads[draws[chain]] = 0
        column = as_int(found.listed_columns[cells[link - 1]])
        if _is_set_aside(g, column):
            continue
        while link:
            cell = cells[link - 1]
            found.places[n], found.codes[n] = found.listed_places[cell], found.listed_codes[cell]
            link, n = as_int(links[link - 1]), n + 1
        _end_column(g, column, n)
    return first
