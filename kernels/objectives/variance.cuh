// Regression by squared error.

#include "objectives/means.cuh"
#include "objectives/squares.cuh"

INLINE f64 origin_of(f64 lowest) { return lowest; }

INLINE u32 least_whole(f64) { return 0; }

INLINE f64 unscale_gain(const Scales& scales, f64 gain) {
    return gain / scales.scale / scales.scale;
}

INLINE f64 impurity_term(f64, f64 u, f64) { return u * u; }

INLINE f64 impurity_of(f64 mean_term, f64 mean_u, f64, f64 range, f64) {
    return (range * range) * fmax(mean_term - mean_u * mean_u, 0.0);
}
