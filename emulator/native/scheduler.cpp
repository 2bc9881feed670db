// Runs a launch one block at a time, with a fiber per CUDA thread. A fiber runs until it must
// wait for others. Blocks, warps and lanes take their turns in a seeded, shuffled order.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "runtime.h"

extern "C" { emu::Dim3 threadIdx, blockIdx, blockDim, gridDim; }

namespace emu {
char* stacks;
int running;

namespace {
constexpr int HOST = MAX_THREADS;  // the fiber that called emu_launch

struct Warp {
    unsigned alive, ready, waiting;
    uint64_t request[32];  // the operation and its mask: lanes meet if these are equal
    Bits value[32], result[32];
    int source[32];
    void* caller[32];
};

struct Barrier {
    int arrived, votes, result, line;
    void* caller;
};

const Launch* launch;
Warp warps[MAX_THREADS / 32];
Barrier block_barrier;
Dim3 indices[MAX_THREADS + 1];
int n_threads, n_warps, n_alive;
int turn;  // the warp that is running
unsigned first_lane;
bool lanes_descend;
uint64_t random_state;
char message[512];

unsigned random_below(unsigned n) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (random_state >> 32) * n >> 32;
}

void run_thread();

// The stagger keeps the tops of the stacks out of one cache set.
char* stack_top(int thread) { return stacks + (thread + 1) * STACK_BYTES - thread % 61 * 192; }

#if defined(__x86_64__) && !defined(EMU_PORTABLE)
void* contexts[MAX_THREADS + 1];
extern "C" __attribute__((visibility("hidden"))) void emu_swap(void** save, void* restore);
asm(R"(.text
emu_swap:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi); mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret)");

void create_fiber(int thread) {
    void** top = reinterpret_cast<void**>(stack_top(thread));
    top[-2] = reinterpret_cast<void*>(run_thread);  // emu_swap pops six registers and returns here
    contexts[thread] = top - 8;
}

void swap_fibers(int from, int to) { emu_swap(&contexts[from], contexts[to]); }
#else
ucontext_t contexts[MAX_THREADS + 1];

void create_fiber(int thread) {
    getcontext(&contexts[thread]);
    contexts[thread].uc_stack.ss_sp = stack_top(thread) - STACK_BYTES / 2;
    contexts[thread].uc_stack.ss_size = STACK_BYTES / 2;
    makecontext(&contexts[thread], run_thread, 0);
}

void swap_fibers(int from, int to) { swapcontext(&contexts[from], &contexts[to]); }
#endif

inline void switch_to(int thread) {
    int from = running;
    running = thread;
    threadIdx = indices[thread];
    if (from != thread) swap_fibers(from, thread);
}

void shuffle_lanes() {
    unsigned draw = random_below(64);
    first_lane = draw / 2;
    lanes_descend = draw % 2;
}

bool find_ready_warp() {
    int start = random_below(n_warps);
    for (int i = 0; i < n_warps; i++) {
        turn = (start + i) % n_warps;
        if (warps[turn].ready) return true;
    }
    return false;
}

void report_deadlock() {
    for (int w = 0; w < n_warps; w++) {
        each_lane(warps[w].waiting, [&](int lane) {
            running = w * 32 + lane;
            fail("divergent warp operation @%x: some lanes of mask %08x never join it",
                 code_offset(warps[w].caller[lane]), unsigned(warps[w].request[lane]));
        });
    }
    if (block_barrier.arrived) {
        fail("divergent __syncthreads @%x: %d threads exited without reaching it",
             code_offset(block_barrier.caller), n_threads - n_alive);
    }
}

inline void yield() {
    if (!warps[turn].ready && !find_ready_warp()) {
        if (n_alive) report_deadlock();
        return switch_to(HOST);
    }
    unsigned& ready = warps[turn].ready;
    unsigned later = ready >> first_lane << first_lane;
    unsigned choice = later ? later : ready;
    int lane = lanes_descend ? 31 - __builtin_clz(choice) : __builtin_ctz(choice);
    ready &= ~(1u << lane);
    switch_to(turn * 32 + lane);
}

template <class Combine>
void reduce(Warp& warp, unsigned lanes, Combine combine) {
    Bits total = warp.value[__builtin_ctz(lanes)];
    each_lane(lanes & (lanes - 1), [&](int lane) { total = combine(total, warp.value[lane]); });
    each_lane(lanes, [&](int lane) { warp.result[lane] = total; });
}

unsigned lanes_holding(const Warp& warp, unsigned lanes, Bits value) {
    unsigned found = 0;
    for (int lane = 0; lane < 32; lane++) found |= unsigned(warp.value[lane] == value) << lane;
    return found & lanes;
}

void compute(Warp& warp, WarpOp op, unsigned lanes) {
    using Signed = long long;
    switch (op) {
        case WarpOp::SYNC: return order_lanes(&warp - warps, lanes, lanes == warp.alive);
        case WarpOp::SHUFFLE:
            return each_lane(lanes, [&](int lane) {
                int source = warp.source[lane];  // an absent lane gives an undefined value
                warp.result[lane] = lanes >> source & 1 ? warp.value[source] : ~0ull / 255 * POISON;
            });
        case WarpOp::BALLOT: {
            unsigned votes = lanes_holding(warp, lanes, 1);
            return each_lane(lanes, [&](int lane) { warp.result[lane] = votes; });
        }
        case WarpOp::MATCH:
            for (unsigned rest = lanes; rest;) {
                unsigned peers = lanes_holding(warp, rest, warp.value[__builtin_ctz(rest)]);
                each_lane(peers, [&](int lane) { warp.result[lane] = peers; });
                rest &= ~peers;
            }
            return;
        case WarpOp::ADD: return reduce(warp, lanes, [](Bits a, Bits b) { return a + b; });
        case WarpOp::AND: return reduce(warp, lanes, [](Bits a, Bits b) { return a & b; });
        case WarpOp::OR: return reduce(warp, lanes, [](Bits a, Bits b) { return a | b; });
        case WarpOp::XOR: return reduce(warp, lanes, [](Bits a, Bits b) { return a ^ b; });
        case WarpOp::MIN: return reduce(warp, lanes, [](Signed a, Signed b) { return a < b ? a : b; });
        case WarpOp::MAX: return reduce(warp, lanes, [](Signed a, Signed b) { return a > b ? a : b; });
    }
}

// Completes the operation if every living lane that it names has asked for the same one.
void try_release(Warp& warp, uint64_t request) {
    unsigned lanes = unsigned(request) & warp.alive;
    if (lanes & ~warp.waiting) return;
    uint64_t differences = 0;
    each_lane(lanes, [&](int lane) { differences |= warp.request[lane] ^ request; });
    if (differences) return;
    compute(warp, WarpOp(request >> 32), lanes);
    if (counting && unsigned(request) == ~0u) replay_warp(&warp - warps);
    warp.waiting &= ~lanes;
    warp.ready |= lanes;
    shuffle_lanes();
    if (random_below(16) == 0) find_ready_warp();  // seldom, so that the stacks stay in cache
}

void run_thread() {
    launch->run(launch->arguments);
    Warp& warp = warps[running / 32];
    warp.alive &= ~(1u << running % 32);
    n_alive--;
    each_lane(warp.waiting, [&](int lane) {
        if (warp.waiting >> lane & 1) try_release(warp, warp.request[lane]);
    });
    yield();
}

Dim3 unflatten(uint64_t i, Dim3 size) {
    return {unsigned(i % size.x), unsigned(i / size.x % size.y), unsigned(i / size.x / size.y)};
}

void replay_block() {
    for (int w = 0; w < n_warps; w++) replay_warp(w);
}

void run_block() {
    for (int w = 0; w < n_warps; w++) {
        int lanes = n_threads - w * 32;
        warps[w].alive = warps[w].ready = lanes >= 32 ? ~0u : (1u << lanes) - 1;
        warps[w].waiting = 0;
    }
    for (int thread = 0; thread < n_threads; thread++) create_fiber(thread);
    block_barrier = {};
    n_alive = n_threads;
    running = HOST;
    begin_block();
    shuffle_lanes();
    find_ready_warp();
    yield();
    if (counting) replay_block();
}

void map_stacks() {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stacks = static_cast<char*>(
        mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
    for (int i = 0; i < MAX_THREADS; i++) mprotect(stacks + i * STACK_BYTES, 4096, PROT_NONE);
}
}  // namespace

void fail(const char* format, ...) {
    int n = snprintf(message, sizeof message, "block (%u, %u, %u), thread %d: ", blockIdx.x,
                     blockIdx.y, blockIdx.z, running);
    va_list values;
    va_start(values, format);
    vsnprintf(message + n, sizeof message - n, format, values);
    va_end(values);
    switch_to(HOST);  // the block's fibers are abandoned
    __builtin_unreachable();
}

Bits warp_op(WarpOp op, unsigned mask, Bits value, int source) {
    Warp& warp = warps[unsigned(running) / 32];
    int lane = running & 31;
    warp.caller[lane] = __builtin_return_address(0);
    if (!(mask >> lane & 1)) {
        fail("the calling lane is not in mask %08x @%x", mask, code_offset(warp.caller[lane]));
    }
    if (counting) trace_warp_op(warp.caller[lane]);
    warp.request[lane] = uint64_t(op) << 32 | mask;
    warp.value[lane] = value;
    warp.source[lane] = source;
    warp.waiting |= 1u << lane;
    if (!(mask & warp.alive & ~warp.waiting)) try_release(warp, warp.request[lane]);
    yield();
    return warp.result[lane];
}

int barrier(int line, bool predicate) {
    Barrier& b = block_barrier;
    void* caller = __builtin_return_address(0);
    if (b.arrived && b.line != line) {
        fail("divergent __syncthreads @%x while others wait @%x", code_offset(caller),
             code_offset(b.caller));
    }
    b = {b.arrived + 1, b.votes + predicate, b.result, line, caller};
    if (b.arrived == n_threads) {
        b = {0, 0, b.votes, 0, nullptr};
        for (int w = 0; w < n_warps; w++) warps[w].ready = warps[w].alive;
        order_block();
        if (counting) count_barrier(caller), replay_block();
        shuffle_lanes();
        find_ready_warp();
    }
    yield();
    return b.result;
}

// Returns the first finding, or an empty string.
extern "C" const char* emu_launch(Launch* request) {
    if (!stacks) map_stacks();
    launch = request;
    gridDim = launch->grid;
    blockDim = launch->block;
    n_threads = blockDim.x * blockDim.y * blockDim.z;
    n_warps = (n_threads + 31) / 32;
    for (int thread = 0; thread < n_threads; thread++) indices[thread] = unflatten(thread, blockDim);
    random_state = launch->seed * 0x9E3779B97F4A7C15u;
    message[0] = 0;

    // A prime step above any grid size visits each block once.
    constexpr uint64_t STEPS[] = {(1ull << 61) - 1, 1000000000000000003, 999999999999999989};
    uint64_t n_blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
    uint64_t step = STEPS[random_below(3)] % n_blocks, block = random_below(~0u) % n_blocks;
    counting = launch->count;
    begin_launch(*request);
    for (uint64_t i = 0; i < n_blocks && !message[0]; i++, block = (block + step) % n_blocks) {
        blockIdx = unflatten(block, gridDim);
        run_block();
    }
    end_launch();
    if (counting) report_counts(*request);
    counting = false;
    return message;
}
}  // namespace emu
