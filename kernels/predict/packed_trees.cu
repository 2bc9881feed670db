// A faster form of a numeric forest, for float32 rows. Splits take half the bytes and have integer
// thresholds. Each tree's top levels are also laid out as a complete heap, in which a level's
// splits share cache lines and a step needs no bookkeeping.

#include "predict/find_leaves.cu"

struct __align__(8) PackedSplit {
    u32 last_left;  // a value_key
    u32 fields;  // left_splits + 1, then column_bits bits of column, then whether missing values go
                 // left
};

// A place in a packed tree: the subtree of splits split..end-1, and its first leaf.
struct __align__(16) Walk {
    u32 split;
    u32 end;
    i32 leaf;
    i32 unused;
};

struct Packed {
    PackedSplit* splits;  // of the whole forest
    PackedSplit* heaps;   // (tree, 2^heap_levels), with the root at 1
    Walk* exits;          // (tree, 2^heap_levels): where each way through the heap goes on
    i32 heap_levels;
    i32 column_bits;
};

// The key of the largest float32 that is at most t.
INLINE u32 key_at_most(f64 t) {
    if (fabs(t) >= 0x1p-126) return value_key(f32(t)) - (f32(t) > t);
    i32 steps = i32(floor(t * 0x1p149));
    return value_key(__uint_as_float(steps < 0 ? 0x80000000u | -steps : steps));
}

INLINE PackedSplit pack(const Split& split, u32 left_leaves, i32 column_bits) {
    u32 fields = left_leaves << column_bits | (split.test & COLUMN_MASK);
    return {key_at_most(split.threshold), fields << 1 | bool(split.test & MISSING_LEFT)};
}

// A thread owns a split.
extern "C" __global__ void pack_splits(Trees trees, Packed packed) {
    i64 i = thread_in_grid();
    if (i >= trees.split_start[trees.n_trees]) return;
    Split split = read_split(trees.splits + i);
    packed.splits[i] = pack(split, split.left_splits + 1, packed.column_bits);
}

// A thread owns a node of a heap or an exit, whose number spells the way from the root.
// Below a leaf, both ways lead to that leaf.
extern "C" __global__ void pack_heaps(Trees trees, Packed packed) {
    i64 tree = thread_in_grid() >> (packed.heap_levels + 1), first = tree << packed.heap_levels;
    u32 width = 1u << packed.heap_levels, node = thread_in_grid() & (2 * width - 1);
    if (tree >= trees.n_trees || node == 0) return;
    const Split* splits = trees.splits + trees.split_start[tree];
    Cursor at = root_of(trees, tree);
    for (i32 bit = bit_length(node) - 2; bit >= 0 && at.size; --bit)
        at = descend(at, read_split(splits + at.split), !(node >> bit & 1));
    u32 split = trees.split_start[tree] + at.split;
    if (node >= width)
        packed.exits[first + node - width] = {split, split + at.size, i32(at.leaf), 0};
    else
        packed.heaps[first + node] =
            at.size ? pack(read_split(splits + at.split), 0, packed.column_bits)
                    : PackedSplit{0, 0};
}

constexpr i32 WALKS =
    2;  // trees that a thread walks in step, to hide one load's latency behind the other

// A row in shared memory, as value_keys. The key of a missing value is 0.
template <bool ANY_MISSING>
struct StagedRow {
    const char* keys;
    i32 half_step;  // half the bytes between two columns

    // `twice_column` is the fields' column, where it stands.
    INLINE bool goes_left(uint2 test, i32 twice_column) const {
        u32 key = *(const u32*)(keys + twice_column * half_step);
        return ANY_MISSING && key == 0 ? test.y & 1 : key <= test.x;
    }
};

template <class Row>
INLINE void walk_heaps(const Packed& packed, const Row& row, const i32 (&trees)[WALKS],
                       Walk (&walks)[WALKS]) {
    const uint2* heaps[WALKS];
    u32 nodes[WALKS];
#pragma unroll
    for (i32 k = 0; k < WALKS; ++k)
        heaps[k] = (const uint2*)packed.heaps + ((i64)trees[k] << packed.heap_levels), nodes[k] = 1;
#pragma unroll 2
    for (i32 level = 0; level < packed.heap_levels; ++level) {
        uint2 tests[WALKS];
#pragma unroll
        for (i32 k = 0; k < WALKS; ++k) tests[k] = __ldg(heaps[k] + nodes[k]);
#pragma unroll
        for (i32 k = 0; k < WALKS; ++k)
            nodes[k] = 2 * nodes[k] + !row.goes_left(tests[k], tests[k].y & ~1u);
    }
#pragma unroll
    for (i32 k = 0; k < WALKS; ++k) {
        uint4 exit = __ldg((const uint4*)packed.exits +
                           ((i64)(trees[k] - 1) * (1 << packed.heap_levels) + nodes[k]));
        walks[k] = {exit.x, exit.y, i32(exit.z), 0};
    }
}

// A finished walk stays as it is, whatever split it last read.
template <class Row>
INLINE void walk_on(const Packed& packed, const Row& row, Walk (&walks)[WALKS]) {
    uint2 tests[WALKS] = {};
    while (walks[0].split != walks[0].end || walks[1].split != walks[1].end) {
#pragma unroll
        for (i32 k = 0; k < WALKS; ++k)
            if (walks[k].split != walks[k].end)
                tests[k] = __ldg((const uint2*)packed.splits + walks[k].split);
#pragma unroll
        for (i32 k = 0; k < WALKS; ++k) {
            Walk& at = walks[k];
            u32 right = min(at.split + (tests[k].y >> (packed.column_bits + 1)), at.end);
            if (row.goes_left(tests[k], tests[k].y & ((2u << packed.column_bits) - 2)))
                at.split = min(at.split + 1, right), at.end = right;
            else at.leaf += right - at.split, at.split = right;
        }
    }
}

template <class Row>
INLINE void walk_packed(const Trees& trees, const Packed& packed, const Visits& visits,
                        const Walker& walker, Row row) {
    i32 place = walker.tile_start + walker.seat;
    for (i32 first = walker.first_tree; first < walker.end_tree;
         first += WALKS * walker.tree_step) {
        // With only one tree left, both walks take it.
        i32 second = first + walker.tree_step < walker.end_tree ? first + walker.tree_step : first;
        Walk walks[WALKS];
        walk_heaps(packed, row, {trees.first_tree + first, trees.first_tree + second}, walks);
        if (skips(visits, first, place)) walks[0] = {0, 0, SKIPPED, 0};
        if (skips(visits, second, place)) walks[1] = {0, 0, SKIPPED, 0};
        walk_on(packed, row, walks);
        __stcs(&visits.leaves[first * visits.leaves_stride + place], walks[0].leaf);
        __stcs(&visits.leaves[second * visits.leaves_stride + place], walks[1].leaf);
    }
}

// As find_leaves.
extern "C" __global__ void __launch_bounds__(1024, 2)
    find_packed_leaves(Rows x, Trees trees, Tiling tiling, Visits visits, Packed packed) {
    extern __shared__ u64 shared_slabs[];
    Walker walker = walker_of(trees, tiling, visits);
    bool missing = false;
    auto store = [&](bool wanted, i32 index, Value value) {
        u32 key = value_key(value);
        missing |= key == 0;
        if (wanted) ((u32*)shared_slabs)[index] = key;
    };
    if (tiling.by_fours) stage_tile<16 / sizeof(Value)>(x, tiling, visits, walker, store);
    else stage_tile<1>(x, tiling, visits, walker, store);
    missing = __syncthreads_or(missing);
    if (walker.seat >= walker.tile_rows) return;
    const char* keys = (const char*)shared_slabs + 4 * walker.seat;
    if (missing)
        walk_packed(trees, packed, visits, walker, StagedRow<true>{keys, 2 * tiling.column_step});
    else walk_packed(trees, packed, visits, walker, StagedRow<false>{keys, 2 * tiling.column_step});
}
