"""Grow a forest: a few trees per task, joined in order as they come in."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.lanes import LANES
from gpuforest.engines.cpu.compiler.structs import run, step_address
from gpuforest.engines.cpu.grow.bootstrap import sampler_for
from gpuforest.engines.cpu.grow.piles import Pile
from gpuforest.engines.cpu.grow.set_up import apart, enlarge_stack, make_grower, make_template
from gpuforest.engines.cpu.grow.state import SET_WORDS, ForestRoom, Grower
from gpuforest.engines.cpu.grow.tree import grow_trees
from gpuforest.engines.cpu.objectives.parts import GrowthStep
from gpuforest.engines.cpu.trim.race import make_room_for_race, race_trees
from gpuforest.engines.cpu.trim.sweeps import CpuSweeps
from gpuforest.engines.objectives import Objective
from gpuforest.engines.order_splits import attach_orders
from gpuforest.engines.orders import draw_orders
from gpuforest.engines.problem import MAX_ROWS, Codes, Ordering, Rule, Sampling, Targets
from gpuforest.engines.sampling import Weighing, weigh
from gpuforest.engines.trim.trees import is_trimmed, trim
from gpuforest.model.forest import Forest, Shares, shift_level_sets, starts_of
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.threads import even_spans, stream_from_threads

# Small trees share a task, up to this many rows and leaves in all.
_TASK_ROWS, _TASK_LEAVES = 2**18, 2**14
_TRIMMED_LEAVES = 2**16  # as trimming takes longer to start
_THREAD_SEARCHES = 2**13  # rows x trees x groups of columns: fewer do not repay starting a thread
_SAMPLE_TREES = 4  # enough to tell the size of the rest
_SMALLER = "Grow fewer trees, or smaller ones by min_samples_leaf, max_depth or max_samples."

# The filled part of each array of ForestRoom.
Piece = dict[str, np.ndarray]


def grow_forest(
    codes: Codes,
    targets: Targets,
    rule: Rule,
    sampling: Sampling,
    trees: range,
    progress: Callable[[int], object],
    n_threads: int,
) -> Forest:
    template = make_template(codes, targets, rule, sampling)
    step_address(_grower_of(template))  # compile on this thread, where Ctrl-C can interrupt it
    objective = rule.objective
    width = objective.n_channels(template.targets.n_outputs, targets.n_classes)
    sampler = sampler_for(sampling)
    tree_rows = min(sampling.n_rows, sampling.n_draws or sampling.n_rows)
    tree_leaves = _most_leaves(rule, tree_rows)
    per_thread = threading.local()
    piles: dict[str, Pile] = {}
    emptied: SimpleQueue[ForestRoom] = SimpleQueue()

    def grow_some(span: slice) -> tuple[ForestRoom, Piece]:
        if not hasattr(per_thread, "grower"):
            per_thread.grower = make_grower(template, objective, width, tree_rows)
            if template.race.most_leaders:
                make_room_for_race(per_thread.grower, tree_leaves)
        g = per_thread.grower
        try:
            g.grown = emptied.get_nowait()
        except Empty:
            g.grown = _make_grown(g, objective, width, tasks[0].stop, tree_rows, tree_leaves)
        counts = sampler.counts(trees[span])
        weighing = weigh(sampling, targets, counts, np)
        if codes.ordering is None:
            piece = _grow(g, trees[span], counts, *weighing)
        else:
            piece = _grow_on_orders(g, trees[span], counts, weighing, codes.ordering)
        if is_trimmed(rule):
            forest = _as_forest(piece, objective, width)
            piece |= _as_piece(trim(forest, CpuSweeps, rule, g.targets.n_outputs))
        return g.grown, piece

    def take(result: tuple[ForestRoom, Piece]) -> None:
        grown, piece = result
        _pile_up(piles, piece, len(tasks))
        _require_room(piles, len(trees))
        progress(grown.n_trees)
        emptied.put(grown)

    searches = sampling.n_rows * len(trees) * -(-rule.max_features // LANES)
    n_threads = max(min(n_threads, searches // _THREAD_SEARCHES), 1)
    task_leaves = _TRIMMED_LEAVES if is_trimmed(rule) else _TASK_LEAVES
    usual_leaves = 4 * template.race.most_leaders or tree_leaves
    task_trees = max(min(_TASK_ROWS // sampling.n_rows, task_leaves // usual_leaves), 1)
    tasks = even_spans(len(trees), task_trees, n_threads)
    stream_from_threads(grow_some, tasks, n_threads, take, lambda: template.abandoned.fill(1))
    return _as_forest({name: pile.finish() for name, pile in piles.items()}, objective, width)


def _grower_of(g: Grower) -> GrowthStep:
    return race_trees if g.race.most_leaders else grow_trees


def _most_leaves(rule: Rule, tree_rows: int) -> int:
    by_depth = MAX_ROWS if rule.multiway else 2 ** min(rule.max_depth, MAX_ROWS.bit_length())
    return min(max(tree_rows // rule.min_samples_leaf, 1), by_depth)


def _grow(
    g: Grower, trees: range, counts: np.ndarray, factors: np.ndarray | None, totals: np.ndarray
) -> Piece:
    task, grown = g.task, g.grown
    grown.n_trees = grown.n_splits = grown.n_level_sets = 0
    grown.n_leaves = grown.n_mixed = grown.n_entries = 0
    task.first_tree, task.n_trees = trees.start, len(trees)
    task.bootstraps, task.root_weights = counts, totals
    if factors is not None:
        task.factors = np.ascontiguousarray(factors, np.float64)
        task.factor_stride = g.table.n_rows if len(factors) > 1 else 0
    run(_grower_of(g), g)
    while g.tree.n_waiting == g.tree.stack_room:
        enlarge_stack(g.tree)
        run(grow_trees, g)
    return _filled(grown)


def _grow_on_orders(
    g: Grower, trees: range, counts: np.ndarray, weighing: Weighing, ordering: Ordering
) -> Piece:
    orders = draw_orders(ordering, trees, counts, weighing.factors, np)
    g.ordering.fold_keys, g.ordering.multipliers, g.ordering.fold_places, stored = orders
    g.ordering.n_places = orders.places.shape[1]
    piece = _grow(g, trees, counts, *weighing)
    splits, sizes, level_sets = piece["splits"], piece["sizes"], piece["level_sets"]
    return piece | {"level_sets": attach_orders(splits, sizes, level_sets, ordering, stored, np)}


def _filled(grown: ForestRoom) -> Piece:
    filled = {"sizes": grown.n_trees, "splits": grown.n_splits, "level_sets": grown.n_level_sets}
    filled |= {"mixed_size": grown.n_mixed, "column": grown.n_entries, "share": grown.n_entries}
    leaf_arrays = ("leaf_rows", "leaf_weight", "leaf_deviation", "values", "label")
    filled |= dict.fromkeys(leaf_arrays, grown.n_leaves)
    return {name: getattr(grown, name)[:n] for name, n in filled.items()}


def _make_grown(
    g: Grower, objective: Objective, width: int, n_trees: int, tree_rows: int, tree_leaves: int
) -> ForestRoom:
    """Return room for the largest trees possible. Pages that stay untouched take no memory."""
    n_leaves = n_trees * tree_leaves
    n_sparse, n_dense = (n_leaves, 0) if objective.has_sparse_leaves else (0, n_leaves)
    n_entries = min(n_trees * tree_rows * g.targets.n_outputs, n_sparse * width)
    grown = ForestRoom(
        sizes=np.empty(n_trees, np.int64),
        splits=np.empty((n_leaves, 4), np.uint32),
        level_sets=np.empty((n_leaves if g.steps.order_categories else 0, SET_WORDS), np.uint32),
        leaf_rows=np.empty(n_leaves, np.int32),
        leaf_weight=np.empty(n_leaves),
        leaf_deviation=np.empty(n_dense, objective.deviation_dtype(width)).view(np.float32),
        values=np.empty((n_dense, width)),
        label=np.empty(n_sparse, np.int32),
        mixed_size=np.empty(n_sparse, np.int32),
        column=np.empty(n_entries, np.int32),
        share=np.empty(n_entries),
    )
    return apart(grown)


def _pile_up(piles: dict[str, Pile], piece: Piece, n_pieces: int) -> None:
    if not piles:
        piles.update({name: Pile(part, n_pieces) for name, part in piece.items()})
    # Mixed leaves are numbered on from those of the earlier pieces.
    piece["label"] -= (piece["label"] >> 31) & piles["mixed_size"].length
    if len(piece["level_sets"]):
        shift_level_sets(piece["splits"], piles["level_sets"].length)
    for name, part in piece.items():
        piles[name].add(part)


def _require_room(piles: dict[str, Pile], n_trees: int) -> None:
    n_done = piles["sizes"].length
    if n_done >= _SAMPLE_TREES:
        rest = sum(pile.n_bytes for pile in piles.values()) * (n_trees - n_done) // n_done
        require_memory(rest, "The rest of the forest", _SMALLER)


def _as_forest(piece: Piece, objective: Objective, width: int) -> Forest:
    whole: dict[str, Any] = dict(piece)
    whole["leaf_deviation"] = whole["leaf_deviation"].view(objective.deviation_dtype(width).base)
    if objective.has_sparse_leaves:
        start = starts_of(whole["mixed_size"])
        whole["values"] = Shares(whole["label"], start, whole["column"], whole["share"], width)
    return Forest._make([starts_of(whole["sizes"]), *(whole[name] for name in Forest._fields[1:])])


def _as_piece(forest: Forest) -> Piece:
    """Return the arrays that this kind of forest fills."""
    piece = forest._asdict() | {"leaf_deviation": forest.leaf_deviation.view(np.float32)}
    piece["sizes"] = np.diff(piece.pop("split_start"))
    if isinstance(forest.values, Shares):
        label, start, column, share, _ = piece.pop("values")
        mixed_size = np.diff(start).astype(np.int32)
        piece |= {"label": label, "mixed_size": mixed_size, "column": column, "share": share}
    return piece
