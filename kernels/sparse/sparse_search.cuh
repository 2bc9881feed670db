// Searching a node of a sparse table, by a warp or a block. Twin of engines/cpu/grow/sparse/.
//
// The crew goes through the stored cells of the node's rows, and works out in which round the node
// would draw each one's column. It sorts a round's cells by column, and skips the rounds that have
// none. A histogram then takes only those cells, and the slot of zero gets the rest of the node.
//
// Macros: COUNT_ROWS, MISSING, ORDERS.

#include "grow/search.cuh"

constexpr i32 ROW_LANES = 8;  // that go through one row together

// The draw at which the node comes to this column of the table, or NO_U32 if it never does.
INLINE u32 draw_of(const Job& job, const Node& node, u32 column) {
    if (continues_run(node)) return column == node.run_column ? 0 : NO_U32;
    if (job.tree_features < job.n_columns)
        column = unpermute(columns_key(job, node), column, job.n_columns);
    if (column >= job.tree_features) return NO_U32;
    if (job.max_features == job.tree_features) return column;
    return unpermute(node.key, column, job.tree_features);
}

// Call visit(cell, draw, position, row) for this thread's share of the node's stored cells.
template <class Crew, class Visit>
INLINE void for_cells(const Job& job, const Crew& crew, Visit visit) {
    const SparseRows& rows = job.sparse.rows;
    for (i32 i = crew.rank() / ROW_LANES; i < crew.node.n_rows; i += crew.size() / ROW_LANES) {
        u32 row = entry_at(job, crew.node.start + i).row;
        i64 end = rows.start[row + 1];
        for (i64 cell = rows.start[row] + crew.rank() % ROW_LANES; cell < end; cell += ROW_LANES)
            visit(cell, draw_of(job, crew.node, rows.columns[cell]), i, row);
    }
}

template <class Crew>
INLINE u32 count_cells(const Job& job, const Crew& crew) {
    u64 n_cells = 0;
    for (i32 i = crew.rank(); i < crew.node.n_rows; i += crew.size()) {
        const i64* start = job.sparse.rows.start + entry_at(job, crew.node.start + i).row;
        n_cells += start[1] - start[0];
    }
    return crew.sum(n_cells);
}

// Return where the node, and then any node below it, may list its cells.
template <class Crew>
INLINE i64 reserve_lists(const Job& job, const Crew& crew) {
    u64 n_cells = count_cells(job, crew);
    return crew.sum(crew.rank() == 0 ? atomicAdd(job.sparse.n_reserved, n_cells) : 0ull);
}

// A node's part of the lists.
struct Lists {
    Pigeonhole* holes;
    FoundColumn* columns;
    FoundCell* cells;
    u32 n_holes;
    u32* counts;  // of the columns, and of the cells
};

// Return the column's hole. Until all columns have one, `claims` takes a free one.
INLINE Pigeonhole& hole_of(const Lists& lists, u32 column, bool claims) {
    for (u32 i = __umulhi(column * 0x9E3779B1u, lists.n_holes);; i = (i + 1) % lists.n_holes) {
        u32* key = &lists.holes[i].key;
        u32 found = claims ? atomicCAS(key, 0u, column + 1) : *key;
        if (found == 0 || found == column + 1) return lists.holes[i];
    }
}

// Count the round's cells by column. Return the earliest later draw of any cell, or NO_U32.
template <class Crew>
INLINE u32 count_round(const Job& job, const Crew& crew, const Lists& lists, u32 first_draw) {
    for (u32 i = crew.rank(); i < lists.n_holes; i += crew.size()) lists.holes[i] = {0, 0};
    if (crew.rank() < 2) lists.counts[crew.rank()] = 0;
    crew.sync();
    u32 next = NO_U32;
    for_cells(job, crew, [&](i64 cell, u32 draw, i32, u32) {
        if (draw >= first_draw + job.max_features) next = min(next, draw);
        else if (draw >= first_draw)
            atomicAdd(&hole_of(lists, job.sparse.rows.columns[cell], true).number, 1u);
    });
    crew.sync();
    return ~u32(crew.most(~next));
}

// Give each counted column its run of cells, fill the runs, and return the number of columns.
template <class Crew>
INLINE i32 list_round(const Job& job, const Crew& crew, const Lists& lists, u32 first_draw) {
    const Node& node = crew.node;
    for (u32 i = crew.rank(); i < lists.n_holes; i += crew.size()) {
        u32 key = lists.holes[i].key, n_cells = lists.holes[i].number;
        if (key == 0) continue;
        u32 number = atomicAdd(&lists.counts[0], 1u), first = atomicAdd(&lists.counts[1], n_cells);
        u32 zero = n_cells < node.n_rows ? job.sparse.zeros[key - 1] : 0;
        i32 column = searched_as(job, node, key - 1);
        lists.columns[number] = {column, zero, first, first, {0 - zero, zero, 0}};
        lists.holes[i].number = number;
    }
    crew.sync();
    i32 n_columns = lists.counts[0];
    if (n_columns > 0)
        for_cells(job, crew, [&](i64 cell, u32 draw, i32 position, u32 row) {
            if (draw < first_draw || draw >= first_draw + job.max_features) return;
            u32 code = job.sparse.codes[cell];
            FoundColumn& found =
                lists.columns[hole_of(lists, job.sparse.rows.columns[cell], false).number];
            if (ORDERS) code = place_of(placer_of(job, node, found.column), code, row);
            lists.cells[atomicAdd(&found.end, 1u)] = {position, code};
            atomicMax(&found.range.not_low, 0 - code);
            atomicMax(&found.range.high, code);
            if (MISSING && code == 0) atomicMax(&found.range.has_missing, 1u);
        });
    crew.sync();
    return n_columns;
}

INLINE void add_row(const Job& job, const Node& node, const Scales& scales, i32 position,
                    const Histogram<Sum>& histogram, i32 slot) {
    Entry entry = entry_at(job, node.start + position);
    Sum weight = whole_weight(job, node, scales.unit, entry);
    auto add = [&](i32 plane, Sum amount) { add_to(&histogram.at(plane, slot), amount); };
    if (COUNT_ROWS) add(ROWS_PLANE, 1);
    add_weight(weight, add);
    for (i32 output = 0; output < n_outputs(job); ++output)
        add_target(weight, output, histogram.channel(whole_target(job, scales, entry, output)),
                   add);
}

// Do `fill_histogram` from the lane's column. `whole` has the node's sums, in one slot.
template <class Team>
INLINE void fill_from_cells(const Job& job, const Node& node, const Team& team,
                            const Scales& scales, const Window& window, const Lists& lists,
                            const FoundColumn& found, const Histogram<Sum>& whole,
                            const Histogram<Sum>& histogram) {
    for_own_cells(team, window.n_slots, histogram.n_planes(),
                  [&](i32 plane, i32 slot) { histogram.at(plane, slot) = 0; });
    team.sync();
    for (u32 i = found.first + team.rank(); window.n_slots && i < found.end; i += team.peers())
        add_row(job, node, scales, lists.cells[i].position, histogram,
                slot_of(window, lists.cells[i].code));
    team.sync();
    i32 n_planes = window.n_slots && found.zero ? histogram.n_planes() : 0;
    for (i32 plane = team.rank(); plane < n_planes; plane += team.peers()) {
        Sum rest = whole.at(plane, 0);
        for (i32 slot = 0; slot < window.n_slots; ++slot) rest -= histogram.at(plane, slot);
        histogram.at(plane, slot_of(window, found.zero)) += rest;
    }
    team.sync();
}

// Search round after round, until a column has a cut. The slab has room for the node's sums and
// `Lists.counts` just before its histogram. The team has synchronised when it returns.
template <bool WHOLE_BLOCK>
INLINE void search_sparse(const Job& job, const Tier& tier, const Node& node, const Scales& scales,
                          i64 lists_at, u64* slab, const Histogram<Sum>& histogram,
                          Choice* choice) {
    Team<WHOLE_BLOCK> team(tier.tile_draws);
    Crew<WHOLE_BLOCK> crew = {node, scales.unit, nullptr};
    const SparseTable& table = job.sparse;
    u32 n_holes = 2 * min(count_cells(job, crew), u32(job.max_features));
    Lists lists = {table.holes + 2 * lists_at, table.found_columns + lists_at,
                   table.found_cells + lists_at, n_holes, (u32*)(slab + tier.cells_at - 1)};
    Histogram<Sum> whole = {(Sum*)(slab + tier.cells_at - 1 - tier.n_planes), 0, sizeof(Sum),
                            histogram.channels, histogram.channel_of};
    for (i32 plane = crew.rank(); plane < whole.n_planes(); plane += crew.size())
        whole.at(plane, 0) = 0;
    crew.sync();
    for (i32 i = crew.rank(); i < node.n_rows; i += crew.size())
        add_row(job, node, scales, i, whole, 0);
    for (u32 next = 0; next != NO_U32 && choice->candidate.merit == NO_CUT;) {
        u32 first_draw = next - next % job.max_features;
        next = count_round(job, crew, lists, first_draw);
        i32 n_columns = list_round(job, crew, lists, first_draw);
        for (i32 first = 0; first < n_columns; first += team.draws) {
            const FoundColumn& found = lists.columns[min(first + team.draw, n_columns - 1)];
            i32 column = first + team.draw < n_columns ? found.column : NO_COLUMN;
            Window window = window_of(job, node, team.seated(), column, found.range);
            fill_from_cells(job, node, team, scales, window, lists, found, whole, histogram);
            search_histogram(job, tier, node, team, 0, scales, window, histogram, choice);
            team.sync();
        }
    }
}
