"""What all parts must agree on before any is converted: classes, class weights and columns."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuforest.dask import tallies
from gpuforest.dask.cluster import Cluster
from gpuforest.dask.parts import Part, map_parts
from gpuforest.engines import devices
from gpuforest.engines.objectives import VARIANCE, Objective
from gpuforest.inputs import Schema
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.settings import FitRequest
from gpuforest.training.targets import Answers, as_columns, read_classes, read_numbers
from gpuforest.training.weights import ClassWeight, as_given, balanced, read_weights


class Survey(NamedTuple):
    """Enough to read any part as if it were read with all the others."""

    schema: Schema
    classes: list[np.ndarray]  # per output; empty in regression
    class_weights: np.ndarray | None  # float64, for the classes of all outputs side by side
    objective: Objective


class _Glance(NamedTuple):
    outline: tallies.Outline | None  # None in a warm start
    n_outputs: int
    classes: list[np.ndarray]
    totals: list[np.ndarray]  # the sample weight in each of those


def survey(cluster: Cluster, request: FitRequest, parts: Sequence[Part], n_shards: int) -> Survey:
    settings, earlier = request.settings, request.earlier
    known = earlier.facts.classes if earlier else []
    glance = partial(_glance, settings.objective, settings.categorical_features, not earlier)
    glances = cluster.gather(map_parts(cluster, glance, parts))
    if earlier and glances[0].n_outputs != earlier.facts.n_outputs:
        raise ValueError("A warm start cannot change the number of outputs.")
    classes, totals = _merge_classes(glances, known)
    class_weights = _class_weights(settings.fixed_class_weight, classes, totals)
    if earlier:
        return Survey(earlier.facts.schema, classes, class_weights, settings.objective)
    outline = tallies.merge_outlines([one.outline for one in glances])
    found = Survey(tallies.conclude(outline, []), classes, class_weights, settings.objective)
    if not outline.to_tally:
        return found
    # The values are merged by buckets, so that only those that the model keeps meet in one place.
    tally = partial(_tally, outline, found, n_shards)
    buckets = cluster.exchange(map_parts(cluster, tally, parts), n_shards)
    sums = cluster.map(tallies.add_up, buckets)
    digests = cluster.gather(cluster.map(tallies.digest, sums))
    if ranked := {j for one in digests for j in one.to_rank}:
        # The model itself has to hold every value of these columns.
        digests = cluster.gather(cluster.map(partial(tallies.digest, ranked=ranked), sums))
    return found._replace(schema=tallies.conclude(outline, digests))


def read_part(found: Survey, part: Part) -> tuple[Answers, np.ndarray | None]:
    """Return a part's targets, and its weights or None. Unlike a whole table's, all may be 0."""
    labels = _read_labels(part, found.objective, found.classes)
    weights = _sample_weights(part, labels)
    if found.class_weights is None:
        return labels, weights
    factors = found.class_weights[labels.targets.values].prod(axis=1)
    return labels, factors if weights is None else weights * factors


def _glance(
    objective: Objective, categorical_features: object, is_new: bool, part: Part
) -> _Glance:
    labels = _read_labels(part, objective, [])
    weights = _sample_weights(part, labels)
    totals = [
        np.bincount(numbers - numbers.min(), weights)
        for numbers in labels.targets.values.T[: len(labels.classes)]
    ]
    outline = tallies.outline(part.X, categorical_features) if is_new else None
    return _Glance(outline, labels.targets.values.shape[1], labels.classes, totals)


def _read_labels(part: Part, objective: Objective, known: list[np.ndarray]) -> Answers:
    home = devices.cpu_engine(1)
    y = as_columns(leaf_kind(objective).read_y(part.y), home)
    if objective.has_classes:
        return read_classes(y, home, known)
    # Poisson's own checks wait for the shards: a part of a sorted file may be all zeros.
    return read_numbers(y, VARIANCE, home)


def _sample_weights(part: Part, labels: Answers) -> np.ndarray | None:
    if part.sample_weight is not None and np.all(np.asarray(part.sample_weight) == 0):
        return np.zeros(len(part.rows))
    return read_weights(part.sample_weight, None, labels)


def _merge_classes(
    glances: Sequence[_Glance], known: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each output's classes, and the sample weight in each."""
    classes, totals = [], []
    for output in range(len(glances[0].classes)):
        seen = np.concatenate([one.classes[output] for one in glances])
        labels = read_classes(seen[:, None], devices.cpu_engine(1), known[output : output + 1])
        weights = np.concatenate([one.totals[output] for one in glances])
        classes += labels.classes
        totals.append(np.bincount(labels.targets.values[:, 0], weights, len(classes[-1])))
    return classes, totals


def _class_weights(
    class_weight: ClassWeight, classes: list[np.ndarray], totals: list[np.ndarray]
) -> np.ndarray | None:
    if class_weight is None:
        return None
    if not isinstance(class_weight, str):
        given = as_given(class_weight, classes)
        if not (given >= 0).all():
            raise ValueError(f"class_weight gives a class {given.min():g}, not 0 or more.")
        return given
    # One row for each class, with the weight of all its rows.
    return np.concatenate([balanced(np.arange(len(t))[:, None], (len(t),), t) for t in totals])


def _tally(
    outline: tallies.Outline, found: Survey, n_buckets: int, part: Part
) -> list[tallies.Tally]:
    weights = read_part(found, part)[1]
    rows = slice(None) if weights is None else weights > 0
    return tallies.tally(part.X, outline, rows, n_buckets)
