// Sending one row down one tree.

#include "common/model.cuh"

struct Trees {
    const Split* splits;
    const u32* level_sets;
    const i64* split_start;  // from the first tree wanted
    i32 first_tree;
    i32 n_trees;
};

INLINE Split read_split(const Split* split) {
    uint4 words = __ldg((const uint4*)split);
    return {from_bits(u64(words.y) << 32 | words.x), words.z, words.w};
}

INLINE bool goes_left(const Trees& trees, const Split& split, f64 x) {
    if (x != x) return split.test & MISSING_LEFT;
    if (!(split.test & CATEGORICAL)) return x <= split.threshold;
    if (split.test & ORDERED) return in_order(trees.level_sets, split.threshold, u32(x) + 1);
    return in_level_set(trees.level_sets + i64(split.threshold) * SET_WORDS, min(u32(x) + 1, 255u));
}

// A place in a tree: a subtree of `size` splits, by its first split and its first leaf.
struct Cursor {
    u32 split;
    u32 leaf;
    u32 size;
};

INLINE Cursor root_of(const Trees& trees, i32 tree) {
    return {0, 0, u32(trees.split_start[tree + 1] - trees.split_start[tree])};
}

INLINE Cursor descend(Cursor at, const Split& split, bool left) {
    u32 passed = split.left_splits + 1;
    return {at.split + (left ? 1 : passed), at.leaf + (left ? 0 : passed),
            left ? split.left_splits : at.size - passed};
}

// Return the leaf reached from `at`, counted within the tree. value_of(column) gives the row's
// cell.
template <class ValueOf>
INLINE u32 walk(const Trees& trees, i32 tree, Cursor at, ValueOf value_of) {
    const Split* splits = trees.splits + trees.split_start[tree];
    while (at.size) {
        Split split = read_split(splits + at.split);
        at = descend(at, split, goes_left(trees, split, widen(value_of(split.test & COLUMN_MASK))));
    }
    return at.leaf;
}

INLINE i64 first_leaf(const Trees& trees, i32 tree) {
    return trees.split_start[tree] + trees.first_tree + tree;
}
