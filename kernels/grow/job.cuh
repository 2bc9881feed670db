// What the growth kernels know about a fit. The macros come from engines/cuda/grow/variant.py, so
// data that needs no missing values, categories or weights compiles to code without them.
//
// Macros: CATEGORIES, CODE, ENTRY, MANY_OUTPUTS, MONOTONIC, MULTIWAY, ORDERS, REAL_WEIGHTS, SUM,
// TARGET.

#include "common/random.cuh"
#include "sparse/sparse_rows.cuh"

using Code = CODE;
using Target = TARGET;
using Sum = SUM;  // u32 where the host has shown that no histogram cell can overflow, else u64
constexpr bool WIDE = sizeof(Sum) == 8;
constexpr bool LONE_SEARCH = CATEGORIES || MONOTONIC;  // a warp may have to search one column alone
constexpr i32 NO_COLUMN = -1;

// One distinct row of one tree. Its count and target travel with it, so they are read coalesced.
struct __align__(8) ShortEntry {
    u32 row;
    u16 target;
    u16 count;
};

struct __align__(16) LongEntry {
    u32 row;
    u32 count;
    f64 target;
};

// A class leaves room for a real weight, which no node then has to gather.
struct __align__(16) WeighedEntry {
    u32 row;
    u32 target;
    f64 count;  // times its factor
};

using Entry = ENTRY;
constexpr bool WEIGHED_ENTRIES = sizeof(Entry::count) == sizeof(f64);

// As in gpuforest/engines/problem.py. Order i is the column numbered n_columns + i.
struct Order {
    i64 column;
    i64 n_codes;
    i64 mask;
    i64 by_chance;
    i64 first_place;
    i64 thinness;
};

// The Ordering of the fit, and the TreeOrders of the batch.
struct Orders {
    const Order* orders;
    const i32* choice_start;
    const i32* choices;
    const u32* row_numbers;
    const u64* keys;
    const u32* multipliers;
    const u8* places;
    i64 n_places;  // of one tree and fold
    i64 n_orders;
};

// A column's extreme codes. Each field is a maximum, so zeroed memory is an empty range.
struct Range {
    u32 not_low;  // minus the lowest code that is not missing
    u32 high;
    u32 has_missing;
};

// A place in a hash table of columns.
struct Pigeonhole {
    u32 key;     // the column + 1, or 0 if the hole is free
    u32 number;  // at first of the column's cells, and then of its FoundColumn
};

// A drawn column of a sparse table, of which a node stores some cells.
struct FoundColumn {
    i32 column;
    u32 zero;  // the code of the node's other rows, or 0 if there are none
    u32 first;
    u32 end;
    Range range;
};

struct FoundCell {
    i32 position;  // in the node
    u32 code;
};

// The SparseCodes, and lists with room for every stored cell of the batch (sparse_search.cuh).
struct SparseTable {
    SparseRows rows;
    const i32* codes;
    const i32* zeros;
    Pigeonhole* holes;  // two for each cell
    FoundColumn* found_columns;
    FoundCell* found_cells;
    u64* n_reserved;
};

struct Job {
    Orders orders;
    SparseTable sparse;   // in place of the next two
    const Code* codes;    // (n_rows, row_stride)
    const Code* columns;  // the same as (n_columns, n_rows), for nodes above dense_rows
    const f64* values;
    const i64* value_start;
    const i32* n_levels;
    const i8* monotonic;
    const Target* targets;  // (n_rows, n_outputs)
    const f64* factors;     // real weights: row r of tree t is at t * factor_stride + r
    const f64* root_weight;
    f64* lookup;      // what the objective has tabulated, if it does
    Entry* entries;   // two halves of n_entries; a split moves a node's rows to the other half
    Code* staged;     // the drawn codes of nodes above stage_rows: staged_draws for each entry
    u32* level_sets;  // (n_entries, SET_WORDS): a split's set lies at its right child's first entry
    u64 seed;
    f64 min_weight_fraction;
    f64 min_decrease;
    i64 factor_stride;
    u32 n_entries;
    u32 row_stride;
    u32 n_lookup;
    i32 first_tree;
    i32 n_rows;
    i32 n_columns;
    i32 n_outputs;
    i32 n_channels;
    i32 max_features;
    i32 tree_features;
    i32 max_depth;
    i32 min_rows_to_split;
    i32 min_rows_in_leaf;  // 0 if any side that has rows will do
    u32 min_share;         // of a node's rows on each side, in units of 2^-32
    i32 coarse_buckets;    // in nodes of up to COARSE_ROWS
    i32 fine_buckets;
    i32 dense_rows;
    i32 stage_rows;
    i32 staged_draws;
};

struct __align__(16) Node {
    u64 key;
    u32 start;  // in job.entries, either half
    i32 n_rows;
    i32 depth;
    i32 tree;        // within the batch
    i32 parent;      // 2 * its number + 1 for a right child; -1 at a root
    i32 run_column;  // the column of the multiway split that this node continues, or -1
    f64 floor;       // monotonic bounds
    f64 ceiling;
};

INLINE i32 n_outputs(const Job& job) { return MANY_OUTPUTS ? job.n_outputs : 1; }

INLINE u32 in_first_half(const Job& job, u32 position) {
    return min(position, position - job.n_entries);
}

INLINE u32 in_other_half(const Job& job, u32 position) {
    return position < job.n_entries ? position + job.n_entries : position - job.n_entries;
}

// One wide load, where copying the struct would read each field apart.
INLINE auto words_at(const Job& job, u32 position) {
    if constexpr (sizeof(Entry) == 8) return *(const uint2*)(job.entries + position);
    else return *(const uint4*)(job.entries + position);
}

INLINE void unpack(uint2 words, ShortEntry& entry) {
    entry = {words.x, u16(words.y), u16(words.y >> 16)};
}

template <class EntryOf16Bytes>
INLINE void unpack(uint4 words, EntryOf16Bytes& entry) {
    entry = {words.x, words.y, from_bits(u64(words.w) << 32 | words.z)};
}

template <class Words>
INLINE Entry entry_of(Words words) {
    Entry entry;
    unpack(words, entry);
    return entry;
}

INLINE Entry entry_at(const Job& job, u32 position) { return entry_of(words_at(job, position)); }

INLINE f64 factor_of(const Job& job, i32 tree, u32 row) {
    return job.factors[tree * job.factor_stride + row];
}

INLINE f64 weight_of(const Job& job, i32 tree, const Entry& entry) {
    if (!REAL_WEIGHTS || WEIGHED_ENTRIES) return entry.count;
    return entry.count * factor_of(job, tree, entry.row);
}

INLINE bool continues_run(const Node& node) { return MULTIWAY && node.run_column >= 0; }

// Whether depth or size make the node a leaf. Purity takes a survey.
INLINE bool must_stop(const Job& job, const Node& node) {
    if (continues_run(node)) return false;
    return node.depth >= job.max_depth || node.n_rows < job.min_rows_to_split;
}

INLINE bool is_categorical(const Job& job, i32 column) {
    return CATEGORIES && job.n_levels[column];
}

INLINE bool is_order(const Job& job, i32 column) { return ORDERS && column >= job.n_columns; }

// Whether the node has too few rows to search this span of a column's codes.
INLINE bool is_thin(const Job& job, const Node& node, i32 column, u32 low, u32 high) {
    if (!is_order(job, column)) return false;
    i64 thinness = job.orders.orders[column - job.n_columns].thinness;
    return i64(node.n_rows) * node.n_rows < thinness * (high - low);
}

INLINE u64 chance_of(const Node& node, i32 column) {
    return derive(node.key, NODE_CHANCES + column);
}

INLINE u64 columns_key(const Job& job, const Node& node) {
    return derive(derive(job.seed, job.first_tree + node.tree), TREE_COLUMNS);
}

// A column of the table, or the order of it that the node searches.
INLINE i32 searched_as(const Job& job, const Node& node, i32 column) {
    if (!ORDERS) return column;
    i32 first = job.orders.choice_start[column], end = job.orders.choice_start[column + 1];
    return job.orders.choices[first + __umulhi(chance_of(node, column) >> 32, end - first)];
}

// The column of draw `draw` in the round that began at `first_draw`, or none past the round's end.
INLINE i32 drawn_column(const Job& job, const Node& node, i32 first_draw, i32 draw) {
    if (continues_run(node)) return draw == 0 ? node.run_column : NO_COLUMN;
    i32 column = first_draw + draw;
    if (draw >= job.max_features || column >= job.tree_features) return NO_COLUMN;
    if (job.max_features < job.tree_features) column = permute(node.key, column, job.tree_features);
    if (job.tree_features < job.n_columns)
        column = permute(columns_key(job, node), column, job.n_columns);
    return searched_as(job, node, column);
}
