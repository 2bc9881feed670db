"""What a fit, its scores and its importances must know of leaves that hold no classes or means.

Such a forest grows as a regressor does. Its leaves then learn what they hold from the rows that
reach them, and vote one number that follows from it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import LOG_RANK, Objective
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Array, Forest
from gpuforest.model.survival.hazards import survival_model
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.out_of_bag import OutOfBagScores
from gpuforest.training.survival import outcomes, scoring, timeline
from gpuforest.training.survival.learning import learn_hazards

if TYPE_CHECKING:
    from gpuforest.training.plan import Plan


class LeafKind:
    """Leaves as the growers make them. Only a kind that `learns` needs the last four methods."""

    learns = False
    error_name = ""  # of `oob_error_`

    def read_y(self, y: Any) -> Any:
        """Return y as a regressor or a classifier would get it. Its values are the plan's."""
        return y

    def give_y(self, values: np.ndarray) -> np.ndarray:
        """Return the result of `read_y` as a scorer gets it."""
        return values

    def growth_targets(self, values: Array, keep: np.ndarray | None, engine: Engine) -> Array:
        """Return what the growers get in place of the plan's values, with rows of no weight."""
        return values

    def choose_scoring(self, scoring: Any) -> Any:
        """Return the scorer of `permutation_importance`. None is the engines' own loss."""
        return scoring

    def learn(self, plan: "Plan", engine: Engine, forest: Forest, progress: Progress) -> Any:
        """Return what the plan's trees hold. They are the forest's last. It has `moved(move)`."""
        raise NotImplementedError

    def make_model(
        self, forest: Forest, engine: Engine, facts: Facts, earlier: Any, learnt: Sequence[Any]
    ) -> Model:
        """Return the model of the `earlier` one's trees, if any, and then of each `learn`."""
        raise NotImplementedError

    def judge(self, plan: "Plan", rows: Reader, model: Model, progress: Progress) -> OutOfBagScores:
        raise NotImplementedError

    def total_error(self, values: np.ndarray, votes: np.ndarray) -> float:
        """Return `oob_error_`'s measure on some rows, times their number."""
        raise NotImplementedError


class HazardLeaves(LeafKind):
    learns, error_name = True, "error (1 - concordance)"
    read_y = staticmethod(outcomes.read_outcomes)
    give_y = staticmethod(outcomes.as_records)
    growth_targets = staticmethod(timeline.targets_of_kept)
    choose_scoring = staticmethod(scoring.survival_scorer)
    learn = staticmethod(learn_hazards)
    make_model = staticmethod(survival_model)
    judge = staticmethod(scoring.judge_out_of_bag)
    total_error = staticmethod(scoring.total_error)


_PLAIN = LeafKind()
LEAF_KINDS: dict[Objective, LeafKind] = {LOG_RANK: HazardLeaves()}


def leaf_kind(objective: Objective) -> LeafKind:
    return LEAF_KINDS.get(objective, _PLAIN)
