"""Each column's share of a whole forest's fall in impurity."""

import numpy as np

from gpuforest.engines.devices import cpu_engine
from gpuforest.engines.trim.nodes import Nodes
from gpuforest.explain.impurity import map_runs
from gpuforest.model.fitted import Model


def gain_shares(model: Model, n_threads: int) -> np.ndarray:
    """Unlike in `feature_importances_`, a tree that gains more counts for more."""
    facts = model.facts

    def add_up(nodes: Nodes) -> tuple[np.ndarray, float]:
        gains, units = nodes.gains(facts.objective, facts.n_outputs)
        unit = float(units.max())
        gains *= nodes.spread(units / unit) if unit else 1
        return np.bincount(nodes.columns, gains, facts.schema.n_columns), unit

    parts = map_runs(model, cpu_engine(n_threads), add_up, n_threads)
    largest = max(unit for _, unit in parts)
    total = np.sum([gains * (unit / largest if largest else 1) for gains, unit in parts], axis=0)
    return total / (total.sum() or 1)
