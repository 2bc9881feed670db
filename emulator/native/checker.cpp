// Checks each load, store and atomic. Kernels are compiled with -fsanitize=thread and parts of
// -fsanitize=undefined, but linked with the hooks below instead of the sanitizers' libraries.
//
// A clock ticks at each block start, __syncthreads and __syncwarp. Every word remembers its last
// write and two later reads or atomics. Two accesses race unless a tick that both threads took
// part in lies between them, so a race shows whichever of them happens to run first.
#include <link.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime.h"

namespace emu {
namespace {
constexpr size_t PAGE_BYTES = 512;  // allocations start at multiples of this

const char* const KIND_NAMES[] = {"read", "atomic", "write"};

struct Access {
    uint64_t time : 30;  // 0: none
    uint64_t thread : 10;
    uint64_t atomic : 1;
    uint64_t code : 23;
};

struct History { Access write, recent, distant; };

// A word has one history until part of it is accessed alone. Then each byte gets its own.
struct Word {
    History whole;
    size_t bytes;  // where its four start in byte_histories, or 0
};

// Twin of PAGE in memory.py.
struct Page {
    uint32_t valid_bytes;
    uint32_t words;  // where its own start in `words` if this launch has touched it, or 0
};

struct Space {
    char* base;
    size_t size;
    Page* pages;
};

Space global, shared;
char* unwritten;  // a flag per byte of global memory
char* image;      // the kernel's library, which holds its code and constants
size_t image_size;
Launch* launch;
bool watching;  // to check or to count

// Histories last for one launch, which therefore pays only for the pages that it touches.
std::vector<Page> shared_pages;
std::vector<Page*> touched;
std::vector<Word> words;
std::vector<History> byte_histories;

// An access is ordered before the running thread if its time is below one of these.
unsigned now, block_start, block_sync, warp_sync[MAX_THREADS / 32], lane_sync[MAX_THREADS][32];
bool lane_sync_used;

enum Distance { ORDERED, OTHER_LANE, OTHER_WARP, OTHER_BLOCK };

template <bool SHARED>
inline Distance distance(Access earlier) {
    unsigned time = earlier.time, thread = earlier.thread, me = running;
    if (time < block_start) return SHARED || !time ? ORDERED : OTHER_BLOCK;
    if (time < block_sync || thread == me) return ORDERED;
    if (thread / 32 != me / 32) return OTHER_WARP;
    return time < warp_sync[me / 32] || time < lane_sync[me][thread % 32] ? ORDERED : OTHER_LANE;
}

[[noreturn]] void report_race(bool in_shared, Kind kind, Access mine, Kind other, Access theirs) {
    fail("%s race: %s @%x after %s by thread %d%s @%x", in_shared ? "shared" : "global",
         KIND_NAMES[kind], unsigned(mine.code), KIND_NAMES[other], int(theirs.thread),
         theirs.time < block_start ? " of another block" : "", unsigned(theirs.code));
}

template <bool SHARED, Kind KIND>
inline void record(History& history, Access mine) {
    if (distance<SHARED>(history.write)) report_race(SHARED, KIND, mine, WRITE, history.write);
    for (Access other : {history.recent, history.distant}) {
        if (other.atomic != KIND && distance<SHARED>(other)) {
            report_race(SHARED, KIND, mine, Kind(other.atomic), other);
        }
    }
    if (KIND == WRITE) {
        history = {mine, {}, {}};
        return;
    }
    // Keep the access that the most kinds of barrier would leave unordered.
    if (distance<SHARED>(history.recent) > distance<SHARED>(history.distant)) {
        history.distant = history.recent;
    }
    history.recent = mine;
}

__attribute__((noinline)) void touch(Page& page) {
    page.words = words.size();
    words.resize(words.size() + PAGE_BYTES / 4);
    touched.push_back(&page);
}

__attribute__((noinline)) void split(Word& word) {
    word.bytes = byte_histories.size();
    byte_histories.insert(byte_histories.end(), 4, word.whole);
}

// Records an access within one word. Returns how many of its bytes were never written.
template <bool SHARED, Kind KIND>
inline size_t visit_word(size_t offset, size_t size, Access mine) {
    const Space& space = SHARED ? shared : global;
    size_t within = offset % PAGE_BYTES, n_unwritten = 0;
    Page& page = space.pages[offset / PAGE_BYTES];
    if (within + size > page.valid_bytes) {
        fail("out-of-bounds %s of %s memory @%x", KIND_NAMES[KIND], SHARED ? "shared" : "global",
             unsigned(mine.code));
    }
    if (!page.words) touch(page);
    Word& word = words[page.words + within / 4];
    if (size < 4 && !word.bytes) split(word);
    History* history = word.bytes ? &byte_histories[word.bytes + offset % 4] : &word.whole;
    for (size_t i = 0; i < (word.bytes ? size : 1); i++) {
        if (SHARED && history[i].write.time < block_start) n_unwritten += word.bytes ? 1 : 4;
        record<SHARED, KIND>(history[i], mine);
    }
    if (SHARED) return n_unwritten;
    for (size_t i = offset; i < offset + size; i++) {
        if (KIND == WRITE) unwritten[i] = 0;
        n_unwritten += unwritten[i];
    }
    return n_unwritten;
}

template <bool SHARED, Kind KIND>
inline void visit(char* address, size_t size, void* caller) {
    Access mine{now, unsigned(running), KIND == ATOMIC, code_offset(caller)};
    size_t offset = address - (SHARED ? shared : global).base, n_unwritten = 0;
    for (size_t end = offset + size, n; offset < end; offset += n) {
        n = std::min(end - offset, 4 - offset % 4);
        n_unwritten += visit_word<SHARED, KIND>(offset, n, mine);
    }
    // A struct may be copied with unwritten padding. The poison confirms the finding, because
    // g++ has no hook for a struct that a call returns straight into memory.
    size_t limit = size > 8 ? size : 1;
    if (KIND != WRITE && n_unwritten >= limit &&
        size_t(std::count(address, address + size, char(POISON))) >= n_unwritten) {
        fail("%s of uninitialised %s memory @%x", KIND_NAMES[KIND], SHARED ? "shared" : "global",
             unsigned(mine.code));
    }
}

template <Kind KIND, size_t SIZE>
__attribute__((noinline)) void check_memory(char* address, size_t size, void* caller) {
    if (SIZE) size = SIZE;
    if (counting) {
        size_t offset = address - global.base;
        trace_access(KIND, offset < global.size, offset, size, caller);
        if (!launch->check) return;
    }
    // A struct of 16 bytes may need only 8. UBSan's alignment check knows the type.
    if (SIZE && uintptr_t(address) % std::min<size_t>(SIZE ? SIZE : 1, 8)) {
        fail("misaligned %s @%x", KIND_NAMES[KIND], code_offset(caller));
    }
    if (size_t(address - shared.base) < shared.size) return visit<true, KIND>(address, size, caller);
    if (size_t(address - global.base) < global.size) return visit<false, KIND>(address, size, caller);
    fail("out-of-bounds %s at %p @%x", KIND_NAMES[KIND], address, code_offset(caller));
}

template <Kind KIND, size_t SIZE>
inline void check(void* pointer, void* caller, size_t size = SIZE) {
    char* address = static_cast<char*>(pointer);
    if (size_t(address - stacks) < MAX_THREADS * STACK_BYTES || !watching) return;
    if (size_t(address - image) >= image_size) check_memory<KIND, SIZE>(address, size, caller);
}

int find_image(dl_phdr_info* library, size_t, void* function) {
    size_t size = 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const auto& segment = library->dlpi_phdr[i];
        if (segment.p_type == PT_LOAD) size = std::max(size, segment.p_vaddr + segment.p_memsz);
    }
    image = reinterpret_cast<char*>(library->dlpi_addr);
    image_size = size;
    return size_t(static_cast<char*>(function) - image) < size;
}

void map_shared_variables() {
    const Span& last = launch->shared[launch->n_shared - 1];
    shared_pages.assign((last.offset + last.size + 65536) / PAGE_BYTES, {});
    shared = {launch->shared_base, (shared_pages.size() - 1) * PAGE_BYTES, shared_pages.data()};
    for (const Span* variable = launch->shared; variable <= &last; variable++) {
        for (size_t done = 0; done < variable->size; done += PAGE_BYTES) {
            Page& page = shared_pages[(variable->offset + done) / PAGE_BYTES];
            page.valid_bytes = std::min(variable->size - done, PAGE_BYTES);
        }
    }
}
}  // namespace

unsigned code_offset(void* return_address) { return static_cast<char*>(return_address) - image - 1; }

void begin_launch(Launch& request) {
    launch = &request;
    watching = launch->check || launch->count;
    dl_iterate_phdr(find_image, reinterpret_cast<void*>(launch->run));
    map_shared_variables();
    words.resize(1);  // index 0 means none
    byte_histories.resize(1);
    now = 0;
    memset(warp_sync, 0, sizeof warp_sync);
    if (lane_sync_used) memset(lane_sync, 0, sizeof lane_sync);
    lane_sync_used = false;
}

void end_launch() {
    watching = false;
    for (Page* page : touched) page->words = 0;
    touched.clear();
}

void begin_block() {
    block_start = block_sync = ++now;
    for (size_t i = 0; i < launch->n_shared; i++) {
        memset(shared.base + launch->shared[i].offset, POISON, launch->shared[i].size);
    }
}

void order_block() { block_sync = ++now; }

void order_lanes(int warp, unsigned lanes, bool whole_warp) {
    now++;
    if (whole_warp) {
        warp_sync[warp] = now;
        return;
    }
    // Each lane also learns of all that the others had been ordered after.
    unsigned known[32] = {};
    each_lane(lanes, [&](int lane) {
        for (int i = 0; i < 32; i++) known[i] = std::max(known[i], lane_sync[warp * 32 + lane][i]);
        known[lane] = now;
    });
    each_lane(lanes, [&](int lane) { memcpy(lane_sync[warp * 32 + lane], known, sizeof known); });
    lane_sync_used = true;
}

void note_atomic(void* address, int size, void* caller) {
    size == 4 ? check<ATOMIC, 4>(address, caller) : check<ATOMIC, 8>(address, caller);
}

#define CALLER __builtin_return_address(0)
#define ACCESS_HOOKS(n)                                                    \
    void __tsan_read##n(void* address) { check<READ, n>(address, CALLER); } \
    void __tsan_write##n(void* address) { check<WRITE, n>(address, CALLER); }
#define UNDEFINED_HOOK(name, what) \
    void __ubsan_handle_##name() { fail("undefined behaviour: " what " @%x", code_offset(CALLER)); }

extern "C" {
void emu_set_memory(char* base, size_t size, void* pages, char* unwritten_flags) {
    global = {base, size, static_cast<Page*>(pages)};
    unwritten = unwritten_flags;
}

ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)
void __tsan_read_range(void* address, size_t size) { check<READ, 0>(address, CALLER, size); }
void __tsan_write_range(void* address, size_t size) { check<WRITE, 0>(address, CALLER, size); }
void __tsan_init() {}

UNDEFINED_HOOK(add_overflow_abort, "signed overflow")
UNDEFINED_HOOK(sub_overflow_abort, "signed overflow")
UNDEFINED_HOOK(mul_overflow_abort, "signed overflow")
UNDEFINED_HOOK(negate_overflow_abort, "signed overflow")
UNDEFINED_HOOK(divrem_overflow_abort, "integer division by zero, or overflow")
UNDEFINED_HOOK(shift_out_of_bounds_abort, "shift count out of range")
UNDEFINED_HOOK(out_of_bounds_abort, "out-of-bounds array index")
UNDEFINED_HOOK(float_cast_overflow_abort, "real number out of the integer's range")
UNDEFINED_HOOK(type_mismatch_v1_abort, "misaligned pointer")
UNDEFINED_HOOK(builtin_unreachable, "false assumption")
UNDEFINED_HOOK(missing_return, "missing return")
}
}  // namespace emu
