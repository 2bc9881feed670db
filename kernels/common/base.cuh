// Number types, warp reductions, and float64 arithmetic that gives the CPU engine's bits.

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#define INLINE __device__ __forceinline__

constexpr u32 ALL_LANES = 0xFFFFFFFFu;
constexpr u32 NO_U32 = 0xFFFFFFFFu;
constexpr u64 SIGN_BIT = 1ull << 63;

// On all but the largest cards, one float64 instruction takes as long as 32 integer ones. The hot
// loops then get the same bits from integers. Twin of engines/cuda/runtime/watchdog.py.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr bool SLOW_FLOAT64 = false;
#else
constexpr bool SLOW_FLOAT64 = true;
#endif

INLINE i32 lane_id() { return threadIdx.x & 31; }
INLINE i32 warp_id() { return threadIdx.x >> 5; }
INLINE u32 lanes_below() { return (1u << lane_id()) - 1; }
INLINE i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE i32 bit_length(u32 x) { return 32 - __clz(x); }

INLINE u32 warp_max(u32 x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, x);
#else
    for (i32 gap = 16; gap; gap >>= 1) x = max(x, __shfl_xor_sync(ALL_LANES, x, gap));
    return x;
#endif
}

INLINE u64 warp_max(u64 x) {
    u32 high = warp_max(u32(x >> 32));
    return u64(high) << 32 | warp_max(u32(x >> 32) == high ? u32(x) : 0u);
}

template <class T>
INLINE T warp_min(T x) {
    return ~warp_max(~x);
}

INLINE u64 warp_sum(u64 x) {
    for (i32 gap = 16; gap; gap >>= 1) x += __shfl_xor_sync(ALL_LANES, x, gap);
    return x;
}

INLINE u32 warp_sum(u32 x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, x);
#else
    return warp_sum(u64(x));
#endif
}

// The sum of this lane's x and those of the lanes below.
template <class T>
INLINE T warp_scan(T x) {
    for (i32 gap = 1; gap < 32; gap *= 2) {
        T before = __shfl_up_sync(ALL_LANES, x, gap);
        if (lane_id() >= gap) x += before;
    }
    return x;
}

// Give lane i the value of warp i, or 0. The whole block calls it.
INLINE u64 of_warps(u64 x) {
    __shared__ u64 parts[32];
    __syncthreads();
    if (lane_id() == 0) parts[warp_id()] = x;
    __syncthreads();
    return 32 * lane_id() < blockDim.x ? parts[lane_id()] : 0;
}

// Advance a global cursor by every warp's `amount` with one atomic per block, and return where
// this warp's share begins. The whole block calls it.
INLINE u64 reserve(u64* cursor, u64 amount) {
    __shared__ u64 shares[32];
    if (lane_id() == 0) shares[warp_id()] = amount;
    __syncthreads();
    if (warp_id() == 0) {
        bool is_warp = threadIdx.x * 32 < blockDim.x;
        u64 share = is_warp ? shares[threadIdx.x] : 0, end = warp_scan(share);
        u64 first = lane_id() == 31 ? atomicAdd(cursor, end) : 0;
        first = __shfl_sync(ALL_LANES, first, 31);
        if (is_warp) shares[threadIdx.x] = first + end - share;
    }
    __syncthreads();
    u64 first = shares[warp_id()];
    __syncwarp();
    return first;
}

INLINE u64 to_bits(f64 x) { return __double_as_longlong(x); }
INLINE f64 from_bits(u64 bits) { return __longlong_as_double(bits); }
INLINE f64 infinity() { return from_bits(0x7FFull << 52); }
INLINE f64 power_of_two(i32 exponent) { return from_bits(u64(exponent + 1023) << 52); }

// The e with 2^(e-1) <= x < 2^e, for a positive normal x.
INLINE i32 expo(f64 x) { return i32(to_bits(x) >> 52) - 1022; }

// f64(n).
INLINE f64 to_real(u64 n) {
    if (!SLOW_FLOAT64 || n >> 32) return n;
    i32 length = bit_length(n);  // the leading bit of n adds 1 to the exponent
    return from_bits(n ? (u64(length + 1021) << 52) + (n << (53 - length)) : 0);
}

// x / 2^places, with halves rounded to even.
INLINE u64 round_off(u64 x, i32 places) {
    return (x + ((1ull << (places - 1)) - 1) + (x >> places & 1)) >> places;
}

// rint(x * y), for x >= 0 and 0 < y < 2^1020 with a product below 2^32.
INLINE u32 whole_product(f64 x, f64 y) {
    if (!SLOW_FLOAT64) return __double2uint_rn(x * y);
    u64 a = to_bits(x) << 11 | SIGN_BIT, b = to_bits(y) << 11 | SIGN_BIT;
    u64 product = __umul64hi(a, b) | (a * b != 0);  // the last bit stands for all below it
    i32 excess = 10 + (product >> 63);              // bits that a float64 lacks
    i32 places = 2 * 1023 + 62 - excess - i32(to_bits(x) >> 52 & 0x7FF) - i32(to_bits(y) >> 52);
    return round_off(round_off(product, excess), min(places, 63));
}

// floor(2^31 * n / d), for 0 < n <= d and n <= 2^16.
INLINE u32 fraction_of(u32 n, u32 d) {
    // The quotient is never within rounding of a whole number that it is below.
    if (!SLOW_FLOAT64) return u32(n * 0x1p31 / d);
    u32 each = (1u << 31) / d, rest = (1u << 31) - each * d;
    u32 nearest = u32(f32(rest) / f32(d) * f32(n) + 0.5f);
    return n * each + nearest - (u64(nearest) * d > u64(rest) * n);
}

// An integer that sorts as x does. No number gives 0 or 1, and -0.0 gives what 0.0 does.
INLINE u64 to_key(f64 x) {
    u64 bits = to_bits(SLOW_FLOAT64 ? x : x + 0.0);
    return (SLOW_FLOAT64 ? bits > SIGN_BIT : bits & SIGN_BIT) ? ~bits : bits | SIGN_BIT;
}

INLINE f64 from_key(u64 key) { return from_bits(key & SIGN_BIT ? key ^ SIGN_BIT : ~key); }

// CuPy compiles with flush-to-zero, under which a plain cast would lose float32 subnormals.
INLINE f64 widen(f32 x) {
    u32 bits = __float_as_uint(x), magnitude = bits & 0x7FFFFFFFu;
    if (magnitude - 1 >= 0x7FFFFFu) return x;
    return (bits >> 31 ? -f64(magnitude) : f64(magnitude)) * 0x1p-149;
}

INLINE f64 widen(f64 x) { return x; }

// Library logarithms differ in the last bit, so both engines evaluate this series.
INLINE f64 own_log(f64 x) {
    i32 exponent = expo(x) - 1;
    f64 m = from_bits((to_bits(x) & ((1ull << 52) - 1)) | 1023ull << 52);
    if (m > 1.4142135623730951) m *= 0.5, ++exponent;
    f64 s = (m - 1) / (m + 1), z = s * s, series = 1.0 / 19;
#pragma unroll
    for (i32 odd = 17; odd > 0; odd -= 2) series = series * z + 1.0 / odd;
    return exponent * 0.6931471805599453 + (2 * s) * series;
}

INLINE f64 xlogx(f64 x) { return x < 1e-300 ? 0.0 : x * own_log(x); }
