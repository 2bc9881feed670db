// A counting sort of the rows by their leaves in two trees. Neighbours in that order take much the
// same paths in the other trees too, so a warp's loads fall on few cache lines. A thread owns a
// row.

#include "common/base.cuh"

struct Bins {
    const i32* leaves;  // (2, n_rows)
    u32* arrival;       // how many rows came to the bin before this one
    i32 n_rows;
    i32 first_shift;
    i32 second_shift;
    i32 second_bits;  // of a bin's number, below those that the first tree gives
};

INLINE i32 bin_of(const Bins& bins, i64 row) {
    return bins.leaves[row] >> bins.first_shift << bins.second_bits |
           bins.leaves[bins.n_rows + row] >> bins.second_shift;
}

extern "C" __global__ void count_bins(Bins bins, u32* counts) {
    i64 row = thread_in_grid();
    i32 bin = row < bins.n_rows ? bin_of(bins, row) : -1;
    u32 peers = __match_any_sync(ALL_LANES, bin);
    i32 leader = __ffs(peers) - 1;
    u32 before = lane_id() == leader && bin >= 0 ? atomicAdd(&counts[bin], u32(__popc(peers))) : 0;
    before = __shfl_sync(ALL_LANES, before, leader) + __popc(peers & lanes_below());
    if (bin >= 0) bins.arrival[row] = before;
}

// `ends` is the running sum of the counts.
extern "C" __global__ void order_by_bin(Bins bins, const u32* ends, u32* order) {
    i64 row = thread_in_grid();
    if (row < bins.n_rows) order[ends[bin_of(bins, row)] - 1 - bins.arrival[row]] = row;
}
