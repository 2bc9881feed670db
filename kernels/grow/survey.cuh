// The pass over a node's targets and weights that fixes how they become integers.
//
// Macros: OBJECTIVE, REAL_WEIGHTS.

#include OBJECTIVE

// The rows of a node that one warp reads: first, first + step, ..., a lane each.
struct Stride {
    i32 first;
    i32 end;
    i32 step;
};

// Lane 0 calls keep(word, value) for each word that the variant needs.
template <class Keep>
INLINE void survey(const Job& job, const Node& node, Stride rows, Keep keep) {
    for (i32 output = 0; output < n_outputs(job); ++output) {
        TargetSurvey targets;
        u64 heaviest = 0;
        for (i32 i = rows.first + lane_id(); i < rows.end; i += rows.step) {
            Entry entry = entry_at(job, node.start + i);
            targets.see(job, node, entry, output);
            if (REAL_WEIGHTS) heaviest = max(heaviest, to_bits(weight_of(job, node.tree, entry)));
        }
        targets.merge_lanes();
        if (REAL_WEIGHTS) heaviest = warp_max(heaviest);
        if (lane_id() != 0) continue;
        targets.store(output, keep);
        if (REAL_WEIGHTS) keep(HEAVIEST, heaviest);
    }
}

INLINE Scales scales_of(const Job& job, const Node& node, const u64* survey) {
    Scales scales = target_scales(job, survey);
    if (REAL_WEIGHTS)
        scales.unit =
            power_of_two(46 - bit_length(node.n_rows) - expo(from_bits(survey[HEAVIEST])));
    return scales;
}

INLINE Sum whole_weight(const Job& job, const Node& node, const Scales& scales,
                        const Entry& entry) {
    if (!REAL_WEIGHTS) return entry.count;
    return max(__double2ull_rn(weight_of(job, node.tree, entry) * scales.unit), 1ull);
}
