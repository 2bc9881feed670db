// Growing only the part of each tree that a limit on its leaves can keep. Twin of
// engines/cpu/trim/race.py. The level loop opens no child itself, and these kernels choose which.

#include "grow/large_nodes.cu"

// A split in its tree's race.
struct Runner {
    f64 gain;
    i64 key;
    i32 node;
    i32 gap;  // the first of the leaders that it goes before, or that it is
};

// A tree has room for its leaders, in order, and then for all their children.
struct Race {
    Runner* runners;  // (tree, 3 * most_leaders)
    i32* n_leaders;
    i32* n_runners;
    i32 most_leaders;
};

INLINE Runner* runners_of(const Race& race, i64 tree) {
    return race.runners + tree * 3 * race.most_leaders;
}

INLINE bool beats(const Runner& a, f64 gain, i64 key) {
    return a.gain != gain ? a.gain > gain : a.key < key;
}

// Where this node is among the tree's leaders, or their number.
INLINE i32 place_of(const Race& race, i64 tree, i32 node) {
    i32 place = 0;
    while (place < race.n_leaders[tree] && runners_of(race, tree)[place].node != node) ++place;
    return place;
}

// A thread owns an open node, after `settle`.
extern "C" __global__ void enter_splits(Tier tier, Crown crown, Frontier frontier, Level level,
                                        i32 n_open, Race race) {
    if (thread_in_grid() >= n_open) return;
    const Choice& choice = best_choice(tier, level, thread_in_grid());
    if (!will_split(choice)) return;
    i32 number = frontier.open[thread_in_grid()].node;
    const Node& node = crown.nodes[number];
    Runner *runners = runners_of(race, node.tree), own = {choice.gain, i64(node.key), number, 0};
    if (node.parent >= 0) own.gap = place_of(race, node.tree, node.parent >> 1) + 1;
    while (own.gap < race.n_leaders[node.tree] &&
           !beats(own, runners[own.gap].gain, runners[own.gap].key))
        ++own.gap;
    runners[atomicAdd(&race.n_runners[node.tree], 1)] = own;
}

// A block owns a tree, and merges a level's splits with its leaders.
extern "C" __global__ void __launch_bounds__(256) rank_runners(Race race, Race next) {
    const Runner* runners = runners_of(race, blockIdx.x);
    i32 n_leaders = race.n_leaders[blockIdx.x], n = race.n_runners[blockIdx.x];
    for (i32 i = threadIdx.x; i < n; i += blockDim.x) {
        Runner own = runners[i];
        i32 place = own.gap;
        for (i32 j = n_leaders; j < n; ++j)
            place += runners[j].gap != own.gap
                         ? runners[j].gap < own.gap
                         : i < n_leaders || beats(runners[j], own.gain, own.key);
        own.gap = place;
        if (place < race.most_leaders) runners_of(next, blockIdx.x)[place] = own;
    }
    if (threadIdx.x == 0)
        next.n_leaders[blockIdx.x] = next.n_runners[blockIdx.x] = min(n, race.most_leaders);
}

// A thread owns a node of the newest level, which runs from `first_node` to the crown's end.
extern "C" __global__ void open_leaders(Job job, Crown crown, Race race, i32 first_node,
                                        Frontier next) {
    i64 number = first_node + thread_in_grid();
    if (number >= next.first_node) return;
    const Node& node = crown.nodes[number];
    if (!must_stop(job, node) &&
        place_of(race, node.tree, node.parent >> 1) < race.n_leaders[node.tree])
        reopen(next, number, node.n_rows, 0);
}
