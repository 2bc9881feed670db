// What the scheduler, the checker and the counter know of each other.
#pragma once
#include <cstddef>
#include <cstdint>

#include "calls.h"

namespace emu {
constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 128 << 10;
constexpr unsigned char POISON = 0xCD;

enum Kind : uint8_t { READ, ATOMIC, WRITE };

struct Dim3 { unsigned x, y, z; };
struct Span { size_t offset, size; };

// What was counted at one instruction. Twin of EVENTS in counting.py.
struct Site {
    uint64_t code;
    uint64_t sectors_read, sectors_written, distinct_read, distinct_written;
    uint64_t global_requests, shared_requests, idle_lanes;
    uint64_t global_atomics, shared_atomics, barriers, warp_ops;
};

// Twin of Launch in raw_module.py.
struct Launch {
    void (*run)(const char* const*);
    const char* const* arguments;
    Dim3 grid, block;
    char* shared_base;
    const Span* shared;  // each __shared__ variable, in ascending order
    size_t n_shared;
    uint64_t seed;
    bool check, count;
    const Site* sites;  // the result of counting, valid until the next launch
    size_t n_sites;
};

// scheduler.cpp
extern char* stacks;
extern int running;  // the thread's number within its block
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

// checker.cpp
void begin_launch(Launch& launch);
void end_launch();
void begin_block();
void order_block();
void order_lanes(int warp, unsigned lanes, bool whole_warp);
unsigned code_offset(void* return_address);  // messages hold "@offset", which Python resolves

// counter.cpp, to be called only while `counting`
extern bool counting;
void trace_access(Kind kind, bool global, size_t offset, size_t size, void* caller);
void trace_warp_op(void* caller);
void count_barrier(void* caller);
void replay_warp(int warp);  // once all its living lanes are at one place
void report_counts(Launch& launch);

template <class Visit>
inline void each_lane(unsigned lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}
}  // namespace emu
