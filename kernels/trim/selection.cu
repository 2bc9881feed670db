// The splits that a best-first growth makes first. Twin of engines/cpu/trim/selection.py, which
// gives the order. Any pivots give the same result.

#include "common/random.cuh"
#include "trim/links.cuh"

constexpr i32 DECIDED = -1;

// A gain is never negative, so its bits sort as it does.
INLINE bool beats(const f64* gains, i32 a, i32 b) {
    return to_bits(gains[a]) != to_bits(gains[b]) ? to_bits(gains[a]) > to_bits(gains[b]) : a < b;
}

// Only the splits that are undecided count on a path.
INLINE void find_weakest(const Links& links, const f64* gains, i32* weakest) {
    sweep<false>(links, [&](i32 i) {
        if (weakest[i] == DECIDED) return;
        for (i32 side = 0; side < 2; ++side) {
            i64 child = side ? links.right[i] : links.left[i];
            if (child < links.n_splits && weakest[child] != DECIDED &&
                beats(gains, child, weakest[i]))
                weakest[child] = weakest[i];
        }
    });
}

extern "C" __global__ void __launch_bounds__(1024)
    keep_best_first(Links links, const f64* gains, u8* keep, i32 wanted, i32* weakest) {
    for_splits(links, [&](i32 i) { weakest[i] = keep[i] ? i : DECIDED; });
    auto for_undecided = [&](auto visit) {
        for_splits(links, [&](i32 i) {
            if (weakest[i] != DECIDED) visit(i);
        });
    };
    for (bool is_stale = true;;) {
        if (is_stale) find_weakest(links, gains, weakest);
        u64 n = 0, lot = 0, counts = 0;
        for_undecided([&](i32 i) { ++n, lot = max(lot, u64(scramble(0, i)) << 32 | weakest[i]); });
        if (block_sum(n) <= wanted) return;
        i32 pivot = u32(block_max(lot));
        auto side_of = [&](i32 i) {
            return weakest[i] == pivot ? 1 : beats(gains, weakest[i], pivot) ? 0 : 2;
        };
        for_undecided([&](i32 i) { counts += side_of(i) == 2 ? 0 : 1ull << 32 * side_of(i); });
        counts = block_sum(counts);
        // The last split to keep comes before the pivot, waits for it, or comes after those.
        i32 n_before = u32(counts), n_shared = counts >> 32;
        i32 side = (wanted > n_before) + (wanted > n_before + n_shared);
        is_stale = side == 1;
        for_undecided([&](i32 i) {
            i32 own = side_of(i);
            keep[i] = own <= side && wanted > 0;
            if (own != side || i == pivot || wanted == 0) weakest[i] = DECIDED;
            else if (is_stale) weakest[i] = i;
        });
        wanted -= (side > 0) * n_before + (side > 1) * n_shared + is_stale;
    }
}
