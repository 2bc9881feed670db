"""Lets pickles of release 0.1 find their classes, which have moved.

Those pickles hold the model as its classes, by position. So each class below must go on taking the
arguments that it took then; tests/storage/test_pickles.py opens such pickles. Later ones hold the
model file format, and name only the public estimators.
"""

import sys
from types import ModuleType

from gpuforest.engines.objectives import ENTROPY, GINI, POISSON, VARIANCE, Objective
from gpuforest.engines.problem import Sampling
from gpuforest.estimators.selection import OOBFeatureSelector
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import Facts, Model, Stage
from gpuforest.model.forest import Forest, Shares
from gpuforest.model.quantiles import Quantiles
from gpuforest.model.voting import Voting


def _objective(number: int) -> Objective:
    """Stand in for the enumeration `Criterion`, whose members were pickled by number."""
    return (GINI, ENTROPY, VARIANCE, POISSON)[number]


_MOVED: dict[str, dict[str, object]] = {
    "estimators.model": {"Facts": Facts, "Model": Model, "Stage": Stage},
    "estimators.quantile_forest": {"QuantileModel": Model},
    "forest": {"Forest": Forest, "Shares": Shares},
    "oob": {"Bags": Bags},
    "params": {"Criterion": _objective, "Sampling": Sampling},
    "quantiles": {"Quantiles": Quantiles},
    "selection": {"OOBFeatureSelector": OOBFeatureSelector},
    "voting": {"Voting": Voting},
}


def register() -> None:
    """Unpickling imports this package first, and then looks for the old module in sys.modules."""
    for old, classes in _MOVED.items():
        name = f"gpuforest.{old}"
        vars(sys.modules.setdefault(name, ModuleType(name))).update(classes)
