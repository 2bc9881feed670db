// Each kernel takes one step of the growers once, so that its instructions can be counted.

template <class Cell>
INLINE u64 merit_from(const Job& job, const Node& node, const Scales& scales, const Cell* cells) {
    auto side = [&](i32 first) {
        return side_of(job, FIXED_CHANNELS, [&](i32 plane) { return Sum(cells[first + plane]); });
    };
    return merit_of(job, node, scales, least_weight(job, node, scales), 0, side(0), side(4));
}

extern "C" __global__ void any_cut(Job job, Node node, Scales scales, const Sum* cells, u64* out) {
    job.min_weight_fraction = 0;
    *out = merit_from(job, node, scales, cells);
}

// The compiler can tell that these sums are in the lookup table, and leaves out the other branch.
extern "C" __global__ void light_cut(Job job, Node node, Scales scales, const u8* cells, u64* out) {
    job.min_weight_fraction = 0, job.n_lookup = 1 << 16;
    *out = merit_from(job, node, scales, cells);
}

extern "C" __global__ void row(Job job, Node node, Scales scales, u64* out) {
    Entry entry = entry_at(job, threadIdx.x);
    TargetSurvey targets;
    targets.see(job, node, entry, 0);
    targets.store(0, [&](i32 word, u64 value) { out[word] = value; });
    *out = whole_weight(job, node, scales.unit, entry) * whole_target(job, scales, entry, 0);
}

extern "C" __global__ void multiplier(Job job, Node node, u32* out) {
    Window window = {};
    lay_buckets(job, node, *out, window);
    *out = window.multiplier;
}
