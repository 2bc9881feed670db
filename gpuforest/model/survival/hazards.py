"""The hazards in the leaves, the risk scores that follow from them, and the model of both."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.interface import HAZARD_BITS, Distributions, Engine
from gpuforest.model.fitted import HOST, Facts, Model, Placed
from gpuforest.model.forest import Array, Forest, is_on_host
from gpuforest.runtime.threads import spans

_RISK_LEAVES = 2**20  # summed at once


class Hazards(NamedTuple):
    """A leaf has a step for each time at which one of its own rows had the event."""

    times: np.ndarray  # float64 (n_times,), on the host: of the training rows, ascending
    is_event: np.ndarray  # bool (n_times,), on the host. A step's rank counts only these times
    start: Array  # see Engine.find_hazards
    steps: Array

    @property
    def event_times(self) -> np.ndarray:
        return self.times[self.is_event]

    @property
    def rank_bits(self) -> int:
        return int(np.count_nonzero(self.is_event)).bit_length()

    def moved(self, move: Callable[[Array], Array]) -> "Hazards":
        return self._replace(start=move(self.start), steps=move(self.steps))


def join_leaves(parts: Sequence[Distributions], xp: ModuleType) -> Distributions:
    """Return the leaves of all parts, in order."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.cumsum([0, *(len(one.steps) for one in parts[:-1])]).tolist()
    ends = [one.start[1:] + n for one, n in zip(parts, offsets, strict=True)]
    steps = xp.concatenate([one.steps for one in parts])
    return Distributions(xp.concatenate([parts[0].start[:1], *ends]), steps)


def join_hazards(parts: Sequence[Hazards]) -> Hazards:
    """Return the leaves of all parts, on the times of all. They are on the host."""
    times = np.unique(np.concatenate([one.times for one in parts]))
    event_times = np.unique(np.concatenate([one.event_times for one in parts]))
    bits, leaves = len(event_times).bit_length(), []
    for one in parts:
        ranks = np.searchsorted(event_times, one.event_times)[one.steps & 2**one.rank_bits - 1]
        leaves.append(Distributions(one.start, one.steps >> bits << bits | ranks))
    return Hazards(times, np.isin(times, event_times), *join_leaves(leaves, np))


def with_risks(forest: Forest, hazards: Hazards, engine: Engine) -> Forest:
    """Give each leaf its risk score: its cumulative hazard, summed over the times of all events."""
    xp, bits, n_events = engine.xp, hazards.rank_bits, int(np.count_nonzero(hazards.is_event))
    home, keep = (np, engine.to_host) if is_on_host(forest.splits) else (xp, engine.adopt)
    risks = home.empty((len(forest.leaf_rows), 1))
    for leaves in spans(len(risks), _RISK_LEAVES):
        start = engine.adopt(hazards.start[leaves.start : leaves.stop + 1])
        steps = engine.adopt(hazards.steps[int(start[0]) : int(start[-1])])
        running = xp.zeros(len(steps) + 1, np.int64)  # may wrap: only differences are read
        running[1:] = xp.cumsum((steps >> bits) * (n_events - (steps & 2**bits - 1)))
        running = running[start - start[0]]
        risks[leaves, 0] = keep((running[1:] - running[:-1]) * 2.0 ** (bits - HAZARD_BITS))
    return forest._replace(values=risks, leaf_deviation=home.zeros(len(risks), np.float32))


class SurvivalModel(Model):
    """A forest whose leaves vote their risk scores, and the hazards that those come from."""

    def __init__(self, forest: Forest, place: str, facts: Facts, hazards: Hazards) -> None:
        super().__init__(forest, place, facts)
        self.times, self.is_event = hazards.times, hazards.is_event
        self._hazards = Placed(hazards, HOST if is_on_host(hazards.steps) else place, Hazards.moved)

    def __reduce__(self) -> tuple[Any, ...]:
        return SurvivalModel, (self.host_forest(), HOST, self.facts, self.host_hazards())

    def with_facts(self, facts: Facts) -> "SurvivalModel":
        return SurvivalModel(self.host_forest(), HOST, facts, self.host_hazards())

    def copy_to_host(self) -> None:
        super().copy_to_host()
        self.host_hazards()

    def host_hazards(self) -> Hazards:
        return self._hazards.on_host()

    def hazards(self, engine: Engine) -> Hazards:
        return self._hazards.on(engine)


def survival_model(
    forest: Forest,
    engine: Engine,
    facts: Facts,
    earlier: SurvivalModel | None,
    learnt: Sequence[Hazards],
) -> SurvivalModel:
    """The earlier trees get new risk scores too, as those depend on the times of all events."""
    parts = [earlier.host_hazards(), *learnt] if earlier else learnt
    hazards = join_hazards([one.moved(engine.to_host) for one in parts]) if parts[1:] else parts[0]
    return SurvivalModel(with_risks(forest, hazards, engine), engine.name, facts, hazards)
