// Finding a row's nearest in a Directory, best block first. A warp owns a row, and a lane one part
// of each open block, or 16 rows of a page. Twin of engines/cpu/explain/directory.py.

#include "common/visits.cuh"

constexpr i32 MOST_LEVELS = 5;  // for 2^30 rows
constexpr i32 LANE_ROWS = 16;   // of a page

struct Directory {
    const i64* tops;
    const u32* masks;
    const i64* firsts;
    const u32* bits;
    const i32* ties;
    const i64* level_start;
    i32 n_rows;
};

// No resident of this lane's part shares more leaves with the row than the part as a whole does.
INLINE u64 bound_part(const Directory& directory, const i64* entries, i32 n_trees, i32 level,
                      i64 block) {
    i32 shared = 0;
    for (i32 first = 0; first < n_trees; first += 32) {
        i32 tree = first + lane_id();
        u32 mask = tree < n_trees ? directory.masks[entries[tree]] : 0;
        for (i32 lane = 0; lane < min(n_trees - first, 32); ++lane)
            shared += __shfl_sync(ALL_LANES, mask, lane) >> lane_id() & 1;
    }
    i32 tie = directory.ties[directory.level_start[level] + 32 * block + lane_id()];
    return shared ? u64(shared) * directory.n_rows + tie : 0;
}

// Write the entries of one part after those of its block. A lane reads only what it wrote itself.
INLINE void open_part(const Directory& directory, i64* entries, i32 n_trees, i32 part) {
    for (i32 tree = lane_id(); tree < n_trees; tree += 32) {
        u32 mask = directory.masks[entries[tree]];
        i64 below = directory.firsts[entries[tree]] + __popc(mask & ((1u << part) - 1));
        entries[n_trees + tree] = mask >> part & 1 ? below : 0;
    }
}

// Return the heap's new lowest key.
INLINE i64 replace_lowest(i64* heap, i32 n, i64 key) {
    i32 place = 0;
    for (i32 child = 1; child < n; place = child, child = 2 * child + 1) {
        child += child + 1 < n && heap[child + 1] < heap[child];
        if (heap[child] >= key) break;
        heap[place] = heap[child];
    }
    heap[place] = key;
    return heap[0];
}

// Offer the page's rows to the heap, and return its new lowest key.
INLINE i64 search_page(const Directory& directory, const i64* entries, i32 n_trees, const i32* ties,
                       i64 own_tie, i64* heap, i32 n_wanted, i64 lowest) {
    i32 shared[LANE_ROWS] = {};
    for (i32 first = 0; first < n_trees; first += 32) {
        i64 own = first + lane_id() < n_trees ? entries[first + lane_id()] : 0;
        for (u32 lanes = __ballot_sync(ALL_LANES, own != 0); lanes; lanes &= lanes - 1) {
            i64 entry = __shfl_sync(ALL_LANES, own, __ffs(lanes) - 1);
            u32 bits = directory.bits[entry * 16 + lane_id() / 2] >> lane_id() % 2 * LANE_ROWS;
#pragma unroll
            for (i32 i = 0; i < LANE_ROWS; ++i) shared[i] += bits >> i & 1;
        }
    }
#pragma unroll
    for (i32 i = 0; i < LANE_ROWS; ++i) {
        i32 tie = ties[lane_id() * LANE_ROWS + i];
        i64 key = shared[i] && tie != own_tie ? i64(shared[i]) * directory.n_rows + tie : 0;
        for (u32 lanes; (lanes = __ballot_sync(ALL_LANES, key > lowest));) {
            i64 offered = __shfl_sync(ALL_LANES, key, __ffs(lanes) - 1);
            if (key == offered) key = 0;
            if (lane_id() == 0) lowest = replace_lowest(heap, n_wanted, offered);
            lowest = __shfl_sync(ALL_LANES, lowest, 0);
        }
    }
    return lowest;
}

// Each row has (n_levels + 1) * n_trees of `all_entries`. Row i leaves out resident first_self + i.
// `nearest` starts at zero.
extern "C" __global__ void look_up_nearest(Visited visits, Directory directory, i32 n_levels,
                                           i64 first_self, i32 n_wanted, i64* all_entries,
                                           i64* nearest) {
    i64 row = thread_in_grid() / 32, block = 0, lowest = 0;
    if (row >= visits.n_rows) return;
    i32 n_trees = visits.n_trees;
    i64 *entries = all_entries + row * (n_levels + 1) * n_trees, *heap = nearest + row * n_wanted;
    for (i32 tree = lane_id(); tree < n_trees; tree += 32)
        entries[tree] = directory.tops[leaf_of(visits, tree, row)];
    u64 bounds[MOST_LEVELS];
    bounds[0] = bound_part(directory, entries, n_trees, 0, block);
    for (i32 level = 0; level >= 0;) {
        u64 best = warp_max(bounds[level] << 5 | lane_id());
        i64 key = best >> 5;
        i32 part = best & 31;
        if (lane_id() == part) bounds[level] = 0;
        if (key <= lowest) {
            --level, block /= 32;
            continue;
        }
        open_part(directory, entries + level * n_trees, n_trees, part);
        i64 *below = entries + (level + 1) * n_trees, next = 32 * block + part;
        if (level + 1 < n_levels) {
            ++level, block = next;
            bounds[level] = bound_part(directory, below, n_trees, level, block);
        } else {
            const i32* ties =
                directory.ties + directory.level_start[n_levels] + next * 32 * LANE_ROWS;
            i64 own_tie = directory.n_rows - 1 - (first_self + row);
            lowest = search_page(directory, below, n_trees, ties, own_tie, heap, n_wanted, lowest);
        }
    }
}
