// Thresholds that are tests on float32(x) wherever float32 can tell the two sides apart.

#include "common/base.cuh"

constexpr u64 PAST_24_BITS = (1ull << 29) - 1, HALF_STEP = 1ull << 28;

INLINE f64 round24(f64 x) {
    u64 bits = to_bits(x);
    return from_bits((bits + (HALF_STEP - 1) + (bits >> 29 & 1)) & ~PAST_24_BITS);
}

// The largest float64 whose round24 is at most t.
INLINE f64 snap(f64 t) {
    if (t == 0) return 0x1p-150;
    u64 down = (to_bits(t) + (t < 0 ? PAST_24_BITS : 0)) & ~PAST_24_BITS;
    u64 reach = HALF_STEP - (down >> 29 & 1);
    return from_bits(t < 0 ? down - reach : down + reach);
}

INLINE f64 first_between(f64 best, f64 next_best, f64 lower, f64 upper) {
    if (lower <= best && best < upper) return best;
    return lower <= next_best && next_best < upper ? next_best : lower;
}

INLINE f64 threshold_between(f64 lower, f64 upper) {
    f64 snapped = snap(round24(lower) * 0.5 + round24(upper) * 0.5);
    return first_between(snapped, lower * 0.5 + upper * 0.5, lower, upper);
}

INLINE f64 random_threshold(u64 chance, f64 lowest, f64 highest) {
    f64 share = (chance >> 11) * 0x1p-53, t = lowest * (1 - share) + highest * share;
    return first_between(snap(t), t, lowest, highest);
}
