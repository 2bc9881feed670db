// Sums, means and bounds that pass up or down finished trees. Twin of engines/cpu/trim/sweeps.py.

#include "common/model.cuh"
#include "trim/links.cuh"

// Until its turn comes, a split has its first leaf in `left` and its size in `right`.
extern "C" __global__ void __launch_bounds__(1024) link_nodes(Links links, const Split* splits) {
    __shared__ i32 n_listed;
    i64 first = first_split(links), size = end_split(links) - first;
    i64 first_leaf = links.n_splits + first + blockIdx.x;
    auto enlist = [&](i64 split, i64 leaf, i64 n) {
        if (n == 0) return leaf;
        links.left[split] = leaf, links.right[split] = n;
        links.by_level[first + atomicAdd(&n_listed, 1)] = split;
        return split;
    };
    if (threadIdx.x == 0) {
        n_listed = 0, links.tree[first_leaf + size] = blockIdx.x;
        links.root[blockIdx.x] = enlist(first, first_leaf, size);
    }
    for_splits(links,
               [&](i64 i) { links.tree[i] = links.tree[first_leaf + i - first] = blockIdx.x; });
    i32 level = 0;
    for (i32 begin = 0; begin < size; ++level) {
        i32 end = n_listed;
        __syncthreads();
        if (threadIdx.x == 0) links.level_ends[first + level] = end;
        for (i32 place = begin + threadIdx.x; place < end; place += blockDim.x) {
            i64 i = links.by_level[first + place], leaf = links.left[i], n = links.right[i];
            i64 on_left = splits[i].left_splits;
            links.left[i] = enlist(i + 1, leaf, on_left);
            links.right[i] = enlist(i + on_left + 1, leaf + on_left + 1, n - on_left - 1);
        }
        __syncthreads();
        begin = end;
    }
    if (threadIdx.x == 0) links.n_levels[blockIdx.x] = level;
}

extern "C" __global__ void __launch_bounds__(1024) add_up(Links links, f64* amounts) {
    sweep<true>(links,
                [&](i64 i) { amounts[i] += amounts[links.left[i]] + amounts[links.right[i]]; });
}

extern "C" __global__ void __launch_bounds__(1024)
    average_up(Links links, const f64* weights, f64* values, i64 width) {
    sweep<true>(links, [&](i64 i) {
        i64 a = links.left[i], b = links.right[i];
        f64 share_a = weights[a] / weights[i], share_b = weights[b] / weights[i];
        for (i64 j = 0; j < width; ++j)
            values[i * width + j] =
                blend(values[a * width + j], values[b * width + j], share_a, share_b);
    });
}

// `best` starts as zeros. A split is kept if that is above zero in the end.
extern "C" __global__ void __launch_bounds__(1024)
    weigh_profits(Links links, const f64* profits, f64* best) {
    sweep<true>(links, [&](i64 i) {
        best[i] = fmax(profits[i] + best[links.left[i]] + best[links.right[i]], 0.0);
    });
    sweep<false>(links, [&](i64 i) {
        if (!(best[i] > 0)) best[links.left[i]] = best[links.right[i]] = 0.0;
    });
}

INLINE f64 clip(f64 x, f64 low, f64 high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

extern "C" __global__ void __launch_bounds__(1024)
    clip_down(Links links, const i8* signs, f64* values, f64* lows, f64* highs) {
    sweep<false>(links, [&](i64 i) {
        bool is_root = i == first_split(links);
        f64 low = is_root ? -infinity() : lows[i], high = is_root ? infinity() : highs[i];
        i64 lower = signs[i] < 0 ? links.right[i] : links.left[i];
        i64 upper = signs[i] < 0 ? links.left[i] : links.right[i];
        f64 lesser = clip(values[lower], low, high), greater = clip(values[upper], low, high);
        f64 middle = clip(lesser * 0.5 + greater * 0.5, low, high);
        f64 ceiling = signs[i] ? middle : high, floor = signs[i] ? middle : low;
        values[lower] = clip(lesser, low, ceiling), values[upper] = clip(greater, floor, high);
        lows[lower] = low, highs[lower] = ceiling;
        lows[upper] = floor, highs[upper] = high;
    });
}
