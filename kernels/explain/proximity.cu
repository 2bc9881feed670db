// Counting the leaves that rows share. A block owns one row at a time. Twin of
// engines/cpu/explain/proximity.py.

#include "common/visits.cuh"

struct Residents {
    const i64* start;
    const i32* rows;
    i32 n_rows;
};

// Call meet(other) for each resident of each of the row's leaves. Eight lanes own a tree, as most
// leaves are small.
template <class Meet>
INLINE void for_leaf_mates(const Visited& visits, const Residents& residents, i64 row, Meet meet) {
    for (i32 tree = threadIdx.x / 8; tree < visits.n_trees; tree += blockDim.x / 8) {
        i64 leaf = leaf_of(visits, tree, row);
        for (i64 i = residents.start[leaf] + threadIdx.x % 8, end = residents.start[leaf + 1];
             i < end; i += 8)
            meet(residents.rows[i]);
    }
}

extern "C" __global__ void count_shared_leaves(Visited visits, Residents residents, i32* counts) {
    i32* own = counts + i64(blockIdx.x) * residents.n_rows;
    for_leaf_mates(visits, residents, blockIdx.x, [&](i32 other) { atomicAdd(&own[other], 1); });
}

// Return a bound that `n_wanted` of the distinct keys reach, or 0 if there are no more than that.
INLINE i64 selection_bound(const i64* keys, i32 n_keys, i32 n_wanted, i64 high) {
    i64 low = 0;
    for (i32 n_reaching = n_keys; n_reaching > n_wanted;) {
        i64 middle = (low + high) / 2;
        i32 n = 0;
        for (i32 first = 0; first < n_keys; first += blockDim.x) {
            i32 i = first + threadIdx.x;
            n += __syncthreads_count(i < n_keys && keys[i] >= middle);
        }
        if (n >= n_wanted) low = middle, n_reaching = n;
        else high = middle;
    }
    return low;
}

// Each block has a row of `all_counts`, which it leaves at zero, and one of `all_keys`.
// Row i does not count resident first_self + i. `nearest` starts at zero.
extern "C" __global__ void find_nearest(Visited visits, Residents residents, i64 first_self,
                                        i32 n_wanted, i32* all_counts, i64* all_keys,
                                        i64* nearest) {
    __shared__ i32 n_met, n_kept;
    i64 n_others = residents.n_rows;
    i32* counts = all_counts + blockIdx.x * n_others;
    i64* keys = all_keys + blockIdx.x * n_others;
    for (i64 row = blockIdx.x; row < visits.n_rows; row += gridDim.x) {
        if (threadIdx.x == 0) n_met = n_kept = 0;
        __syncthreads();
        for_leaf_mates(visits, residents, row, [&](i32 other) {
            if (other != first_self + row && atomicAdd(&counts[other], 1) == 0)
                keys[atomicAdd(&n_met, 1)] = other;
        });
        __syncthreads();
        i32 n_keys = n_met;
        for (i32 i = threadIdx.x; i < n_keys; i += blockDim.x)
            keys[i] = atomicExch(&counts[keys[i]], 0) * n_others + (n_others - 1 - keys[i]);
        i64 bound = selection_bound(keys, n_keys, n_wanted, (visits.n_trees + 1) * n_others);
        for (i32 i = threadIdx.x; i < n_keys; i += blockDim.x)
            if (keys[i] >= bound) nearest[row * n_wanted + atomicAdd(&n_kept, 1)] = keys[i];
        __syncthreads();
    }
}
