// What the growers ask of an objective. Its file, objectives/<name>.cuh, defines every step that is
// declared here, mostly by including classes.cuh or means.cuh. It also defines:
//
// - FIRST_CHANNEL: the first plane of a histogram after the rows' count and the weight, if any.
// - SPARSE_CHANNELS: whether a whole target is the number of a channel, of which a node may lack
//   most. The growers then skip the absent ones. Otherwise they score tiny nodes by `add_totals`.
// - TargetSurvey: what one lane has seen of a node's targets in one output. `see(job, node, entry,
//   output)` takes a row, `merge_lanes()` joins the warp, and `store(output, keep)` calls
//   keep(word, value) for its words of the survey.
// - The kernels that say what a leaf holds, which engines/cuda/grow/objectives.py launches.
// - If it wants one, a kernel `tabulate(job)`, in which a thread fills one place of job.lookup.
//
// Macros: NOTE_WORDS, OUTPUT_NOTE_WORDS.

#include "grow/job.cuh"

// A node's survey is a few words that each hold a maximum, so its parts merge in any order.
// HEAVIEST is the growers' own, and the rest are the objective's.
constexpr i32 HEAVIEST = 0, PIVOT = 1;
INLINE i32 high_word(i32 output) { return 2 + 2 * output; }
INLINE i32 low_word(i32 output) { return 3 + 2 * output; }  // complemented
// Its notes follow: NOTE_WORDS more words, and OUTPUT_NOTE_WORDS for each output.
INLINE i32 note_word(const Job& job, i32 note) { return high_word(n_outputs(job)) + note; }
INLINE i32 survey_words(const Job& job) {
    return note_word(job, NOTE_WORDS + OUTPUT_NOTE_WORDS * n_outputs(job));
}

// Only if its family STUDIES nodes, as it must if whole targets depend on more than maxima. After
// the survey, all threads of a Crew (grow/survey.cuh) call this, even for a pure node. They may
// pass over its rows any number of times, and write the notes or, after a sync, change other words.
template <class Crew>
INLINE void study(const Job& job, const Crew& crew, u64* survey);

// How a node's weights and targets become integers.
struct Scales {
    const u64* survey;
    f64 unit;   // of real weights
    f64 scale;  // of targets
    f64 low;    // of output 0
    bool pure;
};

// The rows on one side of a cut.
struct Side {
    u64 weight = 0;
    f64 terms = -0.0;     // adding to which compiles to nothing
    u64 last_sum = 0;     // of the last channel: the only output, or the second of two classes
    i32 rows = 0;         // if COUNT_ROWS
    bool barred = false;  // by the objective, from being a leaf
};

// What a row adds to a histogram.

constexpr i32 ROWS_PLANE = 0;  // if COUNT_ROWS, and filled by the growers

// All but `unit`, which is left at 1.
INLINE Scales target_scales(const Job& job, const u64* survey);

// The row's target as an integer of 16 bits.
INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32 output);

// Call add(plane, amount): the first once per row, and the second once per row and output.
template <class Add>
INLINE void add_weight(Sum weight, Add add);
template <class Add>
INLINE void add_target(Sum weight, i32 output, u32 target, Add add);

// How a cut is scored. Every formula is written as docs/algorithm.md gives it.

// sum_of(plane) gives the side's total in that plane.
template <class SumOf>
INLINE Side side_of(const Job& job, i32 n_channels, SumOf sum_of);

// Add one output to a side, from the sums of its rows' weights and weighted whole targets.
INLINE void add_totals(const Job& job, Side& side, Sum weight, Sum sum);

// Add the sum of one channel to the side's terms.
INLINE void add_term(const Job& job, Side& side, u64 sum);

INLINE void add_channel(const Job& job, Side& side, u64 sum) {
    side.last_sum = sum;
    add_term(job, side, sum);
}

// Higher is better. A cut's score is the sum of its sides', up to rounding.
INLINE f64 score_side(const Job& job, const Side& side);
INLINE f64 score_cut(const Job& job, const Side& left, const Side& right);

// A difference of scores, as whole weight times impurity.
INLINE f64 unscale_gain(const Scales& scales, f64 gain);

// What monotonic constraints bound.
INLINE f64 mean_of(const Scales& scales, const Side& side);

// How a node sorts categories: by their mean in one channel of one output.

constexpr u32 TOP_KEY = (1 << 24) - 1;

INLINE i32 pivot_output(const Job& job, const Node& node) {
    return __umulhi(derive(node.key, NODE_PIVOT) >> 32, n_outputs(job));
}

INLINE u32 pivot_channel(const Job& job, const Node& node, const Scales& scales);

// What a row with this whole target in the pivot output adds to that channel, per unit of weight.
INLINE u32 pivot_amount(const Job& job, const Node& node, const Scales& scales, u32 target);

// The mean as an integer of at most TOP_KEY.
INLINE u32 mean_key(f64 sum, f64 weight);
