// CUDA C++'s built-in names for g++. Included ahead of the unmodified kernel source.
// Like NVRTC, it offers no standard header. What may be a whole statement is a macro, as gcov
// would not count a line that holds only an inlined call.
#pragma once
#include "calls.h"

#ifdef EMU_COUNTING
#define __global__ __attribute__((flatten))
#else
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) ((condition) ? void() : __builtin_unreachable())
// thread_local is the one storage class that is valid alone, after `static` and after `extern`.
// Static shared memory is at most 48 KiB, so the alignment leaves a gap after each variable.
#define __shared__ __attribute__((aligned(65536), used)) thread_local
#define EMU_INLINE inline __attribute__((always_inline))
#define EMU_UNCHECKED __attribute__((no_sanitize("thread"), no_sanitize_coverage, noinline))

using size_t = decltype(sizeof 0);

#define EMU_VECTORS(name, T)                                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                \
    struct name##3 { T x, y, z; };                                                    \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };     \
    EMU_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    EMU_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(uchar, unsigned char)
EMU_VECTORS(ushort, unsigned short)
EMU_VECTORS(int, int)
EMU_VECTORS(uint, unsigned)
EMU_VECTORS(longlong, long long)
EMU_VECTORS(ulonglong, unsigned long long)
EMU_VECTORS(float, float)
EMU_VECTORS(double, double)

// The scheduler rewrites these, but each fiber always finds its own values.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace emu {
template <class To, class From>
EMU_INLINE To cast(From value) { return __builtin_bit_cast(To, value); }

template <int size> struct Unsigned;
template <> struct Unsigned<4> { using Type = unsigned; };
template <> struct Unsigned<8> { using Type = Bits; };

template <class T>
EMU_INLINE Bits to_bits(T value) { return cast<typename Unsigned<sizeof(T)>::Type>(value); }

template <class T>
EMU_INLINE T shuffle(unsigned mask, T value, int source) {
    using Word = typename Unsigned<sizeof(T)>::Type;
    return cast<T>(Word(warp_op(WarpOp::SHUFFLE, mask, to_bits(value), source)));
}

EMU_INLINE int lane() {
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}

// The lane `wanted` if it lies in the caller's group of `width` lanes, or else the caller.
EMU_INLINE int in_group(unsigned wanted, int width) {
    return (wanted ^ lane()) < unsigned(width) ? wanted : lane();
}

// Converts as the hardware does: NaN gives 0, and the rest saturates.
template <class T>
EMU_INLINE T saturate(double x, T lowest, T highest) {
    return x != x ? 0 : x <= double(lowest) ? lowest : x >= double(highest) ? highest : T(x);
}
}  // namespace emu

// Barriers and warp operations.

#define __syncthreads() void(emu::barrier(__LINE__, false))
#define __syncthreads_count(p) emu::barrier(__LINE__, p)
#define __syncthreads_or(p) int(emu::barrier(__LINE__, p) > 0)
#define __syncthreads_and(p) int(emu::barrier(__LINE__, !(p)) == 0)
#define __syncwarp(...) void(emu::warp_op(emu::WarpOp::SYNC, ~0u __VA_OPT__(& (__VA_ARGS__)), 0))

// Unary plus promotes narrow types to int, as CUDA's overloads do.
template <class T>
EMU_INLINE auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return emu::shuffle(mask, +value, (emu::lane() & -width) | (source & (width - 1)));
}
template <class T>
EMU_INLINE auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    return emu::shuffle(mask, +value, emu::in_group(emu::lane() - delta % 32, width));
}
template <class T>
EMU_INLINE auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    return emu::shuffle(mask, +value, emu::in_group(emu::lane() + delta % 32, width));
}
template <class T>
EMU_INLINE auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    int source = emu::lane() ^ (flip & 31);  // earlier groups may be read, later ones may not
    return emu::shuffle(mask, +value, source < emu::lane() ? source : emu::in_group(source, width));
}

EMU_INLINE unsigned __ballot_sync(unsigned mask, int p) {
    return emu::warp_op(emu::WarpOp::BALLOT, mask, p != 0);
}
EMU_INLINE int __any_sync(unsigned mask, int p) { return __ballot_sync(mask, p) != 0; }
EMU_INLINE int __all_sync(unsigned mask, int p) { return __ballot_sync(mask, !p) == 0; }
template <class T>
EMU_INLINE unsigned __match_any_sync(unsigned mask, T value) {
    return emu::warp_op(emu::WarpOp::MATCH, mask, emu::to_bits(+value));
}

#if __CUDA_ARCH__ >= 800
#define EMU_REDUCE(name, op, T)                                          \
    EMU_INLINE T name(unsigned mask, T value) {                          \
        return T(emu::warp_op(emu::WarpOp::op, mask, (long long)value)); \
    }
EMU_REDUCE(__reduce_add_sync, ADD, int)
EMU_REDUCE(__reduce_min_sync, MIN, int)
EMU_REDUCE(__reduce_max_sync, MAX, int)
EMU_REDUCE(__reduce_add_sync, ADD, unsigned)
EMU_REDUCE(__reduce_min_sync, MIN, unsigned)
EMU_REDUCE(__reduce_max_sync, MAX, unsigned)
EMU_REDUCE(__reduce_and_sync, AND, unsigned)
EMU_REDUCE(__reduce_or_sync, OR, unsigned)
EMU_REDUCE(__reduce_xor_sync, XOR, unsigned)
#endif

// Memory. Fibers never preempt one another, so a plain update is atomic.

#define EMU_ATOMIC(name, T, updated, ...)                                 \
    EMU_UNCHECKED inline T name(T* address, ##__VA_ARGS__, T value) {     \
        emu::note_atomic(address, sizeof(T), __builtin_return_address(0)); \
        T old = *address;                                                 \
        *address = updated;                                               \
        return old;                                                       \
    }
#define EMU_INTEGER_ATOMICS(T)                               \
    EMU_ATOMIC(atomicAdd, T, emu::Bits(old) + value)         \
    EMU_ATOMIC(atomicMin, T, old < value ? old : value)      \
    EMU_ATOMIC(atomicMax, T, old > value ? old : value)      \
    EMU_ATOMIC(atomicAnd, T, old & value)                    \
    EMU_ATOMIC(atomicOr, T, old | value)                     \
    EMU_ATOMIC(atomicXor, T, old ^ value)                    \
    EMU_ATOMIC(atomicExch, T, value)                         \
    EMU_ATOMIC(atomicCAS, T, old == expected ? value : old, T expected)
EMU_INTEGER_ATOMICS(int)
EMU_INTEGER_ATOMICS(unsigned)
EMU_INTEGER_ATOMICS(unsigned long long)
EMU_ATOMIC(atomicSub, int, int(emu::Bits(old) - value))
EMU_ATOMIC(atomicSub, unsigned, old - value)
EMU_ATOMIC(atomicMin, long long, old < value ? old : value)
EMU_ATOMIC(atomicMax, long long, old > value ? old : value)

#define __ldg(address) (*(address))
#define __ldcs(address) (*(address))
#define __ldcg(address) (*(address))
#define __stcs(address, value) void(*(address) = (value))
#define memcpy __builtin_memcpy

// Integers.

EMU_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
EMU_INLINE int __popcll(emu::Bits x) { return __builtin_popcountll(x); }
EMU_INLINE int __ffs(int x) { return __builtin_ffs(x); }
EMU_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
EMU_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
EMU_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
EMU_INLINE unsigned __umulhi(unsigned a, unsigned b) { return emu::Bits(a) * b >> 32; }
EMU_INLINE emu::Bits __umul64hi(emu::Bits a, emu::Bits b) { return (unsigned __int128)a * b >> 64; }
inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}
template <class A, class B>
EMU_INLINE auto min(A a, B b) { return decltype(a + b)(a < b ? a : b); }
template <class A, class B>
EMU_INLINE auto max(A a, B b) { return decltype(a + b)(a > b ? a : b); }
template <class T> EMU_INLINE T abs(T x) { return x < 0 ? -x : x; }

// Real numbers. Only the exactly rounded functions: the others differ from the hardware's.

EMU_INLINE double rint(double x) { return __builtin_rint(x); }
EMU_INLINE double floor(double x) { return __builtin_floor(x); }
EMU_INLINE double ceil(double x) { return __builtin_ceil(x); }
EMU_INLINE double trunc(double x) { return __builtin_trunc(x); }
EMU_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
EMU_INLINE double fabs(double x) { return __builtin_fabs(x); }
EMU_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
EMU_INLINE double ldexp(double x, int e) { return __builtin_ldexp(x, e); }
EMU_INLINE bool isnan(double x) { return x != x; }
EMU_INLINE bool isinf(double x) { return __builtin_isinf(x); }
// On the GPU -0.0 counts as less than 0.0.
inline double fmin(double a, double b) {
    return a != a || b < a || (a == b && __builtin_signbit(b)) ? b : a;
}
inline double fmax(double a, double b) { return -fmin(-a, -b); }
EMU_INLINE double min(double a, double b) { return fmin(a, b); }
EMU_INLINE double max(double a, double b) { return fmax(a, b); }
EMU_INLINE float fminf(float a, float b) { return fmin(a, b); }
EMU_INLINE float fmaxf(float a, float b) { return fmax(a, b); }

EMU_INLINE long long __double_as_longlong(double x) { return emu::cast<long long>(x); }
EMU_INLINE double __longlong_as_double(long long x) { return emu::cast<double>(x); }
EMU_INLINE int __float_as_int(float x) { return emu::cast<int>(x); }
EMU_INLINE unsigned __float_as_uint(float x) { return emu::cast<unsigned>(x); }
EMU_INLINE float __int_as_float(int x) { return emu::cast<float>(x); }
EMU_INLINE float __uint_as_float(unsigned x) { return emu::cast<float>(x); }
EMU_INLINE int __double2hiint(double x) { return int(emu::to_bits(x) >> 32); }
EMU_INLINE int __double2loint(double x) { return int(emu::to_bits(x)); }
EMU_INLINE double __hiloint2double(int high, int low) {
    return emu::cast<double>(emu::Bits(high) << 32 | unsigned(low));
}
EMU_INLINE float __double2float_rn(double x) { return float(x); }

#define EMU_ROUNDINGS(name, T, lowest, highest)                                          \
    inline T name##_rn(double x) { return emu::saturate<T>(rint(x), lowest, highest); }  \
    inline T name##_rd(double x) { return emu::saturate<T>(floor(x), lowest, highest); } \
    inline T name##_ru(double x) { return emu::saturate<T>(ceil(x), lowest, highest); }  \
    inline T name##_rz(double x) { return emu::saturate<T>(trunc(x), lowest, highest); }
EMU_ROUNDINGS(__double2int, int, -__INT_MAX__ - 1, __INT_MAX__)
EMU_ROUNDINGS(__double2uint, unsigned, 0, ~0u)
EMU_ROUNDINGS(__double2ll, long long, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__)
EMU_ROUNDINGS(__double2ull, emu::Bits, 0, ~0ull)

// Entry points for Python. build.py appends one EMU_EXPORT per kernel.

namespace emu {
template <class T>
EMU_INLINE T next_argument(const char* const*& arguments) {
    T value;
    __builtin_memcpy(&value, *arguments++, sizeof value);
    return value;
}

template <class... Parameters>
struct Invocation {  // a braced constructor call evaluates its arguments from left to right
    EMU_UNCHECKED Invocation(void (*kernel)(Parameters...), Parameters... values) {
        kernel(values...);
    }
};

template <class... Parameters>
EMU_UNCHECKED void invoke(void (*kernel)(Parameters...), const char* const* arguments) {
    Invocation<Parameters...>{kernel, next_argument<Parameters>(arguments)...};
}

// Writes the most threads per block, then each parameter's size, and returns how many it wrote.
template <class... Parameters>
EMU_UNCHECKED int describe(void (*)(Parameters...), int* out, int max_threads, int = 0) {
    int n = 0;
    out[n++] = max_threads;
    ((out[n++] = sizeof(Parameters)), ...);
    return n;
}
}  // namespace emu

#define EMU_VISIBLE extern "C" __attribute__((visibility("default")))
#define EMU_EXPORT(name, ...)                                                                 \
    EMU_VISIBLE void emu_run_##name(const char* const* arguments) {                           \
        emu::invoke(name, arguments);                                                         \
    }                                                                                         \
    EMU_VISIBLE int emu_describe_##name(int* out) { return emu::describe(name, out, __VA_ARGS__); }

// The linker points every `extern __shared__` array here.
extern "C" { __shared__ char emu_dynamic_shared[228 * 1024]; }
EMU_VISIBLE char* emu_dynamic_shared_address() { return emu_dynamic_shared; }
