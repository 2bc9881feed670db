// The passes over a node's targets and weights that fix how they become integers.
//
// Macros: MANY_OUTPUTS, OBJECTIVE, REAL_WEIGHTS, STUDIES.

#include OBJECTIVE

// The rows of a node that one warp reads: first, first + step, ..., a lane each.
struct Stride {
    i32 first;
    i32 end;
    i32 step;
};

constexpr i32 SWEEP_OUTPUTS = MANY_OUTPUTS ? 4 : 1;  // that one pass over the rows serves

// Call act(k) for each output, first + k, of the pass that begins at `first`.
template <class Act>
INLINE void for_swept(const Job& job, i32 first, Act act) {
#pragma unroll
    for (i32 k = 0; k < SWEEP_OUTPUTS; ++k)
        if (k == 0 || first + k < n_outputs(job)) act(k);
}

// Lane 0 calls keep(word, value) for each word that the variant needs.
template <class Keep>
INLINE void survey(const Job& job, const Node& node, Stride rows, Keep keep) {
    for (i32 first = 0; first < n_outputs(job); first += SWEEP_OUTPUTS) {
        TargetSurvey targets[SWEEP_OUTPUTS];
        u64 heaviest = 0;
        for (i32 i = rows.first + lane_id(); i < rows.end; i += rows.step) {
            Entry entry = entry_at(job, node.start + i);
            for_swept(job, first, [&](i32 k) { targets[k].see(job, node, entry, first + k); });
            if (REAL_WEIGHTS) heaviest = max(heaviest, to_bits(weight_of(job, node.tree, entry)));
        }
        for_swept(job, first, [&](i32 k) { targets[k].merge_lanes(); });
        if (REAL_WEIGHTS) heaviest = warp_max(heaviest);
        if (lane_id() != 0) continue;
        for_swept(job, first, [&](i32 k) { targets[k].store(first + k, keep); });
        if (REAL_WEIGHTS) keep(HEAVIEST, heaviest);
    }
}

INLINE f64 unit_of(const Node& node, const u64* survey) {
    if (!REAL_WEIGHTS) return 1.0;
    return power_of_two(46 - bit_length(node.n_rows) - expo(from_bits(survey[HEAVIEST])));
}

INLINE Scales scales_of(const Job& job, const Node& node, const u64* survey) {
    Scales scales = target_scales(job, survey);
    scales.unit = unit_of(node, survey);
    return scales;
}

INLINE Sum whole_weight(const Job& job, const Node& node, f64 unit, const Entry& entry) {
    if (!REAL_WEIGHTS) return entry.count;
    return max(__double2ull_rn(weight_of(job, node.tree, entry) * unit), 1ull);
}

// The warp or the block that studies a whole node. All its threads call `sum`, `most` and `sync`.
template <bool WHOLE_BLOCK>
struct Crew {
    const Node& node;
    f64 unit;
    u64* room;  // the family's `room_words`, uncleared

    INLINE i32 rank() const { return WHOLE_BLOCK ? threadIdx.x : lane_id(); }
    INLINE i32 size() const { return WHOLE_BLOCK ? blockDim.x : 32; }
    INLINE void sync() const {
        if (WHOLE_BLOCK) __syncthreads();
        else __syncwarp();
    }
    // Call visit(entry, whole weight) for this thread's share of the rows.
    template <class Visit>
    INLINE void for_entries(const Job& job, Visit visit) const {
#pragma unroll 2
        for (i32 i = rank(); i < node.n_rows; i += size()) {
            Entry entry = entry_at(job, node.start + i);
            visit(entry, whole_weight(job, node, unit, entry));
        }
    }
    INLINE u64 sum(u64 x) const {
        return WHOLE_BLOCK ? warp_sum(of_warps(warp_sum(x))) : warp_sum(x);
    }
    INLINE u64 most(u64 x) const {
        return WHOLE_BLOCK ? warp_max(of_warps(warp_max(x))) : warp_max(x);
    }
};

// The crew has synchronised when it calls this, and does again before it reads the notes.
template <bool WHOLE_BLOCK>
INLINE void study_node(const Job& job, const Node& node, u64* survey, u64* room) {
    if constexpr (STUDIES != 0)
        study(job, Crew<WHOLE_BLOCK>{node, unit_of(node, survey), room}, survey);
}
