"""The hazards in the leaves of grown trees: their events over their rows at risk, at each time."""

from typing import TYPE_CHECKING

import numpy as np

from gpuforest.engines.interface import Distributions, Engine, Visits
from gpuforest.engines.problem import Targets
from gpuforest.model.bags import weighted_batches
from gpuforest.model.forest import Forest, is_on_host
from gpuforest.model.survival.hazards import (
    Hazards,
    join_leaves,
)
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.categories.as_grown import visit_as_grown
from gpuforest.training.survival.timeline import growth_targets, order_kept

if TYPE_CHECKING:
    from gpuforest.training.plan import Plan


def learn_hazards(plan: "Plan", engine: Engine, forest: Forest, progress: Progress) -> Hazards:
    """Return the hazards of the plan's trees, which are the forest's last."""
    bags, rows, signed = plan.bags, Reader(engine, plan.rows), engine.adopt(plan.targets.values)
    timeline, times = order_kept(signed[:, 0], bags.keep, engine)
    targets = Targets(growth_targets(timeline, len(signed), engine.xp), ())
    # Empty trees stand in for those that grew elsewhere, so that a tree's index is its number.
    split_start = np.pad(forest.split_start, (bags.trees.stop - forest.n_trees, 0))
    walked = forest._replace(split_start=split_start)
    n_bytes = 8 * (len(forest.leaf_rows) + len(bags.trees) * len(signed))  # at most
    stays = not is_on_host(forest.splits) and engine.has_room(2 * n_bytes)
    home, keep = (engine.xp, engine.adopt) if stays else (np, engine.to_host)
    parts = []
    for _, trees, _, weights in weighted_batches(engine, [bags]):
        leaves, leaf_start = visit_as_grown(rows, targets, walked, bags, trees)
        n_leaves = int(walked.leaf_start[trees.stop] - leaf_start[0])
        visits = Visits(leaves, leaf_start - leaf_start[0])
        found = engine.find_hazards(visits, weights, timeline, n_leaves)
        parts.append(Distributions._make(map(keep, found)))
        progress(len(trees))
    times, is_event = engine.to_host(times), engine.to_host(timeline.codes & 1 == 0)
    is_first = np.append(True, times[1:] != times[:-1])  # and events come first
    return Hazards(times[is_first], is_event[is_first], *join_leaves(parts, home))
