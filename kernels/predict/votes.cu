// Adding up the leaves that find_leaves.cu found, in tree order, so that the sums have the CPU
// engine's bits.

#include "predict/find_leaves.cu"

constexpr i32 TREES_IN_FLIGHT = 8;

// Call add(fetch(leaf)) for the row's leaves in tree order, fetching several before adding any.
template <class Fetch, class Add>
INLINE void for_leaves_of(const Trees& trees, const Visits& visits, i64 place, Fetch fetch,
                          Add add) {
    for (i32 first = 0; first < trees.n_trees; first += TREES_IN_FLIGHT) {
        i32 leaves[TREES_IN_FLIGHT];
        decltype(fetch(0)) fetched[TREES_IN_FLIGHT] = {};
#pragma unroll
        for (i32 k = 0; k < TREES_IN_FLIGHT; ++k)
            leaves[k] = first + k < trees.n_trees
                            ? visits.leaves[(first + k) * visits.leaves_stride + place]
                            : SKIPPED;
#pragma unroll
        for (i32 k = 0; k < TREES_IN_FLIGHT; ++k)
            if (leaves[k] != SKIPPED) fetched[k] = fetch(first_leaf(trees, first + k) + leaves[k]);
#pragma unroll
        for (i32 k = 0; k < TREES_IN_FLIGHT; ++k)
            if (leaves[k] != SKIPPED) add(fetched[k]);
    }
}

// A thread owns one column of one row's sums.
extern "C" __global__ void add_values(Trees trees, Visits visits, const f64* table, i32 width,
                                      const f64* centre, f64* sums) {
    i64 place = thread_in_grid() / width, column = thread_in_grid() % width;
    if (place >= visits.n_rows) return;
    i64 row = row_at(visits, place), cell = row * width + column;
    f64* own = sums + (centre ? 2 : 1) * row * width + column;
    f64 sum = own[0], squares = centre ? own[width] : 0.0, middle = centre ? centre[cell] : 0.0;
    for_leaves_of(
        trees, visits, place, [&](i64 leaf) { return table[leaf * width + column]; },
        [&](f64 value) {
            sum += value;
            if (centre) squares += (value - middle) * (value - middle);
        });
    own[0] = sum;
    if (centre) own[width] = squares;
}

struct Shares {
    const i32* label;
    const i64* start;
    const i32* column;
    const f64* share;
    i32 width;
};

// Write the table out in full, into zeroed memory. A thread owns a leaf.
extern "C" __global__ void spread_shares(Shares table, i64 n_leaves, f64* dense) {
    i64 leaf = thread_in_grid();
    if (leaf >= n_leaves) return;
    i32 label = table.label[leaf];
    if (label >= 0) dense[leaf * table.width + label] = 1.0;
    else
        for (i64 i = table.start[~label]; i < table.start[~label + 1]; ++i)
            dense[leaf * table.width + table.column[i]] = table.share[i];
}

// A thread owns a row. With `staged`, its sums are in shared memory meanwhile.
extern "C" __global__ void add_shares(Trees trees, Visits visits, Shares table, i32 staged,
                                      f64* sums) {
    extern __shared__ u64 shared_slabs[];
    i64 place = thread_in_grid();
    if (place >= visits.n_rows) return;
    f64 *home = sums + row_at(visits, place) * table.width,
        *own = staged ? (f64*)shared_slabs + threadIdx.x : home;
    i32 stride = staged ? blockDim.x : 1;
    for (i32 column = 0; staged && column < table.width; ++column)
        own[column * stride] = home[column];
    for_leaves_of(
        trees, visits, place, [&](i64 leaf) { return table.label[leaf]; },
        [&](i32 label) {
            if (label >= 0) own[label * stride] += 1.0;
            else
                for (i64 i = table.start[~label], end = table.start[~label + 1]; i < end; ++i)
                    own[table.column[i] * stride] += table.share[i];
        });
    for (i32 column = 0; staged && column < table.width; ++column)
        home[column] = own[column * stride];
}
