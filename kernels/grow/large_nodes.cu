// Growing the large nodes of a batch of trees, one level per pass through these kernels:
// find_ranges, study_nodes if the objective asks, search_chunks, search_spread, partition_chunks,
// settle. A node is cut into chunks. A block owns one chunk, or one tile of draws in one chunk.
//
// Macros: EXTRA_TARGETS, LARGE_SPILLS, LIST_ROWS, MISSING, SEARCH_BLOCKS, SPARSE_TABLE.

#include "grow/search.cuh"
#include "grow/split.cuh"

constexpr i32 PARTITION_ROWS = 4;  // per thread at a time

// A node that is being split at this level.
struct Open {
    i32 node;
    i32 first_draw;
    i32 histogram;  // its number among the nodes spread over several chunks, or -1
};

struct Chunk {
    i32 open;
    i32 first_row;
};

struct Frontier {
    Open* open;
    Chunk* chunks;
    i32* spread;  // the open nodes with several chunks
    i32* tally;   // how many of each of those three, then how many nodes the level added
    i32 first_node;
    i32 small_rows;  // a node up to this size is left to grow_subtrees
    i32 chunk_rows;
};

struct Progress {
    u64 placed;  // rows sent left, and in the high half, right
    Gap gap;
};

// Zeroed before each level, and indexed by open node.
struct Level {
    u64* surveys;
    Range* ranges;    // (open, tile, draw)
    Choice* choices;  // (open, tile)
    Progress* progress;
    u64* histograms;  // (spread, tile, cell)
    i64 histogram_cells;
};

INLINE void reopen(const Frontier& next, i32 number, i32 n_rows, i32 first_draw) {
    i32 n_chunks = (n_rows - 1) / next.chunk_rows + 1, open = atomicAdd(&next.tally[0], 1);
    i32 first_chunk = atomicAdd(&next.tally[1], n_chunks);
    i32 histogram = n_chunks > 1 ? atomicAdd(&next.tally[2], 1) : -1;
    next.open[open] = {number, first_draw, histogram};
    if (histogram >= 0) next.spread[histogram] = open;
    for (i32 i = 0; i < n_chunks; ++i) next.chunks[first_chunk + i] = {open, i * next.chunk_rows};
}

INLINE void add_node(const Job& job, const Crown& crown, const Frontier& next, const Node& node) {
    i32 number = next.first_node + atomicAdd(&next.tally[3], 1);
    crown.nodes[number] = node;
    crown.n_leaves[number] = 1;
    if (node.n_rows > next.small_rows && !must_stop(job, node))
        reopen(next, number, node.n_rows, 0);
}

// List each tree's drawn rows from cursors[tree] on. A block owns LIST_ROWS rows per thread of one
// tree.
extern "C" __global__ void list_rows(Job job, const u32* counts, i32 blocks_per_tree,
                                     u64* cursors) {
    i64 tree = blockIdx.x / blocks_per_tree;
    i32 first =
        (blockIdx.x % blocks_per_tree * blockDim.x + warp_id() * 32) * LIST_ROWS + lane_id();
    u32 count[LIST_ROWS], drawn[LIST_ROWS], n_drawn = 0;
#pragma unroll
    for (i32 k = 0; k < LIST_ROWS; ++k)
        count[k] = first + 32 * k < job.n_rows ? counts[tree * job.n_rows + first + 32 * k] : 0;
#pragma unroll
    for (i32 k = 0; k < LIST_ROWS; ++k)
        n_drawn += __popc(drawn[k] = __ballot_sync(ALL_LANES, count[k]));
    u64 place = reserve(&cursors[tree], n_drawn);
#pragma unroll
    for (i32 k = 0; k < LIST_ROWS; place += __popc(drawn[k++])) {
        if (count[k] == 0) continue;
        Entry entry;
        entry.row = first + 32 * k;
        entry.count = count[k];
        if (WEIGHED_ENTRIES) entry.count *= factor_of(job, tree, entry.row);
        entry.target = job.targets[(i64)entry.row * (n_outputs(job) + EXTRA_TARGETS)];
        job.entries[place + __popc(drawn[k] & lanes_below())] = entry;
    }
}

// A thread owns a tree. After list_rows, cursors[tree] is where its entries end.
extern "C" __global__ void plant_roots(Job job, Crown crown, Frontier next, const u64* cursors,
                                       i32 n_trees) {
    i32 tree = thread_in_grid();
    if (tree >= n_trees) return;
    u32 start = tree ? cursors[tree - 1] : 0;
    u64 key = derive(derive(job.seed, job.first_tree + tree), TREE_ROOT);
    add_node(job, crown, next,
             {key, start, i32(cursors[tree] - start), 0, tree, -1, -1, -infinity(), infinity()});
}

// What a block works on.
struct Task {
    i64 number;  // of the open node
    Open open;
    Node node;
    Span span;
    i32 tile;
};

INLINE Task task_of(const Crown& crown, const Frontier& frontier, Chunk chunk, i32 tile) {
    Open open = frontier.open[chunk.open];
    Node node = crown.nodes[open.node];
    return {chunk.open,
            open,
            node,
            {chunk.first_row, min(node.n_rows, chunk.first_row + frontier.chunk_rows)},
            tile};
}

INLINE i32 column_of(const Job& job, const Task& task, const Team<true>& team) {
    return drawn_column(job, task.node, task.open.first_draw, task.tile * team.draws + team.draw);
}

INLINE i64 tile_number(const Tier& tier, const Task& task) {
    return task.number * tier.n_tiles + task.tile;
}

INLINE Range& range_of(const Tier& tier, const Level& level, const Task& task, i32 draw) {
    return level.ranges[tile_number(tier, task) * tier.tile_draws + draw];
}

INLINE Window window_of(const Job& job, const Tier& tier, const Level& level, const Task& task,
                        const Team<true>& team) {
    return window_of(job, task.node, team.seated(), column_of(job, task, team),
                     range_of(tier, level, task, team.draw));
}

INLINE Scales scales_of(const Job& job, const Level& level, const Task& task) {
    return scales_of(job, task.node, level.surveys + task.number * survey_words(job));
}

INLINE Histogram<u64> spread_histogram(const Job& job, const Tier& tier, const Level& level,
                                       const Task& task, i32 draw) {
    i64 number = (i64)task.open.histogram * tier.n_tiles + task.tile;
    return histogram_in(level.histograms + number * level.histogram_cells, job, tier, draw);
}

extern "C" __global__ void __launch_bounds__(256)
    find_ranges(Job job, Tier tier, Crown crown, Frontier frontier, Level level) {
    Task task = task_of(crown, frontier, frontier.chunks[blockIdx.x / tier.n_tiles],
                        blockIdx.x % tier.n_tiles);
    Team<true> team(tier.tile_draws);
    Range part = find_range(job, task.node, task.span, team, task.tile, column_of(job, task, team));
    if (team.lane_row == 0) {
        Range& range = range_of(tier, level, task, team.draw);
        atomicMax(&range.not_low, part.not_low);
        atomicMax(&range.high, part.high);
        if (MISSING) atomicMax(&range.has_missing, part.has_missing);
    }
    if (task.tile > 0) return;
    u64* words = level.surveys + task.number * survey_words(job);
    survey(job, task.node, {task.span.first + 32 * warp_id(), task.span.end, i32(blockDim.x)},
           [&](i32 word, u64 value) { atomicMax(&words[word], value); });
}

// A block owns a whole open node.
extern "C" __global__ void __launch_bounds__(512)
    study_nodes(Job job, Crown crown, Frontier frontier, Level level) {
    extern __shared__ u64 shared_slabs[];
    Node node = crown.nodes[frontier.open[blockIdx.x].node];
    study_node<true>(job, node, level.surveys + (i64)blockIdx.x * survey_words(job), shared_slabs);
}

// A node of one chunk is searched on the spot. The others add their chunks up in global memory.
extern "C" __global__ void __launch_bounds__(512, SEARCH_BLOCKS)
    search_chunks(Job job, Tier tier, Crown crown, Frontier frontier, Level level, i32 n_tasks) {
    extern __shared__ u64 shared_slabs[];
    u64* slab = LARGE_SPILLS ? tier.spill + (i64)blockIdx.x * tier.slab_words : shared_slabs;
    Team<true> team(tier.tile_draws);
    Histogram<Sum> histogram = histogram_in((Sum*)slab, job, tier, team.draw);
    for (u32 i = blockIdx.x; i < n_tasks; i += gridDim.x) {
        Task task = task_of(crown, frontier, frontier.chunks[i / tier.n_tiles], i % tier.n_tiles);
        Scales scales = scales_of(job, level, task);
        if (scales.pure) continue;
        Window window = window_of(job, tier, level, task, team);
        fill_histogram(job, task.node, task.span, team, task.tile, scales, window, histogram);
        if (task.open.histogram < 0) {
            search_histogram(job, tier, task.node, team, task.tile, scales, window, histogram,
                             &level.choices[tile_number(tier, task)]);
        } else {
            Histogram<u64> whole = spread_histogram(job, tier, level, task, team.draw);
            for_own_cells(team, window.n_slots, histogram.n_planes(), [&](i32 plane, i32 slot) {
                if (histogram.at(plane, slot))
                    atomicAdd(&whole.at(plane, slot), u64(histogram.at(plane, slot)));
            });
        }
        __syncthreads();
    }
}

// A block owns one tile of a node with several chunks.
extern "C" __global__ void __launch_bounds__(256)
    search_spread(Job job, Tier tier, Crown crown, Frontier frontier, Level level) {
    Task task = task_of(crown, frontier, {frontier.spread[blockIdx.x / tier.n_tiles], 0},
                        blockIdx.x % tier.n_tiles);
    Scales scales = scales_of(job, level, task);
    if (scales.pure) return;
    Team<true> team(tier.tile_draws);
    search_histogram(job, tier, task.node, team, task.tile, scales,
                     window_of(job, tier, level, task, team),
                     spread_histogram(job, tier, level, task, team.draw),
                     &level.choices[tile_number(tier, task)]);
}

INLINE const Choice& best_choice(const Tier& tier, const Level& level, i64 open) {
    const Choice *choices = level.choices + open * tier.n_tiles, *best = choices;
    for (i32 tile = 1; tile < tier.n_tiles; ++tile)
        if (beats(choices[tile].candidate, best->candidate)) best = choices + tile;
    return *best;
}

extern "C" __global__ void __launch_bounds__(256)
    partition_chunks(Job job, Tier tier, Crown crown, Frontier frontier, Level level) {
    Task task = task_of(crown, frontier, frontier.chunks[blockIdx.x], 0);
    const Choice& choice = best_choice(tier, level, task.number);
    if (!will_split(choice)) return;
    Test test = test_of(choice);
    Source source = source_of(job, task.node, choice);
    Progress& progress = level.progress[task.number];
    Gap gap = {0, 0};
    for (i32 base = task.span.first; base < task.span.end; base += blockDim.x * PARTITION_ROWS) {
        i32 first = base + warp_id() * 32 * PARTITION_ROWS + lane_id();
        Entry entries[PARTITION_ROWS];
        u32 codes[PARTITION_ROWS], left_lanes[PARTITION_ROWS], right_lanes[PARTITION_ROWS];
        u64 amounts = 0;
#pragma unroll
        for (i32 k = 0; k < PARTITION_ROWS; ++k) {
            i32 i =
                min(first + 32 * k, task.span.end - 1);  // repeating a row leaves the gap as it is
            entries[k] = entry_at(job, task.node.start + i);
            codes[k] = split_code(job, source, test.window.column, entries[k].row, i);
        }
#pragma unroll
        for (i32 k = 0; k < PARTITION_ROWS; ++k) {
            bool left = goes_left(test, codes[k]), real = first + 32 * k < task.span.end;
            narrow_gap(gap, codes[k], left);
            left_lanes[k] = __ballot_sync(ALL_LANES, real && left);
            right_lanes[k] = __ballot_sync(ALL_LANES, real && !left);
            amounts += u64(__popc(right_lanes[k])) << 32 | __popc(left_lanes[k]);
        }
        u64 placed = reserve(&progress.placed, amounts);
        u32 n_left = u32(placed), n_right = u32(placed >> 32);
#pragma unroll
        for (i32 k = 0; k < PARTITION_ROWS; ++k)
            place_entries(job, task.node, entries[k], left_lanes[k], right_lanes[k], n_left,
                          n_right);
    }
    gap = {warp_max(gap.lower), warp_max(gap.not_upper)};
    if (lane_id() == 0) {
        atomicMax(&progress.gap.lower, gap.lower);
        atomicMax(&progress.gap.not_upper, gap.not_upper);
    }
}

// A thread owns an open node, and makes it a split, a leaf, or open for another round of draws.
extern "C" __global__ void settle(Job job, Tier tier, Crown crown, Frontier frontier, Level level,
                                  i32 n_open, Frontier next) {
    if (thread_in_grid() >= n_open) return;
    Task task = task_of(crown, frontier, {i32(thread_in_grid()), 0}, 0);
    const Choice& choice = best_choice(tier, level, task.number);
    i32 number = task.open.node;
    if (will_split(choice)) {
        Progress progress = level.progress[task.number];
        i32 n_left = u32(progress.placed);
        crown.splits[number] = draft_split(job, task.node, choice, n_left, progress.gap);
        crown.n_leaves[number] = 0;
        add_node(job, crown, next, child_of(job, task.node, number, choice, n_left, false));
        add_node(job, crown, next, child_of(job, task.node, number, choice, n_left, true));
    } else if (!SPARSE_TABLE && choice.candidate.merit == NO_CUT &&
               has_more_draws(job, task.open.first_draw) && !scales_of(job, level, task).pure) {
        reopen(next, number, task.node.n_rows, task.open.first_draw + job.max_features);
    }
}
