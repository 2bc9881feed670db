// The error of summed votes. A thread owns a row, and a warp writes the total of its 32 rows.
// Twin of engines/cpu/predict/errors.py.

#include "common/leaf_table.cuh"
#include "common/visits.cuh"

struct Votes {
    f64* sums;
    i32* n_trees;
    i32 width;
    i32 n_rows;
};

struct Truth {
    const f64* amounts;  // null in a classifier
    const i32* classes;
    const i32* class_start;
    const f64* weights;  // null if all are 1
    i32 n_outputs;
};

// Neighbours first, then pairs of neighbours, and so on: the order of the CPU engine.
INLINE f64 pairwise_sum(f64 x) {
#pragma unroll
    for (i32 gap = 1; gap < 32; gap *= 2) x += __shfl_xor_sync(ALL_LANES, x, gap);
    return x;
}

template <class ValueOf>
INLINE i32 first_highest(i32 first, i32 end, ValueOf value_of) {
    i32 leader = first;
    f64 highest = value_of(first);
    for (i32 column = first + 1; column < end; ++column) {
        f64 value = value_of(column);
        if (value > highest) leader = column, highest = value;
    }
    return leader;
}

// The squared error summed over the outputs, or 1 if any class is wrong.
template <class SumOf>
INLINE f64 row_error(const Truth& truth, i32 width, i64 row, f64 n_trees, SumOf sum_of) {
    f64 error = 0.0;
    for (i32 output = 0; output < truth.n_outputs; ++output) {
        i64 cell = row * truth.n_outputs + output;
        if (truth.amounts) {
            f64 miss = sum_of(output) / n_trees - truth.amounts[cell];
            error += miss * miss;
            continue;
        }
        i32 n_classes = truth.class_start[truth.n_outputs];
        f64 smoothing = width > n_classes ? sum_of(n_classes + output) : 0.0;
        auto share_of = [&](i32 column) { return (sum_of(column) + smoothing) / n_trees; };
        if (first_highest(truth.class_start[output], truth.class_start[output + 1], share_of) !=
            truth.classes[cell])
            error = 1.0;
    }
    return error;
}

// Add the trees' votes in order. After each, write (error, rows with a vote) by (warp, tree).
extern "C" __global__ void trace_errors(Visited visits, LeafTable table, Votes votes, Truth truth,
                                        f64* totals) {
    i64 row = thread_in_grid(), group = row / 32;
    if (group * 32 >= votes.n_rows) return;
    bool is_row = row < votes.n_rows;
    f64* sums = votes.sums + (is_row ? row : 0) * votes.width;
    auto sum_of = [&](i32 column) { return sums[column]; };
    // Sums only rise, so one output's leader can be followed without a search.
    i32 n_followed = !truth.amounts && truth.n_outputs == 1 ? truth.class_start[1] : 0;
    i32 leader = is_row && n_followed ? first_highest(0, n_followed, sum_of) : 0;
    i32 n_trees = is_row ? votes.n_trees[row] : 0;
    auto current_error = [&] {
        return n_followed ? f64(leader != truth.classes[row])
                          : row_error(truth, votes.width, row, n_trees, sum_of);
    };
    f64 error = n_trees ? current_error() : 0.0;
    i64 next = is_row ? leaf_of(visits, 0, row) : -1;
    for (i32 tree = 0; tree < visits.n_trees; ++tree) {
        i64 leaf = next;
        if (is_row && tree + 1 < visits.n_trees) next = leaf_of(visits, tree + 1, row);
        if (leaf >= 0) {
            if (table.values)
                for (i32 column = 0; column < table.width; ++column)
                    sums[column] += table.values[leaf * table.width + column];
            else
                for_shares_of(table, table.label[leaf], [&](i32 column, f64 share) {
                    f64 highest = sums[leader], sum = sums[column] += share;
                    if (column < n_followed &&
                        (sum > highest || (sum == highest && column < leader)))
                        leader = column;
                });
            ++n_trees;
            error = current_error();
        }
        f64 total =
            n_followed ? f64(__popc(__ballot_sync(ALL_LANES, error > 0))) : pairwise_sum(error);
        f64 n_scored = __popc(__ballot_sync(ALL_LANES, n_trees > 0));
        if (lane_id() < 2)
            totals[(group * visits.n_trees + tree) * 2 + lane_id()] = lane_id() ? n_scored : total;
    }
    if (is_row) votes.n_trees[row] = n_trees;
}

// Write the error by (warp, variant). `changes`, by (variant, column, row), is added to the sums,
// or is null.
extern "C" __global__ void sum_errors(Votes votes, Truth truth, const f64* changes, i32 n_variants,
                                      i32 row_blocks, f64* totals) {
    i64 variant = blockIdx.x / row_blocks,
        row = i64(blockIdx.x % row_blocks) * blockDim.x + threadIdx.x, group = row / 32;
    if (group * 32 >= votes.n_rows) return;
    f64 error = 0.0;
    if (row < votes.n_rows && votes.n_trees[row]) {
        error = row_error(truth, votes.width, row, votes.n_trees[row], [&](i32 column) {
            return votes.sums[row * votes.width + column] +
                   (changes ? changes[(variant * votes.width + column) * votes.n_rows + row] : 0.0);
        });
        if (truth.weights) error *= truth.weights[row];
    }
    error = pairwise_sum(error);
    if (lane_id() == 0) totals[group * n_variants + variant] = error;
}
