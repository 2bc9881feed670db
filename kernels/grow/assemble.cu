// Joining the large nodes and their subtrees into trees, with splits in preorder and leaves from
// left to right. That order does not depend on which warp or block came first.

#include "grow/small_nodes.cu"

// A thread owns a node, and adds its subtree's leaves to the splits that have it on their left.
extern "C" __global__ void count_leaves(Crown crown, i32 n_nodes, i32* tree_leaves) {
    i32 number = thread_in_grid();
    if (number >= n_nodes || crown.n_leaves[number] == 0) return;
    i32 n_leaves = crown.n_leaves[number];
    atomicAdd(&tree_leaves[crown.nodes[number].tree], n_leaves);
    for (i32 link = crown.nodes[number].parent; link >= 0; link = crown.nodes[link >> 1].parent)
        if (!(link & 1)) atomicAdd(&crown.splits[link >> 1].left_splits, u32(n_leaves));
}

// A warp owns a node, finds its place by walking to the root, and copies it or its subtree there.
extern "C" __global__ void place_nodes(Job job, Crown crown, Subtrees work, const i64* split_start,
                                       Split* splits, u32* leaves) {
    i64 number = thread_in_grid() / 32;
    if (number >= work.n_nodes) return;
    const Node& node = crown.nodes[number];
    i64 split = split_start[node.tree], leaf = split + node.tree;
    for (i32 link = node.parent; link >= 0; link = crown.nodes[link >> 1].parent) {
        u32 leaves_passed = link & 1 ? crown.splits[link >> 1].left_splits + 1 : 0;
        split += max(leaves_passed, 1u);
        leaf += leaves_passed;
    }
    i32 n_leaves = crown.n_leaves[number];
    if (n_leaves == 0 && lane_id() == 0) splits[split] = finish_split(job, crown.splits[number]);
    u32 first = in_first_half(job, node.start);
    for (i32 i = lane_id(); i < n_leaves; i += 32) {
        leaves[leaf + i] = work.leaves[first + i];
        if (i + 1 < n_leaves) splits[split + i] = finish_split(job, work.splits[first + i]);
    }
}
