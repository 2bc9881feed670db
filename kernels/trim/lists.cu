// Merging the leaves' lists of means or classes up finished trees, for the splits' gains or for new
// leaves. Twin of engines/cpu/trim/sweeps.py.

#include "trim/links.cuh"

constexpr u64 LEAST_EXPONENT = 23;  // of a tree's unit, as a float64 stores it: 2^-1000

// A split's list replaces its left child's, by way of the same places in the spare arrays.
struct Lists {
    i64* begins;  // by node
    i64* lengths;
    i32* column;  // null if every list has every column
    f64* value;
    i32* spare_column;
    f64* spare_value;
};

// Give split i the list of join(value of one, value of other) for each column that either has.
template <class Join>
INLINE void merge(const Lists& lists, i64 i, i64 one, i64 other, Join join) {
    i64 a = lists.begins[one], b = lists.begins[other], begin = min(a, b), length = 0;
    i64 end_a = a + lists.lengths[one], end_b = b + lists.lengths[other];
    for (; !lists.column && a < end_a; ++a, ++b)
        lists.value[begin + length++] = join(lists.value[a], lists.value[b]);
    for (; a < end_a || b < end_b; ++length) {
        u32 column_a = a < end_a ? lists.column[a] : NO_U32;
        u32 column_b = b < end_b ? lists.column[b] : NO_U32;
        f64 x = column_a <= column_b ? lists.value[a++] : 0.0;
        f64 y = column_b <= column_a ? lists.value[b++] : 0.0;
        lists.spare_column[begin + length] = min(column_a, column_b);
        lists.spare_value[begin + length] = join(x, y);
    }
    for (i64 j = begin; lists.column && j < begin + length; ++j)
        lists.column[j] = lists.spare_column[j], lists.value[j] = lists.spare_value[j];
    lists.begins[i] = begin, lists.lengths[i] = length;
}

extern "C" __global__ void __launch_bounds__(1024)
    add_lists(Links links, Lists lists, const u8* keep) {
    sweep<true>(links, [&](i64 i) {
        if (!keep[i])
            merge(lists, i, links.left[i], links.right[i], [](f64 x, f64 y) { return x + y; });
    });
}

// Divide the tree's values by the power of two above the largest, and return that.
INLINE f64 rescale(const Links& links, const Lists& lists) {
    i64 leaf = links.n_splits + blockIdx.x, last = leaf + end_split(links);
    i64 first = lists.begins[leaf + first_split(links)] + threadIdx.x;
    i64 end = lists.begins[last] + lists.lengths[last];
    u64 exponent = 0;
    for (i64 i = first; i < end; i += blockDim.x)
        exponent = max(exponent, to_bits(lists.value[i]) >> 52 & 0x7FF);
    f64 unit = from_bits(max(block_max(exponent) + 1, LEAST_EXPONENT) << 52), factor = 1 / unit;
    for (i64 i = first; i < end; i += blockDim.x) lists.value[i] *= factor;
    __syncthreads();
    return unit;
}

// What a unit of weight with mean `part` gains by leaving a node with mean `whole`.
INLINE f64 divergence(f64 part, f64 whole, bool logarithmic) {
    if (!logarithmic) return (part - whole) * (part - whole);
    if (part <= whole * 1e-300 || whole == 0) return whole;
    f64 ratio = part / whole;
    return whole * fmax(ratio * own_log(ratio) - (ratio - 1), 0.0);
}

extern "C" __global__ void __launch_bounds__(1024)
    split_gains(Links links, Lists lists, f64* weights, f64* gains, f64* units, i32 logarithmic) {
    f64 unit = rescale(links, lists);
    if (threadIdx.x == 0) units[blockIdx.x] = unit;
    sweep<true>(links, [&](i64 i) {
        bool right_first = links.right[i] < links.n_splits;
        i64 a = right_first ? links.right[i] : links.left[i];
        i64 b = right_first ? links.left[i] : links.right[i];
        f64 weight_a = weights[a], weight_b = weights[b], weight = weight_a + weight_b, gain = 0;
        f64 share_a = weight_a / weight, share_b = weight_b / weight;
        merge(lists, i, a, b, [&](f64 mean_a, f64 mean_b) {
            f64 both = blend(mean_a, mean_b, share_a, share_b);
            gain += weight_a * divergence(mean_a, both, logarithmic);
            gain += weight_b * divergence(mean_b, both, logarithmic);
            return both;
        });
        weights[i] = weight, gains[i] = gain;
    });
}
