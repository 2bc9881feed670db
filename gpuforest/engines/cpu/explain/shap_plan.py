"""Lay out the paths to a task's leaves, the same for every row: as a tour's steps, or as forks.

Twin of kernels/explain/shap_plan.cuh. docs/shap.md gives the method, and the meaning of a
column's boost.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import choose, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import (
    STACK_WORDS,
    Floats,
    Int32s,
    Int64s,
    Struct,
    is_set,
    nth,
    on_stack,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SPLIT_WORDS, TEST
from gpuforest.engines.cpu.predict.walk import Walk
from gpuforest.engines.shap_terms import Terms
from gpuforest.model.forest import COLUMN_MASK, Forest

AT_LEAVES = NO_DEPTH = -1
_PATH_LEVELS = STACK_WORDS // 3

# A fork is a split on a task's paths, in FORK_FLOATS numbers that begin as the split does. Forks
# lie in preorder. A slot names an edge of the current path: 2 * the depth of its end, + 1 for a
# right one. A root has slot 0, and NO_SLOT stands for an edge that every row follows.
FORK_FLOATS = 7
SLOT = 3  # as int32: of the edge that leads here,
EARLIER = 4  # of the nearest edge above on the same column,
SIZE = 5  # and the forks in this subtree
PASSED = 3  # as float64: the share of weight that the splits above on this column pass on,
RIGHT_SHARE = 4
VALUE = 5  # and each child's value: NaN for a fork, and 0 for one that is not the task's
NO_SLOT = 1


@struct
class Step(Struct):
    """A move between a split and its children, or a visit to its leaves."""

    split: int
    before_left: float  # the boost of the split's column, for rows that go left
    before_right: float
    after_left: float  # at leaves: the sum of term * (the leaf's boost - before)
    after_right: float
    value: float  # at leaves: the sum of their terms
    depth: int  # of the split, or AT_LEAVES
    earlier: int  # the depth of the nearest split above on the same column, or NO_DEPTH


@struct
class Frame(Struct):
    """A split on the path to the current leaf."""

    split: int
    leaf: int
    size: int
    column: int
    cover: float
    boost: float
    below_left: float  # the boosts in the child that the path enters
    below_right: float
    earlier: int
    n_columns: int
    last_step: int
    fork: int


@struct
class ShapPlan(Struct):
    split_start: Int64s  # from the first tree of the terms
    splits: Int32s
    tree: Int32s
    leaf: Int32s
    value: Floats
    covers: Floats
    n_leaves: int
    term_start: Int64s
    n_tasks: int
    most_steps: int
    n_frames: int

    frames: Frame
    current_tree: int
    depth: int  # of the last frame

    steps: Step
    forks: Floats  # if set, these are made and counted instead
    n_steps: int
    step_start: Int64s  # (n_tasks + 1,)
    n_columns: Int64s  # (n_tasks,): the most distinct columns on one of the task's paths


@struct
class ForkPlan(Struct):
    """The forks of all tasks of some trees. It needs neither their terms nor their splits."""

    forks: Floats  # (n_forks, FORK_FLOATS)
    fork_start: Int64s  # (n_tasks + 1,)
    output: Int64s  # (n_tasks,), ascending
    n_columns: Int64s  # as in ShapPlan
    most_columns: int
    most_forks: int  # in one task
    n_slots: int
    walk: Walk  # for its level sets
    first_point: Int64s  # a sweep's Rules
    n_points: Int64s
    odds: Floats
    weight: Floats

    def count_outputs(self, tasks: range) -> int:
        return int(self.output[tasks.stop - 1] - self.output[tasks.start]) + 1


def make_plan(forest: Forest, terms: Terms, term_start: np.ndarray, as_forks: bool) -> ShapPlan:
    """Return the steps or forks of the tasks that begin or end at these terms."""
    plan = ShapPlan(
        split_start=np.ascontiguousarray(forest.split_start[terms.trees.start :], np.int64),
        splits=np.ascontiguousarray(forest.splits),
        tree=terms.tree,
        leaf=terms.leaf,
        value=terms.value,
        covers=terms.covers,
        n_leaves=len(terms.covers) // 2,
        term_start=term_start,
        n_tasks=len(term_start) - 1,
        step_start=np.zeros(len(term_start), np.int64),
        n_columns=np.zeros(len(term_start) - 1, np.int64),
    )
    run(measure_tasks, plan)
    plan.frames = Frame.array(plan.n_frames + 1)
    if as_forks:  # which are no more than the steps
        plan.forks = np.empty((plan.most_steps + 1, FORK_FLOATS))
    else:
        plan.steps = Step.array(plan.most_steps + 1)
    run(plan_tasks, plan)
    return plan


def measure_tasks(p: ShapPlan) -> None:
    """Find the most steps and frames that the tasks can need."""
    n_steps = n_frames = depth = 0
    path = on_stack()  # the split, first leaf and size at each of the last term's first levels
    for task in range(p.n_tasks):
        first = p.term_start[task]
        for term in range(first, p.term_start[task + 1]):
            tree, goal = p.tree[term], p.leaf[term]
            previous = p.leaf[term - 1] if term > first and p.tree[term - 1] == tree else -1
            if previous < 0:
                root, depth = p.split_start[tree], 0
                path[0], path[1], path[2] = root, 0, p.split_start[tree + 1] - root
            depth = least(depth, _PATH_LEVELS - 1)
            while goal > path[3 * depth + 1] + path[3 * depth + 2]:
                depth -= 1
            split, leaf, size = path[3 * depth], path[3 * depth + 1], path[3 * depth + 2]
            while size:
                split, leaf, size, _ = _towards(p, split, leaf, size, goal)
                n_steps += choose(size == 0, 1, 2 * (leaf > previous))
                depth += 1
                if depth < _PATH_LEVELS:
                    path[3 * depth], path[3 * depth + 1], path[3 * depth + 2] = split, leaf, size
            n_frames = most(n_frames, depth)
    p.most_steps, p.n_frames = n_steps, n_frames


def plan_tasks(p: ShapPlan) -> None:
    p.depth = NO_DEPTH
    for task in range(p.n_tasks):
        for term in range(p.term_start[task], p.term_start[task + 1]):
            tree, leaf = p.tree[term], p.leaf[term]
            while p.depth >= 0 and (tree != p.current_tree or _is_past(p, leaf)):
                _pop(p)
            if p.depth < 0:
                root = p.split_start[tree]
                size = p.split_start[tree + 1] - root
                if size == 0:
                    continue
                p.current_tree = tree
                _push(p, root, 0, size, _cover_of(p, 0, size))
            _reach(p, leaf, p.value[term])
            p.n_columns[task] = most(p.n_columns[task], nth(p.frames, p.depth).n_columns)
        while p.depth >= 0:
            _pop(p)
        p.step_start[task + 1] = p.n_steps


@inner
def _towards(
    p: ShapPlan, split: int, leaf: int, size: int, goal: int
) -> tuple[int, int, int, bool]:
    """Return the child that has the leaf `goal` under it, and whether it is the left one."""
    on_left = p.splits[SPLIT_WORDS * split + LEFT_SPLITS]
    if goal <= leaf + on_left:
        return split + 1, leaf, on_left + 0, True
    return split + on_left + 1, leaf + on_left + 1, size - on_left - 1, False


@inner
def _is_past(p: ShapPlan, leaf: int) -> bool:
    frame = nth(p.frames, p.depth)
    return leaf > frame.leaf + frame.size


@inner
def _cover_of(p: ShapPlan, leaf: int, size: int) -> float:
    low = p.n_leaves + p.split_start[p.current_tree] - p.split_start[0] + p.current_tree + leaf
    high, cover = low + size + 1, 0.0
    while low < high:
        cover = cover + p.covers[low] * (low & 1) + p.covers[high - 1] * (high & 1)
        low, high = low + 1 >> 1, high >> 1
    return cover


@inner
def _push(p: ShapPlan, split: int, leaf: int, size: int, cover: float) -> None:
    column, earlier = p.splits[SPLIT_WORDS * split + TEST] & COLUMN_MASK, p.depth
    while earlier >= 0 and nth(p.frames, earlier).column != column:
        earlier -= 1
    frame, same = nth(p.frames, p.depth + 1), nth(p.frames, earlier)
    frame.split, frame.leaf, frame.size, frame.column = split, leaf, size, column
    frame.cover, frame.earlier, frame.last_step = cover, earlier, -2
    frame.boost = 1.0 if earlier < 0 else same.below_left + same.below_right
    frame.n_columns = (0 if p.depth < 0 else nth(p.frames, p.depth).n_columns) + (earlier < 0)
    p.depth += 1
    if is_set(p.forks):
        _add_fork(p, frame)


@inner
def _add_fork(p: ShapPlan, frame: Frame) -> None:
    fork, split = p.forks + FORK_FLOATS * p.n_steps, p.splits + SPLIT_WORDS * frame.split
    words = pointer_as(fork, np.int32)
    words[0], words[1], words[TEST] = split[0], split[1], split[TEST]
    words[SLOT] = _slot_below(p, p.depth - 1) if p.depth else 0
    words[EARLIER] = NO_SLOT if frame.earlier < 0 else _slot_below(p, frame.earlier)
    fork[PASSED], fork[VALUE], fork[VALUE + 1] = 1.0 / frame.boost, 0.0, 0.0
    frame.fork = p.n_steps
    p.n_steps += 1


@inner
def _slot_below(p: ShapPlan, depth: int) -> int:
    return 2 * depth + 2 + (nth(p.frames, depth).below_left == 0)


@inner
def _next_step(p: ShapPlan, depth: int) -> Step:
    """Return the last frame's next step.

    It is the step before, if that is its own and of this kind: up and down again is one move,
    and two leaves are one visit.
    """
    frame = nth(p.frames, p.depth)
    if frame.last_step != p.n_steps - 1 or nth(p.steps, frame.last_step).depth != depth:
        step = nth(p.steps, p.n_steps)
        step.split, step.depth, step.earlier = frame.split, depth, frame.earlier
        step.before_left = step.before_right = frame.boost
        step.after_left = step.after_right = step.value = 0.0
        frame.last_step = p.n_steps
        p.n_steps += 1
    return nth(p.steps, frame.last_step)


@inner
def _pop(p: ShapPlan) -> None:
    p.depth -= 1
    if is_set(p.forks):
        fork = nth(p.frames, p.depth + 1).fork
        pointer_as(p.forks + FORK_FLOATS * fork, np.int32)[SIZE] = p.n_steps - fork
    elif p.depth >= 0:
        step, frame = _next_step(p, p.depth), nth(p.frames, p.depth)
        step.before_left, step.before_right = frame.below_left, frame.below_right
        step.after_left = step.after_right = frame.boost


@inner
def _reach(p: ShapPlan, goal: int, value: float) -> None:
    """Go down from the last frame, which has the leaf `goal` under it."""
    while True:
        frame = nth(p.frames, p.depth)
        split, leaf, size, left = _towards(p, frame.split, frame.leaf, frame.size, goal)
        cover = _cover_of(p, leaf, size)
        boost = frame.boost * (frame.cover / cover)
        frame.below_left, frame.below_right = choose(left, boost, 0.0), choose(left, 0.0, boost)
        if is_set(p.forks):
            fork, share = p.forks + FORK_FLOATS * frame.fork, cover / frame.cover
            fork[RIGHT_SHARE] = choose(left, 1.0 - share, share)
            fork[VALUE + 1 - left] = np.nan if size else value / cover
        elif size:
            step = _next_step(p, p.depth)
            step.after_left, step.after_right = frame.below_left, frame.below_right
        else:
            step = _next_step(p, AT_LEAVES)
            step.value += value
            step.after_left += value * (frame.below_left - frame.boost)
            step.after_right += value * (frame.below_right - frame.boost)
        if size == 0:
            return
        _push(p, split, leaf, size, cover)
