"""Objectives of classes: a channel for each class in the node, and their shares in a leaf."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_sum, load, spread, store
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, Struct, cast_to, struct
from gpuforest.engines.cpu.grow.rows import labels_of, sort_items
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives.weights import add_leaf, set_channels, shift_for, weigh_rows

_FEW_CLASSES = 4  # are summed one after another, eight rows at a time


@struct
class ClassRoom(Struct):
    sums: Int64s  # by class; zero between uses
    sorted_rows: Int64s  # these two for gini.py
    slots: Int32s


class_room = cast_to(ClassRoom)


def make_room(g: Grower) -> None:
    n_classes, g.own = int(g.targets.class_start[-1]), ClassRoom()
    by_class = dict.fromkeys(["channel_of", "class_of"], n_classes)
    g.reserve(np.zeros, survey=by_class, own={"sums": n_classes})
    g.survey.has_rest = True
    if g.steps.score_rows:
        g.own.reserve(np.empty, sorted_rows=g.planes.size, slots=g.planes.size)


def survey_classes(g: Grower) -> None:
    """Give each class present a channel. Absent ones would add nothing to any score."""
    survey, targets, sums = g.survey, g.targets, class_room(g.own).sums
    weigh_rows(g)
    n_present = _sum_classes(g, sums)
    set_channels(g, n_present)
    survey.pure = n_present == targets.n_outputs
    survey.first_channels = 0
    for channel in range(n_present):
        label = survey.class_of[channel]
        survey.first_channels += label < targets.class_start[1]
        survey.channel_of[label] = channel
        survey.total[SUMS + channel] = sums[label]
        sums[label] = 0
    has_two = n_present == 2 and targets.n_outputs == 1
    survey.weight_shift = shift = shift_for(survey.total[WEIGHT], 1) if has_two else 0
    survey.by_class, survey.first_plain = shift == 0, SUMS + 2 * (shift > 0)
    if shift:
        labels, weights, first = labels_of(g, 0), survey.weights, survey.class_of[0]
        for i in range(0, g.node.n_rows, LANES):
            some = load(weights + i)
            store(weights + i, some << shift | choose(load(labels + i) == first, some, 0))


def summarise_classes(g: Grower) -> None:
    grown, present, sums = g.grown, g.survey.class_of, class_room(g.own).sums
    leaf = grown.n_leaves
    _, total = add_leaf(g)
    n_present = _sum_classes(g, sums)
    if n_present == 1:
        grown.label[leaf] = present[0]
        sums[present[0]] = 0
        return
    grown.label[leaf] = ~grown.n_mixed
    grown.mixed_size[grown.n_mixed] = n_present
    grown.n_mixed += 1
    for i in range(n_present):
        label = present[i]
        grown.column[grown.n_entries] = label
        grown.share[grown.n_entries] = sums[label] / total
        grown.n_entries += 1
        sums[label] = 0


@inner
def _sum_classes(g: Grower, sums: Int64s) -> int:
    """Add `weights` to the sums, and list the classes present in `class_of`. Return how many."""
    n, present, weights, targets = g.node.n_rows, g.survey.class_of, g.survey.weights, g.targets
    n_present = 0
    for output in range(targets.n_outputs):
        labels = labels_of(g, output)
        first, end = targets.class_start[output], targets.class_start[output + 1]
        if end - first <= _FEW_CLASSES:
            for label in range(first, end):
                total = spread(0)
                for i in range(0, n, LANES):
                    total += choose(load(labels + i) == label, load(weights + i), 0)
                present[n_present], sums[label] = label, lane_sum(total)
                n_present += sums[label] != 0
            continue
        found, n_found = present + n_present, 0
        for i in range(n):
            found[n_found] = label = as_int(labels[i])
            n_found += sums[label] == 0
            sums[label] += weights[i]
        if end - first > most(n_found * n_found, 4 * LANES):
            sort_items(found, n_found)
            n_present += n_found
            continue
        for label in range(first, end):
            present[n_present] = label
            n_present += sums[label] != 0
    return n_present
