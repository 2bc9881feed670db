// Counts what warps would ask of memory. Fibers run one at a time, so each leaves a trail of its
// basic blocks and accesses, and wherever a whole warp meets, its trails are replayed in lockstep.
//
// The lanes that are earliest in the code step first. The counting build has one flat function per
// kernel, laid out in source order, so lanes that a branch or a loop parts join again after it.
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace emu {
bool counting;

namespace {
constexpr size_t SECTOR_BYTES = 32, WIDEST_ACCESS = 16;
constexpr unsigned NO_CODE = ~0u;

enum Action : uint8_t { ENTER_BLOCK, WARP_OP, SHARED_ACCESS, GLOBAL_ACCESS };

struct Step {
    unsigned code;
    Action action;
    Kind kind;
    uint16_t size;
    size_t offset;  // in global memory
};

std::vector<Step> trails[MAX_THREADS];
std::unordered_map<unsigned, Site> sites;  // by code offset
std::vector<Site> results;
std::vector<bool> was_read, was_written;  // by sector, in this launch

// A block is kept only if the lane jumps back from it. Elsewhere it changes no lane's turn.
inline Step& add_step(void* caller, Action action) {
    unsigned code = code_offset(caller);
    std::vector<Step>& trail = trails[running];
    if (trail.empty() || trail.back().action != ENTER_BLOCK || trail.back().code >= code) {
        trail.emplace_back();
    }
    Step& step = trail.back();
    step.code = code, step.action = action;
    return step;
}

bool is_new(std::vector<bool>& seen, size_t sector) {
    if (sector >= seen.size()) seen.resize(2 * sector + 1);
    return !seen[sector] && (seen[sector] = true);
}

// One request, for at most WIDEST_ACCESS bytes from `start` on in each lane's access.
void count_sectors(Site& site, const Step* const* steps, int n_lanes, size_t start) {
    bool reads = steps[0]->kind == READ;
    size_t sectors[64], *end = sectors;
    size_t last = std::min<size_t>(steps[0]->size, start + WIDEST_ACCESS) - 1;
    for (int i = 0; i < n_lanes; i++) {
        size_t offset = steps[i]->offset;
        for (size_t s = (offset + start) / SECTOR_BYTES; s <= (offset + last) / SECTOR_BYTES; s++) {
            if (std::find(sectors, end, s) == end) *end++ = s;
        }
    }
    (reads ? site.sectors_read : site.sectors_written) += end - sectors;
    (reads ? site.distinct_read : site.distinct_written) += std::count_if(
        sectors, end, [&](size_t sector) { return is_new(reads ? was_read : was_written, sector); });
}

void count_step(const Step* const* steps, int n_lanes) {
    const Step& step = *steps[0];
    if (step.action == ENTER_BLOCK) return;
    Site& site = sites[step.code];
    if (step.action == WARP_OP) {
        site.warp_ops++;
        return;
    }
    bool global = step.action == GLOBAL_ACCESS;
    if (step.kind == ATOMIC) (global ? site.global_atomics : site.shared_atomics) += n_lanes;
    for (size_t start = 0; start < step.size; start += WIDEST_ACCESS) {
        (global ? site.global_requests : site.shared_requests)++;
        site.idle_lanes += 32 - n_lanes;
        if (global) count_sectors(site, steps, n_lanes, start);
    }
}
}  // namespace

void trace_access(Kind kind, bool global, size_t offset, size_t size, void* caller) {
    Step& step = add_step(caller, global ? GLOBAL_ACCESS : SHARED_ACCESS);
    step.kind = kind, step.size = size, step.offset = offset;
}

void trace_warp_op(void* caller) { add_step(caller, WARP_OP); }

void count_barrier(void* caller) { sites[code_offset(caller)].barriers++; }

void replay_warp(int warp) {
    const Step* next[32];
    for (int lane = 0; lane < 32; lane++) {
        trails[warp * 32 + lane].push_back({NO_CODE});
        next[lane] = trails[warp * 32 + lane].data();
    }
    while (true) {
        unsigned earliest = NO_CODE;
        for (const Step* step : next) earliest = std::min(earliest, step->code);
        if (earliest == NO_CODE) break;
        const Step* together[32];
        int n_lanes = 0;
        for (const Step*& step : next) {
            // One instruction may reach shared memory in some lanes and global memory in others.
            if (step->code == earliest && (!n_lanes || step->action == together[0]->action)) {
                together[n_lanes++] = step++;
            }
        }
        count_step(together, n_lanes);
    }
    for (int lane = 0; lane < 32; lane++) trails[warp * 32 + lane].clear();
}

void report_counts(Launch& launch) {
    results.clear();
    for (auto& [code, site] : sites) {
        site.code = code;
        results.push_back(site);
    }
    launch.sites = results.data();
    launch.n_sites = results.size();
    sites.clear();
    was_read.clear();
    was_written.clear();
}

extern "C" void __sanitizer_cov_trace_pc() {
    if (counting) add_step(__builtin_return_address(0), ENTER_BLOCK);
}
}  // namespace emu
