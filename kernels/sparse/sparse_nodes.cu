// The large nodes of a sparse table. One kernel takes the place of all that come before
// partition_chunks in a level, as only a node itself knows how many columns it must search.
//
// Macros: LARGE_SPILLS.

#include "grow/large_nodes.cu"
#include "sparse/sparse_search.cuh"

// A block owns a whole open node.
extern "C" __global__ void __launch_bounds__(512)
    search_sparse_nodes(Job job, Tier tier, Crown crown, Frontier frontier, Level level,
                        i32 n_open) {
    extern __shared__ u64 shared_slabs[];
    u64* slab = LARGE_SPILLS ? tier.spill + (i64)blockIdx.x * tier.slab_words : shared_slabs;
    Histogram<Sum> histogram =
        histogram_in((Sum*)(slab + tier.cells_at), job, tier, Team<true>(tier.tile_draws).draw);
    for (i64 open = blockIdx.x; open < n_open; open += gridDim.x) {
        Node node = crown.nodes[frontier.open[open].node];
        u64* words = level.surveys + open * survey_words(job);
        survey(job, node, {32 * warp_id(), node.n_rows, i32(blockDim.x)},
               [&](i32 word, u64 value) { atomicMax(&words[word], value); });
        __syncthreads();
        study_node<true>(job, node, words, slab + tier.cells_at);
        __syncthreads();
        Scales scales = scales_of(job, node, words);
        if (scales.pure) continue;
        i64 lists_at = reserve_lists(job, Crew<true>{node, scales.unit, nullptr});
        search_sparse<true>(job, tier, node, scales, lists_at, slab, histogram,
                            &level.choices[open]);
    }
}
