"""Trees with child pointers, for walks so many that a shorter step repays the conversion.

A node is two words as wide as the rows' floats: a threshold, and an integer with these fields.

    column | kind of split | left child

The right child follows the left. A walk goes right unless threshold >= x. A leaf's threshold is
a NaN whose bits are ~(the leaf's number), and it is its own right child, so a walk may go on past
it. At a categorical split, the threshold's bits are the level set's number, or its first word if
the rest only repeat that word's last bit. At an ordered one, which takes float64 nodes, they are
the stored threshold times PLACES, under a bit for missing values and a bit that marks the kind.

Most forests with categorical splits get int64 nodes instead, which read the keys of `keyed.py`. The
first word is the bound, and the second has the factor above 32 bits of the same fields. Their kind
is 1 for a table, and "right" means only the second child.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose, least, shift_down
from gpuforest.engines.cpu.compiler.emitter import BIT, Emitter, builtin
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Int32s,
    Int64s,
    PointerType,
    Struct,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SET_WORDS, SPLIT_WORDS, TEST
from gpuforest.engines.cpu.predict.keyed import (
    N_USES,
    TABLE,
    as_keys,
    describe_split,
    have_keys,
    is_short_set,
    passes,
    passes_left,
)
from gpuforest.engines.cpu.predict.walk import in_order
from gpuforest.engines.problem import MAX_LEVELS
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, ORDERED, PLACES, Forest
from gpuforest.runtime.threads import map_in_threads, spans

ROOT = 1  # after one node of padding, so that siblings share a cache line
KEPT_BYTES = 2**28  # the most that a forest keeps, for each width of float

# What a walk expects to meet. Each includes those before it, and takes longer steps.
FINITE, MISSING, LEVELS = range(3)
KEYS, TABLES = 3, 4  # likewise, in int64 nodes

_NAN_RIGHT, _NAN_LEFT, _FEW_LEVELS, _MANY_LEVELS = range(4)
_KIND_BITS = 2
_ORDER_BITS = 53
_TASK_SPLITS = 2**15
_MOST_SPLITS = 2**30 - 1  # of one tree, for its nodes' numbers to fit in 31 bits
_MOST_NARROW_SPLITS = 2**22 - 1  # for its leaves' numbers to fit in a float32 NaN


class Linked(NamedTuple):
    nodes: np.ndarray  # float32, float64 or int64 (n_nodes, 2)
    node_start: np.ndarray  # int64 (n_trees,), in words
    child_bits: int
    uses: np.ndarray | None = None  # of int64 nodes: see `have_keys`

    def cells(self, X: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """Return what the nodes read, in C order. The last axis of X has these columns."""
        if self.uses is None:
            return np.require(X, self.nodes.dtype, ["C", "ALIGNED"])
        return as_keys(X, self.uses[columns])

    @property
    def expects_levels(self) -> int:
        """What a walk must expect, if there are categorical splits."""
        return LEVELS if self.uses is None else TABLES if self.uses[:, TABLE].any() else KEYS


@struct
class Linking(Struct):
    short_loops = True

    splits: Int32s
    level_sets: Int32s
    split_start: Int64s
    n_trees: int
    nodes: Bytes
    node_start: Int64s
    child_bits: int
    uses: Bytes


def keep_linked(forest: Forest, X: np.ndarray, n_threads: int) -> None:
    """Have `link` answer at once for as long as the forest lives, if memory allows."""
    if is_kept(forest, X):
        return
    n_words = 4 * (len(forest.splits) + forest.n_trees)
    if n_words * _word_type(forest, X).itemsize <= KEPT_BYTES:
        forest.derived[_key(X)] = link(forest, range(forest.n_trees), X, n_threads)


def is_kept(forest: Forest, X: np.ndarray) -> bool:
    return _key(X) in forest.derived


def _key(X: np.ndarray) -> tuple[str, int, int]:
    return "linked", X.itemsize, X.shape[1]


def _word_type(forest: Forest, X: np.ndarray) -> np.dtype:
    """Return X's type, int64 for categories, or float64 where the fields need more room."""
    size = int(np.diff(forest.split_start).max())
    n_bits = (X.shape[1] - 1).bit_length() + _KIND_BITS + (2 * size + 1).bit_length()
    if len(forest.level_sets):
        return np.dtype(np.int64 if n_bits < 32 else np.float64)
    return X.dtype if n_bits < 32 and size <= _MOST_NARROW_SPLITS else np.dtype(np.float64)


def link(forest: Forest, trees: range, X: np.ndarray, n_threads: int) -> Linked:
    """Return these consecutive trees, linked for rows like those of X."""
    if whole := forest.derived.get(_key(X)):
        return whole._replace(node_start=whole.node_start[trees.start : trees.stop])
    linked = _link_as(_word_type(forest, X), forest, trees, X.shape[1], n_threads)
    if linked.uses is None or have_keys(linked.uses):
        return linked
    del linked
    return _link_as(np.dtype(np.float64), forest, trees, X.shape[1], n_threads)


def _link_as(dtype: np.dtype, forest: Forest, trees: range, width: int, n_threads: int) -> Linked:
    split_start = np.ascontiguousarray(forest.split_start[trees.start : trees.stop + 1], np.int64)
    sizes = np.diff(split_start)
    size = int(sizes.max())
    if size > _MOST_SPLITS:
        raise ValueError(f"A tree has {size:,} splits, and the limit is {_MOST_SPLITS:,}.")
    node_start = np.concatenate([[0], np.cumsum(4 * (sizes + 1))])
    nodes = np.empty((node_start[-1] // 2, 2), dtype)
    uses = np.zeros((width, N_USES), bool) if dtype == np.int64 else None
    linked = Linked(nodes, node_start[:-1], (2 * size + 1).bit_length(), uses)
    splits = np.ascontiguousarray(forest.splits, np.uint32)
    level_sets, step = np.ascontiguousarray(forest.level_sets), _link_step(nodes.dtype.type)

    def link_some(some: slice) -> None:
        job = Linking(splits=splits, split_start=split_start[some], n_trees=some.stop - some.start)
        job.nodes, job.node_start = nodes, node_start[some]
        job.level_sets, job.child_bits = level_sets, linked.child_bits
        if uses is not None:
            job.uses = uses
        run(step, job)

    map_in_threads(link_some, spans(len(trees), _TASK_SPLITS // (size + 1)), n_threads)
    return linked


@functools.cache
def _link_step(dtype: type) -> Callable[[Linking], None]:
    def link_trees(job: Linking) -> None:
        for tree in range(job.n_trees):
            first, nodes = (
                job.split_start[tree],
                pointer_as(job.nodes, dtype) + job.node_start[tree],
            )
            _link_tree(
                job, job.splits + first * SPLIT_WORDS, job.split_start[tree + 1] - first, nodes
            )

    return link_trees


@inner
def _link_tree(job: Linking, splits: Int32s, n_splits: int, nodes: Any) -> None:
    """Split s has the children 2s + 2 and 2s + 3. Until its turn, their place holds its subtree."""
    words = _as_integers(nodes)
    if n_splits == 0:
        words[2 * ROOT], words[2 * ROOT + 1] = ~0, ROOT - 1
        return
    _place(job, splits, nodes, ROOT, 0, n_splits, 0)
    for split in range(n_splits):
        left, passed = 2 * split + 2, splits[split * SPLIT_WORDS + LEFT_SPLITS] + 1
        size, leaf = as_int(words[2 * left]), as_int(words[2 * left + 1])
        source, swap = splits + split * SPLIT_WORDS, 0
        if _has_keys(nodes):
            swap = passes_left(job.level_sets, source[TEST], pointer_as(source, np.float64)[0])
        _place(job, splits, nodes, left + swap, split + 1, passed - 1, leaf)
        _place(job, splits, nodes, left + 1 - swap, split + passed, size - passed, leaf + passed)


@inner
def _place(
    job: Linking, splits: Int32s, nodes: Any, at: int, split: int, size: int, leaf: int
) -> None:
    """Write the root of a subtree. Half of them are leaves, so this does not branch on that."""
    source, words = splits + choose(size > 0, split, 0) * SPLIT_WORDS, _as_integers(nodes)
    test, exact, left = source[TEST], pointer_as(source, np.float64)[0], 2 * split + 2
    later = words + choose(size > 0, 2 * left, 0)
    later[0], later[1] = size, leaf
    if _has_keys(nodes):
        bits, factor, use = describe_split(job.level_sets, test, exact)
        kind = as_int(use == TABLE)
        job.uses[(test & COLUMN_MASK) * N_USES + use] = 1
    else:
        factor = 0
        bits, kind = _describe_in_floats(job, nodes + 2 * at, test, exact)
    fields = ((test & COLUMN_MASK) << _KIND_BITS | kind) << job.child_bits | left
    words[2 * at] = choose(size > 0, bits, ~leaf)
    words[2 * at + 1] = choose(size > 0, factor << 32 | fields, at - 1)


@inner
def _describe_in_floats(job: Linking, node: Any, test: int, exact: float) -> tuple[int, int]:
    """Return the threshold's bits, and the kind of split."""
    # Rounded down, a threshold sends every float32 the same way.
    node[0] = exact
    bits, kind = as_int(_as_integers(node)[0]), choose(test < 0, _NAN_LEFT, _NAN_RIGHT)
    bits -= choose(node[0] > exact, bits >> 63 | 1, 0)
    if test & ORDERED:
        bits, kind = as_int(exact * PLACES) | (2 + (test < 0)) << _ORDER_BITS, _MANY_LEVELS
    elif test & CATEGORICAL:
        words = job.level_sets + as_int(exact) * SET_WORDS
        if is_short_set(words):
            return as_int(words[0]), _FEW_LEVELS
        return as_int(exact), _MANY_LEVELS
    return bits, kind


@builtin(lambda nodes: types.boolean)
def _has_keys(e: Emitter, nodes: Any) -> Any:
    return BIT(isinstance(e.kinds[0].dtype, types.Integer))


@builtin(lambda floats: PointerType(types.Integer.from_bitwidth(floats.dtype.bitwidth)))
def _as_integers(e: Emitter, floats: Any) -> Any:
    return e.as_result(floats)


@inner
def fields_of(nodes: Any, at: int) -> int:
    word = as_int(_as_integers(nodes)[2 * at + 1])
    return word & 2**32 - 1 if _has_keys(nodes) else word


@inner
def column_in(fields: int, child_bits: int) -> int:
    return shift_down(fields, child_bits + _KIND_BITS)


@inner
def left_child_in(fields: int, child_bits: int) -> int:
    return fields & (1 << child_bits) - 1


@inner
def is_split(nodes: Any, at: int, child_bits: int) -> int:
    """Return 0 or 1."""
    return as_int(np.uint32(left_child_in(fields_of(nodes, at), child_bits)) > np.uint32(at))


@inner
def leaf_at(nodes: Any, at: int) -> int:
    return ~as_int(_as_integers(nodes)[2 * at])


@inner
def goes_right(
    nodes: Any, at: int, x: Any, child_bits: int, level_sets: Int32s, expects: int
) -> int:
    """Return 0 or 1."""
    if _has_keys(nodes):
        bound, factor = as_int(nodes[2 * at]), as_int(pointer_as(nodes + 2 * at, np.int32)[3])
        by_table = as_int(nodes[2 * at + 1]) << 63 - child_bits >> 63 if expects == TABLES else 0
        return passes(as_int(x), bound, factor, by_table, level_sets)
    right = as_int(not nodes[2 * at] >= x)
    if expects == FINITE:
        return right
    kind = fields_of(nodes, at) >> child_bits
    right -= kind & as_int(x != x)
    if expects == MISSING:
        return right
    bits = as_int(_as_integers(nodes)[2 * at])
    code = as_int(choose((x >= 0) & (x < MAX_LEVELS), as_float(x), -1.0)) + 1
    if kind & 3 == _MANY_LEVELS:
        if bits >> _ORDER_BITS:
            missing_left = bits >> _ORDER_BITS & 1 != 0
            return 1 - as_int(in_order(level_sets, bits & (1 << _ORDER_BITS) - 1, x, missing_left))
        return ~level_sets[bits * SET_WORDS + (code >> 5)] >> (code & 31) & 1
    return choose(kind & _FEW_LEVELS != 0, ~bits >> least(code, 31) & 1, right)
