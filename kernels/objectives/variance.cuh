// Regression by squared error.

#include "objectives/means.cuh"
#include "objectives/squared_error.cuh"

INLINE f64 origin_of(f64 lowest) { return lowest; }

INLINE u32 least_whole(f64) { return 0; }
