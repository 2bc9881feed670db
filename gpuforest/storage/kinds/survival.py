"""A survival forest as members of a document, and back."""

from typing import Any

import numpy as np

from gpuforest.engines.interface import HAZARD_BITS
from gpuforest.engines.objectives import LOG_RANK
from gpuforest.engines.problem import MAX_ROWS, MAX_TARGET
from gpuforest.model.fitted import HOST
from gpuforest.model.survival.hazards import Hazards, SurvivalModel
from gpuforest.storage.fields import Fields, narrowed, packed, rises_in_runs, starts_of
from gpuforest.storage.model_file import describe_model, read_model


def describe_survival(model: SurvivalModel) -> dict[str, Any]:
    times, is_event, start, steps = model.host_hazards()
    hazards = {"times": times, "is_event": packed(is_event), "steps": steps}
    return describe_model(model) | {"hazards": hazards | {"n_steps": narrowed(np.diff(start))}}


def read_survival(fields: Fields) -> SurvivalModel:
    fields.number("n_outputs", int, 1, 1)
    model = read_model(fields, [LOG_RANK])
    hazards = _read_hazards(fields.part("hazards"), model.n_leaves)
    return SurvivalModel(model.host_forest(), HOST, model.facts, hazards)


def _read_hazards(fields: Fields, n_leaves: int) -> Hazards:
    times = fields.reals("times", (None,), 0, MAX_TARGET).astype(np.float64)
    fields.check((times[1:] > times[:-1]).all(), "times", "is out of order")
    is_event = fields.flags("is_event", len(times))
    fields.check(0 < (n_events := np.count_nonzero(is_event)) < 2**31, "is_event", "marks no time")
    start = starts_of(fields.integers("n_steps", (n_leaves,), 0, MAX_ROWS))
    mask = 2 ** int(n_events).bit_length() - 1
    steps = fields.integers("steps", (int(start[-1]),), 0, 2**HAZARD_BITS | mask).astype(np.int64)
    ranks, runs = steps & mask, start[np.append(True, start[1:] > start[:-1])]
    fields.check(ranks.max(initial=0) < n_events, "steps", "points past the times")
    fields.check(rises_in_runs(ranks, runs), "steps", "is out of order")
    return Hazards(times, is_event, start, steps)
